"""Conversion of a sequence of target entries, with None or ? for an unspecified entry, to an array."""

from collections.abc import Sequence, Sized
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from qusfc.errors import InputError
from qusfc.machines.machine import MAX_BITS
from qusfc.validation import check_float_array

type Entry = float | str | None
type Entries = Sequence[Entry] | ArrayLike

MAX_ENTRIES = 1 << MAX_BITS


def check_entry_count(entry_count: int) -> None:
    """Raise `InputError` if `entry_count` exceeds `MAX_ENTRIES`."""
    if entry_count > MAX_ENTRIES:
        raise InputError(
            f"target has at least {entry_count:,} entries, above the limit of {MAX_ENTRIES:,} ({MAX_BITS} bits)"
        )


def convert_entries(entries: Entries) -> np.ndarray:
    """Return `entries` as floats, [entries], with NaN for each None, ``"?"`` or masked entry.

    A NaN in `entries` is rejected, because it is more likely to be a bug in the caller than intended.
    """
    if isinstance(entries, Sized):
        # `len` raises `TypeError` on a 0-d array, and overflows on a huge range.
        with suppress(TypeError):
            check_entry_count(len(entries[: MAX_ENTRIES + 1] if isinstance(entries, range) else entries))
    # The attributes are duck-typed, so that NumPy, pandas and other arrays are checked without a copy.
    if not isinstance(entries, Sized) or getattr(entries, "ndim", 1) != 1:
        raise InputError(f'target must be a one-dimensional table, or text such as "00", not {entries!r:.60}')

    if isinstance(entries, list | tuple) or getattr(entries, "dtype", None) == np.dtype(object):
        values, is_unspecified = _mask_unspecified_entries(entries)  # type: ignore[arg-type]
        probabilities = check_float_array("target", values)
    else:
        is_unspecified = np.asarray(entries.mask if isinstance(entries, np.ma.MaskedArray) else False)
        probabilities = check_float_array("target", entries)

    nan_indices = np.flatnonzero(np.isnan(probabilities) & ~is_unspecified)
    if nan_indices.size:
        raise InputError(f"target is NaN at index {nan_indices[0]:,}: use ? or None for an unspecified entry")
    return np.where(is_unspecified, np.nan, probabilities)


def _mask_unspecified_entries(entries: Sequence[Entry]) -> tuple[list[Entry], np.ndarray]:
    """Return `entries` with 0 in place of each None or ``"?"``, and the mask of those entries."""
    for entry_type in set(map(type, entries)):
        if issubclass(entry_type, Sized) and not issubclass(entry_type, str):
            raise InputError(f"each entry of target must be one number, not a {entry_type.__name__}")
    mask = [entry is None or (isinstance(entry, str) and entry == "?") for entry in entries]
    values = [0 if is_unspecified else entry for is_unspecified, entry in zip(mask, entries, strict=True)]
    return values, np.array(mask, dtype=bool)
