"""Samples a noisy circuit as statevector trajectories, where its density matrix would be too large."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from qusfc.backends.native.statevector.outcomes import StatevectorProgram
from qusfc.ir.channels import CHANNEL_NAME
from qusfc.ir.lowered_circuit import LoweredCircuit, ParameterRef
from qusfc.ir.lowering import Gate

# The limit on one row's trajectories with an error. Further shots with an error share them.
MAX_TRAJECTORIES = 256
# For each pair of I, X, Y and Z: 1 if they commute, and otherwise −1.
_COMMUTATION_SIGNS = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])
# The angles of the rx and rz gates that make each of I, X, Y and Z, up to a global phase.
_PAULI_ANGLES = math.pi * np.array([[0, 1, 1, 0], [0, 0, 1, 1]])


class _PauliChannel(NamedTuple):
    """The twirl of a channel.

    Attributes:
        first_parameter: The index of its first angle. Each of its qubits has two.
        error_probability: The probability of any Pauli string but the identity.
        pauli_probabilities: The distribution of those strings, given an error.
    """

    first_parameter: int
    qubit_count: int
    error_probability: float
    pauli_probabilities: np.ndarray


class TrajectorySampler:
    """Samples a circuit with each channel replaced by its Pauli twirl, which has the same average gate error."""

    def __init__(self, circuit: LoweredCircuit) -> None:
        self._channels: list[_PauliChannel] = []
        self._parameter_count = circuit.parameters
        gates = []
        for gate in circuit.gates:
            gates += self._register_channel(gate) if gate.name == CHANNEL_NAME else [gate]
        unitary = LoweredCircuit(circuit.qubits, gates, circuit.measured)
        self._program = StatevectorProgram(*unitary.to_qiskit(measure=False), circuit.measured)
        self._error_probabilities = np.array([channel.error_probability for channel in self._channels])
        survival_probabilities = np.cumprod(np.append(1, 1 - self._error_probabilities))
        self._first_error_probabilities = survival_probabilities[:-1] * self._error_probabilities
        self._any_error_probability = float(self._first_error_probabilities.sum())

    def estimate_row_seconds(self, shots: int) -> float:
        """Return a rough time for one row."""
        trajectory_count = 1 + min(shots * self._any_error_probability, MAX_TRAJECTORIES)
        return trajectory_count * self._program.estimate_row_seconds(0)

    def sample_probabilities(self, values: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        """Return outcome probabilities averaged over random trajectories: [outcomes, rows]. They are unbiased.

        The trajectory without an error has its exact weight. The others are drawn given at least one error.
        """
        trajectory_count = min(math.ceil(shots * self._any_error_probability), MAX_TRAJECTORIES)
        weights = np.full(1 + trajectory_count, self._any_error_probability / max(trajectory_count, 1))
        weights[0] = 1 - self._any_error_probability
        probabilities = np.empty((self._program.outcome_count, values.shape[1]))
        for row, row_values in enumerate(values.T):
            angles = np.zeros((self._parameter_count, 1 + trajectory_count))
            angles[: len(values)] = row_values[:, None]
            if trajectory_count:
                self._write_random_errors(angles[:, 1:], rng)
            probabilities[:, row] = self._program.compute_probabilities(angles) @ weights
        return probabilities

    def _register_channel(self, gate: Gate) -> list[Gate]:
        """Record the twirl of the channel `gate`, and return the rotations that apply its errors."""
        signs = reduce(np.kron, [_COMMUTATION_SIGNS] * len(gate.qubits))
        probabilities = (signs @ gate.angles[0].transfer_matrix.diagonal() / len(signs))[1:].clip(0)
        error_probability = probabilities.sum()
        if not error_probability:
            return []
        self._channels.append(
            _PauliChannel(self._parameter_count, len(gate.qubits), error_probability, probabilities / error_probability)
        )
        rotations = []
        for qubit in gate.qubits:
            for name in ("rx", "rz"):
                rotations.append(Gate(name, (qubit,), [ParameterRef(self._parameter_count)]))
                self._parameter_count += 1
        return rotations

    def _write_random_errors(self, angles: np.ndarray, rng: np.random.Generator) -> None:
        """Set the error angles in `angles`, [parameters, trajectories], with at least one error in each trajectory."""
        trajectory_count = angles.shape[1]
        channel_indices = np.arange(len(self._channels))[:, None]
        first_indices = rng.choice(
            len(self._channels), trajectory_count, p=self._first_error_probabilities / self._any_error_probability
        )
        has_error = rng.random((len(self._channels), trajectory_count)) < self._error_probabilities[:, None]
        has_error = (has_error & (channel_indices > first_indices)) | (channel_indices == first_indices)
        for index in np.flatnonzero(has_error.any(axis=1)):
            first_parameter, qubit_count, _, pauli_probabilities = self._channels[index]
            trajectories = np.flatnonzero(has_error[index])
            paulis = 1 + rng.choice(pauli_probabilities.size, trajectories.size, p=pauli_probabilities)
            for digit in range(qubit_count):
                start = first_parameter + 2 * digit
                angles[start : start + 2, trajectories] = _PAULI_ANGLES[:, paulis // 4**digit % 4]
