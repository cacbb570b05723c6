"""Format values for display: a result's summary in a terminal or a notebook, and lists in messages."""

from collections.abc import Iterable
from html import escape

from qusfc.tables.writers import format_text_table

type SummaryRows = Iterable[tuple[str, object]]

_LABEL_WIDTH = 12
_MAX_LISTED_VALUES = 12
_CELL_STYLE = 'style="text-align: left; padding-right: 1em"'


def format_summary_text(rows: SummaryRows) -> str:
    """Return one line for each (label, value) pair, with the values aligned."""
    return format_text_table(rows, widths=[_LABEL_WIDTH], separator=" ")


def format_summary_html(rows: SummaryRows) -> str:
    """Return an HTML table with one row for each (label, value) pair."""
    html_rows = (
        f"<tr><th {_CELL_STYLE}>{escape_html(label)}</th><td {_CELL_STYLE}>{escape_html(value)}</td></tr>"
        for label, value in rows
    )
    return f"<table>{''.join(html_rows)}</table>"


def escape_html(value: object) -> str:
    """Return `value` as HTML that renders literally.

    Each dollar sign gets its own element, because a notebook typesets the text between two of them as mathematics.

    Example:
        >>> escape_html("<b>$")
        '&lt;b&gt;<span>$</span>'
    """
    return escape(str(value)).replace("$", "<span>$</span>")


def format_value_list(values: Iterable[object]) -> str:
    """Return the comma-separated reprs of `values` for a message, truncated in length and number."""
    reprs = [f"{value!r:.40}" for value in values]
    text = ", ".join(reprs[:_MAX_LISTED_VALUES])
    if len(reprs) > _MAX_LISTED_VALUES:
        text += f" and {len(reprs) - _MAX_LISTED_VALUES:,} more"
    return text
