"""Compiles gates and channels into a few passes over a density matrix.

The one-qubit gates and channels between two-qubit operations form a chain, whose product is one 4 × 4 matrix for
each row. A pass applies the pending chains of two qubits, and then a constant 16 × 16 matrix.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from qiskit.circuit.library import CXGate, CZGate, SwapGate
from qiskit.quantum_info import PTM

from qusfc.backends.native.density_matrix.chain_builder import Chain, extend_chain
from qusfc.backends.native.density_matrix.passes import GROUP_SIZE, Schedule, locate_index
from qusfc.errors import InputError
from qusfc.ir.channels import CHANNEL_NAME
from qusfc.ir.lowering import Gate
from qusfc.numerics.vectors import SIMD_WIDTH

# A gate that applies an observable's factor, its argument, to a qubit. A later gate on that digit starts from |0⟩.
CONTRACTION_NAME = "contraction"
# The coefficients of I, X, Y and Z in the identity.
IDENTITY_FACTOR = np.array([1.0, 0, 0, 0])

_TWO_QUBIT_GATES = {"cx": CXGate, "cz": CZGate, "swap": SwapGate}
# Takes the maximally mixed state to |0⟩. With it, a qubit that no pass has reached needs no entries in the state.
_PREPARATION = np.outer([1.0, 0, 0, 1], IDENTITY_FACTOR)
_FULL_DEPOLARISATION = np.diag(IDENTITY_FACTOR)
# Entries of a transfer matrix below this are rounding errors of its conversion from Kraus operators.
_ZERO_TOLERANCE = 1e-15


class Pass(NamedTuple):
    """The chains of two digits, and then a transfer matrix whose low digit is the first.

    Attributes:
        input_digits: The digits in which the state before the pass can be non-zero.
    """

    digits: tuple[int, int]
    chains: tuple[Chain, Chain]
    matrix: np.ndarray
    input_digits: frozenset[int]

    @property
    def entry_count(self) -> int:
        """The number of entries that the pass writes."""
        return 4 ** len(self.input_digits.union(self.digits))


def build_passes(gates: Sequence[Gate], qubits: Sequence[int], *, starts_from_zero: bool = True) -> list[Pass]:
    """Return the passes of `gates`, whose angles are numbers or `ParameterRef`.

    Args:
        qubits: The qubit of each digit of the state's index, from the lowest. A lone qubit gets an idle partner.
        starts_from_zero: Whether the passes prepare |0…0⟩ first. Otherwise they act on any state.
    """
    digits = {qubit: digit for digit, qubit in enumerate(qubits)}
    builder = _PassBuilder(max(len(qubits), 2), starts_from_zero)
    for gate in gates:
        if len(gate.qubits) > 2:
            raise InputError(
                f"the noise model has an error on the {len(gate.qubits)} qubits {list(gate.qubits)}, and "
                'native takes errors on one or two: use backend="aer", or remove that gate from the model'
            )
        builder.add_gate(gate._replace(qubits=tuple(digits[qubit] for qubit in gate.qubits)))
    return [_move_lone_chain_first(item) for item in builder.finish_passes()]


def pack_passes(passes: Sequence[Pass]) -> Schedule:
    """Lay `passes` out as the arrays that `Schedule` describes."""
    pass_rows = []
    entry_offsets: list[tuple[int, int]] = []
    entry_values: list[float] = []
    scratch_offsets = SIMD_WIDTH * np.arange(GROUP_SIZE)
    for digits, _, matrix, input_digits in passes:
        steps = [locate_index(4**digit) for digit in digits]
        input_steps = [step if digit in input_digits else 0 for digit, step in zip(digits, steps, strict=True)]
        group_mask = sum(3 * 4**digit for digit in input_digits.difference(digits))
        state_offsets = np.add.outer(steps[1] * np.arange(4), steps[0] * np.arange(4)).ravel()
        entry_bounds = [len(entry_values)]
        # The matrix takes a group from the scratch memory to the state, and its transpose takes one back.
        for oriented_matrix, target_offsets, source_offsets in (
            (matrix, state_offsets, scratch_offsets),
            (matrix.T, scratch_offsets, state_offsets),
        ):
            rows, columns = _list_entries(oriented_matrix)
            entry_offsets += zip(target_offsets[rows].tolist(), source_offsets[columns].tolist(), strict=True)
            entry_values += oriented_matrix[rows, columns].tolist()
            entry_bounds.append(len(entry_values))
        pass_rows.append((*steps, *input_steps, group_mask, *entry_bounds))
    return Schedule(np.array(pass_rows, np.int64), np.array(entry_offsets, np.int64), np.array(entry_values))


class _PassBuilder:
    def __init__(self, digit_count: int, starts_from_zero: bool) -> None:
        initial_matrix = _PREPARATION if starts_from_zero else np.eye(4)
        # The digits in which the state can be non-zero, and those that no gate has used since their contraction.
        self._live_digits = set() if starts_from_zero else set(range(digit_count))
        self._released_digits: set[int] = set()
        self._passes: list[Pass] = []
        # Each digit's operations since its last pass. A digit without any has no entry.
        self._pending: dict[int, Chain] = {digit: [initial_matrix] for digit in range(digit_count)}

    def add_gate(self, gate: Gate) -> None:
        name, digits, arguments = gate
        for digit in self._released_digits.intersection(digits):
            self._released_digits.remove(digit)
            self._pending[digit] = [_PREPARATION]
        if name == CONTRACTION_NAME:
            self._add_contraction(digits[0], arguments[0])
        elif len(digits) == 2:
            matrix = arguments[0].transfer_matrix if name == CHANNEL_NAME else _get_gate_matrix(name)
            self._add_pass((digits[0], digits[1]), matrix)
        else:
            extend_chain(self._pending.setdefault(digits[0], [np.eye(4)]), gate)

    def finish_passes(self) -> list[Pass]:
        """Apply the remaining chains, two to a pass, and return all the passes."""
        while self._pending:
            self._append_pass(sorted(self._pending)[:2], np.eye(GROUP_SIZE))
        return self._passes

    def _add_pass(self, digits: tuple[int, int], matrix: np.ndarray) -> None:
        has_pending_chain = any(digit in self._pending for digit in digits)
        if not has_pending_chain and self._passes[-1].digits == digits:
            self._passes[-1] = self._passes[-1]._replace(matrix=matrix @ self._passes[-1].matrix)
            return
        self._append_pass(digits, matrix)

    def _add_contraction(self, digit: int, factor: np.ndarray) -> None:
        self._append_pass([digit], np.kron(np.eye(4), np.outer(IDENTITY_FACTOR, factor)))
        self._live_digits.remove(digit)
        self._released_digits.add(digit)

    def _append_pass(self, digits: Sequence[int], matrix: np.ndarray) -> None:
        """Append a pass with the pending chains of `digits`. A lone digit gets a partner that the pass leaves alone."""
        input_digits = frozenset(self._live_digits)
        first = digits[0]
        second_chain: Chain
        if len(digits) == 2:
            second = digits[1]
            second_chain = self._pending.pop(second, [])
        else:
            second = min(input_digits - {first}, default=int(first == 0))
            # The state has no entries for a partner that is not in use, so its chain writes zeros to them.
            second_chain = [] if second in input_digits else [_FULL_DEPOLARISATION]
        self._passes.append(Pass((first, second), (self._pending.pop(first, []), second_chain), matrix, input_digits))
        self._live_digits.update(digits)


@cache
def _get_gate_matrix(name: str) -> np.ndarray:
    """Return the transfer matrix of a two-qubit Clifford gate, which is a signed permutation."""
    return PTM(_TWO_QUBIT_GATES[name]()).data.real.round()


def _move_lone_chain_first(item: Pass) -> Pass:
    """Return an equivalent pass whose first chain is empty only if both are. The kernels skip an empty second chain."""
    if item.chains[0]:
        return item
    matrix = item.matrix.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(GROUP_SIZE, GROUP_SIZE)
    return Pass(item.digits[::-1], item.chains[::-1], matrix, item.input_digits)


def _list_entries(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of each row's largest entry, and then of all the other non-zero entries."""
    magnitudes = np.abs(matrix)
    leading_rows = np.arange(GROUP_SIZE)
    leading_columns = magnitudes.argmax(axis=1)
    magnitudes[leading_rows, leading_columns] = 0
    other_rows, other_columns = np.nonzero(magnitudes > _ZERO_TOLERANCE)
    return np.append(leading_rows, other_rows), np.append(leading_columns, other_columns)
