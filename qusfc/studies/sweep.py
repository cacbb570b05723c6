"""`sweep`: the statistics of learning over a grid of settings."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import islice
from typing import Any, Unpack

lazy from xarray import Dataset

from qusfc.backends.contract import Backend
from qusfc.backends.registry import SIMULATORS, BackendLike, resolve_backend
from qusfc.errors import InputError, UnreachableError
from qusfc.learning.reachability import check_reachable
from qusfc.learning.result import get_versions
from qusfc.learning.settings import SETTINGS_SCHEMA
from qusfc.learning.task import Task
from qusfc.machines.machine import Machine
from qusfc.noise.aer_model import AerNoise
from qusfc.noise.resolution import NoiseLike, resolve_noise
from qusfc.numerics.streams import choose_seed
from qusfc.runner.runner import Runner
from qusfc.storage.paths import FilePath
from qusfc.studies.cells import NOISE_FIELD_AXES, build_cell_tasks, run_cells
from qusfc.studies.keywords import TaskOptions
from qusfc.studies.learn import check_search_options
from qusfc.targets.target import Target, TargetLike
from qusfc.validation import check_choice, check_float, check_integer
lazy from qusfc.studies.dataset import to_dataset

DEFAULT_TARGET = "00"
DEFAULT_TRIALS = 1000
DEFAULT_PRECISION_TRIAL_LIMIT = 10**7
MAX_CELLS = 10**5
MAX_TRIALS = 10**10
VARIABLE_SETTINGS = (
    *("target", "machine", "bits", "phase", "dephasing", "backend", "seed", "noise"),
    *SETTINGS_SCHEMA.all_keys,
    *NOISE_FIELD_AXES,
)


def sweep(
    target: TargetLike | None = None,
    machine: Machine | str | None = None,
    *,
    vary: Mapping[str, Iterable[object]],
    trials: int | None = None,
    precision: float | None = None,
    backend: BackendLike | None = None,
    noise: NoiseLike = None,
    seed: int | None = None,
    store: FilePath | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
    budget: float | None = None,
    instance: str | None = None,
    mitigation: bool | None = None,
    **options: Unpack[TaskOptions],
) -> Dataset:
    """Learn at every combination of some settings, and return the statistics as a labelled array.

    Each cell equals `learn` with the same settings and seed. The cells therefore use common random numbers, which
    reduces the variance of their differences.

    Args:
        target, machine: As in `learn`. The default target is ``"00"``.
        vary: The values of each setting to vary: any option of `learn` that affects a trial, or a field of the noise,
            such as ``"noise.depolarising"``. A setting that is varied cannot also have a fixed value.
        trials: The trials of each cell, 1,000 by default. With `precision`, their limit, 10⁷ by default.
        precision: Add trials to each cell until the half-width of the 95% interval of n_c is at most this.
        backend: As in `learn`, but the default is ``"native"``.
        noise, seed, store, workers, executor, progress, budget, instance, mitigation: As in `learn`.
        **options: The other keywords of `learn`: ``bits``, ``phase``, ``dephasing`` and the fields of `Settings`.

    Raises:
        UnreachableError: If no cell can meet its tolerance. Otherwise such cells are marked, and do not run.

    Example:
        >>> study = sweep("00", phase=0, vary={"dephasing": [0, 1]}, trials=5000, seed=1)
        >>> study.mean_generations.round().values
        array([ 7., 11.])
    """
    if precision is not None:
        precision = check_float("precision", precision, 1e-6)
    if trials is None:
        trials = DEFAULT_TRIALS if precision is None else DEFAULT_PRECISION_TRIAL_LIMIT
    trials = check_integer("trials", trials, 1, MAX_TRIALS)
    axes = _parse_axes(vary)

    for name in options:
        check_choice("setting", name, list(TaskOptions.__annotations__))
    # None leaves an option unset, except that for shots it selects exact probabilities.
    task_options = {name: value for name, value in options.items() if value is not None or name == "shots"}
    arguments = {"target": target, "machine": machine, "backend": backend, "noise": noise, "seed": seed}
    fixed_names = task_options.keys() | {name for name, value in arguments.items() if value is not None}
    check_fixed_options(fixed_names, axes)
    backend = resolve_backend(
        "native" if backend is None else backend, noise, budget=budget, instance=instance, mitigation=mitigation
    )
    task_options["target"] = DEFAULT_TARGET if target is None else target
    task_options["machine"] = machine
    task_options["seed"] = choose_seed(seed)
    tasks = build_cell_tasks(backend, task_options, axes)
    check_search_options(fixed_names | axes.keys(), {task.settings.search for task in tasks})
    labels = _build_axis_labels(axes, tasks)
    reachable = _find_reachable_cells(tasks, backend)

    with Runner(store, workers, executor, progress, backend) as runner:
        if runner.store and seed is None and "seed" not in axes:
            default_seed = runner.store.get_default_seed()
            tasks = [replace(task, seed=default_seed) for task in tasks]
        description = {
            "kind": "sweep",
            "axes": labels,
            "settings": _find_shared_settings(tasks),
            "reachable": reachable,
            "precision": precision,
            "versions": get_versions(),
        }
        if runner.store:
            runner.store.record_study(description, tasks, trials)
        tallies = run_cells(runner, tasks, trials, reachable=reachable, precision=precision)
    return to_dataset(description, tallies)


def check_fixed_options(fixed_names: Collection[str], axis_names: Iterable[str]) -> None:
    """Reject a setting that has both a fixed value and an axis, since the axis would override the value."""
    for name in axis_names:
        if name in fixed_names and name in VARIABLE_SETTINGS:
            raise InputError(f"{name} is both set and varied: remove --{name.replace('_', '-')} ({name}= in Python)")


def format_axis_label(label: object) -> str:
    """Return an axis label for display, with decimal numbers rounded to six significant digits."""
    text = str(label)
    if isinstance(label, float) or re.fullmatch(r"-?\d+\.\d+", text):
        return f"{float(text):g}"
    return text


def _parse_axes(vary: Mapping[str, Iterable[object]]) -> dict[str, list[Any]]:
    """Validate `vary`, and return each axis as a list, with its targets and noise descriptions parsed."""
    if not isinstance(vary, Mapping) or not vary:
        raise InputError(
            f"vary must be a non-empty mapping, not {vary!r:.60}: say what to vary, "
            'such as vary={"weight": [0.5, 0.8]} or --vary weight=0:2:41'
        )
    axes: dict[str, list[Any]] = {}
    cell_count = 1
    for name, values in vary.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"vary[{name!r}] must be a list of values, not {values!r}")
        name = check_choice("setting to vary", name, VARIABLE_SETTINGS)
        if name in axes:
            raise InputError(f"{name} is varied twice: vary must have one list of values for each setting")
        # The iterable may be infinite.
        axes[name] = list(islice(values, MAX_CELLS + 1))
        if not axes[name]:
            raise InputError(f"vary[{name!r}] has no values: an axis needs at least one")
        cell_count *= len(axes[name])
        if cell_count > MAX_CELLS:
            raise InputError(f"vary[{name!r}] takes the sweep over the limit of {MAX_CELLS:,} cells")
    for backend in axes.get("backend", ()):
        if not isinstance(backend, str):
            raise InputError(
                f"vary['backend'] must hold names of simulators, not {backend!r:.60}: run one sweep for each device"
            )
        check_choice("backend", backend, SIMULATORS)
    if "noise" in axes:
        axes["noise"] = [resolve_noise(value) for value in axes["noise"]]
    if "target" in axes:
        axes["target"] = [Target.of(value) for value in axes["target"]]
    return axes


def _find_reachable_cells(tasks: Sequence[Task], backend: Backend) -> list[bool]:
    """Return whether each task can meet its tolerance. If none can, raise the first task's `UnreachableError`."""
    reachable = []
    first_error = None
    for task in tasks:
        try:
            check_reachable(task, backend)
        except UnreachableError as error:
            first_error = first_error or error
            reachable.append(False)
        else:
            reachable.append(True)
    if first_error and not any(reachable):
        raise first_error
    return reachable


