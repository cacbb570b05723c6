"""Converts a sweep's statistics to an xarray Dataset, and that Dataset to records, JSON and CSV."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from xarray import Dataset

from qusfc.errors import InputError
from qusfc.learning.statistics import Tally
from qusfc.storage.file_io import write_text
from qusfc.storage.paths import FilePath
from qusfc.studies.selection import SweepDataset
from qusfc.tables.writers import format_csv

FORMAT_VERSION = 1
_INTEGER_VARIABLES = ("trials", "converged", "failures", "evaluations", "total_shots", "jobs", "false_accepts")

# One cell's statistics, under the keys of `Result.to_dict`, with "reachable", "settings" and "format".
type CellRecord = dict[str, Any]


def to_dataset(description: Mapping[str, Any], tallies: Sequence[Tally]) -> Dataset:
    """Return one variable for each statistic, over the sweep's axes. A statistic that is undefined is NaN.

    Args:
        description: The sweep as a store records it, with its axes, settings, reachable cells, precision and versions.
        tallies: One for each cell, with the last axis varying fastest.
    """
    intervals_95 = [tally.mean_generations(0.95) for tally in tallies]
    intervals_99 = [tally.mean_generations(0.99) for tally in tallies]
    columns: dict[str, ArrayLike] = {
        "mean_generations": [interval.value for interval in intervals_95],
        "low_95": [interval.low for interval in intervals_95],
        "high_95": [interval.high for interval in intervals_95],
        "low_99": [interval.low for interval in intervals_99],
        "high_99": [interval.high for interval in intervals_99],
        "deviation": [tally.moments()[1] for tally in tallies],
        "trials": [tally.trials for tally in tallies],
        "converged": [tally.converged for tally in tallies],
        "failures": [tally.failures for tally in tallies],
        "evaluations": [tally.evaluations for tally in tallies],
        # The shot count of a long sweep can overflow a 64-bit integer.
        "total_shots": np.array([tally.total_shots for tally in tallies], dtype=float),
        "jobs": [tally.jobs for tally in tallies],
        "false_accepts": np.array([tally.false_accepts for tally in tallies], dtype=float),
        "qpu_seconds": np.array([tally.qpu_seconds for tally in tallies], dtype=float),
        "reachable": description["reachable"],
    }
    attributes = {
        "format": FORMAT_VERSION,
        "settings": json.dumps(description["settings"]),
        "versions": json.dumps(description["versions"]),
    }
    precision = description["precision"]
    if precision:
        columns["precise"] = [interval.high - interval.value <= precision for interval in intervals_95]
        attributes["precision"] = precision
    axes = description["axes"]
    shape = [len(labels) for labels in axes.values()]
    variables = {name: (list(axes), np.reshape(values, shape)) for name, values in columns.items()}
    return SweepDataset(variables, axes, attributes)


def to_rows(study: Dataset) -> list[dict[str, Any]]:
    """Return a flat row for each cell of a sweep, or of a selection from one, with None for NaN."""
    if not isinstance(study, Dataset):
        raise InputError(
            f"study must be the Dataset that sweep returns, not a {type(study).__name__}: for a Result, use to_dict()"
        )
    scalar_axes = [name for name in study.coords if name not in study.dims]
    rows = study.expand_dims(scalar_axes).to_dataframe().reset_index().to_dict("records")
    for row in rows:
        for name, value in row.items():
            if isinstance(value, float) and math.isnan(value):
                row[name] = None
            elif name in _INTEGER_VARIABLES:
                row[name] = int(value)
    return rows


def to_records(study: Dataset) -> list[CellRecord]:
    """Return each cell's statistics, under the keys of `Result.to_dict`, with its settings."""
    records = []
    for row in to_rows(study):
        cell_settings = {name: _parse_axis_label(name, row.pop(name)) for name in map(str, study.coords)}
        for percent in (95, 99):
            bounds = [row.pop(f"low_{percent}"), row.pop(f"high_{percent}")]
            row[f"interval_{percent}"] = None if None in bounds else bounds
        settings = json.loads(study.attrs["settings"]) | cell_settings
        records.append(row | {"settings": settings, "format": FORMAT_VERSION})
    return records


def to_json(study: Dataset, path: FilePath) -> None:
    """Write a sweep as a JSON list, with each cell's statistics and settings."""
    write_text(path, json.dumps(to_records(study), indent=2) + "\n")


def to_csv(study: Dataset, path: FilePath) -> None:
    """Write a sweep with a row for each cell. Text is quoted, so that a target such as 00 is not read as a number."""
    rows = to_rows(study)
    header = list(rows[0]) if rows else []
    write_text(path, format_csv(header, (row.values() for row in rows), quoting="nonnumeric"))


def _parse_axis_label(name: str, label: object) -> object:
    """Return the value of the setting `name` for `label`. An axis with any text label stores its numbers as text."""
    if label in ("exact", "none"):
        return None
    if isinstance(label, str) and name != "target":
        with suppress(ValueError):
            return int(float(label)) if name == "shots" else float(label)
    return label
