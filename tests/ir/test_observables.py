"""Every observable type of `EstimatorV2` gives Qiskit's own value, or an `InputError` that names a remedy."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import efficient_su2
from qiskit.primitives.containers.observables_array import ObservablesArray
from qiskit.quantum_info import Operator, Pauli, PauliList, SparseObservable, SparsePauliOp, Statevector

from qusfc import InputError
from qusfc.ml import QNN, gradient_variance, load, save

ANSATZ = efficient_su2(2, reps=1)
WEIGHTS = np.random.default_rng(0).uniform(-3, 3, ANSATZ.num_parameters)
COEFFICIENT = Parameter("c")
OBSERVABLES = [
    "XY",
    "+Z",
    "-r",
    "01",
    Pauli("-YZ"),
    SparsePauliOp(["II", "-XZ", "iYY", "XZ"], [0.5, 2, 1j, 0.3]),
    SparsePauliOp(["XZ", "XZ"], [1 + 1j, 1 - 1j]),
    SparseObservable.from_list([("l0", 0.7), ("X1", -2), ("II", 1)]),
    {"ZI": 0.5, "1+": -1.5},
    {Pauli("-XY"): 2.0, "IZ": 1},
    ["ZZ", {"XI": 2.0}, Pauli("YI")],
    PauliList(["ZZ", "-XI"]),
    np.array(["ZZ", "0X"]),
    ObservablesArray(["ZZ", "1Y"]),
    ObservablesArray("XZ"),
]


def build_network(observable, backend="native"):
    return QNN(QuantumCircuit(2), ANSATZ, observable, backend=backend)


def compute_expected_values(observable, weights):
    """Return the expectations of `EstimatorV2`'s parse of `observable`. `StatevectorEstimator` misreads projectors."""
    state = Statevector(ANSATZ.assign_parameters(weights))
    operators = ObservablesArray.coerce(observable).sparse_observables_array()
    values = [
        state.expectation_value(SparsePauliOp.from_sparse_observable(operator)).real for operator in operators.flat
    ]
    return np.reshape(values, operators.shape)


@pytest.mark.parametrize("observable", OBSERVABLES)
def test_observables_equal_qiskit_estimator(observable, tmp_path):
    expected = compute_expected_values(observable, WEIGHTS)
    shift = np.pi / 2 * np.eye(len(WEIGHTS))[1]
    derivative = (
        compute_expected_values(observable, WEIGHTS + shift) - compute_expected_values(observable, WEIGHTS - shift)
    ) / 2
    save(build_network(observable), tmp_path / "network.json")
    for network in (build_network(observable), build_network(observable, "aer"), load(tmp_path / "network.json")):
        expectations, jacobian = network.expectation_and_jacobian([[]], WEIGHTS)
        np.testing.assert_allclose(expectations[0], expected, atol=1e-10, strict=True)
        np.testing.assert_allclose(jacobian[0, ..., 1], derivative, atol=1e-10)


@pytest.mark.parametrize(
    ("observable", "factor"),
    [("-ZX", -1), (SparsePauliOp(["ZX"], np.array([COEFFICIENT])).assign_parameters([0.5]), 0.5)],
)
def test_signed_label_and_bound_coefficient_scale_the_expectation(observable, factor):
    assert build_network(observable).expectation([[]], WEIGHTS)[0] == pytest.approx(
        factor * compute_expected_values("ZX", WEIGHTS)
    )


@pytest.mark.parametrize(
    ("observable", "message"),
    [
        (SparsePauliOp("ZZ", 0.4 + 0.6j), "not Hermitian"),
        (SparsePauliOp("ZZ", 1e-12j), "not Hermitian"),
        (Pauli("iZZ"), "not Hermitian"),
        ("-iZZ", "not Hermitian"),
        (SparseObservable.from_list([("0Z", 1j)]), "not Hermitian"),
        ({"ZZ": 1j}, "Non-Hermitian"),
        (SparsePauliOp(["ZZ"], np.array([COEFFICIENT])), "assign_parameters"),
        ({"ZZ": COEFFICIENT}, "real numbers"),
        (SparsePauliOp("ZZ", np.nan), "not finite"),
        ({"ZZ": np.nan}, "not finite"),
        ({}, "invalid"),
        ("", "invalid|as many qubits"),
        ([["ZZ"], ["XX"]], "flat list"),
        (Operator(np.eye(4)), "from_operator"),
    ],
)
def test_invalid_observables_raise_input_error(observable, message):
    with pytest.raises(InputError, match=message):
        build_network(observable)
    with pytest.raises(InputError, match=message):
        gradient_variance(ANSATZ, observables={"invalid": lambda _: observable}, samples=10, seed=0)


def test_projector_expansion_is_limited():
    with pytest.raises(InputError, match="fewer qubits"):
        QNN(QuantumCircuit(20), QuantumCircuit(20), "0" * 20)
