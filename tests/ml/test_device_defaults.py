"""What the models do on a device by default: their jobs, shots, starting point and repeated predictions."""

import pickle

import fake_ibm_service
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris, load_wine, make_blobs, make_moons
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qusfc
from qusfc import Device, InputError
from qusfc.ml import KernelClassifier, QNNClassifier, USFCClassifier, compare, load, save
from qusfc.ml.kernels import training_matrix
from qusfc.ml.variational import adaptive_shots

ibm = fake_ibm_service.ibm
X, y = make_blobs(36, centers=[[0, 0], [5, 5], [0, 9]], random_state=0)
SMALL_NETWORK = dict(layers=1, uploads=1, random_state=0)


def split_rows(X, y):
    return train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)


@pytest.mark.parametrize(
    ("model", "max_seconds"),
    [(KernelClassifier(), 60), (KernelClassifier("zz"), 120), (QNNClassifier(uploads=2), 100)],
    ids=["dense kernel", "zz kernel", "network"],
)
def test_model_of_iris_fits_the_free_plan(model, max_seconds):
    X_train, X_test, y_train, y_test = split_rows(*load_iris(return_X_y=True))
    device = Device("fake_fez", budget=max_seconds)
    assert model.set_params(backend=device, random_state=0).fit(X_train, y_train).score(X_test, y_test) >= 0.85
    assert 10 < device.seconds <= max_seconds


@pytest.mark.parametrize("options", [{}, {"projection": True, "layers": None, "optimiser": "spsa"}], ids=str)
def test_each_step_of_several_classes_is_one_job(options):
    device = Device("fake_manila")
    QNNClassifier(**SMALL_NETWORK | options, steps=3, shots=16, backend=device).fit(X, y)
    assert device.jobs == 3


def test_training_on_a_device_starts_from_simulation_unless_asked_not_to(tmp_path):
    def fit_model(**options):
        return QNNClassifier(**SMALL_NETWORK, steps=1, **options).fit(X, y)

    default_model = fit_model(backend="fake_manila")
    random_model = fit_model(backend="fake_manila", initial_point="random")
    assert [default_model.initialisation_, random_model.initialisation_] == ["simulation", "random"]
    assert default_model.loss_history_[0] < random_model.loss_history_[0] / 2
    assert fit_model().initialisation_ == "random"
    assert fit_model(initial_point=np.zeros(4)).initialisation_ == "given"
    save(default_model, tmp_path / "model.json")
    assert load(tmp_path / "model.json").initialisation_ == "simulation"
    with pytest.raises(InputError, match="initial_point"):
        fit_model(initial_point="zeros")


@pytest.mark.parametrize(
    ("initial_point", "note"), [(None, "trained in simulation: qnn."), ("random", "Trained from scratch: qnn.")]
)
def test_comparison_on_a_device_says_where_training_started(initial_point, note):
    parameters = {"layers": 1, "uploads": 1, "steps": 1, "initial_point": initial_point}
    assert note in repr(compare(X, y, ["qnn"], parameters=parameters, baselines=False, backend="fake_manila", seed=0))


def test_shots_double_only_when_their_noise_matters(monkeypatch):
    def get_shot_history(max_noise_fraction, shots=None):
        monkeypatch.setattr(adaptive_shots, "_MAX_NOISE_FRACTION", max_noise_fraction)
        model = QNNClassifier(**SMALL_NETWORK, steps=22, batch_size=2, shots=shots, backend="fake_manila")
        return model.fit(X, y).shot_history_

    assert get_shot_history(0).tolist() == [32] * 5 + [64] * 5 + [128] * 5 + [256] * 7
    assert get_shot_history(np.inf).tolist() == [32] * 22
    assert get_shot_history(0, shots=8) is None


def test_adam_trains_a_projection_of_many_columns_with_a_large_bandwidth():
    X_train, X_test, y_train, y_test = split_rows(*load_wine(return_X_y=True))
    model = QNNClassifier(projection=True, uploads=4, bandwidth=1.6, regularisation=1, optimiser="adam", steps=60)
    scores = [model.set_params(random_state=seed).fit(X_train, y_train).score(X_test, y_test) for seed in range(3)]
    assert min(scores) > 0.85


@pytest.mark.parametrize(
    "model", [KernelClassifier(qubits=2), QNNClassifier(layers=1, uploads=1, steps=1), USFCClassifier()], ids=repr
)
def test_predictions_of_the_same_rows_are_measured_once(model):
    device = Device("fake_manila")
    model.set_params(backend=device).fit(X[6:], y[6:])
    fit_job_count = device.jobs
    probabilities = model.predict_proba(X[:6])
    seconds = device.seconds
    assert device.jobs > fit_job_count
    assert_array_equal(model.predict(X[:6]), probabilities.argmax(axis=1))
    assert_array_equal(model.predict_proba(X[2:4]), probabilities[2:4])
    if hasattr(model, "decision_function"):
        model.decision_function(X[:6])
        assert model.score(X[6:], y[6:]) > 0.9
    unpickled_model = pickle.loads(pickle.dumps(model))  # noqa: S301
    assert_array_equal(unpickled_model.predict_proba(X[:6]), probabilities)
    assert device.seconds == seconds
    model.set_params(shots=50).predict(X[:6])
    assert device.seconds > seconds


