"""The measured circuits whose outcomes give a unitary circuit's expectations and overlaps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterExpression
from qiskit.quantum_info import SparsePauliOp

from qusfc.ir.channels import CHANNEL_NAME
from qusfc.ir.expressions import Tape
from qusfc.ir.lowered_circuit import LoweredAngle, LoweredCircuit, ParameterRef
from qusfc.ir.lowering import Gate, lower_circuit
from qusfc.ir.observables import check_observable_widths

_HADAMARD_ANGLES = [math.pi / 2, 0.0, math.pi]
# θ and λ of the u gate that rotates each of I, X, Z and Y to Z, indexed by the Pauli's code x + 2 z.
BASIS_ANGLES = np.array([[0, 0], [math.pi / 2, math.pi], [0, 0], [math.pi / 2, math.pi / 2]])


class LoweredUnitary:
    """A unitary circuit in which each variable angle is a `ParameterRef` of its own, even if parameters are shared.

    Attributes:
        tape: Computes the angles from the original parameters. Several unitaries may share it.
        angle_slots: The tape slot of each `ParameterRef`.
        phase_slots: The tape slots of the terms of the global phase.
    """

    def __init__(self, circuit: QuantumCircuit, tape: Tape) -> None:
        gates = lower_circuit(circuit)
        self.tape = tape
        self.qubit_count = circuit.num_qubits
        self.gates: list[Gate] = []
        self.angle_slots: list[int] = []
        self.phase_slots: list[int] = []
        for name, qubits, angles in gates:
            if name == "global_phase":
                self.phase_slots.append(self.tape.record_expression(angles[0]))
            elif name == CHANNEL_NAME:
                self.gates.append(Gate(name, qubits, angles))
            else:
                self.gates.append(Gate(name, qubits, [self._lower_angle(angle) for angle in angles]))
        if not self.angle_slots:
            # Aer runs a circuit without parameters only once, whatever the row count.
            self.gates.insert(0, Gate("rz", (0,), [ParameterRef(0)]))
            self.angle_slots.append(self.tape.record_expression(0.0))

    def _lower_angle(self, angle: float | ParameterExpression) -> LoweredAngle:
        slot = self.tape.record_expression(angle)
        if not (isinstance(angle, ParameterExpression) and angle.parameters):
            return complex(angle).real
        self.angle_slots.append(slot)
        return ParameterRef(len(self.angle_slots) - 1)


class _MeasuredTerm(NamedTuple):
    """A Pauli string: its group, the outcome bits whose parity gives its sign, and its coefficient by observable."""

    group: int
    outcome_mask: int
    coefficients: np.ndarray


class GroupedObservables:
    """Observables whose terms are grouped by qubit-wise commutation, so that each group needs one measurement basis.

    Further parameters select the basis, so one circuit measures every group.

    Attributes:
        circuit: Its values are the unitary's angles, followed by a column of `basis_angles`.
        basis_angles: [angles, groups]. There is no group if every term is the identity.
        offsets: The coefficient of the identity in each observable.
        radii: An upper bound on the distance of each expectation from its offset.
    """

    def __init__(self, unitary: LoweredUnitary, observables: Sequence[SparsePauliOp]) -> None:
        qubit_count = unitary.qubit_count
        check_observable_widths(observables, qubit_count)
        coefficients_by_code = collect_terms(observables)
        self.offsets = coefficients_by_code.pop((0,) * qubit_count, np.zeros(len(observables)))
        self.radii = sum(map(np.abs, coefficients_by_code.values()), np.zeros(len(observables)))

        nonzero_codes = [code for code, coefficients in coefficients_by_code.items() if coefficients.any()]
        codes = np.array(nonzero_codes, int).reshape(-1, qubit_count)
        # Greedy grouping needs fewer bases if the strings with the fewest identities come first.
        codes = codes[np.argsort((codes == 0).sum(axis=1), kind="stable")]
        bases, groups = _group_terms(codes)
        measured_qubits = np.flatnonzero(codes.any(axis=0))
        self._terms = []
        for code, group in zip(codes, groups, strict=True):
            outcome_mask = sum(1 << int(bit) for bit in np.flatnonzero(code[measured_qubits]))
            self._terms.append(_MeasuredTerm(group, outcome_mask, coefficients_by_code[tuple(code)]))

        rotated_qubits = np.flatnonzero((bases & 1).any(axis=0))
        self.basis_angles = BASIS_ANGLES[bases[:, rotated_qubits]].reshape(len(bases), 2 * rotated_qubits.size).T
        gates = list(unitary.gates)
        for index, qubit in enumerate(rotated_qubits.tolist()):
            theta_index = len(unitary.angle_slots) + 2 * index
            gates.append(Gate("u", (qubit,), [ParameterRef(theta_index), 0.0, ParameterRef(theta_index + 1)]))
        self.circuit = LoweredCircuit(qubit_count, gates, measured_qubits.tolist())

    def compute_contributions(self, probabilities: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return what each row adds to each expectation: [observables, rows].

        Row r of `probabilities`, [outcomes, rows], is measured in the basis of `groups[r]`.
        """
        contributions = np.zeros((self.offsets.size, groups.size))
        outcomes = np.arange(len(probabilities))
        for group, outcome_mask, coefficients in self._terms:
            is_in_group = groups == group
            eigenvalues = (-1.0) ** np.bitwise_count(outcomes & outcome_mask)
            contributions[:, is_in_group] += np.outer(coefficients, eigenvalues @ probabilities[:, is_in_group])
        return contributions


