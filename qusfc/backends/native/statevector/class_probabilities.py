"""The kernel for the probabilities of classes of outcomes, in the layout of `passes`."""

import numpy as np

from qusfc.backends.native.statevector.passes import (
    AMPLITUDE_FLOATS,
    PHASE_TABLE_FLOATS,
    ScheduleArrays,
    accumulate_vector,
    advance_parities,
    load_amplitude,
    run_backward,
    run_forward,
    store_amplitude,
)
from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.jit import jit_cached
from qusfc.numerics.vectors import SIMD_WIDTH, load_vector


@jit_cached
def evaluate_classes(
    schedule: ScheduleArrays,
    half_angles: np.ndarray,
    outcome_classes: np.ndarray,
    cotangents: np.ndarray,
    first_pass: int,
    angle_slots: np.ndarray,
    derivatives: np.ndarray,
) -> np.ndarray:
    """Return the probabilities, [classes, rows], and differentiate them as `evaluate_observables` does.

    It takes one pass over the amplitudes, where the projectors as Pauli strings would take one for each outcome.
    """
    passes, _, parity_steps = schedule
    row_count = half_angles.shape[2]
    needs_gradient = first_pass < len(passes)
    probabilities = allocate_aligned(cotangents.shape)
    probabilities[:] = 0.0
    state = allocate_aligned((outcome_classes.size * AMPLITUDE_FLOATS,))
    adjoint = allocate_aligned((state.size if needs_gradient else 0,))
    phase_table = allocate_aligned((2 * PHASE_TABLE_FLOATS,))
    for row in range(0, row_count, SIMD_WIDTH):
        run_forward(state, phase_table, schedule, half_angles, row)
        outcome = 0
        for index in range(outcome_classes.size):
            offset = outcome_classes[outcome] * row_count + row
            real, imaginary = load_amplitude(state, index)
            accumulate_vector(probabilities, offset, real * real + imaginary * imaginary)
            if needs_gradient:
                cotangent = load_vector(cotangents, offset)
                store_amplitude(adjoint, index, cotangent * real, cotangent * imaginary)
            outcome = advance_parities(outcome, index, parity_steps, len(parity_steps) - 1)
        if needs_gradient:
            run_backward(state, adjoint, phase_table, schedule, half_angles, row, first_pass, angle_slots, derivatives)
    return probabilities
