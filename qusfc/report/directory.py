"""Writes all the files of a report to its output directory."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from qusfc import plots
from qusfc.plots.saving import render_png_and_pdf
from qusfc.report.figure_4 import describe_source
from qusfc.report.page import render_figure_4_page, render_paper_page
from qusfc.report.replacement import PAGE_FILE, SUMMARY_FILE, ReportScope, check_report_directory
from qusfc.report.summary import JsonObject, summarise_figure_4, summarise_results
from qusfc.report.tables import format_figure_4_tables, format_paper_tables
from qusfc.runner.progress import create_progress_bar
from qusfc.storage.file_io import write_bytes, write_text
from qusfc.storage.output_checks import REPORT_SUMMARY
from qusfc.storage.paths import FilePath
from qusfc.studies.claims import Claim
from qusfc.studies.paper_results import Figure4Results, PaperResults


def write_report(
    results: PaperResults, claims: Sequence[Claim], output_directory: FilePath, *, progress: bool = False
) -> Path:
    """Write the figures, their CSV tables, summary.json and report.html, and return the path of report.html.

    Args:
        results: The return value of `reproduce`.
        claims: The return value of `judge`.
        output_directory: It is created if it does not exist.
        progress: Whether to show a progress bar on standard error.

    Raises:
        InputError: If `output_directory` is not writable, or holds a report or other files that must not be replaced.
    """
    check_report_directory(output_directory, ReportScope.from_config(results.config))
    figure_4 = results.figure_4
    classical_tally = figure_4.simulation["classical"].tally
    figures = {
        "fig3": plots.figure_3(results.trajectories),
        "fig4": plots.figure_4(figure_4.experiment, figure_4.simulation),
        "fig5": plots.figure_5(results.dephased_experiment, results.dephased_simulation, classical_tally),
        "fig7": plots.figure_7(results.grids),
        "scaling": plots.figure_scaling(results.scaling),
    }
    return _write_files(
        Path(output_directory),
        summary=summarise_results(results, claims),
        tables=format_paper_tables(results),
        figures=figures,
        render_page=partial(render_paper_page, results, claims),
        progress=progress,
    )


def write_figure_4(results: Figure4Results, output_directory: FilePath) -> Path:
    """Write the report of `run_figure_4`'s results as `write_report` does, and return the path of report.html."""
    summary = summarise_figure_4(results)
    check_report_directory(output_directory, ReportScope.from_summary(summary))
    # On one line, the title would exceed the width of the figure.
    source = f"{describe_source(results)},\nwith {results.settings.policy}"
    return _write_files(
        Path(output_directory),
        summary=summary,
        tables=format_figure_4_tables(results),
        figures={"fig4": plots.figure_4(results.experiment, results.simulation, source=source)},
        render_page=partial(render_figure_4_page, results),
    )


def _write_files(
    directory: Path,
    *,
    summary: JsonObject,
    tables: Mapping[str, str],
    figures: Mapping[str, Figure],
    render_page: Callable[[Mapping[str, bytes]], str],
    progress: bool = False,
) -> Path:
    """Write one report and return the path of its page. `tables` and `figures` are keyed by file stem."""
    # Everything is rendered before the first write, so that an interrupt does not mix the files of two reports.
    pngs = {}
    pdfs = {}
    for name, figure in create_progress_bar(figures.items(), enabled=progress, desc="Drawing", unit="figure"):
        pngs[name], pdfs[name] = render_png_and_pdf(figure)
    page = render_page(pngs)
    summary_text = json.dumps(summary, indent=2, allow_nan=False) + "\n"

    write_bytes(directory / SUMMARY_FILE, summary_text.encode(), REPORT_SUMMARY)
    for name, table in tables.items():
        write_text(directory / f"{name}.csv", table)
    for name in figures:
        write_bytes(directory / f"{name}.png", pngs[name])
        write_bytes(directory / f"{name}.pdf", pdfs[name])
    write_bytes(directory / PAGE_FILE, page.encode())
    return directory / PAGE_FILE
