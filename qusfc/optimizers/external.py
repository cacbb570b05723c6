"""Adapters that run a `scipy.optimize.minimize` method, or a user's minimiser, and report each of its steps."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult, minimize

from qusfc.errors import InputError
from qusfc.validation import check_finite, check_float_array

# Called as ``minimiser(fun=..., x0=..., jac=...)``. Returns the final point, or a result whose ``x`` holds it.
type Minimiser = Callable[..., OptimizeResult | ArrayLike]
# Called with the lowest loss so far and its point. It may raise an exception to end the minimisation.
type StepCallback = Callable[[float, np.ndarray], None]

DERIVATIVE_FREE_METHODS = ("nelder-mead", "powell", "cobyla", "cobyqa")
_HESSIAN_METHODS = ("dogleg", "trust-ncg", "trust-exact", "trust-krylov")
SCIPY_METHODS = (
    *DERIVATIVE_FREE_METHODS,
    *("cg", "bfgs", "newton-cg", "l-bfgs-b", "tnc", "slsqp", "trust-constr"),
    *_HESSIAN_METHODS,
)
_MAX_EVALUATIONS = 10**8
_DIFFERENCE_STEP = 1e-6
_MIN_CURVATURE = 1e-6


class TrackedFunction:
    """A loss and its gradient, as separate functions that share evaluations and record the best point.

    Attributes:
        best_loss, best_point: The lowest loss that was evaluated, and its point.
        on_evaluation: Called after each evaluation at a new point.
    """

    def __init__(
        self,
        compute_loss: Callable[[np.ndarray], float],
        compute_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
        initial_point: np.ndarray,
    ) -> None:
        self._compute_loss = compute_loss
        self._compute_gradient = compute_gradient
        self._last_point: np.ndarray | None = None
        self.best_loss = math.inf
        self.best_point = initial_point.copy()
        self.on_evaluation: StepCallback | None = None

    def compute_loss(self, point: np.ndarray) -> float:
        """Return the loss at `point`, [dimensions]."""
        loss = float(self._compute_loss(point))
        self._record_evaluation(loss, point)
        return loss

    def compute_loss_and_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss and its gradient, [dimensions], from one evaluation."""
        loss, gradient = self._compute_gradient(point)
        self._record_evaluation(loss, point)
        return loss, gradient

    def compute_gradient(self, point: np.ndarray) -> np.ndarray:
        """Return the gradient at `point`, [dimensions]."""
        return self.compute_loss_and_gradient(point)[1]

    def compute_hessian(self, point: np.ndarray) -> np.ndarray:
        """Return a finite-difference Hessian with its eigenvalues made positive, which "dogleg" requires."""
        _, gradient = self._compute_gradient(point)
        shifted_points = point + _DIFFERENCE_STEP * np.eye(point.size)
        shifted_gradients = np.array([self._compute_gradient(shifted_point)[1] for shifted_point in shifted_points])
        eigenvalues, eigenvectors = np.linalg.eigh((shifted_gradients - gradient) / _DIFFERENCE_STEP)
        return eigenvectors * np.maximum(abs(eigenvalues), _MIN_CURVATURE) @ eigenvectors.T

    def _record_evaluation(self, loss: float, point: np.ndarray) -> None:
        if loss < self.best_loss:
            self.best_loss = loss
            self.best_point = np.array(point)
        is_new_point = self._last_point is None or not np.array_equal(point, self._last_point)
        self._last_point = np.array(point)
        if is_new_point and self.on_evaluation is not None:
            self.on_evaluation(self.best_loss, self.best_point)


def run_scipy_method(method: str, function: TrackedFunction, callback: StepCallback) -> None:
    """Minimise `function` until `method` converges or `callback` raises.

    A step is one iteration of the method, or one evaluation for "cobyla" and "cobyqa", whose budgets count those.
    """

    def report_iteration(*_: object) -> None:
        callback(function.best_loss, function.best_point)

    counts_evaluations = method in ("cobyla", "cobyqa")
    if counts_evaluations:
        function.on_evaluation = callback
    options = {"maxfun" if method == "tnc" else "maxiter": _MAX_EVALUATIONS}
    if method == "cobyqa":
        options["maxfev"] = _MAX_EVALUATIONS
    uses_gradient = method not in DERIVATIVE_FREE_METHODS
    minimize(
        function.compute_loss_and_gradient if uses_gradient else function.compute_loss,
        function.best_point.copy(),
        method=method,
        jac=True if uses_gradient else None,
        hess=function.compute_hessian if method in _HESSIAN_METHODS else None,
        callback=None if counts_evaluations else report_iteration,
        options=options,
    )


def run_minimiser(minimiser: Minimiser, function: TrackedFunction, callback: StepCallback) -> np.ndarray:
    """Return the point at which `minimiser` ends. A step is an evaluation of `function` at a new point."""
    function.on_evaluation = callback
    expected_shape = function.best_point.shape
    result = minimiser(fun=function.compute_loss, x0=function.best_point.copy(), jac=function.compute_gradient)
    point = check_float_array("the result of optimiser", getattr(result, "x", result))
    if point.shape != expected_shape:
        raise InputError(
            f"optimiser must return a point of shape {list(expected_shape)}, or a result whose x is one, "
            f"not {result!r:.60}"
        )
    return check_finite("the result of optimiser", point)
