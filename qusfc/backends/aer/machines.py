"""Programs that run a machine's circuits on Aer."""

from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_aer import AerSimulator

from qusfc.backends.aer.serial_batch import SaveExpectation, SerialBatchRunner
from qusfc.backends.aer.simulator import create_simulator, sample_binding
from qusfc.backends.contract import Program, Template
from qusfc.machines.circuits import append_gate, build_machine_circuit, compute_gate_angles, create_empty_circuit
from qusfc.noise.description import Noise
from qusfc.noise.readout import apply_readout_error
from qusfc.numerics.streams import split_keys


class AerMachineProgram(Program):
    """Computes a machine's exact output probabilities from Aer's density matrix."""

    def __init__(self, template: Template, noise: Noise) -> None:
        machine = template.machine
        self._template = template
        self._noise = noise
        self._is_dynamic = template.form == "dynamic"
        self._segments = list(template.iterate_segments())
        # Aer evaluates expressions in Python, value by value, so each variable angle is a parameter of its own.
        self._angles_per_gate = 3 if machine.fixed_phases() is None else 1
        applied_gates = np.concatenate([segment.gates for segment in self._segments])
        # Aer rejects a value for a parameter that is not in the circuit.
        self._bound_gates = np.arange(machine.gates) if self._is_dynamic else np.unique(applied_gates)
        # A measurement whose result is unused equals full dephasing, so the measured form needs no case here.
        # The dynamic form measures only its input, which is deterministic, so it stays exact.
        empty_circuit = create_empty_circuit("dynamic" if self._is_dynamic else "resolved", machine.bits)
        self._runner = SerialBatchRunner(
            noise, empty_circuit, self._append_row, output_count=len(self._segments), gate_count=applied_gates.size
        )

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        z = self._runner.run(self._compute_angles(values))
        return apply_readout_error(0.5 - 0.5 * z, self._noise.readout_0, self._noise.readout_1)

    def _create_parameters(self, prefix: str) -> tuple[dict[int, list[float | Parameter]], list[Parameter]]:
        """Return one row's ``u`` angles by gate, and the parameters among them in the order of `_compute_angles`."""
        machine = self._template.machine
        angles = compute_gate_angles(machine, np.zeros((machine.parameters, 1)))[:, :, 0].tolist()
        parameters = []
        for gate, angle_index in product(self._bound_gates, range(self._angles_per_gate)):
            parameter = Parameter(f"{prefix}{gate}_{angle_index}")
            angles[gate][angle_index] = parameter
            parameters.append(parameter)
        return dict(enumerate(angles)), parameters

    def _compute_angles(self, values: np.ndarray) -> np.ndarray:
        """Return the variable angles: [gates × angles per gate, rows]."""
        angles = compute_gate_angles(self._template.machine, values)
        return np.concatenate(angles[self._bound_gates, : self._angles_per_gate])

    def _append_row(self, circuit: QuantumCircuit, prefix: str, save_expectation: SaveExpectation) -> list[Parameter]:
        template = self._template
        angles, parameters = self._create_parameters(prefix)
        for segment in self._segments:
            if segment.restart or self._is_dynamic:
                circuit.reset(circuit.qubits)
            if self._is_dynamic:
                x = template.inputs[segment.output]
                input_circuit = build_machine_circuit(template.machine, x, angles, "dynamic", measure=False)
                circuit.compose(input_circuit, inplace=True)
            else:
                for gate, dephasing in zip(segment.gates, segment.dephasing, strict=True):
                    append_gate(circuit, angles[gate], dephasing)
            save_expectation("Z", segment.output)
        return parameters


class _InputCircuit(NamedTuple):
    """One input's measured circuit, its parameters, and their indices among all the variable angles."""

    circuit: QuantumCircuit
    parameters: list[Parameter]
    angle_indices: list[int]


class AerShotsMachineProgram(AerMachineProgram):
    """Samples counts by running the machine's measured circuits."""

    @cached_property
    def _input_circuits(self) -> list[_InputCircuit]:
        angles, parameters = self._create_parameters("a")
        input_circuits = []
        for x in self._template.inputs:
            circuit = build_machine_circuit(self._template.machine, x, angles, self._template.form)
            used_parameters = set(circuit.parameters)
            indices = [index for index, parameter in enumerate(parameters) if parameter in used_parameters]
            input_circuits.append(_InputCircuit(circuit, [parameters[index] for index in indices], indices))
        return input_circuits

    @cached_property
    def _sampling_simulator(self) -> AerSimulator:
        # Shot branching stays off: with readout error and a mid-circuit measurement its counts are wrong.
        return create_simulator(self._noise)

    def sample_counts(self, values: np.ndarray, shots: int, keys: np.ndarray) -> np.ndarray:
        angles = self._compute_angles(values)
        input_keys = split_keys(keys, 0, len(self._input_circuits))
        one_counts = np.empty(input_keys.shape)
        for (input_index, row), key in np.ndenumerate(input_keys):
            circuit, parameters, indices = self._input_circuits[input_index]
            counts = sample_binding(self._sampling_simulator, circuit, parameters, angles[indices, row], shots, key)
            output_bit = circuit.num_clbits - 1
            one_counts[input_index, row] = sum(count for outcome, count in counts.items() if outcome >> output_bit)
        return one_counts
