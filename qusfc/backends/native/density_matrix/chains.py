"""The kernels that multiply out each chain of one-qubit operations, and differentiate it.

`matrices` holds, for each factor, the product of its chain up to and including it. A chain preserves the trace, so its
matrix has the first row (1, 0, 0, 0), and only the other three rows are held.
"""

import math
from typing import NamedTuple

import numpy as np

from qusfc.backends.native.density_matrix.quadruples import (
    QUADRUPLE_SIZE,
    Quadruple,
    add_multiple,
    add_vector,
    compute_dot_product,
    load_quadruple,
    store_quadruple,
)
from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.trigonometry import sincospi
from qusfc.numerics.vectors import SIMD_WIDTH, Vector, broadcast_vector, load_vector

MATRIX_SIZE = 3 * QUADRUPLE_SIZE
# The result of `locate_product` for an empty chain.
IDENTITY = -1
# The kind of a factor that is not a rotation about the axis 1, 2 or 3.
CONSTANT = 0

# Each slot's sines and cosines, [slots, 2, rows], and a bit mask for its row index. The mask is 0 if the slot has one
# value for all rows, as a weight does. Only the first vector of such a slot is filled.
type Rotations = tuple[np.ndarray, np.ndarray]
type Matrix = tuple[Quadruple, Quadruple, Quadruple]


class Chains(NamedTuple):
    """Chains as the arrays that the kernels read.

    Attributes:
        bounds: Chain i has the factors from ``bounds[i]`` to ``bounds[i + 1]``.
        factors: For a rotation its axis and slot, or `CONSTANT` and an index into `constants`: [factors, 2].
        constants: Transfer matrices of one qubit, [constants, 4, 4].
    """

    bounds: np.ndarray
    factors: np.ndarray
    constants: np.ndarray


@jit_inlined
def locate_product(bounds: np.ndarray, chain: int) -> int:
    """Return the offset in `matrices` of a chain's product, or `IDENTITY` if the chain is empty."""
    stop = bounds[chain + 1]
    return (stop - 1) * MATRIX_SIZE if stop > bounds[chain] else IDENTITY


@jit_inlined
def load_matrix(matrices: np.ndarray, start: int) -> Matrix:
    return (
        load_quadruple(matrices, start),
        load_quadruple(matrices, start + QUADRUPLE_SIZE),
        load_quadruple(matrices, start + 2 * QUADRUPLE_SIZE),
    )


@jit_inlined
def store_matrix(matrices: np.ndarray, start: int, matrix: Matrix) -> None:
    store_quadruple(matrices, start, SIMD_WIDTH, matrix[0])
    store_quadruple(matrices, start + QUADRUPLE_SIZE, SIMD_WIDTH, matrix[1])
    store_quadruple(matrices, start + 2 * QUADRUPLE_SIZE, SIMD_WIDTH, matrix[2])


@jit_inlined
def combine_rows(coefficients: Quadruple, matrix: Matrix) -> Quadruple:
    """Return the row vector `coefficients` times `matrix`, whose implicit first row is (1, 0, 0, 0)."""
    zero = broadcast_vector(0.0)
    total = add_multiple((coefficients[0], zero, zero, zero), coefficients[1], matrix[0])
    total = add_multiple(total, coefficients[2], matrix[1])
    return add_multiple(total, coefficients[3], matrix[2])


@jit_inlined
def broadcast_quadruple(first: float, second: float, third: float, fourth: float) -> Quadruple:
    return broadcast_vector(first), broadcast_vector(second), broadcast_vector(third), broadcast_vector(fourth)


@jit_inlined
def broadcast_row(constants: np.ndarray, index: int, row: int) -> Quadruple:
    """Return ``constants[index, row]`` in every lane."""
    return broadcast_quadruple(
        constants[index, row, 0], constants[index, row, 1], constants[index, row, 2], constants[index, row, 3]
    )


@jit_cached
def compute_rotations(values: np.ndarray) -> Rotations:
    """Return the `Rotations` by `values`, [slots, rows]."""
    slot_count, row_count = values.shape
    table = allocate_aligned((slot_count, 2, row_count))
    row_masks = allocate_aligned((slot_count,), np.int64)
    for slot in range(slot_count):
        difference_count = 0
        for row in range(row_count):
            difference_count += values[slot, row] != values[slot, 0]
        row_masks[slot] = -1 if difference_count else 0
        sines = table[slot, 0]
        cosines = table[slot, 1]
        for row in range(row_count if difference_count else min(row_count, SIMD_WIDTH)):
            sines[row], cosines[row] = sincospi(values[slot, row] / math.pi)
    return table, row_masks


