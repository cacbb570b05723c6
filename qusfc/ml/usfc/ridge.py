"""Ridge regression of each circuit's target on linear combinations of gates, with leave-one-out scores."""

from typing import NamedTuple

import numpy as np

from qusfc.ml.gates import evaluate_gates
from qusfc.ml.usfc.designs import DenseDesign
from qusfc.ml.usfc.logistic import INTERCEPT_RIDGE, estimate_leave_one_out_scores, fit_logistic_regression
from qusfc.ml.usfc.terms import Term, expand_terms

# Least squares fits ± this value, so that its scores have about the range of log odds.
_TARGET_SCORE = 4.0


class RidgeFit(NamedTuple):
    """Each circuit's gate weights, [gates, circuits], and leave-one-out scores, [rows, circuits]."""

    weights: np.ndarray
    leave_one_out_scores: np.ndarray


class RidgeProblem:
    """Regressions of boolean `targets`, [rows, circuits], on `terms`, which share one eigendecomposition.

    Attributes:
        gates: The gates of all the terms. The first is unconditional.
        rank: The number of principal components of the terms.
    """

    def __init__(self, bits: np.ndarray, terms: list[Term], targets: np.ndarray, row_weights: np.ndarray) -> None:
        self.gates, self._expansion = expand_terms(terms)
        self._targets = targets
        self._row_weights = row_weights
        design = evaluate_gates(bits, self.gates) @ self._expansion
        self._term_means = row_weights @ design / row_weights.sum()
        design -= self._term_means
        self._eigenvalues, self._eigenvectors = _decompose_design(np.sqrt(row_weights)[:, None] * design)
        self._components = design @ self._eigenvectors
        self.rank = self._eigenvalues.size

    def fit_least_squares(self, penalties: np.ndarray) -> list[RidgeFit]:
        """Return a least-squares fit for each of `penalties`, with exact leave-one-out scores."""
        values = np.where(self._targets, _TARGET_SCORE, -_TARGET_SCORE)
        total_weight = self._row_weights.sum()
        intercepts = self._row_weights @ values / total_weight
        covariances = self._components.T @ (self._row_weights[:, None] * (values - intercepts))
        squared_components = self._components**2
        # As in `estimate_leave_one_out_scores`, at most one unit of a row's weight is left out.
        removed_weights = np.minimum(self._row_weights, 1)
        fits = []
        for penalty in penalties:
            inverse_eigenvalues = 1 / (self._eigenvalues + penalty)
            coefficients = inverse_eigenvalues[:, None] * covariances
            leverages = removed_weights * (squared_components @ inverse_eigenvalues + 1 / total_weight)
            residuals = values - intercepts - self._components @ coefficients
            scores = values - residuals / np.maximum(1 - leverages, 1e-12)[:, None]
            fits.append(RidgeFit(self._compute_gate_weights(intercepts, coefficients), scores))
        return fits

    def fit_logistic(self, penalties: np.ndarray) -> list[RidgeFit]:
        """Return a logistic fit for each of `penalties`, with approximate leave-one-out scores.

        Each fit starts from the previous one, so descending penalties converge fastest.
        """
        design = np.column_stack([np.ones(len(self._components)), self._components])
        coefficients = np.zeros((1 + self.rank, self._targets.shape[1]))
        fits = []
        for penalty in penalties:
            ridges = np.r_[INTERCEPT_RIDGE, np.full(self.rank, penalty)]
            scores = np.empty(self._targets.shape)
            for index, labels in enumerate(self._targets.T):
                fit = fit_logistic_regression(
                    DenseDesign(design), labels, self._row_weights, ridges, coefficients[:, index]
                )
                coefficients[:, index] = fit.weights
                scores[:, index] = estimate_leave_one_out_scores(
                    design, labels, self._row_weights, fit, selection_costs=np.zeros(ridges.size)
                )
            fits.append(RidgeFit(self._compute_gate_weights(coefficients[0], coefficients[1:]), scores))
        return fits

    def _compute_gate_weights(self, intercepts: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Convert the components' `coefficients`, [rank, circuits], to gate weights, [gates, circuits]."""
        term_weights = self._eigenvectors @ coefficients
        weights = self._expansion @ term_weights
        weights[0] += intercepts - self._term_means @ term_weights
        return weights


def _decompose_design(design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positive eigenvalues of ``design.T @ design`` and their vectors, from the smaller Gram matrix."""
    is_wide = design.shape[1] > len(design)
    eigenvalues, vectors = np.linalg.eigh(design @ design.T if is_wide else design.T @ design)
    is_positive = eigenvalues > 1e-12 * abs(eigenvalues[-1])
    eigenvalues = eigenvalues[is_positive]
    vectors = vectors[:, is_positive]
    return eigenvalues, design.T @ vectors / np.sqrt(eigenvalues) if is_wide else vectors
