"""Formats each figure's data as CSV, with one observation per row. An unknown value is an empty cell."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from qusfc.learning.statistics import Interval, Tally
from qusfc.studies.paper_results import Control, Figure4Results, Grid, PaperResults, Performance, Trajectory
from qusfc.studies.scaling_results import COST_MEASURES, ScalingSeries, ScalingStudy
from qusfc.tables.writers import format_csv

type Row = dict[str, object]


def format_figure_4_tables(results: Figure4Results) -> dict[str, str]:
    """Return the text of Fig. 4's CSV files, by file stem."""
    return {
        "fig4": _format_rows(_generate_machine_rows(results)),
        "fig4_curves": _format_rows(_generate_curve_rows(results)),
    }


def format_paper_tables(results: PaperResults) -> dict[str, str]:
    """Return the text of all the CSV files of a whole reproduction, by file stem."""
    return format_figure_4_tables(results.figure_4) | {
        "fig3": _format_rows(_generate_agent_rows(results.trajectories)),
        "fig5": _format_rows(_generate_dephasing_rows(results)),
        "fig7": _format_rows(_generate_grid_rows(results.grids)),
        "controls": _format_rows(_generate_control_rows(results.controls)),
        "scaling": _format_rows(_generate_scaling_rows(results.scaling)),
    }


def identify_series(series: ScalingSeries) -> Row:
    """Return the columns that identify a series, in both scaling.csv and summary.json."""
    return {"comparison": series.comparison, "target": series.target, "machine": series.machine}


def generate_scaling_points(series: ScalingSeries) -> Iterator[Row]:
    """Yield the statistics of `series` at each N, for both scaling.csv and summary.json."""
    for bits, sample in series.samples.items():
        row: Row = {
            "bits": bits,
            "part_tolerance": series.part_tolerances[bits],
            "trials": sample.converged.size,
            "failures": sample.failures,
        }
        for measure in COST_MEASURES:
            advantage = series.advantage(measure, bits) if series.is_quantum else None
            row |= _get_interval_columns(measure, sample.compute_cost(measure))
            row[f"median_{measure}"] = sample.compute_median(measure)
            row |= _get_interval_columns(f"{measure}_advantage", advantage)
        yield row


def _format_rows(rows: Iterable[Row]) -> str:
    """Return CSV text whose columns are the keys of the first row. A later row may omit some."""
    rows = list(rows)
    header = list(rows[0]) if rows else []
    return format_csv(header, ([row.get(column) for column in header] for row in rows))


def _get_interval_columns(name: str, interval: Interval | None) -> Row:
    columns = (name, f"{name}_low_95", f"{name}_high_95")
    if interval is None:
        return dict.fromkeys(columns)
    return dict(zip(columns, (interval.value, interval.low, interval.high), strict=True))


def _get_tally_columns(tally: Tally) -> Row:
    interval_95 = tally.mean_generations(0.95)
    interval_99 = tally.mean_generations(0.99)
    return {
        "trials": tally.trials,
        "failures": tally.failures,
        "mean_generations": interval_95.value,
        "low_95": interval_95.low,
        "high_95": interval_95.high,
        "low_99": interval_99.low,
        "high_99": interval_99.high,
    }


def _get_performance_columns(performance: Performance) -> Row:
    return _get_tally_columns(performance.tally) | _get_interval_columns("speedup", performance.speedup)


def _generate_machine_rows(results: Figure4Results) -> Iterator[Row]:
    for backend, machines in results.by_backend.items():
        for name, performance in machines.items():
            tally = performance.tally
            fit = tally.gaussian()
            yield {
                "backend": backend,
                "machine": name,
                **_get_performance_columns(performance),
                "fit_centre": fit.centre,
                "fit_width": fit.width,
                "false_accepts": tally.false_accepts,
                "total_shots": tally.total_shots,
                "qpu_seconds": tally.qpu_seconds,
                "policy": results.settings.policy,
            }


def _generate_curve_rows(results: Figure4Results) -> Iterator[Row]:
    for backend, machines in results.by_backend.items():
        for name, (tally, _) in machines.items():
            fit = tally.gaussian()
            generations = np.arange(len(tally.histogram))
            probabilities = tally.learning_probability()
            fitted_probabilities = fit.compute_cdf(generations)
            fitted_densities = fit.compute_pdf(generations)
            for generation, converged_count in enumerate(tally.histogram):
                yield {
                    "backend": backend,
                    "machine": name,
                    "generation": generation,
                    "converged": converged_count,
                    "probability": probabilities[generation],
                    "fit": fitted_probabilities[generation],
                    "density": fitted_densities[generation],
                }


def _generate_agent_rows(trajectories: Mapping[str, Trajectory]) -> Iterator[Row]:
    for name, trajectory in trajectories.items():
        for (generation, agent), fidelity in np.ndenumerate(trajectory.fitness):
            yield {
                "machine": name,
                "trial": trajectory.trial,
                "generation": generation,
                "agent": agent,
                "p0": trajectory.preferences[generation, agent, 0],
                "p1": trajectory.preferences[generation, agent, 1],
                "fidelity": fidelity,
            }


def _generate_dephasing_rows(results: PaperResults) -> Iterator[Row]:
    for backend, performances in results.dephased_by_backend.items():
        for rate, performance in performances.items():
            yield {"backend": backend, "machine": "delta_0", "dephasing": rate, **_get_performance_columns(performance)}
    classical = results.figure_4.simulation["classical"]
    yield {"backend": "native", "machine": "classical", **_get_performance_columns(classical)}


def _generate_grid_rows(grids: Mapping[str, Grid]) -> Iterator[Row]:
    for name, grid in grids.items():
        optimum = grid.optimum
        for cell in grid.cells:
            yield {
                "machine": name,
                "weight": cell.weight,
                "crossover": cell.crossover,
                **_get_tally_columns(cell.tally),
                "optimum": int(cell is optimum),
            }


def _generate_control_rows(controls: Mapping[str, Control]) -> Iterator[Row]:
    for control_name, control in controls.items():
        for machine_name, performance in control.machines.items():
            yield {"control": control_name, "machine": machine_name, **_get_performance_columns(performance)}


def _generate_scaling_rows(study: ScalingStudy) -> Iterator[Row]:
    for series in study.series:
        is_matched = study.comparisons[series.comparison].matched
        for point in generate_scaling_points(series):
            yield {**identify_series(series), "matched": int(is_matched), **point}
