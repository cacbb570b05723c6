"""Programs that run under an Aer noise model, on any simulator.

The model's errors attach to the gates of a Qiskit circuit, so they are inserted before that circuit is lowered.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector

from qusfc.backends.contract import Backend, CircuitProgram, Program, Template
from qusfc.ir.channels import Channel
from qusfc.ir.expressions import Tape
from qusfc.ir.lowered_circuit import LoweredCircuit
from qusfc.ir.measurement_circuits import LoweredUnitary
from qusfc.machines.circuits import SOURCE_QUBIT, WORKING_QUBIT, append_gate, compute_gate_angles
from qusfc.noise.aer_model import AerNoise
from qusfc.noise.lowered_channels import build_readout_matrix
from qusfc.noise.readout import apply_per_qubit_matrices
from qusfc.noise.translation import check_model_applies, insert_model_errors
from qusfc.numerics.streams import split_keys

# The limit on the angles of one batch of a machine's circuits.
_MAX_BATCH_FLOATS = 1 << 21


class TranslatedProgram(CircuitProgram):
    """A Qiskit circuit with the errors of `noise`, whose values come in the order of `parameters`."""

    def __init__(
        self,
        circuit: QuantumCircuit,
        parameters: Sequence[Parameter],
        measured_qubits: list[int],
        noise: AerNoise,
        backend: Backend,
    ) -> None:
        super().__init__(len(parameters), len(measured_qubits))
        self._unitary = LoweredUnitary(insert_model_errors(circuit, noise), Tape(parameters))
        self._program = backend.compile_circuit(
            LoweredCircuit(circuit.num_qubits, self._unitary.gates, measured_qubits)
        )

    def estimate_row_seconds(self, shots: int) -> float:
        return self._program.estimate_row_seconds(shots)

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        return self._program.compute_probabilities(self._compute_angles(values))

    def sample_counts(self, values: np.ndarray, shots: int, keys: np.ndarray) -> np.ndarray:
        return self._program.sample_counts(self._compute_angles(values), shots, keys)

    def _compute_angles(self, values: np.ndarray) -> np.ndarray:
        return self._unitary.tape.evaluate(values)[self._unitary.angle_slots]


class NoiseModelMachineProgram(Program):
    """A machine's circuits under `noise`. Inputs whose circuits differ only in their angles share one program."""

    def __init__(self, template: Template, noise: AerNoise, backend: Backend) -> None:
        self._template = template
        self._noise = noise
        machine = template.machine
        self._is_dynamic = template.form == "dynamic"
        # In the dynamic form a readout error changes the input, so any input's gates may act.
        self._inputs = range(1 << machine.bits) if self._is_dynamic else template.inputs
        self._outputs_by_dephasing: dict[tuple[float, ...], list[int]] = defaultdict(list)
        for output, x in enumerate(self._inputs):
            self._outputs_by_dephasing[tuple(machine.dephasing_after(machine.acting(x)))].append(output)
        self._programs = {}
        for dephasing in self._outputs_by_dephasing:
            circuit, parameters = self._build_circuit(dephasing)
            self._programs[dephasing] = TranslatedProgram(circuit, parameters, [WORKING_QUBIT], noise, backend)
        check_model_applies(circuit, insert_model_errors(circuit, noise), noise)
        if self._is_dynamic:
            self._input_confusion = self._compute_input_confusion(backend)

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        probabilities = self._run_circuits(values, lambda program, angles, *_: program.compute_probabilities(angles))
        if not self._is_dynamic:
            return probabilities
        return apply_per_qubit_matrices(self._input_confusion, probabilities)[list(self._template.inputs)]

    def sample_counts(self, values: np.ndarray, shots: int, keys: np.ndarray) -> np.ndarray:
        if self._is_dynamic:
            return super().sample_counts(values, shots, keys)
        circuit_keys = split_keys(keys, 0, len(self._inputs))

        def sample_circuits(program: CircuitProgram, angles: np.ndarray, outputs: list[int]) -> np.ndarray:
            return program.sample_counts(angles, shots, circuit_keys[outputs].ravel())

        return self._run_circuits(values, sample_circuits)

    def _run_circuits(
        self, values: np.ndarray, run_batch: Callable[[CircuitProgram, np.ndarray, list[int]], np.ndarray]
    ) -> np.ndarray:
        """Return what `run_batch` gives for the outcome 1 of each input's circuit: [inputs, rows]."""
        machine = self._template.machine
        row_count = values.shape[1]
        results = np.empty((len(self._inputs), row_count))
        if not row_count:
            return results
        gate_angles = compute_gate_angles(machine, values)
        for dephasing, all_outputs in self._outputs_by_dephasing.items():
            angle_count = 3 * len(dephasing)
            batch_size = max(_MAX_BATCH_FLOATS // (angle_count * row_count), 1)
            for start in range(0, len(all_outputs), batch_size):
                outputs = all_outputs[start : start + batch_size]
                acting_gates = [machine.acting(self._inputs[output]) for output in outputs]
                angles = np.concatenate([gate_angles[gate_indices] for gate_indices in acting_gates], axis=2)
                batch_results = run_batch(self._programs[dephasing], angles.reshape(angle_count, -1), outputs)
                results[outputs] = batch_results[1].reshape(-1, row_count)
        return results

    def _build_circuit(self, dephasing: Sequence[float]) -> tuple[QuantumCircuit, list[Parameter]]:
        """Return the working qubit's gates, with three free angles and the given γ for each."""
        parameters = list(ParameterVector("a", 3 * len(dephasing)))
        circuit = QuantumCircuit(1)
        is_measured = self._template.form == "measured"
        for index, gate_dephasing in enumerate(dephasing):
            if is_measured and index > 0:
                circuit.append(Channel(self._build_measurement_backaction()), [0])
            append_gate(circuit, parameters[3 * index : 3 * index + 3], 0 if is_measured else gate_dephasing)
        return circuit, parameters

    def _build_measurement_backaction(self) -> np.ndarray:
        """Return the transfer matrix of a measurement whose result is not read."""
        error = self._noise.find_gate_error("measure", (WORKING_QUBIT,))
        full_dephasing = build_readout_matrix(0, 0)
        return full_dephasing if error is None else full_dephasing @ error

    def _compute_input_confusion(self, backend: Backend) -> np.ndarray:
        """Return the probability that the dynamic form reads each input bit as 0 or 1: [bits, bit value, reading]."""
        matrices = np.empty((self._template.machine.bits, 2, 2))
        for bit, value in np.ndindex(matrices.shape[:2]):
            circuit = QuantumCircuit(2)
            if bit > 0:
                circuit.reset(SOURCE_QUBIT)
            if value:
                circuit.x(SOURCE_QUBIT)
            program = TranslatedProgram(circuit, [], [SOURCE_QUBIT], self._noise, backend)
            matrices[bit, value] = program.compute_probabilities(np.empty((0, 1)))[:, 0]
        return matrices
