"""Export of a machine's circuit as OpenQASM 3 that Qiskit can load."""

import math
import textwrap
from collections.abc import Callable
from functools import cache

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, qasm3
from qiskit.circuit import (
    Clbit,
    ControlFlowOp,
    IfElseOp,
    Instruction,
    Parameter,
    ParameterExpression,
    ParameterVectorElement,
    Qubit,
)
from qiskit.circuit.classical import expr

from qusfc.machines.circuits import DEPHASING_LABEL, Angle, compute_euler_angles

_ANCILLA_REGISTER = "spare"
_COMMENT_WIDTH = 117
# The header comment that explains each identifier in an exported circuit, by the identifier's prefix.
_COMMENTS_BY_PREFIX = {
    "theta_": "theta_k = 2 acos(sqrt(p_k)), where the preference p_k is the chance that gate k leaves the bit alone.",
    "phi_": "phi_k is the phase of gate k, in radians.",
    _ANCILLA_REGISTER: (
        "Each ry, cz and reset of the spare qubit dephases the working qubit: a phase flip, drawn for each shot."
    ),
}


def to_qasm(circuit: QuantumCircuit, comment: str = "") -> str:
    """Return OpenQASM 3 that `qiskit.qasm3.loads` accepts for a machine's circuit, bound or unbound.

    The text encodes ``rewrite_for_qasm3(circuit)``. Its header holds `comment` and an explanation of its inputs.

    Example:
        >>> from qusfc import Machine
        >>> text = to_qasm(Machine(phase=0).circuit(x=1))
        >>> [line for line in text.splitlines() if line.startswith("input")]
        ['input float[64] theta_0;', 'input float[64] theta_1;']
    """
    circuit = rewrite_for_qasm3(circuit)
    identifiers = [item.name for item in (*circuit.parameters, *circuit.qregs)]
    paragraphs = comment.splitlines()
    for prefix, explanation in _COMMENTS_BY_PREFIX.items():
        if any(identifier.startswith(prefix) for identifier in identifiers):
            paragraphs.append(explanation)
    header_lines = [f"// {line}\n" for paragraph in paragraphs for line in textwrap.wrap(paragraph, _COMMENT_WIDTH)]
    return "".join(header_lines) + qasm3.dumps(circuit)


def rewrite_for_qasm3(circuit: QuantumCircuit) -> QuantumCircuit:
    """Return an equivalent circuit without arccosines, channels or ``&&``, which Qiskit's OpenQASM 3 loader lacks.

    Each unbound preference ``p[k]`` becomes the angle ``theta_k`` = 2 acos √p_k, and each variable phase becomes
    ``phi_k``. Dephasing becomes a random phase flip, controlled by an ancilla in the register ``spare``. A condition
    on several bits becomes nested ``if`` statements.
    """
    ancilla = QuantumRegister(1, _ANCILLA_REGISTER)
    # Parameters of the same name are still distinct objects, so a gate that occurs twice must share them.
    get_parameter = cache(Parameter)

    def rewrite_block(block: QuantumCircuit, needs_ancilla: bool) -> QuantumCircuit:
        rewritten = block.copy_empty_like()
        if needs_ancilla:
            rewritten.add_register(ancilla)
        for instruction in block.data:
            operation = instruction.operation
            qubits = instruction.qubits
            if _is_dephasing(operation):
                _append_random_phase_flip(rewritten, operation, qubits[0], ancilla[0])
                continue
            if isinstance(operation, ControlFlowOp):
                uses_ancilla = _contains_dephasing(operation)
                operation = operation.replace_blocks([rewrite_block(body, uses_ancilla) for body in operation.blocks])
                if uses_ancilla:
                    qubits += (ancilla[0],)
            elif operation.name == "u":
                operation = _reparameterise_gate(operation, get_parameter)
            rewritten.append(_nest_conjunction(operation, instruction.clbits), qubits, instruction.clbits)
        return rewritten

    return rewrite_block(circuit, any(_contains_dephasing(instruction.operation) for instruction in circuit.data))


