"""The kernels that contract a `BondNetwork` for many rows, and differentiate it.

A state has one quadruple for each combination of the open bonds' indices. An operation multiplies it by one 4 × 4
matrix for each index of its own bond, which it either opens or closes.
"""

from typing import NamedTuple

import numpy as np

from qusfc.backends.native.density_matrix.chains import (
    IDENTITY,
    MATRIX_SIZE,
    Chains,
    backpropagate_chains,
    broadcast_row,
    combine_rows,
    compute_rotations,
    load_matrix,
    locate_product,
    multiply_chains,
    store_matrix,
)
from qusfc.backends.native.density_matrix.quadruples import (
    QUADRUPLE_SIZE,
    Quadruple,
    add_multiple,
    load_quadruple,
    store_quadruple,
)
from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.vectors import SIMD_WIDTH, broadcast_vector, load_vector, store_vector

type FullMatrix = tuple[Quadruple, Quadruple, Quadruple, Quadruple]
# Whether the bond is in the output, and the index counts of the bonds above it, of itself, and of those below it.
type BondLayout = tuple[bool, int, int, int]


class BondNetwork(NamedTuple):
    """A sequence of operations. Operation i applies chain i and then its tensor, and takes state i to state i + 1.

    Attributes:
        layouts: Each operation's `BondLayout`: [operations, 4].
        tensor_starts: Each operation's first index in `tensors`.
        tensors: One constant matrix for each index of each operation's bond: [matrices, 4, 4].
        state_bounds: The offsets of all the states in one array. The first and the last state are one quadruple.
    """

    layouts: np.ndarray
    tensor_starts: np.ndarray
    tensors: np.ndarray
    state_bounds: np.ndarray


@jit_inlined
def _get_layout(layouts: np.ndarray, index: int) -> BondLayout:
    return layouts[index, 0] > 0, layouts[index, 1], layouts[index, 2], layouts[index, 3]


@jit_inlined
def _locate_quadruples(layout: BondLayout, outer: int, bond_index: int, inner: int) -> tuple[int, int]:
    """Return the offsets of a quadruple in an operation's input and output."""
    is_opening, _, bond_size, inner_count = layout
    without_bond = (outer * inner_count + inner) * QUADRUPLE_SIZE
    with_bond = ((outer * bond_size + bond_index) * inner_count + inner) * QUADRUPLE_SIZE
    return (without_bond, with_bond) if is_opening else (with_bond, without_bond)


@jit_inlined
def _multiply_tensor(tensors: np.ndarray, index: int, matrices: np.ndarray, product: int) -> FullMatrix:
    """Return ``tensors[index]`` times the chain's matrix at the offset `product`."""
    first = broadcast_row(tensors, index, 0)
    second = broadcast_row(tensors, index, 1)
    third = broadcast_row(tensors, index, 2)
    fourth = broadcast_row(tensors, index, 3)
    if product == IDENTITY:
        return first, second, third, fourth
    matrix = load_matrix(matrices, product)
    return (
        combine_rows(first, matrix),
        combine_rows(second, matrix),
        combine_rows(third, matrix),
        combine_rows(fourth, matrix),
    )


@jit_inlined
def _transpose_matrix(matrix: FullMatrix) -> FullMatrix:
    a, b, c, d = matrix
    return (a[0], b[0], c[0], d[0]), (a[1], b[1], c[1], d[1]), (a[2], b[2], c[2], d[2]), (a[3], b[3], c[3], d[3])


@jit_inlined
def _add_row_products(
    layout: BondLayout, bond_index: int, matrix: FullMatrix, source: np.ndarray, target: np.ndarray
) -> None:
    """Add each quadruple of `source`, as a row vector, times `matrix` to `target`, for one index of the bond."""
    for outer in range(layout[1]):
        for inner in range(layout[3]):
            source_offset, target_offset = _locate_quadruples(layout, outer, bond_index, inner)
            x = load_quadruple(source, source_offset)
            total = add_multiple(load_quadruple(target, target_offset), x[0], matrix[0])
            total = add_multiple(total, x[1], matrix[1])
            total = add_multiple(total, x[2], matrix[2])
            store_quadruple(target, target_offset, SIMD_WIDTH, add_multiple(total, x[3], matrix[3]))


