"""The kernels that run a `Schedule` on `SIMD_WIDTH` rows at a time. They are compiled once, for all circuits.

- A state is a flat array. Each amplitude takes one vector of real parts and then one of imaginary parts, a row a lane.
- `half_angles` holds the cosine and sine of half of each angle: [angles, 2, rows].
- The rotation w − i(xX + yY + zZ) is the quaternion (w, x, y, z).
"""

import math

import numpy as np

from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.trigonometry import sincospi
from qusfc.numerics.vectors import SIMD_WIDTH, Vector, broadcast_vector, load_vector, popcount, store_vector

# The kinds of pass. A real rotation is one about Y alone.
GENERAL_ROTATION, REAL_ROTATION, DIAGONAL = range(3)
X, Y, Z = range(3)
# The columns of `Schedule.passes`, and of `Schedule.factors`.
KIND, FLIP, MASK, SIZE, FACTOR_START, FACTOR_STOP = range(6)
GENERATOR, ANGLE = range(2)
MAX_DIAGONAL_TERMS = 8
AMPLITUDE_FLOATS = 2 * SIMD_WIDTH
PHASE_TABLE_FLOATS = AMPLITUDE_FLOATS << MAX_DIAGONAL_TERMS

type ComplexVector = tuple[Vector, Vector]
type Quaternion = tuple[Vector, Vector, Vector, Vector]
# `Schedule.passes`, `Schedule.factors` and `Schedule.parity_steps`.
type ScheduleArrays = tuple[np.ndarray, np.ndarray, np.ndarray]


@jit_cached
def compute_half_angles(slots: np.ndarray, angle_slots: np.ndarray) -> np.ndarray:
    """Return the cosine and sine of half of each of the tape's `angle_slots`: [angles, 2, rows]."""
    half_angles = allocate_aligned((angle_slots.size, 2, slots.shape[1]))
    for index in range(angle_slots.size):
        angles = slots[angle_slots[index]]
        cosines = half_angles[index, 0]
        sines = half_angles[index, 1]
        # A trainable weight is usually the same in every row, and then needs only one evaluation.
        different_count = 0
        for i in range(slots.shape[1]):
            different_count += angles[i] != angles[0]
        for i in range(angles.size if different_count else 1):
            sines[i], cosines[i] = sincospi(angles[i] * (0.5 / math.pi))
        if not different_count:
            sines[:] = sines[0]
            cosines[:] = cosines[0]
    return half_angles


@jit_cached
def allocate_tiles(tile_count: int, amplitude_count: int) -> np.ndarray:
    """Return an uninitialised flat state for each tile of `SIMD_WIDTH` rows: [tiles, floats]."""
    return allocate_aligned((tile_count, amplitude_count * AMPLITUDE_FLOATS))


