"""PUBs that run an independent one-qubit circuit in each qubit slot of a device.

A slot is one working qubit, with a source qubit in the dynamic form.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.primitives import DataBin

from qusfc.backends.device.calibration import Calibration
from qusfc.backends.device.jobs import Counts, PlacedCircuit, Pub, ResourceUsage, SlotLayout, compute_instruction_cost
from qusfc.backends.device.pulse_simulation import compute_one_probabilities
from qusfc.backends.device.slot_selection import SlotPattern
from qusfc.errors import BackendError
from qusfc.machines.circuits import (
    append_output_measurement,
    build_gate_sequence,
    build_machine_circuit,
    create_empty_circuit,
)
from qusfc.machines.identity import describe_machine
from qusfc.machines.machine import Machine
from qusfc.noise.readout import apply_readout_error

_PULSE_SECONDS = 60e-9
_MEASURE_SECONDS = 4e-6
# A remapped circuit records its layout in its register names, which are a stored format. The process that collects the
# result may be a later one, which sees other calibration data and could not recompute the layout.
_REMAPPED_REGISTER = "{name}_lane{index}_qubit{qubit}"
_REMAPPED_OUTPUT_PATTERN = re.compile(r"y_lane(\d+)_qubit(\d+)")


class CircuitStructure(NamedTuple):
    """The `SlotStructure` of a one-qubit circuit.

    Attributes:
        form: A machine's form, or ``"zero"`` or ``"one"`` for a circuit that prepares that state to calibrate readout.
        gate_count: The number of gates that take angles.
        machine, x: The machine and its input, in the dynamic form only.
    """

    form: str
    gate_count: int
    machine: Machine | None = None
    x: int = 0

    def describe(self) -> str:
        """Serialize for a job's digest. The text is a stored format, independent of the class and field names."""
        machine = describe_machine(self.machine) if self.machine else "None"
        return f"Shape(form='{self.form}', gates={self.gate_count}, machine={machine}, x={self.x})"

    @property
    def pattern(self) -> SlotPattern:
        return SlotPattern(2 if self.machine else 1)

    def create_pub(self, values: np.ndarray, used_shots: np.ndarray, qubits: np.ndarray) -> OneQubitPub:
        return OneQubitPub(values, used_shots, self, qubits)

    def get_calibrated_qubits(self, qubits: np.ndarray) -> np.ndarray:
        return qubits[:, :1]

    def is_executable(self, slot: Sequence[int]) -> bool:
        return True

    def count_measurements(self) -> int:
        """Return the number of measurements in one slot."""
        if self.machine:
            return 1 + self.machine.bits
        return self.gate_count if self.form == "measured" else 1

    def build_circuit(self, angles: np.ndarray) -> QuantumCircuit:
        """Build one slot's circuit, for ``u`` angles of shape [gates, 3]."""
        if self.machine:
            return build_machine_circuit(self.machine, self.x, dict(enumerate(angles)), "dynamic")
        if self.form in ("resolved", "measured"):
            return append_output_measurement(build_gate_sequence(angles, [0] * self.gate_count, self.form))
        circuit = create_empty_circuit("resolved")
        # Aer's sampler runs a circuit with no parameters only once, however many bindings it has.
        circuit.rz(angles[0, 0], 0)
        if self.form == "one":
            circuit.x(0)
        return append_output_measurement(circuit)


