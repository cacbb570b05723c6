"""Task fidelity (Eqs. 5 and 10), and its confidence interval when it is estimated from shots."""

import math

import numpy as np
from numpy.typing import ArrayLike

from qusfc.errors import InputError
from qusfc.numerics.allocation import TILE_SIZE, allocate_aligned, allocate_on_stack
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.targets.target import Target, TargetLike
from qusfc.validation import check_float_array

# A longer product could underflow, so after this many factors it is moved into a sum of logarithms.
_FACTORS_PER_LOGARITHM = 8


def fidelity(probabilities: ArrayLike, target: TargetLike) -> np.ndarray:
    """Return F = (Π_x Σ_y √(Pr(y|x) Pr_τ(y|x)))^(1/2^N), for Pr(1|x) of shape [..., 2^N].

    Exact probabilities give Eq. 5, and measured frequencies give Eq. 10. For a partial target, the product is over
    the inputs that it specifies.

    Example:
        >>> fidelity([[0.0, 1.0], [0.5, 0.5]], "01").round(4)
        array([1.    , 0.7071])
    """
    target = Target.of(target)
    probabilities = np.atleast_1d(check_float_array("probabilities", probabilities))
    input_count = target.probabilities.size
    if probabilities.shape[-1] != input_count:
        raise InputError(
            f"probabilities must have the shape [..., {input_count}] to match target, not {list(probabilities.shape)}"
        )
    is_valid = (probabilities >= 0) & (probabilities <= 1)
    if not is_valid.all():
        raise InputError(f"probabilities must lie in [0, 1], not {probabilities[~is_valid][0]}")
    specified = probabilities.reshape(-1, input_count).T[target.inputs].copy()
    return compute_fidelity(specified, target.given[:, None].copy()).reshape(probabilities.shape[:-1])


def compute_fidelity(probabilities: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return each row's F, for `probabilities` of shape [inputs, rows] and `target` of shape [inputs, 1 or rows]."""
    return np.sqrt(np.sqrt(compute_fitness(probabilities, target)))


@jit_cached
def compute_fitness(probabilities: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return F⁴, which ranks rows as F does and for one bit needs no root. Shapes are as in `compute_fidelity`."""
    input_count, row_count = probabilities.shape
    fitness = allocate_aligned((row_count,))
    log_sums = allocate_on_stack(np.float64)
    for tile_start in range(0, row_count, TILE_SIZE):
        start = np.uint64(tile_start)
        size = np.uint64(min(TILE_SIZE, row_count - tile_start))
        for i in range(start, start + size):
            fitness[i] = 1.0
        for x in range(input_count):
            shared_target = target[x, 0]
            if target.shape[1] > 1:
                for i in range(start, start + size):
                    fitness[i] *= min(_compute_squared_overlap(probabilities[x, i], target[x, i]), 1.0)
            elif shared_target == 0 or shared_target == 1:
                for i in range(start, start + size):
                    fitness[i] *= abs(1 - shared_target - probabilities[x, i])
            else:
                for i in range(start, start + size):
                    fitness[i] *= min(_compute_squared_overlap(probabilities[x, i], shared_target), 1.0)
            if input_count > 2 and (x % _FACTORS_PER_LOGARITHM == _FACTORS_PER_LOGARITHM - 1 or x == input_count - 1):
                for i in range(size):
                    log_sums[i] = math.log(fitness[start + i]) + (log_sums[i] if x >= _FACTORS_PER_LOGARITHM else 0.0)
                    fitness[start + i] = 1.0
        if input_count != 2:
            for i in range(size):
                if input_count == 1:
                    fitness[start + i] = fitness[start + i] ** 2
                else:
                    fitness[start + i] = math.exp(2 * log_sums[i] / input_count)
    return fitness


@jit_inlined
def _compute_squared_overlap[Probability: (float, np.ndarray)](p: Probability, q: Probability) -> Probability:
    """Return (Σ_y √(Pr(y|x) Pr_τ(y|x)))², where p = Pr(1|x) and q = Pr_τ(1|x)."""
    return p * q + (1 - p) * (1 - q) + 2 * np.sqrt(p * q * (1 - p) * (1 - q))


def compute_fidelity_interval(
    frequencies: np.ndarray, target: np.ndarray, shots: int, critical_value: float, variance: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return lower and upper bounds on each row's true fidelity. Shapes are as in `compute_fidelity`.

    Write F = cos δ. For any target, the estimate of δ from n shots in total has a standard error of 1 / (2 √n) if
    the inputs have equal fidelity, and somewhat more if not. The lower bound on F counts one additional wrong shot,
    which keeps its coverage when none was observed. The upper bound subtracts the infidelity that shot noise itself
    adds against a probabilistic target.

    Args:
        shots: The shots of each input.
        critical_value: The number of standard errors on each side.
        variance: What readout mitigation adds to each of `frequencies`. Its effect on −log F is added in quadrature.
    """
    input_count = len(frequencies)
    total_shots = shots * input_count
    squared_overlap = np.clip(_compute_squared_overlap(frequencies, target), 0.5 / shots, 1)
    arithmetic_mean = (1 / squared_overlap).mean(axis=0)
    geometric_mean = np.exp(-np.log(squared_overlap).mean(axis=0))
    variance_inflation = (arithmetic_mean - 1 + 1e-15) / (geometric_mean - 1 + 1e-15)
    margin = critical_value * np.sqrt(np.maximum(variance_inflation, 1) / (4 * total_shots))

    angle = np.arccos(compute_fidelity(frequencies, target))
    shot_noise_bias = ((target > 0) & (target < 1)).mean(axis=0) / (4 * shots)
    max_angle = np.minimum(np.sqrt(angle**2 + 1 / total_shots) + margin, math.pi / 2)
    min_angle = np.maximum(np.sqrt(np.maximum(angle**2 - shot_noise_bias, 0)) - margin, 0)
    low = np.sin(math.pi / 2 - max_angle)
    high = np.cos(min_angle)
    if variance is None:
        return low, high

    clipped = np.clip(frequencies, 0.5 / shots, 1 - 0.5 / shots)
    gradient = (np.sqrt(target / clipped) - np.sqrt((1 - target) / (1 - clipped))) / (2 * np.sqrt(squared_overlap))
    mitigation_margin = critical_value * np.sqrt((gradient**2 * variance).sum(axis=0)) / input_count
    log_fidelity, log_low, log_high = np.log(np.maximum([np.cos(angle), low, high], 1e-300))
    low = np.exp(log_fidelity - np.hypot(log_fidelity - log_low, mitigation_margin))
    high = np.exp(np.minimum(log_fidelity + np.hypot(log_high - log_fidelity, mitigation_margin), 0))
    return low, high
