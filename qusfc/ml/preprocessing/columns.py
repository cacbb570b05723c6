"""Encoding of numeric, boolean and text columns with missing values as a matrix of finite numbers."""

import warnings
from decimal import Decimal
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from qusfc.errors import InputError
from qusfc.validation import check_choice, check_integer

# What a feature's values 1 and 0 state about its column, or None if the feature is the column's own number.
type FeatureCondition = tuple[str, str] | None

MAX_CELLS = 250_000_000
_UNSEEN_POLICIES = ("warn", "error")
_MAX_LISTED_CATEGORIES = 5


class CellTypeError(InputError, TypeError):
    """A cell is neither a string nor a number. scikit-learn's estimator checks require a `TypeError`."""


class _ColumnSummary(NamedTuple):
    """One column's entries in the fitted attributes of `ColumnEncoder`."""

    categories: list[str] | None
    kept_count: int
    median: float
    has_missing_values: bool


class ColumnEncoder(TransformerMixin, BaseEstimator):
    """Encodes a frame or array, [rows, columns], as finite floats, [rows, features].

    A numeric or boolean column is kept, and its missing values are imputed with its median. A text or categorical
    column is one-hot encoded. A column with missing values in training also gets a missing-value indicator.

    Args:
        unseen: The handling of a category that was not seen in training. "warn" names it and treats it as missing,
            which lets cross-validation run on rare categories. "error" raises an `InputError`.
        max_categories: The maximum number of one column's categories that get a feature each. The rarer ones share one.

    Attributes:
        columns_: Each column's name.
        categories_: Each column's categories as strings, those with a feature first, or None if it is numeric.
        kept_: How many of each column's categories have a feature.
        medians_, gaps_: Each column's imputed value, and whether it had missing values in training.

    Example:
        >>> frame = pd.DataFrame({"age": [30, None, 50], "eyes": ["blue", "brown", "blue"]})
        >>> encoder = ColumnEncoder().fit(frame)
        >>> encoder.get_feature_names_out().tolist()
        ['age', 'age is missing', 'eyes = blue', 'eyes = brown']
        >>> encoder.transform(frame)[1].tolist()
        [40.0, 1.0, 0.0, 1.0]
    """

    def __init__(self, unseen: str = "warn", max_categories: int = 64) -> None:
        self.unseen = unseen
        self.max_categories = max_categories

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn each column's type, and its categories or median."""
        check_choice("unseen", self.unseen, _UNSEEN_POLICIES)
        max_categories = check_integer("max_categories", self.max_categories, 1, 10_000)
        frame = self._validate_frame(X, reset=True)
        self.columns_ = [str(name) for name in frame.columns]
        summaries = [_summarise_column(str(name), cells, max_categories) for name, cells in frame.items()]
        self.categories_ = [summary.categories for summary in summaries]
        self.kept_ = [summary.kept_count for summary in summaries]
        self.medians_ = [summary.median for summary in summaries]
        self.gaps_ = [summary.has_missing_values for summary in summaries]
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the features of each row, [rows, features]."""
        check_is_fitted(self, "gaps_")
        frame = self._validate_frame(X, reset=False)
        feature_counts = self._count_features()
        feature_count = sum(feature_counts)
        if len(frame) * feature_count > MAX_CELLS:
            raise InputError(
                f"X has {len(frame):,} rows of {feature_count:,} features, which exceeds the limit of "
                f"{MAX_CELLS:,} cells"
            )
        features = np.zeros((len(frame), feature_count), order="F")
        column_views = np.split(features, np.cumsum(feature_counts)[:-1], axis=1)
        for column_index, (_, cells) in enumerate(frame.items()):
            self._encode_column(column_index, cells, out=column_views[column_index])
        return features

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return each feature's name, [features]."""
        check_is_fitted(self, "gaps_")
        column_names = self.columns_ if input_features is None else np.asarray(input_features, dtype=object).tolist()
        # scikit-learn's estimator checks match the start of both messages.
        if len(column_names) != len(self.columns_):
            raise InputError(
                f"input_features should have length equal to the {len(self.columns_)} columns, not {len(column_names)}"
            )
        if hasattr(self, "feature_names_in_") and column_names != self.columns_:
            raise InputError(f"input_features is not equal to feature_names_in_: {', '.join(self.columns_):.200}")
        feature_names = [
            name if condition is None else condition[0]
            for column_index, name in enumerate(column_names)
            for condition in self._build_conditions(column_index, name)
        ]
        return np.array(feature_names, dtype=object)

    def sources(self) -> np.ndarray:
        """Return the index of each feature's column, [features]."""
        return np.repeat(np.arange(len(self.columns_)), self._count_features())

    def conditions(self) -> list[FeatureCondition]:
        """Return what each feature's values 1 and 0 state about its column, or None if it is the column's number."""
        return [
            condition
            for column_index, name in enumerate(self.columns_)
            for condition in self._build_conditions(column_index, name)
        ]

    def _build_conditions(self, column_index: int, name: str) -> list[FeatureCondition]:
        categories = self.categories_[column_index]
        kept_count = self.kept_[column_index]
        conditions: list[FeatureCondition] = [None]
        if categories is not None:
            conditions = [(f"{name} = {category}", f"{name} != {category}") for category in categories[:kept_count]]
            if kept_count < len(categories):
                conditions.append((f"{name} is rare", f"{name} is not rare"))
        if self.gaps_[column_index]:
            conditions.append((f"{name} is missing", f"{name} is not missing"))
        return conditions

    def _count_features(self) -> list[int]:
        """Return the number of features of each column."""
        return [len(self._build_conditions(column_index, name)) for column_index, name in enumerate(self.columns_)]

    def _encode_column(self, column_index: int, cells: pd.Series, out: np.ndarray) -> None:
        """Write one column's features into `out`, [rows, features of the column], which must be zero."""
        name = self.columns_[column_index]
        is_numeric = self.categories_[column_index] is None
        if is_numeric:
            values = _convert_to_floats(name, cells)
            is_missing = np.isnan(values)
            out[:, 0] = np.where(is_missing, self.medians_[column_index], values)
        else:
            category_indices = self._find_category_indices(column_index, cells)
            is_missing = category_indices < 0
            out[~is_missing, np.minimum(category_indices[~is_missing], self.kept_[column_index])] = 1
        if self.gaps_[column_index]:
            out[:, -1] = is_missing
        elif cells.hasnans:
            replacement = "its median" if is_numeric else "none of its categories"
            warnings.warn(
                f"column {name!r} had no missing values in training: a missing value is encoded as {replacement}",
                stacklevel=3,
            )

    def _find_category_indices(self, column_index: int, cells: pd.Series) -> np.ndarray:
        """Return each cell's index into the column's categories, or −1 if it is missing or unseen: [rows]."""
        name = self.columns_[column_index]
        codes, values = _factorise_column(name, cells)
        category_indices = pd.Index(self.categories_[column_index], dtype=object).get_indexer(values)
        unseen_values = values[category_indices < 0].tolist()
        if unseen_values:
            listing = ", ".join(f"{value!r:.40}" for value in unseen_values[:_MAX_LISTED_CATEGORIES])
            if len(unseen_values) > _MAX_LISTED_CATEGORIES:
                listing += ", ..."
            message = f"column {name!r} has categories that were not seen in training: {listing}"
            if check_choice("unseen", self.unseen, _UNSEEN_POLICIES) == "error":
                raise InputError(message)
            warnings.warn(f"{message}. They are treated as missing", stacklevel=3)
        return np.append(category_indices, -1)[codes]

    def _validate_frame(self, X: ArrayLike, *, reset: bool) -> pd.DataFrame:
        """Return `X` as a frame. With `reset` its columns are recorded, and otherwise they are checked."""
        table = validate_dense_input(X)
        try:
            if not isinstance(table, pd.DataFrame):
                cells = check_array(table, dtype=None, ensure_all_finite=False)
            elif 0 in table.shape:
                raise ValueError(f"X needs a row and a column, but has the shape {list(table.shape)}")
            validate_data(self, table, reset=reset, skip_check_array=True)
        except ValueError as error:
            raise InputError(str(error).strip()) from None
        if not isinstance(table, pd.DataFrame):
            names = getattr(self, "feature_names_in_", _generate_column_names(cells.shape[1]))
            return pd.DataFrame(cells, columns=names)
        # scikit-learn compares column names only if they are strings.
        if not reset and self.columns_ != _generate_column_names(len(self.columns_)):
            names = [str(name) for name in table.columns]
            if names != self.columns_:
                raise InputError(
                    f"the columns of X must be those of training, in order: expected {', '.join(self.columns_):.200}, "
                    f"received {', '.join(names):.200}"
                )
        return table


