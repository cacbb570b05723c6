"""A target as the distinct rows that a branching program must fit, after its symmetries are removed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qusfc.targets.symmetric import BranchingTarget, SymmetricTarget, find_symmetric_form
from qusfc.targets.target import Target

type BitGroups = tuple[tuple[int, ...], ...]


@dataclass(frozen=True, eq=False)
class Problem:
    """Labelled rows, each of which represents all inputs with the same Hamming weight in every group of bits.

    Attributes:
        groups: The indices of the input bits in each group. The target does not depend on a bit that is in no group.
        hamming_weights: The number of set bits in each group, [rows, groups].
        labels: Pr(1), [rows].
    """

    groups: BitGroups
    hamming_weights: np.ndarray
    labels: np.ndarray

    @cached_property
    def group_sizes(self) -> np.ndarray:
        return np.array([len(group) for group in self.groups], dtype=np.int64)

    def select_rows(self, row_indices: np.ndarray) -> Problem:
        return replace(self, hamming_weights=self.hamming_weights[row_indices], labels=self.labels[row_indices])

    def sample_rows(self, max_rows: int, rng: np.random.Generator) -> Problem:
        """Return the problem on at most `max_rows` random rows."""
        if self.labels.size <= max_rows:
            return self
        return self.select_rows(rng.choice(self.labels.size, max_rows, replace=False))

    def find_period(self) -> int:
        """Return the smallest period of the labels in the total Hamming weight, or N + 1 if they have none."""
        totals = self.hamming_weights.sum(axis=1, dtype=np.int64)
        bit_count = int(self.group_sizes.sum())
        for period in range(2, bit_count + 1):
            labels_by_residue = np.zeros(period)
            labels_by_residue[totals % period] = self.labels
            if np.array_equal(labels_by_residue[totals % period], self.labels):
                return period
        return bit_count + 1


def build_tied_problem(target: BranchingTarget) -> Problem:
    """Return the problem in which the bits that `target` treats as interchangeable share a group."""
    symmetric = find_symmetric_form(target)
    if symmetric is not None:
        hamming_weights = np.flatnonzero(~np.isnan(symmetric.probabilities))
        groups = (tuple(range(target.bits)),)
        return Problem(groups, hamming_weights[:, None].astype(np.uint8), symmetric.probabilities[hamming_weights])
    assert isinstance(target, Target)
    bit_indices, table = _remove_irrelevant_bits(target)
    return _build_problem(target, _group_interchangeable_bits(bit_indices, table))


def build_untied_problem(target: BranchingTarget) -> Problem:
    """Return the problem in which each bit that `target` depends on is a group."""
    if isinstance(target, SymmetricTarget):
        target = target.to_table()
    bit_indices, _ = _remove_irrelevant_bits(target)
    return _build_problem(target, tuple((index,) for index in bit_indices))


def _remove_irrelevant_bits(target: Target) -> tuple[list[int], np.ndarray]:
    """Return the indices of bits that determine the labels, and the table with one axis for each of those bits."""
    table = target.probabilities.reshape([2] * target.bits).T
    bit_indices: list[int] = []
    for bit_index in range(target.bits):
        low, high = np.moveaxis(table, len(bit_indices), 0)
        if (np.abs(low - high) > 0).any():
            bit_indices.append(bit_index)
        else:
            table = np.fmax(low, high)
    return bit_indices, table


def _group_interchangeable_bits(bit_indices: list[int], table: np.ndarray) -> BitGroups:
    """Partition `bit_indices` so that `table`, its unspecified entries included, is invariant within each group."""
    table = np.nan_to_num(table, nan=-1)
    axis_groups: list[list[int]] = []
    for axis in range(table.ndim):
        for group in axis_groups:
            pair_table = np.moveaxis(table, (group[0], axis), (0, 1))
            if np.array_equal(pair_table[0, 1], pair_table[1, 0]):
                group.append(axis)
                break
        else:
            axis_groups.append([axis])
    return tuple(tuple(bit_indices[axis] for axis in group) for group in axis_groups)


def _build_problem(target: Target, groups: BitGroups) -> Problem:
    inputs = target.inputs.astype(np.uint32)
    masks = [sum(1 << index for index in group) for group in groups]
    row_keys = np.zeros_like(inputs)
    for group, mask in zip(groups, masks, strict=True):
        row_keys = row_keys * (len(group) + 1) + np.bitwise_count(inputs & mask)
    inputs = inputs[np.unique(row_keys, return_index=True)[1]]
    hamming_weights = np.empty((inputs.size, len(groups)), dtype=np.uint8)
    for group_index, mask in enumerate(masks):
        hamming_weights[:, group_index] = np.bitwise_count(inputs & mask)
    return Problem(groups, hamming_weights, target.probabilities[inputs])
