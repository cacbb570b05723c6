"""Fusion of a circuit's gates into a few passes over the statevector.

CX and SWAP only permute the basis states, linearly over GF(2), so they move no data. Instead each qubit has a `mask`,
whose parity with an amplitude's index is the qubit's value, and a `flip`, whose XOR with an index changes that qubit
alone. The rotations of a qubit between two such gates form one pass. Diagonal gates are deferred, and share passes.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import xor
from typing import NamedTuple

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression
from qiskit.quantum_info import SparsePauliOp

from qusfc.backends.native.statevector.passes import (
    ANGLE,
    DIAGONAL,
    FACTOR_STOP,
    GENERAL_ROTATION,
    MAX_DIAGONAL_TERMS,
    REAL_ROTATION,
    ScheduleArrays,
    X,
    Y,
    Z,
)
from qusfc.ir.expressions import Tape
from qusfc.ir.lowering import Gate

_AXIS_BY_GATE = {"rx": X, "ry": Y, "rz": Z, "p": Z}

type _Angle = float | ParameterExpression


class _Factor(NamedTuple):
    """A rotation, whose generator is its axis, or a diagonal term, whose generator is the mask of its Z string."""

    generator: int
    angle_slot: int


class _Pass(NamedTuple):
    """One pass over the first `size` amplitudes, beyond which the state is still zero."""

    kind: int
    flip: int
    mask: int
    size: int
    factors: list[_Factor]


class Schedule:
    """A circuit as the arrays that the kernels in `passes` read.

    Attributes:
        tape: The expressions of the angles.
        angle_slots: The tape slot of each distinct angle. The last angle is twice the global phase.
        passes: Each pass's kind, flip, mask, size, and range in `factors`: [passes, 6].
        factors: Each factor's generator, and its index in `angle_slots`: [factors, 2].
        parity_steps: The `_compute_parity_steps` of each diagonal pass's masks, and last of the qubits' own masks,
            which give Qiskit's order of the amplitudes: [passes + 1, qubits + 1].
    """

    def __init__(self, gates: Sequence[Gate], qubit_count: int, parameters: Sequence[Parameter]) -> None:
        self.tape = Tape(parameters)
        builder = _PassBuilder(self.tape, qubit_count)
        for gate in gates:
            builder.add_gate(gate)
        builder.flush_all()
        phase_slot = builder.record_global_phase()
        self._masks = builder.masks
        self._flips = builder.flips

        pass_rows = []
        factors: list[_Factor] = []
        parity_steps = []
        for kind, flip, mask, size, pass_factors in builder.passes:
            pass_rows.append((kind, flip, mask, size, len(factors), len(factors) + len(pass_factors)))
            factors += pass_factors
            masks = [factor.generator for factor in pass_factors] if kind == DIAGONAL else []
            parity_steps.append(_compute_parity_steps(masks, qubit_count))
        parity_steps.append(_compute_parity_steps(self._masks, qubit_count))
        self.passes = np.array(pass_rows, dtype=np.int64).reshape(-1, 6)
        self.factors = np.array(factors, dtype=np.int64).reshape(-1, 2)
        self.parity_steps = np.array(parity_steps, dtype=np.int64)

        last_parameter_by_factor = np.array(self.tape.last_parameter_indices)[self.factors[:, ANGLE]]
        # The highest parameter index that each pass, or any pass before it, depends on.
        self._last_parameter_by_pass = np.maximum.accumulate(last_parameter_by_factor)[self.passes[:, FACTOR_STOP] - 1]
        distinct_slots, self.factors[:, ANGLE] = np.unique(self.factors[:, ANGLE], return_inverse=True)
        self.angle_slots = np.append(distinct_slots, phase_slot)

    @property
    def arrays(self) -> ScheduleArrays:
        return self.passes, self.factors, self.parity_steps

    def find_first_pass(self, first_parameter: int) -> int:
        """Return the index of the first pass that depends on parameter `first_parameter` or a later one."""
        return int(self._last_parameter_by_pass.searchsorted(first_parameter))

    def encode_observables(self, observables: Sequence[SparsePauliOp]) -> tuple[np.ndarray, np.ndarray]:
        """Return each Pauli term's observable index, flip and mask, [terms, 3], and its coefficient, with Y = iXZ."""
        terms = []
        coefficients = []
        for index, observable in enumerate(observables):
            for x, z, coefficient in zip(observable.paulis.x, observable.paulis.z, observable.coeffs, strict=True):
                flip = reduce(xor, (self._flips[qubit] for qubit in np.flatnonzero(x)), 0)
                mask = reduce(xor, (self._masks[qubit] for qubit in np.flatnonzero(z)), 0)
                y_count = int((x & z).sum())
                terms.append((index, flip, mask))
                coefficients.append(coefficient.real * 1j ** (y_count % 4))
        return np.array(terms, dtype=np.int64).reshape(-1, 3), np.array(coefficients, dtype=complex)