def test_kernel_refines_only_the_rows_inside_the_margin():
    device = Device("fake_manila")
    rows, labels = make_moons(40, noise=0.1, random_state=0)
    KernelClassifier(qubits=2, bandwidth=1, backend=device, random_state=0).fit(rows, labels)
    refinement_shots = device.counts[0][0]["shots"].sum()
    refined_row_count = next(count for count in range(41) if count * (count - 1) * 384 == refinement_shots)
    assert device.jobs == 2
    assert 2 <= refined_row_count <= 20


def test_sampled_kernel_is_denoised_for_new_rows_too(monkeypatch):
    """At a large C, support vectors alone would amplify the shot noise of a new row."""
    X_train, X_test, y_train, y_test = split_rows(*load_iris(return_X_y=True))
    model = KernelClassifier(bandwidth=2, C=100, shots=32)
    scores = {}
    for min_rows in (30, 1000):
        monkeypatch.setattr(training_matrix, "_MIN_DENOISED_ROWS", min_rows)
        fits = (model.set_params(random_state=seed).fit(X_train, y_train) for seed in range(4))
        scores[min_rows] = np.mean([fit.score(X_test, y_test) for fit in fits])
    assert scores[30] > 0.9
    assert scores[30] > scores[1000] + 0.05


def test_default_entangling_kernel_takes_only_as_many_qubits_as_keep_a_signal():
    rows, labels = make_blobs(6, n_features=8, centers=2, random_state=0)
    device = Device("fake_fez")
    model = KernelClassifier("zz", backend=device).fit(rows, labels)
    assert model.encoding_.circuit_.num_qubits == model.tuned_parameters_["qubits"] == 3
    assert model.set_params(qubits=4).fit(rows, labels).encoding_.circuit_.num_qubits == 4
    assert KernelClassifier("zz").fit(rows, labels).encoding_.circuit_.num_qubits == 8


def test_resumed_fit_keeps_its_width_and_its_jobs_after_a_recalibration(ibm):
    rows, labels = make_blobs(4, n_features=3, centers=2, random_state=0)

    def fit_model():
        device = Device(fake_ibm_service.DEVICE_NAME, budget=60)
        return KernelClassifier("zz", shots=32, backend=device).fit(rows, labels)

    def set_coupler_errors(error):
        for gate in ibm.properties["gates"]:
            if gate["gate"] == "cx":
                gate["parameters"][0]["value"] = error

    set_coupler_errors(0.03)
    ibm.inject_fault("download", fake_ibm_service.ProcessKilled)
    with pytest.raises(fake_ibm_service.ProcessKilled):
        fit_model()
    set_coupler_errors(1e-4)
    assert fit_model().tuned_parameters_["qubits"] == 2
    assert len(ibm.jobs) == 1


def test_interrupted_training_resumes_without_repeating_a_job(ibm):
    def fit_model():
        device = Device(fake_ibm_service.DEVICE_NAME, budget=60)
        return QNNClassifier(layers=1, uploads=1, steps=3, batch_size=1, backend=device).fit(X, y)

    ibm.inject_fault("download", fake_ibm_service.ProcessKilled, skip=1)
    with pytest.raises(fake_ibm_service.ProcessKilled):
        fit_model()
    assert_array_equal(fit_model().weights_, fit_model().weights_)
    assert len(ibm.jobs) == len(set(ibm.completed_job_hashes)) == 3


def test_dry_run_prices_the_fit_and_the_prediction_of_a_pipeline():
    model = make_pipeline(StandardScaler(), KernelClassifier(qubits=2, bandwidth=1, C=1))
    fit_cost = qusfc.dry_run(model, X[6:], y[6:], backend="ibm_manila", seed=1)
    cost = qusfc.dry_run(model, X[6:], y[6:], X[:6], backend="ibm_manila", seed=1)
    assert not hasattr(model[-1], "classes_")
    device = Device("fake_manila")
    model[-1].set_params(backend=device, random_state=0)
    model.fit(X[6:], y[6:]).predict(X[:6])
    assert cost.qpu_seconds == pytest.approx(device.seconds, rel=0.3)
    assert cost.qpu_seconds > fit_cost.qpu_seconds + 2
    with pytest.raises(InputError, match="not StandardScaler"):
        qusfc.dry_run(StandardScaler(), X, y, backend="ibm_manila")
