"""Fig. 4 of the paper: compares the machines on any backend, and repeats the comparison on the native backend."""

import math
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Unpack, cast

from qusfc.backends.contract import Backend, Program
from qusfc.backends.registry import BackendLike, resolve_backend
from qusfc.errors import InputError
from qusfc.learning.reachability import check_reachable
from qusfc.learning.result import get_versions
from qusfc.learning.task import Task
from qusfc.machines.machine import Machine
from qusfc.noise.resolution import NoiseLike
from qusfc.runner.chunks import compute_run_id
from qusfc.runner.options import ExecutionOptions, derive_seed
from qusfc.storage.paths import FilePath
from qusfc.studies.cells import run_keyed_tasks
from qusfc.studies.keywords import TaskOptions
from qusfc.studies.learn import MAX_TRIALS, check_search_options
from qusfc.studies.paper_results import FULL_CONFIG, BackendKind, Figure4Results, Performance, compare_to_classical
from qusfc.validation import check_choice, check_integer
lazy from qusfc.backends.device.backend import Device
lazy from qusfc.backends.device.machines import MachineProgram

TARGET = "00"
MACHINES = {
    "classical": Machine.classical(),
    "delta_0": Machine(phase=0.0),
    "delta_half_pi": Machine(phase=math.pi / 2),
    "delta_ti": Machine(phase="ti"),
}
_SIMULATION_BACKEND = "native"
# This gives intervals a seventh as wide as those of 200 trials. More would take longer than emulating a device.
SIMULATION_TRIALS = 10_000
# The limit for each machine on a device, where the trials share their jobs and are all in memory at once.
MAX_DEVICE_TRIALS = 10_000


def compare_machines(
    seed: int | None,
    *,
    backend: BackendLike = "aer",
    noise: NoiseLike = None,
    trials: int = FULL_CONFIG.experiment_trials,
    machines: Mapping[str, Machine] = MACHINES,
    store: FilePath | None = None,
    workers: int | None = None,
    progress: bool = False,
    **options: Unpack[TaskOptions],
) -> dict[str, Performance]:
    """Run Fig. 4's experiment, and return each machine's tally and its speed-up over the classical machine.

    Args:
        seed: Each machine's seed is derived from it. If None, one is drawn (once for a store).
        trials: The trials of each machine. On a device, all the machines share the same jobs.
        machines: The machines by name. The baseline of the speed-ups is the one named ``"classical"``.
        backend, noise, store, workers, progress, **options: As in `learn`.
    """
    backend = resolve_backend(backend, noise)
    execution_options = ExecutionOptions(backend.store if store is None else store, workers, progress)
    check_comparison(backend, trials, machines, execution_options, **options)
    tasks = build_comparison_tasks(execution_options.resolve_seed(seed), backend, trials, machines, **options)
    return _run_comparison(tasks, trials, backend, execution_options)


def run_figure_4(
    seed: int | None = None,
    *,
    backend: BackendLike,
    noise: NoiseLike = None,
    trials: int = FULL_CONFIG.experiment_trials,
    simulation_trials: int = SIMULATION_TRIALS,
    machines: Mapping[str, Machine] = MACHINES,
    simulation_only_machines: Mapping[str, Machine] | None = None,
    store: FilePath | None = None,
    workers: int | None = None,
    progress: bool = False,
    **options: Unpack[TaskOptions],
) -> Figure4Results:
    """Run the experiment of `compare_machines`, then simulate it on the native backend with the same shot policy.

    Args:
        seed: If None, one is drawn (once for a store) and recorded.
        backend: As in `learn`. Pass a `Device` to set its budget or instance. If it is native, there is no simulation.
        noise: As in `learn`. It applies to the simulation too.
        trials, simulation_trials: The trials of each machine, on `backend` and on the native backend.
        machines: As in `compare_machines`.
        simulation_only_machines: Additional machines for the simulation.
        store, workers, progress, **options: As in `learn`.
    """
    backend = resolve_backend(backend, noise)
    execution_options = ExecutionOptions(backend.store if store is None else store, workers, progress)
    # The simulation runs last, so its arguments are validated before a device is billed.
    simulation_trials = check_integer("simulation_trials", simulation_trials, 1, MAX_TRIALS)
    check_comparison(backend, trials, machines, execution_options, **options)
    seed = execution_options.resolve_seed(seed)

    tasks = build_comparison_tasks(seed, backend, trials, machines, **options)
    experiment = _run_comparison(tasks, trials, backend, execution_options)
    program, qubits = _recover_compilation(list(tasks.values()), trials, backend, execution_options.store)
    first_task = next(iter(tasks.values()))

    simulation = {}
    if needs_simulation(backend):
        native_backend = resolve_backend(_SIMULATION_BACKEND, noise)
        options["shots"] = first_task.settings.shots
        simulated_machines = {**machines, **(simulation_only_machines or {})}
        native_tasks = build_comparison_tasks(seed, native_backend, simulation_trials, simulated_machines, **options)
        simulation = _run_comparison(native_tasks, simulation_trials, native_backend, execution_options)

    kind = _get_backend_kind(backend, program)
    input_count = len(first_task.template.inputs)
    return Figure4Results(
        seed=seed,
        backend=backend.name,
        kind=kind,
        trials=trials,
        settings=first_task.settings,
        versions=_get_report_versions(kind),
        qubits=qubits,
        mitigation=backend.is_device and cast("MachineProgram", program).mitigation,
        shots=first_task.shot_policy.allocate_shots(input_count, program.readout_error),
        simulation_shots=first_task.shot_policy.allocate_shots(input_count),
        experiment=experiment,
        simulation=simulation,
    )


