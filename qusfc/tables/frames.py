"""Parse validated rows of delimited text into a DataFrame of typed columns."""

import io
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from qusfc.errors import InputError
from qusfc.tables.cells import EMPTY_CELLS, Column, detect_decimal_marks
from qusfc.tables.rows import Layout


def build_frame(
    content: bytes, line_numbers: np.ndarray, layout: Layout, names: Mapping[int, str], kinds: Mapping[str, str]
) -> pd.DataFrame:
    """Return the table of `read_table`, with its notes in ``attrs["notes"]``.

    Args:
        content: The data rows, as UTF-8.
        line_numbers: Each row's line in the file, [rows].
        names: The name of each column to read, by column index.
        kinds: The declared kinds of columns, by name.
    """
    numeric_candidates = [index for index, name in names.items() if kinds.get(name) in (None, "number")]
    sample_marks = {
        index: detect_decimal_marks(row[index] for row in layout.sample if index < len(row))
        for index in numeric_candidates
    }
    raw_frame, float_indices = _parse_content(content, layout, list(names), sample_marks)
    if len(raw_frame) != len(line_numbers):
        raise InputError(f"the quotes are unbalanced: expected {len(line_numbers):,} rows, parsed {len(raw_frame):,}")
    text_indices = sorted(names.keys() - set(float_indices))
    columns = {index: Column(names[index], raw_frame[index], line_numbers) for index in text_indices}

    decimal_marks: set[str] = set()
    for index in numeric_candidates:
        decimal_marks |= sample_marks[index]
        if index in columns:
            decimal_marks |= detect_decimal_marks(columns[index].distinct_cells)
    if not decimal_marks and layout.separator in ", ":
        decimal_marks = {"."}

    notes: list[str] = []
    values = {}
    for index, name in sorted(names.items()):
        if name and index in columns:
            values[name] = columns[index].parse_values(kinds.get(name), decimal_marks, notes)
        elif name:
            values[name] = raw_frame[index].to_numpy()
        elif index not in columns or columns[index].present_cells:
            if index > 0:
                raise InputError(f"column {index + 1} has values and no name")
            notes.append("the first column has no name, so it is dropped as a row index")
    frame = pd.DataFrame(values, index=pd.Index(line_numbers, name="line"), copy=False)
    frame.attrs["notes"] = notes
    return frame


def _parse_content(
    content: bytes, layout: Layout, column_indices: list[int], sample_marks: Mapping[int, set[str]]
) -> tuple[pd.DataFrame, list[int]]:
    """Return the columns as strings or floats, and the indices of the float columns.

    As a fast path, pandas parses the columns whose first rows are decimals. If one of them has any other cell, every
    column is returned as strings. `sample_marks` holds the decimal marks in those rows, by column index.
    """
    decimal_mark = "," if {","} in sample_marks.values() and layout.separator != "," else "."

    def read_columns(float_indices: list[int]) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(content),
            sep=layout.separator,
            names=range(len(layout.names)),
            usecols=column_indices,
            index_col=False,
            skipinitialspace=True,
            dtype=dict.fromkeys(column_indices, object) | dict.fromkeys(float_indices, float),
            decimal=decimal_mark,
            keep_default_na=False,
            na_values={index: [*EMPTY_CELLS, "NA", "N/A", "NaN", "nan"] for index in float_indices},
        )

    float_indices = [index for index, marks in sample_marks.items() if marks == {decimal_mark}]
    with suppress(ValueError):
        raw_frame = read_columns(float_indices)
        if not any(np.isinf(raw_frame[index]).any() for index in float_indices):
            return raw_frame, float_indices
    return read_columns([]), []
