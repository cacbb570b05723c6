"""Detect a table's separator and header."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice

from qusfc.errors import InputError
from qusfc.tables.cells import is_data_value
from qusfc.tables.number_syntax import NUMBER_PATTERN
from qusfc.tables.rows import NO_HEADER_HINT, Layout, Record, check_quotes, count_cells, normalise_name, parse_records

# On a tie the comma comes last, as it may be a decimal mark.
SEPARATORS = "\t;|,"
_HEAD_ROWS = 100


def _read_head(lines: list[str], separator: str, start: int) -> list[Record]:
    """Return the first non-blank records, with their cells stripped."""
    records = (record for record in parse_records(lines, separator, start) if count_cells(record[2]))
    return [Record(first, stop, list(map(str.strip, cells))) for first, stop, cells in islice(records, _HEAD_ROWS)]


def _find_modal_width(widths: Iterable[int]) -> tuple[int, int]:
    """Return the most frequent of `widths`, the largest on a tie, and its frequency."""
    return max(Counter(widths).items(), key=lambda item: item[::-1], default=(1, 0))


def _detect_separator(lines: list[str], expected_names: set[str]) -> str:
    """Return the separator that yields an expected name, or else that splits most rows into equally many cells."""
    # numpy.savetxt separates numbers with spaces by default.
    first_line = next((line for line in lines if not line.startswith("#")), "")
    first_cells = first_line.split()
    if len(first_cells) > 1 and all(map(is_data_value, first_cells)) and set(first_line).isdisjoint(SEPARATORS):
        return " "
    scores = {",": (False, 0.0)}
    for separator in SEPARATORS:
        with suppress(InputError):
            rows = [cells for *_, cells in _read_head(lines, separator, 0)]
            width, row_count = _find_modal_width(map(len, rows))
            has_expected_name = any(len(row) > 1 and expected_names & set(map(normalise_name, row)) for row in rows)
            if width > 1 or has_expected_name:
                scores[separator] = (has_expected_name, row_count / len(rows))
    return max((separator for separator in SEPARATORS if separator in scores), key=scores.__getitem__)


def find_layout(lines: list[str], expect: Collection[str], has_header: bool, separator: str | None) -> Layout:
    """Detect the layout from the first rows. `expect` holds column names, and `separator` is None if unknown."""
    expected_names = set(map(normalise_name, expect)) if has_header else set()
    hint = re.match(r'"?sep=([^\r\n])', lines[0], re.I) if lines else None
    if separator is None:
        separator = hint[1] if hint and hint[1] in SEPARATORS else _detect_separator(lines, expected_names)
    start = 1 if hint else 0
    if not has_header or separator == " ":
        start = next((index for index in range(start, len(lines)) if not lines[index].startswith("# ")), len(lines))
    head = _read_head(lines, separator, start)
    if not head:
        raise InputError("the file is empty")
    rows = [record.cells for record in head]
    if not has_header:
        width = count_cells(rows[0]) if separator == " " else len(rows[0])
        return Layout(separator, [str(number) for number in range(1, width + 1)], False, start, rows)

    header_index = _find_header(rows, expected_names)
    names = rows[header_index][: count_cells(rows[header_index])]
    layout = Layout(separator, names, True, head[header_index].stop, rows[header_index + 1 :])
    for record in head[: header_index + 1]:
        check_quotes(lines, record.start, record.stop, layout)
    _check_header(head, header_index, expected_names)
    return layout


def _find_header(rows: list[list[str]], expected_names: set[str]) -> int:
    """Return the index of the row with the most expected names, or else of the first row that is not a title."""
    modal_width, _ = _find_modal_width(map(count_cells, rows))

    def is_title(row: list[str]) -> bool:
        is_narrow = 2 * count_cells(row) <= modal_width or (modal_width > 1 and sum(map(bool, row)) == 1)
        return (is_narrow and not NUMBER_PATTERN.fullmatch(row[0])) or row[0].startswith("# ")

    first_non_title = next((index for index, row in enumerate(rows) if not is_title(row)), 0)
    matches = [len(expected_names & set(map(normalise_name, row))) for row in rows]
    # Below the first full row, a single match is a cell of the data that happens to be spelled like a name.
    full_rows = (index for index in range(first_non_title, len(rows)) if count_cells(rows[index]) >= modal_width)
    first_full_row = next(full_rows, first_non_title)
    matches[first_full_row + 1 :] = [count if count > 1 else 0 for count in matches[first_full_row + 1 :]]
    if any(matches):
        return max(range(len(rows)), key=lambda index: (matches[index], not is_title(rows[index])))
    return first_non_title


def _check_header(head: list[Record], header_index: int, expected_names: set[str]) -> None:
    """Reject a header that would discard a data row, either as the header itself or as a title above it."""
    header = head[header_index]
    width = count_cells(header.cells)
    rows_below = [record.cells for record in head[header_index + 1 :]]
    if _is_data_row(header.cells[:width], rows_below, expected_names):
        if header_index and count_cells(head[header_index - 1].cells) < width:
            # What looked like a title may be the header of one column with decimal commas.
            raise InputError(
                f"line {header.start + 1} has more cells than the line above it has names. "
                f"If the file has no header, {NO_HEADER_HINT}"
            )
        raise InputError(f"the file has no header: name the columns in its first row, or {NO_HEADER_HINT}")
    for record in head[:header_index]:
        if count_cells(record.cells) == width and any(map(NUMBER_PATTERN.fullmatch, record.cells)):
            raise InputError(
                f"line {record.start + 1} has data above the header on line {header.start + 1}: move or delete it. "
                f"If the file has no header, {NO_HEADER_HINT}"
            )
    if rows_below and all(re.fullmatch("-*", cell) for cell in rows_below[0]):
        line_number = head[header_index + 1].start + 1
        raise InputError(f"line {line_number} has only dashes: delete the divider or units row below the header")


def _is_data_row(cells: list[str], rows_below: list[list[str]], expected_names: set[str]) -> bool:
    """Return whether every cell is a value or recurs in its column, unless the cells are expected numeric names."""
    matches = expected_names & set(map(normalise_name, cells))
    # pandas names unnamed columns 0, 1, ...
    column_numbers = [str(number) for number in range(len(cells) + 1)]
    is_numbered = cells in (column_numbers[:-1], column_numbers[1:])
    if (matches and is_numbered) or len(matches - set(column_numbers)) > 1:
        return False
    other_rows = [row for row in rows_below if row[: len(cells)] != cells]
    return all(
        is_data_value(cell) or (len(cells) > 1 and any(row[index : index + 1] == [cell] for row in other_rows))
        for index, cell in enumerate(cells)
    )
