"""The cost of learning against the number of input bits."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from qusfc.plots import style
from qusfc.studies.scaling_results import COST_MEASURES, SCALING_MACHINE_LABELS, ScalingSeries, ScalingStudy
from qusfc.validation import check_choice

_MACHINE_COLOURS = {
    "classical": style.get_machine_colour("classical"),
    "ti": style.GREEN,
    "equal": style.BLUE,
    "free": style.ORANGE,
}
_TARGET_LINE_STYLES: dict[str, Literal["-", "--"]] = {"constant": "-", "random": "--"}
_SI_PREFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"))
# In inches. A row's height includes the spacing below it.
_ROW_HEIGHT = 1.42
_ROW_SPACING = 0.45
_TOP_MARGIN = 0.6
_BOTTOM_MARGIN = 0.8


def plot_scaling(
    series: Sequence[ScalingSeries], measure: str = "generations", *, advantage: bool = False, ax: Axes | None = None
) -> Axes:
    """Plot the cost per success against N, with 95% intervals. With `advantage`, plot classical over quantum cost."""
    measure = check_choice("measure", measure, COST_MEASURES)
    ax = style.prepare_axes(ax, "input bits $N$", f"{measure}, classical / quantum" if advantage else measure)
    ax.set_yscale("log")
    ax.yaxis.set_minor_locator(NullLocator())
    curves = [curve for curve in series if curve.is_quantum or not advantage]
    for index, curve in enumerate(curves):
        x_offset = 0.05 * (index - (len(curves) - 1) / 2)
        _draw_series(ax, curve, measure, advantage, x_offset)
    if advantage:
        ax.axhline(1, color=style.BLACK, linewidth=0.5, zorder=0)
    ticks = _choose_log_ticks(*ax.get_ylim())
    ax.set_yticks(ticks, map(_format_tick, ticks))
    ax.set_xticks(sorted({bits for curve in series for bits in curve.samples}))
    return ax


def figure_scaling(scaling: ScalingStudy) -> Figure:
    """Return a figure with a row for each comparison: both cost measures, and the quantum advantage in each."""
    row_count = len(scaling.comparisons)
    height = _ROW_HEIGHT * row_count + _TOP_MARGIN + _BOTTOM_MARGIN - _ROW_SPACING
    # With so many panels, automatic layout takes longer than the study.
    figure = Figure(figsize=(style.PAGE_WIDTH, height), facecolor="white")
    layout = {
        "left": 0.06,
        "right": 0.99,
        "top": 1 - _TOP_MARGIN / height,
        "bottom": _BOTTOM_MARGIN / height,
        "wspace": 0.3,
        "hspace": _ROW_SPACING / (_ROW_HEIGHT - _ROW_SPACING),
    }
    columns = [(advantage, measure) for advantage in (False, True) for measure in COST_MEASURES]
    axes = figure.subplots(row_count, len(columns), squeeze=False, gridspec_kw=layout)
    for (key, comparison), row in zip(scaling.comparisons.items(), axes, strict=True):
        for ax, (advantage, measure) in zip(row, columns, strict=True):
            plot_scaling(scaling.get_series(key), measure, advantage=advantage, ax=ax)
            ax.set_ylabel("")
            ax.set_title("", y=1)
            ax.xaxis.set_label_coords(0.5, -0.22)
            ax.yaxis.set_label_coords(0, 0)
        row[0].text(0, 1.06, comparison.label, transform=row[0].transAxes, fontsize=style.FONT_SIZE, weight="bold")
    for ax in axes[:-1].flat:
        ax.set_xlabel("")
    for ax, (advantage, measure) in zip(axes[0], columns, strict=True):
        heading = f"{measure},\nclassical / quantum" if advantage else f"{measure}\nfor each success"
        figure.text(ax.get_position().x0, 1 - 0.08 / height, heading, fontsize=style.SMALL_FONT_SIZE + 0.5, va="top")
    style.add_legend(figure, handles=_create_legend_handles(scaling), loc="lower center", ncols=4, borderaxespad=0)
    return figure


def _draw_series(ax: Axes, series: ScalingSeries, measure: str, advantage: bool, x_offset: float) -> None:
    """Draw one curve with its intervals, and mark the values of N at which some or all trials failed."""
    if advantage:
        intervals = [series.advantage(measure, bits) for bits in series.samples]
    else:
        intervals = [sample.compute_cost(measure) for sample in series.samples.values()]
    estimates = np.array(intervals)[:, :3].T
    values, lows, highs = np.where(estimates > 0, estimates, np.nan)
    x = np.array(list(series.samples)) + x_offset
    colour = _MACHINE_COLOURS[series.machine]
    ax.plot(x, values, _TARGET_LINE_STYLES[series.target], color=colour, linewidth=0.9, marker="o", markersize=2.4)
    # One NaN-separated line draws all the error bars, much faster than a collection does.
    error_bars = np.stack([lows, highs, np.full(x.size, np.nan)], axis=1)
    ax.plot(x.repeat(3), error_bars.ravel(), color=colour, linewidth=0.6)

    sample_sets = (series.samples, series.classical) if advantage else (series.samples,)
    any_failed = np.array([any(samples[bits].failures for samples in sample_sets) for bits in series.samples])
    if any_failed.any():
        ax.plot(x[any_failed], values[any_failed], "o", color=colour, markerfacecolor="white", markersize=3.6, zorder=3)
    all_failed = np.array([not sample.converged.any() for sample in series.samples.values()])
    if all_failed.any():
        y = np.full(all_failed.sum(), 0.04 if advantage else 0.96)
        ax.plot(x[all_failed], y, "x", color=colour, markersize=4, transform=ax.get_xaxis_transform())


def _choose_log_ticks(low: float, high: float) -> list[float]:
    """Return round ticks in [low, high], with more per decade on a narrower range."""
    decade_count = math.log10(high / low)
    mantissas: tuple[float, ...]
    if decade_count > 2.2:
        mantissas = (1,)
    elif decade_count > 1.4:
        mantissas = (1, 3)
    elif decade_count > 0.8:
        mantissas = (1, 2, 5)
    else:
        mantissas = (1, 1.5, 2, 3, 5, 7)
    exponents = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    ticks = [mantissa * 10.0**exponent for exponent in exponents for mantissa in mantissas]
    return [tick for tick in ticks if low <= tick <= high]


def _format_tick(value: float) -> str:
    for factor, prefix in _SI_PREFIXES:
        if value >= factor:
            return f"{value / factor:g}{prefix}"
    return f"{value:g}"


def _create_legend_handles(scaling: ScalingStudy) -> list[Line2D]:
    handles = []
    for name in dict.fromkeys(series.machine for series in scaling.series):
        handles.append(Line2D([], [], color=_MACHINE_COLOURS[name], linewidth=2, label=SCALING_MACHINE_LABELS[name]))
    for target, line_style in _TARGET_LINE_STYLES.items():
        handles.append(Line2D([], [], color=style.BLACK, linestyle=line_style, linewidth=0.9, label=f"{target} target"))
    for marker, label in (("o", "some trials failed"), ("x", "all failed")):
        handles.append(
            Line2D(
                [],
                [],
                color=style.BLACK,
                linestyle="",
                marker=marker,
                markersize=4,
                markerfacecolor="white",
                label=label,
            )
        )
    return handles
