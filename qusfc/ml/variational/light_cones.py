"""The parameters on which a Z measurement of each qubit can depend."""

from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterExpression

from qusfc.ir.lowering import Gate, lower_circuit

# For each gate, the indices of the operands on which it commutes with Z.
_DIAGONAL_OPERANDS = {"rz": (0,), "p": (0,), "cz": (0, 1), "cx": (0,)}


def compute_light_cones(circuit: QuantumCircuit) -> list[set[Parameter]]:
    """Return, for each qubit, the parameters in the backward light cone of its ⟨Z⟩. All others have zero gradient.

    Example:
        >>> circuit = QuantumCircuit(2)
        >>> _ = circuit.ry(Parameter("a"), 0), circuit.ry(Parameter("b"), 1), circuit.cx(0, 1)
        >>> [sorted(parameter.name for parameter in cone) for cone in compute_light_cones(circuit)]
        [['a'], ['a', 'b']]
    """
    gates = lower_circuit(circuit)
    return [_trace_light_cone(gates, qubit) for qubit in range(circuit.num_qubits)]


def _trace_light_cone(gates: list[Gate], measured_qubit: int) -> set[Parameter]:
    # The qubits on which the back-propagated observable can have a Z component, and an X component.
    z_support = {measured_qubit}
    x_support: set[int] = set()
    parameters: set[Parameter] = set()
    for gate in reversed(gates):
        operands = set(gate.qubits)
        diagonal_qubits = {gate.qubits[index] for index in _DIAGONAL_OPERANDS.get(gate.name, ())}
        if not (operands & x_support or (operands - diagonal_qubits) & z_support):
            continue
        if gate.name == "swap":
            for support in (z_support, x_support):
                if len(operands & support) == 1:
                    support ^= operands
        elif gate.name == "cx":
            control, target = gate.qubits
            if target in z_support:
                z_support.add(control)
            if control in x_support:
                x_support.add(target)
        else:
            z_support |= operands
            x_support |= operands - diagonal_qubits
        for angle in gate.angles:
            if isinstance(angle, ParameterExpression):
                parameters |= angle.parameters
    return parameters
