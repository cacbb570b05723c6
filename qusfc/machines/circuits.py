"""The Qiskit circuits that define the machines. Every fast path is tested against them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, reduce

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Instruction, ParameterExpression, ParameterVector
from qiskit.circuit.classical import expr
from qiskit.quantum_info import Kraus

from qusfc.machines.protocols import GateWiring, PreferenceMachine
from qusfc.machines.rotations import Rotations

type Angle = float | ParameterExpression
# The three angles of each gate's `u`, by gate index.
type AnglesByGate = Mapping[int, Sequence[Angle]]

DEPHASING_LABEL = "dephase"

WORKING_QUBIT = 0
SOURCE_QUBIT = 1


def compute_polar_angles(preferences: np.ndarray) -> np.ndarray:
    """Return θ with cos²(θ/2) = p, for an array of floats or of parameter expressions."""
    return 2 * np.arccos(preferences**0.5)


def compute_euler_angles[T: (np.ndarray, Angle)](theta: T, phi: T) -> tuple[T, T, T]:
    """Return the `u` angles of Eq. 4's gate, which is exactly ``u(θ, −φ, φ + π)``."""
    return theta, -phi, phi + math.pi


def compute_gate_angles(machine: PreferenceMachine | Rotations, values: np.ndarray) -> np.ndarray:
    """Return the `u` angles, [gates, 3, rows], for `values` of shape [parameters, rows]."""
    if isinstance(machine, Rotations):
        return values.reshape(machine.gates, 3, -1)
    polar_angles = compute_polar_angles(values[: machine.gates])
    return np.stack(compute_euler_angles(polar_angles, machine.phases(values)), axis=1)


@cache
def create_phase_flip(dephasing: float) -> Instruction:
    """Return the channel that flips the phase with probability γ/2.

    It is a separate instruction, because noise attached to an identity gate is lost when the transpiler removes
    that gate.
    """
    kraus_operators = [math.sqrt(1 - dephasing / 2) * np.eye(2), math.sqrt(dephasing / 2) * np.diag([1, -1])]
    instruction = Kraus(kraus_operators).to_instruction()
    instruction.label = DEPHASING_LABEL
    return instruction


def build_parameterised_circuit(machine: PreferenceMachine, x: int, form: str, measure: bool) -> QuantumCircuit:
    """Build the circuit for input `x` with the unbound parameters ``p[k]``, and ``phi[k]`` if the phases are free."""
    parameters = list(ParameterVector("p", machine.gates))
    if machine.phase == "free":
        parameters += ParameterVector("phi", machine.gates)
    values = np.array(parameters, dtype=object)[:, None]
    # Symbolic arithmetic is slow, so it is limited to the gates in the circuit.
    gate_indices = np.arange(machine.gates) if form == "dynamic" else machine.acting(x)
    polar_angles = compute_polar_angles(values[gate_indices])
    angles = np.hstack(compute_euler_angles(polar_angles, machine.phases(values)[gate_indices]))
    angles_by_gate = dict(zip(gate_indices.tolist(), angles, strict=True))
    return build_machine_circuit(machine, x, angles_by_gate, form, measure)


def build_machine_circuit(
    machine: GateWiring, x: int, angles: AnglesByGate, form: str, measure: bool = True
) -> QuantumCircuit:
    """Build the circuit for input `x` in `form`, with the given `u` angles."""
    if form == "dynamic":
        circuit = create_empty_circuit(form, machine.bits)
        _append_input_bits(circuit, x, machine.bits)
        _append_conditional_gates(circuit, machine, angles)
    else:
        gate_indices = machine.acting(x)
        acting_angles = [angles[gate_index] for gate_index in gate_indices]
        circuit = build_gate_sequence(acting_angles, machine.dephasing_after(gate_indices), form)
    return append_output_measurement(circuit) if measure else circuit


