"""The readout of a custom ansatz depends on its weights and on every column."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.circuit.random import random_circuit

from qusfc import InputError
from qusfc.ml import QNN, KernelClassifier, QNNClassifier, QNNRegressor
from qusfc.ml.variational.light_cones import compute_light_cones

X = np.random.default_rng(0).normal(size=(60, 8))


def build_pooling_ansatz():
    """Return an ansatz that pools 8 qubits into qubit 7."""
    circuit = QuantumCircuit(8)
    weights = iter(ParameterVector("t", 21))
    for stride in (1, 2, 4):
        for sink in range(2 * stride - 1, 8, 2 * stride):
            circuit.ry(next(weights), sink - stride)
            circuit.ry(next(weights), sink)
            circuit.cry(next(weights), sink - stride, sink)
    return circuit


def count_weights_with_gradient(model):
    inputs = [model.circuit_.parameters[index] for index in model.input_indices_]
    network = QNN.from_circuit(model.circuit_, inputs, model.observables_)
    jacobian = network.jacobian(model.encoding_.transform(X[:3, : model.n_features_in_]), model.weights_)
    return (abs(jacobian).max(axis=(0, 1)) > 1e-12).sum()


@pytest.mark.parametrize(
    ("estimator_class", "label_count"), [(QNNRegressor, 2), (QNNClassifier, 2), (QNNClassifier, 3)]
)
def test_pooling_ansatz_is_measured_on_its_last_qubit(estimator_class, label_count):
    model = estimator_class("angle", build_pooling_ansatz(), steps=1, random_state=0)
    model.fit(X, np.arange(60) % label_count)
    assert model.observables_[0] == "ZIIIIIII"
    assert count_weights_with_gradient(model) == 21


@pytest.mark.parametrize("class_count", [2, 3])
def test_ansatz_without_entanglement_learns_from_the_last_column(class_count):
    y = np.digitize(X[:, 3], [0, 0.8][: class_count - 1])
    model = QNNClassifier("angle", real_amplitudes(4, reps=0), random_state=0).fit(X[:, :4], y)
    assert count_weights_with_gradient(model) == 4
    assert model.score(X[:, :4], y) > 0.7


def test_qubit_zero_is_measured_when_no_qubit_depends_on_more_weights():
    model = QNNClassifier("angle", real_amplitudes(3), steps=1).fit(X[:, :3], X[:, 0] > 0)
    assert model.observables_ == ["IIZ"]


def test_ansatz_of_diagonal_gates_is_rejected():
    ansatz = QuantumCircuit(2)
    ansatz.rzz(Parameter("a"), 0, 1)
    with pytest.raises(InputError, match="no weight of the ansatz affects"):
        QNNClassifier("angle", ansatz).fit(X[:, :2], X[:, 0] > 0)


@pytest.mark.parametrize("seed", range(10))
def test_parameters_outside_a_light_cone_have_zero_gradient(seed):
    circuit = QuantumCircuit(4)
    for index, parameter in enumerate(ParameterVector("w", 8)):
        append_rotation = circuit.ry if index < 4 or index % 2 else circuit.rz
        append_rotation(parameter, index % 4)
        if index in (3, 5, 6):
            circuit.compose(random_circuit(4, 1, max_operands=2, seed=10 * seed + index), inplace=True)
    network = QNN.from_circuit(circuit, [], ["IIIZ", "IIZI", "IZII", "ZIII"])
    (jacobian,) = network.jacobian(np.empty((1, 0)), X[0])
    for cone, gradient in zip(compute_light_cones(circuit), jacobian, strict=True):
        assert {circuit.parameters[index] for index in np.flatnonzero(abs(gradient) > 1e-12)} <= cone


@pytest.mark.parametrize(
    "create_model",
    [
        lambda feature_map, ansatz: QNNClassifier(feature_map, ansatz, uploads=2, steps=2, random_state=0),
        lambda feature_map, _: KernelClassifier(feature_map),
    ],
    ids=["network", "kernel"],
)
def test_final_measurements_do_not_change_the_model(create_model):
    circuits = [zz_feature_map(2), real_amplitudes(2)]
    expected = create_model(*circuits).fit(X[:, :2], X[:, 0] > 0).predict_proba(X[:, :2])
    model = create_model(*(circuit.measure_all(inplace=False) for circuit in circuits))
    assert_array_equal(model.fit(X[:, :2], X[:, 0] > 0).predict_proba(X[:, :2]), expected)