@jit_inlined
def _add_chain_cotangent(
    layout: BondLayout,
    bond_index: int,
    tensor: FullMatrix,
    state: np.ndarray,
    adjoint: np.ndarray,
    cotangents: np.ndarray,
    start: int,
) -> None:
    """Add the derivative by a chain's matrix, through one index of the bond, to the matrix at the offset `start`.

    `state` is the operation's input, `adjoint` that of its output, and `tensor` the constant matrix of that index.
    """
    zero = broadcast_vector(0.0)
    first = second = third = fourth = zero, zero, zero, zero
    for outer in range(layout[1]):
        for inner in range(layout[3]):
            state_offset, adjoint_offset = _locate_quadruples(layout, outer, bond_index, inner)
            x = load_quadruple(state, state_offset)
            y = load_quadruple(adjoint, adjoint_offset)
            first = add_multiple(first, y[0], x)
            second = add_multiple(second, y[1], x)
            third = add_multiple(third, y[2], x)
            fourth = add_multiple(fourth, y[3], x)
    total = load_matrix(cotangents, start)
    for row, products in zip(tensor, (first, second, third, fourth)):  # noqa: B905 (numba's zip has no `strict`)
        total = (
            add_multiple(total[0], row[1], products),
            add_multiple(total[1], row[2], products),
            add_multiple(total[2], row[3], products),
        )
    store_matrix(cotangents, start, total)


@jit_cached
def _run_forward(network: BondNetwork, chains: Chains, matrices: np.ndarray, states: np.ndarray) -> None:
    """Fill `states`, starting from the maximally mixed state."""
    layouts, tensor_starts, tensors, state_bounds = network
    states[:QUADRUPLE_SIZE] = 0.0
    states[:SIMD_WIDTH] = 1.0
    for index in range(len(layouts)):
        layout = _get_layout(layouts, index)
        product = locate_product(chains.bounds, index)
        source = states[state_bounds[index] : state_bounds[index + 1]]
        target = states[state_bounds[index + 1] : state_bounds[index + 2]]
        target[:] = 0.0
        for bond_index in range(layout[2]):
            matrix = _multiply_tensor(tensors, tensor_starts[index] + bond_index, matrices, product)
            _add_row_products(layout, bond_index, _transpose_matrix(matrix), source, target)


@jit_cached
def _run_backward(
    network: BondNetwork,
    chains: Chains,
    matrices: np.ndarray,
    states: np.ndarray,
    adjoints: np.ndarray,
    cotangents: np.ndarray,
) -> None:
    """Fill `cotangents` with the derivative by each chain's matrix.

    `adjoints` holds two states. The adjoint of state i is ``adjoints[i % 2]``, and that of the last must be set.
    """
    layouts, tensor_starts, tensors, state_bounds = network
    cotangents[:] = 0.0
    for index in range(len(layouts) - 1, -1, -1):
        layout = _get_layout(layouts, index)
        reversed_layout = not layout[0], layout[1], layout[2], layout[3]
        product = locate_product(chains.bounds, index)
        state = states[state_bounds[index] : state_bounds[index + 1]]
        output_adjoint = adjoints[(index + 1) % 2]
        input_adjoint = adjoints[index % 2, : state.size]
        input_adjoint[:] = 0.0
        for bond_index in range(layout[2]):
            tensor_index = tensor_starts[index] + bond_index
            matrix = _multiply_tensor(tensors, tensor_index, matrices, product)
            _add_row_products(reversed_layout, bond_index, matrix, output_adjoint, input_adjoint)
            # A chain of one factor is constant, so its cotangent is not needed.
            if chains.bounds[index + 1] - chains.bounds[index] > 1:
                tensor = _multiply_tensor(tensors, tensor_index, matrices, IDENTITY)
                _add_chain_cotangent(layout, bond_index, tensor, state, output_adjoint, cotangents, index * MATRIX_SIZE)


@jit_cached
def contract_network(
    network: BondNetwork, chains: Chains, values: np.ndarray, cotangents: np.ndarray, derivatives: np.ndarray
) -> np.ndarray:
    """Return the network's value for each row of `values`, [slots, rows], which is padded to whole vectors.

    Its derivatives, weighted by `cotangents`, [rows], are added to `derivatives`: [slots, rows], or empty.
    """
    state_bounds = network.state_bounds
    operation_count = len(network.layouts)
    largest_size = 0
    for index in range(operation_count + 1):
        largest_size = max(largest_size, state_bounds[index + 1] - state_bounds[index])
    rotations = compute_rotations(values)
    matrices = allocate_aligned((len(chains.factors) * MATRIX_SIZE,))
    matrix_cotangents = allocate_aligned((operation_count * MATRIX_SIZE,))
    states = allocate_aligned((state_bounds[-1],))
    adjoints = allocate_aligned((2, largest_size))
    results = allocate_aligned((values.shape[1],))
    for row in range(0, results.size, SIMD_WIDTH):
        multiply_chains(chains, rotations, row, matrices)
        _run_forward(network, chains, matrices, states)
        store_vector(results, row, load_vector(states, state_bounds[-2]))
        if derivatives.size:
            final_adjoint = adjoints[operation_count % 2]
            final_adjoint[:QUADRUPLE_SIZE] = 0.0
            store_vector(final_adjoint, 0, load_vector(cotangents, row))
            _run_backward(network, chains, matrices, states, adjoints, matrix_cotangents)
            backpropagate_chains(chains, 0, rotations, row, matrices, matrix_cotangents, derivatives)
    return results