def build_gate_sequence(angles: Iterable[Sequence[Angle]], dephasing: Iterable[float], form: str) -> QuantumCircuit:
    """Build a sequence of gates, each followed by its dephasing or, in the measured form, separated by measurements."""
    circuit = create_empty_circuit(form)
    is_measured = form == "measured"
    for index, (gate_angles, gate_dephasing) in enumerate(zip(angles, dephasing, strict=True)):
        if index > 0:
            if is_measured:
                circuit.measure(WORKING_QUBIT, 0)
            else:
                # Otherwise the transpiler would merge the gates, and apply their noise only once.
                circuit.barrier(WORKING_QUBIT)
        append_gate(circuit, gate_angles, 0 if is_measured else gate_dephasing)
    return circuit


def build_branching_circuit(bits: int, controls: np.ndarray, angles: np.ndarray, x: int) -> QuantumCircuit:
    """Build the dynamic form of a branching program: gate k acts if input bit ``controls[k]`` is 1.

    A negative control marks an unconditioned gate. `angles` has the shape [gates, 3].
    """
    circuit = create_empty_circuit("dynamic", bits)
    _append_input_bits(circuit, x, bits)
    for index, (control, gate_angles) in enumerate(zip(controls.tolist(), angles.tolist(), strict=True)):
        if control >= 0:
            with circuit.if_test((circuit.clbits[control], 1)):
                append_gate(circuit, gate_angles, 0)
            continue
        if index > 0 and controls[index - 1] < 0:
            # The transpiler would merge consecutive unconditioned gates, and apply their noise only once.
            circuit.barrier(WORKING_QUBIT)
        append_gate(circuit, gate_angles, 0)
    return circuit


def create_empty_circuit(form: str, bits: int = 0) -> QuantumCircuit:
    """Return a circuit with the registers that `form` requires, except the output. Qubit 0 is the working qubit."""
    circuit = QuantumCircuit(QuantumRegister(1, "work"))
    if form == "dynamic":
        circuit.add_register(QuantumRegister(1, "source"), ClassicalRegister(bits, "inputs"))
    if form == "measured":
        circuit.add_register(ClassicalRegister(1, "between"))
    return circuit


def append_output_measurement(circuit: QuantumCircuit) -> QuantumCircuit:
    """Append a measurement of the working qubit into a new register `y`, and return `circuit`."""
    output = ClassicalRegister(1, "y")
    circuit.add_register(output)
    circuit.measure(WORKING_QUBIT, output[0])
    return circuit


def append_gate(circuit: QuantumCircuit, angles: Sequence[Angle], dephasing: float) -> None:
    """Append a `u` gate on the working qubit, followed by its dephasing."""
    circuit.u(*angles, WORKING_QUBIT)
    if dephasing:
        circuit.append(create_phase_flip(dephasing), [WORKING_QUBIT], copy=False)


def _append_input_bits(circuit: QuantumCircuit, x: int, bit_count: int) -> None:
    """Write `x` to the input register through an ancilla: a device can set a classical bit only by measurement."""
    for bit in range(bit_count):
        if bit > 0:
            circuit.reset(SOURCE_QUBIT)
        if x >> bit & 1:
            circuit.x(SOURCE_QUBIT)
        circuit.measure(SOURCE_QUBIT, bit)


def _append_conditional_gates(circuit: QuantumCircuit, machine: GateWiring, angles: AnglesByGate) -> None:
    """Append every gate, conditioned on the input bits that are set in its index."""
    append_gate(circuit, angles[0], machine.dephasing)
    for gate_index in range(1, machine.gates):
        control_bits = [circuit.clbits[bit] for bit in range(machine.bits) if gate_index >> bit & 1]
        # IBM's devices accept an expression, but not nested `if` statements.
        condition = reduce(expr.logic_and, control_bits) if len(control_bits) > 1 else (control_bits[0], 1)
        with circuit.if_test(condition):
            append_gate(circuit, angles[gate_index], machine.dephasing)
