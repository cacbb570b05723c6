"""Memory for states. It comes from NumPy, which unlike numba's allocator asks for huge pages."""

import numpy as np

from qusfc.backends.native.density_matrix.passes import locate_index
from qusfc.numerics.jit import jit_inlined

_CACHE_LINE_FLOATS = 8


def allocate_buffers(buffer_count: int, vector_count: int) -> np.ndarray:
    """Return a row for each state of `vector_count` entries, with a cache line to spare for `get_buffer`."""
    return np.empty((buffer_count, locate_index(vector_count) + _CACHE_LINE_FLOATS))


@jit_inlined
def get_buffer(buffers: np.ndarray, index: int) -> np.ndarray:
    """Return the state `index`, starting on a cache line."""
    start = -np.int64(buffers.ctypes.data) // buffers.itemsize % _CACHE_LINE_FLOATS
    return buffers[index, start:]
