"""How one fit trains its network on a backend: from which point, with which shots, and at what cost."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from qusfc.backends.execution import ExecutionContext
from qusfc.backends.registry import create_context
from qusfc.ml.training import DEFAULT_BATCH_SIZE, DEFAULT_LEARNING_RATE, STEPS, Trainer
from qusfc.ml.variational.adaptive_shots import MAX_SHOTS, AdaptiveShotLoss
from qusfc.ml.variational.losses import LossFunction
from qusfc.ml.variational.network import Network
from qusfc.ml.variational.objective import NetworkLoss, TrainingData

# Weights from simulation need only adapt to a backend's errors, which takes fewer and shorter steps.
_FINE_TUNING_STEP_DIVISOR = 3
_FINE_TUNING_RATE_DIVISOR = 10
_SIMULATION_TRAINER = Trainer("lbfgs", STEPS["lbfgs"].adjoint, DEFAULT_BATCH_SIZE, DEFAULT_LEARNING_RATE)
# A budget check emulates at most this many steps with adaptive shots, and extrapolates.
_MAX_EMULATED_STEPS = 60


class Initialisation(StrEnum):
    """The source of a fit's first point. The values are a stored format."""

    RANDOM = "random"
    SIMULATION = "simulation"
    GIVEN = "given"
    WARM_START = "warm start"


@dataclass(frozen=True)
class TrainingProblem:
    """A network with its encoded rows and its loss, on no particular backend."""

    network: Network
    features: TrainingData
    validation_features: TrainingData | None
    loss_function: LossFunction
    regularisation: float

    def create_loss(self, context: ExecutionContext[int]) -> NetworkLoss:
        """Return the training loss, with the shots of `context`."""
        qnn = self.network.create_qnn(context)
        return NetworkLoss(self.network, qnn, self.features, self.loss_function, self.regularisation)

    def create_validation_loss(self, context: ExecutionContext[int]) -> NetworkLoss | None:
        """Return the unpenalised loss of the validation rows, if there are any."""
        if self.validation_features is None:
            return None
        context = context.with_shots(MAX_SHOTS) if context.has_adaptive_shots else context
        return NetworkLoss(self.network, self.network.create_qnn(context), self.validation_features, self.loss_function)

    def create_adaptive_loss(self, context: ExecutionContext[int], trainer: Trainer) -> AdaptiveShotLoss | None:
        """Return the training loss with adaptive shots, if `trainer` is Adam and may choose them."""
        if context.has_adaptive_shots and trainer.optimiser == "adam":
            return AdaptiveShotLoss(lambda shots: self.create_loss(context.with_shots(shots)))
        return None

    def train_in_simulation(self, initial_point: np.ndarray, seed: int) -> np.ndarray:
        """Return the point that training reaches on the exact, noiseless native backend."""
        objective = self.create_loss(create_context("native").with_seed(seed))
        return _SIMULATION_TRAINER.run(objective, initial_point, np.random.default_rng(seed))

    def check_budget(self, run: ExecutionContext[int], trainer: Trainer, initial_point: np.ndarray) -> None:
        """Raise `BudgetError` if all the steps of `trainer` would exceed the budget of the backend."""
        step_count = trainer.budgeted_steps
        is_adaptive = self.create_adaptive_loss(run, trainer) is not None
        emulated_trainer = replace(trainer, steps=min(step_count, _MAX_EMULATED_STEPS) if is_adaptive else 1)

        def emulate_steps(emulation: ExecutionContext[int]) -> None:
            objective = self.create_adaptive_loss(emulation, trainer) or self.create_loss(emulation)
            emulated_trainer.emulate_steps(objective, initial_point, np.random.default_rng(run.seed))
            validation_loss = self.create_validation_loss(emulation)
            if validation_loss is not None:
                for _ in range(emulated_trainer.steps):
                    validation_loss.compute_losses(initial_point[None])

        row_factor = "rows in a batch" if trainer.optimiser == "adam" else "rows"
        run.check_budget(
            emulate_steps,
            f"{step_count:,} steps of training",
            f"steps, {row_factor}, weights or shots",
            repeats=step_count / emulated_trainer.steps,
        )


def create_fine_tuning_trainer(trainer: Trainer, *, has_default_steps: bool) -> Trainer:
    """Return the variant of `trainer` for weights that were trained in simulation."""
    steps = trainer.steps
    if has_default_steps and not callable(trainer.optimiser):
        steps //= _FINE_TUNING_STEP_DIVISOR
    return replace(trainer, steps=steps, learning_rate=trainer.learning_rate / _FINE_TUNING_RATE_DIVISOR)
