"""Training and prediction of the variational classifiers and the regressor."""

import fake_ibm_service
import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes
from qiskit.quantum_info import SparsePauliOp, Statevector
from scipy.sparse import csr_array
from sklearn import datasets
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from qusfc.backends.device.backend import Device
from qusfc.errors import InputError
from qusfc.ml import Encoding, QNNClassifier, QNNRegressor, ReuploadingClassifier, load, save
from qusfc.ml.variational.losses import compute_cross_entropy
from qusfc.noise.description import Noise

ibm = fake_ibm_service.ibm
parametrize_classifiers = pytest.mark.parametrize("estimator_class", [QNNClassifier, ReuploadingClassifier])
X, y = datasets.make_blobs(40, centers=[[0, 0], [5, 5]], random_state=0)


@pytest.mark.parametrize(
    "model",
    [
        QNNClassifier(uploads=1, layers=2, steps=15),
        QNNRegressor(uploads=1, layers=3, steps=25),
        ReuploadingClassifier(2, steps=15),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimator_passes_sklearn_checks(model):
    assert "failed" not in {result["status"] for result in check_estimator(model, on_skip=None)}


@parametrize_classifiers
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "moons"])
def test_untuned_accuracy_is_close_to_a_scaled_svc(estimator_class, name):
    moons = datasets.make_moons(200, noise=0.2, random_state=1)
    data = moons if name == "moons" else getattr(datasets, f"load_{name}")(return_X_y=True)
    model = estimator_class(projection=False, bandwidth=0.5, regularisation=0.3, random_state=0)
    network_score = cross_val_score(model, *data, cv=2).mean()
    svc_score = cross_val_score(make_pipeline(StandardScaler(), SVC()), *data, cv=2).mean()
    assert network_score > svc_score - 0.05


def test_ten_reuploading_layers_classify_the_circle_dataset():
    scores = []
    for seed in range(5):
        points = np.random.default_rng(seed).uniform(-1, 1, (4200, 2))
        is_inside = (points**2).sum(axis=1) < 2 / np.pi
        model = ReuploadingClassifier(10, bandwidth=0.5, regularisation=0.3, random_state=seed)
        model.fit(points[:200], is_inside[:200])
        scores.append(model.score(points[200:], is_inside[200:]))
    assert model.circuit_.num_qubits == 1
    assert np.mean(scores) >= 0.96


@parametrize_classifiers
@pytest.mark.parametrize("labels", [["a", "b", "c", "d"], [True, False], [-1, 1], [3, 7, 42], ["one"], [*range(6)]])
def test_predictions_preserve_label_values(estimator_class, labels):
    class_indices = np.arange(60) % len(labels)
    points = np.column_stack([np.cos(class_indices), np.sin(class_indices)]) + np.random.default_rng(0).normal(
        0, 0.05, (60, 2)
    )
    expected = [labels[index] for index in class_indices]
    model = estimator_class(random_state=0, steps=40).fit(points, expected)
    assert model.predict(points).tolist() == expected
    np.testing.assert_allclose(model.predict_proba(points[:1]).sum(), 1)
    assert np.isfinite(model.loss_history_).all()


def test_cross_entropy_is_finite_when_the_probability_underflows():
    assert compute_cross_entropy(np.array([[1000.0, -1000.0]]), np.array([[0, 1]]))[0].tolist() == [2000]


def test_custom_circuits_with_conflicting_parameter_names_match_qiskit():
    feature_map = real_amplitudes(2, reps=0, parameter_prefix="w")
    ansatz = real_amplitudes(2, parameter_prefix="x")
    model = QNNRegressor(Encoding(feature_map, rescale=False), ansatz, uploads=2, steps=3, random_state=0).fit(X, y)
    circuit = QuantumCircuit(2)
    for weights in model.weights_.reshape(2, -1):
        circuit = circuit.compose(feature_map.assign_parameters(X[0])).compose(ansatz.assign_parameters(weights))
    expectation = Statevector(circuit).expectation_value(SparsePauliOp("IZ")).real
    assert model.predict(X[:1]) == pytest.approx(model.scale_ * expectation + model.offsets_)


def test_prediction_does_not_depend_on_parameter_names():
    model = QNNRegressor(steps=1, random_state=0).fit(X, y)
    expected = model.predict(X)
    renamed_parameters = ParameterVector("theta", model.circuit_.num_parameters)
    model.circuit_ = model.circuit_.assign_parameters(renamed_parameters)
    np.testing.assert_allclose(model.predict(X), expected)


@pytest.mark.parametrize("encoding", ["basis", "amplitude", "angle", "zz", real_amplitudes(2, reps=0)])
def test_classifier_fits_separable_data_with_each_encoding(encoding):
    assert QNNClassifier(encoding, steps=20, random_state=0).fit(X, y).score(X, y) > 0.9


@parametrize_classifiers
def test_high_dimensional_data_uses_at_most_five_qubits(estimator_class):
    wide_rows = np.random.default_rng(0).normal(size=(40, 2000)) + y[:, None]
    model = estimator_class(steps=20, random_state=0).fit(wide_rows, y)
    assert model.circuit_.num_qubits <= 5
    assert model.score(wide_rows, y) == 1


