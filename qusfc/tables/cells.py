"""Infer a column's type from its cells, and parse them as numbers, booleans, text or missing values."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from qusfc.errors import InputError
from qusfc.tables.number_syntax import NUMBER_PATTERN

EMPTY_CELLS = ("", "?")
# Lower-case tokens that can denote a missing value in a text column, and those that do in a numeric column.
TEXT_MISSING_TOKENS = ("na", "n/a", "#n/a", "nan")
_NUMERIC_MISSING_TOKENS = (*TEXT_MISSING_TOKENS, "null", "none", "-")
_BOOLEAN_VALUES = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}

# The mark in 1,234 could be a decimal mark or a thousands separator.
_AMBIGUOUS_MARK_PATTERN = re.compile(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# A leading zero, or more digits than a float preserves.
_IDENTIFIER_PATTERN = re.compile(r"0[0-9]+|[0-9]{16,}")
# Currency amounts, percentages, digit grouping, accounting negatives and infinity.
_FORMATTED_NUMBER_PATTERN = re.compile(
    r"[-+−(]?[$€£¥]?\s?-?[0-9]+([.,'’\s][0-9]{2,3})*([.,][0-9]+)?\s?[%$€£¥)-]?|[-+]?inf(inity)?", re.I
)
_MAX_CATEGORICAL_INTEGERS = 12


def is_data_value(cell: str) -> bool:
    """Return whether `cell` is a number, a boolean or a missing value, and so cannot be a column name."""
    return bool(NUMBER_PATTERN.fullmatch(cell)) or cell in EMPTY_CELLS or cell.lower() in (*_BOOLEAN_VALUES, "nan")


def detect_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the marks that `cells` use unambiguously as decimal marks: as in 1,5 or 0,125, but not in 1,234."""
    present_cells = _drop_missing(cells)
    if not all(map(NUMBER_PATTERN.fullmatch, present_cells)):
        return set()
    return {
        mark
        for mark in ".,"
        if any(mark in cell and not _AMBIGUOUS_MARK_PATTERN.fullmatch(cell) for cell in present_cells)
    }


def _drop_missing(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if cell not in EMPTY_CELLS and cell.lower() not in _NUMERIC_MISSING_TOKENS]