@dataclass(frozen=True, eq=False)
class OneQubitPub(Pub):
    """Its `values` are each cell's ``u`` angles, [bindings, slots, gates, 3]. A slot's working qubit is its first."""

    structure: CircuitStructure

    def compute_binding_usage(self, shots: int) -> ResourceUsage:
        gate_count = self.structure.gate_count
        measurement_count = self.structure.count_measurements()
        operation_counts = {
            "rz": 3 * gate_count,
            "sx": 2 * gate_count,
            "measure": measurement_count,
            "reset": measurement_count if self.structure.machine else 0,
        }
        return ResourceUsage(
            executions=shots,
            instructions=compute_instruction_cost(operation_counts),
            parameters=self.values[0].size,
            result_bits=shots * len(self.qubits) * measurement_count,
        )

    def estimate_duration(self) -> float:
        structure = self.structure
        feedback_count = structure.gate_count if structure.machine else 0
        measurement_seconds = (structure.count_measurements() + feedback_count) * _MEASURE_SECONDS
        return 2 * structure.gate_count * _PULSE_SECONDS + measurement_seconds

    def build_slot_circuit(self, index: int, slot: Sequence[int], parameters: Sequence[Parameter]) -> QuantumCircuit:
        slot_circuit = self.structure.build_circuit(np.reshape(parameters, self.values.shape[2:]))
        registers = [
            ClassicalRegister(len(register), _REMAPPED_REGISTER.format(name=register.name, index=index, qubit=slot[0]))
            for register in slot_circuit.cregs
        ]
        circuit = QuantumCircuit(len(slot))
        circuit.add_register(*registers)
        return circuit.compose(slot_circuit, range(len(slot)), circuit.clbits)

    def build_circuit(self, slot_layout: SlotLayout) -> PlacedCircuit:
        """Build the measured circuit. Unless it is remapped, all slots share their registers, for a smaller result."""
        if list(slot_layout.values()) != self.qubits.tolist():
            return super().build_circuit(slot_layout)
        parameters = ParameterVector("a", self.values[0].size)
        slot_circuits = list(map(self.structure.build_circuit, np.reshape(list(parameters), self.values.shape[1:])))
        slot_width = self.qubits.shape[1]
        slot_registers = slot_circuits[0].cregs
        registers = [
            ClassicalRegister(len(register) * len(slot_circuits), register.name) for register in slot_registers
        ]
        circuit = QuantumCircuit(self.qubits.size)
        circuit.add_register(*registers)
        for index, slot_circuit in enumerate(slot_circuits):
            clbits = []
            for register, slot_register in zip(registers, slot_circuit.cregs, strict=True):
                clbits.extend(register[index * len(slot_register) : (index + 1) * len(slot_register)])
            circuit.compose(slot_circuit, range(index * slot_width, (index + 1) * slot_width), clbits, inplace=True)
        return PlacedCircuit(circuit, parameters, self.qubits.ravel().tolist())

    def extract_counts(self, data: DataBin) -> Counts:
        if "y" not in data:
            return self._extract_remapped_counts(data)
        return self._build_counts(*self._count_shots(data, self.used_shots, "y", "inputs"))

    def emulate(self, calibration: Calibration, shots: int, rng: np.random.Generator) -> Counts:
        structure = self.structure
        working_qubits = self.qubits[:, 0]
        valid_shots = self.used_shots
        angles = self.values
        if structure.machine:
            input_bits = structure.x >> np.arange(structure.machine.bits) & 1
            valid_probabilities = (1 - calibration.readout[input_bits][:, self.qubits[:, 1]]).prod(axis=0)
            valid_shots = rng.binomial(valid_shots, valid_probabilities)
            angles = angles[:, :, structure.machine.acting(structure.x)]
        pulse_noise = calibration.compute_pulse_noise()[:, working_qubits]
        if structure.form == "zero":
            probabilities = np.zeros(len(working_qubits))
        elif structure.form == "one":
            probabilities = 0.5 * (1 + pulse_noise[1] - pulse_noise[2])
        else:
            dephasing = np.full(angles.shape[2], float(structure.form == "measured"))
            probabilities = compute_one_probabilities(angles, dephasing, pulse_noise)
        read_probabilities = apply_readout_error(probabilities, *calibration.readout[:, working_qubits])
        return self._build_counts(rng.binomial(valid_shots, read_probabilities), valid_shots)

    def _extract_remapped_counts(self, data: DataBin) -> Counts:
        """Count the result of a remapped circuit. The mask ``"dropped"`` marks the slots that did not run."""
        one_counts = np.zeros_like(self.used_shots)
        valid_shots = np.zeros_like(self.used_shots)
        qubits = self.qubits[:, 0].copy()
        is_dropped = np.ones(len(qubits), dtype=bool)
        for match in filter(None, map(_REMAPPED_OUTPUT_PATTERN.fullmatch, data)):
            index = int(match[1])
            qubits[index] = int(match[2])
            is_dropped[index] = False
            input_name = _REMAPPED_REGISTER.format(name="inputs", index=index, qubit=qubits[index])
            slot_counts = self._count_shots(data, self.used_shots[:, [index]], match[0], input_name)
            one_counts[:, [index]], valid_shots[:, [index]] = slot_counts
        if is_dropped.all():
            raise BackendError(f"the result has no output register: its registers are {list(data)}")
        return self._build_counts(one_counts, valid_shots) | {"qubits": qubits, "dropped": is_dropped}

    def _count_shots(
        self, data: DataBin, max_shots: np.ndarray, output_name: str, input_name: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Count each cell's ones and valid shots, among the first `max_shots` that the sampler returned."""
        output_bits = data[output_name].to_bool_array(order="little")  # [bindings, shots, slots]
        is_valid = np.arange(output_bits.shape[1])[:, None] < max_shots[:, None, :]
        machine = self.structure.machine
        if machine:
            # A readout error on the input selects the wrong branch. The input is known, so such shots are discarded.
            input_bits = data[input_name].to_bool_array(order="little").reshape(*output_bits.shape, machine.bits)
            is_valid &= (input_bits == (self.structure.x >> np.arange(machine.bits) & 1)).all(axis=-1)
        return (output_bits & is_valid).sum(axis=1), is_valid.sum(axis=1)

    def _build_counts(self, one_counts: np.ndarray, valid_shots: np.ndarray) -> Counts:
        return {
            "form": np.array(self.structure.form),
            "qubits": self.qubits[:, 0],
            "angles": self.values,
            "ones": one_counts.astype(np.int32),
            "shots": valid_shots.astype(np.int32),
            "dropped": np.zeros(len(self.qubits), dtype=bool),
        }
