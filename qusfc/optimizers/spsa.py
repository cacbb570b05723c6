"""Simultaneous perturbation stochastic approximation (Spall, 1992), with steps that do not depend on the loss scale."""

from collections.abc import Callable, Iterator

import numpy as np

_INITIAL_PERTURBATION = 0.15
_PERTURBATION_EXPONENT = 0.101
_SECOND_MOMENT_DECAY = 0.9


def iterate_spsa(
    compute_losses: Callable[[np.ndarray], np.ndarray],
    initial_point: np.ndarray,
    rng: np.random.Generator,
    *,
    step_count: int,
    learning_rate: float,
) -> Iterator[tuple[float, np.ndarray]]:
    """Minimise a function, and yield the mean of each step's two losses with the point after the step.

    Each slope is divided by the running root mean square of the slopes, which replaces a calibration phase.

    Args:
        compute_losses: Returns the loss at each of two points, [2, dimensions]. It may be stochastic.
        learning_rate: The change of each coordinate in the first step. It decays linearly to zero.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> steps = iterate_spsa(lambda x: (x**2).sum(axis=1), np.ones(3), rng, step_count=200, learning_rate=0.1)
        >>> bool(abs(list(steps)[-1][1]).max() < 0.05)
        True
    """
    point = initial_point
    second_moment = 0.0
    for step in range(1, step_count + 1):
        direction = rng.choice([-1.0, 1.0], point.size)
        perturbation = _INITIAL_PERTURBATION / step**_PERTURBATION_EXPONENT
        losses = compute_losses(point + np.outer([perturbation, -perturbation], direction))
        slope = (losses[0] - losses[1]) / (2 * perturbation)
        second_moment = _SECOND_MOMENT_DECAY * second_moment + (1 - _SECOND_MOMENT_DECAY) * slope**2
        slope_scale = np.sqrt(second_moment / (1 - _SECOND_MOMENT_DECAY**step)) or 1.0
        rate = learning_rate * (1 - (step - 1) / step_count)
        point = point - rate * slope / slope_scale * direction
        yield losses.mean(), point
