"""The search for a short sequence of layers: lengthen it until it meets the tolerance, then prune it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qusfc.learning.branching.fitting import FIT_FUNCTIONS, compute_row_errors, estimate_evaluation_work
from qusfc.learning.branching.layers import Layers, count_gates
from qusfc.learning.branching.problem import Problem
from qusfc.learning.branching.program import UNCONDITIONED

# A step's cost is cubic in the rows, so a larger problem is trained on a sample and validated on a larger one. The
# sample has `_DEFAULT_TRAINING_ROWS` at ``effort=1``, and grows with the cube root of a higher effort.
_DEFAULT_TRAINING_ROWS = 512
_MAX_TRAINING_ROWS = 2048
_MAX_VALIDATION_ROWS = 1 << 14
# A fit to a sample is this much tighter, so that the other rows can meet the tolerance too.
_SAMPLE_TOLERANCE_FACTOR = 0.01
# Keeps rounding in the compiled gates from exceeding the tolerance.
_TOLERANCE_FACTOR = 0.999
_GROWTH_FACTOR = 1.25
_MAX_LAYERS_PER_ROW = 4


class _Budget(NamedTuple):
    """Limits at ``effort=1``: the work of a whole phase, and the work and the number of fits at one length."""

    total_work: float
    length_work: float
    length_fits: int


_GROWTH_BUDGET = _Budget(total_work=20, length_work=0.03, length_fits=12)
_PRUNING_BUDGET = _Budget(total_work=4, length_work=0.4, length_fits=120)


class Candidate(NamedTuple):
    """Fitted layers with their problem, their number of conditioned gates and their mean error over rows."""

    layers: Layers
    problem: Problem
    gate_count: int
    mean_error: float
    is_solved: bool

    @property
    def rank(self) -> tuple[float, int]:
        """A sort key: solutions by length, and then the other candidates by error."""
        return (-1 if self.is_solved else self.mean_error), self.gate_count


class LayerSearch:
    """Searches for layers whose error is at most `tolerance` on every row of `problem`.

    Args:
        optimiser: A key of `FIT_FUNCTIONS`.
        effort: The factor on every limit of work.
    """

    def __init__(
        self, problem: Problem, *, tolerance: float, optimiser: str, effort: float, rng: np.random.Generator
    ) -> None:
        self._problem = problem
        self._validation = problem.sample_rows(_MAX_VALIDATION_ROWS, rng)
        training_rows = min(round(_DEFAULT_TRAINING_ROWS * math.cbrt(max(effort, 1))), _MAX_TRAINING_ROWS)
        self._training = self._validation.sample_rows(training_rows, rng)
        self._tolerance = _TOLERANCE_FACTOR * tolerance
        self._fit_function = FIT_FUNCTIONS[optimiser]
        self._effort = effort
        self._rng = rng
        self._period = self._validation.find_period()
        self._work = 0.0

    def grow_program(self, max_gates: float) -> Candidate:
        """Fit random starts of increasing length. Return the first solution, or else the best candidate."""
        work_limit = self._work + self._effort * _GROWTH_BUDGET.total_work
        max_layers = self._count_max_layers(max_gates)
        candidates = []
        layer_count = 0
        while True:
            is_last_length = layer_count == max_layers
            budget = _PRUNING_BUDGET if is_last_length else _GROWTH_BUDGET
            candidates.append(self._fit_starts(self._generate_random_starts(layer_count, max_gates), budget))
            if candidates[-1].is_solved or is_last_length or self._work >= work_limit:
                return min(candidates, key=lambda candidate: candidate.rank)
            layer_count = min(max(layer_count + 1, int(layer_count * _GROWTH_FACTOR)), max_layers)

    def prune(self, solution: Candidate) -> Candidate:
        """Shorten `solution` one layer at a time, for as long as a refit meets the tolerance."""
        work_limit = self._work + self._effort * _PRUNING_BUDGET.total_work
        while solution.layers.conditioned_count and self._work < work_limit:
            candidate = self._fit_starts(self._generate_shorter_starts(solution), _PRUNING_BUDGET)
            if not candidate.is_solved:
                break
            solution = candidate
        return solution

    def fit(self, layers: Layers) -> Candidate:
        """Optimise the rotations of `layers`, and evaluate the result."""
        is_sampled = self._training is not self._problem
        tolerance = self._tolerance * (_SAMPLE_TOLERANCE_FACTOR if is_sampled else 1)
        layers, work = self._fit_function(layers, self._training, tolerance, self._rng)
        errors = compute_row_errors(layers, self._validation)
        self._work += work + estimate_evaluation_work(layers, self._validation)
        is_solved = errors.max() <= self._tolerance
        if is_solved and self._validation is not self._problem:
            is_solved = compute_row_errors(layers, self._problem).max() <= self._tolerance
            self._work += estimate_evaluation_work(layers, self._problem)
        gate_count = count_gates(layers.groups, self._problem)
        return Candidate(layers, self._problem, gate_count, float(errors.mean()), bool(is_solved))

    def _fit_starts(self, starts: Iterator[Layers], budget: _Budget) -> Candidate:
        """Fit `starts` until one is a solution or `budget` is spent, and return the best. At least one is fitted."""
        work_limit = self._work + self._effort * budget.length_work
        max_fits = math.ceil(self._effort * budget.length_fits)
        candidates = [self.fit(next(starts))]
        while not candidates[-1].is_solved and len(candidates) < max_fits and self._work < work_limit:
            candidates.append(self.fit(next(starts)))
        return min(candidates, key=lambda candidate: candidate.rank)

    def _count_max_layers(self, max_gates: float) -> int:
        """Return the maximum length to try: far more parameters than residuals, or what `max_gates` allows."""
        sizes = np.sort(self._problem.group_sizes)
        if not sizes.size:
            return 0
        max_layers = _MAX_LAYERS_PER_ROW * (self._training.labels.size + sizes.size)
        gate_counts = np.cumsum(np.resize(sizes, max_layers))
        if sizes.size == 1:
            gate_counts -= np.arange(max_layers)
        return int((gate_counts <= max_gates).sum())

    def _generate_random_starts(self, layer_count: int, max_gates: float) -> Iterator[Layers]:
        """Yield random layers that cycle through the groups. A start has at most `max_gates` gates."""
        sizes = self._problem.group_sizes
        while True:
            order = self._rng.permutation(sizes.size)
            groups = np.r_[UNCONDITIONED, np.resize(order, layer_count), UNCONDITIONED]
            while count_gates(groups, self._problem) > max_gates:
                groups = np.delete(groups, -2)
            angles = self._rng.uniform(0, np.pi, groups.size)
            if sizes.max(initial=0) > 1 and self._rng.random() < 0.5:
                # A tied angle is multiplied by up to N, so the minima of a periodic target are narrow. They lie where
                # the layers have the target's period.
                multiples = self._rng.integers(1, self._period // 2, groups.size - 2, endpoint=True)
                angles[1:-1] = 2 * np.pi * multiples / self._period
            axes = self._rng.normal(size=(groups.size, 3))
            yield Layers(groups, axes * (angles / np.linalg.norm(axes, axis=1))[:, None])

    def _generate_shorter_starts(self, solution: Candidate) -> Iterator[Layers]:
        """Yield, in turn, `solution` without one layer, least important first, and a random start of that length."""
        layers = solution.layers
        random_starts = self._generate_random_starts(layers.conditioned_count - 1, solution.gate_count)
        shortened = [layers.remove_layer(index) for index in range(1, layers.conditioned_count + 1)]
        shortened.sort(key=lambda start: compute_row_errors(start, self._training).sum())
        self._work += len(shortened) * estimate_evaluation_work(layers, self._training)
        for start in shortened:
            yield start
            yield next(random_starts)
        yield from random_starts
