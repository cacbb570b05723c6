"""Fit models on train/test splits, and score their predictions for the test rows."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from joblib import parallel_config
from scipy.stats import binomtest
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.utils.class_weight import compute_sample_weight

from qusfc.ml.benchmark.splitting import TrainTestSplit
from qusfc.numerics.blas import limit_blas_threads
from qusfc.numerics.threads import THREAD_COUNT
from qusfc.runner.progress import create_progress_bar

# With fewer training rows, a tree takes less time to fit than to dispatch to a thread.
_MIN_THREADED_ROWS = 2_000


class Score(NamedTuple):
    """One model's results. `interval_95` is the accuracy's Wilson interval, and `rows` counts the training rows."""

    accuracy: float
    interval_95: tuple[float, float]
    balanced_accuracy: float
    fit_seconds: float
    rows: int
    predict_seconds: float

    def format_metrics(self) -> dict[str, str]:
        """Return the table cells of the metrics, by column heading."""
        return {
            "accuracy": f"{self.accuracy:.3f}",
            "95% interval": f"{self.interval_95[0]:.3f}-{self.interval_95[1]:.3f}",
            "balanced": f"{self.balanced_accuracy:.3f}",
        }


class RegressionScore(NamedTuple):
    """One regressor's R², root-mean-square error and mean absolute error. `rows` counts the training rows."""

    r2: float
    rmse: float
    mae: float
    fit_seconds: float
    rows: int
    predict_seconds: float

    def format_metrics(self) -> dict[str, str]:
        """Return the table cells of the metrics, by column heading."""
        return {"R2": f"{self.r2:.3f}", "RMSE": f"{self.rmse:.4g}", "MAE": f"{self.mae:.4g}"}


class ModelResult(NamedTuple):
    """A model as fitted on the first split, its score on all splits' test rows, and a classifier's accuracy on each."""

    model: BaseEstimator
    score: Score | RegressionScore
    fold_accuracies: list[float]


def score_models(
    models: Mapping[str, BaseEstimator],
    splits: Sequence[TrainTestSplit],
    row_limits: Mapping[str, int],
    *,
    baseline_names: Collection[str] = (),
    progress: bool = False,
) -> dict[str, ModelResult]:
    """Fit a clone of each model, in order, on each split, and return the results by name.

    Args:
        row_limits: The approximate maximum number of training rows, for each model that has one.
        baseline_names: The models whose threads are set here. The others keep their own settings.
        progress: Whether to show on standard error which model is being fitted.
    """
    results = {}
    progress_bar = create_progress_bar(models.items(), enabled=progress, unit="model")
    for name, model in progress_bar:
        progress_bar.set_description(f"Fitting {name}")
        is_baseline = name in baseline_names
        # The baselines' matrix products are small, so BLAS threads mostly synchronise, especially on a busy machine.
        with limit_blas_threads() if is_baseline else nullcontext():
            results[name] = _fit_and_score(model, splits, row_limits.get(name), is_baseline)
    return results


def _fit_and_score(
    model: BaseEstimator, splits: Sequence[TrainTestSplit], max_rows: int | None, is_baseline: bool
) -> ModelResult:
    fold_predictions: list[np.ndarray] = []
    fit_seconds = 0.0
    predict_seconds = 0.0
    for split in splits:
        X_train, y_train = split.sample_training_rows(max_rows)
        fitted_model = clone(model)
        start_time = time.perf_counter()
        # A forest fits the same trees on any number of threads. Its prediction is serial, to fix the order of the sum.
        is_threaded = is_baseline and y_train.size >= _MIN_THREADED_ROWS
        with parallel_config(n_jobs=THREAD_COUNT) if is_threaded else nullcontext():
            fitted_model.fit(X_train, y_train)
        fit_end_time = time.perf_counter()
        fold_predictions.append(fitted_model.predict(split.X_test))
        predict_seconds += time.perf_counter() - fit_end_time
        fit_seconds += fit_end_time - start_time
        # Only one fitted model is kept, because each can hold a Gram matrix.
        if split is splits[0]:
            first_model = fitted_model
            row_count = y_train.size

    targets = np.concatenate([split.y_test for split in splits])
    if splits[0].is_regression:
        errors = _compute_regression_metrics(targets, np.concatenate(fold_predictions))
        return ModelResult(first_model, RegressionScore(*errors, fit_seconds, row_count, predict_seconds), [])
    fold_matches = [labels == split.y_test for labels, split in zip(fold_predictions, splits, strict=True)]
    accuracies = _compute_classification_metrics(targets, np.concatenate(fold_matches))
    score = Score(*accuracies, fit_seconds, row_count, predict_seconds)
    return ModelResult(first_model, score, [float(is_correct.mean()) for is_correct in fold_matches])


def _compute_classification_metrics(
    labels: np.ndarray, is_correct: np.ndarray
) -> tuple[float, tuple[float, float], float]:
    """Return the accuracy, its Wilson interval and the balanced accuracy."""
    interval = binomtest(int(is_correct.sum()), is_correct.size).proportion_ci(method="wilson")
    # balanced_accuracy_score gives the same value, but warns if a predicted class has no test row.
    row_weights = compute_sample_weight("balanced", np.unique(labels, return_inverse=True)[1])
    balanced_accuracy = float(np.average(is_correct, weights=row_weights))
    return float(is_correct.mean()), (float(interval.low), float(interval.high)), balanced_accuracy


def _compute_regression_metrics(targets: np.ndarray, predictions: np.ndarray) -> tuple[float, float, float]:
    """Return R², the root-mean-square error and the mean absolute error. `targets` must not be constant."""
    scale = float(np.abs(targets).max())  # prevents overflow and underflow in the squares
    scaled_values = (targets / scale, predictions / scale)
    return (
        float(r2_score(*scaled_values)),
        scale * float(root_mean_squared_error(*scaled_values)),
        scale * float(mean_absolute_error(*scaled_values)),
    )
