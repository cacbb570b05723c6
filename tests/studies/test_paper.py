import numpy as np
import pytest
from studies.quick import SEED, get_quick_results

import qusfc
from qusfc.backends.registry import resolve_backend
from qusfc.learning.statistics import Tally
from qusfc.runner.options import derive_seed
from qusfc.runner.runner import Runner
from qusfc.studies import paper
from qusfc.studies.figure_4 import MACHINES, TARGET, build_comparison_tasks
from qusfc.studies.paper_results import QUICK_CONFIG


def test_full_config_runs_trial_counts_of_paper(monkeypatch):
    runs = []

    def record_runs(runner, trial_ranges):
        runs.extend((task, stop - start) for task, start, stop in trial_ranges)
        return [Tally(4, (0, 1, 2, 1))] * len(trial_ranges)

    monkeypatch.setattr(Runner, "compute_tallies", record_runs)
    monkeypatch.setattr(paper, "_run_trajectories", lambda *_: {})
    monkeypatch.setattr(paper, "study_scaling", lambda *_, **__: None)
    paper.reproduce(5)
    aer_runs = [(task, trials) for task, trials in runs if task.backend == "aer"]
    assert sorted(trials for _, trials in aer_runs) == [100] * 11 + [200] * 4
    assert {task.settings.shots for task, _ in aer_runs} == {100_000}

    cells = [(task.machine, task.settings.weight, task.settings.crossover) for task, trials in runs if trials == 1000]
    assert len(set(cells)) == len(cells) == 4 * 41 * 21
    assert max(cell[1:] for cell in cells) == (2, 1)
    # Only the cells of one machine's grid may share a seed.
    assert len({task.seed for task, _ in runs}) == len(runs) - len(cells) + 4


@pytest.mark.parametrize(
    ("control", "machine", "expected"),
    [
        ("reflect", "classical", 11.24),
        ("reflect", "delta_0", 7.00),
        ("clip", "classical", 3.67),
        ("redraw", "delta_0", 10.31),
        ("keep", "classical", 16.47),
        ("target_01", "delta_ti", 8.2),
        ("angles_tuned", "delta_0", 2.90),
        ("random", "classical", 250),
    ],
)
def test_control_has_expected_mean_generations(control, machine, expected):
    interval = get_quick_results().controls[control].machines[machine].tally.mean_generations(0.9999)
    assert interval.low < expected < interval.high


def test_figure_3_shows_median_trial_of_figure_4():
    results = get_quick_results()
    trials = QUICK_CONFIG.experiment_trials
    tasks = build_comparison_tasks(SEED, resolve_backend("aer"), trials, MACHINES)
    for name, trajectory in results.trajectories.items():
        result = qusfc.learn(TARGET, MACHINES[name], backend="aer", trials=trials, seed=tasks[name].seed)
        assert result.tally == results.figure_4.experiment[name].tally
        last_generation = len(trajectory.fitness) - 1
        assert last_generation == result.generations[trajectory.trial] == sorted(result.generations)[14]
        assert np.flatnonzero(trajectory.fitness.max(axis=1) >= 0.99).tolist() == [last_generation]


def test_figure_7_grid_equals_sweep():
    grid = get_quick_results().grids["delta_0"]
    study = qusfc.sweep(
        TARGET,
        MACHINES["delta_0"],
        vary={"weight": grid.weights, "crossover": grid.crossovers},
        shots=None,
        trials=QUICK_CONFIG.grid_trials,
        seed=derive_seed(SEED, "grid", "delta_0"),
    )
    np.testing.assert_array_equal(grid.mean_generations, study.mean_generations.values)
