"""Scaling, merging and resampling of row weights, which the gate search interprets as row counts."""

import numpy as np

from qusfc.ml.preprocessing.labels import ClassWeight
from qusfc.ml.preprocessing.weights import DistinctRows, apply_class_weight, merge_duplicate_rows

# Above this total, the ridge penalties are lost to rounding in the Hessian.
_MAX_TOTAL_WEIGHT = 1e7


def compute_row_counts(
    sample_weights: np.ndarray, class_weight: ClassWeight, classes: np.ndarray, class_indices: np.ndarray
) -> np.ndarray:
    """Return the product of each row's sample and class weights, [rows], scaled to be usable as a row count.

    Weights with a mean below 1, such as those that sum to 1, are scaled up: as counts they would justify no gate.
    """
    weights = apply_class_weight(sample_weights, class_weight, classes, class_indices)
    row_count = np.count_nonzero(sample_weights)
    total_weight = min(max(weights.sum(), sample_weights.sum()), _MAX_TOTAL_WEIGHT)
    return weights * (max(total_weight, row_count) / weights.sum())


def merge_equal_rows(encodings: list[np.ndarray], class_indices: np.ndarray, row_weights: np.ndarray) -> DistinctRows:
    """Merge the rows that are equal in class and in all `encodings`, [rows, bits], so weights and copies fit alike."""
    packed_rows = np.hstack([_pack_rows(bits) for bits in encodings])
    rows = merge_duplicate_rows(packed_rows, class_indices.astype(np.uint8), row_weights)
    # Sorting changes the rounding of the angles, whose hash identifies the paid jobs of a prediction in a store.
    if (rows.weights == 1).all():
        return DistinctRows(np.sort(rows.indices), rows.weights)
    return rows


def _pack_rows(bits: np.ndarray) -> np.ndarray:
    """Return ``np.packbits(bits, axis=1)``, which is several times slower on a column-major array."""
    packed_rows = np.zeros_like(bits[:, ::8], dtype=np.uint8)
    for offset in range(8):
        columns = bits[:, offset::8]
        packed_rows[:, : columns.shape[1]] |= columns * np.uint8(128 >> offset)
    return packed_rows


def resample_rows(row_weights: np.ndarray, sample_size: int) -> np.ndarray:
    """Return `sample_size` row indices in proportion to `row_weights`, [rows], by systematic sampling.

    Example:
        >>> resample_rows(np.array([1.0, 0, 3]), 4).tolist()
        [0, 2, 2, 2]
    """
    cumulative_weights = row_weights.cumsum()
    return np.searchsorted(cumulative_weights, (np.arange(sample_size) + 0.5) * cumulative_weights[-1] / sample_size)
