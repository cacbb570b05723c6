"""Parsing of targets given as text: truth tables, the paper's tasks, names, probabilities and expressions."""

import re

import numpy as np

from qusfc.errors import InputError
from qusfc.targets.entries import MAX_ENTRIES, check_entry_count, convert_entries
from qusfc.targets.expressions import evaluate_expression
from qusfc.targets.named import TARGET_NAMES, expand_by_hamming_weight, tabulate_named_target

PAPER_TASKS = {"1": "00", "2": "01", "3": "11", "4": "10"}
# Enough for every probability at full precision.
MAX_CHARACTERS = 32 * MAX_ENTRIES

_PAPER_TASK = re.compile(r"(?:tau|τ)\.?([1-4])")
_EXPRESSION_PREFIX = re.compile(r"[(~x]|not\b|[01]\s*([&|^]|and\b|x?or\b)")
_TRUTH_TABLE = re.compile(r"[01?_\s]+")
_NON_BINARY_DIGITS = re.compile(r"[01]*([2-9])[0-9]*")
_NUMBER_LIST = re.compile(r"([-+.,;?\s0-9e]++|nan|inf)++")
_TWO_FIELDS_ON_ONE_LINE = re.compile(r"\S[^\S\r\n]+\S")


def parse_target_text(text: str, bits: int | None) -> np.ndarray:
    """Return Pr(1|x), [entries], with NaN for each ?.

    >>> parse_target_text("01_?1", None), parse_target_text("0.5; ?", None)
    (array([ 0.,  1., nan,  1.]), array([0.5, nan]))
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"target has {len(text):,} characters, above the limit of {MAX_CHARACTERS:,}")
    text = text.strip().lower()
    task_match = _PAPER_TASK.fullmatch(text)
    if task_match:
        text = PAPER_TASKS[task_match[1]]
    if text in TARGET_NAMES:
        return expand_by_hamming_weight(tabulate_named_target(text, bits))

    is_constant = bool(bits) and text in ("0", "1")
    if is_constant or _EXPRESSION_PREFIX.match(text):
        return evaluate_expression(text, bits)
    probabilities = parse_entry_text(text)
    if probabilities is None:
        raise InputError(
            f"cannot read the target {text[:60]!r}: expected a truth table such as 0110, a task from tau1 to tau4, "
            f"a name ({', '.join(TARGET_NAMES)}), probabilities such as 0.1,0.9, an expression such as x1 ^ x2, "
            "or a file (examples need a header: x1,x2,y)"
        )
    return probabilities


def parse_entry_text(text: str) -> np.ndarray | None:
    """Return the entries of a truth table or of a list of numbers, or None if `text` is neither."""
    if _TRUTH_TABLE.fullmatch(text):
        return _parse_truth_table(text)
    digit_match = _NON_BINARY_DIGITS.fullmatch(text)
    if digit_match:
        raise InputError(
            f"target {text[:60]!r} has the digit {digit_match[1]}, but a truth table allows only 0, 1 and ?"
        )
    entries = _parse_number_list(text)
    return None if entries is None else convert_entries(entries)


def _parse_number_list(text: str) -> list[float | None] | None:
    """Return the numbers in `text`, with None for each ?, or None if `text` is not a list of numbers."""
    if not _NUMBER_LIST.fullmatch(text):
        return None
    separator = ";" if ";" in text else ","
    if separator in text:
        check_entry_count(text.count(separator) + 1)
        fields = text.split(separator)
    else:
        fields = _split_on_whitespace(text)
    try:
        return [None if field.strip() == "?" else float(field) for field in fields]
    except ValueError:
        return None


def _split_on_whitespace(text: str) -> list[str]:
    """Return the fields of `text`. Several rows of several entries are rejected: they may be inputs and labels."""
    fields = text.split(maxsplit=MAX_ENTRIES)
    check_entry_count(len(fields))
    are_digit_groups = all(len(field) > 1 and "." not in field for field in fields)
    if not are_digit_groups and len(text.splitlines()) > 1 and _TWO_FIELDS_ON_ONE_LINE.search(text):
        raise InputError(
            f"target {text[:60]!r} has rows and columns, so it may be a list or a table of examples: put a list on "
            "one line or in one column, and save examples as CSV with a header such as x1,x2,y"
        )
    return fields


def _parse_truth_table(text: str) -> np.ndarray:
    check_entry_count(sum(map(text.count, "01?")))
    groups = _split_on_whitespace(text.replace("_", " "))
    # Only the last line of a wrapped table may be shorter.
    is_wrapped = len(groups) == len(text.splitlines())
    group_lengths = set(map(len, groups[:-1] if is_wrapped else groups))
    if len(group_lengths) > 1:
        raise InputError(
            f"the target's digit groups differ in length, from {min(group_lengths)} to {max(group_lengths)}: "
            "make them equal, or join them"
        )
    ascii_codes = np.frombuffer("".join(groups).encode(), dtype=np.uint8)
    return np.where(ascii_codes == ord("?"), np.nan, ascii_codes - ord("0"))
