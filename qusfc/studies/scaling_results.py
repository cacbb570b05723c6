"""The statistics of the scaling study: how the cost of learning grows with the number of input bits N."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from qusfc.learning.settings import Settings
from qusfc.learning.statistics import Interval, compute_critical_value

COST_MEASURES = ("generations", "evaluations")
SCALING_MACHINE_LABELS = {"classical": "classical", "ti": "phases πp", "equal": "equal phases", "free": "free phases"}
# Above this failure rate, the cost depends more on the generation limit than on the machine.
MAX_FITTED_FAILURE_RATE = 0.5


class LogEstimate(NamedTuple):
    """The logarithm of an estimate, and each target's influence on it by the delta method, [targets]."""

    value: float
    influence: np.ndarray

    @property
    def variance(self) -> float:
        return float(self.influence.var(ddof=1)) / self.influence.size

    def to_interval(self) -> Interval:
        """Return the estimate itself, not its logarithm, with a 95% interval."""
        value, low, high, confidence = _build_interval(self.value, self.variance, self.influence.size)
        return Interval(math.exp(value), math.exp(low), math.exp(high), confidence)

    def divide_by(self, other: LogEstimate) -> LogEstimate:
        """Return the ratio of the two estimates, paired by target."""
        return LogEstimate(self.value - other.value, self.influence - other.influence)