def collect_terms(observables: Sequence[SparsePauliOp]) -> dict[tuple[int, ...], np.ndarray]:
    """Return each distinct Pauli string, as a code for each qubit, with its real coefficient in each observable."""
    coefficients_by_code: dict[tuple[int, ...], np.ndarray] = {}
    for index, observable in enumerate(observables):
        codes = observable.paulis.x + 2 * observable.paulis.z
        for code, coefficient in zip(codes, observable.coeffs, strict=True):
            coefficients = coefficients_by_code.setdefault(tuple(code), np.zeros(len(observables)))
            coefficients[index] += coefficient.real
    return coefficients_by_code


def _group_terms(codes: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Assign each of `codes`, [terms, qubits], to the first compatible basis. Return the bases and each one's index."""
    bases = codes[:0]
    groups = []
    for code in codes:
        is_compatible = ((bases == code) | (bases == 0) | (code == 0)).all(axis=1)
        if is_compatible.any():
            group = int(is_compatible.argmax())
            bases[group] |= code
        else:
            group = len(bases)
            bases = np.vstack([bases, code])
        groups.append(group)
    return bases, groups


class ComputeUncompute:
    """U(x) followed by U(y)†, which reads all zeros with the probability |⟨ψ(y)|ψ(x)⟩|².

    Args:
        inverse: U†, on the same tape. By default it is the lowered gates in reverse, with their angles negated.

    Attributes:
        circuit: Its values come from `build_values`.
        part_count: The number of circuits for each pair of rows.
        inverse_gates: Its second half. Their angles are the tape's `inverse_slots`, times `inverse_sign`.
    """

    part_count = 1

    def __init__(self, unitary: LoweredUnitary, inverse: LoweredUnitary | None = None) -> None:
        self._unitary = unitary
        gates = _invert_gates(unitary.gates) if inverse is None else inverse.gates
        self.inverse_gates = [
            Gate(name, qubits, list(map(self._shift_angle, angles))) for name, qubits, angles in gates
        ]
        self.inverse_slots = (inverse or unitary).angle_slots
        self.inverse_sign = -1 if inverse is None else 1
        measured_qubits = list(range(unitary.qubit_count))
        self.circuit = LoweredCircuit(unitary.qubit_count, unitary.gates + self.inverse_gates, measured_qubits)

    def build_values(self, left_slots: np.ndarray, right_slots: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """Return the circuit's values from the tape slots, [slots, pairs], of each pair's rows. `parts` is all 0."""
        return np.vstack([left_slots[self._unitary.angle_slots], self.inverse_sign * right_slots[self.inverse_slots]])

    def _shift_angle(self, angle: LoweredAngle) -> LoweredAngle:
        if isinstance(angle, ParameterRef):
            return ParameterRef(angle.parameter_index + len(self._unitary.angle_slots))
        return angle


def _invert_gates(gates: Sequence[Gate]) -> list[Gate]:
    """Return the inverse of `gates`, given that the value of each `ParameterRef` is negated too."""
    inverse_gates = []
    for name, qubits, angles in reversed(gates):
        # The inverse of u(θ, φ, λ) is u(−θ, −λ, −φ).
        ordered_angles = [angles[0], angles[2], angles[1]] if name == "u" else angles
        negated_angles = [angle if isinstance(angle, ParameterRef) else -angle for angle in ordered_angles]
        inverse_gates.append(Gate(name, qubits, negated_angles))
    return inverse_gates


class HadamardTest:
    """An ancilla in |+⟩ selects between the angles of x and y. Its final ⟨Z⟩ is the real or imaginary ⟨ψ(x)|ψ(y)⟩.

    The two circuits share their constant gates, so those need no control. A rotation by x or y is one by (x + y) / 2
    followed by one by ±(x − y) / 2.

    Attributes:
        circuit: Its values come from `build_values`.
        part_count: The number of circuits for each pair of rows.
    """

    part_count = 2

    def __init__(self, unitary: LoweredUnitary) -> None:
        self._unitary = unitary
        # The indices of the angles that add half of their value to the global phase.
        self._phase_angle_indices: list[int] = []
        ancilla = unitary.qubit_count
        hadamard = Gate("u", (ancilla,), _HADAMARD_ANGLES)
        gates = [hadamard]
        for gate in unitary.gates:
            if any(isinstance(angle, ParameterRef) for angle in gate.angles):
                gates += self._multiplex_gate(gate, ancilla)
            else:
                gates.append(gate)
        gates += [Gate("rz", (ancilla,), [ParameterRef(2 * len(unitary.angle_slots))]), hadamard]
        self.circuit = LoweredCircuit(ancilla + 1, gates, [ancilla])

    def build_values(self, left_slots: np.ndarray, right_slots: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """Return the circuit's values from the tape slots, [slots, pairs], of each pair's rows.

        `parts`, [pairs], is 0 for the real part and 1 for the imaginary part.
        """
        x = left_slots[self._unitary.angle_slots]
        y = right_slots[self._unitary.angle_slots]
        phase_slots = self._unitary.phase_slots
        global_phase = (right_slots[phase_slots] - left_slots[phase_slots]).sum(axis=0)
        gate_phase = (y - x)[self._phase_angle_indices].sum(axis=0) / 2
        return np.vstack([(x + y) / 2, (x - y) / 2, global_phase + gate_phase - parts * math.pi / 2])

    def _multiplex_gate(self, gate: Gate, ancilla: int) -> list[Gate]:
        """Return gates that apply a one-qubit `gate` with the angles of x or of y, as `ancilla` selects."""
        name, qubits, angles = gate
        # p and u equal rotations up to a global phase, which is half of their angles about z.
        has_phase = name in ("p", "u")
        if name == "u":
            rotations = [("rz", angles[2]), ("ry", angles[0]), ("rz", angles[1])]
        else:
            rotations = [("rz" if name == "p" else name, angles[0])]
        gates = []
        for rotation, angle in rotations:
            gates.append(Gate(rotation, qubits, [angle]))
            if not isinstance(angle, ParameterRef):
                continue
            sign_flip = Gate("cz" if rotation == "rx" else "cx", (ancilla, *qubits), [])
            half_difference = ParameterRef(angle.parameter_index + len(self._unitary.angle_slots))
            gates += [sign_flip, Gate(rotation, qubits, [half_difference]), sign_flip]
            if has_phase and rotation == "rz":
                self._phase_angle_indices.append(angle.parameter_index)
        return gates
