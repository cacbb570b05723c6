"""Validate the data and the models that `compare` receives."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from qusfc.errors import InputError
from qusfc.ml.benchmark import catalogue
from qusfc.ml.benchmark.splitting import Inputs
from qusfc.ml.preprocessing.columns import validate_dense_input
from qusfc.tables.display import format_value_list
from qusfc.validation import check_finite, check_float_array


def validate_inputs(name: str, X: ArrayLike) -> Inputs:
    """Return `X` as a non-empty frame or array, [rows, columns]."""
    inputs = X if isinstance(X, pd.DataFrame) else np.asarray(validate_dense_input(X))
    if inputs.ndim != 2 or 0 in inputs.shape:
        raise InputError(f"{name} must have the shape [rows, columns], not {list(inputs.shape)}")
    return inputs


def validate_regression_targets(name: str, y: ArrayLike, row_count: int) -> np.ndarray:
    """Return `y` as finite floats, [rows]."""
    targets = check_finite(name, check_float_array(name, y))
    if targets.shape != (row_count,):
        raise InputError(f"{name} must have the shape [{row_count}], one target per row, not {list(targets.shape)}")
    return targets


def validate_test_data(
    test: tuple[ArrayLike, ArrayLike], column_count: int, classes: np.ndarray | None
) -> tuple[Inputs, np.ndarray]:
    """Return the test inputs and their labels, or their regression targets if `classes` is None."""
    inputs = validate_inputs("test[0]", test[0])
    if inputs.shape[1] != column_count:
        raise InputError(f"test[0] has {inputs.shape[1]:,} columns, but X has {column_count:,}")
    if classes is None:
        return inputs, validate_regression_targets("test[1]", test[1], len(inputs))
    labels = np.asarray(test[1])
    if set(classes.tolist()).isdisjoint(labels.ravel().tolist()):
        raise InputError(f"test[1] must contain at least one of the labels of y: {format_value_list(classes.tolist())}")
    if labels.shape != (len(inputs),):
        raise InputError(f"test[1] must have the shape [{len(inputs)}], one label per row, not {list(labels.shape)}")
    return inputs, labels


def validate_models(
    models: Iterable[str] | Mapping[str, str | BaseEstimator] | None, is_regression: bool
) -> dict[str, str | BaseEstimator]:
    """Return `models` as a dict from each display name to an estimator or a command-line name."""
    if models is None:
        models = list(catalogue.get_model_formats(is_regression))
    elif isinstance(models, str):
        models = [models]
    if not isinstance(models, Mapping):
        kinds = [catalogue.check_model_name(name, is_regression) for name in models]
        models = {kind: kind for kind in kinds}
    if not models:
        raise InputError("models is empty: it must contain at least one model")
    has_wrong_type = is_classifier if is_regression else is_regressor
    for name, model in models.items():
        if isinstance(model, BaseEstimator) and has_wrong_type(model):
            raise InputError(
                f"models[{name!r}] is a {type(model).__name__}, which needs regression={not is_regression}"
            )
    return {
        name: model if hasattr(model, "fit") else catalogue.check_model_name(model, is_regression)
        for name, model in models.items()
    }
