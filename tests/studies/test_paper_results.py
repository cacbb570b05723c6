from types import SimpleNamespace

import numpy as np
import pytest

from qusfc.learning.statistics import Tally
from qusfc.studies.paper_results import Grid, GridCell, compare_to_classical, select_median_trial


def test_select_median_trial_returns_first_match():
    result = SimpleNamespace(
        generations=np.array([9, 1, 3, 3, 2, 8]),
        history=np.zeros((6, 10, 3, 2)),
        fitness_history=np.zeros((6, 10, 3)),
    )
    trial_index, preferences, _ = select_median_trial(result)
    assert (trial_index, len(preferences)) == (2, 4)


def test_grid_optimum_excludes_cells_at_failure_rate_limit():
    unreliable = GridCell(0, 0, Tally(200, (198,)))
    fast = GridCell(0, 0.5, Tally(200, (0, 199)))
    slow = GridCell(0, 1, Tally(1, (0, 0, 1)))
    assert Grid((0,), (0, 0.5, 1), (unreliable, fast, slow)).optimum == fast
    assert Grid((0,), (0,), (unreliable,)).optimum is None


def test_speedup_is_nan_without_converged_trials():
    tallies = {"classical": Tally(4, (0, 0, 2, 2)), "fast": Tally(4, (0, 4)), "failed": Tally(4)}
    machines = compare_to_classical(tallies)
    assert machines["fast"].speedup.value == pytest.approx(0.6)
    assert np.isnan(machines["failed"].speedup.value)
