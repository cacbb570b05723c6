"""Tests each claim of the paper against the measured results."""

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from qusfc.learning.statistics import Interval, Tally, compute_critical_value
from qusfc.studies.paper_results import (
    FULL_CONFIG,
    PAPER_MACHINE_LABELS,
    UNKNOWN_INTERVAL,
    Control,
    Figure4Results,
    PaperResults,
    Performance,
    estimate_speedup,
)

PAPER_SPEEDUP = 0.36
# No sample can show that a difference is exactly zero, so a claim of equality or of a good fit needs a margin.
EQUIVALENCE_MARGIN = 0.05
_EQUIVALENT = (-EQUIVALENCE_MARGIN, EQUIVALENCE_MARGIN)
_FASTER = (0, math.inf)
_SLOWER = (-math.inf, 0)


class Claim(NamedTuple):
    """A statement of the paper, and the measurements that test it.

    Attributes:
        source: Where the paper makes the statement.
        measure: The name of the measured quantity.
        band: The open range of that quantity in which the claim holds.
        experiment, simulation: Its estimate on Aer and on the native backend, or None where it is not measured.
        format_spec: How to format it. The default suits a speed-up.
    """

    name: str
    source: str
    statement: str
    measure: str
    band: tuple[float, float]
    experiment: Interval | None = None
    simulation: Interval | None = None
    format_spec: str = ".1%"

    @property
    def verdict(self) -> Literal["supported", "contradicted", "inconclusive"]:
        """Whether the interval is inside `band`, outside it, or neither. The simulation, with more trials, decides."""
        estimate = self.simulation or self.experiment or UNKNOWN_INTERVAL
        low, high = self.band
        if low < estimate.low and estimate.high < high:
            return "supported"
        if estimate.high <= low or estimate.low >= high:
            return "contradicted"
        return "inconclusive"


def judge(results: PaperResults) -> list[Claim]:
    """Return every claim of the paper that the one-bit machine can test, with its measurements and verdict."""
    return [
        *_build_phase_claims(results.figure_4),
        *_build_dephasing_claims(results.dephased_experiment, results.dephased_simulation),
        _build_agreement_claim(results),
        *_build_interference_claims(results),
        *_build_control_claims(results.controls),
    ]


def _build_phase_claims(results: Figure4Results) -> list[Claim]:
    experiment = results.experiment
    simulation = results.simulation

    def build_speedup_claim(machine: str, source: str, statement: str, band: tuple[float, float]) -> Claim:
        return Claim(
            name=machine,
            source=source,
            statement=statement,
            measure="speed-up",
            band=band,
            experiment=experiment[machine].speedup if machine in experiment else None,
            simulation=simulation[machine].speedup,
        )

    def build_headline_claim(machine: str) -> Claim:
        label = PAPER_MACHINE_LABELS[machine]
        statement = f"With {label}, the quantum machine learns about {PAPER_SPEEDUP:.0%} faster."
        band = _compute_paper_band(simulation[machine].tally, simulation["classical"].tally)
        return build_speedup_claim(machine, "Fig. 4", statement, band)

    return [
        build_headline_claim("delta_0"),
        build_headline_claim("delta_ti"),
        Claim(
            name="same_speed",
            source="Section III C",
            statement="Δ_TI does nearly as well as Δ = 0.",
            measure="speed-up of Δ_TI over Δ = 0",
            band=_EQUIVALENT,
            experiment=estimate_speedup(experiment["delta_ti"].tally, experiment["delta_0"].tally),
            simulation=estimate_speedup(simulation["delta_ti"].tally, simulation["delta_0"].tally),
        ),
        build_speedup_claim("delta_half_pi", "Fig. 4", "With Δ = π/2, there is no speed-up.", _EQUIVALENT),
        build_speedup_claim("delta_pi", "Section II C", "With Δ = π, interference is a disadvantage.", _SLOWER),
        Claim(
            name="gaussian",
            source="Fig. 4",
            statement="An integrated Gaussian fits P(n) well.",
            measure="maximum deviation of P(n) from its fit, over the four machines",
            band=(-math.inf, EQUIVALENCE_MARGIN),
            experiment=_estimate_fit_error(experiment),
            simulation=_estimate_fit_error(simulation),
            format_spec=".3f",
        ),
    ]


def _build_dephasing_claims(
    experiment: Mapping[float, Performance], simulation: Mapping[float, Performance]
) -> list[Claim]:
    def select_coherent_speedup(runs: Mapping[float, Performance]) -> Interval:
        return _select_min_speedup(run.speedup for rate, run in runs.items() if rate < 1)

    def select_adjacent_speedup(runs: Mapping[float, Performance]) -> Interval:
        pairs = pairwise(runs.values())
        return _select_min_speedup(estimate_speedup(run.tally, next_run.tally) for run, next_run in pairs)

    max_coherent_rate = max(rate for rate in simulation if rate < 1)
    return [
        Claim(
            name="robust",
            source="Fig. 5",
            statement="The speed-up persists while any coherence remains.",
            measure=f"minimum speed-up for γ up to {max_coherent_rate:g}",
            band=_FASTER,
            experiment=select_coherent_speedup(experiment),
            simulation=select_coherent_speedup(simulation),
        ),
        Claim(
            name="rising",
            source="Fig. 5",
            statement="n_c increases with γ.",
            measure="minimum speed-up of one γ over the next",
            band=_FASTER,
            experiment=select_adjacent_speedup(experiment),
            simulation=select_adjacent_speedup(simulation),
        ),
        Claim(
            name="dephased",
            source="Section III D",
            statement="Fully dephased, the quantum machine learns as the classical one does.",
            measure="speed-up at γ = 1",
            band=_EQUIVALENT,
            experiment=experiment[1].speedup,
            simulation=simulation[1].speedup,
        ),
    ]


