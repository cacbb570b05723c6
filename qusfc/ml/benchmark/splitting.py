"""Stratified train/test splits and cross-validation folds that keep rows with equal inputs on one side."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qusfc.errors import InputError
from qusfc.ml.preprocessing.labels import find_classes

type Inputs = pd.DataFrame | np.ndarray

TEST_FRACTION = 0.25
MAX_TEST_ROWS = 10_000
# An input with more than this fraction of the rows is too frequent to hold out as a group.
_MAX_GROUP_FRACTION = 0.05


class TrainTestSplit(NamedTuple):
    """Training and test inputs, [rows, columns], and labels, [rows]. `sampling_seed` seeds training subsamples."""

    X_train: Inputs
    y_train: np.ndarray
    X_test: Inputs
    y_test: np.ndarray
    sampling_seed: int
    is_regression: bool = False

    def sample_training_rows(self, max_rows: int | None) -> tuple[Inputs, np.ndarray]:
        """Return a copy of the training inputs and labels, stratified down to about `max_rows` rows."""
        row_indices = np.arange(self.y_train.size)
        if max_rows is not None and max_rows < row_indices.size:
            # Each call starts from the same seed, so a model's rows do not depend on which other models are scored.
            rng = np.random.default_rng(self.sampling_seed)
            strata = _compute_strata(self.y_train, self.is_regression)
            row_indices = _sample_stratified(strata, max_rows / row_indices.size, rng, min_remaining=0)
        return self.X_train.take(row_indices, axis=0), self.y_train[row_indices]


def split_train_test(
    X: Inputs,
    y: np.ndarray,
    seed: int,
    *,
    test: tuple[Inputs, np.ndarray] | None = None,
    max_test_rows: int = MAX_TEST_ROWS,
    is_regression: bool = False,
) -> TrainTestSplit:
    """Hold out a quarter of each class, up to about `max_test_rows` rows in total, unless `test` gives the test data.

    A class of one row is used only for training. Rows with equal inputs stay on one side, unless such repeats are
    inherent in the data, as in a complete truth table.

    Example:
        >>> split_train_test(np.arange(8.0)[:, None], np.array(["off", "on"] * 4), seed=1).y_test.size
        2
    """
    rng = np.random.default_rng(seed)
    if test is not None:
        return TrainTestSplit(X, y, *test, int(rng.integers(2**63)), is_regression)
    strata = _compute_strata(y, is_regression)
    test_indices = _select_test_rows(X, strata, min(TEST_FRACTION, max_test_rows / y.size), rng)
    if not test_indices.size:
        raise InputError(f"y leaves no row to test on: at least one class needs two rows, and y has {y.size:,} labels")
    train_indices = np.delete(np.arange(y.size), test_indices)
    return _create_split(X, y, train_indices, test_indices, rng, is_regression)


def split_folds(
    X: Inputs,
    y: np.ndarray,
    seed: int,
    fold_count: int,
    *,
    max_test_rows: int = MAX_TEST_ROWS,
    is_regression: bool = False,
) -> list[TrainTestSplit]:
    """Return one split for each of `fold_count` disjoint folds, grouped and stratified as in `split_train_test`.

    If `y` has more than `max_test_rows` rows, each split tests on a sample of its fold, and trains on the other folds.

    Example:
        >>> [split.y_test.size for split in split_folds(np.arange(8.0)[:, None], np.array([0, 1] * 4), 1, 3)]
        [3, 3, 2]
    """
    rng = np.random.default_rng(seed)
    strata = _compute_strata(y, is_regression)
    group_ids = _assign_groups(_to_hashable_frame(X), strata)
    group_strata = strata[np.unique(group_ids, return_index=True)[1]]
    group_order = np.lexsort((rng.random(group_strata.size), group_strata))
    fold_indices = (np.argsort(group_order) % fold_count)[group_ids]
    splits = []
    for fold_index in range(fold_count):
        test_indices = _exclude_last_training_groups(fold_indices == fold_index, group_ids, strata)
        if not test_indices.size:
            raise InputError(
                f"cv={fold_count} leaves a fold with no test row: X has {group_strata.size:,} distinct rows, "
                "and every class must keep a training row. Use fewer folds"
            )
        train_indices = np.delete(np.arange(y.size), test_indices)
        if y.size > max_test_rows:
            sample = _sample_stratified(strata[test_indices], max_test_rows / y.size, rng, min_remaining=0)
            test_indices = test_indices[sample]
        splits.append(_create_split(X, y, train_indices, test_indices, rng, is_regression))
    return splits


def _compute_strata(y: np.ndarray, is_regression: bool) -> np.ndarray:
    """Return each row's class index, [rows]. Regression targets form a single stratum."""
    return np.zeros(y.size, dtype=int) if is_regression else find_classes(y)[1]