class Column:
    """A dictionary-encoded column of text, so that each distinct cell is parsed once.

    Attributes:
        distinct_cells: The distinct cells, stripped.
        present_cells: Those that would not be missing values in a numeric column.
    """

    def __init__(self, name: str, cells: pd.Series, line_numbers: np.ndarray) -> None:
        self._name = name
        self._line_numbers = line_numbers
        self._codes, distinct_cells = pd.factorize(cells.to_numpy())
        self.distinct_cells = [cell.strip() for cell in distinct_cells]
        self.present_cells = _drop_missing(self.distinct_cells)

    def parse_values(self, kind: str | None, decimal_marks: set[str], notes: list[str]) -> np.ndarray:
        """Return each row's value, [rows].

        Args:
            kind: "number", "text" or "written", as in `read_table`. None infers it.
            decimal_marks: The decimal marks that the file uses.
            notes: A list to which messages for the user are appended.
        """
        if kind == "number" or (kind is None and self._is_numeric()):
            values = self._parse_numbers(decimal_marks)
            if (np.abs(values) < 2**53).all() and (values == values.round()).all():
                values = values.astype(np.int64)
        elif kind == "written":
            values = np.array([np.nan if cell in EMPTY_CELLS else cell for cell in self.distinct_cells], dtype=object)
        else:
            values = self._parse_text(notes)
        return values[self._codes]

    def _find_rows(self, cell: str) -> np.ndarray:
        return np.flatnonzero(self._codes == self.distinct_cells.index(cell))

    def _create_cell_error(self, cell: str, cause: str) -> InputError:
        line_number = self._line_numbers[self._find_rows(cell)[0]]
        return InputError(f"line {line_number:,} has {cell!r:.40} in the column {self._name!r:.60}, {cause}")

    def _is_boolean(self) -> bool:
        # A column of only NO and NA holds the country codes of Norway and Namibia.
        is_country_codes = set(self.distinct_cells) == {"NO", "NA"}
        return not is_country_codes and all(cell.lower() in _BOOLEAN_VALUES for cell in self.present_cells)

    def _is_numeric(self) -> bool:
        """Return whether the column is numeric or boolean. Raises `InputError` if it is numeric with invalid cells."""
        non_numbers = [cell for cell in self.present_cells if not NUMBER_PATTERN.fullmatch(cell)]
        if not non_numbers:
            return not any(map(_IDENTIFIER_PATTERN.fullmatch, self.present_cells))
        number_count = len(self.present_cells) - len(non_numbers)
        if self._is_boolean():
            return True
        if number_count and all(cell.lower() in (*_BOOLEAN_VALUES, "0", "1") for cell in self.present_cells):
            return True
        # A single text cell among numbers is a typo or a unit, and must not make the column categorical.
        has_single_text_cell = number_count > 1 and len(non_numbers) == 1 and self._find_rows(non_numbers[0]).size == 1
        has_formatted_numbers = all(map(_FORMATTED_NUMBER_PATTERN.fullmatch, non_numbers))
        numbers = set(self.present_cells) - set(non_numbers)
        is_continuous = number_count > _MAX_CATEGORICAL_INTEGERS or any("." in cell or "," in cell for cell in numbers)
        if has_single_text_cell or has_formatted_numbers or (is_continuous and number_count > 2 * len(non_numbers)):
            raise self._create_cell_error(
                non_numbers[0], "which is not a plain number: correct it, or declare the column as text"
            )
        return False

    def _parse_numbers(self, decimal_marks: set[str]) -> np.ndarray:
        """Return each distinct cell as a float."""
        values = dict.fromkeys(self.distinct_cells, np.nan)
        for cell in self.present_cells:
            if cell.lower() in _BOOLEAN_VALUES:
                values[cell] = _BOOLEAN_VALUES[cell.lower()]
                continue
            if not NUMBER_PATTERN.fullmatch(cell):
                raise self._create_cell_error(cell, "which must be numeric")
            if _AMBIGUOUS_MARK_PATTERN.fullmatch(cell) and decimal_marks != {cell[-4]}:
                raise self._create_cell_error(
                    cell, f"where {cell[-4]!r} may be a decimal or thousands separator: remove it, or append a digit"
                )
            values[cell] = float(cell.replace(",", ".").replace("−", "-"))
            if abs(values[cell]) == np.inf:
                raise self._create_cell_error(cell, "which overflows a 64-bit float")
        return np.array([values[cell] for cell in self.distinct_cells])

    def _parse_text(self, notes: list[str]) -> np.ndarray:
        """Return each distinct cell as text or NaN."""
        values: dict[str, object] = {cell: np.nan if cell in EMPTY_CELLS else cell for cell in self.distinct_cells}
        is_boolean = self._is_boolean()
        if is_boolean:
            values |= self._unify_boolean_spellings()
        # Among upper-case codes such as DE or EMEA, NA is also a code.
        has_codes = any(len(cell) > 1 and cell.isalpha() and cell.isupper() for cell in self.present_cells)
        missing_tokens = [
            cell for cell in values if cell.lower() in TEXT_MISSING_TOKENS and cell not in ("Na", "Nan", "na")
        ]
        for cell in missing_tokens:
            if cell == "NA" and has_codes and not is_boolean:
                notes.append(f"NA in the column {self._name!r} is read as a category: leave a missing cell empty")
            else:
                values[cell] = np.nan
                notes.append(f"{cell} in the column {self._name!r} is read as missing: rename it if it is a category")
        return np.array([values[cell] for cell in self.distinct_cells], dtype=object)

    def _unify_boolean_spellings(self) -> dict[str, str]:
        """Return a mapping from each boolean cell to the most frequent cell that differs from it only in case."""
        most_frequent: dict[str, str] = {}
        spellings = {}
        for index in np.argsort(-np.bincount(self._codes), kind="stable"):
            cell = self.distinct_cells[index]
            if cell.lower() in _BOOLEAN_VALUES:
                spellings[cell] = most_frequent.setdefault(cell.lower(), cell)
        return spellings
