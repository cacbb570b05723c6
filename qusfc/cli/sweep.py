"""The `qusfc sweep` and `qusfc show` commands."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
lazy from xarray import Dataset

from qusfc.cli.dry_run import print_cost, reject_dry_run_options
from qusfc.cli.learning_options import LearningOptions
from qusfc.cli.option_groups import add_option_group
from qusfc.cli.options import DryRunOption, JsonOption
from qusfc.cli.sweep_axes import parse_axes
from qusfc.storage.output_checks import check_output_path
lazy import qusfc
lazy from qusfc.learning.result import Result
lazy from qusfc.plots.sweeps import check_panel_count
lazy from qusfc.report.studies import (
    PLOT_SUFFIXES,
    describe_runs,
    describe_study,
    get_output_suffix,
    serialize_study,
    write_study,
)
lazy from qusfc.studies.sweep import check_fixed_options

OutputPathsOption = Annotated[
    list[Path] | None, Option("--out", help="Write a table (.csv, .json) or a plot (.png, .pdf, .svg). Repeatable.")
]


@add_option_group(LearningOptions)
def run_sweep(
    options: LearningOptions,
    vary: Annotated[
        list[str] | None,
        Option(help="NAME=FIRST:LAST:STEPS, or NAME=A,B,C (A;B if the values contain commas). Repeatable."),
    ] = None,
    precision: Annotated[
        float | None,
        Option(help="Add trials until the 95% interval of n_c has at most this half-width. --trials is the limit."),
    ] = None,
    output_paths: OutputPathsOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Learn over a grid of settings."""
    axes = parse_axes(vary or [])
    with options.open_arguments() as arguments:
        check_fixed_options(arguments, axes)
        arguments |= {"vary": axes, "precision": precision}
        if dry_run:
            reject_dry_run_options(out=output_paths)
            print_cost(qusfc.sweep, arguments, as_json=as_json, is_learning=True)
            return
        inputs = {
            "store": options.store,
            "target": axes.get("target", options.target),
            "noise": axes.get("noise", options.noise),
        }
        _check_output_paths(output_paths or [], inputs, [len(values) for values in axes.values()])
        _write_outputs(qusfc.sweep(**arguments), output_paths or [], as_json)


def run_show(
    store: Annotated[Path, Argument(help="An SQLite file from --store.")],
    run: Annotated[int | None, Argument(help="A run's number. If omitted, the runs are listed.")] = None,
    output_paths: OutputPathsOption = None,
    as_json: JsonOption = False,
) -> None:
    """List, print, export or plot the runs in a store, without running trials."""
    _check_output_paths(output_paths or [], {"store": store})
    if run is None and not output_paths:
        runs = qusfc.stored(store)
        print(json.dumps(runs, indent=2) if as_json else describe_runs(runs))
    else:
        _write_outputs(qusfc.load(store, run), output_paths or [], as_json)


def _check_output_paths(paths: Sequence[Path], inputs: Mapping[str, Any], axis_lengths: Sequence[int] = ()) -> None:
    """Reject, before any work, a path that could not be written or that would overwrite one of `inputs`."""
    for path in paths:
        if get_output_suffix(path) in PLOT_SUFFIXES:
            check_panel_count(axis_lengths)
    for path in paths:
        check_output_path(path, "--out", inputs=inputs)


def _write_outputs(study: Result | Dataset, paths: Sequence[Path], as_json: bool) -> None:
    # The files are written even if standard output fails, and vice versa, so that the result is not lost.
    try:
        print(json.dumps(serialize_study(study), indent=2) if as_json else describe_study(study))
    finally:
        for path in paths:
            write_study(study, path)
