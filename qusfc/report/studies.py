"""Presents the results of `sweep` and `learn`, and the contents of a store, in the terminal and as files."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
lazy from xarray import Dataset

from qusfc.errors import InputError
from qusfc.learning.result import Result
from qusfc.learning.settings import SETTINGS_SCHEMA, Settings
from qusfc.noise.resolution import decode_noise
from qusfc.storage.file_io import write_text
from qusfc.storage.paths import FilePath
from qusfc.studies.stored import StoredRun
from qusfc.studies.sweep import format_axis_label
from qusfc.tables.plurals import format_quantity
from qusfc.tables.writers import format_csv, format_text_table
lazy from qusfc.plots import figure_learning, figure_sweep
lazy from qusfc.plots.saving import save_figure
lazy from qusfc.studies.dataset import CellRecord, to_csv, to_records, to_rows

TABLE_SUFFIXES = (".csv", ".json")
PLOT_SUFFIXES = (".png", ".pdf", ".svg")
# A table of more cells shows only its first and last rows.
MAX_TABLE_ROWS = 50
_ROWS_AT_EACH_END = 10
_MAX_LISTED_POLICIES = 4


def describe_runs(runs: Sequence[StoredRun]) -> str:
    """Return a text table of the runs that `stored` lists."""
    if not runs:
        return "The store contains no runs."
    rows = [("run", "kind", "varies", "seed", "trials saved", "requested", "settings")]
    for run in runs:
        axes = " × ".join(f"{name} ({len(labels)})" for name, labels in run["axes"].items())
        requested = f"±{run['precision']:g}" if run["precision"] else f"{run['trials_asked']:,}"
        rows.append(
            (
                str(run["number"]),
                run["kind"],
                axes,
                str(run["settings"].get("seed", "varied")),
                f"{run['trials_saved']:,}",
                requested,
                _format_settings(run["settings"]),
            )
        )
    return format_text_table(rows, alignments="<<<>>>")


def describe_study(study: Result | Dataset) -> str:
    """Return the terminal report of a result. That of a sweep lists its cells, truncated if many, and its totals."""
    if isinstance(study, Result):
        return str(study)
    cells = to_records(study)
    axis_names = [str(name) for name in study.coords]
    rows = []
    for cell, flat_row in zip(cells, to_rows(study), strict=True):
        labels = [format_axis_label(flat_row[name]) for name in axis_names]
        rows.append(labels + _format_statistics(cell))
    omitted_count = len(rows) - 2 * _ROWS_AT_EACH_END if len(rows) > MAX_TABLE_ROWS else 0
    del rows[_ROWS_AT_EACH_END : _ROWS_AT_EACH_END + omitted_count]

    header = [*axis_names, "n_c", "95% interval", "trials", "failed"]
    lines = format_text_table([header, *rows], alignments="<" * len(axis_names) + ">>>>").split("\n")
    if omitted_count:
        lines.insert(1 + _ROWS_AT_EACH_END, f"… {omitted_count:,} more cells: --out FILE.csv or --json lists them all")
    return "\n".join([*lines, "", format_text_table(_list_totals(study, cells))])


def serialize_study(study: Result | Dataset) -> dict[str, Any] | list[CellRecord]:
    """Return a result as one JSON object, or a sweep as a list with one for each cell."""
    if isinstance(study, Result):
        return study.to_dict()
    return to_records(study)


def get_output_suffix(path: Path) -> str:
    """Return the suffix of `path` in lower case, or raise `InputError` if `write_study` does not support it."""
    suffix = path.suffix.lower()
    supported_suffixes = TABLE_SUFFIXES + PLOT_SUFFIXES
    if suffix not in supported_suffixes:
        raise InputError(f"the output path {path} must end in {', '.join(supported_suffixes)}")
    return suffix


def write_study(study: Result | Dataset, path: FilePath) -> None:
    """Write a table or a plot, selected by the suffix of `path`. A `Result` gives a row for each trial, or P(n)."""
    path = Path(path)
    suffix = get_output_suffix(path)
    if suffix in PLOT_SUFFIXES:
        figure = figure_learning(study.tally) if isinstance(study, Result) else figure_sweep(study)
        save_figure(figure, path)
    elif suffix == ".json":
        write_text(path, json.dumps(serialize_study(study), indent=2) + "\n")
    elif isinstance(study, Result):
        write_text(path, _format_trials_csv(study))
    else:
        to_csv(study, path)


def _format_settings(settings: Mapping[str, Any]) -> str:
    """Return the settings that differ from their defaults. The seed and the bit count are shown elsewhere."""
    defaults = SETTINGS_SCHEMA.to_record(Settings()) | {"dephasing": 0, "noise": None}
    parts = []
    for name, value in settings.items():
        if name in ("bits", "seed") or (name in defaults and value == defaults[name]):
            continue
        if name == "shots" and value is None:
            text = "exact"
        elif name == "noise":
            text = f"({decode_noise(value)})"
        else:
            text = format_axis_label(value)
        parts.append(f"{name} {text}")
    return ", ".join(parts)


def _get_cell_status(cell: CellRecord) -> str:
    """Return why a cell's n_c is missing or imprecise, or an empty string."""
    if not cell["reachable"]:
        return "unreachable"
    if not cell["trials"]:
        return "not run yet"
    if not cell["converged"]:
        return "none converged"
    return "" if cell.get("precise", True) else "imprecise"


