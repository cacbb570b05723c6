"""Evaluates a wide feature map as a tensor product of narrow circuits, if its qubits are not all entangled."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterExpression
from qiskit.quantum_info import SparsePauliOp

from qusfc.backends.contract import Evaluator
from qusfc.backends.execution import ExecutionContext
from qusfc.ir.circuit_parts import find_connected_qubits
from qusfc.ir.lowering import Gate, build_circuit, lower_circuit
from qusfc.noise.aer_model import AerNoise
from qusfc.numerics.gram_matrices import project_to_psd

# Above this width, factors are faster to simulate than the whole circuit.
_MAX_WHOLE_EXACT_QUBITS = 8
_FACTOR_QUBITS = 5


class Factor(NamedTuple):
    """A circuit on some of a feature map's qubits, which no gate connects to the others.

    Attributes:
        qubits: The feature map's index of each of its qubits.
        parameter_indices: The feature map's index of each parameter that it takes.
    """

    circuit: QuantumCircuit
    qubits: list[int]
    parameter_indices: list[int]


class FactorisedMap:
    """A feature map, compiled for one backend. Values have the shape [parameters, rows], as in `Evaluator`.

    A map is split if the backend cannot run it whole, or if splitting gives the same exact values faster. Each factor
    then runs as a circuit of its own, with its own shots.

    Attributes:
        is_adjoint: As in `Evaluator`. It holds for exact native simulation, whose cost is linear in the rows.
    """

    def __init__(
        self,
        circuit: QuantumCircuit,
        parameters: Sequence[Parameter],
        context: ExecutionContext[int | None],
        *,
        method: str = "auto",
        measures_bloch_vectors: bool = False,
    ) -> None:
        backend = context.backend
        # Shots are seeded by the whole circuit, and an Aer noise model's errors depend on the qubit index.
        is_split_exact = context.resolve_shots() is None and not isinstance(backend.noise, AerNoise)
        is_split_faster = is_split_exact and circuit.num_qubits > _MAX_WHOLE_EXACT_QUBITS
        self._qubit_count = circuit.num_qubits
        self._factors = [Factor(circuit, list(range(circuit.num_qubits)), list(range(len(parameters))))]
        if is_split_faster or circuit.num_qubits > backend.max_qubits:
            factors = split_circuit(circuit, parameters)
            if len(factors) > 1:
                self._factors = factors

        self._evaluators: list[Evaluator] = []
        for index, factor in enumerate(self._factors):
            # Equal factors would otherwise draw equal shots. The lowest bit separates `fit` from `predict`.
            factor_context = context.with_seed(backend.seed(context.seed) ^ (index << 1)) if index else context
            factor_parameters = [parameters[parameter_index] for parameter_index in factor.parameter_indices]
            observables = _build_pauli_observables(len(factor.qubits)) if measures_bloch_vectors else []
            evaluator = factor_context.create_evaluator(factor.circuit, factor_parameters, observables, method)
            self._evaluators.append(evaluator)
        self.is_adjoint = self._evaluators[0].is_adjoint

    def compute_fidelities(self, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        """Return |⟨ψ(left)|ψ(right)⟩|² for every pair of rows. Without `right` it is positive semi-definite."""
        return self._project_if_symmetric(self.estimate_fidelities(left, right), right)

    def estimate_fidelities(self, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        """Return the entries of `compute_fidelities` as they were measured."""
        methods = [evaluator.compute_fidelities for evaluator in self._evaluators]
        return self._multiply_factors(methods, left, right)

    def compute_overlaps(self, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        """Return the complex ⟨ψ(left)|ψ(right)⟩ for every pair of rows."""
        methods = [evaluator.compute_overlaps for evaluator in self._evaluators]
        return self._project_if_symmetric(self._multiply_factors(methods, left, right), right)

    def compute_bloch_vectors(self, values: np.ndarray) -> np.ndarray:
        """Return ⟨X⟩, ⟨Y⟩ and ⟨Z⟩ of each qubit, [rows, qubits, 3]. It requires `measures_bloch_vectors`."""
        row_count = values.shape[1]
        vectors = np.empty((row_count, self._qubit_count, 3))
        for factor, evaluator in zip(self._factors, self._evaluators, strict=True):
            expectations = evaluator.compute_expectations(values[factor.parameter_indices])
            vectors[:, factor.qubits] = expectations.T.reshape(row_count, len(factor.qubits), 3)
        return vectors

    def _project_if_symmetric(self, matrix: np.ndarray, right: np.ndarray | None) -> np.ndarray:
        return project_to_psd(matrix) if right is None and not self._evaluators[0].has_states else matrix

    def _multiply_factors(
        self,
        methods: Sequence[Callable[[np.ndarray, np.ndarray | None], np.ndarray]],
        left: np.ndarray,
        right: np.ndarray | None,
    ) -> np.ndarray:
        matrices = (
            compute_matrix(left[factor.parameter_indices], None if right is None else right[factor.parameter_indices])
            for factor, compute_matrix in zip(self._factors, methods, strict=True)
        )
        product = next(matrices)
        for matrix in matrices:
            product *= matrix
        return product


def split_circuit(circuit: QuantumCircuit, parameters: Sequence[Parameter]) -> list[Factor]:
    """Return the factors of `circuit`. Unconnected sets of qubits share one while it has at most 5 qubits.

    Example:
        >>> from qusfc.ml.feature_maps import angle_circuit
        >>> circuit = angle_circuit(7)
        >>> [factor.qubits for factor in split_circuit(circuit, circuit.parameters)]
        [[0, 1, 2, 3, 4], [5, 6]]
    """
    gates = lower_circuit(circuit)
    qubit_groups = _group_qubits(gates, circuit.num_qubits)
    group_indices = {qubit: index for index, qubits in enumerate(qubit_groups) for qubit in qubits}
    local_indices = {qubit: index for qubits in qubit_groups for index, qubit in enumerate(qubits)}
    gate_groups: list[list[Gate]] = [[] for _ in qubit_groups]
    for gate in gates:
        # A global phase has no qubit, and goes to the first factor.
        group_index = group_indices[gate.qubits[0]] if gate.qubits else 0
        gate_groups[group_index].append(gate._replace(qubits=tuple(local_indices[qubit] for qubit in gate.qubits)))

    parameter_indices = {parameter: index for index, parameter in enumerate(parameters)}
    factors = []
    for qubits, factor_gates in zip(qubit_groups, gate_groups, strict=True):
        expressions = [
            angle for gate in factor_gates for angle in gate.angles if isinstance(angle, ParameterExpression)
        ]
        used_indices = {parameter_indices[parameter] for angle in expressions for parameter in angle.parameters}
        # An evaluator needs at least one parameter.
        factors.append(Factor(build_circuit(factor_gates, len(qubits)), qubits, sorted(used_indices) or [0]))
    return factors


def _group_qubits(gates: Sequence[Gate], qubit_count: int) -> list[list[int]]:
    groups: list[list[int]] = []
    for component in find_connected_qubits((gate.qubits for gate in gates), qubit_count):
        if groups and len(groups[-1]) + len(component) <= _FACTOR_QUBITS:
            groups[-1] += component
        else:
            groups.append(component)
    return groups


def _build_pauli_observables(qubit_count: int) -> list[SparsePauliOp]:
    return [
        SparsePauliOp.from_sparse_list([(pauli, [qubit], 1)], qubit_count)
        for qubit in range(qubit_count)
        for pauli in "XYZ"
    ]
