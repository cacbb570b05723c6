"""The kernels that apply one pass of a `Schedule`, forwards or backwards, to `SIMD_WIDTH` rows at a time.

They are compiled once, for all circuits. Arrays are flat, with one vector of rows for each entry. A pass visits the
state in groups: the 16 entries that differ only in the digits of its two qubits. It skips the entries in which a qubit
that has not started, or has been contracted, has a digit other than 0.
"""

from typing import NamedTuple

import numpy as np

from qusfc.backends.native.density_matrix.chains import (
    IDENTITY,
    MATRIX_SIZE,
    Chains,
    combine_rows,
    load_matrix,
    locate_product,
    store_matrix,
)
from qusfc.backends.native.density_matrix.quadruples import (
    QUADRUPLE_SIZE,
    add_multiple,
    add_vector,
    compute_dot_product,
    load_quadruple,
    store_quadruple,
)
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.vectors import SIMD_WIDTH, broadcast_vector, load_vector, popcount, store_vector

GROUP_SIZE = 16
# The columns of `Schedule.passes`.
FIRST_STEP, SECOND_STEP, FIRST_INPUT_STEP, SECOND_INPUT_STEP, GROUP_MASK, ENTRY_START, TRANSPOSE_START, STOP = range(8)
# The scratch memory holds a group of the state and, at this offset, a group of the adjoint.
_ADJOINT_GROUP = GROUP_SIZE * SIMD_WIDTH
SCRATCH_SIZE = 2 * _ADJOINT_GROUP

# A group's offset in an array, the step between the entries of one quadruple, and the step between the quadruples.
type GroupLayout = tuple[int, int, int]


class Schedule(NamedTuple):
    """The passes of a circuit, as the arrays that the kernels read. Pass i has the chains 2 i and 2 i + 1.

    Attributes:
        passes: For each pass, the offset steps of its two digits in the output and in the input, the bit mask of the
            other digits in use, and the bounds of its matrix and of the transpose in the entries: [passes, 8]. A
            digit's input step is 0 if its qubit starts in this pass, whose chain then reads only the digit 0.
        entry_offsets: For each non-zero entry of the 16 × 16 matrices, the offset that it updates and the offset that
            it reads, each within a group: [entries, 2]. The first 16 of a matrix are one for each row.
        entry_values: The values of those entries.
    """

    passes: np.ndarray
    entry_offsets: np.ndarray
    entry_values: np.ndarray


@jit_inlined
def locate_index(index: int) -> int:
    """Return the offset in a state of the entry `index`. It is additive over digits.

    The padding keeps the 16 entries of a group, which are powers of 4 apart, from competing for one cache set.
    """
    return (index + 2 * (index >> 8) + 6 * (index >> 14)) * SIMD_WIDTH


@jit_inlined
def _transform_group(
    matrices: np.ndarray,
    product: int,
    is_transposed: bool,
    source: np.ndarray,
    source_layout: GroupLayout,
    target: np.ndarray,
    target_layout: GroupLayout,
) -> None:
    """Multiply each quadruple of a group by the matrix at the offset `product`, or by its transpose."""
    source_start, source_step, source_stride = source_layout
    target_start, target_step, target_stride = target_layout
    if product == IDENTITY:
        for digit in range(4):
            x = load_quadruple(source, source_start + digit * source_stride, source_step)
            store_quadruple(target, target_start + digit * target_stride, target_step, x)
        return
    matrix = load_matrix(matrices, product)
    for digit in range(4):
        x = load_quadruple(source, source_start + digit * source_stride, source_step)
        if is_transposed:
            y = combine_rows(x, matrix)
        else:
            y = (
                x[0],
                compute_dot_product(matrix[0], x),
                compute_dot_product(matrix[1], x),
                compute_dot_product(matrix[2], x),
            )
        store_quadruple(target, target_start + digit * target_stride, target_step, y)


@jit_inlined
def _add_outer_products(
    cotangents: np.ndarray,
    chain: int,
    adjoint: np.ndarray,
    adjoint_layout: GroupLayout,
    state: np.ndarray,
    state_layout: GroupLayout,
) -> None:
    """Add the outer products of two groups' quadruples to the cotangent of a chain's matrix."""
    adjoint_start, adjoint_step, adjoint_stride = adjoint_layout
    state_start, state_step, state_stride = state_layout
    total = load_matrix(cotangents, chain * MATRIX_SIZE)
    for digit in range(4):
        y = load_quadruple(adjoint, adjoint_start + digit * adjoint_stride, adjoint_step)
        x = load_quadruple(state, state_start + digit * state_stride, state_step)
        total = add_multiple(total[0], y[1], x), add_multiple(total[1], y[2], x), add_multiple(total[2], y[3], x)
    store_matrix(cotangents, chain * MATRIX_SIZE, total)