def _format_statistics(cell: CellRecord) -> list[str]:
    mean = "–" if cell["mean_generations"] is None else f"{cell['mean_generations']:.2f}"
    interval = "{:.2f} to {:.2f}".format(*cell["interval_95"]) if cell["interval_95"] else "–"
    return [mean, interval, f"{cell['trials']:,}", f"{cell['failures']:,}", _get_cell_status(cell)]


def _format_policies(cells: Sequence[CellRecord]) -> str:
    """Return the distinct shot policies of `cells`, or the first and the last if there are many."""
    pairs = dict.fromkeys((cell["settings"]["shots"], cell["settings"]["tolerance"]) for cell in cells)
    policies = list(dict.fromkeys(Settings(shots=shots, tolerance=tolerance).policy for shots, tolerance in pairs))
    if len(policies) > _MAX_LISTED_POLICIES:
        policies = [policies[0], "…", policies[-1]]
    return "; ".join(policies)


def _list_totals(study: Dataset, cells: Sequence[CellRecord]) -> list[tuple[str, str]]:
    """Return the labelled lines below the table. They include the cells that it omits."""
    settings = json.loads(study.attrs["settings"])
    status_counts = Counter(_get_cell_status(cell) for cell in cells)
    cell_counts = [f"{len(cells):,}"]
    cell_counts += [f"{count:,} {status}" for status, count in status_counts.items() if status]

    trial_counts = [f"{int(study.trials.sum()):,}"]
    failure_count = int(study.failures.sum())
    if failure_count:
        trial_counts.append(f"{failure_count:,} failed (excluded from n_c)")
    false_accept_count = int(study.false_accepts.sum())
    if false_accept_count:
        trial_counts.append(f"{format_quantity(false_accept_count, 'false accept')} (exact F < 1 − tolerance)")

    totals = [("settings", _format_settings(settings)), ("policy", _format_policies(cells))]
    if "precision" in study.attrs:
        totals.append(("precision", f"±{study.attrs['precision']:g} at 95%"))
    totals.append(("cells", "; ".join(cell_counts)))
    totals.append(("trials", "; ".join(trial_counts)))
    totals.append(("seed", str(settings.get("seed", "varied"))))
    return totals


def _format_trials_csv(result: Result) -> str:
    """Return CSV text with a row for each trial, and numbered columns for the values of each gate."""
    columns = {
        "trial": np.arange(result.converged.size),
        "converged": result.converged,
        "generations": result.generations,
        **{f"preferences_{gate}": values for gate, values in enumerate(result.preferences.T)},
        **{f"phases_{gate}": values for gate, values in enumerate(result.phases.T)},
        "fidelity": result.fidelity,
        "fidelity_interval_low": result.fidelity_interval[:, 0],
        "fidelity_interval_high": result.fidelity_interval[:, 1],
        "true_fidelity": result.true_fidelity,
        "evaluations": result.evaluations,
        "shots": result.shots,
        "steps": result.steps,
    }
    if result.qpu_seconds is not None:
        columns["qpu_seconds"] = result.qpu_seconds
    return format_csv(columns, zip(*columns.values(), strict=True))
