"""Behaviour that all estimators share, each tested with non-default options."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from joblib import Parallel, delayed
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from qusfc import Device, InputError, Noise
from qusfc.ml import (
    ColumnEncoder,
    Encoding,
    KernelClassifier,
    KernelRegressor,
    QNNClassifier,
    QNNRegressor,
    ReuploadingClassifier,
    USFCClassifier,
    load,
    save,
)

POINTS, Y = make_blobs(24, centers=[[0, 0], [5, 5], [0, 9]], random_state=0)
X = pd.DataFrame(POINTS, columns=["a", "b"])
MODELS = {
    "usfc": USFCClassifier(thresholds=3, unseen="error", random_state=np.int64(1)),
    "qnn": QNNClassifier(Encoding("amplitude", 2), real_amplitudes(2), uploads=2, steps=5, random_state=0),
    "qnn_regressor": QNNRegressor(zz_feature_map(2), layers=1, optimiser="evolution", steps=2, random_state=0),
    "reuploading": ReuploadingClassifier(3, optimiser="adam", steps=5, callback=lambda *_: None, random_state=0),
    "kernel": KernelClassifier("zz", qubits=2, class_weight={0: 2}, method="hadamard", random_state=0),
    "kernel_regressor": KernelRegressor(Encoding("dense", 2, bandwidth=0.5), epsilon=0.3, random_state=0),
}
CIRCUIT_TRAINED_NAMES = [name for name in MODELS if name != "usfc"]


def compute_outputs(model, rows=X):
    return getattr(model, "predict_proba", model.predict)(rows)


@pytest.fixture(scope="module")
def fitted_models():
    return {name: clone(model).fit(X, Y) for name, model in MODELS.items()}


def test_models_load_and_run_grid_search_in_worker_processes(fitted_models, tmp_path):
    def load_and_predict(paths):
        models = map(load, paths)
        return os.getpid(), [getattr(model, "predict_proba", model.predict)(X) for model in models]

    for name, model in fitted_models.items():
        save(model, tmp_path / name)
    paths = [tmp_path / name for name in fitted_models]
    [(worker_pid, worker_outputs)] = Parallel(2)([delayed(load_and_predict)(paths)])
    assert worker_pid != os.getpid()
    for outputs, model in zip(worker_outputs, fitted_models.values(), strict=True):
        np.testing.assert_allclose(outputs, compute_outputs(model), rtol=0, atol=1e-10)

    pipeline = Pipeline([("columns", ColumnEncoder()), ("model", None)])
    grid = {"model": list(MODELS.values())}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_mean_squared_error", error_score="raise")
    serial_scores = search.set_params(n_jobs=1).fit(X, Y).cv_results_["mean_test_score"]
    parallel_scores = search.set_params(n_jobs=2).fit(X, Y).cv_results_["mean_test_score"]
    np.testing.assert_allclose(serial_scores, parallel_scores)


@pytest.mark.parametrize("name", MODELS)
def test_save_and_load_preserve_constructor_parameters(fitted_models, name, tmp_path):
    save(fitted_models[name], tmp_path / name)
    loaded = load(tmp_path / name).get_params()
    expected = fitted_models[name].get_params()
    assert loaded.keys() == expected.keys()
    comparable_keys = [key for key, value in expected.items() if key != "callback" and not isinstance(value, Encoding)]
    assert [loaded[key] for key in comparable_keys] == [expected[key] for key in comparable_keys]


@pytest.mark.parametrize("name", CIRCUIT_TRAINED_NAMES)
def test_format_1_file_reproduces_its_recorded_outputs(name):
    fixture_directory = Path(__file__).with_name("format_1")
    rows = pd.DataFrame({"a": [0, 5, 1], "b": [0, 5, 8]})
    expected = np.loadtxt(fixture_directory / f"{name}.txt")
    np.testing.assert_allclose(compute_outputs(load(fixture_directory / f"{name}.json"), rows), expected, atol=1e-8)


@pytest.mark.parametrize("name", MODELS)
def test_fitted_model_predicts_after_its_backend_is_changed_and_restored(fitted_models, name):
    model = fitted_models[name]
    device = Device("fake_manila")
    exact = compute_outputs(model, X[:3])
    np.testing.assert_allclose(compute_outputs(model.set_params(backend="aer"), X[:3]), exact, rtol=0, atol=1e-9)
    sampled = compute_outputs(model.set_params(backend=device, shots=20_000), X[:3])
    assert (compute_outputs(model.set_params(backend="native", shots=None), X[:3]) == exact).all()
    assert device.jobs == 1
    assert 0 < abs(sampled - exact).max() < 0.4


@pytest.mark.parametrize(
    "model",
    [
        QNNRegressor("angle", layers=1, uploads=1, bandwidth=1, steps=12, batch_size=8, learning_rate=0.4),
        KernelRegressor("angle"),
    ],
    ids=["qnn", "kernel"],
)
@pytest.mark.parametrize(
    "execution_options",
    [{"shots": 500}, {"backend": "aer", "noise": Noise(depolarising=0.01)}, {"backend": "fake_manila"}],
    ids=["shots", "aer", "device"],
)
def test_regressor_trains_with_shots_noise_or_a_device(model, execution_options):
    assert clone(model).set_params(random_state=0, **execution_options).fit(X, 1e3 * X.a).score(X, 1e3 * X.a) > 0.7


@pytest.mark.parametrize("name", CIRCUIT_TRAINED_NAMES)
def test_failed_fit_invalidates_the_previous_fitted_state(name, tmp_path):
    model = clone(MODELS[name]).fit(X, Y)
    with pytest.raises(InputError):
        model.fit(X[["b", "a"]], Y[1:])
    with pytest.raises(NotFittedError):
        model.predict(X[["b", "a"]])
    with pytest.raises(InputError, match="not fitted"):
        save(model, tmp_path / name)
