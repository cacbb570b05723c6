"""Every estimator option changes the model or raises an error, on every kind of backend."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

from qusfc import Device, InputError, Noise
from qusfc.ml import Encoding, KernelClassifier, KernelRegressor, QNNClassifier, QNNRegressor, ReuploadingClassifier
from qusfc.ml.variational.run_identity import serialize_settings

X = np.array([[0.0], [1.0], [1.5], [4.0], [2.0]])
Y = np.array([0, 0, 1, 1, 0])
COMMON_OPTIONS = {"bandwidth": 0.3, "shots": 50, "noise": Noise(depolarising=0.1)}
TRAINING_OPTIONS = COMMON_OPTIONS | {
    "layers": 2,
    "regularisation": 50,
    "optimiser": "evolution",
    "steps": 1,
    "batch_size": 2,
    "learning_rate": 0.4,
    "callback": lambda *_: True,
    "random_state": 1,
}
NETWORK_OPTIONS = TRAINING_OPTIONS | {"encoding": "dense", "qubits": 2, "uploads": 2}
KERNEL_OPTIONS = COMMON_OPTIONS | {"encoding": "zz", "qubits": 2, "C": 0.01}
NETWORK_SETTINGS = dict(encoding="angle", qubits=1, layers=1, uploads=1, steps=2, random_state=0)
CASES = [
    (QNNClassifier(**NETWORK_SETTINGS), NETWORK_OPTIONS | {"ansatz": real_amplitudes(1, reps=0)}),
    # The next two estimators share the classifier's training code.
    (QNNRegressor(**NETWORK_SETTINGS), COMMON_OPTIONS),
    (ReuploadingClassifier(1, steps=2, random_state=0), COMMON_OPTIONS | {"layers": 2, "batch_size": 2}),
    (KernelClassifier("angle", random_state=0), KERNEL_OPTIONS | {"class_weight": {0: 0.01}}),
    (KernelRegressor("angle", random_state=0), KERNEL_OPTIONS | {"epsilon": 0.5}),
]


@pytest.fixture(scope="module", params=["native", "aer", "aer-shots", "fake_manila"])
def backend(request):
    return Device(request.param) if request.param == "fake_manila" else request.param


def compute_outputs(model, **options):
    model = clone(model).set_params(**options).fit(X, Y)
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize(("model", "options"), CASES, ids=[type(model).__name__ for model, _ in CASES])
def test_each_option_changes_the_outputs_or_raises(model, options, backend):
    baseline = compute_outputs(model, backend=backend)
    rejected_names = set()
    for name, value in options.items():
        try:
            outputs = compute_outputs(model, backend=backend, **{name: value})
        except InputError:
            rejected_names.add(name)
        else:
            assert abs(outputs - baseline).max() > 1e-9, name
    expected_names = {"ansatz"}  # it conflicts with layers=1
    if backend == "native":
        expected_names |= {"batch_size", "learning_rate"}
    elif isinstance(backend, Device):
        expected_names.add("noise")
    assert rejected_names == expected_names & options.keys()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Encoding(rescale=False, bandwidth=2), "bandwidth=2 has no effect with rescale=False"),
        (Encoding("basis", bandwidth=2), "bandwidth=2 has no effect"),
        (Encoding(rescale="False"), "rescale must be True or False"),
        (Encoding(repeat_columns=True), "repeat_columns=True applies only"),
        (KernelClassifier("basis", bandwidth=2), "bandwidth=2 has no effect"),
        (QNNClassifier("basis", bandwidth=2), "bandwidth=2 has no effect"),
        (QNNRegressor(optimiser="lbfgs", learning_rate=1), "learning_rate=1.0 applies only to Adam"),
        (ReuploadingClassifier(optimiser="evolution", batch_size=4, shots=10), "batch_size=4 applies only to Adam"),
    ],
)
def test_option_without_effect_is_rejected(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, Y)


def test_kernel_method_selects_the_circuit(backend):
    model = KernelRegressor("angle", backend=backend, shots=50, random_state=0)
    assert abs(compute_outputs(model, method="hadamard") - compute_outputs(model)).max() > 1e-9
    with pytest.raises(InputError, match="exact"):
        compute_outputs(model, method="exact")


def test_settings_serializer_emits_the_stored_text():
    settings = dict(layers=np.int32(2), optimiser=np.str_("adam"), steps=3.0, batch_size=16, shots=None)
    settings |= dict(learning_rate=np.float32(0.1), regularisation=1e-05)
    expected = "[np.int32(2), None, np.str_('adam'), 3.0, 16, np.float32(0.1), 1e-05, None]"
    assert serialize_settings(settings) == expected


def set_blas_limits(limits):
    """Set the limits from a temporary thread, since threadpoolctl ignores other threads while the caller is alive."""
    with ThreadPoolExecutor(1) as executor:
        executor.submit(threadpool_limits, limits, "blas").result()


@pytest.fixture
def two_blas_threads():
    original_limits = threadpool_info()
    set_blas_limits(2)
    yield
    set_blas_limits([library for library in original_limits if library["user_api"] == "blas"])


@pytest.mark.usefixtures("two_blas_threads")
def test_overlapping_fits_restore_the_blas_thread_count():
    first_started = threading.Event()
    second_started = threading.Event()

    def wait_for_second_fit(*_):
        first_started.set()
        assert set(get_thread_counts()) == {1}
        assert second_started.wait(60)

    def wait_for_first_fit(*_):
        second_started.set()
        first_fit.result(60)

    def get_thread_counts():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    with ThreadPoolExecutor(1) as executor:
        expected = get_thread_counts()
        first_fit = executor.submit(ReuploadingClassifier(1, steps=1, callback=wait_for_second_fit).fit, X, Y)
        assert first_started.wait(60)
        ReuploadingClassifier(1, steps=1, callback=wait_for_first_fit).fit(X, Y)
        assert get_thread_counts() == expected