def replace_dephasing_with_measurements(circuit: QuantumCircuit) -> QuantumCircuit:
    """Return a resolved circuit with a measurement for each complete dephasing, such as between a chain's blocks."""
    register = ClassicalRegister(1, "between")
    rewritten = QuantumCircuit(*circuit.qregs)
    if circuit.count_ops().get("u", 0) > 1:
        rewritten.add_register(register)
    rewritten.add_register(*circuit.cregs)
    for instruction, next_instruction in zip(circuit.data, [*circuit.data[1:], None], strict=True):
        if not _is_complete_dephasing(instruction.operation):
            rewritten.append(instruction, copy=False)
        elif next_instruction is not None and next_instruction.name != "measure":
            rewritten.measure(instruction.qubits[0], register[0])
    return rewritten


def _reparameterise_gate(gate: Instruction, get_parameter: Callable[[str], Parameter]) -> Instruction:
    """Return the `u` gate with ``theta_k`` and ``phi_k`` in place of its expressions in ``p[k]`` and ``phi[k]``."""
    theta, minus_phi, lambda_ = gate.params
    theta_index = _find_gate_index(theta)
    if theta_index is not None:
        theta = get_parameter(f"theta_{theta_index}")
    phi_index = _find_gate_index(minus_phi)
    if phi_index is None:
        return gate.base_class(theta, minus_phi, lambda_)
    return gate.base_class(*compute_euler_angles(theta, get_parameter(f"phi_{phi_index}")))


def _find_gate_index(angle: Angle) -> int | None:
    """Return k if `angle` depends on ``p[k]`` or ``phi[k]``, and otherwise None."""
    if not isinstance(angle, ParameterExpression):
        return None
    for parameter in angle.parameters:
        if isinstance(parameter, ParameterVectorElement) and parameter.vector.name in ("p", "phi"):
            return parameter.index
    return None


def _nest_conjunction(operation: Instruction, clbits: tuple[Clbit, ...]) -> Instruction:
    """Rewrite ``if (a && b)`` as ``if (a) if (b)``. Any other operation is returned unchanged."""
    if not isinstance(operation, IfElseOp) or len(operation.blocks) > 1:
        return operation
    condition_bits = _extract_conjunction_bits(operation.condition)
    if not condition_bits or not set(condition_bits) <= set(clbits):
        return operation
    (body,) = operation.blocks
    for bit in reversed(condition_bits[1:]):
        outer = body.copy_empty_like()
        outer.if_test((outer.clbits[clbits.index(bit)], 1), body, outer.qubits, outer.clbits)
        body = outer
    return IfElseOp((condition_bits[0], 1), body)


def _extract_conjunction_bits(condition: expr.Expr | tuple[Clbit | ClassicalRegister, int]) -> list[Clbit]:
    """Return the bits that `condition` requires to be 1, or an empty list if it is not a conjunction of bits."""
    if isinstance(condition, expr.Binary) and condition.op is expr.Binary.Op.LOGIC_AND:
        left_bits = _extract_conjunction_bits(condition.left)
        right_bits = _extract_conjunction_bits(condition.right)
        return left_bits + right_bits if left_bits and right_bits else []
    if isinstance(condition, expr.Var) and isinstance(condition.var, Clbit):
        return [condition.var]
    return []


def _is_dephasing(operation: Instruction) -> bool:
    return operation.name == "kraus" and operation.label == DEPHASING_LABEL


def _is_complete_dephasing(operation: Instruction) -> bool:
    return _is_dephasing(operation) and math.isclose(_compute_flip_probability(operation), 0.5, rel_tol=1e-14)


def _contains_dephasing(operation: Instruction) -> bool:
    """Return whether `operation` is a dephasing channel, or has one in a control-flow block at any depth."""
    if not isinstance(operation, ControlFlowOp):
        return _is_dephasing(operation)
    return any(_contains_dephasing(instruction.operation) for block in operation.blocks for instruction in block.data)


def _compute_flip_probability(channel: Instruction) -> float:
    pauli_z = np.diag([1, -1])
    return sum(abs(np.trace(pauli_z @ kraus_operator) / 2) ** 2 for kraus_operator in channel.params)


def _append_random_phase_flip(circuit: QuantumCircuit, channel: Instruction, qubit: Qubit, ancilla: Qubit) -> None:
    """Implement `channel` with an ancilla that is 1 with the flip probability. Its reset makes the loss permanent."""
    angle = 2 * math.asin(math.sqrt(_compute_flip_probability(channel)))
    # Rounded, so that the text does not depend on the last bit of a platform's arcsine.
    circuit.ry(round(angle, 14), ancilla)
    circuit.cz(ancilla, qubit)
    circuit.reset(ancilla)
