"""Renders report.html, a single file with embedded images."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from qusfc.plots.style import format_number
from qusfc.report import text
from qusfc.report.figure_4 import describe_provenance, format_index_ranges, list_run_details
from qusfc.studies.claims import EQUIVALENCE_MARGIN, PAPER_SPEEDUP, Claim
from qusfc.studies.paper_results import (
    FAILURE_RATE_LIMIT,
    FULL_CONFIG,
    PAPER_MACHINE_LABELS,
    Figure4Results,
    PaperResults,
)
from qusfc.studies.scaling_results import COST_MEASURES, SCALING_MACHINE_LABELS


def render_paper_page(results: PaperResults, claims: Sequence[Claim], images: Mapping[str, bytes]) -> str:
    """Return the HTML of a whole reproduction. `images` holds each figure's PNG by file stem."""
    template = create_environment(images).get_template("report.html.jinja")
    return template.render(
        is_whole_paper=True,
        figure_4=results.figure_4,
        results=results,
        claims=claims,
        caveat=text.CAVEAT,
        reduced_notice=text.REDUCED_NOTICE,
        equivalence_margin=EQUIVALENCE_MARGIN,
        failure_rate_limit=FAILURE_RATE_LIMIT,
        scaling_machine_labels=SCALING_MACHINE_LABELS,
        cost_measures=COST_MEASURES,
    )


def render_figure_4_page(results: Figure4Results, images: Mapping[str, bytes]) -> str:
    """Return the HTML of Fig. 4 alone. `images` holds its PNG under ``"fig4"``."""
    template = create_environment(images).get_template("figure_4.html.jinja")
    return template.render(
        is_whole_paper=False,
        figure_4=results,
        provenance=describe_provenance(results),
        baseline_caveat=text.BASELINE_CAVEAT,
        run_details=list_run_details(results),
        qubit_ranges=format_index_ranges(results.qubits),
    )


def create_environment(images: Mapping[str, bytes]) -> Environment:
    """Return a Jinja environment with the filters and variables that all pages use."""
    environment = Environment(
        loader=PackageLoader("qusfc.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_bounds=text.format_bounds,
        format_condition=text.format_condition,
        format_count="{:,.0f}".format,
        format_interval=text.format_interval,
        format_number=format_number,
        typeset=_typeset_subscripts,
    )
    environment.globals.update(
        images={name: b64encode(png).decode() for name, png in images.items()},
        machine_labels=PAPER_MACHINE_LABELS,
        paper_speedup=PAPER_SPEEDUP,
        paper_trials=FULL_CONFIG.experiment_trials,
    )
    return environment


def _typeset_subscripts(plain_text: str) -> Markup:
    """Return `plain_text` as escaped HTML, with the subscripts of n_c and Δ_TI in ``<sub>`` elements."""
    return Markup(re.sub(r"_(c|TI)\b", r"<sub>\1</sub>", str(escape(plain_text))))
