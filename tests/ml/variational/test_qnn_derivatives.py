"""`QNN` probabilities and derivatives by inputs and weights, on every kind of backend."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Statevector

from qusfc import Device, Noise
from qusfc.errors import BudgetError, InputError
from qusfc.ml import QNN

INPUTS = ParameterVector("x", 2)
WEIGHT_PARAMETERS = ParameterVector("w", 3)
X = np.array([[0.3, -1.1], [1.7, 0.4], [-0.6, 0.9]])
WEIGHTS = np.array([0.8, -0.5, 1.3])
CLASSES = [0, 1, 2, 0, 1, 1, 2, 0]
NOISE = Noise(depolarising=0.02, two_qubit_depolarising=0.05, readout_0=0.02, readout_1=0.07)


def build_circuit():
    x = INPUTS
    w = WEIGHT_PARAMETERS
    circuit = QuantumCircuit(3)
    circuit.ry(x[0], 0)
    circuit.rx(w[0] * x[1], 1)
    circuit.cx(0, 2)
    circuit.ry(w[1], 2)
    circuit.cx(2, 1)
    circuit.rx(x[0] * x[1], 0)
    circuit.ry(w[2], 1)
    return circuit


def create_network(**options):
    return QNN.from_circuit(build_circuit(), INPUTS, ["ZIZ", "IXZ"], **options)


def differentiate_numerically(function, wrt):
    """Return central differences of `function(X, weights)`, with the parameters on the last axis."""
    if wrt == "inputs":
        differences = [function(X + step, WEIGHTS) - function(X - step, WEIGHTS) for step in 1e-6 * np.eye(2)]
    else:
        differences = [function(X, WEIGHTS + step) - function(X, WEIGHTS - step) for step in 1e-6 * np.eye(3)]
    return np.stack(differences, axis=-1) / 2e-6


def test_probabilities_match_qiskit_and_sum_by_class():
    bound_circuits = [build_circuit().assign_parameters({INPUTS: row, WEIGHT_PARAMETERS: WEIGHTS}) for row in X]
    expected = np.array([Statevector(circuit).probabilities() for circuit in bound_circuits])
    network = create_network()
    np.testing.assert_allclose(network.compute_probabilities(X, WEIGHTS), expected, atol=1e-12)
    for classes in (CLASSES, lambda outcome: CLASSES[outcome]):
        actual = network.compute_probabilities(X, WEIGHTS, classes)
        np.testing.assert_allclose(actual, expected @ np.eye(3)[CLASSES], atol=1e-12)
    assert network.compute_probabilities(X, [WEIGHTS] * 2).shape == (2, 3, 8)
    assert network.compute_probabilities(X[:0], WEIGHTS).shape == (0, 8)


def test_noisy_probabilities_match_aer():
    expected = create_network(noise=NOISE, backend="aer").compute_probabilities(X, WEIGHTS)
    np.testing.assert_allclose(create_network(noise=NOISE).compute_probabilities(X, WEIGHTS), expected, atol=1e-10)


@pytest.mark.parametrize("noise", [None, NOISE])
@pytest.mark.parametrize(("shots", "tolerance"), [(None, 1e-8), (10**8, 2e-3)])
def test_derivatives_match_finite_differences(noise, shots, tolerance):
    exact_network = create_network(noise=noise)
    network = create_network(noise=noise, shots=shots, seed=1)
    cotangents = np.random.default_rng(0).normal(size=(3, 3))
    cases = [
        (exact_network.expectation, network.jacobian, network.compute_vjp, cotangents[:, :2], {}),
        (
            lambda *arguments: exact_network.compute_probabilities(*arguments, CLASSES),
            network.compute_probability_jacobian,
            network.compute_probability_vjp,
            cotangents,
            {"classes": CLASSES},
        ),
    ]
    for function, compute_jacobian, compute_vjp, case_cotangents, options in cases:
        for wrt, subscripts in (("inputs", "ro,rop->rp"), ("weights", "ro,rop->p")):
            jacobian = differentiate_numerically(function, wrt)
            np.testing.assert_allclose(compute_jacobian(X, WEIGHTS, wrt=wrt, **options), jacobian, atol=tolerance)
            expected = np.einsum(subscripts, case_cotangents, jacobian)
            for vjp_wrt in (wrt, "both"):
                gradients = compute_vjp(X, WEIGHTS, case_cotangents, wrt=vjp_wrt, **options)
                np.testing.assert_allclose(gradients._asdict()[wrt], expected, atol=tolerance)


@pytest.mark.parametrize("options", [{}, {"noise": NOISE}, {"shots": 10}])
def test_derivatives_accept_zero_rows(options):
    network = create_network(**options)
    assert network.jacobian(X[:0], WEIGHTS, wrt="inputs").shape == (0, 2, 2)
    assert network.compute_probability_jacobian(X[:0], WEIGHTS).shape == (0, 8, 3)
    assert network.compute_vjp(X[:0], WEIGHTS, np.empty((0, 2))).weights.tolist() == [0, 0, 0]


def test_device_estimates_probabilities_and_checks_budget_before_first_job():
    device = Device("fake_manila", budget=60)
    network = create_network(backend=device, shots=4000, seed=1)
    exact_network = create_network()
    probabilities = network.compute_probabilities(X, WEIGHTS, CLASSES)
    np.testing.assert_allclose(probabilities, exact_network.compute_probabilities(X, WEIGHTS, CLASSES), atol=0.08)
    jacobian = network.compute_probability_jacobian(X[:1], WEIGHTS, CLASSES, wrt="inputs")
    expected = exact_network.compute_probability_jacobian(X[:1], WEIGHTS, CLASSES, wrt="inputs")
    np.testing.assert_allclose(jacobian, expected, atol=0.08)

    job_count = device.jobs
    with pytest.raises(BudgetError, match=r"running 330 circuits would take about .* budget=60"):
        network.compute_probability_vjp(X.repeat(10, axis=0), WEIGHTS, np.ones((30, 3)), CLASSES)
    assert device.jobs == job_count


@pytest.mark.parametrize("classes", [[0, 1], [0.5] * 8, [-1] * 8, [8] * 8, "parity", [[0], 1], lambda outcome: None])
def test_invalid_classes_are_rejected(classes):
    with pytest.raises(InputError, match="classes must"):
        create_network().compute_probabilities(X, WEIGHTS, classes)


def test_invalid_derivative_arguments_are_rejected():
    network = create_network()
    with pytest.raises(InputError, match="unknown wrt 'both'"):
        network.jacobian(X, WEIGHTS, wrt="both")
    with pytest.raises(InputError, match=r"cotangents must have the shape \[3, 8\]"):
        network.compute_probability_vjp(X, WEIGHTS, np.ones((3, 2)))
    wide_network = QNN(QuantumCircuit(18), QuantumCircuit(18))
    with pytest.raises(InputError, match="exceed the limit"):
        wide_network.compute_probabilities(np.empty((2000, 0)), [])
