"""The training loop of every network: one interface to each optimiser, with a callback after each step."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from qusfc.errors import InputError
from qusfc.numerics.blas import limit_blas_threads
from qusfc.numerics.streams import create_keys
from qusfc.optimizers.adam import iterate_adam
from qusfc.optimizers.differential_evolution import DifferentialEvolution
from qusfc.optimizers.external import (
    DERIVATIVE_FREE_METHODS,
    SCIPY_METHODS,
    Minimiser,
    StepCallback,
    TrackedFunction,
    run_minimiser,
    run_scipy_method,
)
from qusfc.optimizers.lbfgs import minimise_lbfgs
from qusfc.optimizers.mutation import MutationConfig
from qusfc.optimizers.spsa import iterate_spsa
from qusfc.validation import check_choice, check_float, check_integer

# Called with the step, the loss and the point. A true result stops the training.
type TrainingCallback = Callable[..., object]


class DefaultSteps(NamedTuple):
    """An optimiser's default step count with adjoint gradients, and on the slower backends that use parameter shift."""

    adjoint: int
    parameter_shift: int


STEPS = {
    "lbfgs": DefaultSteps(150, 30),
    "adam": DefaultSteps(500, 60),
    "evolution": DefaultSteps(500, 30),
    "spsa": DefaultSteps(1000, 200),
    **dict.fromkeys(SCIPY_METHODS, DefaultSteps(150, 30)),
    **dict.fromkeys(("nelder-mead", "cobyla", "cobyqa"), DefaultSteps(1000, 200)),
}
MAX_STEPS = 10**6
_SHOT_TOLERANT_OPTIMISERS = ("adam", "evolution", "spsa", *DERIVATIVE_FREE_METHODS)
DEFAULT_BATCH_SIZE = 16
DEFAULT_LEARNING_RATE = 0.15
_AGENT_COUNT = 20
_MUTATION_CONFIG = MutationConfig(differential_weight=0.5, crossover_rate=0.7)


class _StopTraining(Exception):
    """Ends an optimiser from its callback. Unlike `StopIteration`, it propagates through every SciPy method."""


