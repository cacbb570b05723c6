"""Formats the results of a reproduction as text, for the terminal and the HTML report."""

import math
import textwrap
from collections.abc import Iterable, Sequence

from qusfc.learning.statistics import Interval
from qusfc.plots.style import format_number
from qusfc.studies.claims import Claim
from qusfc.studies.paper_results import PAPER_MACHINE_LABELS, Figure4Results, PaperResults
from qusfc.tables.writers import format_text_table

BASELINE_CAVEAT = (
    "The speed-up is in generations, against the matched classical machine, and not against the best classical "
    "algorithm."
)
SIMULATION_CAVEAT = "All of it is simulated: nothing has run on a real IBM device."
CAVEAT = f"{BASELINE_CAVEAT} {SIMULATION_CAVEAT}"
REDUCED_NOTICE = "This is a reduced run, smaller than the paper's."
LINE_WIDTH = 96
LABEL_WIDTH = 14


def describe_results(results: PaperResults, claims: Sequence[Claim]) -> str:
    """Return the terminal report: the statistics of Fig. 4, and each claim's verdict."""
    sections = [
        format_figure_4_table(results.figure_4),
        textwrap.fill(CAVEAT, LINE_WIDTH),
        format_labelled_lines((claim.verdict, claim.statement) for claim in claims),
        format_labelled_lines([("seed", str(results.seed))]),
    ]
    if results.is_reduced:
        sections.insert(0, REDUCED_NOTICE)
    return "\n\n".join(sections)


def format_figure_4_table(results: Figure4Results) -> str:
    """Return a text table with a row for each backend and machine."""
    rows = [("backend", "machine", "trials", "failed", "n_c", "speed-up", "95% interval")]
    for backend, machines in results.by_backend.items():
        for name, (tally, speedup) in machines.items():
            rows.append(
                (
                    backend,
                    PAPER_MACHINE_LABELS[name],
                    f"{tally.trials:,}",
                    f"{tally.failures:,}",
                    format_number(tally.mean_generations().value, ".2f"),
                    format_number(speedup.value, ".1%") if speedup else "",
                    format_bounds(speedup, ".1%") if speedup else "",
                )
            )
    return format_text_table(rows, alignments="<<>>>>")


def format_labelled_lines(rows: Iterable[tuple[str, str]]) -> str:
    """Return a line for each (label, value), with the values aligned at `LABEL_WIDTH`."""
    return format_text_table(rows, widths=[LABEL_WIDTH], separator="")


def format_bounds(interval: Interval, format_spec: str) -> str:
    """Return "LOW to HIGH", or an empty string if the bounds are unknown or the value is exact."""
    if math.isnan(interval.low) or interval.confidence == 1:
        return ""
    return f"{format_number(interval.low, format_spec)} to {format_number(interval.high, format_spec)}"


def format_interval(interval: Interval, format_spec: str) -> str:
    """Return the value, followed by its bounds in parentheses if it has any."""
    value = format_number(interval.value, format_spec)
    bounds = format_bounds(interval, format_spec)
    return f"{value} ({bounds})" if bounds else value


def format_condition(claim: Claim) -> str:
    """Return the range in which the measured value must lie for `claim` to hold."""
    low, high = claim.band
    low_text = format_number(low, claim.format_spec)
    high_text = format_number(high, claim.format_spec)
    if low == -math.inf:
        return f"below {high_text}"
    if high == math.inf:
        return f"above {low_text}"
    return f"{low_text} to {high_text}"
