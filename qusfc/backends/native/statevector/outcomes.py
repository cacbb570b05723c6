"""The outcome probabilities of a general circuit, from its statevectors."""

from collections.abc import Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qusfc.backends.contract import CircuitProgram
from qusfc.backends.native.statevector.evaluator import StatevectorEvaluator

_MAX_CHUNK_AMPLITUDES = 1 << 22


class StatevectorProgram(CircuitProgram):
    """A unitary circuit, followed by a measurement of the `measured` qubits."""

    def __init__(self, circuit: QuantumCircuit, parameters: Sequence[Parameter], measured: Sequence[int]) -> None:
        super().__init__(len(parameters), len(measured))
        self._evaluator = StatevectorEvaluator(circuit, parameters)
        self._gate_count = len(circuit)
        self._qubit_count = circuit.num_qubits
        # As a tensor, the states have the row on axis 0 and qubit 0 on the last axis.
        self._measured_axes = [self._qubit_count - qubit for qubit in reversed(measured)]

    def estimate_row_seconds(self, shots: int) -> float:
        seconds = 1e-6 + 2e-10 * (self._gate_count << self._qubit_count)
        if shots:
            seconds += 1e-7 * self.outcome_count
        return seconds

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        row_count = values.shape[1]
        probabilities = np.empty((self.outcome_count, row_count))
        chunk_size = max(_MAX_CHUNK_AMPLITUDES >> self._qubit_count, 1)
        for start in range(0, row_count, chunk_size):
            chunk = slice(start, start + chunk_size)
            states = self._evaluator.compute_states(values[:, chunk])
            joint = (states.real**2 + states.imag**2).reshape(-1, *[2] * self._qubit_count)
            marginal = np.einsum(joint, list(range(self._qubit_count + 1)), [*self._measured_axes, 0])
            probabilities[:, chunk] = marginal.reshape(self.outcome_count, -1)
        return probabilities
