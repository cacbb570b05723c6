"""`QNN` expectations and derivatives, against Qiskit's statevectors."""

import pickle
from itertools import chain

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparsePauliOp, Statevector
from scipy.sparse import csr_array

from qusfc.errors import InputError
from qusfc.ml import QNN, load, save
from qusfc.ml.variational import network_function


def build_rotation_circuit(*vectors):
    circuit = QuantumCircuit(2)
    for index, parameter in enumerate(chain(*vectors)):
        append_rotation = (circuit.ry, circuit.rx, circuit.rz)[index % 3]
        append_rotation(parameter * (1 + index / 7), index % 2)
        circuit.cx(index % 2, 1 - index % 2)
    return circuit


def compute_reference_expectations(feature_map, ansatz, X, weights, label="ZZ"):
    circuits = [feature_map.assign_parameters(row).compose(ansatz.assign_parameters(weights)) for row in X]
    return np.array([Statevector(circuit).expectation_value(SparsePauliOp(label)).real for circuit in circuits])


@pytest.fixture
def network():
    return QNN(zz_feature_map(2), real_amplitudes(2, reps=1))


@pytest.mark.parametrize("names", ["xa", "ax", "xx", "wx"])
def test_parameter_names_do_not_determine_inputs_and_weights(names):
    feature_map, ansatz = (build_rotation_circuit(ParameterVector(name, 12)) for name in names)
    *X, weights = np.random.default_rng(0).normal(size=(4, 12))
    expectations = QNN(feature_map, ansatz).expectation(X, weights)
    np.testing.assert_allclose(
        expectations, compute_reference_expectations(feature_map, ansatz, X, weights), atol=1e-10
    )


def test_from_circuit_orders_inputs_as_listed_and_weights_by_circuit():
    a, w, x = (ParameterVector(name, 11) for name in "awx")
    circuit = build_rotation_circuit(x, w, a)
    rng = np.random.default_rng(1)
    row = rng.normal(size=11)
    weights = rng.normal(size=22)
    bound = circuit.assign_parameters({a: weights[:11], w: row[::-1], x: weights[11:]})
    expected = Statevector(bound).expectation_value(SparsePauliOp("XZ")).real
    assert QNN.from_circuit(circuit, w[::-1], "XZ").expectation([row], weights) == pytest.approx([expected], abs=1e-10)


def test_derivatives_of_several_observables_match_parameter_shift():
    circuits = (zz_feature_map(2), real_amplitudes(2, reps=1))
    labels = ["ZZ", "IX"]
    rng = np.random.default_rng(2)
    X = rng.normal(size=(3, 2))
    weights = rng.normal(size=4)
    slopes = rng.normal(size=(3, 2))

    def evaluate_shift(shift):
        return np.column_stack(
            [compute_reference_expectations(*circuits, X, weights + shift, label) for label in labels]
        )

    expected = np.stack(
        [(evaluate_shift(shift) - evaluate_shift(-shift)) / 2 for shift in np.pi / 2 * np.eye(4)], axis=-1
    )
    network = QNN(*circuits, labels)
    expectations, jacobian = network.expectation_and_jacobian(X, weights)
    np.testing.assert_allclose(expectations, evaluate_shift(0), atol=1e-10)
    np.testing.assert_allclose(jacobian, expected, atol=1e-10)
    np.testing.assert_allclose(network.gradient(X, weights, slopes), np.tensordot(slopes, expected), atol=1e-10)
    np.testing.assert_allclose(QNN(*circuits).jacobian(X, weights), expected[:, 0], atol=1e-10)


def test_batched_evaluation_matches_unbatched_evaluation(network, monkeypatch):
    X = np.random.default_rng(3).normal(size=(7, 2))
    weight_sets = np.random.default_rng(4).normal(size=(3, 4))
    expected = [network.expectation(X, weights) for weights in weight_sets]
    jacobian = network.jacobian(X, weight_sets[0])
    monkeypatch.setattr(network_function, "_MAX_BATCH_VALUES", 36)
    np.testing.assert_allclose(network.expectation(X, weight_sets), expected, atol=1e-12)
    np.testing.assert_allclose(network.jacobian(X, weight_sets[0]), jacobian, atol=1e-12)


def test_network_accepts_zero_rows_inputs_or_weights(network):
    assert network.expectation(np.empty((0, 2)), np.ones(4)).shape == (0,)
    assert network.jacobian(np.empty((0, 2)), np.ones(4)).shape == (0, 4)
    expectations, jacobian = QNN(QuantumCircuit(1), QuantumCircuit(1)).expectation_and_jacobian([[], []], [])
    assert expectations.tolist() == [1, 1]
    assert jacobian.shape == (2, 0)


@pytest.mark.parametrize(
    ("X", "weights", "message"),
    [
        ([[0, 1]], [0] * 3, r"shape \[4\]"),
        ([0, 1], [0] * 4, r"\[rows, 2\]"),
        ([[0, np.nan]], [0] * 4, "NaN"),
        (np.array([[0, 1j]]), [0] * 4, "real"),
        ([[0, 1], [0]], [0] * 4, "regular"),
        (csr_array([[0, 1]]), [0] * 4, "dense"),
    ],
)
def test_invalid_values_are_rejected(network, X, weights, message):
    with pytest.raises(InputError, match=message):
        network.expectation(X, weights)


def test_invalid_circuits_and_observables_are_rejected():
    circuit = real_amplitudes(2)
    for arguments, message in [
        ((circuit, real_amplitudes(3)), "2 qubits, but the ansatz has 3"),
        (("zz", circuit), "QuantumCircuit"),
        ((circuit, circuit.measure_all(inplace=False).compose(circuit)), "measure"),
        ((circuit, circuit, "ZQ"), "label"),
        ((circuit, circuit, "Z"), "as many qubits"),
        ((circuit, circuit, []), "empty"),
    ]:
        with pytest.raises(InputError, match=message):
            QNN(*arguments)
    for inputs in ([Parameter("x")], [circuit.parameters[0]] * 2):
        with pytest.raises(InputError, match="the input"):
            QNN.from_circuit(circuit, inputs)


def test_network_round_trips_through_pickle_and_save(tmp_path):
    x = ParameterVector("x", 2)
    network = QNN.from_circuit(build_rotation_circuit(x, ParameterVector("a", 2)), x[::-1], ["ZI", "XX"])
    save(network, tmp_path / "network.json")
    for copy in (pickle.loads(pickle.dumps(network)), load(tmp_path / "network.json")):  # noqa: S301
        np.testing.assert_allclose(copy.expectation([[1, 2]], [3, 4]), network.expectation([[1, 2]], [3, 4]))
