"""The speed-up in generations of one run over another, and the conditions under which it is meaningful."""

import math

import numpy as np

from qusfc.errors import InputError
from qusfc.learning.result import Result
from qusfc.learning.statistics import Interval, Tally, compute_critical_value
from qusfc.learning.task import Task
from qusfc.tables.display import format_summary_html

MAX_FAILURE_FRACTION = 0.05
# Below this mean, most trials converge in their initial population, before any learning.
MIN_MEAN_GENERATIONS = 0.5
# A bias from failed trials below one percentage point is accepted, whatever the size of the speed-up.
_NEGLIGIBLE_BIAS = 0.01


class Speedup(Interval):
    """The interval of 1 − n_c / n_c(baseline).

    Attributes:
        failures: The numbers of failed trials, which the means exclude, in the result and in the baseline.
    """

    failures: tuple[int, int] = (0, 0)

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if spec else repr(self)

    def __repr__(self) -> str:
        text = f"speed-up in generations: {self:.1%}"
        if any(self.failures):
            text += f", excluding {self.failures[0]:,} and {self.failures[1]:,} failed trials"
        return text

    def _repr_html_(self) -> str:
        return format_summary_html(
            [
                ("speed-up in generations", f"{self.value:.1%}"),
                (f"{100 * self.confidence:g}% interval", f"{self.low:.1%} to {self.high:.1%}"),
                ("failed trials excluded", "{:,} and {:,}".format(*self.failures)),
            ]
        )


class UndefinedSpeedupError(InputError):
    """The ratio of mean generations would be decided by failed trials or by a mean near 0."""


def speedup(result: Result | Tally, *, over: Result | Tally, confidence: float = 0.95) -> Speedup:
    """Return the fraction by which `result` needs fewer generations than `over`.

    The interval is the delta method's on the logarithm of the ratio. Two results with the same seed are paired by
    trial, and other runs are taken as independent. The speed-up is against the matched machine: one qubit is easy to
    simulate, so it is no advantage over classical computing.

    Raises:
        InputError: If failed trials could decide the ratio, or if a mean is below 0.5 generations. Also if two
            results differ in target, tolerance or shot policy, or a quantum and a classical one in strategy or
            bounds rule. Tallies carry no settings, so they are compared as they are.

    Example:
        >>> speedup(Tally(200, (0, 100, 100)), over=Tally(200, (0, 0, 50, 100, 50)))
        speed-up in generations: 50.0% (95% interval 47.1% to 52.8%)
    """
    tally = _get_tally("result", result)
    baseline = _get_tally("over", over)
    covariance = 0.0
    if isinstance(result, Result) and isinstance(over, Result):
        _check_comparable(result.task, over.task)
        if result.seed == over.seed:
            covariance = _compute_log_mean_covariance(result, over)
    _check_mean("result", tally)
    _check_mean("over", baseline)

    ratio = tally.moments()[0] / baseline.moments()[0]
    factor = math.nan
    degrees_of_freedom = min(tally.converged, baseline.converged) - 1
    if degrees_of_freedom:
        variance = _compute_log_mean_variance(tally) + _compute_log_mean_variance(baseline) - 2 * covariance
        factor = math.exp(compute_critical_value(confidence, degrees_of_freedom) * math.sqrt(max(variance, 0)))
    estimate = Speedup(1 - ratio, 1 - ratio * factor, 1 - ratio / factor, confidence)
    estimate.failures = (tally.failures, baseline.failures)
    _check_survivorship_bias(estimate, tally, baseline)
    return estimate


def _get_tally(name: str, run: Result | Tally) -> Tally:
    if isinstance(run, Result):
        return run.tally
    if not isinstance(run, Tally):
        raise InputError(f"{name} must be a Result or a Tally, not a {type(run).__name__}")
    return run


def _check_comparable(task: Task, baseline: Task) -> None:
    """Reject runs whose generations differ for a reason other than the one being measured."""

    def get_conditions(side: Task) -> dict[str, object]:
        conditions = {
            "targets": side.target,
            "tolerances": side.settings.tolerance,
            # Exact probabilities and the paper's 10^5 shots give the same generations; confirmed shots give more.
            "policies for shots": side.settings.shots if side.shot_policy.is_undersampled else None,
        }
        if task.machine.is_classical != baseline.machine.is_classical:
            conditions |= {"strategies": side.settings.strategy, "bounds rules": side.settings.bounds}
        return conditions

    baseline_conditions = get_conditions(baseline)
    for name, value in get_conditions(task).items():
        if value != baseline_conditions[name]:
            raise InputError(
                f"result and over have different {name}, which by itself changes the mean generations. "
                "To measure that difference, pass the .tally of each"
            )


def _check_mean(name: str, tally: Tally) -> None:
    """Reject a run whose mean over converged trials does not represent it."""
    if not tally.converged:
        raise UndefinedSpeedupError(f"speedup needs converged trials on both sides, but {name} has none")
    if tally.failures > max(1, MAX_FAILURE_FRACTION * tally.trials):
        raise UndefinedSpeedupError(
            f"{tally.failures:,} of the {tally.trials:,} trials of {name} failed, more than "
            f"{MAX_FAILURE_FRACTION:.0%}, so its mean has survivorship bias: raise max_generations"
        )
    mean = tally.moments()[0]
    if mean < MIN_MEAN_GENERATIONS:
        raise UndefinedSpeedupError(
            f"the mean of {name} is {mean:.2g} generations, below {MIN_MEAN_GENERATIONS}: most trials converge "
            "in generation 0, so a ratio has no meaning. Lower the tolerance"
        )


def _check_survivorship_bias(estimate: Speedup, tally: Tally, baseline: Tally) -> None:
    """Reject an estimate that failed trials would move by more than half its size and more than its margin."""
    imputed_value = 1 - _compute_imputed_mean(tally) / _compute_imputed_mean(baseline)
    margin = estimate.value - estimate.low
    if abs(imputed_value - estimate.value) > max(_NEGLIGIBLE_BIAS, abs(estimate.value) / 2, margin):
        raise UndefinedSpeedupError(
            f"failed trials ({tally.failures:,} and {baseline.failures:,}) decide this speed-up: it is "
            f"{estimate.value:.1%} without them and {imputed_value:.1%} with them. Raise max_generations"
        )


def _compute_imputed_mean(tally: Tally) -> float:
    """Return the mean over all trials, counting each failed one as one generation slower than the slowest other."""
    return (tally.moments()[0] * tally.converged + len(tally.histogram) * tally.failures) / tally.trials


def _compute_log_mean_variance(tally: Tally) -> float:
    mean, deviation = tally.moments()
    return (deviation / mean) ** 2 / tally.converged


def _compute_log_mean_covariance(result: Result, baseline: Result) -> float:
    """Return the covariance of the logarithms of two means whose trials of equal index share a random stream."""
    trial_count = min(result.converged.size, baseline.converged.size)
    paired_indices = np.flatnonzero(result.converged[:trial_count] & baseline.converged[:trial_count])
    total_product = math.prod(run.generations[run.converged].sum(dtype=float) for run in (result, baseline))
    if paired_indices.size < 2 or not total_product:
        return 0.0
    covariance = np.cov(result.generations[paired_indices], baseline.generations[paired_indices])[0, 1]
    return float(covariance * paired_indices.size / total_product)
