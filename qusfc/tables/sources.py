"""Read a text, gzip, Excel or Parquet file as lines of delimited text, within the size limits."""

import gzip
import io
import zipfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd
lazy import pyarrow
lazy from pyarrow.parquet import read_metadata

from qusfc.errors import InputError

MAX_BYTES = 1 << 28
MAX_ROWS = 5_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 60_000_000

ENCODING_ERROR = "the file is not UTF-8 text. Save it as CSV in UTF-8, or as .xlsx or .parquet"


class Source(NamedTuple):
    """A file's lines. `separator` is None if it has to be detected."""

    lines: list[str]
    has_quotes: bool
    separator: str | None


def read_source(path: Path) -> Source:
    """Read `path` in the format that its suffix names. Every format becomes text, so one parser types all cells."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return _split_lines(_convert_workbook(path).encode(), ",")
    if suffix == ".parquet":
        return _split_lines(_convert_parquet(path).encode(), ",")
    with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
        if file.seekable():
            # Seeking in a compressed file decompresses it in chunks, and keeps none of them.
            _check_byte_count(file.seek(MAX_BYTES) + len(file.read(1)))
            file.seek(0)
        content = file.read(MAX_BYTES + 1)
    return _split_lines(content, None)


def check_shape(row_count: int, column_count: int) -> None:
    """Raise `InputError` if a table of this shape exceeds a size limit."""
    if row_count > MAX_ROWS or column_count > MAX_COLUMNS or row_count * column_count > MAX_CELLS:
        raise InputError(
            f"the table's {row_count:,} rows of {column_count:,} columns exceed the limit of "
            f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells"
        )


def _check_byte_count(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise InputError(f"the uncompressed size exceeds the limit of {MAX_BYTES:,} bytes")


def _split_lines(content: bytes, separator: str | None) -> Source:
    _check_byte_count(len(content))
    line_count = max(content.count(b"\n"), content.count(b"\r"))
    if line_count > MAX_ROWS:
        raise InputError(f"the file's {line_count:,} lines exceed the limit of {MAX_ROWS:,}")
    if b"\0" in content:
        raise InputError(ENCODING_ERROR)
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").readlines()
    max_length = max(map(len, lines), default=0)
    if max_length > 100 * MAX_COLUMNS:
        raise InputError(f"a line of {max_length:,} characters exceeds the limit of {100 * MAX_COLUMNS:,}")
    return Source(lines, b'"' in content, separator)


def _convert_workbook(path: Path) -> str:
    """Return the workbook's only non-empty sheet as CSV."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_byte_count(sum(member.file_size for member in archive.infolist()))
        with pd.ExcelFile(path, engine="openpyxl") as workbook:
            for sheet in workbook.book.worksheets:
                check_shape(sheet.max_row or 0, sheet.max_column or 0)
            sheets = pd.read_excel(workbook, sheet_name=None, header=None, dtype=object, na_filter=False)
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise InputError(f"the file is not a valid .xlsx workbook: {error}") from None
    names = [name for name, sheet in sheets.items() if not sheet.empty]
    if len(names) != 1:
        raise InputError(f"expected one sheet with data, found {names}: save the table in a workbook of its own")
    # With na_filter=False, only error cells such as #DIV/0! are NaN. They must not be read as missing values.
    return sheets[names[0]].to_csv(header=False, index=False, na_rep="#ERROR")


def _convert_parquet(path: Path) -> str:
    """Return the table as CSV. A named index becomes a column."""
    try:
        metadata = read_metadata(path)
        check_shape(metadata.num_rows, metadata.num_columns)
        _check_byte_count(sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)))
        frame = pd.read_parquet(path, dtype_backend="numpy_nullable")
    except pyarrow.ArrowException as error:
        raise InputError(f"the file is not a valid .parquet table: {error}") from None
    return frame.to_csv(index=any(frame.index.names))