@dataclass(frozen=True, eq=False)
class ScalingSample:
    """One machine's trials at one N. Each array is [targets, trials].

    Example:
        >>> generations = np.array([[10, 100], [20, 20]])
        >>> sample = ScalingSample(generations < 100, generations, 40 * generations)
        >>> sample.failures, round(sample.compute_cost("generations").value), sample.compute_median("generations")
        (1, 50, 20.0)
    """

    converged: np.ndarray
    generations: np.ndarray
    evaluations: np.ndarray

    @property
    def failures(self) -> int:
        return int((~self.converged).sum())

    def compute_log_cost(self, measure: str) -> LogEstimate:
        """Return the logarithm of `compute_cost`, or NaN if the cost is zero or no trial converged."""
        costs = self._get_trial_costs(measure).mean(axis=1)
        success_rates = self.converged.mean(axis=1)
        if not (costs.any() and success_rates.any()):
            return LogEstimate(math.nan, np.full(costs.size, math.nan))
        influence = costs / costs.mean() - success_rates / success_rates.mean()
        return LogEstimate(math.log(costs.mean() / success_rates.mean()), influence)

    def compute_cost(self, measure: str) -> Interval:
        """Return the total cost of all trials, failed ones included, per converged trial. NaN if none converged."""
        if self.converged.any() and not self._get_trial_costs(measure).any():
            return Interval(0.0, math.nan, math.nan, 0.95)
        return self.compute_log_cost(measure).to_interval()

    def compute_median(self, measure: str) -> float:
        """Return the lower median cost, with failed trials sorted last. NaN if the median trial failed."""
        sorted_costs = np.sort(np.where(self.converged, self._get_trial_costs(measure), math.nan), axis=None)
        return float(sorted_costs[(sorted_costs.size - 1) // 2])

    def _get_trial_costs(self, measure: str) -> np.ndarray:
        return {"generations": self.generations, "evaluations": self.evaluations}[measure]


class GrowthFit(NamedTuple):
    """An exponential and a power law, fitted to the logarithm of a cost.

    Attributes:
        bits: The values of N in the fit.
        exponent: b in cost ∝ (2^N)^b.
        power: a in cost ∝ N^a.
        best: The law with the smaller residual, or None with fewer than three points.
    """

    bits: tuple[int, ...]
    exponent: Interval
    power: Interval
    best: Literal["exponent", "power"] | None


@dataclass(frozen=True)
class ScalingSeries:
    """One machine in one comparison, on one kind of target. A `measure` is one of `COST_MEASURES`.

    Attributes:
        target: ``"constant"`` or ``"random"``.
        machine: A key of `SCALING_MACHINE_LABELS`.
        settings: The settings of its searches, with the tolerance of the finished circuit.
        part_tolerances: The tolerance of each search, by N.
        samples, classical: Its trials by N, and the classical machine's on the same targets.
    """

    comparison: str
    target: str
    machine: str
    settings: Settings
    part_tolerances: dict[int, float]
    samples: dict[int, ScalingSample]
    classical: dict[int, ScalingSample]

    @property
    def is_quantum(self) -> bool:
        return self.machine != "classical"

    def fit(self, measure: str) -> GrowthFit:
        """Fit the growth of the cost, over the N at which at least half of the trials converged."""
        log_costs = {
            bits: sample.compute_log_cost(measure)
            for bits, sample in self.samples.items()
            if sample.failures <= MAX_FITTED_FAILURE_RATE * sample.converged.size
        }
        return _fit_growth(log_costs)

    def advantage(self, measure: str, bits: int) -> Interval:
        """Return the classical cost divided by this machine's, paired by target. Above 1, this machine is ahead."""
        return self._compute_log_advantage(measure, bits).to_interval()

    def fit_advantage_exponent(self, measure: str) -> Interval:
        """Fit b in advantage ∝ (2^N)^b, over every N at which both machines have a cost."""
        return _fit_growth({bits: self._compute_log_advantage(measure, bits) for bits in self.samples}).exponent

    def standing(self, measure: str, bits: int) -> str:
        """Return ``"ahead"`` or ``"behind"`` if the interval of the advantage excludes 1, and otherwise the reason."""
        if not self.samples[bits].converged.any():
            return "never converged"
        if not self.classical[bits].converged.any():
            return "alone in converging"
        advantage = self.advantage(measure, bits)
        if math.isnan(advantage.value):
            return "no ratio (a cost of 0)"
        if advantage.low > 1:
            return "ahead"
        if advantage.high < 1:
            return "behind"
        return "no clear difference"

    def verdict(self, measure: str) -> str:
        """Return two sentences: the `standing` at every N, and the trend of the advantage."""
        clauses = []
        for standing, group in groupby(self.samples, lambda bits: self.standing(measure, bits)):
            first_bits, *other_bits = group
            bit_range = f"{first_bits} to {other_bits[-1]}" if other_bits else str(first_bits)
            clauses.append(f"{standing} at N = {bit_range}")
        standings = "; ".join(clauses)

        exponent = self.fit_advantage_exponent(measure)
        if exponent.low > 0:
            trend = "grows with N"
        elif exponent.high < 0:
            trend = "falls with N"
        else:
            trend = "has no clear trend"
        return f"{standings[0].upper()}{standings[1:]}. The ratio {trend}."

    def _compute_log_advantage(self, measure: str, bits: int) -> LogEstimate:
        return self.classical[bits].compute_log_cost(measure).divide_by(self.samples[bits].compute_log_cost(measure))


class ScalingComparison(NamedTuple):
    """Machines that learn the same targets by one strategy.

    Attributes:
        machines: The quantum machines. The classical machine always runs.
        bits: The default values of N.
        settings: Overrides of the defaults of `learn`, for every machine.
        matched: Whether every search also has the classical machine's settings and tolerance.
    """

    label: str
    strategy: str
    machines: tuple[str, ...]
    bits: Sequence[int]
    settings: Mapping[str, object]
    matched: bool = True


@dataclass(frozen=True)
class ScalingStudy:
    """The results of `study_scaling`, from `trials` trials on each of `targets` truth tables at each N."""

    seed: int
    targets: int
    trials: int
    comparisons: dict[str, ScalingComparison]
    series: tuple[ScalingSeries, ...]

    def get_series(self, comparison: str) -> list[ScalingSeries]:
        """Return the series of `comparison`. For each kind of target, the classical machine is first."""
        return [series for series in self.series if series.comparison == comparison]


def _build_interval(value: float, variance: float, target_count: int) -> Interval:
    """Return the 95% Student's t interval around `value`."""
    margin = compute_critical_value(0.95, target_count - 1) * math.sqrt(variance)
    return Interval(value, value - margin, value + margin, 0.95)


def _fit_slope(x: np.ndarray, estimates: Sequence[LogEstimate]) -> tuple[Interval, float]:
    """Return the least-squares slope of independent `estimates` against `x`, and the sum of squared residuals."""
    if len(estimates) < 2:
        return Interval(math.nan, math.nan, math.nan, 0.95), math.nan
    y = np.array([estimate.value for estimate in estimates])
    centred_x = x - x.mean()
    coefficients = centred_x / (centred_x @ centred_x)
    slope = float(coefficients @ y)
    variance = float(coefficients**2 @ [estimate.variance for estimate in estimates])
    residuals = y - y.mean() - slope * centred_x
    return _build_interval(slope, variance, estimates[0].influence.size), float(residuals @ residuals)


def _fit_growth(estimates_by_bits: Mapping[int, LogEstimate]) -> GrowthFit:
    """Fit both laws to the estimates that are not NaN."""
    bits = tuple(bits for bits, estimate in estimates_by_bits.items() if not math.isnan(estimate.value))
    estimates = [estimates_by_bits[bit_count] for bit_count in bits]
    exponent, exponent_residual = _fit_slope(np.array(bits) * math.log(2), estimates)
    power, power_residual = _fit_slope(np.log(bits), estimates)
    if len(bits) < 3:
        return GrowthFit(bits, exponent, power, None)
    return GrowthFit(bits, exponent, power, "exponent" if exponent_residual <= power_residual else "power")
