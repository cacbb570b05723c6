"""The kernel that computes the squared overlaps of two lists of states.

The simulator's tiles already have the packed layout of a matrix product. So this is faster than a BLAS call, which
would also need the states repacked and the result squared, and whose idle threads would spin against the evaluator's.
"""

import numpy as np

from qusfc.backends.native.statevector.passes import AMPLITUDE_FLOATS, load_amplitude
from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.vectors import SIMD_WIDTH, Vector, broadcast_vector, store_vector

# The number of row tiles that stay in the cache while all column tiles are streamed.
STRIP_TILES = 32 // SIMD_WIDTH

# The three real terms of Gauss's complex multiplication.
type _GaussTerms = tuple[Vector, Vector, Vector]


@jit_cached
def fill_gram_strip(
    gram: np.ndarray,
    first_row: int,
    first_column: int,
    row_tiles: np.ndarray,
    column_tiles: np.ndarray,
    is_symmetric: bool,
    first_tile: int,
) -> None:
    """Fill `STRIP_TILES` row tiles, from `first_tile`, of the submatrix of `gram` at (first_row, first_column).

    If `is_symmetric`, only the upper triangle is computed, and it is copied to the lower.
    """
    fidelities = allocate_aligned((SIMD_WIDTH, SIMD_WIDTH))
    for column_index in range(len(column_tiles)):
        column_tile = column_tiles[column_index]
        left = first_column + column_index * SIMD_WIDTH
        for row_index in range(first_tile, min(first_tile + STRIP_TILES, len(row_tiles))):
            row_tile = row_tiles[row_index]
            top = first_row + row_index * SIMD_WIDTH
            if is_symmetric and top > left:
                break
            _write_tile_fidelities(fidelities, row_tile, column_tile)
            for i in range(np.uint64(min(SIMD_WIDTH, gram.shape[0] - top))):
                # The two triangles of a diagonal tile differ by rounding, so there too only the upper one is used.
                first_lane = i if is_symmetric and top == left else np.uint64(0)
                for j in range(first_lane, np.uint64(min(SIMD_WIDTH, gram.shape[1] - left))):
                    row = np.uint64(top) + i
                    column = np.uint64(left) + j
                    fidelity = min(fidelities[i, j], 1.0)
                    gram[row, column] = fidelity
                    if is_symmetric:
                        gram[column, row] = 1.0 if column == row else fidelity


@jit_inlined
def _write_tile_fidelities(fidelities: np.ndarray, row_tile: np.ndarray, column_tile: np.ndarray) -> None:
    """Write the squared overlaps of two tiles. Each row's sums are a separate variable, to stay in registers."""
    zero = broadcast_vector(0.0)
    sums_0 = sums_1 = sums_2 = sums_3 = sums_4 = sums_5 = sums_6 = sums_7 = zero, zero, zero
    for index in range(column_tile.size // AMPLITUDE_FLOATS):
        real, imaginary = load_amplitude(column_tile, index)
        column_terms = real, imaginary, real + imaginary
        offset = AMPLITUDE_FLOATS * index
        sums_0 = _accumulate_product(sums_0, row_tile, offset, column_terms)
        sums_1 = _accumulate_product(sums_1, row_tile, offset + 1, column_terms)
        sums_2 = _accumulate_product(sums_2, row_tile, offset + 2, column_terms)
        sums_3 = _accumulate_product(sums_3, row_tile, offset + 3, column_terms)
        if SIMD_WIDTH == 8:
            sums_4 = _accumulate_product(sums_4, row_tile, offset + 4, column_terms)
            sums_5 = _accumulate_product(sums_5, row_tile, offset + 5, column_terms)
            sums_6 = _accumulate_product(sums_6, row_tile, offset + 6, column_terms)
            sums_7 = _accumulate_product(sums_7, row_tile, offset + 7, column_terms)
    all_sums = sums_0, sums_1, sums_2, sums_3, sums_4, sums_5, sums_6, sums_7
    for lane, (real_sum, imaginary_sum, mixed_sum) in enumerate(all_sums[:SIMD_WIDTH]):
        real = real_sum + imaginary_sum
        imaginary = mixed_sum - real_sum + imaginary_sum
        store_vector(fidelities, lane * SIMD_WIDTH, real * real + imaginary * imaginary)


@jit_inlined
def _accumulate_product(sums: _GaussTerms, row_tile: np.ndarray, offset: int, column_terms: _GaussTerms) -> _GaussTerms:
    """Return `sums` plus the conjugate of one row's amplitude times the columns', in three real multiplications."""
    real = broadcast_vector(row_tile[np.uint64(offset)])
    imaginary = broadcast_vector(row_tile[np.uint64(offset + SIMD_WIDTH)])
    return (
        sums[0] + real * column_terms[0],
        sums[1] + imaginary * column_terms[1],
        sums[2] + (real - imaginary) * column_terms[2],
    )
