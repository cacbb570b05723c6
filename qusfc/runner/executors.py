"""Thread pools, process pools and Dask clients, and a bounded map over any executor."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any
lazy from multiprocessing import resource_tracker
lazy from multiprocessing.connection import Connection

lazy from loky import ProcessPoolExecutor
lazy from loky.backend import get_context

from qusfc.errors import BackendError, InputError, require_extra

# Each of these libraries would otherwise start a thread for every core in every worker.
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1"
)
_PENDING_FUTURES_PER_WORKER = 3
# For an executor that does not expose its worker count.
_DEFAULT_MAX_PENDING_FUTURES = 1024
_CONNECT_TIMEOUT_SECONDS = 10
_FEEDER_TIMEOUT_SECONDS = 1


class _ThreadState(threading.local):
    """In a worker of `open_thread_pool`, holds the event that is set when the pool closes."""

    cancel_event: threading.Event | None = None


_thread_state = _ThreadState()


@contextmanager
def open_process_pool(worker_count: int) -> Iterator[Executor]:
    """Yield a pool of spawned processes. They are never forked, since Qiskit's transpiler hangs in a forked child.

    Unlike the standard library's, loky's workers need no ``__main__`` guard, and work in notebooks.
    """
    earlier_threads = set(threading.enumerate())
    parent_pipe, write_end = get_context().Pipe(duplex=False)
    pool = ProcessPoolExecutor(
        worker_count, env=_SINGLE_THREAD_ENVIRONMENT, initializer=_initialise_worker_process, initargs=(parent_pipe,)
    )
    with parent_pipe, write_end:
        try:
            with _block_sigint():
                pool.submit(int)  # the first submission starts the workers
            yield pool
        finally:
            pool.shutdown(kill_workers=True)
            _join_queue_feeders(set(threading.enumerate()) - earlier_threads)


def _join_queue_feeders(threads: Iterable[threading.Thread]) -> None:
    """Wait for loky's feeder among `threads`, which its shutdown does not join.

    That daemon thread releases the pool's semaphores as it ends. If the interpreter exits first, loky's resource
    tracker prints a warning that they have leaked.
    """
    for thread in threads:
        if thread.name == "QueueFeederThread":
            thread.join(_FEEDER_TIMEOUT_SECONDS)


def _initialise_worker_process(parent_pipe: Connection) -> None:
    """Ignore SIGINT, which the terminal also sends to the parent, and exit when the parent does."""

    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            parent_pipe.recv_bytes()  # nothing is ever sent, so this blocks until the pipe closes
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Block SIGINT. Processes started inside inherit the mask, so Ctrl-C cannot interrupt their imports."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # first, because starting it clears the mask
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


@contextmanager
def open_thread_pool() -> Iterator[Executor]:
    """Yield a pool with one thread for each core that this process may use."""
    cores = list(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    cancel_event = threading.Event()

    def initialise_thread() -> None:
        _thread_state.cancel_event = cancel_event
        if cores:
            # Linux schedules threads that keep handing over the GIL on one core, unless they are pinned.
            os.sched_setaffinity(0, [cores.pop()])

    pool = ThreadPoolExecutor(len(cores) or os.cpu_count(), initializer=initialise_thread)
    try:
        yield pool
    finally:
        cancel_event.set()
        pool.shutdown(cancel_futures=True)


def stop_on_cancel[Item, Result](coroutine: Generator[Item, Any, Result]) -> Generator[Item, Any, Result]:
    """Delegate to `coroutine`, and raise `CancelledError` once this thread's pool closes: a thread cannot be killed."""
    cancel_event = _thread_state.cancel_event
    reply = None
    while cancel_event is None or not cancel_event.is_set():
        try:
            reply = yield coroutine.send(reply)
        except StopIteration as stop:
            return stop.value
    raise CancelledError


@contextmanager
def connect_dask(address: str) -> Iterator[Executor]:
    """Yield the executor of the Dask scheduler at `address`."""
    if not address.strip():  # as from an unset shell variable
        raise InputError("the scheduler address is empty: expected one such as tcp://HOST:8786")
    with require_extra("dask"):
        from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            print(f"The scheduler at {address} has no workers yet: waiting for one.", file=sys.stderr)
        # Dask would otherwise hash every chunk, and share it with any other client that has sent the same one.
        yield client.get_executor(pure=False)


def map_unordered[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], executor: Executor | None
) -> Generator[tuple[Item, Result]]:
    """Yield each item with its result, in order of completion. Without an executor, run them in this thread.

    The number of pending futures is bounded, so memory does not grow with the number of items.

    Raises:
        BackendError: If the executor cancels an item, or a worker dies.
    """
    if executor is None:
        yield from ((item, function(item)) for item in items)
        return
    items = iter(items)
    worker_count = getattr(executor, "_max_workers", 0)
    max_pending = _PENDING_FUTURES_PER_WORKER * worker_count or _DEFAULT_MAX_PENDING_FUTURES
    pending_futures: dict[Future[Result], Item] = {}
    try:
        while True:
            for item in islice(items, max_pending - len(pending_futures)):
                pending_futures[executor.submit(function, item)] = item
            if not pending_futures:
                return
            # Failures are sorted last, so that no finished result is lost.
            for future in sorted(wait(pending_futures, return_when=FIRST_COMPLETED).done, key=_has_failed):
                yield pending_futures.pop(future), future.result()
            del future  # while it is referenced, Dask would recompute it if its worker were lost
    except CancelledError:
        raise BackendError("the work was cancelled: its executor was shut down, or its scheduler was lost") from None
    except Exception as error:
        # Dask raises KilledWorker when several workers have died on one item. It is matched by name: Dask is optional.
        if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
            raise BackendError("a worker process died, possibly because it ran out of memory") from None
        raise
    finally:
        # loky fails if one of its futures is cancelled externally, and its shutdown discards them anyway.
        if not type(executor).__module__.startswith("loky"):
            for future in pending_futures:
                future.cancel()


def _has_failed[Result](future: Future[Result]) -> bool:
    return future.cancelled() or future.exception() is not None