def needs_simulation(backend: Backend) -> bool:
    """Return whether `run_figure_4` adds a simulation to an experiment on `backend`. Results are keyed by its name."""
    return backend.name != _SIMULATION_BACKEND


def select_machines(names: Iterable[str]) -> dict[str, Machine]:
    """Return the named `MACHINES` in their own order, so that the order of `names` does not change the run."""
    selected_names = {check_choice("machine", name, MACHINES) for name in names}
    return {name: machine for name, machine in MACHINES.items() if name in selected_names}


def check_comparison(
    backend: Backend,
    trials: int,
    machines: Mapping[str, Machine],
    execution_options: ExecutionOptions,
    **options: Unpack[TaskOptions],
) -> None:
    """Reject a comparison that is invalid or cannot converge. This submits no job and writes no file."""
    check_integer("trials", trials, 1, MAX_DEVICE_TRIALS if backend.is_device else MAX_TRIALS)
    if not machines:
        raise InputError(f"machines is empty: it must have at least one machine of {', '.join(MACHINES)}")
    execution_options.create_runner(backend)
    tasks = build_comparison_tasks(0, backend, trials, machines, **options).values()
    check_search_options(options, {task.settings.search for task in tasks})
    for task in tasks:
        check_reachable(task, backend)


def build_comparison_tasks(
    seed: int, backend: Backend, trials: int, machines: Mapping[str, Machine], **options: Unpack[TaskOptions]
) -> dict[str, Task]:
    """Return each machine's task. The seeds depend on the backend, so that two backends give independent samples."""
    seed_labels: list[object] = ["comparison", backend.name]
    if backend.is_device:
        # Without these labels, a store could supply some machines from an earlier run's jobs and qubits.
        seed_labels += [trials, *machines]
    return {
        name: Task.of(TARGET, machine, backend=backend, seed=derive_seed(seed, *seed_labels, name), **options)
        for name, machine in machines.items()
    }


def _run_comparison(
    tasks: Mapping[str, Task], trials: int, backend: Backend, execution_options: ExecutionOptions
) -> dict[str, Performance]:
    execution_options = execution_options.with_progress_label(f"Fig. 4, {backend.name}")
    return compare_to_classical(run_keyed_tasks(tasks, trials, backend, execution_options))


def _recover_compilation(
    tasks: list[Task], trials: int, backend: Backend, store: FilePath | None
) -> tuple[Program, tuple[int, ...]]:
    """Return the first task's program and a device's physical qubits, as they were in the finished run."""
    # A real device may have been recalibrated since a resumed run began. Reopening the run restores its calibration.
    run_id = compute_run_id((task, 0, trials) for task in tasks)
    with backend.open_run(run_id, Path(store)) if store else nullcontext():
        program = backend.compile_template(tasks[0].template)
        qubits = cast("Device", backend).qubits.tolist() if backend.is_device else []
    return program, tuple(sorted(qubits))


def _get_backend_kind(backend: Backend, program: Program) -> BackendKind:
    if backend.is_real:
        return "real"
    # A user's sampler is a device too, but has no calibration data from which to compute exact probabilities.
    if backend.is_device and program.is_exact:
        return "rehearsal"
    return "simulator"


def _get_report_versions(kind: BackendKind) -> dict[str, str]:
    """Return the versions of the packages that produce a report."""
    packages = ["scipy", "matplotlib"]
    if kind != "simulator":
        packages.append("qiskit-ibm-runtime")
    return get_versions() | {package: version(package) for package in packages}
