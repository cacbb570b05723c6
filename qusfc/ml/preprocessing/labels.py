"""Validation, encoding and weighting of a classifier's labels."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import column_or_1d

from qusfc.errors import InputError
from qusfc.validation import check_float

type ClassWeight = str | dict[Hashable, float] | None

MAX_CLASSES = 100
_LABEL_TYPES = ("string", "boolean", "integer", "floating", "mixed-integer-float")


def encode_labels(y: ArrayLike | None, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, [classes], and each row's index into them, [rows].

    Example:
        >>> [array.tolist() for array in encode_labels(["b", "a", "b"], 3)]
        [['a', 'b'], [1, 0, 1]]
    """
    # scikit-learn's estimator checks match "requires y to be passed" and "Unknown label type".
    if y is None:
        raise InputError("a classifier requires y to be passed, but the target y is None")
    if issparse(y):
        raise InputError("y must be a dense array with one label for each row, not a sparse matrix")
    # Without dtype=object, NumPy converts a list's numbers and missing values to strings if it holds any string.
    cells = np.asarray(y, dtype=object)
    if cells.shape not in ((row_count,), (row_count, 1)):
        message = f"y must have one label for each of the {row_count:,} rows of X, not the shape {list(cells.shape)}"
        if cells.ndim > 1:
            message += ": multi-label and one-hot targets are not supported"
        raise InputError(message)
    is_missing = pd.isna(cells.ravel())
    if is_missing.any():
        raise InputError(f"y must have a label for every row, but row {is_missing.argmax():,} is missing (NaN)")
    label_type = pd.api.types.infer_dtype(cells.ravel())
    if label_type not in _LABEL_TYPES:
        raise InputError(f"Unknown label type ({label_type}): y must be all text, all integers or all booleans")

    labels = column_or_1d(np.asarray(y), warn=True)
    if labels.dtype == object and label_type != "string":
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f":
        is_integral = np.isfinite(labels) & (labels == labels.round())
        if not is_integral.all():
            raise InputError(
                f"Unknown label type (continuous): y contains the non-integer {labels[is_integral.argmin()]}. "
                "Group the values into classes, or convert them to strings"
            )
    classes, class_indices = find_classes(labels)
    if classes.size > MAX_CLASSES:
        raise InputError(f"y has {classes.size:,} classes, which exceeds the limit of {MAX_CLASSES}")
    return classes, class_indices


def find_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ``np.unique(labels, return_inverse=True)``. Objects are hashed, since sorting all of them is slow."""
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    class_indices, classes = pd.factorize(labels, sort=True)
    return classes, class_indices


def compute_row_weights(class_weight: ClassWeight, classes: np.ndarray, class_indices: np.ndarray) -> np.ndarray:
    """Return each row's weight, [rows], for a `class_weight` as in `SVC` and the results of `encode_labels`.

    Example:
        >>> compute_row_weights("balanced", *encode_labels(["b", "a", "b"], 3))
        array([0.75, 1.5 , 0.75])
    """
    if class_weight is None:
        return np.ones(class_indices.size)
    if isinstance(class_weight, str) and class_weight == "balanced":
        return compute_sample_weight("balanced", class_indices)
    labels = classes.tolist()
    # A cross-validation fold may lack a class, so an unknown key is an error only if some class then has no weight.
    if not isinstance(class_weight, dict) or (class_weight.keys() - labels and set(labels) - class_weight.keys()):
        raise InputError(f'class_weight must be "balanced" or a dict keyed by class, not {class_weight!r:.60}')
    weights = [check_float(f"class_weight[{label!r}]", class_weight.get(label, 1), 1e-9, 1e9) for label in labels]
    return np.array(weights)[class_indices]
