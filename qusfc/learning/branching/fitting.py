"""Optimisation of the rotations of a fixed sequence of layers."""

import numpy as np

from qusfc.learning.branching.layers import Layers
from qusfc.learning.branching.problem import Problem
from qusfc.learning.branching.residuals import compute_errors, compute_jacobian
from qusfc.numerics.streams import choose_seed, create_keys
from qusfc.optimizers.differential_evolution import DifferentialEvolution
from qusfc.optimizers.levenberg_marquardt import minimise_least_squares
from qusfc.optimizers.mutation import MutationConfig

_MAX_STEPS = 300
_AGENT_COUNT = 40
_MUTATION = MutationConfig(differential_weight=0.5, crossover_rate=0.95)
_MAX_GENERATIONS = 3000
# Evolution has stalled if the error falls by less than this fraction in this many generations.
_STALL_FRACTION = 0.05
_STALL_GENERATIONS = 150


def compute_row_errors(layers: Layers, problem: Problem) -> np.ndarray:
    """Return the error of `layers` on each row of `problem`, [rows]."""
    return compute_errors(problem.hamming_weights, problem.labels, problem.group_sizes, *layers)


def estimate_evaluation_work(layers: Layers, problem: Problem) -> float:
    """Return the work of `compute_row_errors`. One unit is about a second on one core.

    Work is counted from array sizes and never timed, so that a seed gives the same search under any load.
    """
    table_size = problem.group_sizes.max(initial=0) + 1
    return 2e-6 + layers.groups.size * (1e-8 * problem.labels.size + 3e-8 * float(table_size))


def fit_by_gradients(
    layers: Layers, problem: Problem, tolerance: float, rng: np.random.Generator
) -> tuple[Layers, float]:
    """Run Levenberg-Marquardt from `layers` until no error exceeds `tolerance`. Return the result and the work."""
    evaluation_count = 0

    def evaluate_point(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nonlocal evaluation_count
        evaluation_count += 1
        rotations = point.reshape(-1, 3)
        return compute_jacobian(problem.hamming_weights, problem.labels, problem.group_sizes, layers.groups, rotations)

    def is_solved(residuals: np.ndarray) -> bool:
        squares = residuals * residuals
        return bool((squares[::2] + squares[1::2]).max() <= tolerance)

    _, point = minimise_least_squares(
        evaluate_point, layers.rotations.ravel(), max_steps=_MAX_STEPS, is_solved=is_solved
    )
    short_side, long_side = sorted([2 * problem.labels.size, point.size])
    step_work = 2e-5 + 3 * estimate_evaluation_work(layers, problem) + 6e-11 * short_side**2 * long_side
    return Layers(layers.groups, point.reshape(-1, 3)), evaluation_count * step_work


def fit_by_evolution(
    layers: Layers, problem: Problem, tolerance: float, rng: np.random.Generator
) -> tuple[Layers, float]:
    """Do what `fit_by_gradients` does by differential evolution, with `layers` as one agent of the first generation."""

    def decode_point(point: np.ndarray) -> Layers:
        return Layers(layers.groups, (2 * np.pi * (point - 0.5)).reshape(-1, 3))

    evolution = DifferentialEvolution(
        create_keys(choose_seed(rng), 0, 1), layers.rotations.size, _AGENT_COUNT, _MUTATION
    )
    losses: list[float] = []
    for generation in range(_MAX_GENERATIONS):
        candidates = evolution.ask()
        if generation == 0:
            candidates[:, 0, 0] = layers.rotations.ravel() / (2 * np.pi) + 0.5
        errors = np.array([compute_row_errors(decode_point(point), problem) for point in candidates[:, :, 0].T])
        losses.append(-evolution.tell(candidates, -errors.mean(axis=1, keepdims=True))[0])
        best_layers = decode_point(evolution.get_best_agents(np.zeros(1, dtype=np.int64))[1][:, 0])
        has_stalled = (
            generation >= _STALL_GENERATIONS and losses[-1] >= (1 - _STALL_FRACTION) * losses[-1 - _STALL_GENERATIONS]
        )
        if has_stalled or compute_row_errors(best_layers, problem).max() <= tolerance:
            break
    return best_layers, len(losses) * _AGENT_COUNT * estimate_evaluation_work(layers, problem)


FIT_FUNCTIONS = {"lm": fit_by_gradients, "de": fit_by_evolution}
