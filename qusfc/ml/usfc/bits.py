"""Encode columns as named bits."""

from copy import copy
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from qusfc.errors import InputError
from qusfc.ml.preprocessing.columns import ColumnEncoder, validate_dense_input
from qusfc.ml.preprocessing.labels import encode_labels
from qusfc.ml.usfc.cuts import choose_cuts
from qusfc.numerics.threads import THREAD_COUNT, run_in_threads
from qusfc.validation import check_integer

MAX_FEATURES = 5_000
MAX_BIT_CELLS = 500_000_000
# Wide data gets fewer thresholds for each column, so as to stay near max(_MIN_BIT_BUDGET, thresholds × this many).
_FULL_RESOLUTION_COLUMNS = 125
_MIN_BIT_BUDGET = 1_000
# With fewer rows, NumPy's calls are too short to overlap on threads.
_MIN_THREADED_ROWS = 20_000


class BitEncoder(TransformerMixin, BaseEstimator):
    """Binarises columns: one bit for each category, missing-value indicator and numeric threshold.

    Args:
        thresholds: The maximum number of thresholds for one column. They lie at class boundaries and at quantiles.
        unseen: As in `ColumnEncoder`.

    Example:
        >>> encoder = BitEncoder().fit([[1.0, "a"], [2.0, "b"], [4.0, "a"]])
        >>> encoder.get_feature_names_out().tolist()
        ['x0 > 1.5', 'x0 > 3', 'x1 = a']
        >>> encoder.transform([[2.5, "b"]]).tolist()
        [[True, False, False]]
    """

    def __init__(self, thresholds: int = 8, unseen: str = "warn") -> None:
        self.thresholds = thresholds
        self.unseen = unseen

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, row_weights: np.ndarray | None = None) -> Self:
        """Choose the bits, using the class labels `y` and the positive `row_weights`, both [rows], if they are given.

        A bit that is constant in training, or repeats or negates an earlier one, is dropped.
        """
        max_cuts = check_integer("thresholds", self.thresholds, 1, 256)
        self.encoder_ = ColumnEncoder(self.unseen).fit(X)
        conditions = self.encoder_.conditions()
        if len(conditions) > MAX_FEATURES:
            raise InputError(f"X encodes to {len(conditions):,} features, which exceeds the limit of {MAX_FEATURES:,}")
        bit_budget = max(_MIN_BIT_BUDGET, max_cuts * _FULL_RESOLUTION_COLUMNS)
        max_cuts = min(max_cuts, max(1, bit_budget // max(1, conditions.count(None))))
        features = self._encode_columns(X)
        class_indices = None if y is None else encode_labels(y, len(features))[1]
        if row_weights is not None:
            self._impute_weighted_medians(features, row_weights)
        self.boolean_columns_ = _find_boolean_columns(X)
        self._choose_bits(features, max_cuts, class_indices, row_weights)
        return self

    def refine_cuts(self, X: ArrayLike, thresholds: int, row_weights: np.ndarray) -> Self:
        """Return a copy with the same features, and up to `thresholds` cuts at each one's quantiles in `X`."""
        encoder = copy(self).set_params(thresholds=thresholds)
        encoder._choose_bits(self._encode_columns(X), thresholds, None, row_weights)
        return encoder

    def _choose_bits(
        self, features: np.ndarray, max_cuts: int, class_indices: np.ndarray | None, row_weights: np.ndarray | None
    ) -> None:
        cuts = {}

        def choose_feature_cuts(feature: int) -> None:
            cuts[feature] = choose_cuts(features[:, feature], max_cuts, class_indices, row_weights)

        thread_count = THREAD_COUNT if len(features) >= _MIN_THREADED_ROWS else 1
        run_in_threads(choose_feature_cuts, range(features.shape[1]), thread_count)
        unique_bits: dict[bytes, tuple[int, float]] = {}
        for feature, values in enumerate(features.T):
            for cut in cuts[feature]:
                bit = values > cut
                unique_bits.setdefault(np.packbits(bit ^ bit[0]).tobytes(), (feature, cut))
        self.features_ = np.array([feature for feature, _ in unique_bits.values()], dtype=int)
        self.cuts_ = np.array([cut for _, cut in unique_bits.values()], dtype=float)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return each row's bits, [rows, bits]."""
        features = self._encode_columns(X)
        if len(features) * self.cuts_.size > MAX_BIT_CELLS:
            raise InputError(
                f"X encodes to {len(features):,} rows of {self.cuts_.size:,} bits, "
                f"which exceeds the limit of {MAX_BIT_CELLS:,} cells"
            )
        bits = np.empty((len(features), self.cuts_.size), dtype=bool, order="F")
        for bit, (feature, cut) in enumerate(zip(self.features_, self.cuts_, strict=True)):
            np.greater(features[:, feature], cut, out=bits[:, bit])
        return bits

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the condition under which each bit is 1, [bits]."""
        return np.array([when_true for when_true, _ in self.get_conditions(input_features)], dtype=object)

    def get_bit_groups(self) -> np.ndarray:
        """Return each bit's group id, [bits]. A feature's thresholds form a group, as do a column's categories."""
        sources = self.encoder_.sources()[self.features_]
        is_text = np.array([categories is not None for categories in self.encoder_.categories_])
        return np.where(is_text[sources], -1 - sources, self.features_)

    def get_conditions(self, input_features: ArrayLike | None = None) -> list[tuple[str, str]]:
        """Return each bit's condition and its negation, as text. `input_features` names the columns of an array."""
        check_is_fitted(self, "cuts_")
        names = self.encoder_.get_feature_names_out(input_features)
        column_names = self.encoder_.columns_ if input_features is None else np.asarray(input_features)
        indicator_conditions = self.encoder_.conditions()
        column_indices = self.encoder_.sources()
        conditions = []
        for feature, cut in zip(self.features_, self.cuts_, strict=True):
            name = names[feature]
            column = column_indices[feature]
            indicator = indicator_conditions[feature]
            if indicator is not None:
                negation = indicator[1].removeprefix(self.encoder_.columns_[column])
                conditions.append((name, f"{column_names[column]}{negation}"))
            # A median of 0.5 in the missing cells gives a boolean column other thresholds.
            elif column in getattr(self, "boolean_columns_", ()) and cut == 0.5:
                conditions.append((f"{name} = True", f"{name} = False"))
            else:
                conditions.append((f"{name} > {cut:.15g}", f"{name} <= {cut:.15g}"))
        return conditions

    def _impute_weighted_medians(self, features: np.ndarray, row_weights: np.ndarray) -> None:
        """Replace each numeric column's median with its weighted median, in `encoder_` and in `features`."""
        if (row_weights == 1).all():
            return
        sources = self.encoder_.sources()
        for feature, condition in enumerate(self.encoder_.conditions()):
            if condition is not None:
                continue
            column = sources[feature]
            # A numeric feature's missing-value indicator follows it.
            is_missing = features[:, feature + 1] > 0 if self.encoder_.gaps_[column] else np.zeros(len(features), bool)
            if not is_missing.all():
                median = _compute_weighted_median(features[~is_missing, feature], row_weights[~is_missing])
                self.encoder_.medians_[column] = median
                features[is_missing, feature] = median

    def _encode_columns(self, X: ArrayLike) -> np.ndarray:
        """Return the features, [rows, features], as an array whatever scikit-learn's `transform_output` is."""
        check_is_fitted(self, "encoder_")
        with config_context(transform_output="default"):
            return self.encoder_.transform(X)


def _compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the mean of the lower and upper weighted medians, which is `np.median` of the repeated values."""
    lower = np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
    upper = -np.quantile(-values, 0.5, weights=weights, method="inverted_cdf")
    return float(lower / 2 + upper / 2)


def _find_boolean_columns(X: ArrayLike) -> tuple[int, ...]:
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.asarray(validate_dense_input(X)))
    kinds = [pd.api.types.infer_dtype(cells) for _, cells in frame.items()]
    return tuple(index for index, kind in enumerate(kinds) if kind == "boolean")
