"""Factorised, projected and trainable kernels, against Qiskit's states, and inside the estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import Statevector, partial_trace
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from qusfc import Device, InputError, Noise
from qusfc.errors import BudgetError
from qusfc.ml import KernelClassifier, KernelRegressor, ProjectedKernel, QuantumKernel, TrainableKernel, load, save
from qusfc.ml.feature_maps import angle_circuit
from qusfc.ml.kernels import factorisation
from qusfc.ml.kernels.trainable_kernel import compute_alignment

ROWS = np.random.default_rng(0).uniform(0, 2, (12, 2))
LABELS = ROWS[:, 0] > 1
INPUT = Parameter("x")
# The label is the parity of the integer, so the best scale is π.
INTEGERS = np.arange(12.0)[:, None] % 4
PARITIES = np.arange(12) % 2


def build_scaled_map():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("scale") * INPUT, 0)
    return circuit


def test_factorised_overlaps_match_qiskit_statevectors():
    x = ParameterVector("x", 2)
    circuit = QuantumCircuit(11, global_phase=x[1])
    for qubit in range(10):
        circuit.rx(x[qubit % 2] / (qubit + 1), qubit)
    circuit.barrier()
    circuit.cx(9, 0)
    circuit.crz(x[0] * x[1], 3, 7)
    states = np.array([Statevector(circuit.assign_parameters(row)).data for row in ROWS[:4]])
    expected = states.conj() @ states.T
    assert len(factorisation.split_circuit(circuit, x)) == 3
    assert_allclose(QuantumKernel(circuit).overlaps(ROWS[:4]), expected, atol=1e-12)
    assert_allclose(QuantumKernel(circuit)(ROWS[:2], ROWS[:4]), abs(expected[:2]) ** 2, atol=1e-12)


@pytest.mark.parametrize(
    ("width", "options", "tolerance"),
    [(300, {}, 1e-12), (23, {"shots": 10**5}, 0.02), (7, {"backend": "fake_manila", "shots": 10**4}, 0.1)],
)
def test_product_map_wider_than_the_backend_gives_a_product_of_cosines(width, options, tolerance):
    rows = np.random.default_rng(0).normal(0, width**-0.5, (3, width))
    expected = np.prod(np.cos((rows[:, None] - rows) / 2) ** 2, axis=2)
    assert_allclose(QuantumKernel(angle_circuit(width), seed=0, **options)(rows), expected, atol=tolerance)


def test_factorisation_preserves_noisy_values(monkeypatch):
    rows = np.random.default_rng(0).normal(0, 0.3, (3, 6))
    noise = Noise(depolarising=0.02, readout_0=0.01, readout_1=0.03)
    expected = QuantumKernel(angle_circuit(6), noise=noise)(rows, rows[:2])
    monkeypatch.setattr(factorisation, "_MAX_WHOLE_EXACT_QUBITS", 2)
    assert_allclose(QuantumKernel(angle_circuit(6), noise=noise)(rows, rows[:2]), expected)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({}, 1e-12), ({"backend": "aer"}, 1e-9), ({"shots": 10**5}, 0.02), ({"backend": "fake_manila"}, 0.2)],
)
def test_projected_kernel_matches_reduced_density_matrices(options, tolerance):
    circuit = zz_feature_map(2, reps=1)
    states = [Statevector(circuit.assign_parameters(row)) for row in ROWS[:5]]
    reduced = np.array([[partial_trace(state, [qubit]).data for qubit in range(2)] for state in states])
    expected = np.exp(-0.7 * (abs(reduced[:, None] - reduced) ** 2).sum(axis=(2, 3, 4)))
    kernel = ProjectedKernel(circuit, gamma=0.7, seed=0, **options)
    assert_allclose(kernel(ROWS[:5]), expected, atol=tolerance)
    assert_allclose(kernel(ROWS[:2], ROWS[2:5]), expected[:2, 2:], atol=tolerance)


def test_weighted_alignment_equals_the_definition_on_repeated_rows():
    counts = np.arange(12) % 3 + 1
    rows = ROWS.repeat(counts, axis=0)
    centring = np.eye(len(rows)) - 1 / len(rows)
    left, right = (centring @ matrix @ centring for matrix in (rbf_kernel(rows), rows @ rows.T))
    expected = np.vdot(left, right) / np.linalg.norm(left) / np.linalg.norm(right)
    assert compute_alignment(rbf_kernel(ROWS), ROWS, counts) == pytest.approx(expected)


@pytest.mark.parametrize(
    "options", [{}, {"noise": Noise(depolarising=0.01)}, {"shots": 500}, {"backend": "fake_manila"}], ids=str
)
def test_training_raises_the_alignment(options):
    kernel = TrainableKernel(build_scaled_map(), [INPUT], initial_point=[2.4], steps=20, seed=0, **options)
    assert kernel.fit(INTEGERS, PARITIES).weights_ == pytest.approx([np.pi], abs=0.2)
    assert kernel.alignment_history_[-1] > 0.9


def test_training_over_budget_submits_no_job():
    device = Device("fake_manila", budget=10)
    with pytest.raises(BudgetError, match="50 steps of kernel alignment"):
        TrainableKernel(build_scaled_map(), [INPUT], backend=device).fit(INTEGERS, PARITIES)
    assert device.jobs == 0


def test_trainable_kernel_rejects_invalid_use():
    circuit = build_scaled_map()
    with pytest.raises(NotFittedError):
        TrainableKernel(circuit, [INPUT])(INTEGERS)
    with pytest.raises(InputError, match="use QuantumKernel"):
        TrainableKernel(circuit, circuit.parameters).fit(ROWS, LABELS)
    with pytest.raises(InputError, match="initial_point"):
        TrainableKernel(circuit, [INPUT], initial_point=[1, 2]).fit(INTEGERS, PARITIES)
    with pytest.raises(InputError, match="same in every row"):
        TrainableKernel(circuit, [INPUT]).fit(INTEGERS, [1] * 12)


@pytest.mark.parametrize("kernel", [QuantumKernel(zz_feature_map(2)), ProjectedKernel(zz_feature_map(2)), rbf_kernel])
def test_classifier_matches_svc_on_any_kernel(kernel):
    expected = SVC(kernel=kernel, C=3).fit(ROWS, LABELS).decision_function(ROWS + 0.1)
    assert_allclose(
        KernelClassifier(kernel=kernel, C=3).fit(ROWS, LABELS).decision_function(ROWS + 0.1), expected, 0, 0.01
    )


def test_estimator_trains_a_copy_of_an_untrained_kernel_and_keeps_trained_weights():
    kernel = TrainableKernel(build_scaled_map(), [INPUT], initial_point=[2.4])
    model = KernelClassifier(kernel=kernel).fit(INTEGERS, PARITIES)
    assert not kernel.is_trained
    assert model.kernel_.weights_ == pytest.approx([np.pi], abs=0.1)
    kernel.fit(INTEGERS / 1.2, PARITIES)
    assert model.fit(INTEGERS, PARITIES).kernel_.weights_ == kernel.weights_


@pytest.mark.parametrize(
    "kernel",
    [QuantumKernel(angle_circuit(1)), ProjectedKernel(angle_circuit(1)), TrainableKernel(build_scaled_map(), [INPUT])],
    ids=lambda kernel: type(kernel).__name__,
)
def test_model_with_a_kernel_object_loads_on_another_backend(kernel, tmp_path):
    path = tmp_path / "model.json"
    model = KernelRegressor(kernel=kernel, landmarks=6, random_state=0).fit(ROWS[:, :1], np.sin(ROWS))
    expected = model.predict(ROWS[:3, :1])
    save(model, path)
    assert_allclose(load(path).predict(ROWS[:3, :1]), expected)
    assert load(path).tuned_parameters_ == model.tuned_parameters_
    device = Device("fake_manila")
    assert load(path, backend=device).predict(ROWS[:3, :1]).shape == (3, 2)
    assert device.jobs == 1
    assert_allclose(load(path).fit(ROWS[:, :1], np.sin(ROWS)).predict(ROWS[:3, :1]), expected)
