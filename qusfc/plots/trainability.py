"""The variance of a circuit's gradient against the circuit's size."""

from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator
lazy import pandas as pd

from qusfc.errors import InputError
from qusfc.plots import style
from qusfc.validation import check_choice

_LINE_FORMATS = ("o-", "s--", "^:", "D-.")
_REQUIRED_COLUMNS = ("observable", "qubits", "layers", "variance", "low", "high")
# A variance up to this is the rounding error of a gradient that is exactly zero.
_ZERO_TOLERANCE = 1e-28


def plot_trainability(table: pd.DataFrame, against: str = "qubits", *, ax: Axes | None = None) -> Axes:
    """Plot a table from `qusfc.ml.gradient_variance` against "qubits" or "layers", with error bars.

    The scale is logarithmic, so a straight decline with the qubits is a barren plateau. A variance of zero is marked
    by a cross at the bottom of the axes.
    """
    against = check_choice("against", against, ("qubits", "layers"))
    _check_table(table)
    group_column = "layers" if against == "qubits" else "qubits"
    if ax is None:
        ax = style.create_axes(height=3, width=5)
    style.prepare_axes(ax, against, "variance of the gradient")
    ax.set_yscale("log")
    colours = dict(zip(sorted(set(table[group_column])), cycle(style.CATEGORY_COLOURS)))
    line_formats = dict(zip(table["observable"].unique(), cycle(_LINE_FORMATS)))
    for (observable, size), rows in table.sort_values(against).groupby(["observable", group_column]):
        unit = group_column.removesuffix("s") if size == 1 else group_column
        label = f"{observable}, {size} {unit}"
        _draw_variances(ax, rows, against, line_formats[observable], colours[size], label)
    if against == "layers":
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    ticks = sorted(set(table[against]))
    ax.set_xticks(ticks, map(str, ticks))
    style.add_legend(ax, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _check_table(table: object) -> None:
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"table must be a DataFrame from gradient_variance, got {type(table).__name__}")
    missing_columns = [name for name in _REQUIRED_COLUMNS if name not in table.columns]
    if missing_columns:
        raise InputError(f"table must be a DataFrame from gradient_variance: it lacks the columns {missing_columns}")


def _draw_variances(ax: Axes, rows: pd.DataFrame, x_column: str, line_format: str, colour: str, label: str) -> None:
    positive = rows[rows["variance"] > _ZERO_TOLERANCE]
    x = positive[x_column]
    ax.plot(x, positive["variance"], line_format, color=colour, linewidth=0.9, markersize=2.4, label=label)
    ax.vlines(x, positive["low"], positive["high"], color=colour, linewidth=0.6)
    zero_x = rows[x_column][rows["variance"] <= _ZERO_TOLERANCE]
    if not zero_x.empty:
        ax.plot(zero_x, [0.04] * len(zero_x), "x", color=colour, markersize=4, transform=ax.get_xaxis_transform())
