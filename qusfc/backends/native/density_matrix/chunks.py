"""Splits the rows of a noisy simulation into chunks, and runs them on threads."""

from collections.abc import Callable

from qusfc.numerics.threads import run_in_threads
from qusfc.numerics.vectors import SIMD_WIDTH

# The bounds on the entries that one call of a kernel updates: enough to repay a thread, and few enough for Ctrl-C.
_MIN_THREADED_UPDATES = 1 << 20
_MAX_CHUNK_UPDATES = 1 << 27
_MAX_CHUNK_ROWS = 1024


def is_single_chunk(row_count: int, row_updates: int) -> bool:
    """Return whether `run_in_chunks` would make exactly one call, whatever the thread count."""
    return 0 < row_count <= _MAX_CHUNK_ROWS and row_count * row_updates < _MIN_THREADED_UPDATES


def run_in_chunks(process_rows: Callable[[slice], None], row_count: int, row_updates: int, thread_count: int) -> None:
    """Call `process_rows` on consecutive slices of the rows, on up to `thread_count` threads if there is enough work.

    Args:
        row_updates: The cost of a row, in entries written.
    """
    if row_count * row_updates < _MIN_THREADED_UPDATES:
        thread_count = 1
    chunk_size = min(-(-row_count // thread_count), _MAX_CHUNK_UPDATES // row_updates, _MAX_CHUNK_ROWS)
    chunk_size = max(-(-chunk_size // SIMD_WIDTH), 1) * SIMD_WIDTH

    def process_chunk(start: int) -> None:
        process_rows(slice(start, min(start + chunk_size, row_count)))

    run_in_threads(process_chunk, range(0, row_count, chunk_size), thread_count)
