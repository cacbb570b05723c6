"""The one-versus-one margins of a support vector classifier, and their calibration to log odds."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from qusfc.ml.kernels.solvers import ClassifierSolution, KernelSolver

_MAX_VALIDATION_ROWS = 1500


class WeightedMargins(NamedTuple):
    """The margins of rows' true classes against each other class, [rows, classes − 1], and the rows' weights."""

    margins: np.ndarray
    weights: np.ndarray


def compute_pairwise_margins(solution: ClassifierSolution, kernel_matrix: np.ndarray) -> np.ndarray:
    """Return each row's margin for class i against class j, [rows, i, j].

    Args:
        kernel_matrix: The kernel between the rows and the support vectors, [rows, support vectors].
    """
    class_count = len(solution.n_support_)
    pair_indices = np.triu_indices(class_count, 1)
    upper_triangle = np.zeros((len(kernel_matrix), class_count, class_count))
    if solution.is_nystroem_fit_:
        upper_triangle[:, *pair_indices] = kernel_matrix @ solution.dual_coef_.T + solution.intercept_
        return upper_triangle - upper_triangle.swapaxes(1, 2)

    stops = np.cumsum(solution.n_support_)
    starts = stops - solution.n_support_
    contributions = np.empty_like(upper_triangle)
    for class_index in range(class_count):
        support = slice(starts[class_index], stops[class_index])
        against_other_classes = kernel_matrix[:, support] @ solution.dual_coef_[:, support].T
        contributions[:, class_index] = np.insert(against_other_classes, class_index, 0, axis=1)
    pair_sums = contributions + contributions.swapaxes(1, 2)
    upper_triangle[:, *pair_indices] = pair_sums[:, *pair_indices] + solution.intercept_
    margins = upper_triangle - upper_triangle.swapaxes(1, 2)
    # scikit-learn negates the coefficients when there are two classes.
    return -margins if class_count == 2 else margins


def compute_true_class_margins(
    solver: KernelSolver, solution: ClassifierSolution, indices: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return the margins of `labels` against each other class for the training rows `indices`, [rows, classes − 1]."""
    is_true_class = np.eye(len(solution.n_support_), dtype=bool)[labels]
    margins = compute_pairwise_margins(solution, solver.get_submatrix(indices, solution.support_))
    return margins[is_true_class][~is_true_class].reshape(len(indices), -1)


def cross_validate_margins(
    solver: KernelSolver, class_indices: np.ndarray, row_weights: np.ndarray, C: float, fold_count: int
) -> WeightedMargins | None:
    """Return the held-out margins of a stratified sample of rows.

    Only classes with a sampled row in every fold are included. With fewer than two of them, the result is None.
    """
    stride = math.ceil(class_indices.size / _MAX_VALIDATION_ROWS)
    rows = np.argsort(class_indices, kind="stable")[::stride]
    class_sizes = np.bincount(class_indices[rows])
    rows = rows[class_sizes[class_indices[rows]] >= fold_count]
    classes, labels = np.unique(class_indices[rows], return_inverse=True)
    if classes.size < 2:
        return None

    margins = np.empty((rows.size, classes.size - 1))
    for fold in range(fold_count):
        is_held_out = np.arange(rows.size) % fold_count == fold
        training_rows = rows[~is_held_out]
        solution = solver.fit_classifier(training_rows, labels[~is_held_out], row_weights[training_rows], C)
        margins[is_held_out] = compute_true_class_margins(solver, solution, rows[is_held_out], labels[is_held_out])
    return WeightedMargins(margins, row_weights[rows])


def fit_platt_slope(weighted_margins: WeightedMargins, row_count: float) -> float:
    """Return the log odds per unit margin, by Platt scaling of margins that represent `row_count` rows.

    There is no intercept, so the more probable class of a pair is always the one that the margin selects.
    """
    margins, weights = weighted_margins
    # Platt's label smoothing keeps the slope finite when no row is misclassified.
    smoothing = 1 / (row_count * margins.shape[1] + 2)

    def compute_log_loss(slope: float) -> float:
        losses = np.logaddexp(0, -slope * margins) + smoothing * slope * margins
        return float(weights @ losses.sum(axis=1))

    return float(minimize_scalar(compute_log_loss, bounds=(0.01, 100)).x)
