"""Hashable keys that are equal only for circuits, or observables, of equal content. They are never stored."""

from collections.abc import Hashable, Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import (
    Barrier,
    CircuitInstruction,
    Delay,
    Instruction,
    Measure,
    Parameter,
    ParameterExpression,
    Reset,
)
from qiskit.circuit.library import PauliEvolutionGate, UnitaryGate
from qiskit.quantum_info import SparseObservable

from qusfc.errors import InputError
from qusfc.ir.definitions import get_definition, is_synthesis_exact


def index_distinct_circuits(circuits: Sequence[QuantumCircuit]) -> tuple[list[Hashable], list[int]]:
    """Return the distinct keys of `circuits`, and each circuit's index in that list.

    A circuit that is listed several times is read once. Its identity is not used beyond this call, since the caller
    may modify it afterwards.
    """
    index_by_key: dict[Hashable, int] = {}
    index_by_identity: dict[int, int] = {}
    for circuit in circuits:
        if id(circuit) not in index_by_identity:
            index_by_identity[id(circuit)] = index_by_key.setdefault(_compute_circuit_key(circuit), len(index_by_key))
    return list(index_by_key), [index_by_identity[id(circuit)] for circuit in circuits]


def compute_observable_key(observable: SparseObservable) -> Hashable:
    """Return the key of `observable`."""
    arrays = observable.coeffs, observable.bit_terms, observable.indices, observable.boundaries
    return tuple(array[:].tobytes() for array in arrays)


def _compute_circuit_key(circuit: QuantumCircuit) -> Hashable:
    """Parameters are identified by name, as in a PUB. The circuit's name and metadata are ignored."""
    bit_indices = {bit: index for bits in (circuit.qubits, circuit.clbits) for index, bit in enumerate(bits)}
    registers = tuple((register.name, *(bit_indices[bit] for bit in register)) for register in circuit.cregs)
    instructions = tuple(
        (_compute_operation_key(item), *[bit_indices[bit] for bit in item.qubits + item.clbits])
        for item in circuit.data
    )
    return circuit.num_qubits, registers, _compute_argument_key(circuit.global_phase), instructions


def _compute_operation_key(item: CircuitInstruction) -> Hashable:
    """Return a new `object`, which equals no other key, if the operation's content cannot be compared."""
    if item.is_standard_gate():
        return item.name, item.label, *map(_compute_argument_key, item.params)
    operation = item.operation
    operation_type: type = type(operation)
    # `item.params` omits the matrix of a `UnitaryGate`.
    arguments = operation.params if isinstance(operation, Instruction) else item.params
    key = item.name, item.label, *map(_compute_argument_key, arguments)
    if isinstance(operation, Delay):
        return Delay, key, operation.unit
    if isinstance(operation, Barrier | Measure | Reset | UnitaryGate):
        return operation_type, key
    if isinstance(operation, PauliEvolutionGate) and not is_synthesis_exact(operation):
        return object()
    try:
        definition = get_definition(operation, item.name)
    except InputError:
        return object()
    return operation_type, key, _compute_circuit_key(definition)


def _compute_argument_key(argument: object) -> Hashable:
    if isinstance(argument, Parameter):
        return Parameter, argument.name
    if isinstance(argument, int | float | complex | str | None):
        return argument
    if isinstance(argument, ParameterExpression):
        # Qiskit's `==` on expressions has a tolerance, and its text omits parentheses. `Tape` reads these steps too.
        steps = [(str(step.op), *map(_compute_argument_key, (step.lhs, step.rhs))) for step in argument._qpy_replay]
        return str(argument), *steps
    if isinstance(argument, np.ndarray):
        return argument.shape, argument.dtype, argument.tobytes()
    return object()
