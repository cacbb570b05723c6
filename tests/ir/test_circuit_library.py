"""Every export of Qiskit's circuit library gives Qiskit's own value, or an `InputError` that names a remedy."""

import numpy as np
import pytest
from circuit_library import (
    COMMUTING,
    EXPORTS,
    MODIFIERS,
    NON_COMMUTING,
    A,
    B,
    build_circuit,
    build_export,
    build_ry,
)
from qiskit import QuantumCircuit
from qiskit.circuit import AnnotatedOperation, Gate, InverseModifier, Parameter, PowerModifier, library
from qiskit.quantum_info import SparseObservable, SparsePauliOp, Statevector, random_clifford
from qiskit.synthesis import MatrixExponential, QDrift

from qusfc import InputError
from qusfc.ml import QNN, QuantumKernel

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

REJECTED_EXPORTS = {
    "Initialize": r"reset \(in initialize\).*StatePreparation",
    "Measure": "measure.*move it to the end",
    "PauliProductMeasurement": "pauli_product_measurement.*remove it",
    "Reset": "reset.*use a new qubit",
    "WeightedSumGate": "WeightedSum.*transpile",
}
ACCEPTED_EXPORTS = [name for name in EXPORTS if name not in REJECTED_EXPORTS]
DIFFERENCE_STEP = 1e-5


class MatrixGate(Gate):
    """A user-defined gate with a matrix and no definition."""

    def __init__(self):
        super().__init__("matrix", 1, [])

    def __array__(self, dtype=None, copy=None):
        return np.array([[0.6j, 0.8], [0.8, 0.6j]], dtype)


def embed_operations(operations):
    """Return a circuit that applies each operation to a generic state that depends on a parameter."""
    qubit_count = max(operation.num_qubits for operation in operations)
    clbit_count = max(operation.num_clbits for operation in operations)
    circuit = QuantumCircuit(qubit_count, clbit_count)
    for operation in operations:
        for qubit in range(operation.num_qubits):
            circuit.u(1 + qubit / 3, 0.4, qubit + 0.2, qubit)
        circuit.compose(operation, range(operation.num_qubits), range(operation.num_clbits), inplace=True)
    circuit.ry(Parameter("last"), 0)
    return circuit


def compute_states(circuit, rows):
    return np.array([Statevector(circuit.assign_parameters(row)).data for row in rows])


def assert_equal_to_qiskit(circuit, backends=("native", "aer")):
    """Compare expectations, a directional derivative, fidelities and complex overlaps with `Statevector`."""
    rng = np.random.default_rng(0)
    *rows, direction = rng.uniform(-4, 4, (3, circuit.num_parameters))
    states = compute_states(
        circuit, [*rows, rows[0] + DIFFERENCE_STEP * direction, rows[0] - DIFFERENCE_STEP * direction]
    )
    qubit_count = circuit.num_qubits
    observable = SparsePauliOp.from_sparse_list([("XYZ"[k % 3], [k], k + 1) for k in range(qubit_count)], qubit_count)
    expectations = [Statevector(state).expectation_value(observable).real for state in states]
    derivative = (expectations[2] - expectations[3]) / (2 * DIFFERENCE_STEP)
    overlap = np.vdot(states[0], states[1])
    for backend in backends:
        network = QNN.from_circuit(circuit, [], observable, backend=backend)
        expectation, jacobian = network.expectation_and_jacobian([[]], rows[0])
        assert expectation[0] == pytest.approx(expectations[0], abs=1e-8)
        assert jacobian[0] @ direction == pytest.approx(derivative, abs=1e-4)
        kernel = QuantumKernel(circuit, backend=backend)
        assert kernel(rows[:1], rows[1:])[0, 0] == pytest.approx(abs(overlap) ** 2, abs=1e-8)
        assert kernel.overlaps(rows[:1], rows[1:])[0, 0] == pytest.approx(overlap, abs=1e-8)


# Several exports share a circuit, since preparing a backend takes longer than running it.
@pytest.mark.parametrize("names", [ACCEPTED_EXPORTS[start::24] for start in range(24)], ids="-".join)
def test_library_exports_equal_qiskit(names):
    operations = []
    for index, name in enumerate(names):
        circuit = build_circuit(build_export(name))
        # Two parameters keep the rows short, and different exports may use one name for different parameters.
        operations.append(circuit.assign_parameters([(A, B)[k % 2] + index for k in range(circuit.num_parameters)]))
    assert_equal_to_qiskit(embed_operations(operations))


@pytest.mark.parametrize(("name", "message"), REJECTED_EXPORTS.items())
@pytest.mark.parametrize("backend", ["native", "aer"])
def test_unsupported_exports_raise_input_error(name, message, backend):
    with pytest.raises(InputError, match=message):
        QNN.from_circuit(embed_operations([build_export(name)]), [], backend=backend)


