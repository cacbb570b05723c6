"""`Backend.compile_last_gates` on Aer, at the cost of one gate a row.

Aer runs the fixed prefix of each circuit once and saves the Bloch vector. Each candidate then starts from that state.
"""

from functools import lru_cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector

from qusfc.backends.aer.serial_batch import SaveExpectation, SerialBatchRunner
from qusfc.backends.contract import LastGates, Program
from qusfc.machines.circuits import (
    append_gate,
    compute_euler_angles,
    compute_gate_angles,
    compute_polar_angles,
    create_empty_circuit,
    create_phase_flip,
)
from qusfc.machines.machine import Machine
from qusfc.noise.description import Noise
from qusfc.noise.readout import apply_readout_error


class _AerLastGateProgram(Program):
    """Applies one gate to a prepared mixed state. The parameters are three preparation angles and the gate's three."""

    def __init__(self, noise: Noise) -> None:
        self._noise = noise
        self._runner = SerialBatchRunner(
            noise, create_empty_circuit("resolved"), self._append_row, output_count=1, gate_count=4
        )

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        z = self._runner.run(values)
        return apply_readout_error(0.5 - 0.5 * z, self._noise.readout_0, self._noise.readout_1)

    @staticmethod
    def _append_row(circuit: QuantumCircuit, prefix: str, save_expectation: SaveExpectation) -> list[Parameter]:
        parameters = list(ParameterVector(prefix, 6))
        mixing_angle, polar_angle, azimuth, *gate_angles = parameters
        # The noise model acts only on `u`, so the preparation is ideal. Its first three steps leave a Bloch vector of
        # length cos(mixing_angle) along z.
        circuit.reset(0)
        circuit.ry(mixing_angle, 0)
        circuit.append(create_phase_flip(1), [0], copy=False)
        circuit.ry(polar_angle, 0)
        circuit.rz(azimuth, 0)
        append_gate(circuit, gate_angles, 0)  # dephasing after the last gate changes no outcome
        save_expectation("Z", 0)
        return parameters


def compile_last_gates(machine: Machine, noise: Noise, values: np.ndarray, inputs: np.ndarray) -> LastGates:
    """Implement `Backend.compile_last_gates`, for inputs with at least two gates."""
    prefix_gates = np.array([machine.acting(x)[:-1] for x in inputs]).T
    prefix_length = len(prefix_gates)
    angles = compute_gate_angles(machine, values)[prefix_gates].swapaxes(1, 2).reshape(3 * prefix_length, -1)
    x, y, z = _get_prefix_runner(prefix_length, machine.dephasing, noise).run(angles)
    length = np.minimum(np.sqrt(x**2 + y**2 + z**2), 1)
    preparation_angles = np.stack([np.arccos(length), np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)])

    def build_values(preferences: np.ndarray, phases: np.ndarray, circuit_indices: np.ndarray) -> np.ndarray:
        gate_angles = compute_euler_angles(compute_polar_angles(preferences), phases)
        return np.vstack([preparation_angles.take(circuit_indices, axis=1), *gate_angles])

    return LastGates(_get_last_gate_program(noise), build_values)


@lru_cache(maxsize=32)
def _get_prefix_runner(gate_count: int, dephasing: float, noise: Noise) -> SerialBatchRunner:
    """Return a cached runner that gives the Bloch vector after `gate_count` gates."""

    def append_row(circuit: QuantumCircuit, prefix: str, save_expectation: SaveExpectation) -> list[Parameter]:
        angles = list(ParameterVector(prefix, 3 * gate_count))
        circuit.reset(0)
        for offset in range(0, len(angles), 3):
            append_gate(circuit, angles[offset : offset + 3], dephasing)
        for output, axis in enumerate("XYZ"):
            save_expectation(axis, output)
        return angles

    return SerialBatchRunner(noise, create_empty_circuit("resolved"), append_row, output_count=3, gate_count=gate_count)


@lru_cache(maxsize=8)
def _get_last_gate_program(noise: Noise) -> Program:
    return _AerLastGateProgram(noise)
