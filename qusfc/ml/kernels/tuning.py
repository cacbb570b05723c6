"""Selects a kernel model's bandwidth and C by cross-validation on a sample of the training rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit
from scipy.special import expit

from qusfc.ml.kernels.factorisation import split_circuit
from qusfc.ml.kernels.margins import cross_validate_margins
from qusfc.ml.kernels.solvers import GramSolver
from qusfc.ml.preprocessing.weights import merge_duplicate_rows
from qusfc.numerics.blas import limit_blas_threads

MAX_BANDWIDTH_ROWS = 500
MAX_PENALTY_ROWS = 800
_MIN_TUNING_ROWS = 30
_MAX_SAMPLE_AMPLITUDES = 1 << 21
_MAX_DISCRETE_LEVELS = 10
_MAX_DISCRETE_ROWS = 256
_MAX_TUNED_OUTPUTS = 4
_FOLD_COUNT = 5
_BANDWIDTHS = (0.125, 0.25, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6)
# These two grids apply to a kernel of unit variance and to rows of unit mean weight.
_RIDGE_PENALTIES = 10 ** np.arange(-3, 2.1, 0.5)
_C_VALUES = (0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)
_MIN_RELATIVE_IMPROVEMENT = 0.005
_MAX_CANDIDATES_WITHOUT_IMPROVEMENT = 2
_MARGIN_STEEPNESS = 4.0
_MIN_KERNEL_VARIANCE = 1e-6


@dataclass(frozen=True)
class TrainingSet:
    """The distinct training rows of positive weight.

    Attributes:
        targets: Class indices, [rows], or standard scores, [rows, outputs].
        weights: The total `sample_weight` of each row's copies.
        is_complete: Whether these are all the rows of `X`.
    """

    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    is_complete: bool

    @property
    def is_classification(self) -> bool:
        return self.targets.ndim == 1

    @property
    def is_repetitive(self) -> bool:
        """Whether a few rows of discrete values recur. New rows then repeat them, which validation cannot model."""
        if len(self.rows) > _MAX_DISCRETE_ROWS or self.weights.mean() < 2:
            return False
        return all(np.unique(column).size <= _MAX_DISCRETE_LEVELS for column in self.rows.T)

    def sample_indices(self, max_rows: int) -> np.ndarray:
        """Return the indices of a shuffled sample, which does not depend on the order of the rows."""
        sorted_indices = merge_duplicate_rows(self.rows, self.targets, self.weights).indices
        return np.random.default_rng(0).permutation(sorted_indices)[:max_rows]

    def sample_for_tuning(self, max_rows: int) -> np.ndarray | None:
        """Return `sample_indices`, or None if validation on them would not be informative."""
        if min(max_rows, len(self.rows)) < _MIN_TUNING_ROWS or self.is_repetitive:
            return None
        indices = self.sample_indices(max_rows)
        return indices if np.ptp(self.targets[indices], axis=0).any() else None


def count_simulable_rows(feature_map: QuantumCircuit, max_rows: int) -> int:
    """Return how many of `max_rows` rows tuning can simulate in about a second."""
    if max_rows << feature_map.num_qubits <= _MAX_SAMPLE_AMPLITUDES:
        return max_rows
    width = max(len(factor.qubits) for factor in split_circuit(feature_map, feature_map.parameters))
    return min(max_rows, _MAX_SAMPLE_AMPLITUDES >> width)


def select_bandwidth(
    compute_gram_matrix: Callable[[float], np.ndarray], targets: np.ndarray, weights: np.ndarray, shots: int | None
) -> float:
    """Return the bandwidth at which kernel ridge regression has the lowest leave-one-out loss.

    That loss has a closed form for every ridge penalty. The result does not depend on C, so neither does the matrix.
    With `shots` for each entry, the eigenvectors that their noise would hide do not count.
    """
    # Symmetric noise of deviation σ has eigenvalues up to 2 σ √rows, and σ is at most 1 / (2 √shots).
    noise_eigenvalue = 0.0 if shots is None else math.sqrt(len(targets) / shots)

    def compute_loss(bandwidth: float) -> float:
        return _compute_ridge_loss(compute_gram_matrix(bandwidth), targets, weights, noise_eigenvalue)

    with limit_blas_threads():
        return min(_BANDWIDTHS, key=compute_loss)


def select_classifier_penalty(gram_matrix: np.ndarray, class_indices: np.ndarray, weights: np.ndarray) -> float | None:
    """Return C by cross-validated hinge loss, or None if fewer than two classes have a row in every fold.

    The loss is noisy, so the result is the median of the three best candidates.
    """
    if np.count_nonzero(np.bincount(class_indices) >= _FOLD_COUNT) < 2:
        return None
    solver = GramSolver(gram_matrix)

    def compute_loss(C: float) -> float:
        held_out = cross_validate_margins(solver, class_indices, weights, C, _FOLD_COUNT)
        return np.inf if held_out is None else held_out.weights @ (1 - held_out.margins).clip(0).mean(axis=1)

    return float(np.median(_rank_penalties(_scale_c_values(gram_matrix, weights), compute_loss)[:3]))


def select_regressor_penalty(
    gram_matrix: np.ndarray, targets: np.ndarray, weights: np.ndarray, epsilon: float
) -> float:
    """Return the C with the lowest cross-validated squared error on at most four evenly spaced outputs."""
    solver = GramSolver(gram_matrix)
    folds = np.arange(len(targets)) % _FOLD_COUNT
    output_stride = -(-targets.shape[1] // _MAX_TUNED_OUTPUTS)

    def compute_loss(C: float) -> float:
        loss = 0.0
        for fold in range(_FOLD_COUNT):
            training = np.flatnonzero(folds != fold)
            held_out = np.flatnonzero(folds == fold)
            for output in targets.T[::output_stride]:
                solution = solver.fit_regressor(training, output[training], weights[training], C, epsilon)
                predicted = solver.get_submatrix(held_out, solution.support) @ solution.coefficients
                loss += weights[held_out] @ (predicted + solution.intercept - output[held_out]) ** 2
        return loss

    return _rank_penalties(_scale_c_values(gram_matrix, weights), compute_loss)[0]


def _rank_penalties(candidates: Sequence[float], compute_loss: Callable[[float], float]) -> list[float]:
    """Return the evaluated candidates, the best first. A larger C is slower to fit, so the search stops early."""
    losses: dict[float, float] = {}
    best_index = 0
    best_loss = np.inf
    for index, candidate in enumerate(candidates):
        losses[candidate] = compute_loss(candidate)
        if losses[candidate] < (1 - _MIN_RELATIVE_IMPROVEMENT) * best_loss:
            best_index = index
            best_loss = losses[candidate]
        elif index - best_index >= _MAX_CANDIDATES_WITHOUT_IMPROVEMENT:
            break
    return sorted(losses, key=lambda candidate: losses[candidate])


def _scale_c_values(gram_matrix: np.ndarray, weights: np.ndarray) -> list[float]:
    scale = compute_kernel_variance(gram_matrix) * weights.mean()
    return [float(f"{value / scale:.2g}") for value in _C_VALUES]


def compute_kernel_variance(gram_matrix: np.ndarray) -> float:
    """Return the rows' total variance in the kernel's feature space."""
    return max(float(gram_matrix.diagonal().mean() - gram_matrix.mean()), _MIN_KERNEL_VARIANCE)


def _compute_ridge_loss(
    gram_matrix: np.ndarray, targets: np.ndarray, weights: np.ndarray, noise_eigenvalue: float
) -> float:
    """Return the lowest leave-one-out loss of weighted kernel ridge regression over the ridge penalties."""
    is_classification = targets.ndim == 1
    outputs = np.eye(targets.max() + 1)[targets] if is_classification else targets
    scales = np.sqrt(weights / weights.mean())[:, None]
    # Adding a constant to the kernel gives the model an intercept.
    variance = compute_kernel_variance(gram_matrix)
    weighted_matrix = (gram_matrix / variance + 1) * scales * scales.T
    eigenvalues, eigenvectors = np.linalg.eigh(weighted_matrix)
    eigenvalues[eigenvalues < noise_eigenvalue / variance] = 0
    projected_outputs = eigenvectors.T @ (scales * outputs)
    squared_eigenvectors = eigenvectors**2
    losses = []
    for penalty in _RIDGE_PENALTIES:
        inverse_eigenvalues = 1 / (eigenvalues[:, None] + penalty)
        coefficients = eigenvectors @ (inverse_eigenvalues * projected_outputs)
        residuals = coefficients / (squared_eigenvectors @ inverse_eigenvalues) / scales
        if is_classification:
            losses.append(weights @ _compute_smoothed_errors(outputs - residuals, outputs == 1))
        else:
            losses.append(weights @ (residuals**2).sum(axis=1))
    return float(min(losses))


def _compute_smoothed_errors(scores: np.ndarray, is_true_class: np.ndarray) -> np.ndarray:
    """Return a sigmoid of each row's margin. It has less variance than the count of errors."""
    margins = scores[is_true_class] - np.where(is_true_class, -np.inf, scores).max(axis=1)
    return expit(-_MARGIN_STEEPNESS * margins)
