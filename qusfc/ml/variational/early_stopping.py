"""Early stopping: the split of the training rows, and the record of the validation loss."""

import math

import numpy as np

from qusfc.errors import InputError
from qusfc.ml.variational.objective import TrainingData
from qusfc.validation import check_float, check_integer

DEFAULT_VALIDATION_FRACTION = 0.2
DEFAULT_EARLY_STOPPING_STEPS = 10


class EarlyStopping:
    """Tracks the step of lowest validation loss.

    Attributes:
        losses: The validation loss after each step.
        best_point: The point of the lowest, or None before the first step.
    """

    def __init__(self, early_stopping_steps: int) -> None:
        self._max_steps_without_change = check_integer("early_stopping_steps", early_stopping_steps, 1, 10**6)
        self._best_loss = math.inf
        self._best_step = 0
        self.losses: list[float] = []
        self.best_point: np.ndarray | None = None

    @property
    def should_stop(self) -> bool:
        """Whether the last `early_stopping_steps` steps did not lower the validation loss."""
        return len(self.losses) - self._best_step >= self._max_steps_without_change

    def record_step(self, loss: float, point: np.ndarray) -> None:
        """Record the validation loss at `point`."""
        self.losses.append(float(loss))
        if loss < self._best_loss:
            self._best_loss = loss
            self._best_step = len(self.losses)
            self.best_point = point.copy()


def split_validation_rows(
    data: TrainingData, validation_fraction: float, rng: np.random.Generator
) -> tuple[TrainingData, TrainingData]:
    """Return the training rows and the validation rows, stratified by target."""
    fraction = check_float("validation_fraction", validation_fraction, 0, 1)
    row_count = len(data.X)
    validation_count = round(fraction * row_count)
    if not 0 < validation_count < row_count:
        raise InputError(
            f"validation_fraction={fraction:g} of {row_count:,} distinct rows leaves no row to train or to validate: "
            "change it, or set early_stopping=False"
        )
    positions = ((np.arange(validation_count) + 0.5) * row_count / validation_count).astype(int)
    is_validation = np.zeros(row_count, bool)
    is_validation[sort_by_target(data.targets, rng)[positions]] = True
    return data.select_rows(~is_validation), data.select_rows(is_validation)


def sort_by_target(targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the row indices in order of `targets`, with ties shuffled. Evenly spaced ones are a stratified sample."""
    return np.lexsort([rng.random(len(targets)), *targets.T])
