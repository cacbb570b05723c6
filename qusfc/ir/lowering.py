"""Lowering of any unitary circuit to a list of basis gates."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from qiskit import QuantumCircuit
from qiskit.circuit import AnnotatedOperation, Barrier, CircuitInstruction, Clbit, Measure, Operation, Qubit, Reset
from qiskit.circuit.library import PauliEvolutionGate, get_standard_gate_name_mapping

from qusfc.errors import InputError
from qusfc.ir.channels import CHANNEL_NAME, Channel
from qusfc.ir.definitions import BASIS, get_definition, is_synthesis_exact

MAX_GATES = 10**6
_NO_OP_NAMES = ("barrier", "delay", "id")


class InexactEvolutionError(InputError):
    """The definition of a `PauliEvolutionGate` only approximates its matrix."""


class Gate(NamedTuple):
    """A gate of `BASIS`, or a ``"global_phase"``. Its angles are numbers, expressions or `ParameterRef`s."""

    name: str
    qubits: tuple[int, ...]
    angles: Sequence[Any]


def lower_circuit(circuit: QuantumCircuit, *, allow_product_formulas: bool = False) -> list[Gate]:
    """Return gates that prepare the same state as `circuit` from |0…0⟩, global phase included.

    Final measurements are dropped, and so are resets of qubits that no gate has acted on. Any other instruction that
    is not unitary raises an `InputError` that names it.

    Args:
        allow_product_formulas: Accept the definition of an evolution gate even if it is an approximation.

    Example:
        >>> circuit = QuantumCircuit(2)
        >>> _ = circuit.rzz(0.5, 1, 0)
        >>> [(gate.name, gate.qubits) for gate in lower_circuit(circuit)]
        [('cx', (1, 0)), ('rz', (0,)), ('cx', (1, 0))]
    """
    if not isinstance(circuit, QuantumCircuit):
        raise InputError(f"circuit must be a Qiskit QuantumCircuit, not {type(circuit).__name__}")
    expander = _Expander(allow_product_formulas)
    gates = []
    for gate in expander.expand_circuit(drop_final_measurements(circuit), range(circuit.num_qubits), ""):
        gates.append(gate)
        if len(gates) > MAX_GATES:
            raise InputError(f"the lowered circuit exceeds the limit of {MAX_GATES:,} gates")
    return gates


def drop_final_measurements(circuit: QuantumCircuit) -> QuantumCircuit:
    """Return `circuit` without the measurements that no gate follows. The argument is not modified.

    Unlike Qiskit's ``remove_final_measurements``, this keeps the order of the gates, on which seeded shots depend.

    Example:
        >>> circuit = QuantumCircuit(1, 1)
        >>> _ = circuit.h(0), circuit.measure(0, 0)
        >>> dict(drop_final_measurements(circuit).count_ops())
        {'h': 1}
    """
    if not circuit.num_clbits:
        return circuit
    retained: list[CircuitInstruction] = []
    used_bits: set[Qubit | Clbit] = set()
    for item in reversed(circuit.data):
        bits = (*item.qubits, *item.clbits)
        if isinstance(item.operation, Measure | Barrier) and used_bits.isdisjoint(bits):
            if isinstance(item.operation, Measure):
                # Only idle instructions follow it on its qubit, and their noise must not reach its outcome.
                retained = [later for later in retained if later.qubits != item.qubits]
            continue
        retained.append(item)
        if not isinstance(item.operation, Barrier) and item.name not in _NO_OP_NAMES:
            used_bits.update(bits)
    result = circuit.copy_empty_like()
    for item in reversed(retained):
        result.append(item)
    return result


def build_circuit(gates: Sequence[Gate], qubit_count: int) -> QuantumCircuit:
    """Return the Qiskit circuit of lowered `gates`."""
    circuit = QuantumCircuit(qubit_count)
    for name, qubits, angles in gates:
        if name == "global_phase":
            circuit.global_phase += angles[0]
        elif name == CHANNEL_NAME:
            circuit.append(angles[0].to_aer_instruction(), qubits)
        else:
            getattr(circuit, name)(*angles, *qubits)
    return circuit


class _Expander:
    """Replaces operations by their definitions, recursively, and tracks the qubits that may have left |0⟩."""

    def __init__(self, allow_product_formulas: bool) -> None:
        self._allow_product_formulas = allow_product_formulas
        self._standard_gates = get_standard_gate_name_mapping()
        self._used_qubits: set[int] = set()

    def expand_circuit(self, circuit: QuantumCircuit, wires: Sequence[int], context: str) -> Iterator[Gate]:
        """Yield the gates of `circuit` on the qubits `wires`. In errors, `context` names the outermost operation."""
        if circuit.global_phase != 0:
            yield Gate("global_phase", (), [circuit.global_phase])
        indices = dict(zip(circuit.qubits, wires, strict=True))
        for item in circuit.data:
            qubits = tuple(indices[qubit] for qubit in item.qubits)
            operation = item.operation
            # A user-defined gate may have the name of a standard gate.
            standard = self._standard_gates.get(item.name)
            is_standard = standard is not None and getattr(operation, "base_class", None) is standard.base_class
            if is_standard and item.name in BASIS:
                self._used_qubits.update(qubits)
                yield Gate(item.name, qubits, item.params)
            elif isinstance(operation, Channel):
                self._used_qubits.update(qubits)
                yield Gate(CHANNEL_NAME, qubits, [operation])
            elif isinstance(operation, Reset) and qubits[0] not in self._used_qubits:
                continue
            elif not (item.name in _NO_OP_NAMES and (is_standard or item.is_directive())):
                description = f"the instruction {item.name}{context}"
                self._check_operation(operation, description)
                definition = get_definition(operation, description)
                yield from self.expand_circuit(definition, qubits, context or f" (in {item.name})")

    def _check_operation(self, operation: Operation, description: str) -> None:
        if isinstance(operation, Measure):
            raise InputError(
                f"{description} is not unitary, and only the final measurements of the outermost circuit are dropped: "
                "remove it, or move it to the end"
            )
        if isinstance(operation, Reset):
            raise InputError(
                f"{description} is not unitary after a gate on its qubit: use a new qubit, "
                "or StatePreparation instead of initialize"
            )
        if not self._allow_product_formulas:
            _check_evolutions(operation, description, is_annotated=False)


def _check_evolutions(operation: Operation, description: str, is_annotated: bool) -> None:
    """Reject an inexact evolution gate, also under an annotation, where the transpiler would expand it unchecked."""
    if isinstance(operation, PauliEvolutionGate):
        if not is_synthesis_exact(operation):
            raise InexactEvolutionError(
                f"{description} evolves non-commuting or randomly sampled terms, so its PauliEvolutionGate's product "
                "formula only approximates exp(-itH). To use that formula, decompose the gate, as with "
                "circuit.decompose(). For the exact evolution, pass synthesis=qiskit.synthesis.MatrixExponential()"
            )
    elif isinstance(operation, AnnotatedOperation):
        _check_evolutions(operation.base_op, description, is_annotated=True)
    elif is_annotated and not hasattr(operation, "__array__") and getattr(operation, "definition", None) is not None:
        for item in operation.definition.data:
            _check_evolutions(item.operation, description, is_annotated=True)
