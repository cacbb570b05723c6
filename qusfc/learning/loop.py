"""The learning loop: generate candidates, evaluate them in one batch, select, and remove the finished trials."""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from qusfc.learning.compiled import run_compiled_search, supports_compiled_search
from qusfc.learning.coroutines import RequestCoroutine
from qusfc.learning.fidelity import compute_fitness
from qusfc.learning.objective import SearchObjective
from qusfc.learning.sequential_test import SequentialTest
from qusfc.learning.settings import Settings
from qusfc.learning.shots import ShotAllocation
from qusfc.numerics.streams import split_keys
from qusfc.optimizers.differential_evolution import DifferentialEvolution
from qusfc.optimizers.mutation import BOUNDS, MutationConfig


class Snapshot(NamedTuple):
    """The active trials after one generation.

    Attributes:
        values: Their agents' values, [dimensions, agents, active trials].
        fidelity: Those agents' recorded fidelity, [agents, active trials].
    """

    trial_indices: np.ndarray
    values: np.ndarray
    fidelity: np.ndarray


@dataclass
class SearchOutcome:
    """How each trial of a search ended. The last axis of every array is the trial.

    Attributes:
        values: Those of the accepted agent, or of the best agent of a failed trial: [dimensions, trials].
        generations: The generation that produced the accepted agent, or the last one.
        steps: The number of batches that included the trial.
        evaluations: The number of circuits that the search ran, which is candidates times inputs.
        shots: The shots of the search and its tests.
        history: A snapshot of each generation, if requested.
    """

    converged: np.ndarray
    values: np.ndarray
    generations: np.ndarray
    steps: np.ndarray
    evaluations: np.ndarray
    shots: np.ndarray
    history: list[Snapshot] = field(default_factory=list)


def create_mutation_config(settings: Settings) -> MutationConfig:
    """Return the optimiser's configuration for `settings`."""
    return MutationConfig(
        differential_weight=settings.weight,
        crossover_rate=settings.crossover,
        bounds_index=BOUNDS.index(settings.bounds),
        is_random=settings.search == "random",
    )


def run_search(
    objective: SearchObjective,
    keys: np.ndarray,
    settings: Settings,
    allocation: ShotAllocation,
    record_history: bool = False,
) -> RequestCoroutine[SearchOutcome]:
    """Run one trial for each key, until its best agent meets the tolerance or it reaches `max_generations`."""
    _raise_malloc_trim_threshold()
    search_keys, shot_keys, test_keys = split_keys(keys, 0, 3)
    test = None
    if allocation.stage_shots:
        test = SequentialTest(objective, test_keys, allocation.stage_shots, settings.threshold)
    history: list[Snapshot] | None = [] if record_history else None
    if allocation.search is None and not record_history and supports_compiled_search(objective):
        search = run_compiled_search(objective, search_keys, settings, create_mutation_config(settings))
    else:
        search = _run_batched_search(objective, search_keys, settings, allocation.search, shot_keys, test, history)
    converged, points, step_counts = yield from search

    generations = np.minimum(step_counts - 1, settings.max_generations)
    evaluations = (generations + 1) * (settings.agents * objective.input_count)
    shots = evaluations * (allocation.search or 0)
    if test:
        points[:, converged] = test.points[:, converged]
        generations[converged] = test.generations[converged]
        shots += test.shots * objective.input_count
    values = objective.decode_points(points)
    return SearchOutcome(converged, values, generations, step_counts, evaluations, shots, history or [])


@cache
def _raise_malloc_trim_threshold() -> None:
    """Free one large array, so that glibc retains the memory of smaller ones.

    glibc returns free memory to the system once it exceeds twice the largest allocation ever freed. Each step frees
    several arrays, and the page faults of allocating them again can take longer than the step.
    """
    np.empty(1 << 21)


def _run_batched_search(
    objective: SearchObjective,
    keys: np.ndarray,
    settings: Settings,
    shots: int | None,
    shot_keys: np.ndarray,
    test: SequentialTest | None,
    history: list[Snapshot] | None,
) -> RequestCoroutine[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield one batch for each generation. Returns `(converged, best_points, step_counts)`."""
    agent_count = settings.agents
    optimiser = DifferentialEvolution(keys, objective.dimension_count, agent_count, create_mutation_config(settings))
    converged = np.zeros(keys.size, dtype=bool)
    step_counts = np.zeros(keys.size, dtype=np.int64)
    step = 0
    while optimiser.active_count:
        trial_indices = optimiser.state.trial_indices[: optimiser.active_count]
        # After the last generation, only the tests in progress continue.
        is_searching = step <= settings.max_generations
        requests = test.ask(step) if test else []
        test_request_count = len(requests)
        if is_searching:
            candidates = optimiser.ask()
            row_keys = None
            if shots:
                row_keys = split_keys(shot_keys[trial_indices], step * agent_count, (step + 1) * agent_count).ravel()
            points = candidates.reshape(len(candidates), -1)
            requests.append(objective.create_request(points, trial_indices, shots, row_keys))

        estimates = yield requests

        if test:
            accepted, rejected_fidelity = test.tell(estimates[:test_request_count])
            _correct_rejected_fitness(optimiser, test, rejected_fidelity[trial_indices])
        if is_searching:
            fitness = compute_fitness(estimates[-1].probabilities, objective.get_targets(trial_indices, agent_count))
            meets_threshold = optimiser.tell(candidates, fitness.reshape(agent_count, -1)) >= settings.goal
            if history is not None:
                history.append(_take_snapshot(optimiser, objective))
        has_converged = accepted[trial_indices] if test else meets_threshold
        if test and is_searching:
            test_slots = np.flatnonzero(meets_threshold & test.is_idle(trial_indices) & ~has_converged)
            test.start_tests(trial_indices[test_slots], *optimiser.get_best_agents(test_slots), step)

        step += 1
        is_finished = has_converged
        if step > settings.max_generations:
            is_finished = test.is_idle(trial_indices) if test else np.ones_like(has_converged)
        finished_slots = is_finished.nonzero()[0]
        if finished_slots.size:
            finished_indices = trial_indices[finished_slots]
            converged[finished_indices] = has_converged[finished_slots]
            step_counts[finished_indices] = step
            optimiser.remove_trials(finished_slots)

    return converged, optimiser.state.best_points, step_counts


def _take_snapshot(optimiser: DifferentialEvolution, objective: SearchObjective) -> Snapshot:
    state = optimiser.state
    active = np.s_[..., : optimiser.active_count]
    values = objective.decode_points(state.population[active].copy())
    return Snapshot(state.trial_indices[active].copy(), values, state.fitness[active] ** 0.25)


def _correct_rejected_fitness(
    optimiser: DifferentialEvolution, test: SequentialTest, rejected_fidelity: np.ndarray
) -> None:
    """Give each rejected agent the fitness that its test measured, since no candidate would beat its overestimate."""
    state = optimiser.state
    slots = np.flatnonzero(~np.isnan(rejected_fidelity))
    trial_indices = state.trial_indices[slots]
    agents = test.agents[trial_indices]
    is_unchanged = (state.population[:, agents, slots] == test.points[:, trial_indices]).all(axis=0)
    state.fitness[agents[is_unchanged], slots[is_unchanged]] = rejected_fidelity[slots[is_unchanged]] ** 4
