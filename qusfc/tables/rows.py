"""Split lines into records, and reject those that pandas would pad, truncate or merge without an error."""

import csv
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from qusfc.errors import InputError

NO_HEADER_HINT = "pass --no-header to fit, predict or compare, which names the columns 1, 2, ..."
# A concatenated file can have a byte order mark before each header, which also stops its first cell being unquoted.
_PADDING = ' \t\r\n"\ufeff'


class Record(NamedTuple):
    """The cells of one row, which spans ``lines[start:stop]``."""

    start: int
    stop: int
    cells: list[str]


class Layout(NamedTuple):
    """A table's structure. `start` is the index of the first data line, and `sample` holds the first data rows."""

    separator: str
    names: list[str]
    has_header: bool
    start: int
    sample: list[list[str]]


class Rows(NamedTuple):
    """Each row's text and line number, and for each skipped row, the index of the row that follows it."""

    texts: list[str]
    line_numbers: list[int]
    skipped_indices: list[int]


def normalise_name(name: str) -> str:
    """Return `name` case-folded, with each run of whitespace collapsed to one space."""
    return " ".join(name.casefold().split())


def count_cells(cells: list[str]) -> int:
    """Return the number of cells, excluding trailing empty ones."""
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1].strip()), 0)


def parse_records(lines: list[str], separator: str, start: int) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the fields of a `Record` for each row of ``lines[start:]``."""
    reader = csv.reader(islice(lines, start, None), delimiter=separator, skipinitialspace=True)
    first = start
    try:
        for cells in reader:
            yield first, start + reader.line_num, cells
            first = start + reader.line_num
    except csv.Error:
        raise InputError(f"line {first + 1:,} has an unclosed quote, or a cell that is too long") from None


def check_quotes(lines: list[str], start: int, stop: int, layout: Layout) -> None:
    """Reject the record ``lines[start:stop]`` if it spans several lines of which two are complete rows."""
    if sum(line.count(layout.separator) >= len(layout.names) - 1 for line in lines[start:stop]) > 1:
        raise InputError(
            f"a quote on line {start + 1:,} joins lines {start + 1:,} to {stop:,} into one row: "
            "delete the stray quote, or the line breaks inside the quoted cell"
        )


def read_rows(lines: list[str], layout: Layout, has_quotes: bool, keep_blank_rows: bool) -> Rows:
    """Validate and return the data rows. A blank row has separators or quotes only; an empty line is always skipped."""
    separator = layout.separator
    width = len(layout.names)
    # In a table of one column, "" is how a missing value is written.
    blank_characters = separator + " \t\r\n\xa0" + ('"' if width > 1 else "")
    header_names = {name.casefold() for name in layout.names} if layout.has_header and width > 1 else set()
    rows = Rows([], [], [])

    def add_blank_row(text: str, index: int) -> None:
        if keep_blank_rows and (text.strip() or (separator == "\t" and separator in text)):
            rows.texts.append(separator.join(['""'] * width) + "\n")
            rows.line_numbers.append(index + 1)
        else:
            rows.skipped_indices.append(len(rows.texts))

    # The csv module also merges runs of spaces.
    if has_quotes or separator == " ":
        for start, stop, cells in parse_records(lines, separator, layout.start):
            text = "".join(lines[start:stop])
            if not text.strip(blank_characters):
                add_blank_row(text, start)
                continue
            if stop > start + 1:
                check_quotes(lines, start, stop, layout)
            if len(cells) != width or cells[0].strip(_PADDING).casefold() in header_names:
                _check_cells(cells, start, layout)
            rows.texts.append(text)
            rows.line_numbers.append(start + 1)
    else:
        for index, text in enumerate(islice(lines, layout.start, None), layout.start):
            if not text.strip(blank_characters):
                add_blank_row(text, index)
                continue
            first_cell = text.partition(separator)[0]
            if text.count(separator) != width - 1 or first_cell.strip(_PADDING).casefold() in header_names:
                _check_cells(text.split(separator), index, layout)
            rows.texts.append(text)
            rows.line_numbers.append(index + 1)
    return rows


def _check_cells(cells: list[str], line_index: int, layout: Layout) -> None:
    """Reject a ragged row, and a row that repeats the header in any order."""
    width = len(layout.names)
    if len(cells) < width or count_cells(cells) > width:
        cell_count = max(count_cells(cells), min(len(cells), width))
        raise InputError(
            f"line {line_index + 1:,} has {cell_count} cells, but the table has {width} columns: "
            f"give each row one cell per column, and quote any cell that contains {layout.separator!r}"
        )
    if layout.has_header and width > 1 and _sort_names(cells[:width]) == _sort_names(layout.names):
        raise InputError(
            f"line {line_index + 1:,} repeats the header: delete it, and check that the rows below it have "
            f"the same column order. If the file has no header, {NO_HEADER_HINT}"
        )


def _sort_names(cells: list[str]) -> list[str]:
    return sorted(cell.strip(_PADDING).casefold() for cell in cells)
