"""The `Target` class: the table Pr(1|x) that a machine learns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike

import numpy as np

from qusfc.errors import InputError
from qusfc.machines.machine import MAX_BITS
from qusfc.storage.paths import FilePath
from qusfc.tables.plurals import format_quantity
from qusfc.targets.entries import Entries, check_entry_count, convert_entries
from qusfc.targets.examples import Examples, convert_examples
from qusfc.targets.files import is_probable_path, read_target_file
from qusfc.targets.functions import TargetFunction, tabulate_function
from qusfc.targets.text import parse_target_text
from qusfc.validation import check_float_array, check_integer

type TargetSource = str | FilePath | Examples | TargetFunction | Entries
type TargetLike = Target | TargetSource

_MAX_BRIEF_LENGTH = 64
_TRUNCATED_LENGTH = 48


@dataclass(frozen=True, eq=False)
class Target:
    """Pr(1|x) for every input x; `probabilities` has the shape [2^N], and is NaN where it is unspecified.

    Example:
        >>> print(Target.of("tau2"), Target.of("0.1, 0.9"), Target.of([1, 0]))
        01 0.1,0.9 10
    """

    probabilities: np.ndarray

    def __post_init__(self) -> None:
        probabilities = check_float_array("target", self.probabilities)
        _check_table(probabilities)
        # Canonicalise -0.0 and NaN, so that equal targets have the same text and hash.
        probabilities += 0.0
        probabilities[np.isnan(probabilities)] = np.nan
        probabilities.flags.writeable = False
        object.__setattr__(self, "probabilities", probabilities)

    @classmethod
    def of(cls, target: TargetLike, bits: int | None = None) -> Target:
        """Convert any supported representation to a `Target`. Tables start at x = 0, and x1 is the lowest bit of x.

        Args:
            target: A truth table (``"01?0"``, with ? for unspecified), a task of the paper (``"tau2"``),
                probabilities (``"0.1,0.9"`` or a sequence, with None for unspecified), a Boolean expression, a
                name (``"majority"``, ``"slsb"`` or ``"parity"``, with `bits`), a function, a mapping of examples, or
                a file that contains such text or a table of examples.
            bits: N. It widens a target that does not determine N, and must match one that does.

        Example:
            >>> print(Target.of("x1 & ~x2"), Target.of(lambda x: x > 2, bits=2), Target.of({"10": 1, "00": 0}))
            0100 0001 0?1?
        """
        if bits is not None:
            bits = check_integer("bits", bits, 1, MAX_BITS)
        if not isinstance(target, Target):
            target = cls(_convert_to_probabilities(target, bits))
        if bits is not None and bits != target.bits:
            size = format_quantity(target.bits, "input bit")
            raise InputError(
                f"the target has {size}, but the machine has {bits}: omit bits, or set it to {target.bits}"
            )
        return target

    @property
    def bits(self) -> int:
        return self.probabilities.size.bit_length() - 1

    @property
    def inputs(self) -> np.ndarray:
        """The inputs that have a label: all of them, unless the table is partial."""
        return np.flatnonzero(~np.isnan(self.probabilities))

    @property
    def given(self) -> np.ndarray:
        """Pr(1|x) for each of `inputs`."""
        return self.probabilities[self.inputs]

    @property
    def brief(self) -> str:
        """The target's text, truncated if it exceeds 64 characters."""
        text = str(self)
        if len(text) <= _MAX_BRIEF_LENGTH:
            return text
        return f"{text[:_TRUNCATED_LENGTH]}... ({self.bits} bits)"

    @property
    def is_deterministic(self) -> bool:
        return bool(np.isin(self.given, (0, 1)).all())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and np.array_equal(self.probabilities, other.probabilities, equal_nan=True)

    def __hash__(self) -> int:
        return hash(self.probabilities.tobytes())

    def __str__(self) -> str:
        """Return text that `Target.of` parses to an equal target."""
        return self._text

    @cached_property
    def _text(self) -> str:
        return format_probabilities(self.probabilities, is_deterministic=self.is_deterministic)


def format_probabilities(probabilities: np.ndarray, *, is_deterministic: bool) -> str:
    """Return digits if `is_deterministic`, and otherwise comma-separated numbers. NaN is written as ?."""
    if is_deterministic:
        ascii_codes = np.nan_to_num(probabilities + ord("0"), nan=ord("?"))
        return ascii_codes.astype(np.uint8).tobytes().decode()
    return ",".join(map(repr, probabilities.tolist())).replace("nan", "?")


def _check_table(probabilities: np.ndarray) -> None:
    """Raise `InputError` unless `probabilities` has 2^N entries, each in [0, 1] or NaN, and not all NaN."""
    if probabilities.ndim != 1:
        raise InputError(f"target must be a one-dimensional table, not of the shape {list(probabilities.shape)}")
    if probabilities.size < 2 or probabilities.size.bit_count() != 1:
        raise InputError(f"target must have 2, 4, 8, ... entries, one for each input, not {probabilities.size}")
    check_entry_count(probabilities.size)
    invalid_inputs = np.flatnonzero((probabilities < 0) | (probabilities > 1))
    if invalid_inputs.size:
        x = invalid_inputs[0]
        raise InputError(f"the target's entry for x = {x} must lie in [0, 1], not {probabilities[x]}")
    if np.isnan(probabilities).all():
        raise InputError(f"target must label at least one input, but all {probabilities.size} entries are unspecified")


def _convert_to_probabilities(source: TargetSource, bits: int | None) -> np.ndarray:
    if isinstance(source, str):
        # Text takes precedence over a path, so that no file can change the meaning of a stored target.
        try:
            return parse_target_text(source, bits)
        except InputError:
            if not is_probable_path(source):
                raise
    if isinstance(source, str | PathLike):
        return read_target_file(source, bits)
    if isinstance(source, Mapping):
        return convert_examples(source, bits)
    if callable(source):
        return tabulate_function(source, bits)
    return convert_entries(source)
