"""Appendix B's differential evolution, for many independent trials in lockstep."""

from typing import NamedTuple, Self

import numpy as np

from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.jit import jit_cached
from qusfc.numerics.vectors import select_unmasked
from qusfc.optimizers.mutation import MutationConfig, count_initialised_trials, generate_candidates

# The fitness values of this many trials fit in the first-level cache.
_TILE_TRIALS = 1024


class PopulationState(NamedTuple):
    """The populations of many trials, as arrays that kernels can take.

    The active trials occupy the first slots of the last axis of each array, in no fixed order.

    Attributes:
        keys: The random key of the trial in each slot, [slots].
        trial_indices: The index of that trial, [slots].
        generations: Its next generation, [slots]. The initial population is generation 0.
        population: The agents, [dimensions, agents, slots].
        fitness: Each agent's recorded fitness, [agents, slots].
        best_points: The best agent of each finished trial, by trial index: [dimensions, trials].
    """

    keys: np.ndarray
    trial_indices: np.ndarray
    generations: np.ndarray
    population: np.ndarray
    fitness: np.ndarray
    best_points: np.ndarray

    @classmethod
    def from_keys(cls, keys: np.ndarray, dimension_count: int, agent_count: int, slot_count: int) -> Self:
        """Allocate the state for one trial per key, with the first `slot_count` trials in the slots."""
        population, fitness = _allocate_population(dimension_count, agent_count, slot_count)
        return cls(
            keys=keys[:slot_count].copy(),
            trial_indices=np.arange(slot_count),
            generations=np.zeros(slot_count, dtype=np.int64),
            population=population,
            fitness=fitness,
            best_points=np.empty((dimension_count, keys.size)),
        )


class DifferentialEvolution:
    """Maximises a function over the unit cube, through an ask-and-tell interface.

    Args:
        keys: One random key for each trial.
        dimension_count: The number of coordinates of a point.
        agent_count: M, the size of each trial's population. It must be at least 3.
        config: How candidates are generated.

    Attributes:
        state: The populations.
        active_count: The number of unfinished trials.

    Example:
        >>> from qusfc.numerics.streams import create_keys
        >>> config = MutationConfig(differential_weight=0.8, crossover_rate=0.9)
        >>> optimiser = DifferentialEvolution(create_keys(1, 0, 4), 2, 10, config)
        >>> for _ in range(60):
        ...     points = optimiser.ask()
        ...     best_fitness = optimiser.tell(points, -((points - 0.25) ** 2).sum(axis=0))
        >>> bool((best_fitness > -1e-4).all())
        True
    """

    def __init__(self, keys: np.ndarray, dimension_count: int, agent_count: int, config: MutationConfig) -> None:
        self.config = config
        self.active_count = keys.size
        self.state = PopulationState.from_keys(keys, dimension_count, agent_count, keys.size)

    def ask(self) -> np.ndarray:
        """Return the next generation's candidates: [dimensions, agents, active trials]."""
        state = self.state
        return generate_candidates(state.population, state.keys, state.generations[: self.active_count], self.config)

    def tell(self, candidates: np.ndarray, fitness: np.ndarray) -> np.ndarray:
        """Replace each parent whose candidate is strictly fitter, and return the best fitness: [active trials].

        A candidate whose fitness is NaN never replaces its parent.
        """
        state = self.state
        return select_survivors(state.population, state.fitness, state.generations, candidates, fitness)

    def get_best_agents(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of the fittest agent in each of `slots`, [slots], and its point, [dimensions, slots]."""
        return _find_best_agents(self.state.population, self.state.fitness, slots)

    def remove_trials(self, slots: np.ndarray) -> None:
        """Finish the trials in `slots`, which must be ascending. The last active trials move into those slots."""
        self.active_count = remove_finished(self.state, self.active_count, slots)


@jit_cached
def _allocate_population(dimension_count: int, agent_count: int, slot_count: int) -> tuple[np.ndarray, np.ndarray]:
    return allocate_aligned((dimension_count, agent_count, slot_count)), allocate_aligned((agent_count, slot_count))


@jit_cached
def select_survivors(
    population: np.ndarray,
    fitness: np.ndarray,
    generations: np.ndarray,
    candidates: np.ndarray,
    candidate_fitness: np.ndarray,
) -> np.ndarray:
    """Apply `DifferentialEvolution.tell` in place. In generation 0, the candidates become the population."""
    dimension_count, agent_count, active_count = candidates.shape
    best_fitness = allocate_aligned((active_count,))
    best_fitness[:] = -np.inf
    initialised_count = np.uint64(count_initialised_trials(generations[:active_count]))
    for agent in range(agent_count):
        for i in range(initialised_count, np.uint64(active_count)):
            fitness[agent, i] = -np.inf
        for d in range(dimension_count):
            for i in range(initialised_count, np.uint64(active_count)):
                population[d, agent, i] = candidates[d, agent, i]
    for tile_start in range(0, active_count, _TILE_TRIALS):
        start = np.uint64(tile_start)
        stop = np.uint64(min(tile_start + _TILE_TRIALS, active_count))
        for agent in range(agent_count):
            for d in range(dimension_count):
                for i in range(start, stop):
                    is_fitter = candidate_fitness[agent, i] > fitness[agent, i]
                    population[d, agent, i] = select_unmasked(
                        is_fitter, candidates[d, agent, i], population[d, agent, i]
                    )
            for i in range(start, stop):
                old = fitness[agent, i]
                new = candidate_fitness[agent, i]
                maximum = best_fitness[i]
                selected = select_unmasked(new > old, new, old)
                fitness[agent, i] = selected
                best_fitness[i] = selected if selected > maximum else maximum
    for slot in range(active_count):
        generations[slot] += 1
    return best_fitness


@jit_cached
def _find_best_agents(population: np.ndarray, fitness: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    best_agents = allocate_aligned((slots.size,), np.int64)
    points = allocate_aligned((len(population), slots.size))
    for i in range(slots.size):
        slot = np.uint64(slots[i])
        best_agent = 0
        maximum = -np.inf
        for agent in range(len(fitness)):
            # An argmax without branches, which would be unpredictable.
            best_agent = max(best_agent, agent * (fitness[agent, slot] > maximum))
            maximum = max(maximum, fitness[agent, slot])
        best_agents[i] = best_agent
        for d in range(len(population)):
            points[d, i] = population[d, best_agent, slot]
    return best_agents, points


@jit_cached
def remove_finished(state: PopulationState, active_count: int, slots: np.ndarray) -> int:
    """Apply `DifferentialEvolution.remove_trials` in place, and return the new count of active trials."""
    keys, trial_indices, generations, population, fitness, best_points = state
    _, points = _find_best_agents(population, fitness, slots)
    for i in range(slots.size - 1, -1, -1):
        active_count -= 1
        slot = np.uint64(slots[i])
        last_slot = np.uint64(active_count)
        for d in range(len(points)):
            best_points[d, trial_indices[slot]] = points[d, i]
            for agent in range(len(fitness)):
                population[d, agent, slot] = population[d, agent, last_slot]
        for agent in range(len(fitness)):
            fitness[agent, slot] = fitness[agent, last_slot]
        keys[slot] = keys[last_slot]
        trial_indices[slot] = trial_indices[last_slot]
        generations[slot] = generations[last_slot]
    return active_count
