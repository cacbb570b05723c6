"""Builds and runs the cells of a grid of settings, for `sweep` and for the paper's figures."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from qusfc.backends.contract import Backend
from qusfc.backends.registry import resolve_backend
from qusfc.errors import InputError
from qusfc.learning.statistics import Tally
from qusfc.learning.task import Task
from qusfc.machines.machine import Machine
from qusfc.noise.description import NOISE_SCHEMA, Noise
from qusfc.runner.options import ExecutionOptions
from qusfc.runner.runner import Runner

# A cell's index, and the `start` and `stop` of a range of its trials.
type CellRange = tuple[int, int, int]

NOISE_FIELD_AXES = tuple(f"noise.{name}" for name in NOISE_SCHEMA.all_keys)
_BACKEND_AXES = ("backend", "noise", *NOISE_FIELD_AXES)

_FIRST_ROUND_TRIALS = 200
# With fewer converged trials, their standard deviation is too uncertain to size the next round.
_MIN_CONVERGED_TRIALS = 30
# A cell that has too few converged trials after this many is stopped, because its n_c is meaningless.
_MAX_PILOT_TRIALS = 5000
_PILOT_GROWTH_FACTOR = 5
_MAX_GROWTH_FACTOR = 30
_SAFETY_FACTOR = 1.05


def build_cell_tasks(backend: Backend, options: Mapping[str, Any], axes: Mapping[str, Sequence[Any]]) -> list[Task]:
    """Return a task for each combination of the values of `axes`, with the last axis varying fastest.

    Args:
        backend: The backend of every cell, unless an axis varies the simulator or its noise.
        options: The arguments of `Task.of` that all cells share.
        axes: The values of each varied argument of `Task.of`, of ``"noise"``, or of one of `NOISE_FIELD_AXES`.
    """
    has_quantum_cell = not all(map(_is_classical, axes.get("machine", ())))
    tasks = []
    for values in product(*axes.values()):
        cell = dict(zip(axes, values, strict=True))
        backend_overrides = {name: cell.pop(name) for name in _BACKEND_AXES if name in cell}
        if has_quantum_cell and _is_classical(cell.get("machine")):
            # The classical machine has neither option, and is the baseline for each of their values.
            cell |= {"phase": None, "dephasing": None}
        tasks.append(Task.of(**{**options, **cell}, backend=_resolve_cell_backend(backend, backend_overrides)))
    return tasks


def run_cells(
    runner: Runner,
    tasks: Sequence[Task],
    trials: int,
    *,
    reachable: Sequence[bool] | None = None,
    precision: float | None = None,
) -> list[Tally]:
    """Run each task and return its tally. `collect_tallies` describes the options; by default all tasks run."""

    def run_ranges(cell_ranges: Sequence[CellRange]) -> list[Tally]:
        return runner.compute_tallies([(tasks[index], start, stop) for index, start, stop in cell_ranges])

    return collect_tallies(run_ranges, reachable or [True] * len(tasks), trials, precision)


def run_keyed_tasks[Key](
    tasks: Mapping[Key, Task], trials: int, backend: Backend, execution_options: ExecutionOptions
) -> dict[Key, Tally]:
    """Run `trials` trials of each task, and return the tallies by key. On a device, all tasks share the same jobs."""
    with execution_options.create_runner(backend) as runner:
        return dict(zip(tasks, run_cells(runner, list(tasks.values()), trials), strict=True))


def collect_tallies(
    get_tallies: Callable[[Sequence[CellRange]], list[Tally]],
    reachable: Sequence[bool],
    trials: int,
    precision: float | None,
) -> list[Tally]:
    """Request trials in rounds until every cell has enough, and return each cell's tally.

    The size of a round depends only on the earlier rounds, so the result does not depend on timing or workers.

    Args:
        get_tallies: Runs or loads one round's ranges. A cell stops if it returns fewer trials than requested.
        reachable: Whether each cell runs. The others get an empty tally.
        trials: The trials of each cell, or with `precision` their limit.
        precision: The target half-width of the 95% interval of n_c, or None for a single round.
    """
    tallies = [Tally()] * len(reachable)
    requested_counts = [0] * len(reachable)
    while True:
        cell_ranges = []
        for index, tally in enumerate(tallies):
            if reachable[index] and tally.trials == requested_counts[index]:
                stop = trials if precision is None else min(_estimate_required_trials(tally, precision), trials)
                if stop > tally.trials:
                    cell_ranges.append((index, tally.trials, stop))
        if not cell_ranges:
            return tallies
        for (index, _, stop), tally in zip(cell_ranges, get_tallies(cell_ranges), strict=True):
            tallies[index] += tally
            requested_counts[index] = stop


def _estimate_required_trials(tally: Tally, precision: float) -> int:
    """Return the cell's total trial count after its next round, or its current count if it is finished."""
    if tally.converged < _MIN_CONVERGED_TRIALS:
        if tally.trials >= _MAX_PILOT_TRIALS:
            return tally.trials
        return max(_FIRST_ROUND_TRIALS, _PILOT_GROWTH_FACTOR * tally.trials)
    interval = tally.mean_generations()
    half_width = interval.high - interval.value
    if half_width <= precision:
        return tally.trials
    growth_factor = min(_SAFETY_FACTOR * (half_width / precision) ** 2, _MAX_GROWTH_FACTOR)
    return math.ceil(tally.trials * growth_factor / 100) * 100


def _resolve_cell_backend(backend: Backend, overrides: Mapping[str, Any]) -> Backend:
    """Return `backend`, or the simulator that results from a cell's values of `_BACKEND_AXES`."""
    if not overrides:
        return backend
    noise = overrides.get("noise", backend.noise)
    noise_fields = {name.removeprefix("noise."): overrides[name] for name in NOISE_FIELD_AXES if name in overrides}
    if noise_fields:
        if not isinstance(noise, Noise):
            raise InputError(
                f"noise.{next(iter(noise_fields))} is a field of qusfc.Noise, which a NoiseModel does not have: "
                'vary "noise" over a list of models instead'
            )
        noise = replace(noise, **noise_fields)
    # Only a portable backend can be rebuilt with other noise. `resolve_backend` rejects the noise for any other.
    default = backend.name if backend.is_portable else backend
    return resolve_backend(overrides.get("backend", default), noise)


def _is_classical(machine: Machine | str | None) -> bool:
    return machine == "classical" or (isinstance(machine, Machine) and machine.is_classical)
