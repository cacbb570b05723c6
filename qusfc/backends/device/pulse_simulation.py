"""Simulates one-qubit circuits as a device's noisy pulses, on the Bloch sphere."""

import math

import numpy as np

from qusfc.numerics.jit import jit_cached
from qusfc.numerics.trigonometry import rotate_point


def compute_one_probabilities(angles: np.ndarray, dephasing: np.ndarray, pulse_noise: np.ndarray) -> np.ndarray:
    """Return Pr(1) before readout, [bindings, slots]. Qubits are independent, so there is no crosstalk.

    Args:
        angles: The ``u`` angles, [bindings, slots, gates, 3].
        dephasing: γ after each gate.
        pulse_noise: Each slot's `Calibration.compute_pulse_noise`, [3, slots].
    """
    return _simulate_pulses(np.ascontiguousarray(angles), dephasing, np.ascontiguousarray(pulse_noise))


@jit_cached
def _simulate_pulses(angles: np.ndarray, dephasing: np.ndarray, pulse_noise: np.ndarray) -> np.ndarray:
    """Apply u(θ, φ, λ) as a device does: rz(λ), sx, rz(θ + π), sx, rz(φ + π). Only the two pulses are noisy."""
    binding_count, slot_count, gate_count, _ = angles.shape
    probabilities = np.empty((binding_count, slot_count))
    for binding in range(binding_count):
        for slot in range(slot_count):
            coherence = pulse_noise[0, slot]
            contraction = pulse_noise[1, slot]
            decay = pulse_noise[2, slot]
            x = 0.0
            y = 0.0
            z = 1.0
            for gate in range(gate_count):
                for angle in (angles[binding, slot, gate, 2], angles[binding, slot, gate, 0] + math.pi):
                    x, y = rotate_point(angle, x, y)
                    rotated_z = contraction * y + decay
                    x = coherence * x
                    y = -coherence * z
                    z = rotated_z
                x, y = rotate_point(angles[binding, slot, gate, 1] + math.pi, x, y)
                x = (1 - dephasing[gate]) * x
                y = (1 - dephasing[gate]) * y
            probabilities[binding, slot] = 0.5 - 0.5 * z
    return probabilities
