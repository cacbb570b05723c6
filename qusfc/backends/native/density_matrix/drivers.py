"""The kernels that run a whole `Schedule` for many rows. `values` is [slots, rows], padded to whole vectors."""

from typing import NamedTuple

import numpy as np

from qusfc.backends.native.density_matrix.buffers import get_buffer
from qusfc.backends.native.density_matrix.chains import (
    MATRIX_SIZE,
    Chains,
    backpropagate_chains,
    compute_rotations,
    multiply_chains,
)
from qusfc.backends.native.density_matrix.checkpoints import FORWARD, INITIAL_BUFFER, MEASURE
from qusfc.backends.native.density_matrix.passes import (
    SCRATCH_SIZE,
    Schedule,
    apply_adjoint_pass,
    apply_pass,
    locate_index,
)
from qusfc.backends.native.density_matrix.quadruples import add_vector
from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.vectors import SIMD_WIDTH, broadcast_vector, load_vector, store_vector


class Terms(NamedTuple):
    """Observables as weighted sums of the state's entries: each term's observable, entry and coefficient, [terms]."""

    observable_indices: np.ndarray
    entry_indices: np.ndarray
    coefficients: np.ndarray


# The fields of a `Schedule`, of its `Chains` and of `Terms`, and the result of `plan_steps`. numba takes longer to
# identify the type of a named tuple than to simulate a few rows of two qubits.
type MeasurementPlan = tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...], tuple[np.ndarray, ...], np.ndarray]


@jit_inlined
def _initialise_state(state: np.ndarray) -> None:
    """Write the maximally mixed state, from which each qubit's first chain prepares |0⟩."""
    store_vector(state, 0, broadcast_vector(1.0))


@jit_cached
def measure_terms(
    plan: MeasurementPlan,
    buffers: np.ndarray,
    values: np.ndarray,
    cotangents: np.ndarray,
    derivatives: np.ndarray,
) -> np.ndarray:
    """Follow the steps of `plan`, and return the expectations: [observables, rows].

    The derivatives of their sum, weighted by `cotangents`, are added to `derivatives`: [slots, rows], or empty.
    `buffers`, from `allocate_buffers`, has each buffer of the steps, and last one for the adjoint.
    """
    schedule = Schedule(*plan[0])
    chains = Chains(*plan[1])
    terms = Terms(*plan[2])
    steps = plan[3]
    row_count = values.shape[1]
    rotations = compute_rotations(values)
    matrices = allocate_aligned((len(chains.factors) * MATRIX_SIZE,))
    scratch = allocate_aligned((SCRATCH_SIZE,))
    matrix_cotangents = allocate_aligned((2 * len(schedule.passes) * MATRIX_SIZE,))
    # The last step is the backward run of the first pass that is differentiated, if there is one.
    first_chain = 2 * steps[-1, 1]
    adjoint = get_buffer(buffers, len(buffers) - 1)
    if not derivatives.size:
        adjoint = adjoint[:0]
    expectations = allocate_aligned(cotangents.shape)
    expectations[:] = 0.0
    _initialise_state(get_buffer(buffers, INITIAL_BUFFER))
    for row in range(0, row_count, SIMD_WIDTH):
        multiply_chains(chains, rotations, row, matrices)
        matrix_cotangents[first_chain * MATRIX_SIZE :] = 0.0
        for step in range(len(steps)):
            index = steps[step, 1]
            state = get_buffer(buffers, steps[step, 2])
            if steps[step, 0] == FORWARD:
                apply_pass(schedule, chains, index, matrices, state, get_buffer(buffers, steps[step, 3]), scratch)
            elif steps[step, 0] == MEASURE:
                _measure_state(terms, state, row, cotangents, expectations, adjoint)
            else:
                apply_adjoint_pass(schedule, chains, index, matrices, state, adjoint, scratch, matrix_cotangents)
        backpropagate_chains(chains, first_chain, rotations, row, matrices, matrix_cotangents, derivatives)
    return expectations


@jit_inlined
def _measure_state(
    terms: Terms, state: np.ndarray, row: int, cotangents: np.ndarray, expectations: np.ndarray, adjoint: np.ndarray
) -> None:
    """Add the terms to `expectations`, and unless `adjoint` is empty, set it to the weighted sum of the observables."""
    adjoint[:] = 0.0
    for term in range(terms.coefficients.size):
        output = terms.observable_indices[term] * expectations.shape[1] + row
        entry = locate_index(terms.entry_indices[term])
        coefficient = broadcast_vector(terms.coefficients[term])
        add_vector(expectations, output, coefficient * load_vector(state, entry))
        if adjoint.size:
            add_vector(adjoint, entry, coefficient * load_vector(cotangents, output))


@jit_cached
def write_states(schedule: Schedule, chains: Chains, values: np.ndarray, states: np.ndarray) -> None:
    """Fill `states`, [rows, 4^qubits], with each row's final state."""
    rotations = compute_rotations(values)
    matrices = allocate_aligned((len(chains.factors) * MATRIX_SIZE,))
    scratch = allocate_aligned((SCRATCH_SIZE,))
    state = allocate_aligned((locate_index(states.shape[1]),))
    for row in range(0, len(states), SIMD_WIDTH):
        multiply_chains(chains, rotations, row, matrices)
        _initialise_state(state)
        for index in range(len(schedule.passes)):
            apply_pass(schedule, chains, index, matrices, state, state, scratch)
        _copy_lanes(state, states[row : row + SIMD_WIDTH])


@jit_cached
def write_effects(
    schedule: Schedule, chains: Chains, observable: np.ndarray, values: np.ndarray, effects: np.ndarray
) -> None:
    """Fill `effects`, [rows, 4^qubits], with `observable`, [4^qubits], taken back through each row's circuit."""
    rotations = compute_rotations(values)
    matrices = allocate_aligned((len(chains.factors) * MATRIX_SIZE,))
    scratch = allocate_aligned((SCRATCH_SIZE,))
    adjoint = allocate_aligned((locate_index(observable.size),))
    for row in range(0, len(effects), SIMD_WIDTH):
        multiply_chains(chains, rotations, row, matrices)
        for entry in range(observable.size):
            store_vector(adjoint, locate_index(entry), broadcast_vector(observable[entry]))
        for index in range(len(schedule.passes) - 1, -1, -1):
            apply_adjoint_pass(schedule, chains, index, matrices, adjoint[:0], adjoint, scratch, adjoint[:0])
        _copy_lanes(adjoint, effects[row : row + SIMD_WIDTH])


@jit_inlined
def _copy_lanes(vectors: np.ndarray, rows: np.ndarray) -> None:
    for entry in range(rows.shape[1]):
        for lane in range(len(rows)):
            rows[lane, entry] = vectors[locate_index(entry) + lane]
