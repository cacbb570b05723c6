"""Exact binomial sampling from counter-based streams.

The method is Hörmann's transformed rejection (BTRS; J. Stat. Comput. Simul. 46, 1993), or inversion where the mean is
under 10. Most first proposals fall in the squeeze region, so one vectorised pass accepts them. The remaining rows
propose in rounds, which also vectorise, because bounds decide nearly all of their acceptance tests.

As in that paper, n is the number of trials, p ≤ 1/2 the probability of the rarer outcome, and k its count.
"""

import math

import numpy as np

from qusfc.numerics.allocation import TILE_SIZE, allocate_aligned, allocate_on_stack
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.streams import hash_counter, sample_uniform

_MIN_REJECTION_MEAN = 10.0
_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)
_STIRLING_ERRORS = np.array(
    [math.lgamma(k + 1) - (k + 0.5) * math.log(k + 1) + k + 1 - _HALF_LOG_TAU for k in range(30)]
)
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# An upper bound on the absolute error of `_approximate_log`.
_MAX_LOG_ERROR = 1e-7


@jit_cached
def sample_binomial(shots: int, probabilities: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the successes in `shots` trials, as floats: [outputs, rows]. Row r uses only the stream `keys[r]`."""
    output_count, row_count = probabilities.shape
    n = float(shots)
    counts = allocate_aligned((output_count, row_count))
    pending_rows = allocate_on_stack(np.uint64)
    pending_keys = allocate_on_stack(np.uint64)
    pending_probabilities = allocate_on_stack(np.float64)
    for output in range(output_count):
        for start in range(0, row_count, TILE_SIZE):
            tile = slice(start, start + TILE_SIZE)
            tile_probabilities = probabilities[output, tile]
            tile_keys = keys[tile]
            tile_counts = counts[output, tile]
            # A count of −1 marks a row whose first proposal is not accepted by the squeeze.
            for row in range(tile_counts.size):
                p = min(tile_probabilities[row], 1 - tile_probabilities[row])
                k, is_in_squeeze, _ = _propose_count(n, p, hash_counter(tile_keys[row], output), 0)
                is_accepted = is_in_squeeze & (n * p >= _MIN_REJECTION_MEAN)
                tile_counts[row] = _count_successes(n, tile_probabilities[row], k) if is_accepted else -1.0
            marked_count = 0
            for row in range(tile_counts.size):
                pending_rows[marked_count] = row
                marked_count += tile_counts[row] < 0
            pending_count = 0
            for row in pending_rows[:marked_count]:
                p = min(tile_probabilities[row], 1 - tile_probabilities[row])
                key = hash_counter(tile_keys[row], output)
                if n * p >= _MIN_REJECTION_MEAN:
                    pending_rows[pending_count] = row
                    pending_keys[pending_count] = key
                    pending_probabilities[pending_count] = tile_probabilities[row]
                    pending_count += 1
                else:
                    tile_counts[row] = _count_successes(n, tile_probabilities[row], _sample_by_inversion(n, p, key))
            _sample_by_rejection(n, pending_count, pending_rows, pending_keys, pending_probabilities, tile_counts)
    return counts


@jit_inlined
def _sample_by_rejection(
    n: float, pending_count: int, rows: np.ndarray, keys: np.ndarray, probabilities: np.ndarray, counts: np.ndarray
) -> None:
    """Fill `counts` at the first `pending_count` of `rows`. Each round moves its rejected rows to the front."""
    proposals = allocate_on_stack(np.float64)
    thresholds = allocate_on_stack(np.float64)
    margins = allocate_on_stack(np.float64)
    attempt = 0
    while pending_count:
        for i in range(pending_count):
            p = min(probabilities[i], 1 - probabilities[i])
            proposals[i], is_in_squeeze, threshold = _propose_count(n, p, keys[i], attempt)
            thresholds[i] = 0.0 if is_in_squeeze else threshold
        for i in range(pending_count):
            p = min(probabilities[i], 1 - probabilities[i])
            margins[i] = _estimate_margin(n, p, proposals[i], thresholds[i])
        proposal_count = pending_count
        pending_count = 0
        for i in range(proposal_count):
            margin = margins[i]
            if margin == 0:
                p = min(probabilities[i], 1 - probabilities[i])
                margin = _compute_log_ratio(n, p, proposals[i]) - math.log(thresholds[i])
            counts[rows[i]] = _count_successes(n, probabilities[i], proposals[i])
            rows[pending_count] = rows[i]
            keys[pending_count] = keys[i]
            probabilities[pending_count] = probabilities[i]
            pending_count += margin < 0
        attempt += 1


@jit_inlined
def _count_successes(n: float, success_probability: float, k: float) -> float:
    """Return the number of successes, given the count k of the rarer outcome."""
    return n - k if success_probability > 0.5 else k


@jit_inlined
def _propose_count(n: float, p: float, key: np.uint64, attempt: int) -> tuple[float, bool, float]:
    """Return a proposal k, whether the squeeze accepts it, and otherwise the threshold for Pr(k) / Pr(mode)."""
    u = sample_uniform(key, 2 * attempt) - 0.5
    v = sample_uniform(key, 2 * attempt + 1)
    standard_deviation = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * standard_deviation
    a = -0.0873 + 0.0248 * b + 0.01 * p
    u_s = 0.5 - abs(u)
    k = np.floor((2 * a / u_s + b) * u + n * p + 0.5)
    is_in_squeeze = (u_s >= 0.07) & (v * b <= 0.92 * b - 4.2)
    threshold = v * (2.83 * b + 5.1) * standard_deviation * u_s * u_s / (b * (a + b * u_s * u_s))
    return k, is_in_squeeze, threshold


@jit_inlined
def _estimate_margin(n: float, p: float, k: float, threshold: float) -> float:
    """Return a value with the sign of log(Pr(k) / Pr(mode)) − log(threshold), or 0 if the bounds cannot decide it.

    The bounds around the normal approximation are Kachitvichyanukul and Schmeiser's.
    """
    variance = n * p * (1 - p)
    distance = abs(k - np.floor((n + 1) * p))
    ratio = distance / variance
    margin = -0.5 * distance * ratio - _approximate_log(threshold)
    error_bound = ratio * ((distance * (distance / 3 + 0.625) + 1 / 6) / variance + 0.5) + _MAX_LOG_ERROR
    margin = margin if (distance < variance / 2 - 1) & (abs(margin) > error_bound) else 0.0
    margin = 1.0 if threshold == 0 else margin
    return margin if (k >= 0) & (k <= n) else -1.0


@jit_inlined
def _approximate_log(x: float) -> float:
    """Return log x to within `_MAX_LOG_ERROR`. Unlike the C library's function, it vectorises.

    It writes x = 2^e m with m near 1, and sums the series of log m = 2 artanh((m − 1) / (m + 1)).
    """
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    z = (mantissa - 1) / (mantissa + 1)
    square = z * z
    return np.int32(exponent) * math.log(2) + z * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@jit_inlined
def _compute_log_ratio(n: float, p: float, k: float) -> float:
    """Return log(Pr(k) / Pr(mode))."""
    mode = np.floor((n + 1) * p)
    odds = p / (1 - p)
    return (
        (mode + 0.5) * math.log((mode + 1) / (odds * (n - mode + 1)))
        + (n + 1) * math.log1p((k - mode) / (n - k + 1))
        + (k + 0.5) * math.log(odds * (n - k + 1) / (k + 1))
        + _compute_stirling_error(mode)
        + _compute_stirling_error(n - mode)
        - _compute_stirling_error(k)
        - _compute_stirling_error(n - k)
    )


@jit_inlined
def _compute_stirling_error(k: float) -> float:
    """Return log k! minus Stirling's approximation of it."""
    if k < _STIRLING_ERRORS.size:
        return _STIRLING_ERRORS[int(k)]
    inverse = 1 / (k + 1)
    square = inverse * inverse
    return (1 / 12 - (1 / 360 - (1 / 1260 - square / 1680) * square) * square) * inverse


@jit_inlined
def _sample_by_inversion(n: float, p: float, key: np.uint64) -> float:
    """Return k by a sequential search of the cumulative distribution."""
    remainder = sample_uniform(key, 0)
    k = 0.0
    mass = math.exp(n * math.log1p(-p))
    odds = p / (1 - p)
    # The last condition ends the search if rounding leaves the sum of the masses below the uniform sample.
    while remainder >= mass and k < n and mass > 1e-20:
        remainder -= mass
        k += 1
        mass *= odds * (n - k + 1) / k
    return k
