"""Thresholds that discretise one numeric feature: at its quantiles, and where the class distribution changes."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from qusfc.numerics.jit import jit_cached

# Of the likelihood-ratio test that moves a threshold off a quantile, before Bonferroni's correction for the rows.
_SIGNIFICANCE_LEVEL = 0.01


class _Split(NamedTuple):
    """A split of the sorted rows `start:stop` before `row_index`. `gain` is the decrease in entropy, in nats."""

    gain: float
    start: int
    row_index: int
    stop: int


def choose_cuts(
    values: np.ndarray, max_cuts: int, class_indices: np.ndarray | None = None, row_weights: np.ndarray | None = None
) -> list[float]:
    """Return at most `max_cuts` ascending thresholds, each between two adjacent distinct `values`, [rows].

    With few distinct values, every pair is separated. Otherwise the thresholds start at the quantiles, and each
    significant split of `class_indices`, [rows], replaces the nearest one if it separates the classes better.
    `row_weights`, [rows], are positive row counts.

    Example:
        >>> values = np.arange(100.0)
        >>> choose_cuts(values, 2), choose_cuts(values, 2, (values > 95).astype(int))
        ([24.5, 74.5], [24.5, 95.5])
    """
    levels, level_indices = np.unique(values, return_inverse=True)
    # Boundary b lies between levels b and b + 1.
    boundaries = list(range(min(levels.size - 1, max_cuts)))
    if levels.size - 1 > max_cuts:
        level_weights = np.bincount(level_indices, row_weights)
        fractions = level_weights.cumsum()[:-1] / level_weights.sum()
        boundaries = sorted({int(np.abs(fractions - (step + 0.5) / max_cuts).argmin()) for step in range(max_cuts)})
        if class_indices is not None:
            # Merging the rows of equal value and class makes the result independent of their order.
            class_count = class_indices.max() + 1
            keys, key_indices = np.unique(level_indices * class_count + class_indices, return_inverse=True)
            sorted_classes = keys % class_count
            weights = np.bincount(key_indices, row_weights).astype(float)
            rows_below = np.bincount(keys // class_count).cumsum()[:-1]
            splits = _find_splits(sorted_classes, weights, rows_below, max_cuts)
            is_separable = all(np.ptp(part) == 0 for part in np.split(sorted_classes, sorted(splits)))
            if not is_separable:
                quantiles = rows_below[boundaries]
                splits = sorted({_snap_to_quantile(split, quantiles, sorted_classes, weights) for split in splits})
            supervised = np.searchsorted(rows_below, splits).tolist()
            boundaries = _merge_boundaries(boundaries, supervised, fractions)
    return [_round_midpoint(levels[boundary], levels[boundary + 1]) for boundary in boundaries]


def _snap_to_quantile(split: int, quantiles: np.ndarray, sorted_classes: np.ndarray, weights: np.ndarray) -> int:
    """Return the row index `split`, or the nearest of `quantiles` if the labels between them do not justify it.

    Where the class distribution changes smoothly, the best split's exact position is noise, and would overfit.
    """
    start = quantiles[quantiles < split].max(initial=0)
    stop = quantiles[quantiles > split].min(initial=sorted_classes.size)
    entropies = _compute_split_entropies(sorted_classes[start:stop], weights[start:stop])
    gain = entropies[0] - entropies[split - start]
    if gain > math.log(weights.sum() / _SIGNIFICANCE_LEVEL):
        return split
    weights_below = np.cumulative_sum(weights, include_initial=True)
    return int(quantiles[np.abs(weights_below[quantiles] - weights_below[split]).argmin()])


def _merge_boundaries(quantiles: list[int], supervised: list[int], fractions: np.ndarray) -> list[int]:
    """Keep every supervised boundary, and for each one drop the nearest quantile boundary, while any remains."""
    remaining = [boundary for boundary in quantiles if boundary not in supervised]
    while remaining and len(remaining) + len(supervised) > len(quantiles):
        distances = np.abs(fractions[remaining, None] - fractions[supervised]).min(axis=1)
        del remaining[distances.argmin()]
    return sorted(remaining + supervised)


def _find_splits(
    sorted_classes: np.ndarray, sorted_weights: np.ndarray, candidates: np.ndarray, max_splits: int
) -> list[int]:
    """Split the rows recursively at `candidates` (ascending row indices), taking the largest gain first."""
    indices: list[int] = []
    pending: list[_Split] = []
    segments = [(0, sorted_classes.size)]
    while len(indices) < max_splits:
        splits = [_find_best_split(sorted_classes, sorted_weights, candidates, start, stop) for start, stop in segments]
        pending += [split for split in splits if split is not None]
        if not pending:
            break
        best = max(pending)
        pending.remove(best)
        indices.append(best.row_index)
        segments = [(best.start, best.row_index), (best.row_index, best.stop)]
    return indices


def _find_best_split(
    sorted_classes: np.ndarray, sorted_weights: np.ndarray, candidates: np.ndarray, start: int, stop: int
) -> _Split | None:
    """Return the split of rows `start:stop` with the least entropy, if it meets Fayyad and Irani's MDL criterion."""
    left_sizes = candidates[(candidates > start) & (candidates < stop)] - start
    classes = sorted_classes[start:stop]
    if not left_sizes.size or classes.min() == classes.max():
        return None
    weights = sorted_weights[start:stop]
    entropies = _compute_split_entropies(classes, weights)
    left_size = int(left_sizes[entropies[left_sizes].argmin()])
    gain = float(entropies[0] - entropies[left_size])
    class_count = np.count_nonzero(np.bincount(classes))
    split_cost = math.log(max(weights.sum() - 1, 1)) + math.log(3 ** int(class_count) - 2)
    split_cost += _compute_code_length(classes[:left_size], weights[:left_size])
    split_cost += _compute_code_length(classes[left_size:], weights[left_size:])
    split_cost -= _compute_code_length(classes, weights)
    return _Split(gain, start, start + left_size, stop) if gain > split_cost else None


