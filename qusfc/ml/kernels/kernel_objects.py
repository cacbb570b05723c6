"""Gives the kernel estimators one interface to this package's kernels and to any other callable."""

from collections.abc import Callable
from copy import copy

import numpy as np

from qusfc.backends.execution import ExecutionContext
from qusfc.errors import InputError
from qusfc.ml.kernels.circuit_kernel import CircuitKernel
from qusfc.ml.kernels.projected_kernel import ProjectedKernel
from qusfc.ml.settings import is_same_setting
from qusfc.validation import check_finite

type KernelLike = Callable[[np.ndarray, np.ndarray], np.ndarray]


def bind_kernel[Kernel: KernelLike](kernel: Kernel, context: ExecutionContext[int]) -> Kernel:
    """Return a copy of `kernel` that runs in `context`, or `kernel` itself if it takes no backend."""
    if not isinstance(kernel, CircuitKernel):
        return kernel
    return copy(kernel).set_params(backend=context.backend, shots=context.shots, noise=None, seed=context.seed)


def embed_rows(kernel: KernelLike, rows: np.ndarray) -> np.ndarray:
    """Return the values that `compare_values` takes. A projected kernel thus measures each row only once."""
    return kernel.project_rows(rows) if isinstance(kernel, ProjectedKernel) else rows


def compare_values(kernel: KernelLike, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the kernel matrix of two results of `embed_rows`. It is symmetric if they are the same object."""
    if isinstance(kernel, ProjectedKernel):
        return kernel.compare_projections(left, right)
    if isinstance(kernel, CircuitKernel):
        return kernel(left, right)
    matrix = np.asarray(kernel(left, right), dtype=float)
    if matrix.shape != (len(left), len(right)):
        raise InputError(
            f"kernel(X, Y) must return a matrix of shape [{len(left)}, {len(right)}], not {list(matrix.shape)}"
        )
    return check_finite("the result of kernel(X, Y)", matrix)


def merge_option[T](name: str, estimator_value: T, kernel_value: T, default: T) -> T:
    """Return an execution option that an estimator, its kernel or both may set."""
    if is_same_setting(estimator_value, default):
        return kernel_value
    if is_same_setting(kernel_value, default) or is_same_setting(estimator_value, kernel_value):
        return estimator_value
    raise InputError(
        f"the estimator has {name}={estimator_value!r:.60}, but its kernel has {kernel_value!r:.60}: set only one"
    )
