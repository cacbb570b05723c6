"""Evaluate a classifier of two columns on a regular grid."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from qusfc.errors import InputError
from qusfc.validation import check_integer

_MARGIN_FRACTION = 0.08
_EXACT_PARAMETERS = {"backend": "native", "shots": None, "noise": None, "method": "auto"}


class GridPredictions(NamedTuple):
    """The grid's coordinates along each column, [resolution], and the predicted label at each point, [y, x]."""

    x: np.ndarray
    y: np.ndarray
    labels: np.ndarray


def validate_2d_points(X: ArrayLike) -> np.ndarray:
    """Return `X` as floats, [rows, 2], with NaN for missing values. Raises `InputError` for any other input."""
    if np.ndim(X) != 2 or np.shape(X)[1] != 2:
        raise InputError(f"X must have two columns for a decision boundary, not the shape {list(np.shape(X))}")
    try:
        points = pd.DataFrame(X).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold numbers for a decision boundary, not text: {error!s:.100}") from None
    is_invalid = np.isinf(points).any(axis=0) | np.isnan(points).all(axis=0)
    if is_invalid.any():
        raise InputError(
            f"X must hold finite numbers for a decision boundary, "
            f"but column {is_invalid.argmax()} has an infinite value or only missing values"
        )
    return points


def predict_on_grid(model: BaseEstimator, X: ArrayLike, resolution: int = 200) -> GridPredictions:
    """Predict on a grid that covers the rows of `X`. A quantum model runs natively and exactly, never on a device.

    Example:
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> X = [[0, 0], [1, 0]]
        >>> predict_on_grid(DecisionTreeClassifier().fit(X, ["a", "b"]), X, 2).labels.tolist()
        [['a', 'b'], ['a', 'b']]
    """
    points = validate_2d_points(X)
    resolution = check_integer("resolution", resolution, 2, 2000)
    lower = np.nanmin(points, axis=0)
    upper = np.nanmax(points, axis=0)
    margin = _MARGIN_FRACTION * np.where(upper > lower, upper - lower, np.maximum(abs(upper), 1))
    x, y = np.linspace(lower - margin, upper + margin, resolution).T
    grid = np.column_stack([np.tile(x, resolution), y.repeat(resolution)])
    inputs = pd.DataFrame(grid, columns=X.columns) if isinstance(X, pd.DataFrame) else grid
    labels = _create_exact_model(model).predict(inputs)
    return GridPredictions(x, y, labels.reshape(resolution, resolution))


def _create_exact_model(model: BaseEstimator) -> BaseEstimator:
    """Return a copy of `model` whose quantum estimators have `_EXACT_PARAMETERS`, or `model` if it has none."""
    model = getattr(model, "best_estimator_", model)
    parameters = model.get_params()
    prefixes = [name.removesuffix("backend") for name in parameters if name.rpartition("__")[2] == "backend"]
    if not prefixes:
        return model
    # set_params does not reach the fitted clones inside an ensemble. They share its backend object, so deepcopy's
    # memo replaces that object everywhere.
    backends = [parameters[prefix + "backend"] for prefix in prefixes]
    memo = {id(backend): "native" for backend in backends if not isinstance(backend, str)}
    overrides = {
        prefix + name: value
        for prefix in prefixes
        for name, value in _EXACT_PARAMETERS.items()
        if prefix + name in parameters
    }
    return deepcopy(model, memo).set_params(**overrides)