def _build_agreement_claim(results: PaperResults) -> Claim:
    figure_4 = results.figure_4
    pairs = [(run.tally, figure_4.simulation[name].tally) for name, run in figure_4.experiment.items()]
    pairs += [(run.tally, results.dephased_simulation[rate].tally) for rate, run in results.dephased_experiment.items()]
    z_scores = [abs(math.log1p(-estimate_speedup(*pair).value)) / _compute_log_ratio_error(pair) for pair in pairs]
    degrees_of_freedom = max(1, min(aer_tally.converged for aer_tally, _ in pairs) - 1)
    # With the Bonferroni correction, backends that agree exceed this limit for about one seed in a hundred.
    limit = compute_critical_value(1 - 0.01 / len(pairs), degrees_of_freedom)
    return Claim(
        name="agreement",
        source="Figs. 4 and 5",
        statement="The experiments agree with the numerical predictions.",
        measure=f"maximum difference in n_c between Aer and native over {len(pairs)} settings, in standard errors",
        band=(-math.inf, limit),
        experiment=_create_exact_interval(float(np.max(z_scores))),
        format_spec=".2f",
    )


def _build_interference_claims(results: PaperResults) -> list[Claim]:
    return [
        Claim(
            name="interference",
            source="Eqs. 6 and 11",
            statement="Interference adds (1 − γ) Λ cos Δ to F⁴.",
            measure="maximum error on random inputs",
            band=(-math.inf, 1e-9),
            experiment=_create_exact_interval(results.interference_error),
            format_spec=".0e",
        ),
        Claim(
            name="region",
            source="Section II C",
            statement="The optimal phase enlarges the region of acceptable hypotheses.",
            measure="area with Δ = 0 divided by the classical area",
            band=(1, math.inf),
            simulation=_create_exact_interval(results.regions["delta_0"].ratio),
            format_spec=".1f",
        ),
    ]


def _build_control_claims(controls: Mapping[str, Control]) -> list[Claim]:
    speedups = {name: control.machines["delta_ti"].speedup for name, control in controls.items()}
    target_speedups = [speedup for name, speedup in speedups.items() if name.startswith("target_")]
    return [
        Claim(
            name="targets",
            source="Sections II C and III C",
            statement="The other tasks have a speed-up too, and Δ_TI needs no knowledge of the target.",
            measure="minimum speed-up of Δ_TI on τ.2 to τ.4",
            band=_FASTER,
            simulation=_select_min_speedup(target_speedups),
        ),
        Claim(
            name="handicap",
            source="Appendix B.2",
            statement="The quantum machine is faster even at the classical machine's best W and Cr.",
            measure="speed-up of Δ_TI at the classical optimum of Fig. 7",
            band=_FASTER,
            # This control is absent if Fig. 7's classical grid has no reliable cell.
            simulation=speedups.get("classical_optimum") or UNKNOWN_INTERVAL,
        ),
    ]


def _create_exact_interval(value: float) -> Interval:
    return Interval(value, value, value, 1.0)


def _select_min_speedup(speedups: Iterable[Interval | None]) -> Interval:
    """Return the interval with the lowest upper bound if any is negative, otherwise that with the lowest lower bound.

    An unknown interval has the lowest lower bound.
    """

    def get_sort_key(interval: Interval) -> tuple[float, float]:
        low = -math.inf if math.isnan(interval.low) else interval.low
        return min(0, interval.high), low

    return min((speedup or UNKNOWN_INTERVAL for speedup in speedups), key=get_sort_key)


def _compute_log_ratio_error(tallies: tuple[Tally, Tally], sample_size: int | None = None) -> float:
    """Return the standard error of the log ratio of two n_c. `sample_size` defaults to each one's converged trials."""
    variance = 0.0
    for tally in tallies:
        mean, deviation = tally.moments()
        if not mean > 0:
            return math.nan
        variance += (deviation / mean) ** 2 / (sample_size or tally.converged)
    return math.sqrt(variance)


def _compute_paper_band(quantum: Tally, classical: Tally) -> tuple[float, float]:
    """Return the 95% interval of the paper's speed-up, assuming that its trials have the variance of ours."""
    standard_error = _compute_log_ratio_error((quantum, classical), FULL_CONFIG.experiment_trials)
    factor = math.exp(compute_critical_value(0.95) * standard_error)
    paper_ratio = 1 - PAPER_SPEEDUP
    return 1 - paper_ratio * factor, 1 - paper_ratio / factor


def _estimate_fit_error(machines: Mapping[str, Performance]) -> Interval:
    """Return the maximum deviation of P(n) from its fit, with the Dvoretzky–Kiefer–Wolfowitz bound on P(n)."""
    tallies = [run.tally for name, run in machines.items() if name != "delta_pi"]
    deviations = []
    for tally in tallies:
        observed = tally.learning_probability()
        fitted = tally.gaussian().compute_cdf(np.arange(observed.size))
        deviations.append(np.abs(fitted - observed).max() if observed.size else math.nan)
    max_deviation = float(np.max(deviations))
    min_trials = min(tally.trials for tally in tallies)
    margin = math.sqrt(math.log(2 * len(tallies) / 0.05) / (2 * min_trials))
    return Interval(max_deviation, max(max_deviation - margin, 0.0), max_deviation + margin, 0.95)