def _create_split(
    X: Inputs,
    y: np.ndarray,
    train_indices: np.ndarray,
    test_indices: np.ndarray,
    rng: np.random.Generator,
    is_regression: bool,
) -> TrainTestSplit:
    return TrainTestSplit(
        X_train=X.take(train_indices, axis=0),
        y_train=y[train_indices],
        X_test=X.take(test_indices, axis=0),
        y_test=y[test_indices],
        sampling_seed=int(rng.integers(2**63)),
        is_regression=is_regression,
    )


def _select_test_rows(X: ArrayLike, class_indices: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted indices of the test rows: about `fraction` of each class. Every class keeps a training row."""
    group_ids = _assign_groups(_to_hashable_frame(X), class_indices)
    first_rows = np.unique(group_ids, return_index=True)[1]
    test_groups = _sample_stratified(class_indices[first_rows], fraction, rng, min_remaining=1)
    return _exclude_last_training_groups(np.isin(group_ids, test_groups), group_ids, class_indices)


def _exclude_last_training_groups(is_test: np.ndarray, group_ids: np.ndarray, class_indices: np.ndarray) -> np.ndarray:
    """Return the indices where `is_test` is set, except one group of each class that would have no training row."""
    is_test = is_test.copy()
    # A group is stratified by its first row's class, so a class that leads no group may have no training row yet.
    for class_index in np.setdiff1d(class_indices, class_indices[~is_test]):
        is_test[group_ids == group_ids[np.argmax(class_indices == class_index)]] = False
    return np.flatnonzero(is_test)


def _sample_stratified(labels: np.ndarray, fraction: float, rng: np.random.Generator, min_remaining: int) -> np.ndarray:
    """Return sorted indices of `fraction` of each class: at least one, provided that `min_remaining` are left."""
    _, class_indices, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    sample_sizes = np.minimum(np.maximum(np.round(fraction * class_sizes), 1), class_sizes - min_remaining)
    order = np.lexsort((rng.random(labels.size), class_indices))
    rank = np.arange(labels.size) - np.repeat(class_sizes.cumsum() - class_sizes, class_sizes)
    return np.sort(order[rank < np.repeat(sample_sizes, class_sizes)])


def count_overlap(X_train: ArrayLike, X_test: ArrayLike) -> int:
    """Return the number of test rows whose inputs equal those of a training row."""
    training = _to_hashable_frame(X_train)
    # Concatenation gives each column one dtype, so that 1 and 1.0 hash alike.
    hashes = _hash_rows(pd.concat([training, _to_hashable_frame(X_test)]))
    return int(np.isin(hashes[len(training) :], hashes[: len(training)]).sum())


def _assign_groups(frame: pd.DataFrame, class_indices: np.ndarray) -> np.ndarray:
    """Number the groups that a split must not divide, in order of first appearance. Returns each row's, [rows].

    Rows with equal inputs form a group, unless future rows will repeat those inputs too: holding out such a group
    would remove a whole case from training, and understate the accuracy.
    """
    row_indices = np.arange(len(frame))
    input_ids, distinct_inputs = pd.factorize(_hash_rows(frame))
    if distinct_inputs.size == len(frame) or _covers_finite_domain(frame, distinct_inputs.size):
        return row_indices
    is_frequent = np.bincount(input_ids)[input_ids] > _MAX_GROUP_FRACTION * len(frame)
    input_counts = pd.Series(input_ids).groupby(class_indices).nunique().to_numpy()
    is_only_input_of_class = input_counts[class_indices] == 1
    return pd.factorize(np.where(is_frequent | is_only_input_of_class, -1 - row_indices, input_ids))[0]


def _covers_finite_domain(frame: pd.DataFrame, distinct_count: int) -> bool:
    """Return whether the columns are discrete, and the rows hold at least half of their values' combinations."""
    if (frame.select_dtypes("floating") % 1 > 0).any(axis=None):
        return False
    return 2 * distinct_count >= math.prod(frame.nunique(dropna=False).tolist())


def _to_hashable_frame(X: ArrayLike) -> pd.DataFrame:
    """Return `X` with positional column names, and its object columns as text: the models validate their cells."""
    frame = pd.DataFrame(X).infer_objects()
    frame.columns = range(frame.shape[1])
    for index in np.flatnonzero(frame.dtypes == np.dtype(object)):
        frame[index] = frame[index].astype(str)
    return frame


def _hash_rows(frame: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()
