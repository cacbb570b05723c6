import numba
import numpy as np
import pytest

from qusfc.numerics.vectors import popcount


@numba.njit
def count_set_bits(word):
    return popcount(word)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_popcount_counts_all_64_bits(dtype):
    words = np.array([0, 1, 0b1011, 2**63, 2**64 - 1], np.uint64).view(dtype)
    assert [count_set_bits(word) for word in words] == [0, 1, 3, 1, 64]
