"""Simulation of one qubit as a Bloch vector, gate by gate, vectorised over rows."""

import math

import numpy as np
from numpy.typing import ArrayLike

from qusfc.backends.contract import Program, Template
from qusfc.errors import InputError
from qusfc.machines.machine import Machine
from qusfc.noise.description import Noise
from qusfc.noise.readout import apply_readout_error
from qusfc.numerics.allocation import TILE_SIZE, allocate_aligned, allocate_on_stack
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.trigonometry import rotate_point, sincospi
from qusfc.validation import check_integer

# (coherence, contraction, decay): x and y are scaled by `coherence`, and z becomes contraction × z + decay.
type Channel = tuple[float, float, float]


class BlochProgram(Program):
    """Applies each input's gates in sequence.

    Attributes:
        arguments: The arguments of `compute_bloch_probabilities` after `values`, so that other kernels can call it.
    """

    def __init__(self, machine: Machine, template: Template, noise: Noise) -> None:
        outputs, restarts, gates, dephasing = zip(*template.iterate_segments(), strict=True)
        coherence, contraction, decay = noise.bloch_map()
        coherences = coherence * (1 - np.concatenate(dephasing))
        fixed_phases = machine.fixed_phases()
        self.arguments = (
            np.empty(0) if fixed_phases is None else fixed_phases,
            machine.parameters - machine.gates,
            np.array(outputs),
            np.array(restarts),
            np.cumsum([0, *map(len, gates)]),
            np.concatenate(gates),
            coherences,
            bool(coherences.any()),
            (contraction, decay, noise.readout_0, noise.readout_1),
        )

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        return compute_bloch_probabilities(values, *self.arguments)


class RotationProgram(Program):
    """Applies the ``u`` gates of `Rotations` in sequence."""

    def __init__(self, noise: Noise) -> None:
        self._channel = noise.bloch_map()
        self._noise = noise

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        return _compute_rotation_probabilities(values, self._channel, self._noise.readout_0, self._noise.readout_1)


def bloch_vectors(machine: Machine, preferences: ArrayLike, x: int, phases: ArrayLike | None = None) -> np.ndarray:
    """Return the working qubit's Bloch vector at the start and after each gate of input `x`: [1 + gates, 3].

    Each vector includes the dephasing that follows its gate.

    Example:
        >>> bloch_vectors(Machine(phase=0), [0.5, 0.5], x=1).round(6) + 0
        array([[0., 0., 1.],
               [1., 0., 0.],
               [0., 0., 1.]])
    """
    values = machine.values(preferences, phases)
    gates = machine.acting(check_integer("x", x, 0, machine.gates - 1))
    if values.shape[1] != 1:
        raise InputError(f"preferences must have one row, not {values.shape[1]:,}")
    gate_preferences = values[gates, 0]
    gate_phases = machine.phases(values)[gates, 0]
    vectors = [(0.0, 0.0, 1.0)]
    for preference, phase, dephasing in zip(gate_preferences, gate_phases, machine.dephasing_after(gates), strict=True):
        vectors.append(apply_gate(preference, math.sin(phase), math.cos(phase), *vectors[-1], (1 - dephasing, 1, 0)))
    return np.array(vectors)


@jit_inlined
def apply_gate(
    p: float, sine: float, cosine: float, x: float, y: float, z: float, channel: Channel
) -> tuple[float, float, float]:
    """Return the Bloch vector after Eq. 4's gate, with preference p and phase φ, and then `channel`.

    The gate is a rotation by π about the axis (√q cos φ, −√q sin φ, √p), where q = 1 − p.
    """
    coherence, contraction, decay = channel
    radial = cosine * x - sine * y  # the component along the axis's azimuth
    mixing = 2 * math.sqrt(p * (1 - p))
    displacement = 2 * (1 - p) * radial + mixing * z
    return (
        coherence * (displacement * cosine - x),
        coherence * (-displacement * sine - y),
        contraction * (mixing * radial + (2 * p - 1) * z) + decay,
    )


