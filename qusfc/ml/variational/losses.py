"""The loss of each row as a function of its scores: the named losses, and the adapter for a user's callable."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import softmax

from qusfc.errors import InputError
from qusfc.validation import check_choice, check_finite, check_float_array

# Takes scores and targets, both [rows, outputs]. Returns each row's loss, [rows], and its gradient with respect to the
# scores.
type LossFunction = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
# A name, or a `LossFunction` that may return the losses alone.
type LossLike = str | Callable[[np.ndarray, np.ndarray], np.ndarray | tuple[np.ndarray, np.ndarray]]

_DIFFERENCE_STEP = 1e-6


def compute_cross_entropy(scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the softmax cross-entropy against one-hot `targets`, and its gradient, as a `LossFunction`."""
    # SciPy's log_softmax gives the same values, but its overhead exceeds the simulation of a small circuit.
    shifted_scores = scores - scores.max(axis=-1, keepdims=True)
    log_probabilities = shifted_scores - np.log(np.exp(shifted_scores).sum(axis=-1, keepdims=True))
    return -(targets * log_probabilities).sum(axis=-1), np.exp(log_probabilities) - targets


def compute_squared_error(scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared error and its gradient, as a `LossFunction`."""
    residuals = scores - targets
    return (residuals**2).sum(axis=-1), 2 * residuals


def compute_absolute_error(scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the absolute error and its gradient, as a `LossFunction`."""
    residuals = scores - targets
    return abs(residuals).sum(axis=-1), np.sign(residuals)


def compute_huber_loss(scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a loss that is the squared error up to a residual of 1 and linear beyond, as a `LossFunction`."""
    residuals = scores - targets
    clipped = residuals.clip(-1, 1)
    return (clipped * (2 * residuals - clipped)).sum(axis=-1), 2 * clipped


def compose_with_softmax(loss_function: LossFunction) -> LossFunction:
    """Return the loss that applies `loss_function` to the softmax of the scores."""

    def compute_loss(scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = softmax(scores, axis=-1)
        losses, gradients = loss_function(probabilities, targets)
        return losses, probabilities * (gradients - (gradients * probabilities).sum(axis=-1, keepdims=True))

    return compute_loss


CLASSIFICATION_LOSSES: Mapping[str, LossFunction] = {
    "cross_entropy": compute_cross_entropy,
    "squared_error": compose_with_softmax(compute_squared_error),
    "absolute_error": compose_with_softmax(compute_absolute_error),
}
REGRESSION_LOSSES: Mapping[str, LossFunction] = {
    "squared_error": compute_squared_error,
    "absolute_error": compute_absolute_error,
    "huber": compute_huber_loss,
}


def resolve_loss(loss: LossLike, named_losses: Mapping[str, LossFunction]) -> LossFunction:
    """Return the `LossFunction` for a name or a callable. A missing gradient comes from central differences.

    Example:
        >>> loss_function = resolve_loss(lambda scores, targets: (scores - targets)[:, 0] ** 4, REGRESSION_LOSSES)
        >>> loss_function(np.ones((1, 1)), np.zeros((1, 1)))[1].round(6)
        array([[4.]])
    """
    if not callable(loss):
        return named_losses[check_choice("loss", loss, named_losses)]

    def compute_loss(scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        result = loss(scores.copy(), targets.copy())
        if isinstance(result, tuple) and len(result) == 2:
            return _check_result("losses", result[0], scores.shape[:1]), _check_result(
                "gradients", result[1], scores.shape
            )
        losses = _check_result("losses", result, scores.shape[:1])
        differences = [
            np.subtract(loss(scores + shift, targets.copy()), loss(scores - shift, targets.copy()))
            for shift in _DIFFERENCE_STEP * np.eye(scores.shape[1])
        ]
        return losses, _check_result("gradients", np.transpose(differences) / (2 * _DIFFERENCE_STEP), scores.shape)

    return compute_loss


def _check_result(description: str, result: object, expected_shape: tuple[int, ...]) -> np.ndarray:
    name = f"the {description} of loss"
    values = check_float_array(name, result)
    if values.shape != expected_shape:
        raise InputError(f"{name} must have the shape {list(expected_shape)}, one a row, not {list(values.shape)}")
    return check_finite(name, values)
