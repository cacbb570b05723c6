"""Serialises results as summary.json. The keys are a stored format, so each one is written out here."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from qusfc.learning.settings import SETTINGS_SCHEMA
from qusfc.learning.statistics import Interval
from qusfc.report.figure_4 import describe_caveats
from qusfc.report.tables import generate_scaling_points, identify_series
from qusfc.report.text import CAVEAT
from qusfc.studies.claims import Claim
from qusfc.studies.paper_results import CONFIG_SCHEMA, Control, Figure4Results, Grid, PaperResults, Performance
from qusfc.studies.scaling_results import COST_MEASURES, ScalingSeries, ScalingStudy

FORMAT_VERSION = 1

type JsonObject = dict[str, Any]


def summarise_results(results: PaperResults, claims: Sequence[Claim]) -> JsonObject:
    """Return the contents of summary.json for a whole reproduction."""
    figure_4 = results.figure_4
    return _create_summary(
        figure_4,
        {
            "scope": CONFIG_SCHEMA.to_record(results.config),
            "settings": SETTINGS_SCHEMA.to_record(figure_4.settings),
            "caveat": CAVEAT,
            "claims": [_serialize_claim(claim) for claim in claims],
            "fig3": {
                name: {"trial": trajectory.trial, "generations": len(trajectory.fitness) - 1}
                for name, trajectory in results.trajectories.items()
            },
            "fig4": _serialize_figure_4(figure_4),
            "fig5": {
                backend: _serialize_dephasing(performances)
                for backend, performances in results.dephased_by_backend.items()
            },
            "fig7": {name: _serialize_optimum(grid) for name, grid in results.grids.items()},
            "controls": {name: _serialize_control(control) for name, control in results.controls.items()},
            "regions": {
                name: {"share": region.area, "ratio": region.ratio, "draws": region.expected_samples}
                for name, region in results.regions.items()
            },
            "scaling": _serialize_scaling(results.scaling),
        },
    )


def summarise_figure_4(results: Figure4Results) -> JsonObject:
    """Return the contents of summary.json for Fig. 4 alone. Its totals cover all the machines of the experiment."""
    total = results.total
    return _create_summary(
        results,
        {
            "backend": results.backend,
            "kind": results.kind,
            "trials": results.trials,
            "qubits": results.qubits,
            "mitigation": results.mitigation,
            "shots": results.shots.to_dict(),
            "simulation_shots": results.simulation_shots.to_dict(),
            "converged": total.converged,
            "failures": total.failures,
            "false_accepts": total.false_accepts,
            "total_shots": total.total_shots,
            "jobs": total.jobs,
            "qpu_seconds": total.qpu_seconds,
            "policy": results.settings.policy,
            "settings": SETTINGS_SCHEMA.to_record(results.settings),
            "caveat": describe_caveats(results),
            "fig4": _serialize_figure_4(results),
        },
    )


def _create_summary(figure_4: Figure4Results, content: JsonObject) -> JsonObject:
    """Return `content` as JSON values, after the header that every summary has."""
    header = {"format_version": FORMAT_VERSION, "seed": figure_4.seed, "versions": figure_4.versions}
    return {key: _convert_to_json(value) for key, value in (header | content).items()}


def _convert_to_json(value: object) -> object:
    """Return `value` with tuples as lists, and with None for NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _serialize_interval(interval: Interval | None) -> JsonObject | None:
    if interval is None:
        return None
    return {"value": interval.value, "low": interval.low, "high": interval.high, "confidence": interval.confidence}


def _serialize_performance(performance: Performance) -> JsonObject:
    return performance.tally.to_dict() | {"speedup": _serialize_interval(performance.speedup)}


def _serialize_claim(claim: Claim) -> JsonObject:
    return {
        "name": claim.name,
        "source": claim.source,
        "statement": claim.statement,
        "measure": claim.measure,
        "band": claim.band,
        "experiment": _serialize_interval(claim.experiment),
        "simulation": _serialize_interval(claim.simulation),
        "verdict": claim.verdict,
    }


def _serialize_figure_4(results: Figure4Results) -> JsonObject:
    """Return the statistics and the Gaussian fit of each machine, by backend."""
    backends: JsonObject = {}
    for backend, machines in results.by_backend.items():
        backends[backend] = {}
        for name, performance in machines.items():
            fit = performance.tally.gaussian()
            gaussian = {"centre": fit.centre, "width": fit.width, "height": fit.height}
            backends[backend][name] = _serialize_performance(performance) | {"gaussian": gaussian}
    return backends


def _serialize_dephasing(performances: Mapping[float, Performance]) -> list[JsonObject]:
    return [{"dephasing": rate} | _serialize_performance(performance) for rate, performance in performances.items()]


def _serialize_optimum(grid: Grid) -> JsonObject | None:
    optimum = grid.optimum
    if optimum is None:
        return None
    return {"weight": optimum.weight, "crossover": optimum.crossover} | optimum.tally.to_dict()


def _serialize_control(control: Control) -> JsonObject:
    machines = {name: _serialize_performance(performance) for name, performance in control.machines.items()}
    return {"group": control.group, "label": control.label, "machines": machines}


def _serialize_scaling(study: ScalingStudy) -> JsonObject:
    series_records = [
        {
            **identify_series(series),
            "matched": study.comparisons[series.comparison].matched,
            "settings": SETTINGS_SCHEMA.to_record(series.settings),
            **{measure: _serialize_growth(series, measure) for measure in COST_MEASURES},
            "points": list(generate_scaling_points(series)),
        }
        for series in study.series
    ]
    return {"targets": study.targets, "trials": study.trials, "series": series_records}


def _serialize_growth(series: ScalingSeries, measure: str) -> JsonObject:
    """Return the fit of one cost measure, and for a quantum machine its trend and verdict."""
    fit = series.fit(measure)
    growth: JsonObject = {
        "fit": {
            "bits": fit.bits,
            "exponent": _serialize_interval(fit.exponent),
            "power": _serialize_interval(fit.power),
            "best": fit.best,
        }
    }
    if series.is_quantum:
        growth["trend"] = _serialize_interval(series.fit_advantage_exponent(measure))
        growth["verdict"] = series.verdict(measure)
    return growth
