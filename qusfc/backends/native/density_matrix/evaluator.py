"""The native backend's evaluator for noisy circuits."""

from functools import cached_property

import numpy as np

from qusfc.backends.contract import Backend, EvaluatorSpec, SharedWeightEvaluator
from qusfc.backends.native.density_matrix.class_probabilities import NoisyClassProbabilities
from qusfc.backends.native.density_matrix.expectations import NoisyExpectations
from qusfc.backends.native.density_matrix.overlaps import NoisyOverlaps
from qusfc.backends.sampling_evaluator import SamplingEvaluator
from qusfc.numerics.binomial import sample_binomial
from qusfc.numerics.streams import split_keys


class DensityMatrixEvaluator(SamplingEvaluator):
    """Gives the results of a `SamplingEvaluator`, with the same distribution, from far fewer simulations.

    Exact gradients take one backward run in place of parameter shifts, and a kernel one simulation for each row in
    place of one for each pair. Gradients from shots still come from shifted circuits, as in an experiment.
    """

    def __init__(self, spec: EvaluatorSpec, backend: Backend) -> None:
        super().__init__(spec, backend)
        self.is_adjoint = self.is_exact

    @cached_property
    def _expectations(self) -> NoisyExpectations | NoisyClassProbabilities:
        if self._spec.outcome_classes is not None:
            return NoisyClassProbabilities(self._unitary, self._spec.outcome_classes, self._backend.noise)
        return NoisyExpectations(self._unitary, self._spec.observables, self._backend.noise)

    @cached_property
    def _overlaps(self) -> NoisyOverlaps:
        return NoisyOverlaps(self._unitary, self._compute_uncompute, self._backend.noise)

    def compute_gradient(
        self, values: np.ndarray, weights: np.ndarray | None = None, first: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.is_exact:
            return self._expectations.compute_gradient(values, weights, first)
        return super().compute_gradient(values, weights, first)

    def find_shared_evaluator(self, input_count: int, row_count: int) -> SharedWeightEvaluator | None:
        if self.is_exact and isinstance(self._expectations, NoisyExpectations):
            return self._expectations.find_shared_evaluator(input_count, row_count)
        return None

    def _measure_zero_probabilities(self, left: np.ndarray, right: np.ndarray | None) -> np.ndarray:
        self._check_pairs(left, right)
        columns = left if right is None else right
        probabilities = self._overlaps.compute_zero_probabilities(left, columns)
        if self._shots is None or not probabilities.size:
            return probabilities
        with self._open_call(self._compute_uncompute.circuit, left, columns, right is None) as key:
            column_keys = split_keys(key, 0, columns.shape[1]).ravel()
            return sample_binomial(self._shots, probabilities, column_keys) / self._shots
