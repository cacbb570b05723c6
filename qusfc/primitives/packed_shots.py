"""The kernel that samples shots from outcome probabilities, directly into the byte layout of a `BitArray`."""

import numpy as np

from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.streams import sample_uniform

# The guide table has about one bucket for each shot, up to this limit.
_MAX_BUCKETS = 1 << 22


@jit_cached
def sample_packed_shots(probabilities: np.ndarray, bit_masks: np.ndarray, keys: np.ndarray, packed: np.ndarray) -> None:
    """Sample an outcome for each shot, by inverting the cumulative distribution with a guide table.

    Args:
        probabilities: [outcomes, rows]. Each row is normalised here.
        bit_masks: The bits of `packed` that each bit of an outcome sets, [outcome bits, bytes].
        keys: The random stream of each row.
        packed: The outcomes are ORed into it, [rows, shots, bytes].
    """
    row_count, shot_count, byte_count = packed.shape
    outcome_bytes = _build_outcome_bytes(bit_masks)
    cumulative = allocate_aligned((len(probabilities),))
    # A power of two, so that the bucket of a uniform number is exact.
    bucket_count = 1
    while bucket_count < min(shot_count, _MAX_BUCKETS):
        bucket_count *= 2
    first_outcomes = allocate_aligned((bucket_count + 1,), np.uint32)
    for row in range(row_count):
        _fill_cumulative(probabilities, row, cumulative)
        _fill_guide_table(cumulative, first_outcomes)
        key = keys[row]
        for shot in range(shot_count):
            uniform = sample_uniform(key, shot)
            outcome = np.uint64(first_outcomes[np.uint64(uniform * bucket_count)])
            # The first step is branchless, and is usually the only one.
            outcome += np.uint64(cumulative[outcome] <= uniform)
            while cumulative[outcome] <= uniform:
                outcome += np.uint64(1)
            if byte_count == 1:
                packed[row, shot, 0] |= outcome_bytes[outcome, 0]
                continue
            for byte in range(byte_count):
                packed[row, shot, byte] |= outcome_bytes[outcome, byte]


@jit_inlined
def _build_outcome_bytes(bit_masks: np.ndarray) -> np.ndarray:
    """Return the packed bytes of every outcome: [outcomes, bytes]."""
    bit_count, byte_count = bit_masks.shape
    outcome_bytes = allocate_aligned((1 << bit_count, byte_count), np.uint8)
    outcome_bytes[0] = 0
    for bit in range(bit_count):
        for outcome in range(1 << bit):
            for byte in range(byte_count):
                outcome_bytes[outcome + (1 << bit), byte] = outcome_bytes[outcome, byte] | bit_masks[bit, byte]
    return outcome_bytes


@jit_inlined
def _fill_cumulative(probabilities: np.ndarray, row: int, cumulative: np.ndarray) -> None:
    """Write the cumulative distribution of `row`. It ends in exactly 1, which terminates every search."""
    total = 0.0
    for outcome in range(cumulative.size):
        total += probabilities[outcome, row]
        cumulative[outcome] = total
    for outcome in range(cumulative.size):
        cumulative[outcome] /= total


@jit_inlined
def _fill_guide_table(cumulative: np.ndarray, first_outcomes: np.ndarray) -> None:
    """Write, for each bucket of [0, 1), the number of outcomes whose cumulative probability is in an earlier one."""
    bucket_count = first_outcomes.size - 1
    first_outcomes[:] = 0
    for outcome in range(cumulative.size):
        if cumulative[outcome] < 1:
            first_outcomes[int(cumulative[outcome] * bucket_count) + 1] += 1
    total = 0
    for bucket in range(bucket_count):
        total += first_outcomes[bucket]
        first_outcomes[bucket] = total
