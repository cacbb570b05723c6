"""Kernels for products of bit matrices with vectors and with each other, by the method of four Russians.

A matrix of [rows, columns] bits has two layouts. `words`, [columns, words], packs 64 rows into each integer. `codes`,
[64 × words, groups], packs a group of 8 columns into each byte. One update of a 256-bin histogram of a group's codes
replaces 8 multiply-adds. The sums are in fixed point, so they are exact, whatever the order of their terms.
"""

import math

import numpy as np

from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.vectors import popcount

# The 256 bins are padded, because a stride that is a power of two maps the groups' bins to the same cache sets.
_HISTOGRAM_STRIDE = 264
# The sum of the absolute row weights in fixed point is below 2 to this power, so no int64 sum overflows.
_FIXED_POINT_BITS = 61


@jit_cached
def transpose_bits(packed_columns: np.ndarray) -> np.ndarray:
    """Return the `codes` of a matrix, given the bytes of its `words`: [columns, 8 × words]."""
    column_count, byte_count = packed_columns.shape
    codes = np.empty((8 * byte_count, (column_count + 7) // 8), dtype=np.uint8)
    blocks = np.empty(byte_count, dtype=np.int64)
    for group in range(codes.shape[1]):
        for index in range(byte_count):
            blocks[index] = 0
        for offset in range(min(8, column_count - 8 * group)):
            for index in range(byte_count):
                blocks[index] |= np.int64(packed_columns[8 * group + offset, index]) << (8 * offset)
        for index in range(byte_count):
            block = _swap_bits(blocks[index], 0x00AA00AA00AA00AA, 7)
            block = _swap_bits(block, 0x0000CCCC0000CCCC, 14)
            block = _swap_bits(block, 0x00000000F0F0F0F0, 28)
            for offset in range(8):
                codes[8 * index + offset, group] = (block >> (8 * offset)) & 255
    return codes


@jit_inlined
def _swap_bits(word: int, mask: int, distance: int) -> int:
    """Swap each bit of `mask` with the bit `distance` above it. Three such swaps transpose an 8 × 8 block."""
    differences = (word ^ (word >> distance)) & mask
    return word ^ differences ^ (differences << distance)


@jit_cached
def multiply_vector(codes: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return the sum of `vector`, [columns], over the set bits of each row of `codes`: [64 × words]."""
    row_count, group_count = codes.shape
    partial_sums = np.zeros((group_count, _HISTOGRAM_STRIDE))
    for column in range(vector.size):
        group = column // 8
        bit = 1 << (column % 8)
        for code in range(bit):
            partial_sums[group, bit + code] = partial_sums[group, code] + vector[column]
    products = np.empty(row_count)
    for row in range(row_count):
        total = 0.0
        for group in range(group_count):
            total += partial_sums[group, codes[row, group]]
        products[row] = total
    return products


@jit_cached
def sum_cross_products(words: np.ndarray, codes: np.ndarray, row_weights: np.ndarray, is_lower: bool) -> np.ndarray:
    """Return the sum of `row_weights`, [rows], over the rows that two columns share: [columns of `words`, 8 × groups].

    A column is summed from zero, or as a correction to the previous column, to its complement or to all rows:
    whichever differs from it in the fewest rows. Negated literals and nested thresholds then cost few updates.

    Args:
        is_lower: Whether only the lower triangle is needed. The entries above it are then undefined.
    """
    column_count, word_count = words.shape
    group_count = codes.shape[1]
    weights, unit = _convert_to_fixed_point(row_weights, len(codes))
    histograms = np.zeros((group_count, _HISTOGRAM_STRIDE), dtype=np.int64)
    base_words = np.zeros(word_count, dtype=np.int64)
    sums = np.zeros(8 * group_count, dtype=np.int64)
    totals = np.zeros(8 * group_count, dtype=np.int64)
    has_totals = False
    products = np.zeros((column_count, 8 * group_count))
    # In descending order, each column of a triangle needs no more groups than the previous one has summed.
    for column in range(column_count - 1, -1, -1):
        if is_lower:
            group_count = column // 8 + 1
        set_count = 0
        changed_count = 0
        for index in range(word_count):
            set_count += popcount(words[column, index])
            changed_count += popcount(words[column, index] ^ base_words[index])
        # The base's sums are either kept or reset to zero, and then optionally complemented.
        if min(set_count, len(codes) - set_count) <= min(changed_count, len(codes) - changed_count):
            changed_count = set_count
            for index in range(word_count):
                base_words[index] = 0
            for index in range(sums.size):
                sums[index] = 0
        if 2 * changed_count > len(codes):
            if not has_totals:
                for row in range(row_weights.size):
                    _add_row(histograms, codes, row, weights[row], group_count)
                _flush_histograms(histograms, group_count, totals)
                has_totals = True
            for index in range(word_count):
                base_words[index] = ~base_words[index]
            for index in range(sums.size):
                sums[index] = totals[index] - sums[index]
        for index in range(word_count):
            word = words[column, index]
            changes = word ^ base_words[index]
            base_words[index] = word
            while changes:
                offset = popcount(~changes & (changes - 1))
                changes &= changes - 1
                row = 64 * index + offset
                sign = 2 * ((word >> offset) & 1) - 1
                _add_row(histograms, codes, row, sign * weights[row], group_count)
        _flush_histograms(histograms, group_count, sums)
        for index in range(8 * group_count):
            products[column, index] = unit * sums[index]
    return products


@jit_inlined
def _convert_to_fixed_point(values: np.ndarray, size: int) -> tuple[np.ndarray, float]:
    """Return `values` as integer multiples of a unit, padded with zeros to `size`, and that unit."""
    total = 1e-200  # keeps the scale finite if every value is 0
    for index in range(values.size):
        total += abs(values[index])
    scale = 2.0 ** (_FIXED_POINT_BITS - math.ceil(math.log2(total)))
    integers = np.zeros(size, dtype=np.int64)
    for index in range(values.size):
        integers[index] = int(values[index] * scale)
    return integers, 1 / scale


@jit_inlined
def _add_row(histograms: np.ndarray, codes: np.ndarray, row: int, weight: int, group_count: int) -> None:
    for group in range(group_count):
        histograms[group, codes[row, group]] += weight


@jit_inlined
def _flush_histograms(histograms: np.ndarray, group_count: int, sums: np.ndarray) -> None:
    """Add each bin to the `sums` of the columns that its code has set, and clear it."""
    for group in range(group_count):
        for offset in range(7, -1, -1):
            # Folding the upper half of the bins onto the lower half marginalises the highest bit.
            half = np.uintp(1 << offset)
            total = 0
            for code in range(half):
                count = histograms[group, half + code]
                total += count
                histograms[group, code] += count
                histograms[group, half + code] = 0
            sums[8 * group + offset] += total
        histograms[group, 0] = 0
