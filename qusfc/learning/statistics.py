"""Statistics over many trials: n_c and the learning probability, each with its uncertainty."""

import math
from dataclasses import dataclass
from itertools import zip_longest
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.optimize import least_squares
lazy from scipy.special import ndtr, stdtrit

from qusfc.tables.display import format_summary_html
from qusfc.validation import check_float


def compute_critical_value(confidence: float, degrees_of_freedom: float = math.inf) -> float:
    """Return the half-width of a two-sided interval in standard errors, from Student's t distribution."""
    level = 0.5 + check_float("confidence", confidence, 0.01, 0.999999) / 2
    if degrees_of_freedom == math.inf:
        return NormalDist().inv_cdf(level)
    return float(stdtrit(degrees_of_freedom, level))


class Interval(NamedTuple):
    """An estimate and its confidence interval. A value that the data do not determine is NaN."""

    value: float
    low: float
    high: float
    confidence: float

    def __format__(self, spec: str) -> str:
        spec = spec or ".4g"
        if math.isnan(self.value):
            return "unknown"
        if math.isnan(self.low):
            return f"{self.value:{spec}}"
        return f"{self.value:{spec}} ({100 * self.confidence:g}% interval {self.low:{spec}} to {self.high:{spec}})"

    def __str__(self) -> str:
        return format(self)

    def _repr_html_(self) -> str:
        return format_summary_html(
            [
                ("estimate", f"{self.value:.4g}"),
                (f"{100 * self.confidence:g}% interval", f"{self.low:.4g} to {self.high:.4g}"),
            ]
        )


class Gaussian(NamedTuple):
    """The integrated Gaussian of Fig. 4: P(n) = height × Φ((n − centre) / width)."""

    centre: float
    width: float
    height: float

    def compute_cdf(self, generations: np.ndarray) -> np.ndarray:
        """Return P(n) at each of `generations`."""
        return self.height * ndtr((generations - self.centre) / self.width)

    def compute_pdf(self, generations: np.ndarray) -> np.ndarray:
        """Return ρ(n), the derivative of P(n), at each of `generations`."""
        curve = np.exp(-0.5 * ((generations - self.centre) / self.width) ** 2)
        return self.height * curve / (self.width * math.sqrt(2 * math.pi))


@dataclass(frozen=True)
class Tally:
    """Integer counts over trials. Tallies add exactly, in any order.

    Attributes:
        trials: The number of trials, converged or failed.
        histogram: The number of trials that converged in each generation.
        false_accepts: The number of converged trials whose exact fidelity is below 1 − ε; None if that is unknown.
        evaluations: The number of circuits that their searches ran.
        total_shots: The shots that they used.
        jobs: The number of batches that they need when they run in lockstep.
        qpu_seconds: Their part of a device's QPU time; None on a simulator.

    Example:
        >>> tally = Tally(trials=5, histogram=(0, 1, 2, 1))
        >>> tally.failures, tally.mean_generations().value, tally.learning_probability()
        (1, 2.0, array([0. , 0.2, 0.6, 0.8]))
    """

    trials: int = 0
    histogram: tuple[int, ...] = ()
    false_accepts: int | None = 0
    evaluations: int = 0
    total_shots: int = 0
    jobs: int = 0
    qpu_seconds: float | None = None

    def __add__(self, other: Tally) -> Tally:
        false_accepts = None
        if self.false_accepts is not None and other.false_accepts is not None:
            false_accepts = self.false_accepts + other.false_accepts
        qpu_seconds = self.qpu_seconds
        if other.qpu_seconds is not None:
            qpu_seconds = (qpu_seconds or 0) + other.qpu_seconds
        return Tally(
            trials=self.trials + other.trials,
            histogram=tuple(map(sum, zip_longest(self.histogram, other.histogram, fillvalue=0))),
            false_accepts=false_accepts,
            evaluations=self.evaluations + other.evaluations,
            total_shots=self.total_shots + other.total_shots,
            jobs=max(self.jobs, other.jobs),
            qpu_seconds=qpu_seconds,
        )

    @property
    def converged(self) -> int:
        """The number of trials that converged."""
        return sum(self.histogram)

    @property
    def failures(self) -> int:
        """The number of trials that did not converge."""
        return self.trials - self.converged

    def moments(self) -> tuple[float, float]:
        """Return the mean and the sample standard deviation of the converged trials' generations."""
        size = self.converged
        total = sum(generation * count for generation, count in enumerate(self.histogram))
        total_of_squares = sum(generation**2 * count for generation, count in enumerate(self.histogram))
        mean = total / size if size else math.nan
        variance = (size * total_of_squares - total**2) / (size * (size - 1)) if size > 1 else math.nan
        return mean, math.sqrt(variance)

    def mean_generations(self, confidence: float = 0.95) -> Interval:
        """Return n_c with its confidence interval. It is the mean over converged trials only, so check `failures`."""
        mean, deviation = self.moments()
        if self.converged < 2:
            return Interval(mean, math.nan, math.nan, confidence)
        margin = compute_critical_value(confidence, self.converged - 1) * deviation / math.sqrt(self.converged)
        return Interval(mean, max(mean - margin, 0.0), mean + margin, confidence)

    def learning_probability(self) -> np.ndarray:
        """Return P(n), the fraction of all trials converged by generation n, up to the last in which any converged."""
        return np.cumsum(self.histogram) / self.trials

    def gaussian(self) -> Gaussian:
        """Return the least-squares fit to P(n), whose height is the fraction of trials that converged.

        Its centre and width are NaN if the trials converged in fewer than three distinct generations.
        """
        height = self.converged / self.trials
        if np.count_nonzero(self.histogram) < 3:
            return Gaussian(math.nan, math.nan, height)
        observed = self.learning_probability()
        generations = np.arange(observed.size)

        def compute_residuals(parameters: np.ndarray) -> np.ndarray:
            centre, width = parameters
            return Gaussian(centre, width, height).compute_cdf(generations) - observed

        fit = least_squares(compute_residuals, self.moments(), bounds=([-np.inf, 1e-9], np.inf))
        return Gaussian(float(fit.x[0]), float(fit.x[1]), height)

    def _repr_html_(self) -> str:
        return format_summary_html(
            [("converged", f"{self.converged:,} of {self.trials:,}"), ("generations", f"{self.mean_generations():.2f}")]
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the summary statistics as JSON-serialisable data."""
        mean = self.mean_generations(0.95)
        mean_99 = self.mean_generations(0.99)
        return {
            "trials": self.trials,
            "converged": self.converged,
            "failures": self.failures,
            "mean_generations": None if math.isnan(mean.value) else mean.value,
            "interval_95": None if math.isnan(mean.low) else [mean.low, mean.high],
            "interval_99": None if math.isnan(mean_99.low) else [mean_99.low, mean_99.high],
            "false_accepts": self.false_accepts,
            "evaluations": self.evaluations,
            "total_shots": self.total_shots,
            "jobs": self.jobs,
            "qpu_seconds": self.qpu_seconds,
        }
