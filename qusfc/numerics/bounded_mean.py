"""A confidence interval for the mean of independent variables in [0, 1], valid at every sample size."""

import math

from scipy.optimize import brentq
from scipy.special import rel_entr


def compute_mean_interval(mean: float, sample_count: int, confidence: float) -> tuple[float, float]:
    """Return the Chernoff-Hoeffding interval around the `mean` of `sample_count` variables.

    It holds every μ with n · KL(mean ‖ μ) ≤ ln(2 / (1 − confidence)). The variables may have different distributions.

    Example:
        >>> [round(bound, 3) for bound in compute_mean_interval(0.9, 1000, 0.99)]
        [0.866, 0.928]
    """
    max_divergence = math.log(2 / (1 - confidence)) / sample_count
    return _compute_lower_bound(mean, max_divergence), 1 - _compute_lower_bound(1 - mean, max_divergence)


def _compute_lower_bound(mean: float, max_divergence: float) -> float:
    def compute_excess(expectation: float) -> float:
        return rel_entr(mean, expectation) + rel_entr(1 - mean, 1 - expectation) - max_divergence

    resolution = 1e-12
    if mean <= resolution or compute_excess(resolution) <= 0:
        return 0.0
    return brentq(compute_excess, resolution, mean, xtol=1e-14)