def reject_sparse_input(X: object) -> None:
    """Raise an `InputError` if `X` is a SciPy sparse matrix."""
    if issparse(X):
        raise InputError(f"X must be dense, not a sparse {type(X).__name__}: pass X.toarray()")


def validate_dense_input(X: ArrayLike) -> ArrayLike:
    """Return `X`, with a list or tuple converted to an object array so that NumPy does not coerce numbers to strings.

    Raises:
        InputError: If `X` is sparse or ragged.
    """
    reject_sparse_input(X)
    if not isinstance(X, list | tuple):
        return X
    try:
        return np.array(X, dtype=object)
    except ValueError:
        raise InputError("X must have the shape [rows, columns], but its rows differ in shape") from None


def _generate_column_names(column_count: int) -> list[str]:
    return [f"x{index}" for index in range(column_count)]


def _summarise_column(name: str, cells: pd.Series, max_categories: int) -> _ColumnSummary:
    is_categorical = cells.dtype.kind == "O" and pd.api.types.infer_dtype(cells.dropna()) in ("string", "categorical")
    if not is_categorical:
        values = _convert_to_floats(name, cells)
        present_values = values[~np.isnan(values)]
        median = float(np.median(present_values)) if present_values.size else 0.0
        return _ColumnSummary(None, 0, median, present_values.size < values.size)

    codes, categories = _factorise_column(name, cells)
    # Distinct values can have the same string, such as 1 and "1".
    counts = pd.Series(np.bincount(codes[codes >= 0], minlength=categories.size), categories).groupby(level=0).sum()
    kept_count = counts.size
    if kept_count > max_categories:
        counts = counts.sort_values(ascending=False, kind="stable")
        kept_count = min(max_categories, int((counts > 1).sum()))
        warnings.warn(
            f"column {name!r} has {counts.size:,} categories, of which the {counts.size - kept_count:,} rarest are "
            "merged into one. If it is an identifier, exclude it",
            stacklevel=2,
        )
    return _ColumnSummary(counts.index.tolist(), kept_count, 0.0, bool((codes < 0).any()))


