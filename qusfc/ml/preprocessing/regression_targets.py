"""Validation and standardisation of a regressor's targets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_X_y

from qusfc.errors import InputError

MAX_OUTPUTS = 100


class StandardisedTargets(NamedTuple):
    """Targets as ``mean + standard_deviation * scores``. Constant targets have scores of zero."""

    scores: np.ndarray
    mean: float
    standard_deviation: float


def validate_target_columns(estimator: BaseEstimator | str, X: np.ndarray, y: ArrayLike) -> np.ndarray:
    """Validate `y`, [rows] or [rows, outputs], against `X`, and return it as floats, [rows, outputs]."""
    targets = _validate_targets(estimator, X, y, multi_output=True).reshape(len(X), -1)
    if targets.shape[1] > MAX_OUTPUTS:
        raise InputError(f"y has {targets.shape[1]:,} outputs, which exceeds the limit of {MAX_OUTPUTS}")
    return targets


def standardise_targets(estimator: BaseEstimator | str, X: np.ndarray, y: ArrayLike) -> StandardisedTargets:
    """Validate `y`, [rows], against `X`, and return its standard scores. Errors name `estimator`.

    Example:
        >>> standardise_targets("a regressor", np.eye(2), [4, 8])
        StandardisedTargets(scores=array([-1.,  1.]), mean=6.0, standard_deviation=2.0)
    """
    targets = _validate_targets(estimator, X, y, multi_output=False)
    # Dividing by the maximum first prevents overflow and underflow in the squares.
    max_magnitude = abs(targets).max() or 1.0
    normalised = targets / max_magnitude
    mean = normalised.mean()
    standard_deviation = normalised.std()
    scores = (normalised - mean) / (standard_deviation or 1)
    return StandardisedTargets(scores, float(mean * max_magnitude), float(standard_deviation * max_magnitude))


def _validate_targets(estimator: BaseEstimator | str, X: np.ndarray, y: ArrayLike, *, multi_output: bool) -> np.ndarray:
    if issparse(y):
        raise InputError("y must be a dense array, not a sparse matrix")
    try:
        targets = check_X_y(X, y, y_numeric=True, multi_output=multi_output, estimator=estimator)[1].astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must be a finite number for each row: {error}") from None
    if not np.isfinite(targets).all():
        raise InputError("y must be finite, but contains NaN or infinity")
    return targets
