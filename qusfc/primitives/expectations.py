"""Exact expectations of observables, on the statevector or the density-matrix simulator."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import PauliList, SparsePauliOp

from qusfc.backends.native.density_matrix.causal_cones import select_causal_gates
from qusfc.backends.native.density_matrix.expectations import NoisyExpectations
from qusfc.backends.native.statevector.expectations import ExpectationEvaluator
from qusfc.ir.lowering import lower_circuit
from qusfc.noise.description import Noise
from qusfc.noise.resolution import ResolvedNoise
from qusfc.primitives.lowering import build_compact_circuit, check_active_qubits, lower_noisy_circuit
from qusfc.primitives.measurements import split_measurements

# Maps parameter values, [parameters, rows], to expectations, [observables, rows].
type _ExpectationFunction = Callable[[np.ndarray], np.ndarray]


class CompiledExpectations:
    """A circuit and its observables, compiled. Final measurements are ignored.

    Attributes:
        parameter_names: The order of a row's values.
        compute_expectations: Maps values, [parameters, rows], to expectations, [observables, rows].
    """

    def __init__(self, circuit: QuantumCircuit, observables: Sequence[SparsePauliOp], noise: ResolvedNoise) -> None:
        body, _ = split_measurements(circuit)
        self.parameter_names = [parameter.name for parameter in circuit.parameters]
        if noise:
            self.compute_expectations = _compile_noisy(body, circuit.parameters, observables, noise)
        else:
            self.compute_expectations = _compile_noiseless(body, circuit.parameters, observables)


def _compile_noiseless(
    circuit: QuantumCircuit, parameters: Sequence[Parameter], observables: Sequence[SparsePauliOp]
) -> _ExpectationFunction:
    supports = [(observable.paulis.x | observable.paulis.z).any(axis=0) for observable in observables]
    is_observed = np.any(supports, axis=0)
    gates = select_causal_gates(lower_circuit(circuit), np.flatnonzero(is_observed).tolist())
    # The simulator requires at least one qubit.
    active_qubits = sorted({qubit for gate in gates for qubit in gate.qubits}) or [0]
    check_active_qubits(active_qubits, Noise())
    compact_observables = [_restrict_observable(observable, active_qubits) for observable in observables]
    compact_circuit = build_compact_circuit(gates, active_qubits)
    return ExpectationEvaluator(compact_circuit, list(parameters), compact_observables).compute_expectations


def _restrict_observable(observable: SparsePauliOp, qubits: list[int]) -> SparsePauliOp:
    """Return `observable` on `qubits` alone. The others are in |0⟩, where ⟨Z⟩ = 1 and ⟨X⟩ = ⟨Y⟩ = 0."""
    paulis = observable.paulis
    is_zero = np.delete(paulis.x, qubits, axis=1).any(axis=1)
    compact_paulis = PauliList.from_symplectic(paulis.z[:, qubits], paulis.x[:, qubits])
    return SparsePauliOp(compact_paulis, np.where(is_zero, 0, observable.coeffs))


def _compile_noisy(
    circuit: QuantumCircuit, parameters: Sequence[Parameter], observables: Sequence[SparsePauliOp], noise: ResolvedNoise
) -> _ExpectationFunction:
    unitary = lower_noisy_circuit(circuit, parameters, noise)
    # A `Noise` also acts on basis rotations. Observables share a simulation only if they rotate the same qubits, so
    # that none depends on the others.
    indices_by_rotation = defaultdict(list)
    for index, observable in enumerate(observables):
        rotated_qubits = observable.paulis.x.any(axis=0).tobytes() if isinstance(noise, Noise) else b""
        indices_by_rotation[rotated_qubits].append(index)
    groups = [
        (indices, NoisyExpectations(unitary, [observables[index] for index in indices], noise))
        for indices in indices_by_rotation.values()
    ]

    def compute_expectations(values: np.ndarray) -> np.ndarray:
        expectations = np.empty((len(observables), values.shape[1]))
        for indices, simulator in groups:
            expectations[indices], _ = simulator.compute_gradient(values, first=len(values))
        return expectations

    return compute_expectations