def _compute_split_entropies(classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the total entropy of ``classes[:i]`` and ``classes[i:]`` for each i, [rows + 1], in nats."""
    class_count = classes.max() + 1
    prefix_entropies = _compute_prefix_entropies(classes, weights, class_count)
    reversed_entropies = _compute_prefix_entropies(classes[::-1].copy(), weights[::-1].copy(), class_count)
    return prefix_entropies + reversed_entropies[::-1]


@jit_cached
def _compute_prefix_entropies(classes: np.ndarray, weights: np.ndarray, class_count: int) -> np.ndarray:
    """Return length × entropy of each prefix of `classes`, [rows + 1], given their positive `weights`."""
    class_totals = np.zeros(class_count)
    class_terms = np.zeros(class_count)
    entropies = np.zeros(classes.size + 1)
    total_weight = 0.0
    term_sum = 0.0
    for row in range(classes.size):
        class_index = classes[row]
        total_weight += weights[row]
        class_totals[class_index] += weights[row]
        term = -class_totals[class_index] * math.log(class_totals[class_index])
        term_sum += term - class_terms[class_index]
        class_terms[class_index] = term
        entropies[row + 1] = term_sum + total_weight * math.log(total_weight)
    return entropies


def _compute_code_length(classes: np.ndarray, weights: np.ndarray) -> float:
    """Return the number of distinct `classes` times their entropy in nats: the criterion's cost of a code table."""
    class_sizes = np.bincount(classes, weights)
    return float(np.count_nonzero(class_sizes) * entr(class_sizes / weights.sum()).sum())


def _round_midpoint(low: float, high: float) -> float:
    """Return a number with few digits near the midpoint, so that a rule prints its threshold exactly."""
    midpoint = low / 2 + high / 2
    for digits in range(1, 16):
        rounded = float(f"{midpoint:.{digits}g}")
        if abs(rounded - midpoint) <= high / 8 - low / 8 and low <= rounded < high:
            return rounded
    return float(low)
