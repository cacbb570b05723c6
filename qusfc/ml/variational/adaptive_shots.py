"""Training on a device with few shots at first, and more once their noise matters."""

from collections.abc import Callable
from functools import cache

import numpy as np

from qusfc.ml.variational.objective import NetworkLoss

INITIAL_SHOTS = 32
# At this count a default step's circuits take about as long as the fixed cost of its job.
MAX_SHOTS = 256
# The shots double when their noise makes up this fraction of the squared norm of the circuit's gradient.
_MAX_NOISE_FRACTION = 0.25
# The number of steps over which that fraction is measured.
_WINDOW_STEPS = 5


class AdaptiveShotLoss:
    """A `TrainingObjective` whose gradients take from `INITIAL_SHOTS` to `MAX_SHOTS` shots of each circuit.

    Args:
        create_objective: Returns the loss for a shot count.

    Attributes:
        shots: The shots of the last gradient.
    """

    def __init__(self, create_objective: Callable[[int], NetworkLoss]) -> None:
        self._get_objective = cache(create_objective)
        # The variance from shots, and the squared norm, of each gradient at the current shot count.
        self._variances: list[float] = []
        self._squared_norms: list[float] = []
        self.shots = INITIAL_SHOTS

    @property
    def row_count(self) -> int:
        return self._get_objective(self.shots).row_count

    @property
    def step_scales(self) -> np.ndarray | float:
        return self._get_objective(self.shots).step_scales

    def compute_losses(self, points: np.ndarray) -> np.ndarray:
        return self._get_objective(MAX_SHOTS).compute_losses(points)

    def compute_gradient(self, point: np.ndarray, row_indices: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        if self.shots < MAX_SHOTS and self._is_noise_dominant():
            self.shots *= 2
            self._variances.clear()
            self._squared_norms.clear()
        objective = self._get_objective(self.shots)
        loss, gradient, cotangents = objective.estimate_gradient(point, row_indices)
        weight_count = objective.network.weight_count
        # A derivative is half the difference of two means of ±1, so its variance is at most 1 / (2 × shots).
        self._variances.append(weight_count * (cotangents**2).sum() / len(cotangents) ** 2 / (2 * self.shots))
        self._squared_norms.append((gradient[:weight_count] ** 2).sum())
        return loss, gradient

    def _is_noise_dominant(self) -> bool:
        if len(self._variances) < _WINDOW_STEPS:
            return False
        return sum(self._variances[-_WINDOW_STEPS:]) > _MAX_NOISE_FRACTION * sum(self._squared_norms[-_WINDOW_STEPS:])
