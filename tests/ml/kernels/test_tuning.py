"""The kernel estimators' tuned defaults, their reuse of the Gram matrix, their weights and Nyström's method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.circuit.library import zz_feature_map
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_moons

from qusfc import Device, Noise
from qusfc.ml import KernelClassifier, KernelRegressor, ProjectedKernel, load, save
from qusfc.ml.kernels import training_matrix

X, Y = make_moons(40, noise=0.2, random_state=0)


def test_bandwidth_follows_the_frequency_of_the_target():
    x = np.linspace(0, 1, 60)[:, None]
    slow = KernelRegressor().fit(x, x[:, 0])
    fast = KernelRegressor().fit(x, np.sin(25 * x[:, 0]))
    assert slow.tuned_parameters_["bandwidth"] < fast.tuned_parameters_["bandwidth"]
    assert fast.score(x + 0.008, np.sin(25 * (x[:, 0] + 0.008))) > 0.9


def test_given_values_are_kept_and_reported_values_reproduce_the_model():
    tuned = KernelClassifier().fit(X, Y)
    explicit = KernelClassifier(**tuned.tuned_parameters_).fit(X, Y)
    assert tuned.tuned_parameters_.keys() == {"bandwidth", "C"}
    assert explicit.tuned_parameters_ == {}
    assert_allclose(explicit.predict_proba(X), tuned.predict_proba(X))
    partial = KernelClassifier(bandwidth=0.3).fit(X, Y)
    assert partial.tuned_parameters_.keys() == {"C"}
    assert partial.encoding_.bandwidth == 0.3


def test_device_runs_one_matrix_for_tuning_and_for_another_c():
    device = Device("fake_manila")
    model = KernelClassifier(qubits=1, backend=device, shots=64, random_state=0).fit(X, Y)
    assert model.tuned_parameters_ == KernelClassifier(qubits=1, shots=64).fit(X, Y).tuned_parameters_
    tuned_norm = np.linalg.norm(model.dual_coef_)
    assert np.linalg.norm(model.set_params(C=0.01).fit(X, Y).dual_coef_) < tuned_norm / 2
    assert device.jobs == 1
    model.set_params(shots=32).fit(X, Y)
    assert device.jobs == 2


def test_change_of_data_or_of_a_circuit_in_place_invalidates_the_matrix():
    circuit = zz_feature_map(2)
    model = KernelClassifier(kernel=ProjectedKernel(circuit), C=1).fit(X, Y)
    circuit.cx(0, 1)
    assert_allclose(model.fit(X, Y).predict_proba(X), clone(model).fit(X, Y).predict_proba(X))
    model.set_params(kernel__gamma=3)
    assert_allclose(model.fit(X, Y).predict_proba(X), clone(model).fit(X, Y).predict_proba(X))
    assert_allclose(model.fit(2 * X, Y).predict_proba(X), clone(model).fit(2 * X, Y).predict_proba(X))


@pytest.mark.parametrize(
    ("options", "qubit_count"), [({}, 20), ({"shots": 10}, 8), ({"noise": Noise(readout_0=0.1)}, 8)]
)
def test_default_holds_every_column_only_in_ideal_simulation(options, qubit_count):
    rows = np.random.default_rng(0).normal(size=(4, 40))
    encoding = KernelClassifier(**options).fit(rows, [0, 1, 0, 1]).encoding_
    assert encoding.circuit_.num_qubits == qubit_count
    assert (encoding.components_ is None) == (not options)


@pytest.mark.parametrize("model", [KernelClassifier(class_weight="balanced"), KernelRegressor()], ids=repr)
@pytest.mark.usefixtures("short_tuning_grids")
def test_tuned_fit_with_weights_equals_a_fit_to_repeated_rows(model):
    counts = np.arange(40) % 5
    weighted = clone(model).fit(X, Y, sample_weight=counts)
    repeated = clone(model).fit(X.repeat(counts, axis=0)[::-1], Y.repeat(counts)[::-1])
    assert_allclose(weighted.dual_coef_, repeated.dual_coef_)
    assert counts[weighted.support_].all()


def test_repeated_discrete_rows_are_fitted_with_confidence():
    bits = np.random.default_rng(0).integers(2, size=(400, 3))
    parities = bits.sum(axis=1) % 2
    assert KernelClassifier().fit(bits, parities).predict_proba(bits)[np.arange(400), parities].min() > 0.9


def test_outputs_are_fitted_as_separate_regressors():
    targets = np.column_stack([np.sin(X[:, 0]), 1e4 * X[:, 1]])
    model = KernelRegressor(bandwidth=1, C=3)
    expected = np.column_stack([clone(model).fit(X, column).predict(X) for column in targets.T])
    assert_allclose(model.fit(X, targets).predict(X), expected)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.usefixtures("short_tuning_grids")
def test_nystroem_method_takes_over_above_the_row_limit(class_count, monkeypatch, tmp_path):
    monkeypatch.setattr(training_matrix, "MAX_GRAM_ROWS", 100)
    monkeypatch.setattr(training_matrix, "_MAX_DEFAULT_LANDMARKS", 64)
    rows, labels = make_blobs(300, centers=class_count, random_state=1)
    model = KernelClassifier(bandwidth=1).fit(rows[:150], labels[:150])
    assert model.is_nystroem_fit_
    assert len(model.support_) == 64
    save(model, tmp_path / "model.json")
    assert load(tmp_path / "model.json").score(rows[150:], labels[150:]) > 0.97


def test_nystroem_regressor_is_accurate_with_shots():
    x = np.linspace(0, 6, 100)[:, None]
    model = KernelRegressor(bandwidth=1, C=1, landmarks=15, shots=2000, random_state=0).fit(x, np.sin(x[:, 0]))
    assert model.score(x, np.sin(x[:, 0])) > 0.9
