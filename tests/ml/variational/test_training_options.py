"""Custom networks, losses and optimisers, weights, early stopping and continued training."""

from functools import partial

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp
from scipy.optimize import minimize
from sklearn.base import clone

from qusfc import Device, InputError
from qusfc.errors import BudgetError
from qusfc.ml import QNN, QNNClassifier, QNNRegressor, ReuploadingClassifier, load, save
from qusfc.optimizers.external import SCIPY_METHODS

X = np.random.default_rng(0).uniform(-1, 1, (30, 2))
y = (X.sum(axis=1) > 0).astype(int)


def build_interleaved_qnn(observable=None, **options):
    inputs = ParameterVector("a", 2)
    weights = ParameterVector("z", 2)
    circuit = QuantumCircuit(1)
    for value, weight in zip(inputs, weights, strict=True):
        circuit.ry(value + weight, 0)
    return QNN.from_circuit(circuit, inputs, observable, **options)


def create_classifier(**options):
    return QNNClassifier(**{"qnn": build_interleaved_qnn("X"), "steps": 10, "random_state": 0} | options)


def test_custom_qnn_receives_unscaled_rows_and_its_own_observable(tmp_path):
    qnn = build_interleaved_qnn(SparsePauliOp(["X", "Z"], [0.5, 0.2]))
    targets = np.sin(X.sum(axis=1))
    model = QNNRegressor(qnn=qnn, regularisation=0, random_state=0).fit(X, targets)
    assert model.score(X, targets) > 0.999
    np.testing.assert_allclose(model.predict(X), model.scale_ * qnn.expectation(X, model.weights_) + model.offsets_)
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json", warm_start=True)
    np.testing.assert_allclose(loaded.predict(X), model.predict(X))
    assert loaded.fit(X, targets).score(X, targets) > 0.999


@pytest.mark.parametrize("optimiser", ["spsa", *SCIPY_METHODS, partial(minimize, method="BFGS")])
def test_optimiser_trains_within_the_step_limit(optimiser):
    model = create_classifier(optimiser=optimiser, steps=30).fit(X, y)
    assert model.score(X, y) > 0.85
    assert (
        model.loss_history_[-1]
        < 0.9 * create_classifier(optimiser="adam", steps=1, batch_size=30).fit(X, y).loss_history_[0]
    )
    assert model.set_params(steps=2).fit(X, y).loss_history_.size == 2


def test_callable_optimiser_result_is_the_model():
    model = create_classifier(optimiser=lambda fun, x0, jac: np.arange(x0.size)).fit(X, y)
    assert model.weights_.tolist() == [0, 1]


def test_callable_loss_without_gradient_matches_the_named_loss():
    model = QNNRegressor(qnn=build_interleaved_qnn(), steps=5, random_state=0)
    expected = model.fit(X, X[:, 0]).predict(X)
    for loss in (
        lambda scores, targets: ((scores - targets) ** 2).sum(axis=1),
        lambda scores, targets: (((scores - targets) ** 2).sum(axis=1), 2 * (scores - targets)),
    ):
        np.testing.assert_allclose(model.set_params(loss=loss).fit(X, X[:, 0]).predict(X), expected, atol=1e-6)
    assert abs(model.set_params(loss="absolute_error").fit(X, X[:, 0]).predict(X) - expected).max() > 1e-3


def test_initial_point_takes_the_weights_or_a_whole_point():
    for point in ([0.1, 0.2], [0.1, 0.2, 1, 0, 0]):
        model = create_classifier(initial_point=point, optimiser=lambda fun, x0, jac: x0).fit(X, y)
        assert model.weights_.tolist() == [0.1, 0.2]
    assert model.scale_ == 4


