"""Each kind of `Encoding` prepares the documented states."""

from functools import reduce

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import z_feature_map, zz_feature_map
from qiskit.quantum_info import Statevector
from sklearn.utils.estimator_checks import check_estimator

from qusfc.errors import InputError
from qusfc.ml import Encoding

KINDS = ["basis", "amplitude", "angle", "dense", "zz"]


def sample_normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def compute_statevectors(circuit, values):
    return np.array([Statevector(circuit.assign_parameters(row)).data for row in values])


def fit_and_encode(encoding, X):
    return compute_statevectors(encoding.fit(X).circuit_, encoding.transform(X))


def test_basis_encoding_prepares_computational_basis_states():
    for rescale in (False, True):
        states = fit_and_encode(Encoding("basis", rescale=rescale), [[1, 1, 0], [0, 0, 1], [1, 0, 0]])
        assert states == pytest.approx(np.eye(8)[[3, 4, 1]])


@pytest.mark.parametrize("column_count", [1, 2, 3, 8, 13, 32])
def test_amplitude_encoding_preserves_signs_and_pads_with_zeros(column_count):
    X = np.vstack([sample_normal(3, column_count), -np.eye(column_count)[-1]])
    states = fit_and_encode(Encoding("amplitude", rescale=False), X * 1e300)
    assert states.shape[1] < 2 * column_count + 1
    assert states[:, :column_count] == pytest.approx(X / np.linalg.norm(X, axis=1, keepdims=True), abs=1e-12)


def test_rescaled_amplitude_encoding_distinguishes_norm_and_sign():
    states = fit_and_encode(Encoding("amplitude"), np.outer([0, 1, -1, 2, -2], [1, 2, 3, 4]))
    assert states[0] == pytest.approx(np.eye(8)[0])
    assert abs(np.triu(states @ states.T, 1)).max() < 0.99


def test_angle_and_dense_encodings_prepare_product_states():
    X = sample_normal(1, 4)
    row = X[0]
    angle_qubit_states = [[np.cos(x / 2), np.sin(x / 2)] for x in row]
    assert fit_and_encode(Encoding(rescale=False), X)[0] == pytest.approx(reduce(np.kron, angle_qubit_states[::-1]))
    dense_qubit_states = [
        [np.cos(np.pi / 4 + a / 2) / np.exp(0.5j * b), np.sin(np.pi / 4 + a / 2) * np.exp(0.5j * b)]
        for a, b in row.reshape(2, 2)
    ]
    assert fit_and_encode(Encoding("dense", rescale=False), X)[0] == pytest.approx(np.kron(*dense_qubit_states[::-1]))


@pytest.mark.parametrize("column_count", [1, 2, 4])
def test_zz_encoding_matches_qiskit_feature_map(column_count):
    X = sample_normal(2, column_count)
    reference = zz_feature_map(column_count) if column_count > 1 else z_feature_map(1)
    assert fit_and_encode(Encoding("zz", rescale=False), X) == pytest.approx(
        compute_statevectors(reference, X), abs=1e-10
    )


def test_custom_circuit_takes_columns_in_parameter_order():
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("b"), 0)
    circuit.ry(Parameter("a"), 1)
    assert fit_and_encode(Encoding(circuit, rescale=False), [[np.pi, 0]])[0] == pytest.approx([0, 0, 1, 0])
    assert Encoding(circuit).fit_transform(sample_normal(9, 7)).shape == (9, 2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "X", [sample_normal(20, 500), sample_normal(2, 70), sample_normal(5, 1), np.full((3, 70), 0.1)], ids=np.shape
)
def test_encoding_is_scale_invariant_and_bounds_its_qubit_count(kind, X):
    encoding = Encoding(kind)
    values = encoding.fit_transform(X)
    assert encoding.circuit_.num_qubits <= 8
    assert values.shape == (len(X), encoding.circuit_.num_parameters)
    assert np.isfinite(values).all()
    if len(X) > 2:
        assert np.cos(Encoding(kind).fit_transform(X * 2.0**700)) == pytest.approx(np.cos(values))


def test_outlier_angles_do_not_wrap_around():
    angles = Encoding().fit(sample_normal(50, 1) / 100).transform([[-1e308], [-0.01], [0], [0.01], [1e308]])[:, 0]
    assert (np.diff(angles) > 0).all()
    assert abs(angles).max() < np.pi


@pytest.mark.parametrize(
    ("encoding", "X", "message"),
    [
        (Encoding("phase"), [[1]], "unknown encoding"),
        (Encoding(qubits=0), [[1]], "qubits"),
        (Encoding("amplitude", 30), [[1]], "at most 10"),
        (Encoding(bandwidth=0), [[1]], "bandwidth"),
        (Encoding(QuantumCircuit(1)), [[1]], "needs parameters"),
        (Encoding(zz_feature_map(2), 3), [[1]], "circuit has 2"),
        (Encoding(qubits=2, rescale=False), [[1]], "do not fit"),
        (Encoding("basis", rescale=False), [[2]], "0 and 1"),
        (Encoding("amplitude", rescale=False), [[1, 0], [0, 0]], "row 1 is all zeros"),
        (Encoding(), [["red"]], "ColumnEncoder"),
        (Encoding(), [[np.nan]], "NaN"),
    ],
)
def test_invalid_input_raises_a_descriptive_error(encoding, X, message):
    with pytest.raises(InputError, match=message):
        encoding.fit_transform(X)


def test_encoding_passes_sklearn_checks():
    check_estimator(Encoding(), on_skip=None)
