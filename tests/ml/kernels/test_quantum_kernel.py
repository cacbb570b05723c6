"""The public interface of `QuantumKernel`."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import Statevector
from sklearn.base import clone
from sklearn.svm import SVC

from qusfc import InputError
from qusfc.ml import QuantumKernel, load, save

X = np.random.default_rng(0).uniform(0, 2, (12, 2))


def test_column_order_matches_feature_map_parameters():
    z = Parameter("z")  # applied first, but sorted last
    circuit = QuantumCircuit(2, global_phase=z)
    circuit.ry(z, 0)
    circuit.crx(2 * Parameter("a"), 0, 1)
    states = np.array([Statevector(circuit.assign_parameters(row)) for row in X])
    kernel = QuantumKernel(circuit)
    overlaps = states.conj() @ states.T
    np.testing.assert_allclose(kernel(X), abs(overlaps) ** 2, rtol=0, atol=1e-10)
    np.testing.assert_allclose(kernel(X[:5].tolist(), X), abs(overlaps[:5]) ** 2, rtol=0, atol=1e-10)
    np.testing.assert_allclose(kernel.overlaps(X[:5], X), overlaps[:5], rtol=0, atol=1e-10)


@pytest.mark.parametrize("method", ["compute-uncompute", "hadamard"])
def test_sampled_matrix_is_real_symmetric_and_positive_semi_definite(method):
    gram = QuantumKernel(zz_feature_map(2), method=method, shots=8, seed=1)(X, X)
    assert gram.dtype == float
    assert (gram == gram.T).all()
    assert (gram.diagonal() == 1).all()
    assert np.linalg.eigvalsh(gram).min() > -1e-12


def test_hadamard_fidelity_estimate_is_unbiased():
    kernel = QuantumKernel(zz_feature_map(2), method="hadamard", shots=100, seed=1)
    pairs = np.random.default_rng(1).uniform(0, 2, (2, 200, 2))
    exact = QuantumKernel(zz_feature_map(2))(*pairs)
    # Without correction, the bias is 0.015. The mean's standard error is near 0.001.
    assert abs((kernel(*pairs) - exact)[abs(exact - 0.5) < 0.15].mean()) < 0.006


def test_compiled_kernel_supports_clone_pickle_save_and_set_params(tmp_path):
    kernel = QuantumKernel(zz_feature_map(2), shots=50, seed=1)
    unused_size = len(pickle.dumps(kernel))
    first_matrix = kernel(X)
    save(kernel, tmp_path / "kernel.json")
    for copy in (clone(kernel), deepcopy(kernel), load(tmp_path / "kernel.json")):
        assert (copy(X) == first_matrix).all()
    assert len(pickle.dumps(kernel)) == unused_size
    assert (kernel(X) != first_matrix).any()
    assert (kernel.set_params(shots=None)(X) == QuantumKernel(zz_feature_map(2))(X)).all()


def test_kernel_uses_gates_appended_after_its_first_call():
    circuit = zz_feature_map(2)
    kernel = QuantumKernel(circuit)
    kernel(X)
    circuit.ry(circuit.parameters[0], 1)
    np.testing.assert_allclose(kernel(X), QuantumKernel(circuit)(X), atol=1e-12)


def test_svc_accepts_quantum_kernel_as_a_callable():
    kernel = QuantumKernel(zz_feature_map(2))
    labels = X[:, 0] > 1
    expected = SVC(kernel="precomputed").fit(kernel(X), labels).decision_function(kernel(X[:4], X))
    np.testing.assert_allclose(SVC(kernel=kernel).fit(X, labels).decision_function(X[:4]), expected)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[0, np.nan]], "NaN"),
        ([[0, 1, 2]], r"\[rows, 2\]"),
        ([0, 1], r"\[rows, 2\]"),
        ([["a", "b"]], "numbers"),
        (np.ones((2, 2), complex), "real"),
        (np.zeros((16_385, 2)), "limit"),
    ],
)
def test_invalid_rows_are_rejected(rows, message):
    with pytest.raises(InputError, match=message):
        QuantumKernel(zz_feature_map(2))(rows)


@pytest.mark.parametrize(("feature_map", "message"), [("zz", "QuantumCircuit"), (QuantumCircuit(2), "no parameters")])
def test_feature_map_must_be_a_parametrised_circuit(feature_map, message):
    with pytest.raises(InputError, match=message):
        QuantumKernel(feature_map)(X)
