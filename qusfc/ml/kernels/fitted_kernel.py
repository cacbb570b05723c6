"""The fitted state of a kernel model, and the kernel between new rows and its support vectors on any backend."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from qusfc.backends.contract import SeedLike
from qusfc.backends.execution import ExecutionContext
from qusfc.backends.registry import BackendLike, create_context
from qusfc.errors import InputError
from qusfc.ml.kernels.circuit_kernel import CircuitKernel
from qusfc.ml.kernels.kernel_objects import (
    KernelLike,
    bind_kernel,
    compare_values,
    embed_rows,
    merge_option,
)
from qusfc.ml.kernels.quantum_kernel import QuantumKernel
from qusfc.ml.kernels.shot_allocation import RowSampler, measure_prediction_matrix
from qusfc.ml.measurement_cache import CachingEstimator
from qusfc.ml.preprocessing.encodings import Encoding, encode_rows
from qusfc.ml.preprocessing.feature_validation import validate_features
from qusfc.ml.settings import is_same_setting
from qusfc.noise.resolution import NoiseLike

_MAX_BATCH_ENTRIES = 1 << 22
_ENCODING_DEFAULTS = {"encoding": "dense", "qubits": None, "bandwidth": None, "method": "auto"}
_EXECUTION_DEFAULTS = {"backend": "native", "shots": None, "noise": None}

type _MatrixFunction = Callable[[np.ndarray], np.ndarray]


class FittedKernelEstimator(CachingEstimator):
    """Holds the kernel and the support vectors that `KernelClassifier` documents."""

    kernel: KernelLike | None
    method: str
    backend: BackendLike
    shots: int | None
    noise: NoiseLike
    random_state: SeedLike
    encoding_: Encoding | None
    support_values_: np.ndarray
    # These defaults also apply to a model that version 0.1.0 saved.
    is_simulated_fit_ = False
    is_denoised_fit_ = False
    kernel_: KernelLike | None = None
    tuned_parameters_: Mapping[str, float] = {}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_values_")

    def _check_kernel_options(self) -> None:
        if self.kernel is None:
            return
        if not callable(self.kernel):
            raise InputError(
                f"kernel must be a kernel object or a function of two matrices of rows, not {self.kernel!r:.60}. "
                "For a circuit or the name of an encoding, use encoding"
            )
        defaults = _ENCODING_DEFAULTS | ({} if isinstance(self.kernel, CircuitKernel) else _EXECUTION_DEFAULTS)
        parameters = self.get_params(deep=False)
        for name, default in defaults.items():
            if not is_same_setting(parameters[name], default):
                raise InputError(
                    f"{name}={parameters[name]!r:.60} has no effect with a kernel object: omit it. To scale the "
                    "columns, put a transformer before the estimator"
                )

    def _create_context(self) -> ExecutionContext[SeedLike]:
        kernel = self.kernel
        if not isinstance(kernel, CircuitKernel):
            return create_context(self.backend, self.shots, self.noise, self.random_state)
        return create_context(
            merge_option("backend", self.backend, kernel.backend, "native"),
            merge_option("shots", self.shots, kernel.shots, None),
            merge_option("noise", self.noise, kernel.noise, None),
            merge_option("random_state", self.random_state, kernel.seed, None),
        )

    def _get_fitted_kernel(self) -> KernelLike:
        if self.encoding_ is not None:
            return QuantumKernel(self.encoding_.circuit_, method=self.method)
        if self.kernel_ is None:
            raise InputError("this model has neither encoding_ nor kernel_: fit it again")
        return self.kernel_

    def _encode_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.encoding_ is None else encode_rows(self.encoding_, rows)

    def _predict_in_batches(
        self,
        X: ArrayLike,
        predict_batch: _MatrixFunction,
        entries_per_row: int = 1,
        compute_margins: _MatrixFunction | None = None,
    ) -> np.ndarray:
        """Return the concatenated results of `predict_batch` for batches of `X` that fit in bounded memory.

        Args:
            predict_batch: Maps a kernel matrix, [rows, support vectors], to the predictions for those rows.
            entries_per_row: The number of array entries that `predict_batch` allocates for each row.
            compute_margins: As in `measure_prediction_matrix`.
        """
        rows = validate_features(self, X, reset=False)
        self._check_kernel_options()
        support = self.support_values_
        batch_size = max(_MAX_BATCH_ENTRIES // max(*support.shape, rows.shape[1], entries_per_row), 1)
        context = self._create_context()
        matrices = self._generate_kernel_matrices(context, rows, batch_size, compute_margins)
        if context.backend.is_device:
            return predict_batch(self._measure_kernel_once(context, rows, lambda: np.vstack(list(matrices))))
        return np.concatenate(list(map(predict_batch, matrices)))

    def _measure_kernel_once(
        self, context: ExecutionContext[SeedLike], rows: np.ndarray, measure_rows: Callable[[], np.ndarray]
    ) -> np.ndarray:
        state = {"support": self.support_values_, "encoding_": self.encoding_, "kernel_": self.kernel_}
        return self._measure_once(context.backend, rows, measure_rows, **state)

    def _generate_kernel_matrices(
        self,
        context: ExecutionContext[SeedLike],
        rows: np.ndarray,
        batch_size: int,
        compute_margins: _MatrixFunction | None,
    ) -> Iterator[np.ndarray]:
        """Yield the kernel between each batch of `rows` and the support vectors, from one run."""
        support = self.support_values_
        is_refitted = self.is_simulated_fit_ or self.is_denoised_fit_ or bool(self.tuned_parameters_)
        with context.open_run("kernel predict", rows, support, is_refitted=is_refitted) as run:
            # Another seed makes these shots independent of those of `fit`.
            prediction_context = run.with_seed(run.seed ^ 1)
            kernel = bind_kernel(self._get_fitted_kernel(), prediction_context)
            for start in range(0, len(rows), batch_size):
                inputs = self._encode_rows(rows[start : start + batch_size])
                if not len(support):
                    yield np.empty((len(inputs), 0))
                elif run.has_adaptive_shots and self.is_denoised_fit_ and isinstance(kernel, QuantumKernel):
                    measure_matrix = partial(_measure_adaptively, kernel, inputs, support, compute_margins)
                    prediction_context.check_budget(measure_matrix, f"predicting {len(inputs):,} rows", "rows or shots")
                    yield measure_matrix(prediction_context)
                else:
                    yield compare_values(kernel, embed_rows(kernel, inputs), support)


def _measure_adaptively(
    kernel: QuantumKernel,
    inputs: np.ndarray,
    support: np.ndarray,
    compute_margins: _MatrixFunction | None,
    context: ExecutionContext[int],
) -> np.ndarray:
    return measure_prediction_matrix(RowSampler(kernel, inputs, support, context), compute_margins)
