"""Exact definitions of Qiskit operations: circuits with the same unitary, global phase included."""

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ControlFlowOp, Instruction, Operation
from qiskit.circuit.library import HamiltonianGate, PauliEvolutionGate, PermutationGate, RVGate, UnitaryGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, SparseObservable, SparsePauliOp
from qiskit.synthesis import MatrixExponential, QDrift

from qusfc.errors import InputError

BASIS = ("rx", "ry", "rz", "p", "u", "cx", "cz", "swap")
# Synthesised circuits up to this width are compared with the operation's matrix.
_MAX_VERIFIED_QUBITS = 8


def get_definition(operation: Operation, description: str) -> QuantumCircuit:
    """Return a circuit that implements `operation`, or raise an `InputError` that starts with `description`.

    A `PauliEvolutionGate` gives the circuit of its synthesis method: see `is_synthesis_exact`.
    """
    if isinstance(operation, ControlFlowOp):
        raise InputError(f"{description} is control flow, which is not supported: replace it with unitary gates")
    if not isinstance(operation, Instruction) or isinstance(operation, PermutationGate):
        return _synthesize_operation(operation, description)
    if isinstance(operation, HamiltonianGate) and operation.is_parameterized():
        return _diagonalize_evolution(operation)
    if isinstance(operation, RVGate) and operation.is_parameterized():
        raise InputError(f"{description} has no definition with unbound parameters: use a u gate, or bind them")
    try:
        definition = operation.definition
    except (QiskitError, TypeError) as error:
        raise InputError(
            f"{description} cannot be decomposed by Qiskit ({error!s:.80}): bind its parameters, or use standard gates"
        ) from None
    if definition is not None:
        return definition
    if hasattr(operation, "__array__") and not operation.is_parameterized():
        return _build_circuit(UnitaryGate(operation.to_matrix()))
    raise InputError(
        f"{description} has neither a definition nor a matrix: remove it, or replace it with standard gates, "
        'as qiskit.transpile(circuit, basis_gates=["u", "cx"]) does for a library gate'
    )


def is_synthesis_exact(gate: PauliEvolutionGate) -> bool:
    """Return whether the definition of `gate` equals exp(−itH), which is its matrix in Qiskit."""
    if isinstance(gate.synthesis, MatrixExponential):
        return True
    operators = gate.operator if isinstance(gate.operator, list) else [gate.operator]
    terms = [term for operator in operators for term in SparseObservable(operator) if term.coeff]
    if isinstance(gate.synthesis, QDrift):
        return len(terms) == 1
    # The low two bits of a `SparseObservable.BitTerm` are its basis. The high two are set only in projectors.
    codes = np.zeros((len(terms), gate.num_qubits), np.uint8)
    for row, term in zip(codes, terms, strict=True):
        row[np.array(term.indices, int)] = np.array(term.bit_terms, np.uint8)
    return all(_is_commuting_with_all(row, codes[:index]) for index, row in enumerate(codes))


def _is_commuting_with_all(term: np.ndarray, other_terms: np.ndarray) -> bool:
    """Return whether a term's bit codes, [qubits], commute with those of each of `other_terms`, [terms, qubits]."""
    others = other_terms[:, term != 0]
    term = term[term != 0]
    is_same_basis = (others & 3) == (term & 3)
    is_other_basis = (others != 0) & ~is_same_basis
    is_product_zero = (is_same_basis & (others > 3) & (term > 3) & (others != term)).any(axis=1)
    has_projector_conflict = (is_other_basis & ((others > 3) | (term > 3))).any(axis=1)
    anticommutes = is_other_basis.sum(axis=1) % 2 == 1
    return bool((is_product_zero | ~(has_projector_conflict | anticommutes)).all())


def _build_circuit(operation: Operation) -> QuantumCircuit:
    circuit = QuantumCircuit(operation.num_qubits)
    circuit.append(operation, circuit.qubits)
    return circuit


def _synthesize_operation(operation: Operation, description: str) -> QuantumCircuit:
    """Synthesise an operation that has no definition, such as a Clifford or an annotated gate."""
    circuit = _build_circuit(operation)
    try:
        synthesized = transpile(circuit, basis_gates=list(BASIS), optimization_level=0, qubits_initially_zero=False)
    except QiskitError as error:
        raise InputError(
            f"{description} cannot be synthesised ({error.message}): bind its parameters, or use standard gates"
        ) from None
    if circuit.num_qubits > _MAX_VERIFIED_QUBITS:
        return synthesized
    # The transpiler identifies gates by name and reorders modifiers, and either can change the unitary.
    rng = np.random.default_rng(0)
    values = {parameter: rng.uniform(0.1, 0.9) for parameter in circuit.parameters}
    try:
        expected = Operator(circuit.assign_parameters(values))
        actual = Operator(synthesized.assign_parameters(values, strict=False))
    except QiskitError, AttributeError, TypeError, ValueError:
        # Qiskit has no value to compare with: it cannot bind these values, or the operation has no matrix.
        return synthesized
    if np.allclose(actual.data, expected.data, atol=1e-6):
        return synthesized
    if values:
        raise InputError(
            f"{description} is synthesised by Qiskit to a different unitary: build it with annotated=False, "
            "and give no custom gate the name of a library gate"
        )
    return _build_circuit(UnitaryGate(expected))


def _diagonalize_evolution(gate: HamiltonianGate) -> QuantumCircuit:
    """Return exp(−itH) as V exp(−itD) V†, where the diagonal D is a sum of commuting Z strings."""
    hamiltonian, time = gate.params
    eigenvalues, eigenvectors = np.linalg.eigh(hamiltonian)
    diagonal = SparsePauliOp.from_operator(np.diag(eigenvalues), atol=0, rtol=0)
    circuit = _build_circuit(UnitaryGate(eigenvectors.conj().T))
    circuit.append(PauliEvolutionGate(diagonal, time), circuit.qubits)
    circuit.append(UnitaryGate(eigenvectors), circuit.qubits)
    return circuit
