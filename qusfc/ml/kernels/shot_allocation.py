"""Spends a kernel model's shots on a device where they matter: few on every entry, and more inside the margin."""

import math
from collections.abc import Callable

import numpy as np
from qiskit import QuantumCircuit

from qusfc.backends.contract import Backend
from qusfc.backends.execution import ExecutionContext
from qusfc.ir.expressions import Tape
from qusfc.ir.measurement_circuits import ComputeUncompute, LoweredUnitary
from qusfc.ml.kernels.kernel_objects import bind_kernel
from qusfc.ml.kernels.margins import compute_true_class_margins
from qusfc.ml.kernels.quantum_kernel import QuantumKernel
from qusfc.ml.kernels.solvers import NystroemSolver
from qusfc.ml.kernels.tuning import TrainingSet, compute_kernel_variance

# These counts are for a circuit without gate errors.
PILOT_SHOTS = 128
REFINEMENT_SHOTS = 384
# Regression has no margin, so every entry has this many.
UNIFORM_SHOTS = 256
_MAX_SHOT_FACTOR = 3
_MAX_REFINED_FRACTION = 0.5
# The C of the model that finds the margin, for a kernel of unit variance. The matrix must not depend on the user's.
_PILOT_C = 10.0


class RowSampler:
    """Measures a kernel between some of the rows `values` and `columns`, or among those rows if it is None.

    Correcting an entry for gate errors divides it by their success probability, so the shots grow to make up for that.
    """

    def __init__(
        self, kernel: QuantumKernel, values: np.ndarray, columns: np.ndarray | None, context: ExecutionContext[int]
    ) -> None:
        self._kernel = kernel
        self._values = values
        self._columns = columns
        self._context = context
        success_probability = estimate_pair_success(kernel.feature_map, context.backend)
        self._shot_factor = min(math.ceil(max(success_probability, 0.01) ** -2), _MAX_SHOT_FACTOR)

    def measure_rows(self, shots: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the entries of `rows`, with about the precision of `shots` on a device without gate errors."""
        kernel = bind_kernel(self._kernel, self._context.with_shots(self._shot_factor * shots))
        return measure_entries(kernel, self._values[rows], self._columns)


def measure_entries(kernel: QuantumKernel, values: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
    """Return the unprocessed estimates of the kernel between `values` and `columns`, or among `values`."""
    return kernel.measure_pairs(values) if columns is None else kernel(values, columns)


def estimate_pair_success(feature_map: QuantumCircuit, backend: Backend) -> float:
    """Return the probability that the circuit of one kernel entry has no two-qubit gate error on `backend`."""
    unitary = LoweredUnitary(feature_map, Tape(list(feature_map.parameters)))
    return backend.estimate_success_probability(ComputeUncompute(unitary).circuit)


def measure_training_matrix(sampler: RowSampler, training: TrainingSet, landmarks: np.ndarray | None) -> np.ndarray:
    """Return the kernel between the training rows and the `landmarks`, which are all the rows if it is None.

    Without landmarks, `sampler` gives the square matrix of its rows, and only that block is refined.
    """
    indices = np.arange(len(training.rows))
    if not training.is_classification:
        return sampler.measure_rows(UNIFORM_SHOTS)
    matrix = sampler.measure_rows(PILOT_SHOTS)
    columns = indices if landmarks is None else landmarks
    solver = NystroemSolver(matrix, columns)
    C = _PILOT_C / compute_kernel_variance(matrix[columns]) / training.weights.mean()
    solution = solver.fit_classifier(indices, training.targets, training.weights, C)
    rows = _select_uncertain_rows(compute_true_class_margins(solver, solution, indices, training.targets).min(axis=1))
    if rows.size:
        entries = np.ix_(rows, rows) if landmarks is None else rows
        matrix[entries] = _pool_estimates(matrix[entries], sampler.measure_rows(REFINEMENT_SHOTS, rows))
    return matrix


def measure_prediction_matrix(
    sampler: RowSampler, compute_margins: Callable[[np.ndarray], np.ndarray] | None
) -> np.ndarray:
    """Return the kernel between new rows and the support vectors.

    Args:
        compute_margins: Maps that matrix to each row's margin for its predicted class. None for regression.
    """
    if compute_margins is None:
        return sampler.measure_rows(UNIFORM_SHOTS)
    matrix = sampler.measure_rows(PILOT_SHOTS)
    rows = _select_uncertain_rows(compute_margins(matrix))
    if rows.size:
        matrix[rows] = _pool_estimates(matrix[rows], sampler.measure_rows(REFINEMENT_SHOTS, rows))
    return matrix


def _select_uncertain_rows(margins: np.ndarray) -> np.ndarray:
    """Return the indices of the rows with a margin below 1, or of as many of the lowest as may be refined."""
    lowest_rows = np.argsort(margins, kind="stable")[: int(np.ceil(_MAX_REFINED_FRACTION * margins.size))]
    return np.sort(lowest_rows[margins[lowest_rows] < 1])


def _pool_estimates(pilot: np.ndarray, refinement: np.ndarray) -> np.ndarray:
    return (PILOT_SHOTS * pilot + REFINEMENT_SHOTS * refinement) / (PILOT_SHOTS + REFINEMENT_SHOTS)
