"""Validation of the numeric feature matrix that the encodings, networks and kernel models take."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from qusfc.errors import InputError
from qusfc.ml.preprocessing.columns import reject_sparse_input

_COLUMN_ENCODER_HINT = "For text and missing values, use make_pipeline(ColumnEncoder(), model)"


def validate_features(estimator: BaseEstimator, X: ArrayLike, *, reset: bool) -> np.ndarray:
    """Return `X` as finite floats, [rows, columns].

    With `reset`, the column count and names are recorded on `estimator`. Otherwise they are checked against it.
    """
    reject_sparse_input(X)
    try:
        return validate_data(estimator, X, reset=reset, dtype=np.float64)
    except ValueError as error:
        raise InputError(_describe_invalid_column(X) or str(error)) from None
    except TypeError:
        # scikit-learn's estimator checks require a TypeError for an array of arbitrary objects.
        if isinstance(X, pd.DataFrame) and (message := _describe_invalid_column(X)):
            raise InputError(message) from None
        raise


def _describe_invalid_column(X: ArrayLike) -> str | None:
    """Return an error message for the first column that is not finite and numeric, or None if there is none."""
    frame = X
    if not isinstance(frame, pd.DataFrame):
        cells = np.asarray(X, dtype=object)
        if cells.ndim != 2:
            return None
        frame = pd.DataFrame(cells)
    for name, column in frame.items():
        if column.dtype.kind in "mM":
            return f"column {name!r} of X has dtype {column.dtype}: convert it to numbers"
        values = pd.to_numeric(column.astype(object), errors="coerce").to_numpy()
        invalid_indices = np.flatnonzero(~np.isfinite(values))
        if invalid_indices.size == 0:
            continue
        row_index = invalid_indices[0]
        location = f"column {name!r} of X, at row index {row_index},"
        if np.isinf(values[row_index]):
            return f"{location} contains infinity: every value must be finite"
        if column.isna().iloc[row_index]:
            return f"{location} contains a missing value (NaN). {_COLUMN_ENCODER_HINT}"
        return f"{location} contains the non-numeric value {column.iloc[row_index]!r:.40}. {_COLUMN_ENCODER_HINT}"
    return None
