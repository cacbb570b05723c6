"""The kernel that runs a schedule on one state, whose entries fill the SIMD lanes instead of rows.

The first four lanes hold the digit of one qubit. Before a pass on that qubit, the lanes are exchanged with a digit of
the state's index.
"""

import numpy as np

from qusfc.backends.native.density_matrix.buffers import get_buffer
from qusfc.backends.native.density_matrix.chains import (
    MATRIX_SIZE,
    Chains,
    backpropagate_chains,
    compute_rotations,
    multiply_chains,
)
from qusfc.backends.native.density_matrix.passes import (
    SCRATCH_SIZE,
    Schedule,
    apply_adjoint_pass,
    apply_pass,
    locate_index,
)
from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.jit import jit_cached, jit_inlined


@jit_inlined
def _fill_lanes(entries: np.ndarray, state: np.ndarray) -> None:
    """Write `entries`, [vectors, 4], to the lanes of `state`."""
    state[:] = 0.0
    for index in range(len(entries)):
        for lane in range(4):
            state[locate_index(index) + lane] = entries[index, lane]


@jit_cached
def _exchange_lanes(state: np.ndarray, stride: int, vector_count: int) -> None:
    """Exchange the lane with the digit whose stride in the vector index is `stride`. With 0 it does nothing."""
    step = locate_index(stride)
    mask = (vector_count - 1) & ~(3 * stride)
    group = 0
    for _ in range(vector_count // 4 if stride else 0):
        start = locate_index(group)
        for digit in range(4):
            for lane in range(digit):
                first = np.uint64(start + digit * step + lane)
                second = np.uint64(start + lane * step + digit)
                state[first], state[second] = state[second], state[first]
        group = (group - mask) & mask


@jit_cached
def backpropagate_observable(
    schedule: Schedule,
    chains: Chains,
    exchange_strides: np.ndarray,
    values: np.ndarray,
    observable: np.ndarray,
    initial_state: np.ndarray,
    derivatives: np.ndarray,
    buffers: np.ndarray,
) -> None:
    """Take `observable` back through all the passes, in place. It and `initial_state` are [vectors, 4].

    Args:
        exchange_strides: For each pass, the argument of the `_exchange_lanes` before it.
        values: The slots, which are the same in every lane: [slots, `SIMD_WIDTH`].
        derivatives: Empty, or in the shape of `values`. Each lane's part of the derivatives of the observable's
            expectation, for `initial_state`, is added to it.
        buffers: From `allocate_buffers`: one for the adjoint, and with `derivatives` one more for each pass.
    """
    pass_count = len(exchange_strides)
    vector_count = len(observable)
    is_differentiated = derivatives.size > 0
    rotations = compute_rotations(values)
    matrices = allocate_aligned((len(chains.factors) * MATRIX_SIZE,))
    scratch = allocate_aligned((SCRATCH_SIZE,))
    cotangents = allocate_aligned((2 * pass_count * MATRIX_SIZE if is_differentiated else 0,))
    adjoint = get_buffer(buffers, len(buffers) - 1)
    multiply_chains(chains, rotations, 0, matrices)
    if is_differentiated:
        _fill_lanes(initial_state, get_buffer(buffers, 0))
        for index in range(pass_count):
            state = get_buffer(buffers, index)
            _exchange_lanes(state, exchange_strides[index], vector_count)
            if index + 1 < pass_count:
                apply_pass(schedule, chains, index, matrices, state, get_buffer(buffers, index + 1), scratch)

    cotangents[:] = 0.0
    _fill_lanes(observable, adjoint)
    for index in range(pass_count - 1, -1, -1):
        state = get_buffer(buffers, index if is_differentiated else 0)
        apply_adjoint_pass(schedule, chains, index, matrices, state, adjoint, scratch, cotangents)
        _exchange_lanes(adjoint, exchange_strides[index], vector_count)
    if is_differentiated:
        backpropagate_chains(chains, 0, rotations, 0, matrices, cotangents, derivatives)

    for index in range(vector_count):
        for lane in range(4):
            observable[index, lane] = adjoint[locate_index(index) + lane]
