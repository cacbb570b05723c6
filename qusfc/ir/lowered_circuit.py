"""The form in which backends take a general measured circuit: basis gates only, and no expressions."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector

from qusfc.ir.channels import CHANNEL_NAME
from qusfc.ir.lowering import Gate, build_circuit


class ParameterRef(NamedTuple):
    """An angle that each row supplies, as ``values[parameter_index]``."""

    parameter_index: int


type LoweredAngle = float | ParameterRef


@dataclass(frozen=True, eq=False)
class LoweredCircuit:
    """A measured circuit of the gates in `definitions.BASIS`, and of channels.

    Attributes:
        qubits: The number of qubits.
        gates: Their angles are numbers or `ParameterRef`s, and no two angles refer to the same parameter.
        measured: Bit i of an outcome is read from the qubit ``measured[i]``.

    Example:
        >>> lowered = LoweredCircuit(2, [Gate("ry", (0,), [ParameterRef(0)]), Gate("cx", (0, 1), [])], measured=[1])
        >>> lowered.parameters, dict(lowered.to_qiskit()[0].count_ops())
        (1, {'ry': 1, 'cx': 1, 'measure': 1})
    """

    qubits: int
    gates: list[Gate]
    measured: list[int]

    @cached_property
    def parameters(self) -> int:
        """The number of values in a row."""
        return sum(isinstance(angle, ParameterRef) for gate in self.gates for angle in gate.angles)

    @property
    def has_channels(self) -> bool:
        return any(gate.name == CHANNEL_NAME for gate in self.gates)

    @cached_property
    def digest(self) -> str:
        """A hash of the circuit that is the same in every process."""
        # A stored format: job digests and shot seeds derive from this text, so it must not follow Python names.
        gates = ", ".join(map(_describe_gate, self.gates))
        text = f"PlainCircuit(qubits={self.qubits}, gates=[{gates}], measured={self.measured})"
        return hashlib.sha256(text.encode()).hexdigest()

    def to_qiskit(self, measure: bool = True) -> tuple[QuantumCircuit, list[Parameter]]:
        """Return the Qiskit circuit, and its parameters in the order of a row's values."""
        parameters = list(ParameterVector("a", self.parameters))

        def resolve_angle(angle: LoweredAngle) -> float | Parameter:
            return parameters[angle.parameter_index] if isinstance(angle, ParameterRef) else angle

        gates = [Gate(name, qubits, list(map(resolve_angle, angles))) for name, qubits, angles in self.gates]
        circuit = build_circuit(gates, self.qubits)
        if measure:
            circuit.add_register(ClassicalRegister(len(self.measured), "y"))
            circuit.measure(self.measured, circuit.clbits)
        return circuit, parameters


def _describe_gate(gate: Gate) -> str:
    angles = ", ".join(map(_describe_angle, gate.angles))
    return f"Gate(name='{gate.name}', qubits={gate.qubits}, angles=[{angles}])"


def _describe_angle(angle: LoweredAngle) -> str:
    return f"Free(place={angle.parameter_index})" if isinstance(angle, ParameterRef) else str(angle)
