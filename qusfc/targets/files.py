"""Target files: a target's text, or a table of labelled examples."""

import os
import re
from pathlib import Path

import numpy as np
lazy import pandas as pd

from qusfc.errors import InputError
from qusfc.machines.machine import MAX_BITS
from qusfc.storage.file_io import read_text
from qusfc.storage.paths import FilePath
from qusfc.targets.examples import DECIMAL_INPUT_PATTERN, scatter_labels
from qusfc.targets.expressions import parse_bit_number
from qusfc.targets.text import MAX_CHARACTERS, parse_target_text
lazy from qusfc.tables.reader import read_table

_LABEL_COLUMN_NAMES = ("y", "label", "target", "output", "f", "f(x)", "probability", "pr(1|x)")
_BINARY_SUFFIXES = (".gz", ".xlsx", ".parquet")
_FILE_SUFFIX = re.compile(r"\.([a-z]{2,4}|parquet)\Z", re.IGNORECASE)
_MAX_PATH_LENGTH = 10_000
_SNIFF_LENGTH = 10_000


def is_probable_path(text: str) -> bool:
    """Return whether `text`, which failed to parse as a target, is an existing path or has a file suffix."""
    if len(text) >= _MAX_PATH_LENGTH:
        return False
    # Unlike `Path.exists`, this accepts any text without raising.
    return os.path.exists(text) or bool(_FILE_SUFFIX.search(text))  # noqa: PTH110


def read_target_file(path: FilePath, bits: int | None) -> np.ndarray:
    """Return Pr(1|x), [entries], from a file that contains a target's text or a table of examples."""
    if Path(path).suffix.lower() not in _BINARY_SUFFIXES:
        text = read_text(path, "the target file", MAX_CHARACTERS)
        text = re.sub(r"(?m)^#.*", "", text)
        if text.lstrip().startswith("{"):
            raise InputError(f"target file {path} holds JSON: expected a truth table, an expression or examples")
        try:
            return parse_target_text(text, bits)
        except InputError as error:
            if not _is_probable_table(text):
                raise InputError(f"in {path}, {error}") from None

    frame = read_table(path)
    try:
        inputs, bits, input_columns = _extract_inputs(frame, bits)
        labels = _extract_labels(path, frame.drop(columns=input_columns))
        return scatter_labels(inputs, labels, bits, line_numbers=frame.index.to_numpy())
    except InputError as error:
        raise InputError(f"in {path}, {error}") from None


def _is_probable_table(text: str) -> bool:
    """Return whether `text` has a delimiter, and a letter other than the e of an exponent, as a header does."""
    prefix = text[:_SNIFF_LENGTH]
    return bool(re.search(r"[,;]|\S\t", prefix) and re.search("(?i)[a-df-z]", prefix))


def _check_cells(is_valid: pd.Series | np.ndarray, column: pd.Series, expected: str) -> None:
    """Raise `InputError` for the first cell of `column` that is not valid. The index holds the line numbers."""
    if np.all(is_valid):
        return
    line_number = column.index[np.argmin(is_valid)]
    actual = "an empty cell" if column.isna()[line_number] else f"{column[line_number]!s:.40}"
    raise InputError(f"line {line_number:,} has {actual} in column {column.name!r:.40}: expected {expected}")


def _extract_inputs(frame: pd.DataFrame, bits: int | None) -> tuple[np.ndarray, int | None, list[str]]:
    """Return each row's x, N if it is known, and the names of the input columns."""
    bit_columns = []
    for name in frame:
        bit_number = parse_bit_number(name)
        if bit_number is not None:
            bit_columns.append((bit_number, name))
    bit_columns.sort()
    x_columns = [name for name in frame if name.lower() == "x"]

    if len(x_columns) == 1 and not bit_columns:
        inputs, bits = _parse_x_column(frame[x_columns[0]], bits)
        return inputs, bits, x_columns

    bit_numbers = [bit_number for bit_number, _ in bit_columns]
    if x_columns or not bit_numbers or bit_numbers != list(range(1, len(bit_numbers) + 1)):
        raise InputError(
            f"target requires either the columns x1 to xN, each once, or one column x: got {list(frame)!s:.200}"
        )
    inputs = np.zeros(len(frame), dtype=np.int64)
    for bit_number, name in bit_columns:
        _check_cells(frame[name].isin([0, 1, "0", "1"]), frame[name], "0 or 1")
        inputs |= frame[name].to_numpy(dtype=np.int64) << (bit_number - 1)
    return inputs, len(bit_columns), [name for _, name in bit_columns]


def _parse_x_column(column: pd.Series, bits: int | None) -> tuple[np.ndarray, int | None]:
    """Return each row's x, and N if it is known, from a column of decimal integers or of bit strings."""
    _check_cells(column.notna(), column, "an input")
    cells = column.astype(str).str.removesuffix(".0")
    lengths = cells.str.len()
    max_length = int(lengths.max())
    if max_length > 1 and cells.str.fullmatch("[01]+").all():
        # A spreadsheet drops leading zeros, and then 10 may be two or ten.
        is_binary = lengths.min() == max_length and (max_length == bits or cells.str.startswith("0").any())
        if not is_binary:
            raise InputError(
                f"column 'x' is ambiguous, since {cells[lengths.idxmax()]:.40} may be binary or decimal: "
                "write all N bits in every row and set bits, or use the columns x1 to xN"
            )
        if max_length > MAX_BITS:
            raise InputError(f"column 'x' has {max_length:,} bits, above the limit of {MAX_BITS}")
        return np.array([int(cell, 2) for cell in cells]), max_length
    is_decimal = cells.str.fullmatch(DECIMAL_INPUT_PATTERN)
    _check_cells(is_decimal, column, "a non-negative integer, or a bit string in every row")
    return cells.to_numpy(dtype=np.int64), bits


def _find_label_column(column_names: list[str]) -> str:
    """Return the only name in `column_names`, or else the only conventional name of a label column."""
    candidates = column_names
    if len(column_names) > 1:
        candidates = [name for name in column_names if name.lower() in _LABEL_COLUMN_NAMES]
    # `qusfc evaluate` prints both.
    if candidates == ["Pr(1|x)", "label"]:
        return "label"
    if len(candidates) != 1:
        raise InputError(f"target requires one column of labels, named y or label: got {column_names!s:.200}")
    return candidates[0]


def _extract_labels(path: FilePath, non_inputs: pd.DataFrame) -> np.ndarray:
    """Return each row's label from the non-input columns of the file at `path`, with NaN for an empty cell or ?."""
    name = _find_label_column(list(non_inputs))
    column = non_inputs[name]
    expected = "0, 1, a probability or ?"
    if column.dtype.kind not in "if":
        _check_cells(column.isna() | column.str.fullmatch("(?i)[01]|yes|no|true|false"), column, expected)
        column = read_table(path, kinds={name: "number"}, others=False)[name]
    if column.isna().any():
        # The reader also treats text such as NaN as a missing value, which is an error in a target.
        raw_column = read_table(path, kinds={name: "written"}, others=False)[name]
        _check_cells(column.notna() | raw_column.isna(), raw_column, expected)
    _check_cells(column.isna() | column.between(0, 1), column, expected)
    return column.to_numpy(dtype=float)
