"""Contracts a noisy circuit one qubit at a time, instead of one gate at a time.

The matrix of a pass is a short sum of products of one-qubit matrices: five terms for a depolarised CX. The index of
that sum is a bond. Following one qubit from its preparation to its observable opens a bond to each later qubit, and
closes those that earlier qubits opened. The state holds the open bonds, so its size depends on how many gates cross a
cut between the qubits, and not on how many qubits there are.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qusfc.backends.native.density_matrix import bond_kernels
from qusfc.backends.native.density_matrix.chain_builder import Chain, pack_chains
from qusfc.backends.native.density_matrix.chains import Chains
from qusfc.backends.native.density_matrix.quadruples import QUADRUPLE_SIZE
from qusfc.backends.native.density_matrix.schedule import IDENTITY_FACTOR, Pass

# The limit on the states of one thread, which are all kept for the backward run: 256 MB.
_MAX_STATE_FLOATS = 1 << 25
# Singular values below this fraction of the largest are rounding errors.
_RANK_TOLERANCE = 1e-14
# The measured costs of one entry, and of preparing the matrix of one bond index, in entries written by a pass.
_ENTRY_COST = 1.5
_BOND_INDEX_COST = 24


class _Operation(NamedTuple):
    """One qubit's half of the pass `pass_index`. `tensor` is [bond size, 4, 4]."""

    pass_index: int
    partner: int
    chain: Chain
    tensor: np.ndarray


class BondPlan:
    """An order of operations that gives the expectation of a product of one-qubit observables.

    Args:
        passes: The circuit, starting from |0…0⟩, without contractions.
        factors: The coefficients of I, X, Y and Z in each digit's observable. The default is I.

    Attributes:
        row_updates: The cost of one row's forward run, in entries written by a pass. It is infinite if the states
            exceed the memory limit.
    """

    def __init__(self, passes: Sequence[Pass], factors: Mapping[int, np.ndarray]) -> None:
        operations_by_digit = _split_passes(passes)
        for digit, operations in operations_by_digit.items():
            contraction = np.outer(IDENTITY_FACTOR, factors.get(digit, IDENTITY_FACTOR))
            operations[-1] = operations[-1]._replace(tensor=contraction @ operations[-1].tensor)
        self._operations = [item for digit in _order_digits(operations_by_digit) for item in operations_by_digit[digit]]

        self._layouts: list[bond_kernels.BondLayout] = []
        self._state_sizes = [1]
        # The sizes of the open bonds by their pass, from the lowest in the state's index.
        open_sizes: dict[int, int] = {}
        for operation in self._operations:
            bond_size = len(operation.tensor)
            is_opening = operation.pass_index not in open_sizes
            open_sizes.setdefault(operation.pass_index, bond_size)
            position = list(open_sizes).index(operation.pass_index)
            sizes = list(open_sizes.values())
            self._layouts.append((is_opening, math.prod(sizes[position + 1 :]), bond_size, math.prod(sizes[:position])))
            if not is_opening:
                del open_sizes[operation.pass_index]
            self._state_sizes.append(math.prod(open_sizes.values()))

        self.row_updates = math.inf
        if sum(self._state_sizes) * QUADRUPLE_SIZE <= _MAX_STATE_FLOATS:
            self.row_updates = sum(
                bond_size * (_BOND_INDEX_COST + _ENTRY_COST * 4 * outer_count * inner_count)
                for _, outer_count, bond_size, inner_count in self._layouts
            )

    def pack_arrays(self, slots: Sequence[int]) -> tuple[bond_kernels.BondNetwork, Chains]:
        """Return the first two arguments of `contract_network`. `slots` is as in `pack_chains`."""
        tensors = [operation.tensor for operation in self._operations]
        network = bond_kernels.BondNetwork(
            layouts=np.array(self._layouts, dtype=np.int64),
            tensor_starts=np.cumulative_sum([len(tensor) for tensor in tensors], include_initial=True),
            tensors=np.concatenate(tensors),
            state_bounds=QUADRUPLE_SIZE * np.cumulative_sum(self._state_sizes, include_initial=True),
        )
        return network, pack_chains((operation.chain for operation in self._operations), slots)


def _split_passes(passes: Sequence[Pass]) -> dict[int, list[_Operation]]:
    """Return each digit's operations, in the order of the circuit."""
    operations_by_digit: dict[int, list[_Operation]] = {}
    for index, (digits, chains, matrix, _) in enumerate(passes):
        tensors = _split_matrix(matrix.astype(float).tobytes())
        for digit, partner, chain, tensor in zip(digits, digits[::-1], chains, tensors, strict=True):
            operations_by_digit.setdefault(digit, []).append(_Operation(index, partner, chain, tensor))
    return operations_by_digit


@lru_cache(maxsize=256)
def _split_matrix(matrix_bytes: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return A and B, each [rank, 4, 4], for which a 16 × 16 matrix is the sum over k of B[k] ⊗ A[k]."""
    realigned = np.frombuffer(matrix_bytes).reshape(4, 4, 4, 4).transpose(1, 3, 0, 2).reshape(16, 16)
    left, singular_values, right = np.linalg.svd(realigned)
    rank = np.count_nonzero(singular_values > _RANK_TOLERANCE * singular_values[0])
    return (left * singular_values).T[:rank].reshape(rank, 4, 4), right[:rank].reshape(rank, 4, 4)


def _order_digits(operations_by_digit: Mapping[int, Sequence[_Operation]]) -> list[int]:
    """Return the digits in a greedy order: each next one leaves the smallest state."""
    ordered_digits: list[int] = []

    def compute_log_growth(digit: int) -> float:
        return sum(
            math.log(len(operation.tensor)) * (-1 if operation.partner in ordered_digits else 1)
            for operation in operations_by_digit[digit]
        )

    remaining_digits = sorted(operations_by_digit)
    while remaining_digits:
        ordered_digits.append(min(remaining_digits, key=compute_log_growth))
        remaining_digits.remove(ordered_digits[-1])
    return ordered_digits
