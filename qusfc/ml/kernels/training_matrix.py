"""Evaluates the kernel of a fit's training rows, and chooses the solver that suits how it was obtained."""

from functools import partial

import numpy as np

from qusfc.backends.contract import SeedLike
from qusfc.backends.execution import ExecutionContext
from qusfc.errors import InputError
from qusfc.ml.kernels.kernel_objects import KernelLike, bind_kernel, compare_values, embed_rows
from qusfc.ml.kernels.quantum_kernel import QuantumKernel
from qusfc.ml.kernels.shot_allocation import RowSampler, measure_entries, measure_training_matrix
from qusfc.ml.kernels.solvers import GramSolver, KernelSolver, NystroemSolver
from qusfc.ml.kernels.tuning import TrainingSet
from qusfc.validation import check_integer

# The Gram matrix of this many rows takes 800 MB.
MAX_GRAM_ROWS = 10_000
# Each entry of the rows × landmarks matrix takes about 32 bytes, with the solver's copies.
_MAX_LANDMARK_ENTRIES = 1 << 26
_DEFAULT_LANDMARK_ENTRIES = 1 << 24
_MAX_DEFAULT_LANDMARKS = 1000
_MIN_DEFAULT_LANDMARKS = 64
# On a device, this many landmarks take fewer circuits than all the pairs of more than twice as many rows.
_DEVICE_LANDMARKS = 80
# With fewer rows, the eigenvalues do not separate a kernel from its shot noise.
_MIN_DENOISED_ROWS = 30


def count_landmarks(landmarks: int | None, row_count: int, *, is_billed_by_pair: bool) -> int | None:
    """Return the number of landmarks for an estimator's `landmarks`, or None if the whole Gram matrix is to be used."""
    if landmarks is not None:
        landmark_count = check_integer("landmarks", landmarks, 1, MAX_GRAM_ROWS)
    elif is_billed_by_pair and row_count > 2 * _DEVICE_LANDMARKS:
        landmark_count = _DEVICE_LANDMARKS
    elif row_count <= MAX_GRAM_ROWS:
        return None
    else:
        landmark_count = min(_DEFAULT_LANDMARK_ENTRIES // row_count, _MAX_DEFAULT_LANDMARKS)
        landmark_count = max(landmark_count, _MIN_DEFAULT_LANDMARKS)
    if landmark_count >= row_count:
        return None
    if row_count * landmark_count > _MAX_LANDMARK_ENTRIES:
        raise InputError(
            f"{row_count:,} rows × {landmark_count:,} landmarks exceed the limit of {_MAX_LANDMARK_ENTRIES:,} "
            "kernel entries: use fewer landmarks, or a sample of the rows"
        )
    return landmark_count


def is_denoised(kernel: KernelLike, row_count: int, context: ExecutionContext[SeedLike]) -> bool:
    """Return whether a fit keeps only the eigenvectors of its matrix that stand above the shot noise."""
    is_sampled = isinstance(kernel, QuantumKernel) and context.resolve_shots() is not None
    return is_sampled and row_count >= _MIN_DENOISED_ROWS


def create_solver(
    kernel: KernelLike,
    inputs: np.ndarray,
    training: TrainingSet,
    landmark_count: int | None,
    run: ExecutionContext[int],
) -> tuple[np.ndarray, KernelSolver]:
    """Return the training rows' `inputs` in the form that `kernel` compares, and the solver of their matrix."""
    bound_kernel = bind_kernel(kernel, run)
    values = embed_rows(bound_kernel, inputs)
    if training.is_classification and not training.targets.any():
        return values, GramSolver(np.empty((0, 0)))  # one class needs no matrix
    landmarks = None if landmark_count is None else training.sample_indices(landmark_count)
    if isinstance(kernel, QuantumKernel) and is_denoised(kernel, len(values), run):
        measure_matrix = partial(_measure_matrix, kernel, values, training, landmarks)
        if run.has_adaptive_shots:
            run.check_budget(measure_matrix, f"fitting {len(values):,} rows", "rows, landmarks or shots")
        return values, NystroemSolver(measure_matrix(run), np.arange(len(values)) if landmarks is None else landmarks)
    if landmarks is None:
        return values, GramSolver(compare_values(bound_kernel, values, values))
    return values, NystroemSolver(compare_values(bound_kernel, values, values[landmarks]), landmarks)


def _measure_matrix(
    kernel: QuantumKernel,
    values: np.ndarray,
    training: TrainingSet,
    landmarks: np.ndarray | None,
    context: ExecutionContext[int],
) -> np.ndarray:
    """Return the unprocessed estimates of the kernel between the rows and the landmarks."""
    columns = None if landmarks is None else values[landmarks]
    if context.has_adaptive_shots:
        return measure_training_matrix(RowSampler(kernel, values, columns, context), training, landmarks)
    return measure_entries(bind_kernel(kernel, context), values, columns)