@jit_inlined
def _load_rotation(rotations: Rotations, slot: int, row: int) -> tuple[Vector, Vector]:
    table, row_masks = rotations
    row_count = table.shape[2]
    start = 2 * slot * row_count + (row & row_masks[slot])
    return load_vector(table, start), load_vector(table, start + row_count)


@jit_inlined
def _locate_rows(axis: int) -> tuple[int, int, int]:
    """Return the offsets in a matrix of the row that a rotation keeps, and of the two that it mixes."""
    return (axis - 1) * QUADRUPLE_SIZE, axis % 3 * QUADRUPLE_SIZE, (axis + 1) % 3 * QUADRUPLE_SIZE


@jit_inlined
def _mix_rows(x_scale: Vector, x: Quadruple, y_scale: Vector, y: Quadruple) -> Quadruple:
    """Return x_scale × x + y_scale × y."""
    return add_multiple((x_scale * x[0], x_scale * x[1], x_scale * x[2], x_scale * x[3]), y_scale, y)


@jit_inlined
def _store_rotated_rows(
    array: np.ndarray, first: int, second: int, sine: Vector, cosine: Vector, x: Quadruple, y: Quadruple
) -> None:
    """Store cosine × x − sine × y at the offset `first`, and sine × x + cosine × y at `second`."""
    store_quadruple(array, first, SIMD_WIDTH, _mix_rows(cosine, x, broadcast_vector(0.0) - sine, y))
    store_quadruple(array, second, SIMD_WIDTH, _mix_rows(sine, x, cosine, y))


@jit_cached
def multiply_chains(chains: Chains, rotations: Rotations, row: int, matrices: np.ndarray) -> None:
    """Fill `matrices` for the `SIMD_WIDTH` rows from `row` on. After row 0 it must hold those of the previous rows."""
    bounds, factors, constants = chains
    _, row_masks = rotations
    for chain in range(len(bounds) - 1):
        is_outdated = row == 0
        for factor in range(bounds[chain], bounds[chain + 1]):
            kind = factors[factor, 0]
            argument = factors[factor, 1]
            is_outdated = is_outdated or (kind != CONSTANT and row_masks[argument] != 0)
            if not is_outdated:
                continue
            product = factor * MATRIX_SIZE
            previous = product - MATRIX_SIZE
            if kind == CONSTANT:
                for matrix_row in range(3):
                    x = broadcast_row(constants, argument, matrix_row + 1)
                    if factor > bounds[chain]:
                        x = combine_rows(x, load_matrix(matrices, previous))
                    store_quadruple(matrices, product + matrix_row * QUADRUPLE_SIZE, SIMD_WIDTH, x)
                continue
            sine, cosine = _load_rotation(rotations, argument, row)
            kept, first, second = _locate_rows(kind)
            x = load_quadruple(matrices, previous + first)
            y = load_quadruple(matrices, previous + second)
            store_quadruple(matrices, product + kept, SIMD_WIDTH, load_quadruple(matrices, previous + kept))
            _store_rotated_rows(matrices, product + first, product + second, sine, cosine, x, y)


@jit_cached
def backpropagate_chains(
    chains: Chains,
    first_chain: int,
    rotations: Rotations,
    row: int,
    matrices: np.ndarray,
    cotangents: np.ndarray,
    derivatives: np.ndarray,
) -> None:
    """Add the derivatives by the angles of the chains from `first_chain` on to `derivatives`, [slots, rows].

    `cotangents` has the derivative by each chain's matrix, and is overwritten.
    """
    bounds, factors, constants = chains
    for chain in range(first_chain, len(bounds) - 1):
        cotangent = chain * MATRIX_SIZE
        for factor in range(bounds[chain + 1] - 1, bounds[chain], -1):
            kind = factors[factor, 0]
            argument = factors[factor, 1]
            if kind == CONSTANT:
                matrix = load_matrix(cotangents, cotangent)
                for column in range(1, 4):
                    constant = constants[argument]
                    x = broadcast_quadruple(0.0, constant[1, column], constant[2, column], constant[3, column])
                    start = cotangent + (column - 1) * QUADRUPLE_SIZE
                    store_quadruple(cotangents, start, SIMD_WIDTH, combine_rows(x, matrix))
                continue
            sine, cosine = _load_rotation(rotations, argument, row)
            _, first, second = _locate_rows(kind)
            x = load_quadruple(cotangents, cotangent + first)
            y = load_quadruple(cotangents, cotangent + second)
            derivative = compute_dot_product(y, load_quadruple(matrices, factor * MATRIX_SIZE + first))
            derivative -= compute_dot_product(x, load_quadruple(matrices, factor * MATRIX_SIZE + second))
            add_vector(derivatives, argument * derivatives.shape[1] + row, derivative)
            # Exchanging the two rows inverts the rotation.
            _store_rotated_rows(cotangents, cotangent + second, cotangent + first, sine, cosine, y, x)
