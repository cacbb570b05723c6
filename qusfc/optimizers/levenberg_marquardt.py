"""The Levenberg-Marquardt method for dense nonlinear least squares."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dposv

_INITIAL_DAMPING = 1.0
_MIN_DAMPING = 1e-10
# The search has stalled if the loss falls by less than this fraction in this many steps.
_STALL_FRACTION = 0.03
_STALL_STEPS = 12


def minimise_least_squares(
    compute_jacobian: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    initial_point: np.ndarray,
    *,
    max_steps: int,
    is_solved: Callable[[np.ndarray], bool],
) -> tuple[float, np.ndarray]:
    """Minimise a sum of squared residuals, and return the final sum and point.

    It stops after `max_steps`, when `is_solved` accepts the residuals, or when the loss stalls.

    Args:
        compute_jacobian: Returns the residuals, [residuals], and their Jacobian, [residuals, dimensions], at a point.

    Example:
        >>> loss, point = minimise_least_squares(
        ...     lambda x: (x**2 - 4, np.diag(2 * x)), np.ones(1), max_steps=50, is_solved=lambda r: r @ r < 1e-20
        ... )
        >>> point.round(6)
        array([2.])
    """
    point = initial_point
    residuals, jacobian = compute_jacobian(point)
    losses = [float(residuals @ residuals)]
    damping = _INITIAL_DAMPING
    for _ in range(max_steps):
        has_stalled = len(losses) > _STALL_STEPS and losses[-1] >= (1 - _STALL_FRACTION) * losses[-1 - _STALL_STEPS]
        if has_stalled or is_solved(residuals):
            break
        candidate = point - _solve_damped_system(jacobian, residuals, damping)
        candidate_residuals, candidate_jacobian = compute_jacobian(candidate)
        loss = float(candidate_residuals @ candidate_residuals)
        if loss < losses[-1]:
            point = candidate
            residuals = candidate_residuals
            jacobian = candidate_jacobian
            damping = max(damping / 2, _MIN_DAMPING)
        else:
            loss = losses[-1]
            damping *= 4
        losses.append(loss)
    return losses[-1], point


def _solve_damped_system(jacobian: np.ndarray, residuals: np.ndarray, damping: float) -> np.ndarray:
    """Return (JᵀJ + λI)⁻¹ Jᵀr, which equals Jᵀ (JJᵀ + λI)⁻¹ r, through the smaller of the two systems."""
    is_underdetermined = jacobian.shape[0] < jacobian.shape[1]
    gram = jacobian @ jacobian.T if is_underdetermined else jacobian.T @ jacobian
    gram.flat[:: len(gram) + 1] += damping
    right_side = residuals if is_underdetermined else residuals @ jacobian
    _, solution, status = dposv(gram.T, right_side, lower=True, overwrite_a=True)
    if status:
        # Rounding made the matrix indefinite. The caller rejects a zero step, and raises the damping.
        return np.zeros(jacobian.shape[1])
    return solution @ jacobian if is_underdetermined else solution
