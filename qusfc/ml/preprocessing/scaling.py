"""Linear scaling of columns to a feature map's parameter count: standardisation, PCA and repetition."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.decomposition import PCA

# Standard scores are clipped to this magnitude, so that their sums stay finite.
_MAX_STANDARD_SCORE = 1e6
# A column whose standard deviation is at most this fraction of its largest magnitude is constant.
_CONSTANT_TOLERANCE = 1e-13
# Outliers dominate a column if its standard deviation is this multiple of the range of its central 90%.
_OUTLIER_RATIO = 10
_MIN_ROWS_FOR_OUTLIERS = 20


@dataclass(frozen=True)
class Scaling:
    """A fitted map from rows, [rows, columns], to centred values, [rows, at most `parameter_count`].

    Attributes:
        parameter_count: The number of values that the circuit takes.
        repeats_features: Whether fewer features than that are repeated to fill the circuit.
        centre, spread: Each column's mean and standard deviation, [columns]. A constant column's spread is infinite.
        components: The principal axes, [kept, columns], or None if the columns are not reduced.
        gain: The final factor.
    """

    parameter_count: int
    repeats_features: bool
    centre: np.ndarray
    spread: np.ndarray
    components: np.ndarray | None = None
    gain: float = 1.0

    def compute_standard_scores(self, X: np.ndarray) -> np.ndarray:
        """Return the clipped standard scores of `X`, [rows, columns]."""
        with np.errstate(over="ignore"):
            return (X / self.spread - self.centre / self.spread).clip(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the scaled values of `X`. Each feature has the same total variance, however many copies it has."""
        features = self.compute_standard_scores(X)
        if self.components is not None:
            features = features @ self.components.T
        feature_count = features.shape[1]
        value_count = self.parameter_count if self.repeats_features else min(feature_count, self.parameter_count)
        feature_indices = np.arange(value_count) % feature_count
        copy_counts = np.bincount(feature_indices)[feature_indices]
        return self.gain * (features[:, feature_indices] / np.sqrt(copy_counts))


def fit_scaling(X: np.ndarray, parameter_count: int, bandwidth: float, *, repeats_features: bool) -> Scaling:
    """Return the scaling under which the values of `X`, [rows, columns], have a total variance of `bandwidth`².

    Example:
        >>> X = np.array([[10.0], [30.0]])
        >>> fit_scaling(X, 4, 1.0, repeats_features=True).transform(X)[1]
        array([0.5, 0.5, 0.5, 0.5])
    """
    # Dividing by the maximum first prevents overflow and underflow in the squares.
    max_magnitudes = _compute_max_magnitudes(X)
    normalised = X / max_magnitudes
    standard_deviations = normalised.std(axis=0)
    centre = normalised.mean(axis=0) * max_magnitudes
    spread = np.where(standard_deviations > _CONSTANT_TOLERANCE, standard_deviations * max_magnitudes, np.inf)
    scaling = Scaling(parameter_count, repeats_features, centre, spread)
    if X.shape[1] > parameter_count:
        scores = scaling.compute_standard_scores(X)
        if scores.any():
            components = PCA(min(parameter_count, len(X)), random_state=0).fit(scores).components_
            scaling = replace(scaling, components=components)
    total_variance = float(scaling.transform(X).var(axis=0).sum())
    return replace(scaling, gain=bandwidth / np.sqrt(total_variance or 1))


def clip_dominant_outliers(X: np.ndarray) -> np.ndarray:
    """Clip the columns in which outliers would map all other rows to one angle. Return `X` itself if none has."""
    if len(X) < _MIN_ROWS_FOR_OUTLIERS:
        return X
    max_magnitudes = _compute_max_magnitudes(X)
    normalised = X / max_magnitudes
    tail_count = len(X) // _MIN_ROWS_FOR_OUTLIERS
    low, high = np.sort(normalised, axis=0)[[tail_count, -1 - tail_count]]
    central_range = high - low
    is_dominated = (central_range > 0) & (normalised.std(axis=0) > _OUTLIER_RATIO * central_range)
    if not is_dominated.any():
        return X
    return np.where(is_dominated, normalised.clip(low - central_range, high + central_range) * max_magnitudes, X)


def _compute_max_magnitudes(X: np.ndarray) -> np.ndarray:
    """Return each column's largest magnitude, or 1 for a column of zeros."""
    return np.where(X.any(axis=0), abs(X).max(axis=0), 1)
