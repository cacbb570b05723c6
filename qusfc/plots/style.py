"""The style that all plots share. It is set on each artist, so matplotlib's global settings are not modified."""

import io
import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from qusfc.studies.paper_results import FAILURE_RATE_LIMIT, PAPER_MACHINE_LABELS

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE = "#0072B2"
GREEN = "#009E73"
ORANGE = "#E69F00"
PURPLE = "#CC79A7"
VERMILION = "#D55E00"
BLACK = "#222222"
GREY = "#8A8A8A"
CATEGORY_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, VERMILION, GREY)
_MACHINE_COLOURS = {
    "classical": "#555555",
    "delta_0": BLUE,
    "delta_half_pi": ORANGE,
    "delta_ti": GREEN,
    "delta_pi": PURPLE,
}

FONT_SIZE = 9
SMALL_FONT_SIZE = 7.5
PAGE_WIDTH = 7.2
HIGH_FAILURE_RATE_LABEL = f"{FAILURE_RATE_LIMIT:.0%} or more of the trials failed"
MEAN_GENERATIONS_LABEL = "mean generations $n_c$"


def get_machine_colour(machine_name: str) -> str:
    """Return the colour of one of the paper's machines, or blue for any other name."""
    return _MACHINE_COLOURS.get(machine_name, BLUE)


def format_machine_label(machine_name: str) -> str:
    """Return a machine's label, with Δ_TI as mathtext."""
    return PAPER_MACHINE_LABELS.get(machine_name, machine_name).replace("Δ_TI", r"$\Delta_\mathrm{TI}$")


def format_number(value: float, spec: str) -> str:
    """Format `value` with a Unicode minus sign. NaN becomes "unknown"."""
    if math.isnan(value):
        return "unknown"
    return format(value, f"z{spec}").replace("-", "−")


def escape_mathtext(text: str) -> str:
    """Escape the dollar signs in `text`, so that matplotlib does not parse it as mathtext."""
    return text.replace("$", r"\$")


class NotebookFigure(Figure):
    """A figure that a notebook displays although it is not registered with pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=110)
        return buffer.getvalue()


def create_figure(*, height: float, width: float = PAGE_WIDTH) -> NotebookFigure:
    """Return an empty figure with a constrained layout. The sizes are in inches."""
    return NotebookFigure(figsize=(width, height), layout="constrained", facecolor="white")


def create_axes(*, height: float, width: float) -> Axes:
    """Return the only axes of a new figure. A notebook displays them as that figure."""
    figure = create_figure(height=height, width=width)
    ax = figure.add_subplot()
    ax._repr_png_ = figure._repr_png_  # type: ignore[attr-defined]
    return ax


def prepare_axes(ax: Axes | None, x_label: str, y_label: str, *, boxed: bool = False) -> Axes:
    """Label, style and return `ax`, or the axes of a new figure if it is None. `boxed` shows all four spines."""
    if ax is None:
        ax = create_axes(height=3, width=4)
    ax.set_xlabel(x_label, fontsize=FONT_SIZE)
    ax.set_ylabel(y_label, fontsize=FONT_SIZE)
    ax.tick_params(labelsize=SMALL_FONT_SIZE, length=2.5, width=0.6)
    for side, spine in ax.spines.items():
        spine.set(linewidth=0.6, visible=boxed or side in ("left", "bottom"))
    return ax


def set_title(ax: Axes, text: str) -> None:
    ax.set_title(text, fontsize=FONT_SIZE, loc="left")


def add_legend(parent: Axes | FigureBase, **legend_options: Any) -> None:
    parent.legend(fontsize=SMALL_FONT_SIZE, frameon=False, **legend_options)


def add_colour_bar(figure: FigureBase, axes: Sequence[Axes], label: str, **colour_bar_options: Any) -> None:
    """Add one colour bar beside `axes`, for the first collection of `axes[0]`."""
    colour_bar = figure.colorbar(axes[0].collections[0], ax=axes, pad=0.02, **colour_bar_options)
    colour_bar.set_label(label, fontsize=FONT_SIZE)
    colour_bar.ax.tick_params(labelsize=SMALL_FONT_SIZE, length=2.5, width=0.6)
    colour_bar.minorticks_off()
