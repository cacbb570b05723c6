"""Separates a circuit's final measurements from its gates, and rejects dynamic circuits."""

from typing import NamedTuple

from qiskit import QuantumCircuit
from qiskit.circuit import Clbit, Measure

from qusfc.errors import InputError

_IDLE_INSTRUCTIONS = ("barrier", "delay", "id")
_DYNAMIC_CIRCUIT_ADVICE = "qusfc.primitives cannot run dynamic circuits, so use qiskit_aer.primitives"


class Measurement(NamedTuple):
    """The index of a measured qubit, and the classical bit that receives its outcome."""

    qubit: int
    clbit: Clbit


def split_measurements(circuit: QuantumCircuit) -> tuple[QuantumCircuit, list[Measurement]]:
    """Return `circuit` without its measurements, and those measurements in order.

    Idle instructions after a measurement are dropped, since their noise cannot affect its outcome.

    Raises:
        InputError: If `circuit` has control flow or a mid-circuit measurement.
    """
    for item in circuit.data:
        if item.is_control_flow():
            raise InputError(f"the instruction {item.name} is control flow: {_DYNAMIC_CIRCUIT_ADVICE}")
    body = circuit.copy_empty_like()
    measurements = []
    measured_qubits: set[int] = set()
    for item in circuit.data:
        qubits = [circuit.find_bit(qubit).index for qubit in item.qubits]
        if isinstance(item.operation, Measure):
            measurements.append(Measurement(qubits[0], item.clbits[0]))
            measured_qubits.add(qubits[0])
        elif measured_qubits.isdisjoint(qubits):
            body.append(item, copy=False)
        elif item.name not in _IDLE_INSTRUCTIONS:
            raise InputError(
                f"the instruction measure on qubit {min(measured_qubits.intersection(qubits))} is a mid-circuit "
                f"measurement, because {item.name} follows it: {_DYNAMIC_CIRCUIT_ADVICE}"
            )
    return body, measurements
