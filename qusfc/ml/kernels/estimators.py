"""Support vector machines on a quantum kernel."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, logsumexp
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_X_y

from qusfc.backends.contract import SeedLike
from qusfc.backends.registry import BackendLike
from qusfc.errors import InputError
from qusfc.ml.kernels.base import KernelEstimator
from qusfc.ml.kernels.kernel_objects import KernelLike
from qusfc.ml.kernels.margins import (
    WeightedMargins,
    compute_pairwise_margins,
    compute_true_class_margins,
    cross_validate_margins,
    fit_platt_slope,
)
from qusfc.ml.kernels.solvers import ClassifierSolution, KernelSolver
from qusfc.ml.kernels.tuning import TrainingSet, select_classifier_penalty, select_regressor_penalty
from qusfc.ml.preprocessing.encodings import EncodingLike
from qusfc.ml.preprocessing.labels import ClassWeight, encode_labels
from qusfc.ml.preprocessing.regression_targets import standardise_targets
from qusfc.ml.preprocessing.weights import apply_class_weight, validate_sample_weight
from qusfc.noise.resolution import NoiseLike
from qusfc.validation import check_float

# The values of C when there are too few rows to tune it.
_DEFAULT_CLASSIFIER_C = 10.0
_DEFAULT_REGRESSOR_C = 1.0
_CALIBRATION_FOLDS = 3


class KernelClassifier(ClassifierMixin, KernelEstimator):
    """scikit-learn's one-versus-one `SVC` on a quantum kernel.

    The default encoding prepares product states, so its kernel is easy to compute classically. "zz" entangles. Tuning
    is classical too: it cross-validates on the training rows, in noiseless simulation, whatever the backend.

    The estimator keeps its kernel matrix in memory, so a `fit` to the same data that changes only `C` or
    `class_weight` runs no circuit.

    Args:
        encoding: A kind of `Encoding`, a parametrised circuit, or an `Encoding`.
        kernel: Replaces `encoding`, `qubits`, `bandwidth` and `method`, and receives the rows unscaled. It is a
            `QuantumKernel`, a `ProjectedKernel`, a `TrainableKernel` (a copy is trained unless it is trained already),
            or any function from two matrices of rows to their Gram matrix.
        qubits: As in `Encoding`. By default a product-state encoding holds every column, and has at most 8 qubits only
            with shots, with noise or on a device. On a device an entangling one has as many as its errors allow.
        bandwidth: As in `Encoding`. None tunes it, unless `encoding` is an `Encoding` or "basis".
        C: As in `SVC`. None tunes it.
        class_weight: As in `SVC`.
        landmarks: The number of rows on which Nyström's method approximates the kernel. By default the whole matrix is
            used up to 10,000 distinct rows, and at most 1,000 landmarks beyond. A device without `shots` takes 80
            beyond 160 rows.
        method, backend, shots, noise: As in `QuantumKernel`. The last three may be set here or on `kernel`. On a device
            without `shots`, every entry gets 128, and those of the rows inside the margin 384 more. An entangling
            circuit gets two or three times as many.
        random_state: Seeds the shots, and the training of a `TrainableKernel`.

    Attributes:
        classes_: The labels that have positive weight, sorted.
        encoding_, kernel_: The fitted `Encoding` and the fitted `kernel`. One of them is None.
        tuned_parameters_: The value chosen for each of `qubits`, `bandwidth` and `C` that was tuned.
        support_, support_values_: The support vectors' indices in the training rows, and their circuit values (for a
            projected kernel, their projections).
        n_support_, dual_coef_, intercept_: As in `SVC`, unless `is_nystroem_fit_`.
        is_nystroem_fit_: If true, the landmarks are the support vectors of every class, and `dual_coef_` is
            [pairs of classes, landmarks], in favour of each pair's first class.
        is_denoised_fit_: Whether the matrix came from shots and has at least 30 rows. Only its eigenvectors above the
            shot noise are then kept, by a Nyström fit in which every row is a landmark by default.
        slope_: The log odds between two classes, per unit of their margin.

    Example:
        >>> X = [[150, 0.1], [160, 0.2], [180, 0.8], [190, 0.9]]
        >>> KernelClassifier().fit(X, ["low", "low", "high", "high"]).predict([[185, 0.7]]).tolist()
        ['high']
    """

    # The default applies to a saved model that lacks the attribute.
    is_nystroem_fit_ = False

    def __init__(
        self,
        encoding: EncodingLike = "dense",
        *,
        kernel: KernelLike | None = None,
        qubits: int | None = None,
        bandwidth: float | None = None,
        C: float | None = None,
        class_weight: ClassWeight = None,
        landmarks: int | None = None,
        method: str = "auto",
        backend: BackendLike = "native",
        shots: int | None = None,
        noise: NoiseLike = None,
        random_state: SeedLike = None,
    ) -> None:
        self.encoding = encoding
        self.kernel = kernel
        self.qubits = qubits
        self.bandwidth = bandwidth
        self.C = C
        self.class_weight = class_weight
        self.landmarks = landmarks
        self.method = method
        self.backend = backend
        self.shots = shots
        self.noise = noise
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to numbers, [rows, columns], and their labels, [rows]. A row of weight k counts as k copies."""
        rows = self._validate_training_rows(X)
        classes, class_indices = encode_labels(y, len(rows))
        sample_weights = validate_sample_weight(sample_weight, len(rows))
        context = self._create_context()
        indices, weights = self._select_distinct_rows(context, rows, class_indices, sample_weights)
        row_weights = apply_class_weight(weights, self.class_weight, classes, class_indices[indices])
        weighted_classes, labels = np.unique(class_indices[indices], return_inverse=True)
        self.classes_ = classes[weighted_classes]
        training = TrainingSet(rows[indices], labels, weights, len(indices) == len(rows))
        training_kernel = self._fit_kernel(context, training)
        solver = training_kernel.solver

        def select_penalty(gram_matrix: np.ndarray, sample: np.ndarray) -> float | None:
            return select_classifier_penalty(gram_matrix, labels[sample], row_weights[sample])

        C = self._resolve_penalty(context, training, solver, select_penalty, _DEFAULT_CLASSIFIER_C)
        if self.classes_.size == 1:
            # `SVC` rejects a single class, whose solution has no support vectors.
            solution = ClassifierSolution(np.zeros(0, int), np.zeros(1, int), np.zeros((0, 0)), np.zeros(0), False)
            self.slope_ = 1.0
        else:
            solution = solver.fit_classifier(np.arange(len(labels)), labels, row_weights, C)
            self.slope_ = _calibrate_margins(solver, solution, training, row_weights, C)
        self.support_ = indices[solution.support_]
        self.n_support_ = solution.n_support_
        self.dual_coef_ = solution.dual_coef_
        self.intercept_ = solution.intercept_
        self.is_nystroem_fit_ = solution.is_nystroem_fit_
        self._store_support(context, training, training_kernel, solution.support_)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class of each row, [rows]."""
        class_indices = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each class's probability, [rows, classes]."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the logarithms of `predict_proba`, which is proportional to 1 / Σ (each class's odds against it)."""
        check_is_fitted(self)
        solution = ClassifierSolution(
            self.support_, self.n_support_, self.dual_coef_, self.intercept_, self.is_nystroem_fit_
        )

        def compute_log_probabilities(kernel_matrix: np.ndarray) -> np.ndarray:
            log_odds_against = -self.slope_ * compute_pairwise_margins(solution, kernel_matrix)
            return log_softmax(-logsumexp(log_odds_against, axis=2), axis=1)

        def compute_margins(kernel_matrix: np.ndarray) -> np.ndarray:
            """Return each row's margin for its best class against the closest other one."""
            is_own_class = np.eye(self.classes_.size, dtype=bool)
            margins = compute_pairwise_margins(solution, kernel_matrix)
            return margins.min(axis=2, where=~is_own_class, initial=np.inf).max(axis=1)

        return self._predict_in_batches(X, compute_log_probabilities, 4 * self.classes_.size**2, compute_margins)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the margin in favour of the second of two classes, [rows], and otherwise `predict_log_proba`."""
        log_probabilities = self.predict_log_proba(X)
        if self.classes_.size != 2:
            return log_probabilities
        return (log_probabilities[:, 1] - log_probabilities[:, 0]) / self.slope_


class KernelRegressor(RegressorMixin, KernelEstimator):
    """scikit-learn's `SVR` on a quantum kernel, with standardised targets. Several outputs share one kernel matrix.

    Args:
        C, epsilon: As in `SVR`, in standard deviations of the target. None tunes C.
        encoding, kernel, qubits, bandwidth, landmarks: As in `KernelClassifier`.
        method, backend, shots, noise, random_state: As in `KernelClassifier`.

    Attributes:
        encoding_, kernel_, tuned_parameters_, support_, support_values_: As in `KernelClassifier`.
        dual_coef_, intercept_: Each support vector's coefficient, and the constant term, in the target's units. If `y`
            has several columns, both have a last axis of outputs.

    Example:
        >>> x = np.linspace(0, 6, 50)
        >>> KernelRegressor().fit(x[:, None], 1000 * np.sin(x)).predict([[np.pi / 2]]).round(-3)
        array([1000.])
    """

    def __init__(
        self,
        encoding: EncodingLike = "dense",
        *,
        kernel: KernelLike | None = None,
        qubits: int | None = None,
        bandwidth: float | None = None,
        C: float | None = None,
        epsilon: float = 0.1,
        landmarks: int | None = None,
        method: str = "auto",
        backend: BackendLike = "native",
        shots: int | None = None,
        noise: NoiseLike = None,
        random_state: SeedLike = None,
    ) -> None:
        self.encoding = encoding
        self.kernel = kernel
        self.qubits = qubits
        self.bandwidth = bandwidth
        self.C = C
        self.epsilon = epsilon
        self.landmarks = landmarks
        self.method = method
        self.backend = backend
        self.shots = shots
        self.noise = noise
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to numbers, [rows, columns], and their targets, [rows] or [rows, outputs]."""
        rows = self._validate_training_rows(X)
        targets = self._validate_targets(rows, y)
        sample_weights = validate_sample_weight(sample_weight, len(rows))
        epsilon = check_float("epsilon", self.epsilon, 0)
        context = self._create_context()
        indices, weights = self._select_distinct_rows(context, rows, targets, sample_weights)
        distinct_rows = rows[indices]
        columns = targets[indices].reshape(len(indices), -1).T
        outputs = [standardise_targets(self, distinct_rows, column) for column in columns]
        scores = np.column_stack([output.scores for output in outputs])
        training = TrainingSet(distinct_rows, scores, weights, len(indices) == len(rows))
        training_kernel = self._fit_kernel(context, training)
        solver = training_kernel.solver

        def select_penalty(gram_matrix: np.ndarray, sample: np.ndarray) -> float:
            return select_regressor_penalty(gram_matrix, scores[sample], weights[sample], epsilon)

        C = self._resolve_penalty(context, training, solver, select_penalty, _DEFAULT_REGRESSOR_C)
        coefficients = np.zeros(scores.shape)
        intercepts = np.empty(len(outputs))
        for index, output in enumerate(outputs):
            solution = solver.fit_regressor(np.arange(len(indices)), output.scores, weights, C, epsilon)
            coefficients[solution.support, index] = solution.coefficients * output.standard_deviation
            intercepts[index] = solution.intercept * output.standard_deviation + output.mean
        support = np.flatnonzero(coefficients.any(axis=1))
        self.dual_coef_ = coefficients[support] if len(outputs) > 1 else coefficients[support, 0]
        self.intercept_ = intercepts if len(outputs) > 1 else float(intercepts[0])
        self.support_ = indices[support]
        self._store_support(context, training, training_kernel, support)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the predicted target of each row, [rows] or [rows, outputs]."""
        check_is_fitted(self)
        return self._predict_in_batches(X, lambda kernel_matrix: kernel_matrix @ self.dual_coef_ + self.intercept_)

    def _validate_targets(self, rows: np.ndarray, y: ArrayLike) -> np.ndarray:
        try:
            targets = np.asarray(check_X_y(rows, y, y_numeric=True, multi_output=True, estimator=self)[1], dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"y must be a finite number, or a row of them, for each row of X: {error}") from None
        if not np.isfinite(targets).all():
            raise InputError("y must be finite, but contains NaN or infinity")
        return targets


def _calibrate_margins(
    solver: KernelSolver, solution: ClassifierSolution, training: TrainingSet, row_weights: np.ndarray, C: float
) -> float:
    """Return the log odds per unit margin, from held-out margins unless new rows will repeat the training rows."""
    labels = training.targets
    if training.is_repetitive:
        margins = compute_true_class_margins(solver, solution, np.arange(len(labels)), labels)
        return fit_platt_slope(WeightedMargins(margins, row_weights), training.weights.sum())
    held_out = cross_validate_margins(solver, labels, row_weights, C, _CALIBRATION_FOLDS)
    return 1.0 if held_out is None else fit_platt_slope(held_out, len(held_out.weights))
