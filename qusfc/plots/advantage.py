"""The success of one qubit against the classical limit, by the number of input bits and by dephasing."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qusfc.plots import style
from qusfc.studies.advantage_results import DEPHASING_RATES, AdvantageStudy

_MAX_DEPHASING_CURVES = 4


def plot_advantage(study: AdvantageStudy, *, ax: Axes | None = None) -> Axes:
    """Plot the success against N with its 99% intervals, and the classical limit."""
    ax = style.prepare_axes(ax, "input bits $N$", "success")
    bits = [result.bits for result in study.results]
    successes = [result.success for result in study.results]
    limits = [result.classical_limit for result in study.results]
    lows, highs = np.transpose([result.interval_99 for result in study.results])
    ax.plot(bits, successes, "o-", color=style.BLUE, linewidth=0.9, markersize=3, label="one qubit, 99% interval")
    ax.vlines(bits, lows, highs, color=style.BLUE, linewidth=0.9)
    ax.plot(bits, limits, "s--", color=style.BLACK, linewidth=0.9, markersize=3, label="limit of one classical bit")
    unconverged = [(result.bits, result.success) for result in study.results if not result.program.converged]
    if unconverged:
        ax.plot(*np.transpose(unconverged), "x", color=style.VERMILION, markersize=7, label="not converged")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_ylim(min(0.5, lows.min()) - 0.03, 1.02)
    _add_legend_below(ax)
    return ax


def plot_advantage_dephasing(study: AdvantageStudy, *, ax: Axes | None = None) -> Axes:
    """Plot the simulated success against γ for up to four values of N. Each dotted line is a classical limit."""
    ax = style.prepare_axes(ax, r"dephasing $\gamma$ after each gate", "success")
    indices = np.unique(np.linspace(0, len(study.results) - 1, _MAX_DEPHASING_CURVES).round().astype(int))
    for index, colour in zip(indices, cycle(style.CATEGORY_COLOURS)):
        result = study.results[index]
        ax.plot(DEPHASING_RATES, result.dephased_success, color=colour, linewidth=1.1, label=f"$N$ = {result.bits}")
        ax.axhline(result.classical_limit, color=colour, linewidth=0.8, linestyle=":")
        if result.critical_dephasing is not None:
            ax.plot(result.critical_dephasing, result.classical_limit, "o", color=colour, markersize=3.5)
    ax.plot([], [], ":", color=style.GREY, linewidth=0.8, label="classical limit")
    ax.set_xscale("symlog", linthresh=DEPHASING_RATES[1], linscale=0.3)
    ax.set_xticks([0, 0.001, 0.01, 0.1, 1], ["0", "0.001", "0.01", "0.1", "1"])
    ax.set_xlim(0, 1)
    _add_legend_below(ax)
    return ax


def figure_advantage(study: AdvantageStudy) -> Figure:
    """Return `plot_advantage` and `plot_advantage_dephasing` side by side."""
    figure = style.create_figure(height=3.5)
    measured_ax, dephasing_ax = figure.subplots(1, 2)
    style.set_title(plot_advantage(study, ax=measured_ax), "(a) Raw success")
    style.set_title(plot_advantage_dephasing(study, ax=dephasing_ax), "(b) Dephasing alone, simulated")
    title = style.escape_mathtext(f"Target {study.target}, {study.describe_backend()}")
    figure.suptitle(title, fontsize=style.FONT_SIZE, wrap=True)
    return figure


def _add_legend_below(ax: Axes) -> None:
    style.add_legend(ax, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, columnspacing=1, handlelength=1.6)