@pytest.mark.parametrize("magnitude", [1e-200, 1e200])
def test_regressor_fits_targets_of_extreme_magnitude(magnitude):
    expected = np.sin(X[:, 0] / 2) + 50
    assert abs(QNNRegressor(random_state=0).fit(X, magnitude * expected).predict(X) / magnitude - expected).mean() < 0.1
    assert QNNRegressor(steps=1).fit(X, [magnitude] * 40).predict(X[:1]) == pytest.approx([magnitude], rel=1e-9, abs=0)


@pytest.mark.parametrize("optimiser", ["lbfgs", "adam", "evolution"])
def test_optimiser_reduces_the_loss_reproducibly_and_stops_on_callback(optimiser):
    recorded_steps = []

    def record_step(step, loss, point):
        recorded_steps.append((step, loss, point))
        return step == 3

    model = ReuploadingClassifier(2, optimiser=optimiser, steps=30, random_state=0).fit(X, y)
    history = model.loss_history_
    assert model.score(X, y) > 0.95
    assert history[-1] < history[0]
    model.set_params(callback=record_step).fit(X, y)
    assert [(step, loss) for step, loss, _ in recorded_steps] == list(enumerate(history[:3], 1))
    assert model.loss_history_.size == 3
    assert model.weights_.tolist() == recorded_steps[-1][2][: model.weights_.size].tolist()


def test_regularisation_shrinks_the_weights():
    weakly_regularised = QNNClassifier(regularisation=0.01, random_state=0).fit(X, y)
    strongly_regularised = QNNClassifier(regularisation=30, random_state=0).fit(X, y)
    assert np.linalg.norm(strongly_regularised.weights_) < np.linalg.norm(weakly_regularised.weights_) / 3


@parametrize_classifiers
@pytest.mark.parametrize(
    "execution_options",
    [{"shots": 200}, {"backend": "aer", "noise": Noise(depolarising=0.01)}, {"backend": "fake_manila"}],
    ids=["shots", "aer", "device"],
)
def test_classifier_trains_with_shots_noise_or_a_device(estimator_class, execution_options):
    options = {"encoding": "angle", "uploads": 1, "bandwidth": 1} if estimator_class is QNNClassifier else {}
    model = estimator_class(
        layers=1, steps=10, batch_size=8, learning_rate=0.5, random_state=0, **options, **execution_options
    ).fit(X, y)
    probabilities = model.predict_proba(X)
    assert (probabilities.argmax(axis=1) == y).mean() > 0.8
    exact = model.set_params(backend="native", shots=None, noise=None).predict_proba(X)
    assert 0 < abs(probabilities - exact).mean() < 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimiser": "newtonian"}, "unknown optimiser"),
        ({"optimiser": "lbfgs", "shots": 10}, "exact"),
        ({"layers": 0}, "layers"),
        ({"layers": 10**5}, "limit"),
        ({"qubits": 40}, "qubits"),
        ({"regularisation": -1}, "regularisation"),
        ({"encoding": Encoding(), "bandwidth": 2}, "its own qubits and bandwidth"),
        ({"callback": 3}, "callback"),
        ({"ansatz": "layered"}, "ansatz must be a Qiskit QuantumCircuit, not str"),
        ({"ansatz": QuantumCircuit(2)}, "parameters to train"),
        ({"ansatz": real_amplitudes(2), "layers": 2}, "default ansatz"),
        ({"ansatz": real_amplitudes(2), "qubits": 3}, "the ansatz has 2"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        QNNClassifier(**options).fit(X, y)


@parametrize_classifiers
def test_invalid_training_data_is_rejected(estimator_class):
    for data, message in [
        ((X, np.ones((40, 3))), "multi-label"),
        ((X, csr_array(y[:, None])), "sparse"),
        ((X[:0], y[:0]), "0 sample"),
        ((X[:, :0], y), "0 feature"),
    ]:
        with pytest.raises(InputError, match=message):
            estimator_class().fit(*data)


@pytest.mark.parametrize("estimator_class", [QNNClassifier, QNNRegressor, ReuploadingClassifier])
def test_model_with_callback_loads_with_the_same_predictions(estimator_class, tmp_path):
    model = estimator_class(steps=3, callback=lambda *_: None, random_state=0).fit(X, y)
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    method = "predict" if estimator_class is QNNRegressor else "predict_proba"
    np.testing.assert_allclose(getattr(loaded, method)(X), getattr(model, method)(X))
    assert loaded.loss_history_.tolist() == model.loss_history_.tolist()


def test_interrupted_device_fit_resumes_without_resubmitting_jobs(ibm):
    def fit_on_device(callback=None):
        device = Device(fake_ibm_service.DEVICE_NAME, budget=100)
        return ReuploadingClassifier(1, steps=2, batch_size=2, shots=20, backend=device, callback=callback).fit(X, y)

    def kill_process(*_):
        raise fake_ibm_service.ProcessKilled

    with pytest.raises(fake_ibm_service.ProcessKilled):
        fit_on_device(kill_process)
    jobs_per_step = len(ibm.jobs)
    resumed = fit_on_device()
    assert fit_on_device().weights_.tolist() == resumed.weights_.tolist()
    assert len(ibm.jobs) == 2 * jobs_per_step > 0
