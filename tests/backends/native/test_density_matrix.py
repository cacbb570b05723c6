"""The density-matrix simulator under a `Noise`, against Aer, and its checkpoints and limits."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.circuit.library import efficient_su2, real_amplitudes, z_feature_map, zz_feature_map
from qiskit.quantum_info import SparsePauliOp

from qusfc import InputError, Noise
from qusfc.backends.native.density_matrix import chunks, drivers, expectations, simulator
from qusfc.backends.native.density_matrix.bonds import BondPlan
from qusfc.backends.native.density_matrix.checkpoints import BACKWARD, FORWARD, MEASURE, plan_steps
from qusfc.backends.native.density_matrix.contraction import contract_qubits
from qusfc.backends.native.density_matrix.schedule import build_passes
from qusfc.ir.lowering import lower_circuit
from qusfc.ml import QNN, QuantumKernel
from qusfc.noise.lowered_channels import insert_gate_channels

NOISE = Noise(0.02, 0.01, t1=50, t2=40, gate_time=1, readout_0=0.02, readout_1=0.05, two_qubit_depolarising=0.04)
OBSERVABLES = [SparsePauliOp(["XYZ", "IZZ", "III"], [0.5, 2, 1]), "IIZ", "III"]
ROWS = np.random.default_rng(1).normal(size=(5, 3))
WEIGHTS = np.random.default_rng(2).normal(size=12)


def build_network(**options):
    return QNN(zz_feature_map(3, reps=1), efficient_su2(3, reps=1), OBSERVABLES, **{"noise": NOISE} | options)


@pytest.mark.parametrize("noise", [NOISE, Noise(two_qubit_depolarising=0.1)], ids=["all", "two-qubit"])
def test_expectations_and_gradients_equal_parameter_shift_on_aer(noise):
    results = build_network(noise=noise).expectation_and_jacobian(ROWS[:2], WEIGHTS)
    expected_results = build_network(noise=noise, backend="aer").expectation_and_jacobian(ROWS[:2], WEIGHTS)
    for result, expected in zip(results, expected_results, strict=True):
        assert_allclose(result, expected, atol=1e-10)


@pytest.mark.parametrize("method", ["auto", "hadamard"])
@pytest.mark.parametrize("other_rows", [None, ROWS[:2]], ids=["symmetric", "rectangular"])
def test_kernel_equals_that_of_aer(method, other_rows):
    feature_map = zz_feature_map(3, reps=1)
    gram = QuantumKernel(feature_map, method=method, noise=NOISE)(ROWS, other_rows)
    assert_allclose(
        gram, QuantumKernel(feature_map, method=method, noise=NOISE, backend="aer")(ROWS, other_rows), atol=1e-10
    )


def test_kernel_simulates_each_row_once_on_each_side(monkeypatch):
    row_counts = []
    for name in ("write_states", "write_effects"):
        kernel = getattr(drivers, name)

        def record_rows(*arguments, kernel=kernel):
            row_counts.append(len(arguments[-1]))
            kernel(*arguments)

        monkeypatch.setattr(drivers, name, record_rows)
    QuantumKernel(zz_feature_map(3), noise=NOISE, shots=100, seed=1)(np.random.default_rng(3).random((40, 3)))
    assert sum(row_counts) == 80


def test_sampled_kernel_has_independent_binomial_entries():
    rows = np.tile(ROWS[0], (60, 1))
    probability = QuantumKernel(zz_feature_map(3), noise=NOISE)(ROWS[:1], ROWS[:1].copy())[0, 0]
    kernel = QuantumKernel(zz_feature_map(3), noise=NOISE, shots=200, seed=1)
    estimates = kernel(rows, rows.copy())
    variance = probability * (1 - probability) / 200
    assert estimates.mean() == pytest.approx(probability, abs=5 * np.sqrt(variance / estimates.size))
    for axis in (0, 1):
        assert estimates.var(axis=axis, ddof=1).mean() == pytest.approx(variance, rel=0.12)
    assert not np.array_equal(kernel(rows, rows.copy()), estimates)


def test_sampled_gradient_has_the_variance_of_parameter_shift():
    circuits = zz_feature_map(2, reps=1), real_amplitudes(2, reps=1)
    rows = np.tile(ROWS[0, :2], (2000, 1))
    exact = QNN(*circuits, "ZZ", noise=NOISE)
    estimates = QNN(*circuits, "ZZ", noise=NOISE, shots=100, seed=1).jacobian(rows, WEIGHTS[:4])[:, 0]
    shifted = exact.expectation(rows[:1], WEIGHTS[:4] + np.outer([1, -1], [np.pi / 2, 0, 0, 0]))
    variance = (1 - shifted**2).sum() / 4 / 100
    assert estimates.mean() == pytest.approx(
        exact.jacobian(rows[:1], WEIGHTS[:4])[0, 0], abs=5 * np.sqrt(variance / 2000)
    )
    assert estimates.var() == pytest.approx(variance, rel=0.15)


def test_gradient_is_the_same_with_the_fewest_checkpoints_and_on_threads(monkeypatch):
    rows = np.random.default_rng(4).normal(size=(21, 3))
    expected = build_network().jacobian(rows, WEIGHTS)
    monkeypatch.setattr(chunks, "_MIN_THREADED_UPDATES", 0)
    assert np.array_equal(build_network().jacobian(rows, WEIGHTS), expected)
    monkeypatch.setattr(simulator, "_MAX_STATE_BYTES", 0)
    assert np.array_equal(build_network().jacobian(rows, WEIGHTS), expected)


@pytest.mark.parametrize("buffer_count", [2, 3, 6, 50])
@pytest.mark.parametrize("first_pass", [0, 7, 40])
def test_plan_gives_each_backward_pass_its_state_within_the_buffers(buffer_count, first_pass):
    pass_counts_by_buffer = {0: 0}
    reversed_passes = []
    for kind, index, source, target in plan_steps(40, first_pass, buffer_count):
        assert pass_counts_by_buffer[source] == index
        if kind == FORWARD:
            assert 0 < target <= buffer_count
            pass_counts_by_buffer[target] = index + 1
        else:
            assert kind == (MEASURE if index == 40 else BACKWARD)
            reversed_passes.append(index)
    assert reversed_passes == list(range(40, first_pass - 1, -1))


def test_noise_on_more_than_twelve_qubits_is_rejected():
    with pytest.raises(InputError, match="1 to 12 qubits, and this one needs 13"):
        QNN(zz_feature_map(13, reps=1), real_amplitudes(13, reps=1), noise=NOISE)


@pytest.mark.parametrize("entanglement", ["linear", "reverse_linear", "pairwise", "circular", [[0, 3], [4, 3]]])
@pytest.mark.parametrize("labels", [["ZZZZZZ"], ["IIXIIZ", "YIXIZI"]], ids=["one term", "two terms"])
def test_contracting_qubits_early_changes_no_result(entanglement, labels):
    circuits = z_feature_map(6, reps=1), efficient_su2(6, reps=2, entanglement=entanglement)
    rng = np.random.default_rng(5)
    rows = rng.normal(size=(5, 6))
    weights = rng.normal(size=36)
    results = QNN(*circuits, labels, noise=NOISE).expectation_and_jacobian(rows, weights)
    # With the identity and Z on every qubit among the observables, no qubit has a common factor.
    uncontracted = QNN(*circuits, [*labels, "IIIIII", "ZZZZZZ"], noise=NOISE).expectation_and_jacobian(rows, weights)
    for result, expected in zip(results, uncontracted, strict=True):
        assert_allclose(result, expected[:, : len(labels)], atol=1e-13)


def test_shallow_circuit_holds_few_qubits_whatever_its_width():
    gates = lower_circuit(real_amplitudes(12, reps=3))
    contracted = contract_qubits(gates, range(12), dict.fromkeys(range(12), np.array([0, 0, 0, 1.0])))
    assert contracted.digit_count == 4


@pytest.mark.parametrize("entanglement", ["pairwise", "circular", "full", [[0, 3], [2, 3]]])
@pytest.mark.parametrize(
    "observables",
    [["ZZZZ"], [SparsePauliOp(["IXIZ", "YIZI", "IIII"], [0.5, 2, 1]), "IIZI", "IXIZ"]],
    ids=["one term", "sums"],
)
def test_contracting_by_qubit_equals_evolving_the_state(entanglement, observables, monkeypatch):
    circuits = z_feature_map(4, reps=1), efficient_su2(4, reps=1, entanglement=entanglement)
    rng = np.random.default_rng(6)
    rows = rng.normal(size=(5, 4))
    weights = rng.normal(size=16)
    cotangents = rng.normal(size=(5, len(observables)))
    results = []
    for term_cost, route_class in ((math.inf, expectations._StateRoute), (-math.inf, expectations._BondRoute)):
        monkeypatch.setattr(expectations, "_TERM_COST", term_cost)
        network = QNN(*circuits, observables, noise=NOISE)
        results.append([network.expectation(rows, weights), *network.compute_vjp(rows, weights, cotangents)])
        assert isinstance(network._expectations.evaluator._expectations._route, route_class)
    for result, expected in zip(*results, strict=True):
        assert_allclose(result, expected, atol=1e-13)


def test_cost_of_a_chain_of_neighbouring_gates_is_linear_in_its_width():
    def estimate_cost(qubit_count):
        circuit = efficient_su2(qubit_count, reps=4, entanglement="pairwise")
        gates = lower_circuit(circuit.assign_parameters(np.ones(circuit.num_parameters)))
        passes = build_passes(insert_gate_channels(gates, NOISE), range(qubit_count))
        return BondPlan(passes, {}).row_updates

    assert estimate_cost(12) < 3 * estimate_cost(6)


def test_zero_observable_has_zero_expectation_and_gradient():
    network = QNN(zz_feature_map(3, reps=1), efficient_su2(3, reps=1), SparsePauliOp("ZZZ", 0), noise=NOISE)
    for result in network.expectation_and_jacobian(ROWS, WEIGHTS):
        assert not result.any()


def compute_squared_error(expectations):
    residuals = expectations - np.linspace(-1, 1, expectations.size).reshape(expectations.shape)
    return (residuals**2).sum(), 2 * residuals


@pytest.mark.parametrize("entanglement", ["circular", "full", [[0, 3], [2, 3]]])
def test_sharing_the_ansatz_between_rows_changes_no_result(entanglement):
    ansatz = efficient_su2(4, reps=1, entanglement=entanglement)
    ansatz.crx(2 * ansatz.parameters[0] * ansatz.parameters[1], 2, 0)
    observables = [SparsePauliOp(["IXIZ", "YIZI", "IIII"], [0.5, 2, 1]), "ZZZZ"]
    network = QNN(zz_feature_map(4, reps=1, entanglement="linear"), ansatz, observables, noise=NOISE)
    rng = np.random.default_rng(7)
    rows = np.empty((70, 4))
    assert network._expectations.evaluator.find_shared_evaluator(4, len(rows))
    # The second iteration changes the rows in place, which must not leave their old states in use.
    for _ in range(2):
        rows[:] = rng.normal(size=rows.shape)
        weights = rng.normal(size=16)
        expectations, jacobian = network.expectation_and_jacobian(rows, weights)
        expected_loss, slopes = compute_squared_error(expectations)
        expected_gradient = np.einsum("ro,row->w", slopes, jacobian)
        loss, gradient = network.compute_loss_and_gradient(rows, weights, compute_squared_error)
        assert_allclose(network.expectation(rows, weights), expectations, atol=1e-13)
        assert_allclose([loss, *gradient], [expected_loss, *expected_gradient], atol=1e-11)
        assert_allclose(network.gradient(rows, weights, slopes), expected_gradient, atol=1e-11)


def test_ansatz_is_not_shared_if_an_input_follows_a_weight():
    feature_map = zz_feature_map(4, reps=1)
    circuit = feature_map.compose(real_amplitudes(4, reps=1)).compose(feature_map)
    network = QNN.from_circuit(circuit, feature_map.parameters, noise=NOISE)
    assert network._expectations.evaluator.find_shared_evaluator(4, 1000) is None
