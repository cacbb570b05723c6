"""Support vector machines on a whole Gram matrix, or on its low-rank approximation by Nyström's method."""

from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

_MIN_RELATIVE_EIGENVALUE = 1e-10
# An eigenvalue is kept above this multiple of the most negative one, which shows the size of the shot noise.
_NOISE_EIGENVALUE_FACTOR = 1.2
# liblinear regularises the intercept, by the inverse square of this.
_INTERCEPT_SCALING = 10.0


class ClassifierSolution(NamedTuple):
    """A one-versus-one classifier. The fields are those of `KernelClassifier`."""

    support_: np.ndarray
    n_support_: np.ndarray
    dual_coef_: np.ndarray
    intercept_: np.ndarray
    is_nystroem_fit_: bool


class RegressorSolution(NamedTuple):
    """One output, as ``kernel(x, rows[support]) @ coefficients + intercept``."""

    support: np.ndarray
    coefficients: np.ndarray
    intercept: float


class KernelSolver(Protocol):
    """The kernel of the training rows, and the models that fit it. No method runs a circuit.

    `indices` are distinct and select the rows to fit. `labels`, `targets` and `weights` have an entry for each of them.
    """

    def get_submatrix(self, row_indices: np.ndarray, column_indices: np.ndarray) -> np.ndarray:
        """Return the kernel between two sets of training rows."""

    def fit_classifier(
        self, indices: np.ndarray, labels: np.ndarray, weights: np.ndarray, C: float
    ) -> ClassifierSolution:
        """Fit to labels that take every value from 0 to their maximum, which is at least 1."""

    def fit_regressor(
        self, indices: np.ndarray, targets: np.ndarray, weights: np.ndarray, C: float, epsilon: float
    ) -> RegressorSolution:
        """Fit to one output."""


class GramSolver:
    """A `KernelSolver` that runs scikit-learn's `SVC` and `SVR` on the whole matrix."""

    def __init__(self, gram_matrix: np.ndarray) -> None:
        self._gram_matrix = gram_matrix

    def get_submatrix(self, row_indices: np.ndarray, column_indices: np.ndarray) -> np.ndarray:
        all_indices = np.arange(len(self._gram_matrix))
        if np.array_equal(row_indices, all_indices) and np.array_equal(column_indices, all_indices):
            return self._gram_matrix
        return self._gram_matrix[np.ix_(row_indices, column_indices)]

    def fit_classifier(
        self, indices: np.ndarray, labels: np.ndarray, weights: np.ndarray, C: float
    ) -> ClassifierSolution:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svc = SVC(kernel="precomputed", C=C).fit(self.get_submatrix(indices, indices), labels, weights)
        return ClassifierSolution(indices[svc.support_], svc.n_support_, svc.dual_coef_, svc.intercept_, False)

    def fit_regressor(
        self, indices: np.ndarray, targets: np.ndarray, weights: np.ndarray, C: float, epsilon: float
    ) -> RegressorSolution:
        svr = SVR(kernel="precomputed", C=C, epsilon=epsilon)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svr.fit(self.get_submatrix(indices, indices), targets, weights)
        return RegressorSolution(indices[svr.support_], svr.dual_coef_[0], float(svr.intercept_[0]))


class NystroemSolver:
    """A `KernelSolver` for K ≈ K_nm K_mm⁻¹ K_mn, where m of the n rows are landmarks.

    It fits linear models to the features K_nm K_mm^(−1/2), so the landmarks are the support vectors. The hinge and
    ε-insensitive losses are squared, because a Newton method then converges in a few passes over the rows at any C.
    With every row as a landmark, it removes the shot noise outside the leading eigenvectors, for new rows too.

    Args:
        landmark_matrix: K_nm, [rows, landmarks].
        landmark_indices: The row of each landmark.
    """

    def __init__(self, landmark_matrix: np.ndarray, landmark_indices: np.ndarray) -> None:
        square_matrix = landmark_matrix[landmark_indices]
        eigenvalues, eigenvectors = np.linalg.eigh((square_matrix + square_matrix.T) / 2)
        is_kept = eigenvalues > max(
            _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1], -_NOISE_EIGENVALUE_FACTOR * eigenvalues[0]
        )
        is_kept[-1] = True
        self._landmark_indices = landmark_indices
        self._projection = eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept].clip(np.finfo(float).tiny))
        self._features = landmark_matrix @ self._projection

    def get_submatrix(self, row_indices: np.ndarray, column_indices: np.ndarray) -> np.ndarray:
        return self._features[row_indices] @ self._features[column_indices].T

    def fit_classifier(
        self, indices: np.ndarray, labels: np.ndarray, weights: np.ndarray, C: float
    ) -> ClassifierSolution:
        coefficients = []
        intercepts = []
        class_count = labels.max() + 1
        for first_class, second_class in combinations(range(class_count), 2):
            is_in_pair = (labels == first_class) | (labels == second_class)
            svc = LinearSVC(C=C, dual=False, intercept_scaling=_INTERCEPT_SCALING)
            svc.fit(self._features[indices[is_in_pair]], labels[is_in_pair] == first_class, weights[is_in_pair])
            coefficients.append(self._projection @ svc.coef_[0])
            intercepts.append(svc.intercept_[0])
        support_counts = np.full(class_count, len(self._landmark_indices))
        return ClassifierSolution(
            self._landmark_indices, support_counts, np.array(coefficients), np.array(intercepts), True
        )

    def fit_regressor(
        self, indices: np.ndarray, targets: np.ndarray, weights: np.ndarray, C: float, epsilon: float
    ) -> RegressorSolution:
        svr = LinearSVR(
            C=C, epsilon=epsilon, loss="squared_epsilon_insensitive", dual=False, intercept_scaling=_INTERCEPT_SCALING
        )
        svr.fit(self._features[indices], targets, weights)
        return RegressorSolution(self._landmark_indices, self._projection @ svr.coef_, float(svr.intercept_[0]))