@jit_inlined
def _apply_entries(
    offsets: np.ndarray,
    values: np.ndarray,
    bounds: tuple[int, int],
    source: np.ndarray,
    source_start: int,
    target: np.ndarray,
    target_start: int,
) -> None:
    """Multiply a group by the sparse matrix whose entries are within `bounds`."""
    # Unsigned indices need no check for a negative value.
    start = np.uint64(bounds[0])
    for row in range(GROUP_SIZE):
        entry = start + np.uint64(row)
        term = broadcast_vector(values[entry]) * load_vector(source, source_start + offsets[entry, 1])
        store_vector(target, target_start + offsets[entry, 0], term)
    for extra in range(start + np.uint64(GROUP_SIZE), np.uint64(bounds[1])):
        term = broadcast_vector(values[extra]) * load_vector(source, source_start + offsets[extra, 1])
        add_vector(target, target_start + offsets[extra, 0], term)


@jit_cached
def apply_pass(
    schedule: Schedule,
    chains: Chains,
    index: int,
    matrices: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Write to `target` the state after pass `index`. `source`, the state before it, may be the same array."""
    passes, offsets, values = schedule
    first_product = locate_product(chains.bounds, 2 * index)
    second_product = locate_product(chains.bounds, 2 * index + 1)
    first_input_step = passes[index, FIRST_INPUT_STEP]
    second_input_step = passes[index, SECOND_INPUT_STEP]
    entry_bounds = passes[index, ENTRY_START], passes[index, TRANSPOSE_START]
    mask = passes[index, GROUP_MASK]
    first_layout = 0, SIMD_WIDTH, QUADRUPLE_SIZE
    second_layout = 0, QUADRUPLE_SIZE, SIMD_WIDTH
    group = 0
    for _ in range(1 << popcount(mask)):
        start = locate_index(group)
        source_layout = start, first_input_step, second_input_step
        _transform_group(matrices, first_product, False, source, source_layout, scratch, first_layout)
        if second_product != IDENTITY:
            _transform_group(matrices, second_product, False, scratch, second_layout, scratch, second_layout)
        _apply_entries(offsets, values, entry_bounds, scratch, 0, target, start)
        group = (group - mask) & mask


@jit_cached
def apply_adjoint_pass(
    schedule: Schedule,
    chains: Chains,
    index: int,
    matrices: np.ndarray,
    state: np.ndarray,
    adjoint: np.ndarray,
    scratch: np.ndarray,
    cotangents: np.ndarray,
) -> None:
    """Take `adjoint` back through pass `index`, in place.

    Unless `cotangents` is empty, the derivatives by the two chains' matrices are added to it. They need `state`, the
    state before the pass.
    """
    passes, offsets, values = schedule
    bounds = chains.bounds
    first_chain = 2 * index
    second_chain = first_chain + 1
    first_product = locate_product(bounds, first_chain)
    second_product = locate_product(bounds, second_chain)
    # A chain of one factor is constant, so its cotangent is not needed.
    needs_first = cotangents.size > 0 and bounds[second_chain] - bounds[first_chain] > 1
    needs_second = cotangents.size > 0 and bounds[second_chain + 1] - bounds[second_chain] > 1
    first_step = passes[index, FIRST_STEP]
    second_step = passes[index, SECOND_STEP]
    first_input_step = passes[index, FIRST_INPUT_STEP]
    second_input_step = passes[index, SECOND_INPUT_STEP]
    entry_bounds = passes[index, TRANSPOSE_START], passes[index, STOP]
    mask = passes[index, GROUP_MASK]
    first_layout = _ADJOINT_GROUP, SIMD_WIDTH, QUADRUPLE_SIZE
    second_layout = _ADJOINT_GROUP, QUADRUPLE_SIZE, SIMD_WIDTH
    group = 0
    for _ in range(1 << popcount(mask)):
        start = locate_index(group)
        state_layout = start, first_input_step, second_input_step
        _apply_entries(offsets, values, entry_bounds, adjoint, start, scratch, _ADJOINT_GROUP)
        if needs_second:
            _transform_group(
                matrices, first_product, False, state, state_layout, scratch, (0, SIMD_WIDTH, QUADRUPLE_SIZE)
            )
            _add_outer_products(
                cotangents, second_chain, scratch, second_layout, scratch, (0, QUADRUPLE_SIZE, SIMD_WIDTH)
            )
        if second_product != IDENTITY:
            _transform_group(matrices, second_product, True, scratch, second_layout, scratch, second_layout)
        if needs_first:
            _add_outer_products(cotangents, first_chain, scratch, first_layout, state, state_layout)
        adjoint_layout = start, first_step, second_step
        _transform_group(matrices, first_product, True, scratch, first_layout, adjoint, adjoint_layout)
        group = (group - mask) & mask
