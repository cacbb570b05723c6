"""Find the parity of a subset of the bits that best matches noisy labels.

Every parity of up to three bits is tried (two, above 200 bits). Longer ones come from Gaussian elimination over GF(2),
which fits its pivot rows exactly. The pivot rows are swapped one at a time, until at most one has a wrong label.

The kernels work on bit vectors packed into 64-bit words. The first `word_count` words hold a value for each row, and
the remaining words record which bit columns were XORed to give those values.
"""

import numpy as np

from qusfc.ml.gates import pack_words
from qusfc.ml.usfc.row_weights import resample_rows
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.vectors import popcount

_MAX_ROWS = 2048
_MAX_BITS_FOR_TRIPLES = 200
_MAX_SWAPS = 30_000
_MAX_WORD_OPERATIONS = 50_000_000


def find_best_parity(
    bits: np.ndarray, labels: np.ndarray, row_weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the indices of the bits whose parity, or its negation, has the fewest errors among the parities tried.

    Example:
        >>> bits = np.random.default_rng(0).random((200, 40)) < 0.5
        >>> labels = bits[:, 3:30:5].sum(axis=1) % 2 == 0
        >>> find_best_parity(bits, labels, np.ones(200), np.random.default_rng(0)).tolist()
        [3, 8, 13, 18, 23, 28]
    """
    shuffled_indices = rng.permutation(len(bits))
    sample_size = min(max(round(row_weights.sum()), len(bits)), _MAX_ROWS)
    row_indices = rng.permutation(shuffled_indices[resample_rows(row_weights[shuffled_indices], sample_size)])
    row_count = row_indices.size
    bit_count = bits.shape[1]
    values = pack_words(np.vstack([np.ones(row_count, dtype=bool), bits[row_indices].T, labels[row_indices]]))
    word_count = values.shape[1]
    vectors = np.hstack([values, pack_words(np.eye(bit_count + 2, bit_count, -1, dtype=bool))])
    basis = vectors[:-1]
    target = vectors[-1]
    best = target.copy()
    include_triples = bit_count <= _MAX_BITS_FOR_TRIPLES
    min_errors = _search_short_parities(basis[1:], target, word_count, row_count, include_triples, best)
    # With as many bits as rows, some parity fits any labels.
    if bit_count < np.unique(row_indices).size:
        swap_count = min(_MAX_SWAPS, _MAX_WORD_OPERATIONS // basis.size, 16 << bit_count)
        _search_long_parities(basis, target, word_count, rng.integers(row_count, size=swap_count), min_errors, best)
    return np.flatnonzero(np.unpackbits(best[word_count:].view(np.uint8), bitorder="little"))


@jit_inlined
def _compute_hamming_distance(first: np.ndarray, second: np.ndarray, word_count: int) -> int:
    distance = 0
    for index in range(word_count):
        distance += popcount(first[index] ^ second[index])
    return distance


@jit_inlined
def _xor_vectors(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    for index in range(out.size):
        out[index] = first[index] ^ second[index]


@jit_inlined
def _is_bit_set(vector: np.ndarray, row: int) -> bool:
    return (vector[row >> 6] >> (row & 63)) & 1 != 0


@jit_cached
def _search_short_parities(
    basis: np.ndarray, target: np.ndarray, word_count: int, row_count: int, include_triples: bool, best: np.ndarray
) -> int:
    """Try every parity of up to two or three bits. Write the best residual to `best`, and return its error count."""
    after_first = np.zeros_like(target)
    after_second = np.zeros_like(target)
    min_errors = _compute_hamming_distance(target, after_first, word_count)
    min_errors = min(min_errors, row_count - min_errors)
    # The index −1 means no bit, so shorter parities come first and win ties.
    for first in range(-1, len(basis) if include_triples else 0):
        for second in range(first + (first >= 0), len(basis)):
            for index in range(target.size):
                after_first[index] = target[index] ^ (basis[first, index] if first >= 0 else 0)
                after_second[index] = after_first[index] ^ (basis[second, index] if second >= 0 else 0)
            for third in range(second + 1, len(basis)):
                errors = _compute_hamming_distance(after_second, basis[third], word_count)
                if min(errors, row_count - errors) < min_errors:
                    min_errors = min(errors, row_count - errors)
                    _xor_vectors(after_second, basis[third], best)
    return min_errors


@jit_inlined
def _eliminate_row(basis: np.ndarray, target: np.ndarray, pivot: int, row: int) -> None:
    """Make ``basis[pivot]`` the only vector with a 1 in `row`."""
    for other in range(len(basis)):
        if other != pivot and _is_bit_set(basis[other], row):
            _xor_vectors(basis[other], basis[pivot], basis[other])
    if _is_bit_set(target, row):
        _xor_vectors(target, basis[pivot], target)


@jit_cached
def _search_long_parities(
    basis: np.ndarray, target: np.ndarray, word_count: int, swap_rows: np.ndarray, min_errors: int, best: np.ndarray
) -> None:
    """Pivot on each of `swap_rows` in turn, and write any residual with fewer than `min_errors` errors to `best`."""
    rank = 0
    zero = np.zeros_like(target)
    for pivot in range(len(basis)):
        for row in range(64 * word_count):
            if _is_bit_set(basis[pivot], row):
                _eliminate_row(basis, target, pivot, row)
                _xor_vectors(basis[pivot], zero, basis[rank])
                rank += 1
                break
    basis = basis[:rank]
    for step in range(swap_rows.size):
        row = swap_rows[step]
        for index in range(rank + 1):
            correction = basis[index] if index < rank else zero
            errors = _compute_hamming_distance(target, correction, word_count)
            if errors < min_errors:
                min_errors = errors
                _xor_vectors(target, correction, best)
        if min_errors == 0:
            return
        for offset in range(rank):
            pivot = (step + offset) % rank
            if _is_bit_set(basis[pivot], row):
                _eliminate_row(basis, target, pivot, row)
                break
