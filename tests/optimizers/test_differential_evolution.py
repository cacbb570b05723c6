import numpy as np
import pytest
import reference

from qusfc import Settings
from qusfc.learning.loop import create_mutation_config
from qusfc.numerics.streams import create_keys
from qusfc.optimizers.differential_evolution import DifferentialEvolution


def compute_stepped_fitness(point):
    """Return a multimodal step function, on which candidates often tie with parents. Takes one point or an array."""
    return sum(np.floor(8 * np.sin(17 * coordinate) + 5 * coordinate) for coordinate in point)


def create_optimiser(trial_count, dimension_count, settings):
    keys = create_keys(1, 0, trial_count)
    return DifferentialEvolution(keys, dimension_count, settings.agents, create_mutation_config(settings))


def run_generation(optimiser, compute_fitness):
    points = optimiser.ask()
    return optimiser.tell(points, compute_fitness(points))


@pytest.mark.parametrize(
    ("dimension_count", "settings"),
    [
        (2, Settings()),
        (1, Settings(agents=3, weight=2, crossover=1)),
        (4, Settings(agents=7, bounds="redraw", crossover=0.5)),
        (2, Settings(bounds="keep", weight=1.3)),
        (3, Settings(bounds="clip")),
    ],
)
def test_kernels_match_the_scalar_reference(dimension_count, settings):
    optimiser = create_optimiser(300, dimension_count, settings)
    state = optimiser.state
    references = {
        trial_index: reference.evolve_population(
            state.keys[trial_index], dimension_count, settings, compute_stepped_fitness
        )
        for trial_index in (0, 130, 299)
    }
    for _ in range(12):
        best_fitness = run_generation(optimiser, compute_stepped_fitness)
        trial_indices = state.trial_indices[: optimiser.active_count].tolist()
        for trial_index, generations in references.items():
            expected_agents, expected_fitness = next(generations)
            slot = trial_indices.index(trial_index)
            np.testing.assert_allclose(state.population[:, :, slot].T, expected_agents, rtol=0, atol=1e-12)
            assert state.fitness[:, slot].tolist() == expected_fitness
            assert best_fitness[slot] == max(expected_fitness)
        # Removing other trials moves the compared ones between slots.
        other_slots = np.flatnonzero(~np.isin(trial_indices, list(references)))
        optimiser.remove_trials(other_slots[::9].copy())


def test_zero_crossover_rate_keeps_every_parent_coordinate():
    optimiser = create_optimiser(20, 2, Settings(crossover=0))
    run_generation(optimiser, compute_stepped_fitness)
    np.testing.assert_array_equal(optimiser.ask(), optimiser.state.population)


def test_candidate_with_nan_fitness_is_never_selected():
    def compute_partial_fitness(points):
        return np.where(points[0] > 0.5, np.nan, points[0])

    optimiser = create_optimiser(50, 1, Settings())
    for _ in range(30):
        best_fitness = run_generation(optimiser, compute_partial_fitness)
    _, (best_points,) = optimiser.get_best_agents(np.arange(50))
    np.testing.assert_array_equal(best_points, best_fitness)
    assert ((best_points > 0.45) & (best_points <= 0.5)).all()


def test_all_nan_fitness_gives_negative_infinity_and_candidates_in_bounds():
    optimiser = create_optimiser(5, 2, Settings())
    for _ in range(3):
        assert (run_generation(optimiser, lambda points: points[0] * np.nan) == -np.inf).all()
    candidates = optimiser.ask()
    assert ((candidates >= 0) & (candidates <= 1)).all()
