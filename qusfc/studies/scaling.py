"""`study_scaling`: measures the cost of learning against N, for each strategy, classical and quantum."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product
from typing import Any, NamedTuple, Unpack

import numpy as np

from qusfc.backends.registry import resolve_backend
from qusfc.errors import InputError
from qusfc.learning.task import Task
from qusfc.machines.machine import MAX_BITS, Machine
from qusfc.runner.chunks import Detail
from qusfc.runner.options import ExecutionOptions, derive_seed
from qusfc.runner.runner import TrialRange
from qusfc.storage.paths import FilePath
from qusfc.studies.keywords import SearchOptions
from qusfc.studies.scaling_results import ScalingComparison, ScalingSample, ScalingSeries, ScalingStudy
from qusfc.validation import check_choice, check_integer

_JOINT_SETTINGS: dict[str, float] = {"agents": 50, "max_generations": 400}
_LOOSE_SETTINGS = _JOINT_SETTINGS | {"tolerance": 0.05}
# These are near the classical machine's optimum at N = 5. The paper also tunes W and Cr for the classical machine.
_TUNED_SETTINGS = _LOOSE_SETTINGS | {"weight": 0.4, "crossover": 0.5}
COMPARISONS = {
    "joint": ScalingComparison("joint, ε = 0.05", "joint", ("ti", "equal"), range(2, 6), _LOOSE_SETTINGS),
    "joint_tuned": ScalingComparison(
        "joint, ε = 0.05, classical W and Cr", "joint", ("ti", "equal"), range(2, 5), _TUNED_SETTINGS
    ),
    "joint_tight": ScalingComparison("joint, ε = 0.01", "joint", ("ti", "equal"), range(2, 5), _JOINT_SETTINGS),
    "blocks": ScalingComparison("blocks", "blocks", ("ti",), range(2, 8), {}),
    "layered_reflect": ScalingComparison(
        "layered, reflect", "layered", ("ti", "free"), range(2, 5), {"bounds": "reflect"}
    ),
    "layered_clip": ScalingComparison("layered, clip", "layered", ("ti", "free"), range(2, 7), {"bounds": "clip"}),
    "layered_defaults": ScalingComparison(
        "layered, defaults (not matched)", "layered", ("free",), range(2, 7), {}, matched=False
    ),
}
TARGET_KINDS = ("constant", "random")
MAX_TARGETS = 1_000
MAX_TRIALS = 1_000
# The limit on the entries of all the random truth tables at one N, which are in memory at once.
MAX_TABLE_ENTRIES = 1 << 22
_PHASES_BY_MACHINE: dict[str, str | float] = {"ti": "ti", "equal": 0.0, "free": "free"}


class _SampleKey(NamedTuple):
    """Identifies the trials of one `ScalingSample`."""

    comparison: str
    target_kind: str
    machine: str
    bits: int


def study_scaling(
    comparisons: str | Sequence[str] = tuple(COMPARISONS),
    bits: Iterable[int] | None = None,
    *,
    targets: int = 8,
    trials: int = 2,
    seed: int | None = None,
    store: FilePath | None = None,
    workers: int | None = None,
    progress: bool | str = False,
    **settings: Unpack[SearchOptions],
) -> ScalingStudy:
    """Measure generations and circuit evaluations against N, on the native backend with exact probabilities.

    Args:
        comparisons: Some of ``joint``, ``joint_tuned``, ``joint_tight``, ``blocks``, ``layered_reflect``,
            ``layered_clip`` and ``layered_defaults``; by default all.
        bits: The values of N, each at least 2. By default each comparison has its own short range.
        targets: The number of random truth tables at each N. The intervals come from the variance between them.
        trials: The trials on each truth table. The all-zero target has `targets` groups of this size.
        seed, store, workers, progress: As in `learn`.
        **settings: Overrides for every machine: ``agents``, ``weight``, ``crossover``, ``bounds``, ``coordinates``,
            ``tolerance`` or ``max_generations``.

    Example:
        >>> study = study_scaling("joint", range(2, 5), seed=1)
        >>> series = study.series[1]
        >>> series.target, series.machine, series.standing("evaluations", 4)
        ('constant', 'ti', 'ahead')
    """
    target_count = check_integer("targets", targets, 2, MAX_TARGETS)
    trial_count = check_integer("trials", trials, 1, MAX_TRIALS)
    selected = _configure_comparisons(comparisons, _parse_bits(bits, target_count), settings)
    execution_options = ExecutionOptions(store, workers, progress)
    # Creating a runner validates the options, before `resolve_seed` creates the store.
    execution_options.create_runner()
    seed = execution_options.resolve_seed(seed)

    trial_ranges: dict[_SampleKey, list[TrialRange]] = {}
    for (name, comparison), target_kind in product(selected.items(), TARGET_KINDS):
        for machine_name, bit_count in product(("classical", *comparison.machines), comparison.bits):
            tasks = build_scaling_tasks(seed, comparison, target_kind, machine_name, bit_count, target_count)
            trials_per_task = target_count * trial_count // len(tasks)
            key = _SampleKey(name, target_kind, machine_name, bit_count)
            trial_ranges[key] = [(task, 0, trials_per_task) for task in tasks]
    samples = _run_samples(trial_ranges, target_count, execution_options)
    first_tasks = {key: ranges[0][0] for key, ranges in trial_ranges.items()}

    series = []
    for (name, comparison), target_kind in product(selected.items(), TARGET_KINDS):
        for machine_name in ("classical", *comparison.machines):
            keys = [_SampleKey(name, target_kind, machine_name, bit_count) for bit_count in comparison.bits]
            series.append(_build_series(keys, first_tasks, samples))
    return ScalingStudy(seed, target_count, trial_count, selected, tuple(series))


def build_scaling_tasks(
    seed: int, comparison: ScalingComparison, target_kind: str, machine_name: str, bits: int, target_count: int
) -> list[Task]:
    """Return one machine's task for each truth table of `bits` bits: one if constant, `target_count` if random."""
    tables: np.ndarray
    if target_kind == "constant":
        tables = np.zeros((1, 1 << bits))
    else:
        # The seed excludes the machine and the comparison, so that they all learn the same tables.
        tables = np.random.default_rng(derive_seed(seed, "tables", bits)).integers(2, size=(target_count, 1 << bits))
    tasks = []
    for index, table in enumerate(tables):
        task_seed = derive_seed(seed, "scaling", comparison.strategy, target_kind, machine_name, bits, index)
        tasks.append(_build_task(comparison, machine_name, table, task_seed))
    return tasks


