"""`reproduce`: runs the paper's experiments on Aer, and its simulations and our controls on the native backend."""

import math
from collections.abc import Mapping

import numpy as np

from qusfc.backends.contract import Backend
from qusfc.backends.machine_evaluation import probabilities
from qusfc.backends.registry import resolve_backend
from qusfc.learning.fidelity import fidelity
from qusfc.learning.landscape import acceptable_region
from qusfc.learning.task import Task
from qusfc.machines.machine import Machine
from qusfc.runner.options import ExecutionOptions, derive_seed
from qusfc.storage.paths import FilePath
from qusfc.studies.cells import build_cell_tasks, run_cells, run_keyed_tasks
from qusfc.studies.controls import run_controls
from qusfc.studies.figure_4 import (
    MACHINES,
    TARGET,
    build_comparison_tasks,
    check_comparison,
    compare_machines,
    run_figure_4,
)
from qusfc.studies.learn import learn
from qusfc.studies.paper_results import (
    FULL_CONFIG,
    Grid,
    GridCell,
    PaperResults,
    Performance,
    Region,
    ReproductionConfig,
    Trajectory,
    estimate_speedup,
    median_trajectory,
)
from qusfc.studies.scaling import study_scaling

__all__ = ["MACHINES", "check_comparison", "compare_machines", "reproduce"]

# The paper predicts the effect of Δ = π, and has no experiment for it.
_SIMULATION_ONLY_MACHINES = {"delta_pi": Machine(phase=math.pi)}


def reproduce(
    seed: int | None = None,
    config: ReproductionConfig = FULL_CONFIG,
    *,
    store: FilePath | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> PaperResults:
    """Run the experiments and simulations of Figs. 3, 4, 5 and 7, the controls and the scaling study.

    Args:
        seed: Every run's seed is derived from it. If None, one is drawn (once for a store) and recorded.
        config: The trial counts and grid sizes.
        store, workers: As in `learn`.
        progress: Whether to show progress bars on standard error.
    """
    aer = resolve_backend("aer")
    native = resolve_backend("native")
    execution_options = ExecutionOptions(store, workers, progress)
    figure_4 = run_figure_4(
        seed,
        backend=aer,
        trials=config.experiment_trials,
        simulation_trials=config.simulation_trials,
        simulation_only_machines=_SIMULATION_ONLY_MACHINES,
        store=store,
        workers=workers,
        progress=progress,
    )
    seed = figure_4.seed
    dephasing_rates = _create_axis(1, config.dephasing_steps)
    grids = _run_grids(seed, native, config, execution_options)
    return PaperResults(
        config=config,
        trajectories=_run_trajectories(seed, aer, config.experiment_trials, execution_options),
        figure_4=figure_4,
        dephased_experiment=_run_dephasing(
            seed, aer, config.dephasing_trials, dephasing_rates, figure_4.experiment, execution_options
        ),
        dephased_simulation=_run_dephasing(
            seed, native, config.simulation_trials, dephasing_rates, figure_4.simulation, execution_options
        ),
        grids=grids,
        controls=run_controls(seed, native, config.simulation_trials, grids, execution_options),
        regions=_compute_regions(),
        interference_error=_compute_interference_error(seed, aer),
        scaling=study_scaling(
            config.scaling_comparisons,
            config.scaling_bits,
            targets=config.scaling_targets,
            seed=seed,
            store=store,
            workers=workers,
            progress="Scaling" if progress else False,
        ),
    )


def _create_axis(stop: int, size: int) -> tuple[float, ...]:
    """Return `size` evenly spaced values from 0 to `stop`. Dividing last gives 0.3, not 0.30000000000000004."""
    return tuple(stop * index / (size - 1) for index in range(size))


def _run_trajectories(
    seed: int, backend: Backend, trials: int, execution_options: ExecutionOptions
) -> dict[str, Trajectory]:
    """Fig. 3: repeat two of Fig. 4's runs with their history, and return the median trial of each."""
    tasks = build_comparison_tasks(seed, backend, trials, MACHINES)
    trajectories = {}
    for name in ("classical", "delta_0"):
        result = learn(
            TARGET,
            MACHINES[name],
            backend=backend,
            trials=trials,
            seed=tasks[name].seed,
            history=True,
            store=execution_options.store,
            workers=execution_options.workers,
        )
        trajectories[name] = median_trajectory(result)
    return trajectories


def _run_dephasing(
    seed: int,
    backend: Backend,
    trials: int,
    rates: tuple[float, ...],
    figure_4_machines: Mapping[str, Performance],
    execution_options: ExecutionOptions,
) -> dict[float, Performance]:
    """Fig. 5: run Δ = 0 at each dephasing rate, with speed-ups over the classical run of `figure_4_machines`."""
    tasks = {}
    for rate in rates:
        machine = Machine(phase=0.0, dephasing=rate)
        tasks[rate] = Task.of(TARGET, machine, backend=backend, seed=derive_seed(seed, "dephasing", backend.name, rate))
    tallies = run_keyed_tasks(tasks, trials, backend, execution_options.with_progress_label(f"Fig. 5, {backend.name}"))
    baseline = figure_4_machines["classical"].tally
    return {rate: Performance(tally, estimate_speedup(tally, baseline)) for rate, tally in tallies.items()}


def _run_grids(
    seed: int, backend: Backend, config: ReproductionConfig, execution_options: ExecutionOptions
) -> dict[str, Grid]:
    """Fig. 7: sweep W and Cr for each machine. A machine's cells share a seed, which keeps its map smooth."""
    weights = _create_axis(2, config.weight_steps)
    crossovers = _create_axis(1, config.crossover_steps)
    grids = {}
    with execution_options.with_progress_label("Fig. 7").create_runner(backend) as runner:
        for name, machine in MACHINES.items():
            options = {"target": TARGET, "machine": machine, "shots": None, "seed": derive_seed(seed, "grid", name)}
            tasks = build_cell_tasks(backend, options, {"weight": weights, "crossover": crossovers})
            tallies = run_cells(runner, tasks, config.grid_trials)
            cells = tuple(
                GridCell(task.settings.weight, task.settings.crossover, tally)
                for task, tally in zip(tasks, tallies, strict=True)
            )
            grids[name] = Grid(weights, crossovers, cells)
    return grids


def _compute_regions() -> dict[str, Region]:
    machines = MACHINES | _SIMULATION_ONLY_MACHINES
    areas = {name: acceptable_region(TARGET, machine) for name, machine in machines.items()}
    return {name: Region(area, area / areas["classical"]) for name, area in areas.items()}


def _compute_interference_error(seed: int, backend: Backend) -> float:
    """Return the maximum deviation of F_Q⁴ − F_C⁴ from (1 − γ) Λ cos Δ, over random preferences, Δ and γ."""
    rng = np.random.default_rng(derive_seed(seed, "interference"))
    preferences = rng.random((100, 2))
    phases = rng.uniform(0, math.pi, 5)
    dephasing_rates = (0, *rng.random(4))

    def compute_fourth_power(machine: Machine) -> np.ndarray:
        return fidelity(probabilities(machine, preferences, backend=backend), TARGET) ** 4

    classical = compute_fourth_power(MACHINES["classical"])
    amplitude = 2 * preferences[:, 0] * np.sqrt((preferences * (1 - preferences)).prod(axis=1))  # Λ
    errors = []
    for phase, rate in zip(phases, dephasing_rates, strict=True):
        quantum = compute_fourth_power(Machine(phase=phase, dephasing=rate))
        errors.append(quantum - classical - (1 - rate) * amplitude * math.cos(phase))
    return float(np.abs(errors).max())