class _PassBuilder:
    """Takes gates in order, and emits a pass only when a later gate does not commute with the pending ones."""

    def __init__(self, tape: Tape, qubit_count: int) -> None:
        self.masks = [1 << qubit for qubit in range(qubit_count)]
        self.flips = self.masks.copy()
        self.passes: list[_Pass] = []
        self._tape = tape
        self._pending_rotations: list[list[_Factor]] = [[] for _ in range(qubit_count)]
        self._pending_diagonals: list[_Factor] = []
        self._zero_slot = tape.record_expression(0)
        self._variable_phase_slot = self._zero_slot
        self._constant_phase = 0.0

    def add_gate(self, gate: Gate) -> None:
        name, qubits, angles = gate
        if name == "global_phase":
            self._add_half_phases(angles[0], angles[0])
        elif name == "u":
            theta, phi, lambda_ = angles
            self._defer_rotation(qubits[0], Z, lambda_)
            self._defer_rotation(qubits[0], Y, theta)
            self._defer_rotation(qubits[0], Z, phi)
            self._add_half_phases(phi, lambda_)
        elif len(qubits) == 1:
            self._defer_rotation(qubits[0], _AXIS_BY_GATE[name], angles[0])
            if name == "p":
                self._add_half_phases(angles[0])
        else:
            self._add_two_qubit_gate(name, *qubits)

    def flush_all(self) -> None:
        """Emit the passes of all pending gates."""
        for qubit in range(len(self.masks)):
            self._flush_rotations(qubit)
        self._flush_diagonals()

    def record_global_phase(self) -> int:
        """Return the tape slot of twice the global phase."""
        return self._tape.record_sum(self._variable_phase_slot, self._tape.record_expression(self._constant_phase))

    def _add_two_qubit_gate(self, name: str, first: int, second: int) -> None:
        self._flush_rotations(first)
        self._flush_rotations(second)
        if name == "cx":
            self.masks[second] ^= self.masks[first]
            self.flips[first] ^= self.flips[second]
        elif name == "swap":
            self.masks[first], self.masks[second] = self.masks[second], self.masks[first]
            self.flips[first], self.flips[second] = self.flips[second], self.flips[first]
        else:
            # CZ is rzz(−π/2) and rz(π/2) on each qubit, with a global phase of π/4.
            zz_mask = self.masks[first] ^ self.masks[second]
            self._pending_diagonals.append(_Factor(zz_mask, self._tape.record_expression(-math.pi / 2)))
            self._defer_rotation(first, Z, math.pi / 2)
            self._defer_rotation(second, Z, math.pi / 2)
            self._add_half_phases(math.pi / 2)

    def _add_half_phases(self, *angles: _Angle) -> None:
        """Add half of each angle to the global phase."""
        for angle in angles:
            slot = self._tape.record_expression(angle)
            if self._tape.last_parameter_indices[slot] < 0:
                self._constant_phase = (self._constant_phase + float(angle)) % (4 * math.pi)
            else:
                self._variable_phase_slot = self._tape.record_sum(self._variable_phase_slot, slot)

    def _defer_rotation(self, qubit: int, axis: int, angle: _Angle) -> None:
        slot = self._tape.record_expression(angle)
        if slot != self._zero_slot:
            self._pending_rotations[qubit].append(_Factor(axis, slot))

    def _flush_rotations(self, qubit: int) -> None:
        """Emit the pending rotations of `qubit` as one pass, or defer them as diagonal terms if all are about Z."""
        rotations = self._pending_rotations[qubit]
        self._pending_rotations[qubit] = []
        flip = self.flips[qubit]
        mask = self.masks[qubit]
        axes = {rotation.generator for rotation in rotations}
        if axes <= {Z}:
            self._pending_diagonals += [_Factor(mask, rotation.angle_slot) for rotation in rotations]
            return
        if any(_compute_parity(term.generator, flip) for term in self._pending_diagonals):
            self._flush_diagonals()
        size = max(self._get_size_before(len(self.passes)), 1 << flip.bit_length())
        kind = REAL_ROTATION if axes == {Y} else GENERAL_ROTATION
        self.passes.append(_Pass(kind, flip, mask, size, rotations))

    def _flush_diagonals(self) -> None:
        """Merge the pending diagonal terms that have equal masks, and insert their passes."""
        slot_by_mask: dict[int, int] = {}
        for mask, slot in self._pending_diagonals:
            slot_by_mask[mask] = self._tape.record_sum(slot_by_mask[mask], slot) if mask in slot_by_mask else slot
        self._pending_diagonals = []
        fits_one_pass = len(slot_by_mask) <= MAX_DIAGONAL_TERMS
        terms_by_index = defaultdict(list)
        for mask, slot in slot_by_mask.items():
            index = len(self.passes) if fits_one_pass else self._find_insertion_index(mask)
            terms_by_index[index].append(_Factor(mask, slot))
        for index, terms in sorted(terms_by_index.items(), reverse=True):
            size = self._get_size_before(index)
            # A pass first builds a table of 2^terms phases, which should cost less than the pass itself.
            max_terms = min(max(size.bit_length() - 2, 2), MAX_DIAGONAL_TERMS)
            pass_count = math.ceil(len(terms) / max_terms)
            new_passes = [_Pass(DIAGONAL, 0, 0, size, terms[offset::pass_count]) for offset in range(pass_count)]
            self.passes[index:index] = new_passes

    def _get_size_before(self, pass_index: int) -> int:
        return self.passes[pass_index - 1].size if pass_index > 0 else 1

    def _find_insertion_index(self, mask: int) -> int:
        """Return the cheapest index for a diagonal term: before the last commuting passes that enlarge a big state."""
        index = len(self.passes)
        while 1 << MAX_DIAGONAL_TERMS <= self._get_size_before(index - 1) < self._get_size_before(index):
            if _compute_parity(mask, self.passes[index - 1].flip):
                break
            index -= 1
        return index


def _compute_parity(mask: int, bits: int) -> int:
    """Return the parity of ``mask & bits``. For a rotation's flip, it is 0 if that commutes with the mask's term."""
    return (mask & bits).bit_count() & 1


def _compute_parity_steps(masks: Sequence[int], qubit_count: int) -> list[int]:
    """Return the XOR updates of the integer whose bit j is an amplitude index's parity with ``masks[j]``.

    Entry k applies when incrementing the index changes its lowest k + 1 bits.
    """
    return [
        sum(_compute_parity(mask, (2 << k) - 1) << bit for bit, mask in enumerate(masks))
        for k in range(qubit_count + 1)
    ]
