"""Gates conditioned on a conjunction of literals. Literal 2b is true if bit b is 1, and literal 2b + 1 if it is 0."""

import math
from collections.abc import Sequence

import numpy as np

type Gate = tuple[int, ...]

MAX_LITERALS = 6


def pad_gates(gates: Sequence[Sequence[int]]) -> np.ndarray:
    """Return `gates` as an array, [gates, MAX_LITERALS], left-padded with −1."""
    rows = [(-1,) * (MAX_LITERALS - len(gate)) + tuple(gate) for gate in gates]
    return np.array(rows, dtype=int).reshape(-1, MAX_LITERALS)


def pack_words(vectors: np.ndarray) -> np.ndarray:
    """Pack boolean `vectors`, [vectors, length], into 64-bit integers, lowest bit first and padded with zeros."""
    vector_count, length = vectors.shape
    packed_bytes = np.zeros((vector_count, 8 * math.ceil(length / 64)), dtype=np.uint8)
    packed_bytes[:, : math.ceil(length / 8)] = np.packbits(vectors, axis=1, bitorder="little")
    return packed_bytes.view("<i8")


class LiteralTable:
    """The value of every literal on each row of `bits`, [rows, bits]. Packing is fastest if `bits` is column-major."""

    def __init__(self, bits: np.ndarray) -> None:
        words = pack_words(bits.T)
        self.row_count = len(bits)
        # The last entry, which the padding −1 indexes, is always true.
        self._literal_words = np.full((2 * len(words) + 1, words.shape[1]), -1, dtype=np.int64)
        self._literal_words[:-1:2] = words
        self._literal_words[1::2] = ~words

    def evaluate_packed_gates(self, padded_gates: np.ndarray) -> np.ndarray:
        """Return `evaluate_gates` as in `pack_words`, [gates, words]. The bits past the last row are undefined."""
        return np.bitwise_and.reduce(self._literal_words[padded_gates.T], axis=0)

    def evaluate_gates(self, padded_gates: np.ndarray) -> np.ndarray:
        """Return whether each of `padded_gates` is active on each row, [rows, gates]."""
        packed_bytes = self.evaluate_packed_gates(padded_gates).view(np.uint8)
        return np.unpackbits(packed_bytes, axis=1, count=self.row_count, bitorder="little").view(bool).T


def evaluate_gates(bits: np.ndarray, gates: Sequence[Sequence[int]]) -> np.ndarray:
    """Return whether each gate is active on each row of `bits`, [rows, gates]. A gate with no literal always is.

    Example:
        >>> evaluate_gates(np.array([[True, False]]), [(), (0, 3), (0, 2)]).tolist()
        [[True, True, False]]
    """
    return LiteralTable(bits).evaluate_gates(pad_gates(gates))
