"""`learn`: many trials of one task."""

from collections.abc import Collection
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from qusfc.backends.registry import BackendLike, resolve_backend
from qusfc.errors import InputError
from qusfc.learning.defaults import PhaseLike
from qusfc.learning.reachability import check_reachable
from qusfc.learning.result import Result, get_versions
from qusfc.learning.task import AUTO_SHOTS, Task
from qusfc.learning.trials import concatenate_trials
from qusfc.machines.machine import Machine
from qusfc.noise.resolution import NoiseLike
from qusfc.runner.chunks import Detail
from qusfc.runner.runner import Runner
from qusfc.storage.paths import FilePath
from qusfc.targets.target import TargetLike
from qusfc.validation import check_integer

MAX_TRIALS = 10**7
MAX_HISTORY_SIZE = 10**8
MAX_PREFERENCES = 5 * 10**7


def learn(
    target: TargetLike,
    machine: Machine | str | None = None,
    *,
    backend: BackendLike = "aer",
    trials: int = 1,
    seed: int | None = None,
    history: bool = False,
    store: FilePath | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
    noise: NoiseLike = None,
    bits: int | None = None,
    phase: PhaseLike | None = None,
    dephasing: float | None = None,
    shots: int | str | None = AUTO_SHOTS,
    strategy: str | None = None,
    agents: int | None = None,
    weight: float | None = None,
    crossover: float | None = None,
    bounds: str | None = None,
    coordinates: str | None = None,
    search: str | None = None,
    tolerance: float | None = None,
    max_generations: int | None = None,
    form: str | None = None,
    budget: float | None = None,
    instance: str | None = None,
    mitigation: bool | None = None,
) -> Result:
    """Train a machine on a target by differential evolution, in many independent trials.

    Args:
        target: A truth table such as ``"01"``, or anything else that `Target.of` reads.
        machine: A `Machine`, ``"classical"``, or by default ``"quantum"``, with phases that suit the strategy.
        backend: ``"aer"``, ``"aer-shots"``, ``"native"``, or a device: ``"fake_NAME"``, ``"ibm_NAME"``, a Qiskit
            backend, a SamplerV2 or a `Device`.
        trials: The number of independent trials.
        seed: Trial i depends only on this and i. If None, one is drawn (once for a store) and recorded.
        history: Whether to record every generation's agents.
        store: An SQLite file that saves trials as they finish. Repeating the call runs only the missing ones.
        workers: The number of processes. By default the native backend has a thread for each core, and Aer one process.
        executor: Any `concurrent.futures` executor, in place of `workers`. Neither changes the result.
        progress: Whether to show a progress bar on standard error.
        noise: A `Noise`, or the path of its file.
        bits: N, for a target that does not determine it.
        phase, dephasing: Override those of the machine.
        shots: As in `Settings`, where None is exact. ``"auto"`` is ``"adaptive"`` on a device, and otherwise 100,000,
            or more if the tolerance of a block or gate needs it.
        strategy, agents, weight, crossover, bounds, coordinates, search, tolerance, max_generations, form: As in
            `Settings`. None selects the default for this machine and backend.
        budget, instance, mitigation: As in `Device`. They apply only to a device.

    Raises:
        UnreachableError: If no values of the gates meet the tolerance.

    Example:
        >>> result = learn("00", backend="native", shots=None, trials=1000, seed=1)
        >>> result.preferences.shape, round(result.mean_generations)
        ((1000, 2), 7)
    """
    trials = check_integer("trials", trials, 1, MAX_TRIALS)
    backend = resolve_backend(backend, noise, budget=budget, instance=instance, mitigation=mitigation)
    options = {
        "strategy": strategy,
        "agents": agents,
        "weight": weight,
        "crossover": crossover,
        "bounds": bounds,
        "coordinates": coordinates,
        "search": search,
        "tolerance": tolerance,
        "max_generations": max_generations,
        "form": form,
    }
    overrides: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    task = Task.of(
        target,
        machine,
        backend=backend,
        seed=seed,
        bits=bits,
        phase=phase,
        dephasing=dephasing,
        shots=shots,
        **overrides,
    )
    check_search_options(overrides, [task.settings.search])
    _check_result_size(task, trials)
    if history:
        _check_history(task, trials)
    check_reachable(task, backend)

    detail = Detail.HISTORY if history else Detail.TRIALS
    with Runner(store, workers, executor, progress, backend) as runner:
        if runner.store:
            if seed is None:
                task = replace(task, seed=runner.store.get_default_seed())
            runner.store.record_study({"kind": "learn", "detail": detail, "versions": get_versions()}, [task], trials)
        results = runner.run_chunks([(task, 0, trials)], detail)
        chunks = ((start, result.trials) for _, start, result in results if result.trials)
        return Result(**concatenate_trials(chunks, trials), task=task, versions=get_versions())


def check_search_options(option_names: Collection[str], searches: Collection[str]) -> None:
    """Reject an option of differential evolution if none of `searches` is ``"evolution"``."""
    if "evolution" in searches:
        return
    for name in ("weight", "crossover", "bounds"):
        if name in option_names:
            raise InputError(f"{name} has no effect with search=random: remove {name}, or use search=evolution")


def _check_result_size(task: Task, trial_count: int) -> None:
    max_trials = MAX_PREFERENCES // task.machine.gates
    if trial_count > max_trials:
        raise InputError(
            f"trials={trial_count:,} is too large: a result holds at most {max_trials:,} trials "
            f"of {task.machine.bits} bits"
        )


def _check_history(task: Task, trial_count: int) -> None:
    settings = task.settings
    if settings.strategy != "joint":
        raise InputError(
            f"history=True needs strategy=joint, which has a single population, not strategy={settings.strategy}"
        )
    history_size = trial_count * (settings.max_generations + 1) * settings.agents * (task.machine.gates + 1)
    if history_size > MAX_HISTORY_SIZE:
        raise InputError(
            f"history=True with trials={trial_count:,} could record {history_size:,} numbers, which exceeds the limit "
            f"of {MAX_HISTORY_SIZE:,}: use fewer trials"
        )