@pytest.mark.parametrize("modifier", MODIFIERS)
def test_modified_gates_equal_qiskit(modifier):
    angle = 4.1 if modifier in ("square", "square root", "annotated root") else A
    gates = [
        library.UGate(angle, 0.3, 2 * angle),
        library.GlobalPhaseGate(angle),
        library.PauliEvolutionGate(COMMUTING, angle),
        library.StatePreparation([0.6, 0.8j]),
        library.SXGate(),
        build_ry(angle).to_gate(),
    ]
    circuit = embed_operations([build_circuit(MODIFIERS[modifier](gate)) for gate in gates])
    assert_equal_to_qiskit(circuit, ["native", "aer"] if "inverse" in modifier else ["native"])


@pytest.mark.parametrize(
    "operation",
    [
        MatrixGate(),
        random_clifford(2, seed=1),
        library.CUGate(A, B, A * B, 2 * A, ctrl_state=0),
        library.PauliEvolutionGate(SparsePauliOp(["XX", "YY", "ZZ", "ZI"], [1, 2, 3, 0]), A),
        library.PauliEvolutionGate(SparseObservable.from_list([("0X", 1), ("1Z", 2), ("ZI", 3)]), A),
        library.PauliEvolutionGate(NON_COMMUTING, A, synthesis=MatrixExponential()),
        AnnotatedOperation(library.XGate(), [PowerModifier(0.5), InverseModifier()]),
        AnnotatedOperation(library.RXGate(4.0), [PowerModifier(2), PowerModifier(0.5)]),
        AnnotatedOperation(library.XGate(), [InverseModifier(), PowerModifier(0.5)]),
        QuantumCircuit(1, name="x").compose(library.HGate()).to_gate().control(1, annotated=True),
        library.RYGate(A).control(1, ctrl_state=0, annotated=True).control(2, ctrl_state=1),
    ],
)
def test_other_operations_equal_qiskit(operation):
    assert_equal_to_qiskit(embed_operations([build_circuit(operation)]), ["native"])


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (library.PauliEvolutionGate(NON_COMMUTING, A), "PauliEvolution.*decompose"),
        (library.PauliEvolutionGate([SparsePauliOp("X"), SparsePauliOp("Z")], 0.7), "decompose"),
        (library.PauliEvolutionGate(NON_COMMUTING, A).control(), "decompose"),
        (library.PauliEvolutionGate(SparseObservable.from_list([("00", 1), ("XX", 1)]), A), "decompose"),
        (library.PauliEvolutionGate(COMMUTING, A, synthesis=QDrift(seed=1)), "decompose"),
        (build_circuit(library.PauliEvolutionGate(NON_COMMUTING, A)).to_gate().inverse(annotated=True), "decompose"),
        (library.PauliEvolutionGate(SparsePauliOp("X"), A, synthesis=QDrift(seed=1)), "bind its parameters"),
        (AnnotatedOperation(AnnotatedOperation(library.RXGate(A), []), InverseModifier()), "list of modifiers"),
        (library.RVGate(A, B, 0.3), "rv.*use a u gate"),
        (AnnotatedOperation(library.RXGate(A), PowerModifier(0.5)), "annotated.*bind its parameters"),
    ],
)
def test_operations_without_exact_definition_raise_input_error(operation, message):
    with pytest.raises(InputError, match=message):
        QNN.from_circuit(embed_operations([build_circuit(operation)]), [])


def test_both_remedies_for_non_commuting_evolution_work():
    rows = [[0.2], [1.4]]
    circuit = build_circuit(library.PauliEvolutionGate(NON_COMMUTING, A, synthesis=MatrixExponential()))
    assert QuantumKernel(circuit, method="exact")(rows)[0, 1] == pytest.approx(0.3908, abs=1e-4)
    circuit = build_circuit(library.PauliEvolutionGate(NON_COMMUTING, A)).decompose()
    assert QuantumKernel(circuit, method="exact")(rows)[0, 1] == pytest.approx(0.0061, abs=1e-4)


def test_initialize_on_unused_qubits_equals_qiskit():
    circuit = QuantumCircuit(2)
    circuit.ry(A, 0)
    circuit.initialize([0.6, 0.8j], 1)
    circuit.crx(B, 1, 0)
    assert_equal_to_qiskit(circuit)


@pytest.mark.parametrize("options", [{}, {"backend": "aer"}, {"shots": 50, "seed": 1}])
def test_final_measurements_are_dropped(options):
    feature_map = library.zz_feature_map(2)
    ansatz = library.real_amplitudes(2, reps=1)
    measured_map = feature_map.measure_all(inplace=False)
    measured_ansatz = ansatz.measure_all(inplace=False)
    rows = np.array([[0.2, 0.9], [1.3, 0.4]])
    expected = QNN(feature_map, ansatz, **options).jacobian(rows, np.arange(4))
    assert np.array_equal(QNN(measured_map, measured_ansatz, **options).jacobian(rows, np.arange(4)), expected)
    assert np.array_equal(QuantumKernel(measured_map, **options)(rows), QuantumKernel(feature_map, **options)(rows))
    assert measured_map.count_ops()["measure"] == 2


def test_measurement_that_controls_a_gate_is_not_dropped():
    circuit = QuantumCircuit(2, 1)
    circuit.ry(A, 0)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.x(1)
    with pytest.raises(InputError, match="measure"):
        QuantumKernel(circuit)([[0.3]])
