"""Exact multinomial sampling, as a chain of conditional binomials."""

import numpy as np

from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.binomial import sample_binomial
from qusfc.numerics.jit import jit_cached
from qusfc.numerics.streams import hash_counter


@jit_cached
def sample_multinomial(shots: int, probabilities: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the count of each outcome in `shots` trials: [outcomes, rows]. Row r uses only the stream `keys[r]`."""
    outcome_count, row_count = probabilities.shape
    counts = allocate_aligned((outcome_count, row_count))
    counts[:] = 0.0
    cumulative = allocate_aligned((outcome_count,))
    conditional_probability = allocate_aligned((1, 1))
    outcome_key = allocate_aligned((1,), np.uint64)
    for row in range(row_count):
        remaining_shots = shots
        total = 0.0
        for outcome in range(outcome_count):
            total += probabilities[outcome, row]
            cumulative[outcome] = total
        # In descending order, the last possible outcome has a conditional probability of exactly 1, so no shot is lost.
        for outcome in range(outcome_count - 1, -1, -1):
            if remaining_shots and probabilities[outcome, row] > 0:
                conditional_probability[0, 0] = probabilities[outcome, row] / cumulative[outcome]
                outcome_key[0] = hash_counter(keys[row], outcome)
                counts[outcome, row] = sample_binomial(remaining_shots, conditional_probability, outcome_key)[0, 0]
                remaining_shots -= int(counts[outcome, row])
    return counts
