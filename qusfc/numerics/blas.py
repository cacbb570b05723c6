"""A thread-safe limit on the BLAS thread count."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

_limit_lock = threading.Lock()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Run BLAS on one thread inside the block, unless another block already holds the limit.

    OpenBLAS's thread count is process-wide, so a second `threadpool_limits` would record the first one's limit as the
    original count, and restore that. A reference count cannot replace the lock: threadpoolctl ignores a restore from
    any thread other than the one that set the limit.
    """
    if not _limit_lock.acquire(blocking=False):
        yield
        return
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        _limit_lock.release()