@jit_cached
def write_tiles(schedule: ScheduleArrays, half_angles: np.ndarray, tiles: np.ndarray) -> None:
    """Fill each of `tiles` with the flat state of `SIMD_WIDTH` rows."""
    phase_table = allocate_aligned((PHASE_TABLE_FLOATS,))
    for row in range(0, half_angles.shape[2], SIMD_WIDTH):
        run_forward(tiles[row // SIMD_WIDTH], phase_table, schedule, half_angles, row)


@jit_cached
def write_states(schedule: ScheduleArrays, half_angles: np.ndarray, states: np.ndarray) -> None:
    """Fill `states`, [rows, 2^qubits], in Qiskit's order and with the global phase."""
    row_count, size = states.shape
    _, _, parity_steps = schedule
    state = allocate_aligned((size * AMPLITUDE_FLOATS,))
    phase_table = allocate_aligned((PHASE_TABLE_FLOATS,))
    for row in range(0, row_count, SIMD_WIDTH):
        run_forward(state, phase_table, schedule, half_angles, row)
        global_phase = _load_half_angle(half_angles, len(half_angles) - 1, row)
        basis_index = 0
        for index in range(size):
            store_amplitude(state, index, *_multiply_complex(load_amplitude(state, index), global_phase))
            for lane in range(min(SIMD_WIDTH, row_count - row)):
                offset = index * AMPLITUDE_FLOATS + lane
                states[row + lane, basis_index] = complex(state[offset], state[offset + SIMD_WIDTH])
            basis_index = advance_parities(basis_index, index, parity_steps, len(parity_steps) - 1)


@jit_cached
def evaluate_observables(
    schedule: ScheduleArrays,
    half_angles: np.ndarray,
    paulis: tuple[np.ndarray, np.ndarray],
    cotangents: np.ndarray,
    first_pass: int,
    angle_slots: np.ndarray,
    derivatives: np.ndarray,
) -> np.ndarray:
    """Return the expectations, [observables, rows], and differentiate them by the adjoint method.

    Args:
        paulis: From `Schedule.encode_observables`.
        cotangents: The weight of each expectation in the differentiated sum, [observables, rows].
        first_pass: The first pass whose angles are differentiated.
        angle_slots: The tape slot of each angle.
        derivatives: The derivatives by the slots are added to it, [slots, rows].
    """
    terms, coefficients = paulis
    passes, _, parity_steps = schedule
    row_count = half_angles.shape[2]
    size = 1 << (parity_steps.shape[1] - 1)
    needs_gradient = first_pass < len(passes)
    expectations = allocate_aligned(cotangents.shape)
    expectations[:] = 0.0
    state = allocate_aligned((size * AMPLITUDE_FLOATS,))
    adjoint = allocate_aligned((size * AMPLITUDE_FLOATS if needs_gradient else 0,))
    # The backward pass keeps a sum for each phase after the phases themselves.
    phase_table = allocate_aligned((2 * PHASE_TABLE_FLOATS,))
    for row in range(0, row_count, SIMD_WIDTH):
        run_forward(state, phase_table, schedule, half_angles, row)
        adjoint[:] = 0.0
        for term in range(len(terms)):
            offset = terms[term, 0] * row_count + row
            flip = terms[term, 1]
            mask = terms[term, 2]
            coefficient = broadcast_vector(coefficients[term].real), broadcast_vector(coefficients[term].imag)
            cotangent = load_vector(cotangents, offset)
            total = broadcast_vector(0.0)
            for index in range(size):
                real, imaginary = _multiply_complex(load_amplitude(state, index), coefficient)
                sign = _compute_parity_sign(index, mask)
                total += sign * _multiply_conjugate((real, imaginary), load_amplitude(state, index ^ flip))[0]
                if needs_gradient:
                    old_real, old_imaginary = load_amplitude(adjoint, index ^ flip)
                    scale = sign * cotangent
                    store_amplitude(adjoint, index ^ flip, old_real + scale * real, old_imaginary + scale * imaginary)
            accumulate_vector(expectations, offset, total)
        if needs_gradient:
            run_backward(state, adjoint, phase_table, schedule, half_angles, row, first_pass, angle_slots, derivatives)
    return expectations


@jit_inlined
def run_forward(
    state: np.ndarray, phase_table: np.ndarray, schedule: ScheduleArrays, half_angles: np.ndarray, row: int
) -> None:
    """Apply all passes to |0…0⟩, for the tile that starts at `row`."""
    passes, factors, parity_steps = schedule
    state[:] = 0.0
    store_vector(state, 0, broadcast_vector(1.0))
    for pass_index in range(len(passes)):
        kind, flip, mask, size, start, stop = _load_pass(passes, pass_index)
        if kind == DIAGONAL:
            _fill_phase_table(phase_table, factors, start, stop, half_angles, row)
            entry = 0
            for index in range(size):
                product = _multiply_complex(load_amplitude(state, index), load_amplitude(phase_table, entry))
                store_amplitude(state, index, *product)
                entry = advance_parities(entry, index, parity_steps, pass_index)
        else:
            _apply_rotation(state, kind, flip, mask, size, _compose_rotations(factors, start, stop, half_angles, row))


@jit_inlined
def run_backward(
    state: np.ndarray,
    adjoint: np.ndarray,
    phase_table: np.ndarray,
    schedule: ScheduleArrays,
    half_angles: np.ndarray,
    row: int,
    first_pass: int,
    angle_slots: np.ndarray,
    derivatives: np.ndarray,
) -> None:
    """Invert the passes on both states, last first, and add each angle's derivative to `derivatives`.

    The derivative by the angle of a final gate exp(−iθσ/2) is Im⟨adjoint|σ|state⟩.
    """
    passes, factors, parity_steps = schedule
    row_count = half_angles.shape[2]
    zero = broadcast_vector(0.0)
    for pass_index in range(len(passes) - 1, first_pass - 1, -1):
        kind, flip, mask, size, start, stop = _load_pass(passes, pass_index)
        if kind == DIAGONAL:
            entry_count = 1 << (stop - start)
            _fill_phase_table(phase_table, factors, start, stop, half_angles, row)
            for entry in range(entry_count):
                store_vector(phase_table, _locate_phase_sum(entry), zero)
            entry = 0
            for index in range(size):
                state_amplitude = load_amplitude(state, index)
                adjoint_amplitude = load_amplitude(adjoint, index)
                phase = load_amplitude(phase_table, entry)
                _, imaginary = _multiply_conjugate(state_amplitude, adjoint_amplitude)
                accumulate_vector(phase_table, _locate_phase_sum(entry), imaginary)
                store_amplitude(state, index, *_multiply_conjugate(state_amplitude, phase))
                store_amplitude(adjoint, index, *_multiply_conjugate(adjoint_amplitude, phase))
                entry = advance_parities(entry, index, parity_steps, pass_index)
            for factor in range(start, stop):
                derivative = zero
                for entry in range(entry_count):
                    sign = _compute_parity_sign(entry, 1 << (factor - start))
                    derivative += sign * load_vector(phase_table, _locate_phase_sum(entry))
                accumulate_vector(derivatives, angle_slots[factors[factor, ANGLE]] * row_count + row, derivative)
            continue
        # With a constant kind, each inlined loop has no branch.
        if kind == REAL_ROTATION:
            x, y, z = _compute_axis_derivatives(state, adjoint, REAL_ROTATION, flip, mask, size)
        else:
            x, y, z = _compute_axis_derivatives(state, adjoint, GENERAL_ROTATION, flip, mask, size)
        # The three derivatives are rotated back through each factor, into the frame of the one before it.
        for factor in range(stop - 1, start - 1, -1):
            axis = factors[factor, GENERATOR]
            half_angle = _load_half_angle(half_angles, factors[factor, ANGLE], row)
            offset = angle_slots[factors[factor, ANGLE]] * row_count + row
            if axis == X:
                accumulate_vector(derivatives, offset, x)
                y, z = _multiply_conjugate((y, z), _multiply_complex(half_angle, half_angle))
            elif axis == Y:
                accumulate_vector(derivatives, offset, y)
                z, x = _multiply_conjugate((z, x), _multiply_complex(half_angle, half_angle))
            else:
                accumulate_vector(derivatives, offset, z)
                x, y = _multiply_conjugate((x, y), _multiply_complex(half_angle, half_angle))
        if pass_index > first_pass:
            w, x, y, z = _compose_rotations(factors, start, stop, half_angles, row)
            inverse = w, zero - x, zero - y, zero - z
            _apply_rotation(state, kind, flip, mask, size, inverse)
            _apply_rotation(adjoint, kind, flip, mask, size, inverse)


@jit_inlined
def _compute_axis_derivatives(
    state: np.ndarray, adjoint: np.ndarray, kind: int, flip: int, mask: int, size: int
) -> tuple[Vector, Vector, Vector]:
    """Return Im⟨adjoint|σ|state⟩ for σ = X, Y and Z on one qubit. A real rotation needs, and gets, only Y."""
    x = y = z = broadcast_vector(0.0)
    low_bits = (flip & -flip) - 1
    for pair in range(size >> 1):
        index_0, index_1 = _locate_pair(pair, low_bits, flip, mask)
        state_0 = load_amplitude(state, index_0)
        state_1 = load_amplitude(state, index_1)
        adjoint_0 = load_amplitude(adjoint, index_0)
        adjoint_1 = load_amplitude(adjoint, index_1)
        product_01 = _multiply_conjugate(state_0, adjoint_1)
        product_10 = _multiply_conjugate(state_1, adjoint_0)
        y += product_01[0] - product_10[0]
        if kind == GENERAL_ROTATION:
            x += product_01[1] + product_10[1]
            z += _multiply_conjugate(state_0, adjoint_0)[1] - _multiply_conjugate(state_1, adjoint_1)[1]
    return x, y, z


@jit_inlined
def _compose_rotations(factors: np.ndarray, start: int, stop: int, half_angles: np.ndarray, row: int) -> Quaternion:
    """Return the product of the rotations ``factors[start:stop]``."""
    w = broadcast_vector(1.0)
    x = y = z = broadcast_vector(0.0)
    for factor in range(start, stop):
        half_angle = _load_half_angle(half_angles, factors[factor, ANGLE], row)
        if factors[factor, GENERATOR] == X:
            w, x = _multiply_complex((w, x), half_angle)
            y, z = _multiply_complex((y, z), half_angle)
        elif factors[factor, GENERATOR] == Y:
            w, y = _multiply_complex((w, y), half_angle)
            z, x = _multiply_complex((z, x), half_angle)
        else:
            w, z = _multiply_complex((w, z), half_angle)
            x, y = _multiply_complex((x, y), half_angle)
    return w, x, y, z


@jit_inlined
def _apply_rotation(state: np.ndarray, kind: int, flip: int, mask: int, size: int, rotation: Quaternion) -> None:
    """Rotate one qubit in the first `size` amplitudes. Each pair is (ar + i ai, br + i bi)."""
    w, x, y, z = rotation
    low_bits = (flip & -flip) - 1
    if kind == REAL_ROTATION:
        for pair in range(size >> 1):
            index_0, index_1 = _locate_pair(pair, low_bits, flip, mask)
            ar, ai = load_amplitude(state, index_0)
            br, bi = load_amplitude(state, index_1)
            store_amplitude(state, index_0, w * ar - y * br, w * ai - y * bi)
            store_amplitude(state, index_1, y * ar + w * br, y * ai + w * bi)
    else:
        for pair in range(size >> 1):
            index_0, index_1 = _locate_pair(pair, low_bits, flip, mask)
            ar, ai = load_amplitude(state, index_0)
            br, bi = load_amplitude(state, index_1)
            store_amplitude(state, index_0, w * ar + z * ai - y * br + x * bi, w * ai - z * ar - y * bi - x * br)
            store_amplitude(state, index_1, y * ar + x * ai + w * br - z * bi, y * ai - x * ar + w * bi + z * br)


@jit_inlined
def _fill_phase_table(
    phase_table: np.ndarray, factors: np.ndarray, start: int, stop: int, half_angles: np.ndarray, row: int
) -> None:
    """Write the phase for each combination of the parities of the diagonal terms ``factors[start:stop]``."""
    store_amplitude(phase_table, 0, broadcast_vector(1.0), broadcast_vector(0.0))
    for term in range(stop - start):
        half_angle = _load_half_angle(half_angles, factors[start + term, ANGLE], row)
        for entry in range(1 << term):
            phase = load_amplitude(phase_table, entry)
            store_amplitude(phase_table, entry, *_multiply_conjugate(phase, half_angle))
            store_amplitude(phase_table, entry + (1 << term), *_multiply_complex(phase, half_angle))


@jit_inlined
def _locate_phase_sum(entry: int) -> int:
    """Return the offset of the backward pass's sum for one entry of the phase table."""
    return PHASE_TABLE_FLOATS + entry * SIMD_WIDTH


@jit_inlined
def _locate_pair(pair: int, low_bits: int, flip: int, mask: int) -> tuple[int, int]:
    """Return the indices of amplitude pair `pair` with the qubit 0 and 1. `low_bits` masks the bits below `flip`."""
    index = pair + (pair & ~low_bits)
    index ^= flip * (popcount(index & mask) & 1)
    return index, index ^ flip


@jit_inlined
def advance_parities(parities: int, index: int, parity_steps: np.ndarray, pass_index: int) -> int:
    """Return the parities of ``index + 1``, given those of `index`: see `Schedule.parity_steps`."""
    return parities ^ parity_steps[pass_index, popcount(index ^ (index + 1)) - 1]


@jit_inlined
def _compute_parity_sign(index: int, mask: int) -> Vector:
    return broadcast_vector(1.0 - 2.0 * (popcount(index & mask) & 1))


@jit_inlined
def _multiply_complex(a: ComplexVector, b: ComplexVector) -> ComplexVector:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@jit_inlined
def _multiply_conjugate(a: ComplexVector, b: ComplexVector) -> ComplexVector:
    """Return a times the conjugate of b."""
    return a[0] * b[0] + a[1] * b[1], a[1] * b[0] - a[0] * b[1]


@jit_inlined
def _load_pass(passes: np.ndarray, index: int) -> tuple[int, int, int, int, int, int]:
    # Unpacking the row itself would create an array view and check its length.
    return (
        passes[index, KIND],
        passes[index, FLIP],
        passes[index, MASK],
        passes[index, SIZE],
        passes[index, FACTOR_START],
        passes[index, FACTOR_STOP],
    )


@jit_inlined
def _load_half_angle(half_angles: np.ndarray, angle: int, row: int) -> ComplexVector:
    row_count = half_angles.shape[2]
    cosine = load_vector(half_angles, 2 * angle * row_count + row)
    sine = load_vector(half_angles, (2 * angle + 1) * row_count + row)
    return cosine, sine


@jit_inlined
def load_amplitude(state: np.ndarray, index: int) -> ComplexVector:
    """Return the real and imaginary parts of amplitude `index` of a flat state."""
    return load_vector(state, index * AMPLITUDE_FLOATS), load_vector(state, index * AMPLITUDE_FLOATS + SIMD_WIDTH)


@jit_inlined
def store_amplitude(state: np.ndarray, index: int, real: Vector, imaginary: Vector) -> None:
    store_vector(state, index * AMPLITUDE_FLOATS, real)
    store_vector(state, index * AMPLITUDE_FLOATS + SIMD_WIDTH, imaginary)


@jit_inlined
def accumulate_vector(array: np.ndarray, offset: int, vector: Vector) -> None:
    store_vector(array, offset, load_vector(array, offset) + vector)