def _find_shared_settings(tasks: Sequence[Task]) -> dict[str, Any]:
    """Return the entries of `Task.to_dict` that are equal in all of `tasks`."""
    shared_settings = tasks[0].to_dict()
    for task in tasks[1:]:
        settings = task.to_dict()
        shared_settings = {name: value for name, value in shared_settings.items() if settings[name] == value}
    return shared_settings


def _build_axis_labels(axes: Mapping[str, Sequence[Any]], tasks: Sequence[Task]) -> dict[str, list[str | float]]:
    """Return the labels of each axis: numbers if all its values are numeric, and otherwise text."""
    labels_by_axis = {}
    stride = len(tasks)
    for name, values in axes.items():
        stride //= len(values)
        labels = [_build_label(name, value, tasks[index * stride]) for index, value in enumerate(values)]
        if name == "noise":
            # The text of a noise model does not show its rates, so its index distinguishes it.
            labels = [
                f"{index}: {label}" if isinstance(values[index], AerNoise) else label
                for index, label in enumerate(labels)
            ]
        if any(isinstance(label, str) for label in labels):
            labels = [label if isinstance(label, str) else f"{label:.12g}" for label in labels]
        label, count = Counter(labels).most_common(1)[0]
        if count > 1:
            raise InputError(f"vary[{name!r}] has the duplicate value {label!r}: its values must be distinct")
        labels_by_axis[name] = labels
    return labels_by_axis


def _build_label(name: str, value: Any, task: Task) -> str | float:
    """Return the normalised label of `value` on the axis `name`. `task` is one of the cells that have this value."""
    # A classical cell's task has neither the phase nor the dephasing of its axis.
    if name == "phase":
        value = Machine(task.machine.bits, value).phase
    elif name == "dephasing":
        value = check_float(name, 0 if value is None else value, 0, 1)
    elif name not in ("machine", "noise", *NOISE_FIELD_AXES):
        value = task.to_dict()[name]
    if value is None:
        return "exact" if name == "shots" else "none"
    return value if isinstance(value, int | float) else str(value)
