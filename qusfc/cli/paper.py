"""The `qusfc paper` command."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from qusfc.cli.dry_run import print_cost, reject_dry_run_options
from qusfc.cli.options import (
    DEFAULT_OUTPUT_DIRECTORY,
    BudgetOption,
    DryRunOption,
    InstanceOption,
    StoreOption,
    StoreSeedOption,
)
from qusfc.errors import InputError
from qusfc.validation import check_integer
lazy from qusfc.backends.contract import Backend
lazy from qusfc.backends.registry import resolve_backend
lazy from qusfc.learning.shots import parse_shots
lazy from qusfc.numerics.streams import choose_seed
lazy from qusfc.report import describe_results, write_figure_4, write_report
lazy from qusfc.report.figure_4 import describe_figure_4
lazy from qusfc.report.replacement import ReportScope, check_report_directory
lazy from qusfc.runner.options import ExecutionOptions
lazy from qusfc.studies.claims import judge
lazy from qusfc.studies.figure_4 import (
    MACHINES,
    SIMULATION_TRIALS,
    check_comparison,
    compare_machines,
    needs_simulation,
    run_figure_4,
    select_machines,
)
lazy from qusfc.studies.learn import MAX_TRIALS
lazy from qusfc.studies.paper import reproduce
lazy from qusfc.studies.paper_results import FULL_CONFIG, QUICK_CONFIG, ReproductionConfig
lazy from qusfc.tables.writers import format_text_table

# The default of --shots for a value of --backend. Simulating each of the paper's shots would take hours.
_DEFAULT_SHOTS = {"aer-shots": "adaptive"}


def run_paper(
    output_directory: Annotated[
        Path | None,
        Option("--out", help="The directory for the figures, their data and the report.  [default: results]"),
    ] = None,
    seed: StoreSeedOption = None,
    quick: Annotated[bool, Option("--quick", help="Use few trials and a coarse grid.")] = False,
    trials: Annotated[int | None, Option(help="The trials per machine in Fig. 4's experiment.  [default: 200]")] = None,
    backend: Annotated[
        str | None, Option(help="Run only Fig. 4, on ibm_NAME, fake_NAME, aer, aer-shots or native.")
    ] = None,
    machines: Annotated[
        str | None, Option(help="With --backend: a subset of classical,delta_0,delta_half_pi,delta_ti.")
    ] = None,
    shots: Annotated[
        str | None,
        Option(help="With --backend: an integer, exact or adaptive.  [default: adaptive; 100000 on aer and native]"),
    ] = None,
    budget: BudgetOption = None,
    instance: InstanceOption = None,
    dry_run: DryRunOption = False,
    store: StoreOption = None,
    workers: Annotated[int | None, Option(help="The number of worker processes, on a simulator.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print summary.json instead of the table.")] = False,
) -> None:
    """Reproduce the paper's figures and test its claims, or run its comparison on a device."""
    # The seed is validated first, so that an invalid one leaves no empty output directory.
    choose_seed(seed)
    config = QUICK_CONFIG if quick else FULL_CONFIG
    if trials is not None:
        config = replace(config, experiment_trials=check_integer("trials", trials, 1, MAX_TRIALS))
    execution = ExecutionOptions(store, workers, progress=True)
    directory = output_directory or DEFAULT_OUTPUT_DIRECTORY

    if backend is None:
        _reject_figure_4_options(
            machines=machines, shots=shots, budget=budget, instance=instance, dry_run=dry_run or None
        )
        report_path, description = _write_full_report(seed, config, directory, execution)
    else:
        resolved_backend = resolve_backend(backend, budget=budget, instance=instance)
        if shots is None:
            shots = _DEFAULT_SHOTS.get(backend.lower())
        arguments = _build_comparison_arguments(resolved_backend, config, machines, shots)
        # Apart from the trials, --quick reduces only the native simulation that accompanies another backend's run.
        if quick and trials is not None and (dry_run or not needs_simulation(resolved_backend)):
            raise InputError("--quick has no effect if --trials is used with --dry-run or --backend native: remove it")
        if dry_run:
            reject_dry_run_options(out=output_directory, store=store, instance=instance)
            execution.create_runner(resolved_backend)  # validates --workers
            print_cost(compare_machines, arguments | {"seed": seed}, as_json=as_json, is_learning=True)
            return
        report_path, description = _write_figure_4_report(seed, config, arguments, directory, execution)

    if as_json:
        print(report_path.with_name("summary.json").read_text(encoding="utf-8").rstrip())
    else:
        print(description)
        print(format_text_table([("report", report_path)], widths=[12]))


def _reject_figure_4_options(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} requires --backend, such as --backend fake_fez")


def _build_comparison_arguments(
    backend: Backend, config: ReproductionConfig, machine_names: str | None, shots: str | None
) -> dict[str, Any]:
    """Return the keyword arguments that `check_comparison`, `compare_machines` and `run_figure_4` share."""
    arguments: dict[str, Any] = {"backend": backend, "trials": config.experiment_trials, "machines": MACHINES}
    if machine_names is not None:
        arguments["machines"] = select_machines(machine_names.replace(",", " ").split())
    if shots is not None:
        arguments["shots"] = parse_shots(shots)
    return arguments


def _write_full_report(
    seed: int | None, config: ReproductionConfig, output_directory: Path, execution: ExecutionOptions
) -> tuple[Path, str]:
    """Reproduce the whole paper. Returns the path of the HTML report, and a text summary."""
    execution.create_runner()  # validates --store and --workers
    _check_report_output(output_directory, ReportScope.from_config(config), execution)
    results = reproduce(seed, config, **execution._asdict())
    claims = judge(results)
    return write_report(results, claims, output_directory, progress=True), describe_results(results, claims)


def _write_figure_4_report(
    seed: int | None,
    config: ReproductionConfig,
    arguments: dict[str, Any],
    output_directory: Path,
    execution: ExecutionOptions,
) -> tuple[Path, str]:
    """Run Fig. 4 on one backend. Returns the path of the HTML report, and a text summary."""
    check_comparison(**arguments, execution_options=execution)
    backend: Backend = arguments["backend"]
    execution = execution._replace(store=execution.store or backend.store)
    hardware_seed = execution.resolve_seed(seed) if backend.is_real else None
    trial_counts = dict.fromkeys(arguments["machines"], config.experiment_trials)
    _check_report_output(output_directory, ReportScope(backend.name, trial_counts, hardware_seed), execution)
    simulation_trials = min(config.simulation_trials, SIMULATION_TRIALS)
    results = run_figure_4(seed, **arguments, simulation_trials=simulation_trials, **execution._asdict())
    return write_figure_4(results, output_directory), describe_figure_4(results)


def _check_report_output(output_directory: Path, scope: ReportScope, execution: ExecutionOptions) -> None:
    """Raise, before the run, any error that would prevent writing its report."""
    # The import fails if matplotlib has neither a writable cache directory nor a temporary one.
    import_module("matplotlib.font_manager")
    check_report_directory(output_directory, scope, execution.store)
