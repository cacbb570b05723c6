"""Temperature scaling of the one-qubit classifier's circuit probabilities.

A circuit gives Pr(1) = (1 + sin a) / 2, where the angle a is proportional to the model's log odds. The calibrated
probabilities are softmax(slope × a), with one positive slope (inverse temperature) for all classes, so calibration
never changes the predicted class. Shot noise and gate noise make a measured angle less informative, so the slope is
tabulated against the number of shots, and gate noise is converted to an equivalent number of shots.
"""

import math
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_softmax

from qusfc.ml.usfc.row_weights import resample_rows

# `fit_slopes` returns a slope for each of these, followed by the slope for exact probabilities.
# Saved models hold that table, so these values are part of the file format.
SHOT_COUNTS = 4 ** np.arange(9)
_MIN_SLOPE = 1e-3
_MAX_SLOPE = 1e6
_SAMPLE_ROWS = 4_000
_MIN_ROWS_PER_CLASS = 100
_MIN_GAIN = 1e-6
# Clipping logits here avoids subnormal floats, whose arithmetic is slow.
_MIN_LOGIT = -50


def compute_class_angles(probabilities: np.ndarray, class_count: int) -> np.ndarray:
    """Convert each circuit's Pr(1), [rows, circuits], to angles, [rows, classes], with a mean of 0 in each row."""
    return _centre_scores(np.arcsin(2 * probabilities - 1), class_count)


def compute_calibrated_loss(scores: np.ndarray, class_indices: np.ndarray, row_weights: np.ndarray) -> float:
    """Return the total cross-entropy in nats of the circuits' `scores`, [rows, circuits], at their best slope."""
    class_sizes = np.bincount(class_indices, row_weights)
    class_scores = _centre_scores(scores, class_sizes.size)
    slope = _fit_slope(class_scores, _smooth_labels(class_sizes)[:, class_indices], row_weights)
    return float(-row_weights @ log_softmax(slope * class_scores, axis=1)[np.arange(len(scores)), class_indices])


def fit_slopes(
    probabilities: np.ndarray, class_indices: np.ndarray, row_weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Fit the slope for each of `SHOT_COUNTS` and for exact probabilities, by minimising the cross-entropy.

    Args:
        probabilities: Each circuit's leave-one-out Pr(1) for each training row, [rows, circuits].
        class_indices: Each row's class, [rows]. Every class occurs.
        row_weights: Each row's positive weight, [rows].
        rng: Draws the row sample and the simulated shots.
    """
    class_sizes = np.bincount(class_indices, row_weights)
    class_count = class_sizes.size
    if class_count == 1:
        return np.ones(SHOT_COUNTS.size + 1)
    rows = _sample_rows_by_class(class_indices, row_weights, rng)
    sample = probabilities[rows]
    sample_classes = class_indices[rows]
    sample_weights = (class_sizes / np.bincount(sample_classes))[sample_classes]
    targets = _smooth_labels(class_sizes)[:, sample_classes]
    estimates = [rng.binomial(shots, sample) / shots for shots in SHOT_COUNTS] + [sample]
    angle_estimates = [compute_class_angles(estimate, class_count) for estimate in estimates]
    return np.array([_fit_slope(angles, targets, sample_weights) for angles in angle_estimates])


def interpolate_slope(slopes: np.ndarray, shots: float) -> float:
    """Return the slope for any positive number of `shots` from the table of `fit_slopes`. Infinity means exact."""
    # The temperature is nearly linear in the angle's variance, 1 / shots. Below one shot it is extrapolated.
    variances = np.r_[1 / SHOT_COUNTS, 0]
    temperature = np.interp(1 / shots, variances[::-1], 1 / slopes[::-1])
    return float(min(shots, 1) / temperature)


def compute_noisy_slope(slopes: np.ndarray, shots: float, ideal_angles: np.ndarray, noisy_angles: np.ndarray) -> float:
    """Return the slope under gate and readout noise, given the same circuits' angles without and with that noise.

    The noise is modelled as a gain on the angle plus a residual, whose variance adds to that of the `shots`.
    """
    signal = np.sum(ideal_angles**2)
    if signal == 0:
        return _MIN_SLOPE
    gain = max(np.sum(ideal_angles * noisy_angles) / signal, _MIN_GAIN)
    residuals = noisy_angles - gain * ideal_angles
    class_count = ideal_angles.shape[1]
    # Independent errors of variance v in the circuits leave this multiple of v in a row's centred angles.
    degrees_of_freedom = 0.5 if class_count == 2 else class_count - 1
    variance = 1 / shots + np.sum(residuals**2) / len(residuals) / degrees_of_freedom
    effective_shots = gain**2 / variance if variance else math.inf
    return max(interpolate_slope(slopes, effective_shots) / gain, _MIN_SLOPE)


def _centre_scores(scores: np.ndarray, class_count: int) -> np.ndarray:
    """Convert `scores`, [rows, circuits], to [rows, classes], with a mean of 0 in each row."""
    if class_count == 2:
        scores = np.hstack([np.zeros_like(scores), scores])
    return scores - scores.mean(axis=1, keepdims=True)


def _smooth_labels(class_sizes: np.ndarray) -> np.ndarray:
    """Return Platt's smoothed target for each class as a column. It keeps the slope finite on separable rows."""
    error_rates = 1 / (class_sizes + 2)
    return np.where(np.eye(class_sizes.size, dtype=bool), 1 - error_rates, error_rates / (class_sizes.size - 1))


def _sample_rows_by_class(class_indices: np.ndarray, row_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return equally many row indices of each class. A small class is repeated, to average its shot noise."""
    class_count = class_indices.max() + 1
    rows_per_class = max(_SAMPLE_ROWS // class_count, _MIN_ROWS_PER_CLASS)
    samples = []
    for class_index in range(class_count):
        rows = rng.permutation(np.flatnonzero(class_indices == class_index))
        samples.append(rows[resample_rows(row_weights[rows], rows_per_class)])
    return np.concatenate(samples)


def _fit_slope(angles: np.ndarray, targets: np.ndarray, row_weights: np.ndarray) -> float:
    """Minimise the cross-entropy, which is convex in the slope. `angles` is [rows, classes], `targets` transposed."""
    # Each row's largest angle becomes 0, so no exponential overflows and single precision causes no cancellation.
    angles = np.ascontiguousarray(angles.T)
    angles = angles - angles.max(axis=0)
    target_total = (targets * angles).sum(axis=0) @ row_weights
    angles = angles.astype(np.float32)

    @cache
    def compute_derivative(log_slope: float) -> float:
        likelihoods = np.exp(np.maximum(math.exp(log_slope) * angles, _MIN_LOGIT))
        expected_angles = np.einsum("ij,ij->j", likelihoods, angles) / likelihoods.sum(axis=0)
        return float(expected_angles @ row_weights - target_total)

    lower = math.log(_MIN_SLOPE)
    upper = math.log(_MAX_SLOPE)
    if compute_derivative(lower) >= 0:
        return _MIN_SLOPE
    if compute_derivative(upper) <= 0:
        return _MAX_SLOPE
    return math.exp(brentq(compute_derivative, lower, upper, xtol=1e-3))
