"""Expectations without gradients. With no adjoint state to build, a Pauli term needs only half of the products."""

import math

import numpy as np

from qusfc.backends.native.statevector.evaluator import StatevectorEvaluator
from qusfc.backends.native.statevector.passes import (
    AMPLITUDE_FLOATS,
    accumulate_vector,
    allocate_tiles,
    load_amplitude,
    write_tiles,
)
from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.vectors import SIMD_WIDTH, Vector, broadcast_vector, load_vector, popcount, store_vector

# Indexed by parity.
_SIGNS = np.array([1.0, -1.0])


class ExpectationEvaluator(StatevectorEvaluator):
    """A `StatevectorEvaluator` whose `compute_expectations` is faster for observables of many terms.

    It sums in another order, so its results differ by rounding from those of `compute_gradient`.
    """

    def compute_expectations(self, values: np.ndarray) -> np.ndarray:
        self._schedule.tape.check_shape(values)
        expectations = np.empty((self._observable_count, values.shape[1]))

        def measure_rows(rows: slice) -> None:
            row_count = rows.stop - rows.start
            tiles = allocate_tiles(math.ceil(row_count / SIMD_WIDTH), self._amplitude_count)
            write_tiles(self._schedule.arrays, self._compute_half_angles(values[:, rows]), tiles)
            expectations[:, rows] = _measure_tiles(tiles, *self._paulis, self._observable_count)[:, :row_count]

        self._run_in_chunks(measure_rows, values.shape[1])
        return expectations


@jit_cached
def _measure_tiles(tiles: np.ndarray, terms: np.ndarray, coefficients: np.ndarray, observable_count: int) -> np.ndarray:
    """Return the expectations, [observables, rows], of the terms from `Schedule.encode_observables`."""
    size = tiles.shape[1] // AMPLITUDE_FLOATS
    row_count = len(tiles) * SIMD_WIDTH
    expectations = allocate_aligned((observable_count, row_count))
    expectations[:] = 0.0
    probabilities = allocate_aligned((size * SIMD_WIDTH,))
    for tile in range(len(tiles)):
        state = tiles[tile]
        for index in range(size):
            real, imaginary = load_amplitude(state, index)
            store_vector(probabilities, index * SIMD_WIDTH, real * real + imaginary * imaginary)
        for term in range(len(terms)):
            flip = terms[term, 1]
            mask = terms[term, 2]
            coefficient = coefficients[term]
            if flip:
                scale = 2 * (coefficient.real + coefficient.imag)
                total = _measure_off_diagonal_term(state, size, flip, mask, coefficient.imag != 0)
            else:
                scale = coefficient.real
                total = _measure_diagonal_term(probabilities, size, mask)
            offset = terms[term, 0] * row_count + tile * SIMD_WIDTH
            accumulate_vector(expectations, offset, broadcast_vector(scale) * total)
    return expectations


@jit_inlined
def _measure_diagonal_term(probabilities: np.ndarray, size: int, mask: int) -> Vector:
    """Return the expectation of the Z string `mask`. Even and odd indices have separate sums, which run in parallel."""
    even_total = odd_total = broadcast_vector(0.0)
    for pair in range(size >> 1):
        sign = _load_sign(2 * pair, mask)
        even_total += sign * load_vector(probabilities, 2 * pair * SIMD_WIDTH)
        odd_total += sign * load_vector(probabilities, (2 * pair + 1) * SIMD_WIDTH)
    return even_total + _load_sign(1, mask) * odd_total


@jit_inlined
def _measure_off_diagonal_term(state: np.ndarray, size: int, flip: int, mask: int, is_imaginary: bool) -> Vector:
    """Return half the expectation of a Pauli string: both orders of an amplitude pair contribute equally.

    `is_imaginary` is whether the string has an odd number of Y factors.
    """
    low_bits = (flip & -flip) - 1
    total = broadcast_vector(0.0)
    for pair in range(size >> 1):
        index = pair + (pair & ~low_bits)
        ar, ai = load_amplitude(state, index)
        br, bi = load_amplitude(state, index ^ flip)
        product = ar * bi - ai * br if is_imaginary else ar * br + ai * bi
        total += _load_sign(index, mask) * product
    return total


@jit_inlined
def _load_sign(index: int, mask: int) -> Vector:
    return broadcast_vector(_SIGNS[popcount(index & mask) & 1])
