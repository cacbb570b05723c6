"""The base class of the kernel models: it encodes the training rows, and evaluates their kernel on any backend."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from sklearn.base import BaseEstimator

from qusfc.backends.contract import SeedLike
from qusfc.backends.execution import ExecutionContext
from qusfc.ml.kernels.circuit_kernel import CircuitKernel
from qusfc.ml.kernels.default_encoding import fit_encoding
from qusfc.ml.kernels.fitted_kernel import FittedKernelEstimator
from qusfc.ml.kernels.kernel_objects import (
    KernelLike,
)
from qusfc.ml.kernels.quantum_kernel import QuantumKernel
from qusfc.ml.kernels.solvers import KernelSolver
from qusfc.ml.kernels.trainable_kernel import TrainableKernel
from qusfc.ml.kernels.training_matrix import count_landmarks, create_solver, is_denoised
from qusfc.ml.kernels.tuning import MAX_PENALTY_ROWS, TrainingSet, count_simulable_rows
from qusfc.ml.preprocessing.encodings import Encoding, EncodingLike, compute_fingerprint, encode_rows
from qusfc.ml.preprocessing.feature_validation import validate_features
from qusfc.ml.preprocessing.weights import merge_duplicate_rows
from qusfc.ml.settings import is_same_setting
from qusfc.validation import check_float

# The kernel matrix does not depend on these parameters.
_SOLVER_PARAMETERS = ("C", "class_weight", "epsilon")


@dataclass(frozen=True)
class TrainingKernel:
    """The part of a fit that runs circuits.

    Attributes:
        settings: Everything on which the other fields depend.
        encoding, kernel: One of these is None, as in the estimator's attributes.
        values: The training rows in the form that the kernel compares.
    """

    settings: Mapping[str, object]
    encoding: Encoding | None
    kernel: KernelLike | None
    tuned_parameters: dict[str, float]
    values: np.ndarray
    solver: KernelSolver


class KernelEstimator(FittedKernelEstimator):
    """An estimator whose prediction is a function of the kernel between a row and its support vectors."""

    encoding: EncodingLike
    qubits: int | None
    bandwidth: float | None
    C: float | None
    landmarks: int | None
    _training_kernel: TrainingKernel | None = None

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "_training_kernel"}

    def _validate_training_rows(self, X: ArrayLike) -> np.ndarray:
        # A failed fit must not leave the previous support vectors in use with the new columns.
        self.__dict__.pop("support_values_", None)
        rows = validate_features(self, X, reset=True)
        # Every option is validated before the kernel is evaluated, which may cost QPU time.
        if self.C is not None:
            check_float("C", self.C, 1e-9, 1e9)
        self._check_kernel_options()
        return rows

    def _select_distinct_rows(
        self, context: ExecutionContext[SeedLike], rows: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and total weights of the distinct rows of positive weight."""
        indices, total_weights = merge_duplicate_rows(rows, targets, weights)
        if not context.backend.is_device:
            return indices, total_weights
        # A journal identifies a job by its rows in the order of X.
        order = indices.argsort()
        return indices[order], total_weights[order]

    def _fit_kernel(self, context: ExecutionContext[SeedLike], training: TrainingSet) -> TrainingKernel:
        """Set `encoding_` and `kernel_`, and return the training rows' kernel: the previous one if still valid."""
        settings = self._describe_settings(context, training)
        result = self._training_kernel
        # Another callable may have state that its parameters do not show.
        is_reusable = self.kernel is None or isinstance(self.kernel, CircuitKernel)
        if result is None or not is_reusable or not is_same_setting(result.settings, settings):
            # Release the previous matrix before the next is allocated.
            result = None
            self._training_kernel = None
            result = self._compute_training_kernel(context, training, settings)
            self._training_kernel = result
        self.encoding_ = result.encoding
        self.kernel_ = result.kernel
        self.tuned_parameters_ = dict(result.tuned_parameters)
        self.is_simulated_fit_ = not context.backend.is_real
        self.is_denoised_fit_ = is_denoised(self._get_fitted_kernel(), len(training.rows), context)
        return result

    def _describe_settings(self, context: ExecutionContext[SeedLike], training: TrainingSet) -> dict[str, object]:
        settings: dict[str, object] = {
            "rows": training.rows,
            "targets": training.targets,
            "weights": training.weights,
            "resolved_noise": context.backend.noise,
        }
        for name, value in self.get_params().items():
            # The copies reveal a later change in place. A nested estimator's parameters have their own entries.
            if isinstance(value, BaseEstimator):
                settings[name] = type(value)
            elif name not in _SOLVER_PARAMETERS:
                settings[name] = value.copy() if isinstance(value, QuantumCircuit | np.ndarray | list) else value
        if isinstance(self.kernel, TrainableKernel) and self.kernel.is_trained:
            settings["kernel_weights"] = self.kernel.weights_.copy()
        return settings

    def _compute_training_kernel(
        self, context: ExecutionContext[SeedLike], training: TrainingSet, settings: Mapping[str, object]
    ) -> TrainingKernel:
        is_billed_by_pair = context.has_adaptive_shots and isinstance(self.kernel, QuantumKernel | None)
        landmark_count = count_landmarks(self.landmarks, len(training.rows), is_billed_by_pair=is_billed_by_pair)
        encoding = None
        tuned_parameters: dict[str, float] = {}
        if self.kernel is None:
            encoding, tuned_parameters = fit_encoding(self.encoding, self.qubits, self.bandwidth, training, context)
            kernel: KernelLike = QuantumKernel(encoding.circuit_, method=self.method)
            inputs = encode_rows(encoding, training.rows)
            fingerprint = compute_fingerprint(encoding, training.rows) if context.backend.is_device else inputs
        else:
            kernel = self._prepare_kernel_object(self.kernel, context, training)
            inputs = training.rows
            fingerprint = inputs

        # Version 0.1.0 had no tuning, merged rows or landmarks, so its run of this fit may have another id.
        is_refitted = bool(tuned_parameters) or not training.is_complete or landmark_count is not None
        run_label = "kernel fit" if landmark_count is None else f"kernel fit with {landmark_count} landmarks"
        with context.open_run(run_label, fingerprint, is_refitted=is_refitted) as run:
            values, solver = create_solver(kernel, inputs, training, landmark_count, run)
        return TrainingKernel(
            settings, encoding, kernel if encoding is None else None, tuned_parameters, values, solver
        )

    def _prepare_kernel_object(
        self, kernel: KernelLike, context: ExecutionContext[SeedLike], training: TrainingSet
    ) -> KernelLike:
        """Return the value of `kernel_`: a copy that holds no backend, and is trained if it needs to be."""
        if not isinstance(kernel, CircuitKernel):
            return kernel
        prepared = copy(kernel).set_params(backend=context.backend, shots=context.shots, noise=None)
        if isinstance(prepared.feature_map, QuantumCircuit):
            prepared.feature_map = prepared.feature_map.copy()
        if isinstance(prepared, TrainableKernel) and not prepared.is_trained:
            prepared.seed = context.backend.seed(context.seed)
            prepared.fit(training.rows, training.targets.squeeze(), training.weights)
        return prepared.set_params(backend="native", shots=None, seed=None)

    def _resolve_penalty(
        self,
        context: ExecutionContext[SeedLike],
        training: TrainingSet,
        solver: KernelSolver,
        select_penalty: Callable[[np.ndarray, np.ndarray], float | None],
        default: float,
    ) -> float:
        """Return C. If it is None, select it in ideal simulation and record it in `tuned_parameters_`.

        Args:
            select_penalty: Maps a sample's Gram matrix and row indices to C, or to None for the `default`.
        """
        if self.C is not None:
            return float(self.C)
        kernel = self._get_fitted_kernel()
        max_rows = MAX_PENALTY_ROWS
        simulated_kernel = kernel if isinstance(kernel, CircuitKernel) and not context.is_ideal else None
        if simulated_kernel is not None:
            max_rows = count_simulable_rows(simulated_kernel.feature_map, max_rows)
        sample = training.sample_for_tuning(max_rows)
        selected = None
        if sample is not None:
            if simulated_kernel is None:
                gram_matrix = solver.get_submatrix(sample, sample)
            else:
                gram_matrix = _simulate_gram_matrix(simulated_kernel, self._encode_rows(training.rows[sample]))
            selected = select_penalty(gram_matrix, sample)
        C = default if selected is None else selected
        self.tuned_parameters_ = {**self.tuned_parameters_, "C": C}
        return C

    def _store_support(
        self, context: ExecutionContext[SeedLike], training: TrainingSet, kernel: TrainingKernel, support: np.ndarray
    ) -> None:
        """Set `support_values_`. On a device, predicting the training rows then reuses their measured kernel."""
        self.support_values_ = kernel.values[support]
        if context.backend.is_device and support.size:
            indices = np.arange(len(training.rows))
            self._measure_kernel_once(context, training.rows, lambda: kernel.solver.get_submatrix(indices, support))


def _simulate_gram_matrix(kernel: CircuitKernel, inputs: np.ndarray) -> np.ndarray:
    """Return the Gram matrix of a kernel that holds no backend, from statevectors."""
    if isinstance(kernel, QuantumKernel):
        kernel = copy(kernel).set_params(method="exact")
    return kernel(inputs)