def _parse_bits(bits: Iterable[int] | None, target_count: int) -> list[int] | None:
    """Return the distinct values of `bits` in increasing order, or None if `bits` is None."""
    if bits is None:
        return None
    if not isinstance(bits, Iterable):
        raise InputError(f"bits must be several values of N, such as range(2, 7), not {bits!r:.60}")
    bit_counts = sorted({check_integer("bits", value, 2, MAX_BITS) for value in bits})
    if not bit_counts:
        raise InputError(f"bits must have at least one value of N, not {bits!r:.60}")
    entry_count = target_count << bit_counts[-1]
    if entry_count > MAX_TABLE_ENTRIES:
        raise InputError(
            f"targets={target_count} with bits={bit_counts[-1]} gives {entry_count:,} truth-table entries, "
            f"which exceeds the limit of {MAX_TABLE_ENTRIES:,}"
        )
    return bit_counts


def _configure_comparisons(
    names: str | Sequence[str], bit_counts: list[int] | None, settings: SearchOptions
) -> dict[str, ScalingComparison]:
    """Return the named comparisons, validated, with `bit_counts` and `settings` in place of their defaults."""
    names = [names] if isinstance(names, str) else names
    for setting_name in settings:
        check_choice("setting", setting_name, list(SearchOptions.__annotations__))
    comparisons = {}
    for name in names:
        name = check_choice("comparison", name, COMPARISONS)
        comparison = COMPARISONS[name]
        label = comparison.label
        if settings:
            # The default label may state a value that `settings` overrides.
            label = ", ".join([name, *(f"{setting} = {value}" for setting, value in settings.items())])
            if not comparison.matched:
                label += " (not matched)"
        comparison = comparison._replace(
            label=label, bits=bit_counts or comparison.bits, settings={**comparison.settings, **settings}
        )
        # Building the largest task validates the settings and N.
        _build_task(comparison, "classical", np.zeros(1 << max(comparison.bits)), seed=0)
        comparisons[name] = comparison
    if not comparisons:
        raise InputError(f"comparisons must name at least one of {', '.join(COMPARISONS)}, not {names!r:.60}")
    return comparisons


