"""The models of gate error by which an emulation simulates a routed circuit."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np
from qiskit.transpiler import Target

from qusfc.backends.device.gate_errors import build_error_matrix
from qusfc.backends.device.routing import RoutedCircuit
from qusfc.backends.native.statevector.outcomes import StatevectorProgram
from qusfc.ir.channels import Channel
from qusfc.ir.circuit_parts import find_connected_qubits
from qusfc.ir.expressions import Tape
from qusfc.ir.lowered_circuit import LoweredCircuit
from qusfc.ir.measurement_circuits import LoweredUnitary
lazy from qusfc.backends.device.trajectories import TrajectorySampler
lazy from qusfc.backends.native.density_matrix.causal_cones import select_causal_gates
lazy from qusfc.backends.native.density_matrix.outcomes import DensityMatrixProgram

# Each further qubit makes a density matrix 4 times as slow and as large, and trajectories only twice.
MAX_DENSITY_MATRIX_QUBITS = 10


class GateErrorModel(Protocol):
    """A routed circuit with the errors of its gates in one slot."""

    def estimate_row_seconds(self, shots: int) -> float:
        """Return a rough time to simulate one row."""

    def compute_probabilities(self, values: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        """Return the distribution from which to draw `shots` outcomes, before readout error: [outcomes, rows]."""


class GlobalDepolarisingModel:
    """A shot with any gate error has a uniformly random outcome. It is fast, and serves only to count costs."""

    def __init__(self, routed: RoutedCircuit, target: Target | None, slot: Sequence[int]) -> None:
        self._program = _compile_noiseless_program(routed)
        self._success_probability = routed.compute_success_probability(target, slot)

    def estimate_row_seconds(self, shots: int) -> float:
        return self._program.estimate_row_seconds(shots)

    def compute_probabilities(self, values: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        uniform_probability = (1 - self._success_probability) / self._program.outcome_count
        return self._success_probability * self._program.compute_probabilities(values) + uniform_probability


class CalibratedChannelModel:
    """Each gate is followed by its channel from `build_error_matrix`.

    The result is exact up to `MAX_DENSITY_MATRIX_QUBITS` connected qubits, and sampled by trajectories beyond.
    """

    def __init__(self, routed: RoutedCircuit, target: Target | None, slot: Sequence[int]) -> None:
        noisy_circuit = routed.circuit.copy_empty_like()
        channels: dict[tuple[str, tuple[int, ...]], Channel | None] = {}
        for item in routed.circuit.data:
            noisy_circuit.append(item)
            qubits = tuple(slot[routed.circuit.find_bit(qubit).index] for qubit in item.qubits)
            key = (item.name, qubits)
            if key not in channels:
                matrix = build_error_matrix(target, item.name, qubits)
                channels[key] = None if matrix is None else Channel(matrix)
            if channels[key] is not None:
                noisy_circuit.append(channels[key], item.qubits, copy=False)
        self._unitary = LoweredUnitary(noisy_circuit, Tape(routed.parameters))
        circuit = LoweredCircuit(noisy_circuit.num_qubits, self._unitary.gates, routed.measured_indices)
        self._simulator: DensityMatrixProgram | TrajectorySampler
        if _count_connected_qubits(circuit) <= MAX_DENSITY_MATRIX_QUBITS:
            self._simulator = DensityMatrixProgram(circuit)
        else:
            self._simulator = TrajectorySampler(circuit)

    def estimate_row_seconds(self, shots: int) -> float:
        return self._simulator.estimate_row_seconds(shots)

    def compute_probabilities(self, values: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        angles = self._unitary.tape.evaluate(values)[self._unitary.angle_slots]
        if isinstance(self._simulator, DensityMatrixProgram):
            return self._simulator.compute_probabilities(angles)
        return self._simulator.sample_probabilities(angles, shots, rng)


def _count_connected_qubits(circuit: LoweredCircuit) -> int:
    """Return the size of the largest set of qubits that is connected by the gates that affect the outcome."""
    operands = (gate.qubits for gate in select_causal_gates(circuit.gates, circuit.measured))
    return max(map(len, find_connected_qubits(operands, circuit.qubits)))


@lru_cache(maxsize=64)
def _compile_noiseless_program(routed: RoutedCircuit) -> StatevectorProgram:
    return StatevectorProgram(routed.circuit, routed.parameters, routed.measured_indices)
