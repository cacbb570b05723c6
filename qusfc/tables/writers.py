"""Write tables as aligned text or as CSV. Only the standard library is imported, so that commands start quickly."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from numbers import Real
from typing import Final, Literal, TextIO

from qusfc.tables.number_syntax import NUMBER_PATTERN

type Quoting = Literal["minimal", "nonnumeric", "all"]

_QUOTING_MODES: Final = {"minimal": csv.QUOTE_MINIMAL, "nonnumeric": csv.QUOTE_NONNUMERIC, "all": csv.QUOTE_ALL}
# Operators with no operand, such as + or +/-, are text to a spreadsheet.
_FORMULA_PATTERN = re.compile(r"\s*[-+=@][-+=@/\s]*+.")


def format_text_table(
    rows: Iterable[Sequence[object]],
    *,
    alignments: str = "",
    widths: Sequence[int | None] = (),
    separator: str = "  ",
) -> str:
    """Return `rows` as aligned lines, without trailing spaces or a final newline.

    Args:
        rows: The cells of each row, including any header. Each cell is converted by `str`. A row may be short.
        alignments: "<" (left) or ">" (right) for each leading column. The remaining columns are left-aligned.
        widths: A fixed width for each leading column, which a longer cell overflows. A column whose width is None
            or omitted fits its longest cell.
        separator: The text between two columns.

    Example:
        >>> print(format_text_table([("model", "rows"), ("svc", 45)], alignments="<>"))
        model  rows
        svc      45
    """
    text_rows = [[str(cell) for cell in row] for row in rows]
    format_specs = []
    for index, column in enumerate(zip_longest(*text_rows, fillvalue="")):
        alignment = alignments[index] if index < len(alignments) else "<"
        width = widths[index] if index < len(widths) else None
        if width is None:
            width = max(map(len, column))
        format_specs.append(f"{alignment}{width}")
    return "\n".join(separator.join(map(format, row, format_specs, strict=False)).rstrip(" ") for row in text_rows)


def write_csv(
    stream: TextIO, header: Iterable[object], rows: Iterable[Iterable[object]], *, quoting: Quoting = "minimal"
) -> None:
    """Write `header` and `rows` to `stream` as CSV, with "\\n" line endings.

    None and NaN become empty cells, and a row with no cells becomes an empty line. A string that a spreadsheet would
    evaluate as a formula gets a leading apostrophe.

    Args:
        quoting: Which cells to quote: those that need it ("minimal"), all but numbers ("nonnumeric"), or "all".
    """
    writer = csv.writer(stream, lineterminator="\n", quoting=_QUOTING_MODES[quoting])  # type: ignore[arg-type]
    writer.writerow(map(_convert_cell, header))
    writer.writerows(map(_convert_cell, row) for row in rows)


def format_csv(header: Iterable[object], rows: Iterable[Iterable[object]], *, quoting: Quoting = "minimal") -> str:
    """Return the text that `write_csv` writes.

    Example:
        >>> print(format_csv(["label", "value"], [("=1+1", -2), ("-2", math.nan)]), end="")
        label,value
        '=1+1,-2
        -2,
    """
    buffer = io.StringIO()
    write_csv(buffer, header, rows, quoting=quoting)
    return buffer.getvalue()


def _convert_cell(value: object) -> object:
    """Return `value` with a formula escaped, and NaN replaced by None."""
    if isinstance(value, str):
        is_formula = _FORMULA_PATTERN.match(value) and not NUMBER_PATTERN.fullmatch(value)
        return f"'{value}" if is_formula else value
    # The test for float comes first because that of an abstract class is slow.
    if isinstance(value, (float, Real)) and math.isnan(value):
        return None
    return value