@jit_cached
def compute_bloch_probabilities(
    values: np.ndarray,
    fixed_phases: np.ndarray,
    phase_offset: int,
    outputs: np.ndarray,
    restarts: np.ndarray,
    segment_offsets: np.ndarray,
    gates: np.ndarray,
    coherences: np.ndarray,
    is_coherent: bool,
    noise: tuple[float, float, float, float],
) -> np.ndarray:
    """Return Pr(1) after each segment of a template: [segments, rows].

    Args:
        fixed_phases: Each gate's phase. If it is empty, gate k has the phase ``values[k + phase_offset]``, or π p if
            `phase_offset` is 0.
        outputs, restarts: Those fields of each `Segment`.
        segment_offsets: The bounds of the segments in `gates` and `coherences`.
        coherences: The factor on x and y after each of `gates`.
        is_coherent: Whether any of `coherences` is non-zero. If none is, only z is tracked.
        noise: The contraction and decay of z, and the two readout errors.
    """
    row_count = values.shape[1]
    probabilities = allocate_aligned((restarts.size, row_count))
    x = allocate_on_stack(np.float64)
    y = allocate_on_stack(np.float64)
    z = allocate_on_stack(np.float64)
    sines = allocate_on_stack(np.float64)
    cosines = allocate_on_stack(np.float64)
    contraction, decay, readout_0, readout_1 = noise
    for first_row in range(0, row_count, TILE_SIZE):
        # Unsigned indices omit numba's wraparound check, which would prevent vectorisation.
        start = np.uint64(first_row)
        size = np.uint64(min(TILE_SIZE, row_count - first_row))
        for segment in range(restarts.size):
            if restarts[segment]:
                z[:] = 1.0
                if is_coherent:
                    x[:] = 0.0
                    y[:] = 0.0
            for step in range(segment_offsets[segment], segment_offsets[segment + 1]):
                gate = np.uint64(gates[step])
                if not is_coherent:
                    for i in range(size):
                        z[i] = contraction * (2 * values[gate, start + i] - 1) * z[i] + decay
                    continue
                if fixed_phases.size:
                    sines[:], cosines[:] = sincospi(fixed_phases[gate] / math.pi)
                else:
                    phase_index = gate + np.uint64(phase_offset)
                    phase_scale = 1 / math.pi if phase_offset else 1.0
                    for i in range(size):
                        sines[i], cosines[i] = sincospi(values[phase_index, start + i] * phase_scale)
                channel = coherences[step], contraction, decay
                for i in range(size):
                    preference = values[gate, start + i]
                    x[i], y[i], z[i] = apply_gate(preference, sines[i], cosines[i], x[i], y[i], z[i], channel)
            output = np.uint64(outputs[segment])
            for i in range(size):
                probabilities[output, start + i] = apply_readout_error(0.5 - 0.5 * z[i], readout_0, readout_1)
    return probabilities


@jit_cached
def _compute_rotation_probabilities(
    angles: np.ndarray, channel: Channel, readout_0: float, readout_1: float
) -> np.ndarray:
    """Return Pr(1), [1, rows], for `angles` of shape [3 × gates, rows]. u(θ, φ, λ) is rz(λ), ry(θ) and then rz(φ)."""
    coherence, contraction, decay = channel
    row_count = angles.shape[1]
    x = np.zeros(row_count)
    y = np.zeros(row_count)
    z = np.ones(row_count)
    for offset in range(0, len(angles), 3):
        theta = angles[offset]
        phi = angles[offset + 1]
        lambda_ = angles[offset + 2]
        for i in range(row_count):
            new_x, new_y = rotate_point(lambda_[i], x[i], y[i])
            new_z, new_x = rotate_point(theta[i], z[i], new_x)
            new_x, new_y = rotate_point(phi[i], new_x, new_y)
            x[i] = coherence * new_x
            y[i] = coherence * new_y
            z[i] = contraction * new_z + decay
    for i in range(row_count):
        z[i] = apply_readout_error(0.5 - 0.5 * z[i], readout_0, readout_1)
    return z.reshape(1, row_count)