def _build_task(comparison: ScalingComparison, machine_name: str, table: np.ndarray, seed: int) -> Task:
    bits = table.size.bit_length() - 1
    backend = resolve_backend("native")
    options: dict[str, Any] = {"strategy": comparison.strategy, "shots": None, **comparison.settings}
    classical = Task.of(table, Machine.classical(bits), backend=backend, seed=seed, **options)
    if machine_name == "classical":
        return classical
    quantum = Task.of(table, Machine(bits, _PHASES_BY_MACHINE[machine_name]), backend=backend, seed=seed, **options)
    if not comparison.matched:
        return quantum
    # A gate with a free phase gets a larger fraction of the tolerance. Scaling the total makes the parts' equal.
    tolerance = classical.settings.tolerance * (classical.part_tolerance / quantum.part_tolerance)
    return replace(quantum, settings=replace(classical.settings, tolerance=tolerance))


def _run_samples(
    ranges_by_key: Mapping[_SampleKey, Sequence[TrialRange]], target_count: int, execution_options: ExecutionOptions
) -> dict[_SampleKey, ScalingSample]:
    """Run all the ranges with one runner, and return each key's trials in `target_count` rows."""
    # The exact fidelity, generations and evaluations of each range's trials: [3, trials].
    outcomes = {trial_range: np.empty((3, trial_range[2])) for trial_range in chain(*ranges_by_key.values())}
    with execution_options.create_runner() as runner:
        for trial_range, start, (_, trials) in runner.run_chunks(list(outcomes), Detail.TRIALS):
            assert trials is not None
            stop = start + trials.converged.size
            outcomes[trial_range][:, start:stop] = trials.true_fidelity, trials.generations, trials.evaluations

    samples = {}
    for key, trial_ranges in ranges_by_key.items():
        stacked_outcomes = np.hstack([outcomes[trial_range] for trial_range in trial_ranges])
        fidelities, generations, evaluations = stacked_outcomes.reshape(3, target_count, -1)
        # A matched quantum task has a scaled tolerance, so convergence is decided by the classical task's.
        classical_task, _, _ = ranges_by_key[key._replace(machine="classical")][0]
        converged = fidelities >= classical_task.settings.threshold
        samples[key] = ScalingSample(converged, generations.astype(np.int64), evaluations.astype(np.int64))
    return samples


def _build_series(
    keys: Sequence[_SampleKey], first_tasks: Mapping[_SampleKey, Task], samples: Mapping[_SampleKey, ScalingSample]
) -> ScalingSeries:
    """Return the series of `keys`, which differ only in their increasing `bits`."""
    last_key = keys[-1]
    tolerance = first_tasks[last_key._replace(machine="classical")].settings.tolerance
    return ScalingSeries(
        comparison=last_key.comparison,
        target=last_key.target_kind,
        machine=last_key.machine,
        settings=replace(first_tasks[last_key].settings, tolerance=tolerance),
        part_tolerances={key.bits: first_tasks[key].part_tolerance for key in keys},
        samples={key.bits: samples[key] for key in keys},
        classical={key.bits: samples[key._replace(machine="classical")] for key in keys},
    )
