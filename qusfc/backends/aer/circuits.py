"""Programs that run general circuits on Aer."""

from functools import cached_property

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveProbabilities

from qusfc.backends.aer.simulator import (
    MAX_GATES_PER_CALL,
    create_simulator,
    extract_saved_values,
    remove_readout_error,
    run_bindings,
    sample_binding,
)
from qusfc.backends.contract import CircuitProgram
from qusfc.ir.lowered_circuit import LoweredCircuit
from qusfc.noise.description import Noise
from qusfc.noise.readout import apply_per_qubit_matrices, build_confusion_matrices


class AerCircuitProgram(CircuitProgram):
    """Computes exact outcome probabilities. The circuit is not transpiled, and the noise model covers all its gates."""

    def __init__(self, lowered: LoweredCircuit, noise: Noise) -> None:
        bit_count = len(lowered.measured)
        super().__init__(lowered.parameters, bit_count)
        self._lowered = lowered
        self._noise = noise
        self._is_noiseless = not (noise or lowered.has_channels)
        self._circuit, self._parameters = lowered.to_qiskit(measure=False)
        self._circuit.append(SaveProbabilities(bit_count), lowered.measured)
        self._confusion_matrices = build_confusion_matrices(
            np.full(bit_count, noise.readout_0), np.full(bit_count, noise.readout_1)
        )
        gate_noise = remove_readout_error(noise)
        is_pure = not (gate_noise or lowered.has_channels)
        self._simulator = create_simulator(gate_noise, every_qubit=True, is_pure=is_pure, bind_at_runtime=True)

    def estimate_row_seconds(self, shots: int) -> float:
        state_size = (2 if self._is_noiseless else 4) ** self._lowered.qubits
        return 5e-5 + len(self._circuit) * (2e-6 + 5e-9 * state_size)

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        row_count = values.shape[1]
        probabilities = np.empty((self.outcome_count, row_count))
        chunk_size = max(MAX_GATES_PER_CALL // len(self._circuit), 1)
        for start in range(0, row_count, chunk_size):
            chunk = slice(start, start + chunk_size)
            results = run_bindings(self._simulator, self._circuit, self._parameters, values[:, chunk])
            probabilities[:, chunk] = extract_saved_values(results, ["probabilities"]).T
        return apply_per_qubit_matrices(self._confusion_matrices, probabilities.clip(0))


class AerShotsCircuitProgram(AerCircuitProgram):
    """Samples counts by running the circuit with its measurements."""

    @cached_property
    def _sampling_simulator(self) -> AerSimulator:
        return create_simulator(self._noise, every_qubit=True, is_pure=self._is_noiseless)

    @cached_property
    def _measured_circuit(self) -> tuple[QuantumCircuit, list[Parameter]]:
        return self._lowered.to_qiskit()

    def estimate_row_seconds(self, shots: int) -> float:
        seconds = super().estimate_row_seconds(shots)
        if shots:
            seconds += 3e-3 + 1e-6 * shots
        return seconds

    def sample_counts(self, values: np.ndarray, shots: int, keys: np.ndarray) -> np.ndarray:
        circuit, parameters = self._measured_circuit
        counts = np.zeros((self.outcome_count, values.shape[1]))
        for row, key in enumerate(keys):
            row_counts = sample_binding(self._sampling_simulator, circuit, parameters, values[:, row], shots, key)
            for outcome, count in row_counts.items():
                counts[outcome, row] = count
        return counts