class TrainingObjective(Protocol):
    """A loss over the training rows, as a function of a point, [dimensions]."""

    @property
    def row_count(self) -> int:
        """The number of training rows."""

    @property
    def step_scales(self) -> np.ndarray | float:
        """The factor on each coordinate's step, with which none moves a gate's angle by more than the learning rate."""

    def compute_losses(self, points: np.ndarray) -> np.ndarray:
        """Return the loss at each of `points`, [points, dimensions], from one batch of circuits."""

    def compute_gradient(self, point: np.ndarray, row_indices: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        """Return the loss over the rows at `row_indices` (by default all), and its gradient, [dimensions]."""


@dataclass(frozen=True)
class Trainer:
    """Minimises a `TrainingObjective`. The fields are an estimator's validated options: see `QNNClassifier`."""

    optimiser: str | Minimiser
    steps: int
    batch_size: int
    learning_rate: float

    @classmethod
    def from_options(
        cls,
        *,
        optimiser: str | Minimiser,
        steps: int | None,
        batch_size: int,
        learning_rate: float,
        is_exact: bool,
        is_adjoint: bool,
    ) -> Self:
        """Validate the options, and resolve their defaults for a network with the given `QNN` properties.

        Raises:
            InputError: If an option is invalid, or has no effect with the selected optimiser.
        """
        default_steps = MAX_STEPS
        if not callable(optimiser):
            optimiser = _resolve_optimiser_name(optimiser, is_exact=is_exact, is_adjoint=is_adjoint)
            default_steps = STEPS[optimiser].adjoint if is_adjoint else STEPS[optimiser].parameter_shift
        steps = check_integer("steps", default_steps if steps is None else steps, 1, MAX_STEPS)
        batch_size = check_integer("batch_size", batch_size, 1, 10**9)
        learning_rate = check_float("learning_rate", learning_rate, 1e-9, 10)
        for name, value, default, description, optimisers in (
            ("batch_size", batch_size, DEFAULT_BATCH_SIZE, "Adam", ("adam",)),
            ("learning_rate", learning_rate, DEFAULT_LEARNING_RATE, "Adam and SPSA", ("adam", "spsa")),
        ):
            if optimiser not in optimisers and value != default:
                raise InputError(
                    f"{name}={value} applies only to {description}, but this fit uses {optimiser!s:.60}: "
                    f'set optimiser="adam", or omit {name}'
                )
        return cls(optimiser, steps, batch_size, learning_rate)

    @property
    def budgeted_steps(self) -> int:
        """The steps that a budget must cover in advance. Without `steps`, a callable's count is unknown."""
        return 1 if callable(self.optimiser) and self.steps == MAX_STEPS else self.steps

    def run(
        self,
        objective: TrainingObjective,
        initial_point: np.ndarray,
        rng: np.random.Generator,
        callback: TrainingCallback | None = None,
    ) -> np.ndarray:
        """Return the point at which training ends, which is the last that `callback` received."""
        step_count = 0
        final_point = initial_point.copy()

        def record_step(loss: float, point: np.ndarray) -> None:
            nonlocal step_count
            step_count += 1
            final_point[:] = point
            should_stop = callback is not None and callback(step_count, float(loss), final_point.copy())
            if should_stop or step_count == self.steps:
                raise _StopTraining

        # The matrix products here are small, and idle BLAS threads would spin on the cores that simulate.
        with limit_blas_threads(), suppress(_StopTraining):
            loss, point = self._run_optimiser(objective, initial_point, rng, record_step)
            if step_count == 0 or not np.array_equal(point, final_point):
                record_step(loss, point)
        return final_point

    def emulate_steps(self, objective: TrainingObjective, initial_point: np.ndarray, rng: np.random.Generator) -> None:
        """Evaluate the circuits of `steps` steps. An external optimiser counts one evaluation: a lower bound."""
        if callable(self.optimiser) or self.optimiser in DERIVATIVE_FREE_METHODS:
            objective.compute_losses(initial_point[None])
        elif self.optimiser in SCIPY_METHODS:
            objective.compute_gradient(initial_point)
        else:
            self.run(objective, initial_point, rng)

    def _run_optimiser(
        self, objective: TrainingObjective, initial_point: np.ndarray, rng: np.random.Generator, callback: StepCallback
    ) -> tuple[float, np.ndarray]:
        """Run the optimiser, and return its final loss and point unless `callback` raises."""

        def compute_loss(point: np.ndarray) -> float:
            return objective.compute_losses(np.asarray(point)[None])[0]

        function = TrackedFunction(compute_loss, objective.compute_gradient, initial_point)
        if callable(self.optimiser):
            point = run_minimiser(self.optimiser, function, callback)
            is_best_point = np.array_equal(point, function.best_point) and np.isfinite(function.best_loss)
            return function.best_loss if is_best_point else compute_loss(point), point
        if self.optimiser in SCIPY_METHODS:
            run_scipy_method(self.optimiser, function, callback)
            return function.best_loss, function.best_point
        if self.optimiser == "lbfgs":
            return minimise_lbfgs(objective.compute_gradient, initial_point, max_steps=self.steps, callback=callback)
        if self.optimiser == "spsa":
            steps = self._iterate_perturbations(objective, initial_point, rng)
        elif self.optimiser == "adam":
            steps = self._iterate_minibatches(objective, initial_point, rng)
        else:
            steps = self._iterate_generations(objective, initial_point, rng)
        for loss, point in steps:
            callback(loss, point)
        return loss, point

    def _iterate_minibatches(
        self, objective: TrainingObjective, initial_point: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[float, np.ndarray]]:
        """Yield the loss and the point of each Adam step, on a new random minibatch."""
        batch_size = min(self.batch_size, objective.row_count)

        def compute_minibatch_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
            return objective.compute_gradient(point, rng.choice(objective.row_count, batch_size, replace=False))

        learning_rates = self.learning_rate * objective.step_scales
        return iterate_adam(
            compute_minibatch_gradient, initial_point, step_count=self.steps, learning_rate=learning_rates
        )

    def _iterate_perturbations(
        self, objective: TrainingObjective, initial_point: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[float, np.ndarray]]:
        """Yield the loss and the point of each SPSA step."""
        scales = objective.step_scales

        def compute_losses(scaled_points: np.ndarray) -> np.ndarray:
            return objective.compute_losses(scaled_points * scales)

        steps = iterate_spsa(
            compute_losses, initial_point / scales, rng, step_count=self.steps, learning_rate=self.learning_rate
        )
        return ((loss, scaled_point * scales) for loss, scaled_point in steps)

    def _iterate_generations(
        self, objective: TrainingObjective, initial_point: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[float, np.ndarray]]:
        """Yield the best loss and point of each generation of a search within ±π of `initial_point`."""

        def map_from_unit_cube(coordinates: np.ndarray) -> np.ndarray:
            return initial_point + 2 * np.pi * (coordinates - 0.5)

        keys = create_keys(int(rng.integers(2**63)), 0, 1)
        search = DifferentialEvolution(keys, initial_point.size, _AGENT_COUNT, _MUTATION_CONFIG)
        for generation in range(self.steps):
            candidates = search.ask()
            if generation == 0:
                # Deep circuits have barren plateaus far from the initial point.
                candidates = 0.5 + (candidates - 0.5) / 4
            losses = objective.compute_losses(map_from_unit_cube(candidates[..., 0].T))
            (best_fitness,) = search.tell(candidates, -losses[:, None])
            _, best_points = search.get_best_agents(np.array([0]))
            yield -best_fitness, map_from_unit_cube(best_points[:, 0])


def _resolve_optimiser_name(optimiser: str, *, is_exact: bool, is_adjoint: bool) -> str:
    name = check_choice("optimiser", optimiser, ["auto", *STEPS])
    if name == "auto":
        return "lbfgs" if is_adjoint else "adam"
    if not is_exact and name not in _SHOT_TOLERANT_OPTIMISERS:
        raise InputError(
            f'optimiser="{name}" requires exact expectations: with shots, use {", ".join(_SHOT_TOLERANT_OPTIMISERS)}'
        )
    return name
