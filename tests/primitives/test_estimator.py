"""Tests of `Estimator` against Qiskit's `StatevectorEstimator` and Aer's density matrix."""

import pickle

import numpy as np
import pytest
from aer_noise_models import create_random_model, simulate_density_matrix, simulate_probabilities
from qiskit import QuantumCircuit
from qiskit.primitives import BindingsArray, StatevectorEstimator
from qiskit.providers import JobStatus
from qiskit.quantum_info import SparsePauliOp, pauli_basis
from qiskit_aer.noise import NoiseModel, depolarizing_error

from qusfc import InputError, Noise
from qusfc.primitives import Estimator
from qusfc.primitives import estimator as estimator_module

OBSERVABLES = ["ZIX", SparsePauliOp(["YYI", "III", "IXZ"], [0.5, 2, -1]), {"IZI": 3.0}]


def compute_expectations(estimator, *pub):
    return estimator.run([pub]).result()[0].data.evs


@pytest.mark.parametrize("max_outer_product_size", [0, 1 << 22])
def test_broadcasting_matches_qiskit(ansatz, monkeypatch, max_outer_product_size):
    monkeypatch.setattr(estimator_module, "_MAX_OUTER_PRODUCT_SIZE", max_outer_product_size)
    rng = np.random.default_rng(0)
    column = [[observable] for observable in OBSERVABLES]
    pubs = [
        (ansatz, OBSERVABLES[0], rng.normal(size=3)),
        (ansatz, OBSERVABLES, rng.normal(size=(3, 3))),
        (ansatz.assign_parameters([1, 2, 3]), OBSERVABLES),
        (ansatz, column, rng.normal(size=(2, 3))),
        (ansatz.copy(), column, rng.normal(size=(2, 3, 2, 3))),
        (ansatz, "XXX", {"scale": [1, 2], ("angle[1]", "angle[0]"): [[3, 4], [5, 6]]}),
        (ansatz.assign_parameters([3, 2, 1]), OBSERVABLES, BindingsArray(shape=(2, 3))),
        (ansatz, "III", [1, 2, 3]),
        (ansatz, "ZZZ", np.empty((0, 3))),
    ]
    job = Estimator().run(iter(pubs))
    expected_results = StatevectorEstimator().run(pubs).result()
    assert job.status() == JobStatus.DONE
    assert job.result().metadata == expected_results.metadata
    for result, expected in zip(job.result(), expected_results, strict=True):
        assert result.metadata == expected.metadata
        assert result.data.shape == expected.data.shape
        np.testing.assert_allclose(result.data.evs, expected.data.evs, atol=1e-12, strict=True)
        np.testing.assert_array_equal(result.data.stds, expected.data.stds, strict=True)


def test_every_pauli_string_matches_qiskit(ansatz):
    pub = ansatz, pauli_basis(3), [0.3, 1.1, -0.7]
    expected = compute_expectations(StatevectorEstimator(), *pub)
    np.testing.assert_allclose(compute_expectations(Estimator(), *pub), expected, atol=1e-12)


def test_projectors_and_final_measurements():
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.measure_all()
    np.testing.assert_allclose(compute_expectations(Estimator(), circuit, ["0+", "01", "1I"]), [1, 0.5, 0], atol=1e-12)


def test_precision_precedence_and_distribution():
    pub = QuantumCircuit(1), "Z", BindingsArray(shape=2000)
    estimator = Estimator(seed=0, default_precision=0.1)
    results = [*estimator.run([pub]).result(), *estimator.run([pub, (*pub, 0.3), (*pub, 0)], precision=0.2).result()]
    for result, precision in zip(results, [0.1, 0.2, 0.3, 0], strict=True):
        assert result.metadata["target_precision"] == precision
        assert (result.data.stds == precision).all()
        assert np.sqrt(np.mean((result.data.evs - 1) ** 2)) == pytest.approx(precision, rel=0.08)


def test_seed_repeats_independent_runs():
    def run_twice(estimator):
        pubs = [(QuantumCircuit(1), ["Z", "Z"], None, 0.1)] * 2
        return np.array([result.data.evs for _ in range(2) for result in estimator.run(pubs).result()])

    estimator = Estimator()
    expectations = run_twice(estimator)
    np.testing.assert_array_equal(expectations, run_twice(Estimator(seed=estimator.seed)))
    assert np.unique(expectations).size == expectations.size
    np.testing.assert_array_equal(run_twice(pickle.loads(pickle.dumps(estimator))), run_twice(estimator))  # noqa: S301


def test_noise_model_matches_aer(ansatz):
    values = [0.3, 1.1, -0.7]
    circuit = ansatz.assign_parameters(values)
    model = create_random_model(np.random.default_rng(0), has_readout_error=False)
    observables = [SparsePauliOp("ZIX"), OBSERVABLES[1], SparsePauliOp("III")]
    state = simulate_density_matrix(circuit, model)
    expected = [state.expectation_value(observable).real for observable in observables]
    np.testing.assert_allclose(
        compute_expectations(Estimator(model), ansatz, observables, values), expected, atol=1e-10
    )


def test_expectation_includes_readout_error(ansatz):
    circuit = ansatz.assign_parameters([0.3, 1.1, -0.7])
    model = create_random_model(np.random.default_rng(1))
    expected = simulate_probabilities(circuit, model) @ SparsePauliOp("IZZ").to_matrix().diagonal().real
    assert compute_expectations(Estimator(model), circuit, "IZZ") == pytest.approx(expected, abs=1e-10)


def test_noise_acts_once_for_each_gate_and_basis_rotation():
    circuit = QuantumCircuit(1)
    circuit.ry(1, 0)
    estimator = Estimator(Noise(depolarising=0.1))
    expected = [0.9 * np.cos(1), 0.81 * np.sin(1), 1]
    np.testing.assert_allclose(compute_expectations(estimator, circuit, ["Z", "X", "I"]), expected)
    assert compute_expectations(estimator, circuit, "I") == pytest.approx(1)


def test_wide_circuit_keeps_physical_qubit_indices():
    circuit = QuantumCircuit(127)
    circuit.h(100)
    circuit.cx(100, 40)
    terms = [("ZZ", [40, 100], 1), ("XXZ", [40, 100, 7], 1), ("ZZX", [40, 100, 7], 1)]
    observables = [SparsePauliOp.from_sparse_list([term], 127) for term in terms]
    model = NoiseModel()
    model.add_quantum_error(depolarizing_error(0.2, 2), "cx", [100, 40])
    model.add_quantum_error(depolarizing_error(0.5, 2), "cx", [1, 0])
    np.testing.assert_allclose(compute_expectations(Estimator(), circuit, observables), [1, 1, 0], atol=1e-12)
    np.testing.assert_allclose(compute_expectations(Estimator(model), circuit, observables), [0.8, 0.8, 0], atol=1e-12)


def test_invalid_input_is_rejected(ansatz):
    with pytest.raises(InputError, match="default_precision"):
        Estimator(default_precision=-1)
    with pytest.raises(InputError, match="precision must be a finite"):
        compute_expectations(Estimator(), ansatz, "ZZZ", [1, 2, 3], np.nan)
    with pytest.raises(InputError, match="parameter_values must be finite"):
        compute_expectations(Estimator(), ansatz, "ZZZ", [1, 2, np.nan])
    with pytest.raises(InputError, match="expectations, and the limit"):
        compute_expectations(Estimator(), QuantumCircuit(1), "Z", BindingsArray(shape=10**10))
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.2, 2), "cz")
    with pytest.raises(InputError, match="touches nothing"):
        compute_expectations(Estimator(model), QuantumCircuit(1), "Z")
