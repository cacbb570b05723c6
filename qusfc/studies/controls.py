"""The controls of the reproduction: Fig. 4's comparison, repeated with one setting changed."""

from collections.abc import Mapping
from typing import NamedTuple

from qusfc.backends.contract import Backend
from qusfc.learning.task import Task
from qusfc.optimizers.mutation import BOUNDS
from qusfc.runner.options import ExecutionOptions, derive_seed
from qusfc.studies.cells import run_keyed_tasks
from qusfc.studies.figure_4 import MACHINES, TARGET
from qusfc.studies.keywords import TaskOptions
from qusfc.studies.paper_results import Control, Grid, compare_to_classical

_MACHINE_NAMES = ("classical", "delta_0", "delta_ti")
# Random search needs 250 generations on average, so most of its trials would fail at the default limit.
_RANDOM_SEARCH_MAX_GENERATIONS = 10_000


class _ControlSpec(NamedTuple):
    """A control's `group` and `label`, as in `Control`, and the options of each machine by name."""

    group: str
    label: str
    machine_options: Mapping[str, TaskOptions]
    target: str = TARGET


def run_controls(
    seed: int, backend: Backend, trials: int, grids: Mapping[str, Grid], execution_options: ExecutionOptions
) -> dict[str, Control]:
    """Run every control with exact probabilities. `grids` is Fig. 7, whose optima two of the controls use."""
    specs = _build_fixed_specs() | _build_optimum_specs(grids)
    tasks = {}
    for control_name, spec in specs.items():
        for machine_name, options in spec.machine_options.items():
            tasks[control_name, machine_name] = Task.of(
                spec.target,
                MACHINES[machine_name],
                backend=backend,
                seed=derive_seed(seed, control_name, machine_name),
                **TaskOptions(shots=None) | options,
            )
    tallies = run_keyed_tasks(tasks, trials, backend, execution_options.with_progress_label("Controls"))
    controls = {}
    for control_name, spec in specs.items():
        machines = compare_to_classical({name: tallies[control_name, name] for name in spec.machine_options})
        controls[control_name] = Control(spec.group, spec.label, machines)
    return controls


def _build_uniform_spec(group: str, label: str, options: TaskOptions, target: str = TARGET) -> _ControlSpec:
    """Return a control in which every machine has the same `options`."""
    return _ControlSpec(group, label, dict.fromkeys(_MACHINE_NAMES, options), target)


def _build_fixed_specs() -> dict[str, _ControlSpec]:
    """Return the controls that do not depend on Fig. 7. Their names feed their seeds, and are keys of summary.json."""
    specs = {rule: _build_uniform_spec("Bounds rule", rule, {"bounds": rule}) for rule in BOUNDS}
    for number, target in enumerate(("01", "11", "10"), start=2):
        specs[f"target_{target}"] = _build_uniform_spec("Target", f"τ.{number} ({target})", {}, target)
    specs["angles"] = _build_uniform_spec("Coordinates", "angles", {"coordinates": "angles"})
    specs["angles_tuned"] = _build_uniform_spec(
        "Coordinates", "angles, W = 0.9, Cr = 1", {"coordinates": "angles", "weight": 0.9, "crossover": 1}
    )
    specs["random"] = _build_uniform_spec(
        "Search", "random", {"search": "random", "max_generations": _RANDOM_SEARCH_MAX_GENERATIONS}
    )
    return specs


def _build_optimum_specs(grids: Mapping[str, Grid]) -> dict[str, _ControlSpec]:
    """Return the controls that measure Fig. 7's optima on independent trials, which have no selection bias."""
    optima = {}
    for name in _MACHINE_NAMES:
        optimum = grids[name].optimum
        if optimum is not None:
            optima[name] = TaskOptions(weight=optimum.weight, crossover=optimum.crossover)
    specs = {}
    if "classical" in optima:
        specs["classical_optimum"] = _build_uniform_spec("W and Cr", "the classical optimum", optima["classical"])
    if len(optima) == len(_MACHINE_NAMES):
        specs["own_optimum"] = _ControlSpec("W and Cr", "each machine's optimum", optima)
    return specs
