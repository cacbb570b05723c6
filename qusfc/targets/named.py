"""The named symmetric functions, and the conversion of a table by Hamming weight to a table by input."""

from collections.abc import Callable

import numpy as np

from qusfc.errors import InputError

_FUNCTIONS_BY_NAME: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "majority": lambda hamming_weights, bits: 2 * hamming_weights > bits,
    "slsb": lambda hamming_weights, _: (hamming_weights >> 1) & 1,
    "parity": lambda hamming_weights, _: hamming_weights & 1,
}
TARGET_NAMES = tuple(_FUNCTIONS_BY_NAME)


def tabulate_named_target(name: str, bits: int | None) -> np.ndarray:
    """Return Pr(1) by Hamming weight, [bits + 1], for one of `TARGET_NAMES`.

    ``majority`` is 1 where the Hamming weight exceeds N/2. ``parity`` is the lowest bit of the Hamming weight, and
    ``slsb`` is its second lowest bit.

    >>> tabulate_named_target("majority", 4), tabulate_named_target("slsb", 4)
    (array([0., 0., 0., 1., 1.]), array([0., 0., 1., 1., 0.]))
    """
    if bits is None:
        raise InputError(f"bits is required, because the target {name!r} is defined for any number of input bits")
    return _FUNCTIONS_BY_NAME[name](np.arange(bits + 1), bits).astype(float)


def expand_by_hamming_weight(values: np.ndarray) -> np.ndarray:
    """Return the table by input, [2^N], of `values` by Hamming weight, [N + 1]."""
    inputs = np.arange(1 << (values.size - 1), dtype=np.uint32)
    return values[np.bitwise_count(inputs)]