def test_callback_scores_the_model_and_an_interrupt_keeps_it():
    probabilities = []

    def record_probabilities(step, loss, point, model):
        probabilities.append(model.predict_proba(X))
        if step == 3:
            raise KeyboardInterrupt

    model = create_classifier(callback=record_probabilities)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), probabilities[-1])
    np.testing.assert_array_equal(create_classifier(steps=1).fit(X, y).predict_proba(X), probabilities[0])
    assert model.loss_history_.size == 3


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (ReuploadingClassifier(2, projection=True, bandwidth=0.7), y),
        (QNNRegressor(uploads=1, layers=1), X * [1e3, 1e-3] + 5),
    ],
)
def test_loaded_model_continues_from_its_parameters_on_another_backend(model, targets, tmp_path):
    model = clone(model).set_params(steps=3, random_state=0).fit(X, targets)
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json", backend="aer", warm_start=True, optimiser=lambda fun, x0, jac: x0)
    assert loaded.fit(X, targets).loss_history_[-1] == pytest.approx(model.loss_history_[-1])
    loaded.set_params(optimiser="lbfgs", backend="native").fit(X, targets)
    assert loaded.loss_history_.size == 7
    assert loaded.loss_history_[-1] < model.loss_history_[-1]


def test_rejected_warm_start_keeps_the_model():
    model = ReuploadingClassifier(1, steps=2, warm_start=True, random_state=0).fit(X, y)
    expected = model.predict_proba(X)
    with pytest.raises(InputError, match="class 2"):
        model.fit(X, y + 1)
    with pytest.raises(InputError, match="another circuit"):
        model.set_params(layers=2).fit(X, y)
    with pytest.raises(BudgetError, match="not started"):
        model.set_params(layers=1, optimiser="cobyla", backend=Device("fake_manila", budget=1)).fit(X, y)
    np.testing.assert_array_equal(model.set_params(backend="native").predict_proba(X), expected)


def test_early_stopping_restores_the_step_of_lowest_validation_loss():
    points = []
    model = QNNClassifier(regularisation=0, early_stopping=True, early_stopping_steps=3, random_state=0)
    model.set_params(callback=lambda step, loss, point: points.append(point)).fit(X, np.arange(30) % 2)
    best_index = model.validation_loss_history_.argmin()
    assert len(points) == best_index + 4
    np.testing.assert_array_equal(model.weights_, points[best_index][: model.weights_.size])


def test_regressor_fits_independent_outputs_of_different_scales():
    targets = X * [1e3, 1e-3]
    assert QNNRegressor(steps=40, random_state=0).fit(X, targets).score(X, targets) > 0.95


@pytest.mark.parametrize("class_count", [2, 5, 7])
def test_reuploading_qubits_are_not_entangled(class_count, tmp_path):
    labels = np.arange(30) % class_count
    rows = np.eye(class_count)[labels]
    model = ReuploadingClassifier(1, qubits=2, steps=20, random_state=0).fit(rows, labels)
    assert model.circuit_.num_nonlocal_gates() == 0
    assert model.score(rows, labels) == 1
    save(model, tmp_path / "model.json")
    assert load(tmp_path / "model.json", warm_start=True, steps=1).fit(rows, labels).score(rows, labels) == 1
    with pytest.raises(InputError, match="qubits=2 needs a projection"):
        model.set_params(projection=False).fit(rows, labels)


def test_class_weight_equals_the_same_sample_weight():
    expected = create_classifier().fit(X, y, sample_weight=1 + 9 * y).predict_proba(X)
    np.testing.assert_allclose(create_classifier(class_weight={1: 10}).fit(X, y).predict_proba(X), expected)
    assert expected[:, 1].mean() > create_classifier().fit(X, y).predict_proba(X)[:, 1].mean() + 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"qnn": "circuit"}, "qnn must be a QNN"),
        ({"qnn": build_interleaved_qnn(["X", "Y", "Z"])}, "3 observables, but y has 2 classes"),
        ({"qnn": build_interleaved_qnn(shots=10)}, "pass shots to the estimator"),
        ({"layers": 2}, "layers has no effect with qnn"),
        ({"encoding": "zz"}, "encoding has no effect with qnn"),
        ({"projection": True}, "no effect with qnn"),
        ({"loss": "hinge"}, "unknown loss"),
        ({"loss": lambda scores, targets: 1.0}, "losses of loss must have the shape"),
        ({"optimiser": lambda fun, x0, jac: None}, "optimiser must return a point"),
        ({"optimiser": "BFGS", "shots": 10}, "requires exact"),
        ({"initial_point": [0.0]}, "2 weights, or all 5"),
        ({"warm_start": "no"}, "True or False"),
        ({"early_stopping_steps": 3}, "only with early_stopping"),
        ({"early_stopping": True, "validation_fraction": 0.001}, "leaves no row"),
    ],
)
def test_invalid_training_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        create_classifier(**options).fit(X, y)
