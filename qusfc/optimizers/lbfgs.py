"""SciPy's L-BFGS, configured for the losses of variational circuits."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import OptimizeResult, minimize

_HISTORY_SIZE = 30
_MAX_EVALUATIONS_PER_STEP = 20
_RELATIVE_LOSS_TOLERANCE = 1e-6


def minimise_lbfgs(
    compute_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    initial_point: np.ndarray,
    *,
    max_steps: int,
    callback: Callable[[float, np.ndarray], object] | None = None,
) -> tuple[float, np.ndarray]:
    """Minimise a function, and return the final loss and point.

    Args:
        compute_gradient: Returns the loss and its gradient at a point, [dimensions]. The line search requires that
            both are deterministic.
        callback: Called with the loss and the point after each step. It may raise `StopIteration` to stop early.

    Example:
        >>> loss, point = minimise_lbfgs(lambda x: (x @ x, 2 * x), np.ones(2), max_steps=10)
        >>> loss < 1e-12
        True
    """

    # SciPy selects this form of callback by the name of its parameter.
    def report_step(intermediate_result: OptimizeResult) -> None:
        if callback is not None:
            callback(intermediate_result.fun, intermediate_result.x)

    options = {
        "maxiter": max_steps,
        "maxfun": _MAX_EVALUATIONS_PER_STEP * max_steps,
        "maxcor": _HISTORY_SIZE,
        "ftol": _RELATIVE_LOSS_TOLERANCE,
    }
    result = minimize(
        compute_gradient, initial_point, jac=True, method="L-BFGS-B", callback=report_step, options=options
    )
    return float(result.fun), result.x
