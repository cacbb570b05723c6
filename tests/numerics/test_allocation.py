import numba
import numpy as np
import pytest

from qusfc.numerics.allocation import TILE_SIZE, allocate_aligned, allocate_on_stack


@numba.njit
def allocate_array(shape):
    return allocate_aligned(shape)


@pytest.mark.parametrize("shape", [(0,), (5,), (2, 3, 7)])
def test_aligned_array_is_c_contiguous_and_starts_on_cache_line(shape):
    for array in [allocate_array(shape) for _ in range(20)]:
        assert array.shape == shape
        assert array.dtype == float
        assert array.ctypes.data % 64 == 0
        assert array.flags.c_contiguous


def test_aligned_array_has_the_requested_dtype():
    array = numba.njit(lambda: allocate_aligned((3, 5), np.uint8))()
    assert array.dtype == np.uint8
    assert array.strides == (5, 1)


def test_oversized_allocation_raises_memory_error():
    with pytest.raises(MemoryError):
        allocate_array((1 << 59,))


def test_stack_arrays_hold_one_tile_and_do_not_alias():
    @numba.njit
    def fill_arrays():
        integers = allocate_on_stack(np.uint32)
        floats = allocate_on_stack(np.float64)
        for i in range(TILE_SIZE):
            integers[i] = i
            floats[i] = -i
        return integers.copy(), floats.copy()

    integers, floats = fill_arrays()
    assert integers.tolist() == (-floats).tolist() == list(range(TILE_SIZE))
