"""Both primitives reject, by name, the circuits that they cannot run."""

import pytest
from qiskit import QuantumCircuit

from qusfc import InputError, Noise
from qusfc.primitives import Estimator, Sampler


@pytest.fixture(params=["estimator", "sampler"])
def run_circuit(request):
    if request.param == "estimator":
        return lambda circuit, noise: Estimator(noise).run([(circuit, "Z" * circuit.num_qubits)])
    return lambda circuit, noise: Sampler(noise).run([circuit.measure_all(inplace=False)])


@pytest.fixture(params=[None, Noise(depolarising=0.1)])
def noise(request):
    return request.param


def test_control_flow_is_rejected(run_circuit, noise):
    circuit = QuantumCircuit(2, 1)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.x(1)
    with pytest.raises(InputError, match="if_else is control flow"):
        run_circuit(circuit, noise)


def test_mid_circuit_measurement_is_rejected(run_circuit, noise):
    circuit = QuantumCircuit(2, 1)
    circuit.measure(1, 0)
    circuit.cx(0, 1)
    with pytest.raises(InputError, match="measure on qubit 1 is a mid-circuit measurement, because cx"):
        run_circuit(circuit, noise)


def test_reset_after_a_gate_is_rejected(run_circuit, noise):
    circuit = QuantumCircuit(1)
    circuit.h(0)
    circuit.reset(0)
    with pytest.raises(InputError, match="instruction reset"):
        run_circuit(circuit, noise)


def test_too_many_connected_qubits_are_rejected(run_circuit, noise):
    circuit = QuantumCircuit(40)
    for control in range(39):
        circuit.cx(control, range(control + 1, 40))
    circuit.cx(range(39, 0, -1), range(38, -1, -1))
    with pytest.raises(InputError, match=r"40 qubits|has 40"):
        run_circuit(circuit, noise)
