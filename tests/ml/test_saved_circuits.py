"""A model that `save` accepts loads with the same predictions, whatever circuits and observables it holds."""

import numpy as np
import pytest
from circuit_library import COMMUTING, NON_COMMUTING, A, B, build_circuit, build_ry
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector, library
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparseObservable, SparsePauliOp, random_clifford
from qiskit.synthesis import MatrixExponential

from qusfc import InputError
from qusfc.ml import QNN, KernelClassifier, KernelRegressor, QNNClassifier, QNNRegressor, QuantumKernel, load, save

X = np.random.default_rng(0).uniform(0, 1, (12, 2))
LABELS = (X[:, 0] > 0.5).astype(int)
VECTOR = ParameterVector("v", 12)
ANNOTATED_GATE = library.RYGate(A).control(2, annotated=True)


def build_feature_map(operation):
    circuit = QuantumCircuit(3)
    circuit.ry(B, range(3))
    circuit.append(operation, range(operation.num_qubits))
    circuit.rx(A * B, range(3))
    return circuit


def save_and_load(model, directory):
    save(model, directory / "model.json")
    return load(directory / "model.json")


@pytest.mark.parametrize(
    "operation",
    [
        ANNOTATED_GATE,
        build_circuit(ANNOTATED_GATE).to_gate(),
        build_ry(A).to_gate().control(1, ctrl_state=0, annotated=False),
        library.MCMTGate(library.RYGate(A), 2, 1),
        library.PauliEvolutionGate(COMMUTING, A),
        library.PauliEvolutionGate(SparseObservable("0+"), A),
        library.PauliEvolutionGate(NON_COMMUTING, A, synthesis=MatrixExponential()),
        library.HamiltonianGate(NON_COMMUTING.to_matrix(), A),
        library.StatePreparation([0.6, 0.8j], inverse=True),
        library.PhaseOracleGate("a & ~b"),
        library.UGate(VECTOR[11], VECTOR[2], A),
        random_clifford(2, seed=1),
    ],
    ids=lambda operation: operation.name,
)
def test_loaded_network_and_kernel_give_the_same_values(operation, tmp_path):
    circuit = build_feature_map(operation)
    network = QNN.from_circuit(circuit, [B, A], ["XYZ", "ZIX"], shots=100, seed=1)
    weights = np.arange(network.weight_count) + 0.5
    assert np.array_equal(save_and_load(network, tmp_path).expectation(X, weights), network.expectation(X, weights))
    kernel = QuantumKernel(circuit)
    rows = np.random.default_rng(1).normal(size=(3, circuit.num_parameters))
    np.testing.assert_allclose(save_and_load(kernel, tmp_path).overlaps(rows), kernel.overlaps(rows), atol=1e-12)


@pytest.mark.parametrize("estimator_class", [QNNClassifier, QNNRegressor, KernelClassifier, KernelRegressor])
def test_estimator_with_annotated_gate_and_final_measurements_fits_and_loads(estimator_class, tmp_path):
    def fit_estimator(is_measured):
        circuits = [build_feature_map(ANNOTATED_GATE), real_amplitudes(3, reps=1)]
        if is_measured:
            circuits = [circuit.measure_all(inplace=False) for circuit in circuits]
        if estimator_class in (QNNClassifier, QNNRegressor):
            return estimator_class(*circuits, uploads=2, steps=2, random_state=0).fit(X, LABELS)
        return estimator_class(circuits[0], random_state=0).fit(X, LABELS)

    model = fit_estimator(is_measured=True)
    expected = fit_estimator(is_measured=False).predict(X)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-12)
    np.testing.assert_allclose(save_and_load(model, tmp_path).predict(X), expected, atol=1e-12)


def test_network_is_saved_as_constructed_if_its_arguments_change_later(tmp_path):
    ansatz = real_amplitudes(2, reps=1)
    network = QNN(zz_feature_map(2), ansatz, SparsePauliOp("XI", 2))
    ansatz.h(1)
    expected = network.expectation(X, np.ones(4))
    np.testing.assert_allclose(save_and_load(network, tmp_path).expectation(X, np.ones(4)), expected, atol=1e-12)


def test_unusable_circuit_raises_before_the_file_is_modified(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("previous")
    with pytest.raises(InputError, match="decompose"):
        save(QuantumKernel(build_circuit(library.PauliEvolutionGate(NON_COMMUTING, A))), path)
    assert path.read_text() == "previous"
