"""Fixtures for the tests of the primitives."""

import pytest
from qiskit.circuit import Parameter, ParameterVector, QuantumCircuit


@pytest.fixture
def ansatz():
    """Three entangled qubits, with expressions, a shared parameter and a gate outside the simulators' basis."""
    angles = ParameterVector("angle", 2)
    scale = Parameter("scale")
    circuit = QuantumCircuit(3, metadata={"label": "ansatz"})
    circuit.h(0)
    circuit.ry(angles[0], 1)
    circuit.cx(1, 0)
    circuit.rx(scale * angles[1], 2)
    circuit.cry(angles[0] + 1, 0, 2)
    circuit.rz(scale, 0)
    circuit.sx(0)
    return circuit
