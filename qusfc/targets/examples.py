"""Partial targets from labelled examples, and the notations for one input."""

import re
from collections.abc import Mapping

import numpy as np

from qusfc.errors import InputError
from qusfc.machines.machine import MAX_BITS
from qusfc.targets.entries import MAX_ENTRIES, Entry, check_entry_count, convert_entries
from qusfc.validation import check_integer

type Examples = Mapping[int, Entry] | Mapping[str, Entry] | Mapping[int | str, Entry]

# No leading zeros, and at most nine digits.
DECIMAL_INPUT_PATTERN = "0|[1-9][0-9]{0,8}"


def parse_input(x: int | str, bits: int) -> int:
    """Return an input of an N-bit machine, given as an integer, as decimal text, or as all N bits with x_N first.

    Text is never ambiguous: N binary digits, parsed as a decimal, are out of range or the same number.

    >>> parse_input("101", 3), parse_input("5", 3), parse_input(5, 3)
    (5, 5, 5)
    """
    max_input = (1 << bits) - 1
    if not isinstance(x, str):
        return check_integer("input", x, 0, max_input)
    text = x.strip()
    if re.fullmatch(f"[01]{{{bits}}}", text):
        return int(text, 2)
    if not re.fullmatch(DECIMAL_INPUT_PATTERN, text) or int(text) > max_input:
        raise InputError(
            f"input must be an integer from 0 to {max_input} or a bit string of length {bits}, not {text[:40]!r}"
        )
    return int(text)


def convert_examples(examples: Examples, bits: int | None) -> np.ndarray:
    """Return Pr(1|x), [2^N], from labels or probabilities keyed by integers or by bit strings with x_N first."""
    check_entry_count(len(examples))
    bit_strings = [key for key in examples if isinstance(key, str)]
    for key in bit_strings:
        if not re.fullmatch("[01]+", key) or len(key) != len(bit_strings[0]):
            raise InputError(f"target keys must be integers, or bit strings of one length, not {key[:40]!r}")
    if bit_strings:
        bits = check_integer("the length of a target key", len(bit_strings[0]), 1, MAX_BITS)
    inputs = np.array([_parse_key(key) for key in examples], dtype=np.int64)
    return scatter_labels(inputs, convert_entries(list(examples.values())), bits)


def _parse_key(key: int | str) -> int:
    if isinstance(key, str):
        return int(key, 2)
    return check_integer("a target key", key, 0, MAX_ENTRIES - 1)


def scatter_labels(
    inputs: np.ndarray, labels: np.ndarray, bits: int | None, line_numbers: np.ndarray | None = None
) -> np.ndarray:
    """Return Pr(1|x), [2^N], with each example's label at the index of its input and NaN elsewhere.

    Args:
        inputs: Each example's x, [examples].
        labels: Each example's label or NaN, [examples].
        bits: N, or None for the smallest N that fits every input.
        line_numbers: Each example's line in its file, [examples], for error messages.

    Raises:
        InputError: If an input does not fit in N bits, or has two different labels.
    """
    max_input = int(inputs.max(initial=1))
    max_bits = bits or MAX_BITS
    if max_input.bit_length() > max_bits:
        raise InputError(f"target has the input {max_input:,}, which does not fit in {max_bits} bits")
    probabilities = np.full(1 << (bits or max_input.bit_length()), np.nan)
    is_labelled = ~np.isnan(labels)
    probabilities[inputs[is_labelled]] = labels[is_labelled]

    conflict_indices = np.flatnonzero(is_labelled & (probabilities[inputs] != labels))
    if conflict_indices.size:
        index = conflict_indices[0]
        other_index = np.argmax((inputs == inputs[index]) & is_labelled & (labels != labels[index]))
        first, second = sorted([index, other_index])
        message = f"target has conflicting labels {labels[first]:g} and {labels[second]:g} for x = {inputs[first]}"
        if line_numbers is not None:
            message += f" on lines {line_numbers[first]:,} and {line_numbers[second]:,}"
        raise InputError(message)
    return probabilities
