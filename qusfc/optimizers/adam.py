"""Adam (Kingma and Ba, 2015), with a learning rate that decays linearly to zero."""

from collections.abc import Callable, Iterator

import numpy as np

# Each complement is a literal because 1 - 0.8 != 0.2 in floating point, and a device's journal identifies a job by the
# exact values of its parameters.
_FIRST_MOMENT_DECAY = 0.8
_FIRST_MOMENT_COMPLEMENT = 0.2
_SECOND_MOMENT_DECAY = 0.99
_SECOND_MOMENT_COMPLEMENT = 0.01
_EPSILON = 1e-8


def iterate_adam(
    compute_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    initial_point: np.ndarray,
    *,
    step_count: int,
    learning_rate: float | np.ndarray,
) -> Iterator[tuple[float, np.ndarray]]:
    """Minimise a function, and yield the loss before each step with the point after it.

    Args:
        compute_gradient: Returns the loss and its gradient at a point, [dimensions]. Both may be stochastic.
        learning_rate: The rate of the first step, or of each of its coordinates. It decays so that the last steps
            average out the noise.

    Example:
        >>> *_, (_, point) = iterate_adam(lambda x: (x @ x, 2 * x), np.ones(2), step_count=100, learning_rate=0.1)
        >>> bool(abs(point).max() < 0.01)
        True
    """
    point = initial_point
    first_moment = np.zeros_like(point)
    second_moment = np.zeros_like(point)
    for step in range(1, step_count + 1):
        loss, gradient = compute_gradient(point)
        first_moment = _FIRST_MOMENT_DECAY * first_moment + _FIRST_MOMENT_COMPLEMENT * gradient
        second_moment = _SECOND_MOMENT_DECAY * second_moment + _SECOND_MOMENT_COMPLEMENT * gradient**2
        first_bias_correction = 1 - _FIRST_MOMENT_DECAY**step
        second_bias_correction = 1 - _SECOND_MOMENT_DECAY**step
        rate = learning_rate * (1 - (step - 1) / step_count)
        denominator = np.sqrt(second_moment / second_bias_correction) + _EPSILON
        point = point - rate * first_moment / first_bias_correction / denominator
        yield loss, point
