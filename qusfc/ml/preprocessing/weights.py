"""Validation of `sample_weight`, its combination with `class_weight`, and the merging of duplicate rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qusfc.errors import InputError
from qusfc.ml.preprocessing.labels import ClassWeight, compute_row_weights
from qusfc.validation import check_finite, check_float_array

MAX_SAMPLE_WEIGHT = 1e12


class DistinctRows(NamedTuple):
    """The distinct rows of positive weight, in an order that depends only on their values.

    Attributes:
        indices: The first index of each in the input, [distinct rows].
        weights: The total weight of each, [distinct rows].
    """

    indices: np.ndarray
    weights: np.ndarray


def validate_sample_weight(sample_weight: ArrayLike | None, row_count: int) -> np.ndarray:
    """Return a new array of each row's weight, [rows]. A weight of k counts as k copies of the row, and None as 1.

    Example:
        >>> validate_sample_weight([2, 0, 1], 3)
        array([2., 0., 1.])
    """
    if sample_weight is None:
        return np.ones(row_count)
    weights = check_float_array("sample_weight", np.asarray(sample_weight, dtype=object))
    if weights.ndim == 0:
        weights = np.full(row_count, weights)
    if weights.shape != (row_count,):
        raise InputError(
            f"sample_weight must have one number for each of the {row_count:,} rows of X, "
            f"not the shape {list(weights.shape)}"
        )
    check_finite("sample_weight", weights)
    is_outside = (weights < 0) | (weights > MAX_SAMPLE_WEIGHT)
    if is_outside.any():
        raise InputError(f"each sample_weight must lie in [0, {MAX_SAMPLE_WEIGHT:g}], not {weights[is_outside][0]:g}")
    if not weights.any():
        raise InputError("every sample_weight is zero: at least one weight must be non-zero")
    return weights


def apply_class_weight(
    sample_weights: np.ndarray, class_weight: ClassWeight, classes: np.ndarray, class_indices: np.ndarray
) -> np.ndarray:
    """Return validated `sample_weights`, [rows], multiplied by the weight of each row's class.

    "balanced" gives every class of positive weight the same total, and preserves the total of all rows.

    Args:
        classes, class_indices: The results of `encode_labels`.

    Example:
        >>> apply_class_weight(np.array([1.0, 2, 1]), "balanced", np.array(["a", "b"]), np.array([1, 0, 1]))
        array([1., 2., 1.])
    """
    if isinstance(class_weight, str) and class_weight == "balanced":
        class_totals = np.bincount(class_indices, sample_weights)
        balanced_total = class_totals.sum() / np.count_nonzero(class_totals)
        return sample_weights * balanced_total / np.where(class_totals > 0, class_totals, 1)[class_indices]
    return sample_weights * compute_row_weights(class_weight, classes, class_indices)


def merge_duplicate_rows(X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> DistinctRows:
    """Drop the rows of zero weight, and merge those that are equal in both `X` and `targets`, [rows, ...].

    A fit to the result is the same whether a row is repeated or weighted, and whatever the order of the rows. It also
    keeps the copies of a row out of different cross-validation folds.

    Example:
        >>> merge_duplicate_rows(np.array([[5.0], [3], [5], [4]]), np.zeros(4), np.array([1.0, 1, 1, 0]))
        DistinctRows(indices=array([1, 0]), weights=array([1., 2.]))
    """
    positive_indices = np.flatnonzero(weights)
    table = np.column_stack([X, targets])[positive_indices]
    if table.dtype == np.uint8:
        # A row of bytes has the same sort order as one value, which compares much faster.
        table = np.ascontiguousarray(table).view(f"V{table.shape[1]}")[:, 0]
    _, first_indices, group_indices = np.unique(table, axis=0, return_index=True, return_inverse=True)
    return DistinctRows(positive_indices[first_indices], np.bincount(group_indices, weights[positive_indices]))