def _factorise_column(name: str, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's index into the column's distinct values (−1 if it is missing), and those values as strings."""
    try:
        codes, values = pd.factorize(cells)
    except TypeError as error:
        raise CellTypeError(f"column {name!r} must hold strings or numbers: {error}") from None
    # One missing value makes pandas convert a column's integers to floats.
    strings = [str(int(value) if isinstance(value, float) and value.is_integer() else value) for value in values]
    return codes, np.array(strings, dtype=object)


def _convert_to_floats(name: str, cells: pd.Series) -> np.ndarray:
    """Return a numeric column as floats, [rows], with NaN for each missing value."""
    if cells.dtype.kind not in "biuf":
        cells = cells.astype(object).where(cells.notna(), np.nan)
        for cell in cells.tolist():
            if isinstance(cell, str):
                raise InputError(f"column {name!r} is numeric, but contains the string {cell!r:.40}")
            if not isinstance(cell, Real | Decimal | np.bool_):
                # scikit-learn's estimator checks match the second clause.
                raise CellTypeError(
                    f"column {name!r} holds a {type(cell).__name__}, "
                    "but each argument must be a string or a real number"
                )
    values = cells.to_numpy(dtype=float, na_value=np.nan)
    if np.isinf(values).any():
        raise InputError(f"column {name!r} contains infinity: every value must be finite or missing")
    return values
