"""The kernel classifier and regressor, against scikit-learn's solvers on Qiskit's statevectors."""

import pickle
import tracemalloc

import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import Statevector
from scipy.sparse import csr_array
from sklearn import datasets
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import check_estimator

import qusfc
from qusfc.errors import InputError
from qusfc.ml import Encoding, KernelClassifier, KernelRegressor, QuantumKernel, load, save
from qusfc.ml.kernels import fitted_kernel
from qusfc.ml.kernels.margins import compute_pairwise_margins


def generate_blobs(row_count, class_count, cluster_std=1.0):
    return datasets.make_blobs(row_count, centers=class_count, cluster_std=cluster_std, random_state=1)


def compute_reference_gram_matrix(circuit, X):
    states = np.array([Statevector(circuit.assign_parameters(row)).data for row in X])
    return abs(states.conj() @ states.T) ** 2


@pytest.mark.parametrize("model", [KernelClassifier(), KernelRegressor()], ids=repr)
@pytest.mark.usefixtures("short_tuning_grids")
def test_estimator_passes_sklearn_checks(model):
    check_estimator(model, on_skip=None)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "moons"])
def test_default_accuracy_on_unscaled_data_is_close_to_a_scaled_svc(name):
    moons = datasets.make_moons(300, noise=0.2, random_state=0)
    X, y = moons if name == "moons" else getattr(datasets, f"load_{name}")(return_X_y=True)
    svc_score = cross_val_score(make_pipeline(StandardScaler(), SVC(C=10)), X, y, cv=3).mean()
    assert cross_val_score(KernelClassifier(), X, y, cv=3).mean() > svc_score - 0.05


@pytest.mark.parametrize("class_count", [2, 4])
def test_margins_match_svc_on_qiskit_statevectors(class_count):
    X, y = generate_blobs(40, class_count)
    circuit = zz_feature_map(2)
    gram = compute_reference_gram_matrix(circuit, X)
    model = KernelClassifier(Encoding(circuit, rescale=False), C=10).fit(X[:30], y[:30])
    svc = SVC(C=10, kernel="precomputed", decision_function_shape="ovo").fit(gram[:30, :30], y[:30])
    if class_count == 2:
        margins = model.decision_function(X[30:])
    else:
        margins = compute_pairwise_margins(model, gram[30:, model.support_])[:, *np.triu_indices(class_count, 1)]
    assert margins == pytest.approx(svc.decision_function(gram[30:, :30]), abs=0.01)


def test_regressor_matches_svr_in_target_units():
    X, _ = generate_blobs(30, 2)
    circuit = zz_feature_map(2)
    gram = compute_reference_gram_matrix(circuit, X)
    y = (X[:, 0] - X[:, 0].mean()) / X[:, 0].std()
    model = KernelRegressor(Encoding(circuit, rescale=False), C=1).fit(X, 1e6 * y + 1e9)
    expected = SVR(kernel="precomputed").fit(gram, y).predict(gram)
    assert (model.predict(X) - 1e9) / 1e6 == pytest.approx(expected, abs=0.01)
    assert KernelRegressor().fit(X, [7] * 30).predict(X) == pytest.approx([7] * 30)


@pytest.mark.parametrize("labels", [["a", "b"], [True, False], [-1, 1], [3, 7, 42], ["only"], list("wxyz")], ids=str)
@pytest.mark.usefixtures("short_tuning_grids")
def test_predictions_preserve_label_dtype_and_match_probabilities(labels):
    X, class_indices = generate_blobs(100, len(labels))
    y = np.array(labels)[class_indices]
    model = KernelClassifier().fit(X, y)
    probabilities = model.predict_proba(X)
    predicted = model.predict(X)
    assert predicted.dtype == y.dtype
    assert (predicted == y).mean() > 0.9
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (model.classes_[probabilities.argmax(axis=1)] == predicted).all()


def test_log_loss_on_random_labels_is_close_to_uniform():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6))
    y = rng.integers(3, size=600)
    assert log_loss(y[300:], KernelClassifier().fit(X[:300], y[:300]).predict_proba(X[300:])) < np.log(3) + 0.05


@pytest.mark.usefixtures("short_tuning_grids")
def test_prediction_uses_bounded_memory(monkeypatch):
    X, y = generate_blobs(4000, 3, cluster_std=9)
    model = KernelClassifier().fit(X[:400], y[:400])
    expected = model.predict_proba(X)
    monkeypatch.setattr(fitted_kernel, "_MAX_BATCH_ENTRIES", 1 << 16)
    tracemalloc.start()
    probabilities = model.predict_proba(X)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert probabilities == pytest.approx(expected)
    assert peak_bytes < 8 * len(X) * len(model.support_) / 3


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (KernelClassifier(landmarks=9000), np.arange(10_001)[:, None], [0] * 10_001, "fewer landmarks"),
        (KernelClassifier(landmarks=0), np.eye(2), [0, 1], "landmarks must"),
        (KernelClassifier(kernel="zz"), np.eye(2), [0, 1], "use encoding"),
        (KernelClassifier(kernel=np.inner, bandwidth=2), np.eye(2), [0, 1], "bandwidth=2 has no effect"),
        (KernelClassifier(kernel=np.inner, shots=2), np.eye(2), [0, 1], "shots=2 has no effect"),
        (KernelClassifier(kernel=np.vdot), np.eye(2), [0, 1], "must return a matrix"),
        (KernelClassifier(kernel=QuantumKernel(zz_feature_map(2), shots=5), shots=9), np.eye(2), [0, 1], "only one"),
        (KernelClassifier(), np.eye(2), [[1, 1, 0], [0, 0, 1]], "multi-label"),
        (KernelClassifier(), csr_array(np.eye(2)), [0, 1], "[Ss]parse"),
        (KernelClassifier(), np.eye(2), csr_array(np.eye(2)), "sparse"),
        (KernelClassifier(C=0), np.eye(2), [0, 1], "C must"),
        (KernelClassifier(class_weight={"a": 2}), np.eye(2), [0, 1], "class_weight"),
        (KernelClassifier(class_weight=np.ones(2)), np.eye(2), [0, 1], "class_weight"),
        (KernelClassifier(Encoding(), qubits=3), np.eye(2), [0, 1], "its own qubits"),
        (KernelRegressor(), np.eye(2), ["a", "b"], "finite number"),
        (KernelRegressor(), np.eye(2), [1, None], "NaN"),
    ],
)
def test_invalid_input_raises_a_descriptive_error(model, X, y, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize("backend_name", ["aer", "fake_manila"])
def test_model_fitted_with_shots_loads_on_the_native_backend(backend_name, tmp_path):
    X, y = generate_blobs(8, 2)
    backend = backend_name if backend_name == "aer" else qusfc.Device(backend_name)
    model = KernelRegressor("zz", qubits=1, backend=backend, shots=4000, random_state=0).fit(X, y)
    exact = KernelRegressor("zz", qubits=1).fit(X, y).predict(X)
    assert 0 < abs(model.predict(X) - exact).max() < 0.15
    save(pickle.loads(pickle.dumps(model)), tmp_path / "model.json")  # noqa: S301
    assert load(tmp_path / "model.json", shots=None).predict(X) == pytest.approx(exact, abs=0.15)
