"""Ridge logistic regression by Newton's method, with the Hessian that gate selection needs."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from qusfc.ml.usfc.designs import Design

INTERCEPT_RIDGE = 0.01
_CHUNK_ROWS = 512
_MAX_ITERATIONS = 50
_MAX_STEP_HALVINGS = 30
# Of the squared Newton decrement, which is twice the predicted decrease in loss.
_TOLERANCE = 0.2


class LogisticFit(NamedTuple):
    """A fitted regression. `loss` includes the ridge penalty, and `scores`, [rows], are the log odds."""

    weights: np.ndarray
    hessian: np.ndarray
    loss: float
    scores: np.ndarray


def fit_logistic_regression(
    design: Design, labels: np.ndarray, row_weights: np.ndarray, ridges: np.ndarray, initial_weights: np.ndarray
) -> LogisticFit:
    """Minimise the weighted logistic loss plus ½ Σ ridge × weight². `design` is [rows, gates]."""
    signs = 1.0 - 2.0 * labels

    def compute_loss(scores: np.ndarray, weights: np.ndarray) -> float:
        return float(row_weights @ np.logaddexp(0, signs * scores) + ridges @ weights**2 / 2)

    weights = initial_weights
    scores = design.multiply_vector(weights)
    loss = compute_loss(scores, weights)
    has_converged = False
    for _ in range(_MAX_ITERATIONS):
        probabilities = expit(scores)
        hessian = np.diag(ridges) + design.compute_gram_matrix(row_weights * probabilities * (1 - probabilities))
        # Stopping here, and not after the step, returns the Hessian at the final weights.
        if has_converged:
            break
        negative_gradient = design.sum_columns(row_weights * (labels - probabilities)) - ridges * weights
        step = np.linalg.solve(hessian, negative_gradient)
        score_step = design.multiply_vector(step)
        for step_size in 0.5 ** np.arange(_MAX_STEP_HALVINGS):
            new_weights = weights + step_size * step
            new_scores = scores + step_size * score_step
            new_loss = compute_loss(new_scores, new_weights)
            if new_loss <= loss:
                weights = new_weights
                scores = new_scores
                loss = new_loss
                break
        has_converged = step @ negative_gradient < _TOLERANCE
    return LogisticFit(weights, hessian, loss, scores)


def estimate_leave_one_out_scores(
    design: np.ndarray, labels: np.ndarray, row_weights: np.ndarray, fit: LogisticFit, selection_costs: np.ndarray
) -> np.ndarray:
    """Return each row's log odds under a model fitted without that row, [rows], by one Newton step from `fit`.

    A row whose weight exceeds 1 represents several rows, of which one is left out.
    `selection_costs`, [gates], is the decrease in loss that each gate needed to be selected, or 0 if it is fixed.
    A gate whose z-score is near that threshold could be lost with a single row, so it counts as more than one
    degree of freedom: by Stein's lemma, the threshold times the density of z-scores at the threshold is added.
    """
    covariance = np.linalg.inv(fit.hessian)
    weight_variances = covariance.diagonal()
    thresholds = np.sqrt(2 * selection_costs)
    z_scores = np.abs(fit.weights) / np.sqrt(weight_variances)
    # A half-normal kernel estimates the density, since only the gates above the threshold are seen.
    extra_degrees = thresholds * np.sqrt(2 / np.pi) * np.exp(-((z_scores - thresholds) ** 2) / 2)
    probabilities = expit(fit.scores)
    removed_weights = np.minimum(row_weights, 1)
    scores = fit.scores.copy()
    # A boolean design is converted to floats in chunks that stay in the cache.
    for start in range(0, len(design), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        chunk = design[rows].astype(float)
        influences = chunk @ covariance
        variances = np.einsum("ij,ij->i", influences, chunk)
        leverages = removed_weights[rows] * variances * probabilities[rows] * (1 - probabilities[rows])
        variances += influences**2 @ (extra_degrees / weight_variances)
        scores[rows] -= removed_weights[rows] * (labels[rows] - probabilities[rows]) * variances / (1 - leverages)
    return scores
