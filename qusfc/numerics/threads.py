"""A shared thread pool for kernels that release the GIL."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numba

# joblib lowers numba's thread count in its workers, so that they do not oversubscribe the cores.
THREAD_COUNT: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def run_in_threads(function: Callable[[int], None], arguments: range, thread_count: int) -> None:
    """Call `function` with each of `arguments`, on up to `thread_count` threads."""
    if min(thread_count, len(arguments)) < 2:
        for argument in arguments:
            function(argument)
    else:
        # On an error or Ctrl-C, the iterator cancels the remaining calls.
        list(_get_thread_pool(thread_count, os.getpid()).map(function, arguments))


@cache
def _get_thread_pool(thread_count: int, process_id: int) -> ThreadPoolExecutor:
    """Return a shared pool, since starting threads costs as much as a small batch.

    `process_id` is in the cache key because a forked child has none of its parent's threads.
    """
    return ThreadPoolExecutor(thread_count)
