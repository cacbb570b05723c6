"""Symmetric targets, which depend only on the Hamming weight of the input and so need no table of 2^N entries."""

from dataclasses import dataclass

import numpy as np

from qusfc.errors import InputError
from qusfc.machines.machine import MAX_BITS
from qusfc.targets.entries import convert_entries
from qusfc.targets.named import TARGET_NAMES, expand_by_hamming_weight, tabulate_named_target
from qusfc.targets.target import Target, TargetLike, format_probabilities
from qusfc.targets.text import parse_entry_text
from qusfc.validation import check_float_array, check_integer, check_probabilities

type BranchingTarget = Target | SymmetricTarget
type BranchingTargetLike = TargetLike | SymmetricTarget

# Every input fits in a signed 64-bit integer.
MAX_SYMMETRIC_BITS = 63

SYMMETRIC_PREFIX = "symmetric:"


@dataclass(frozen=True, eq=False)
class SymmetricTarget:
    """Pr(1) for every Hamming weight; `probabilities` has the shape [N + 1], and is NaN where it is unspecified.

    Example:
        >>> target = SymmetricTarget.from_name("majority", 3)
        >>> print(target, target.to_table(), SymmetricTarget.from_text("symmetric:0?1").bits)
        symmetric:0011 00010111 2
    """

    probabilities: np.ndarray

    def __post_init__(self) -> None:
        source = self.probabilities
        if isinstance(source, list | tuple):
            source = convert_entries(source)
        probabilities = check_float_array("target", source)
        if probabilities.ndim != 1 or not 2 <= probabilities.size <= MAX_SYMMETRIC_BITS + 1:
            raise InputError(
                f"a symmetric target must have from 2 to {MAX_SYMMETRIC_BITS + 1} entries, one for each Hamming "
                f"weight, not the shape {list(probabilities.shape)}"
            )
        check_probabilities("the entries of a symmetric target", probabilities)
        if np.isnan(probabilities).all():
            raise InputError("a symmetric target must label at least one Hamming weight, but all are unspecified")
        probabilities += 0.0  # converts -0.0 to 0.0
        probabilities.flags.writeable = False
        object.__setattr__(self, "probabilities", probabilities)

    @classmethod
    def from_name(cls, name: str, bits: int | None) -> SymmetricTarget:
        """Return ``majority``, ``slsb`` or ``parity`` of `bits` input bits."""
        if name not in TARGET_NAMES:
            raise InputError(f"unknown named target {name!r:.60}: choose from {', '.join(TARGET_NAMES)}")
        if bits is not None:
            bits = check_integer("bits", bits, 1, MAX_SYMMETRIC_BITS)
        return cls(tabulate_named_target(name, bits))

    @classmethod
    def from_text(cls, text: str) -> SymmetricTarget:
        """Parse what `str` returns: ``symmetric:``, then digits or probabilities by Hamming weight from 0."""
        text = text.strip().lower()
        probabilities = parse_entry_text(text.removeprefix(SYMMETRIC_PREFIX).strip())
        if probabilities is None or not text.startswith(SYMMETRIC_PREFIX):
            raise InputError(
                f"cannot read the symmetric target {text[:60]!r}: expected one entry for each Hamming weight, "
                f"such as {SYMMETRIC_PREFIX}0011 or {SYMMETRIC_PREFIX}0.1,?,0.9"
            )
        return cls(probabilities)

    @property
    def bits(self) -> int:
        return self.probabilities.size - 1

    @property
    def brief(self) -> str:
        """The target's text. Unlike that of a `Target` it is never truncated, since it has at most 64 entries."""
        return str(self)

    @property
    def is_deterministic(self) -> bool:
        return bool((np.isin(self.probabilities, (0, 1)) | np.isnan(self.probabilities)).all())

    def to_table(self) -> Target:
        """Return the equivalent table of 2^N entries."""
        if self.bits > MAX_BITS:
            raise InputError(f"the target has {self.bits} bits, above the limit of {MAX_BITS} for a table")
        return Target(expand_by_hamming_weight(self.probabilities))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SymmetricTarget) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        """Return text that `from_text` and `resolve_branching_target` parse to an equal target."""
        return SYMMETRIC_PREFIX + format_probabilities(self.probabilities, is_deterministic=self.is_deterministic)


def resolve_branching_target(target: BranchingTargetLike, bits: int | None = None) -> BranchingTarget:
    """Return a `SymmetricTarget` for a name or for ``symmetric:`` text, and otherwise what `Target.of` returns.

    Example:
        >>> print(resolve_branching_target("slsb", 5), resolve_branching_target("x1 & x2"))
        symmetric:001100 0001
    """
    if isinstance(target, str):
        text = target.strip().lower()
        if text in TARGET_NAMES:
            return SymmetricTarget.from_name(text, bits)
        if text.startswith(SYMMETRIC_PREFIX):
            target = SymmetricTarget.from_text(text)
    if not isinstance(target, SymmetricTarget):
        return Target.of(target, bits)
    if bits is not None and check_integer("bits", bits, 1, MAX_SYMMETRIC_BITS) != target.bits:
        raise InputError(f"bits={bits}, but the target has {target.bits}: omit bits, or set it to {target.bits}")
    return target


def find_symmetric_form(target: BranchingTarget) -> SymmetricTarget | None:
    """Return `target` by Hamming weight, or None if two labelled inputs of equal Hamming weight differ.

    For a partial table, the result also labels the unspecified inputs whose Hamming weight has a label.
    """
    if isinstance(target, SymmetricTarget):
        return target
    hamming_weights = np.bitwise_count(target.inputs)
    labels = target.given
    probabilities = np.full(target.bits + 1, np.nan)
    probabilities[hamming_weights] = labels
    if not np.array_equal(probabilities[hamming_weights], labels):
        return None
    return SymmetricTarget(probabilities)
