"""Computes the data that the explorer displays for one machine, in a few milliseconds."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from qusfc.errors import UnreachableError
from qusfc.learning.landscape import acceptable_region, landscape
from qusfc.learning.settings import SETTINGS_SCHEMA, Settings
from qusfc.learning.statistics import Tally
from qusfc.machines.machine import Machine
from qusfc.studies.learn import learn
from qusfc.studies.paper_results import select_median_trial
from qusfc.targets.target import Target

TRIAL_COUNT = 400
MAX_GENERATIONS = 50
# The displayed trial is the median of this many, which record their history.
_HISTORY_TRIAL_COUNT = 21


class ExplorerData(NamedTuple):
    """The results of a one-bit machine on one target, with exact probabilities.

    Attributes:
        landscape: The fidelity, on a grid that is uniform in the gates' angles.
        region_fraction: The fraction of the unit square in which the fidelity meets the tolerance.
        agents, fitness: The median trial's populations, [generations + 1, agents, 2], and their fidelities.
        tally: The statistics of `TRIAL_COUNT` trials. Like `agents`, it is empty if the target is unreachable.
    """

    landscape: np.ndarray
    region_fraction: float
    agents: np.ndarray
    fitness: np.ndarray
    tally: Tally


@lru_cache(maxsize=64)
def compute_explorer_data(target: Target, machine: Machine, settings: Settings, seed: int) -> ExplorerData:
    """Learn `target` on the native backend, with exact probabilities and at most `MAX_GENERATIONS` generations."""
    fidelities = landscape(target, machine, points=129, coordinates="angles")
    region_fraction = acceptable_region(target, machine, tolerance=settings.tolerance, points=400)
    options = SETTINGS_SCHEMA.to_record(replace(settings, shots=None, max_generations=MAX_GENERATIONS))
    run_trials = partial(learn, target, machine, backend="native", seed=seed, **options)
    try:
        result_with_history = run_trials(trials=_HISTORY_TRIAL_COUNT, history=True)
    except UnreachableError:
        return ExplorerData(fidelities, region_fraction, np.empty((0, 1, 2)), np.empty((0, 1)), Tally())
    _, agents, fitness = select_median_trial(result_with_history)
    return ExplorerData(fidelities, region_fraction, agents, fitness, run_trials(trials=TRIAL_COUNT).tally)
