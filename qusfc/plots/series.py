"""Line plots, and point estimates with their intervals."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from qusfc.learning.result import Result
from qusfc.learning.statistics import Interval, Tally
from qusfc.plots import style
from qusfc.studies.paper_results import Performance, Trajectory


def plot_fidelity(trajectory: Trajectory, *, ax: Axes | None = None, colour: str = style.BLUE) -> Axes:
    """Plot every agent's fidelity and the best one in each generation of a trial, on a scale stretched near 1."""
    ax = style.prepare_axes(ax, "generation $n$", "task fidelity $F$")
    fitness = trajectory.fitness
    generations = np.arange(len(fitness))
    x = np.repeat(generations, fitness.shape[1])
    ax.plot(x, fitness.ravel(), "o", color=colour, alpha=0.35, markersize=3, markeredgewidth=0, label="agents")
    ax.plot(generations, fitness.max(axis=1), "o-", color=colour, linewidth=1.3, markersize=3.5, label="best agent")
    ax.axhline(trajectory.threshold, color=style.VERMILION, linewidth=0.9, label=f"$F$ = {trajectory.threshold:g}")
    # On a linear scale, values just below and just above the threshold are indistinguishable.
    ax.set_yscale("function", functions=(_stretch_fidelity, _unstretch_fidelity))
    ticks = [0, 0.5, 0.8, 0.9, 0.95, 0.99, 1]
    ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_ylim(0, 1.001)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def plot_learning_probability(
    result: Result | Tally, *, ax: Axes | None = None, colour: str = style.BLUE, last: int | None = None
) -> Axes:
    """Plot P(n) up to generation `last`, with its integrated-Gaussian fit and that fit's density ρ(n)."""
    ax = style.prepare_axes(ax, "generation $n$", r"$P(n)$ and $\rho(n)$")
    tally = result.tally if isinstance(result, Result) else result
    fit = tally.gaussian()
    if last is None:
        last = max(len(tally.histogram) - 1, 1)
    padded = pad_learning_probability(tally, last)
    x = np.linspace(0, last, 300)
    ax.plot(padded, "o", color=colour, markersize=2.6, markeredgewidth=0, zorder=3, label="$P(n)$")
    ax.plot(x, fit.compute_cdf(x), color=style.BLACK, linewidth=0.7, label="integrated-Gaussian fit")
    ax.fill_between(x, fit.compute_pdf(x), color=colour, alpha=0.3, linewidth=0, label=r"its density $\rho(n)$")
    ax.set(xlim=(-0.03 * last, 1.03 * last), ylim=(0, 1.04))
    return ax


def pad_learning_probability(tally: Tally, last_generation: int) -> np.ndarray:
    """Return P(n) for every n up to `last_generation`. It is constant after the last trial has converged."""
    point_count = last_generation + 1
    padding = np.full(point_count, tally.converged / tally.trials)
    return np.append(tally.learning_probability(), padding)[:point_count]


def plot_mean_generations(
    machines: Mapping[str, Performance], *, ax: Axes | None = None, reference: Mapping[str, Performance] | None = None
) -> Axes:
    """Plot each machine's n_c with 95% and 99% intervals, fitted centre and speed-up, beside the n_c of `reference`."""
    ax = style.prepare_axes(ax, "", style.MEAN_GENERATIONS_LABEL)
    tallies = [performance.tally for performance in machines.values()]
    x = np.arange(len(machines))
    colours = [style.get_machine_colour(name) for name in machines]
    means, lows_95, highs_95 = _compute_mean_intervals(tallies)
    _, lows_99, highs_99 = _compute_mean_intervals(tallies, 0.99)
    ax.vlines(x, lows_95, highs_95, colors=colours, linewidth=6, label="95% interval")
    ax.vlines(x, lows_99, highs_99, colors=colours, linewidth=1.2, label="99% interval")
    ax.plot(x, means, "o", color="white", markeredgecolor=style.BLACK, markersize=4.5, label="$n_c$")
    centres = [tally.gaussian().centre for tally in tallies]
    ax.plot(x - 0.13, centres, "x", color=style.BLACK, markersize=4.5, label="fitted centre")
    if reference:
        reference_means, _, _ = _compute_mean_intervals(reference[name].tally for name in machines)
        ax.plot(x + 0.13, reference_means, "<", color=style.BLACK, markersize=4, label="$n_c$, native simulation")
    ax.set_xticks(x, [_format_tick_label(name, performance.speedup) for name, performance in machines.items()])
    ax.set_xlim(-0.5, len(machines) - 0.5)
    ax.grid(axis="y", linewidth=0.4, color="#E4E4E4")
    ax.set_axisbelow(True)
    return ax


def plot_dephasing(
    experiment: Mapping[float, Performance],
    simulation: Mapping[float, Performance],
    classical: Tally,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot n_c against γ, with the classical machine's n_c as a horizontal line."""
    ax = style.prepare_axes(ax, r"dephasing $\gamma$", style.MEAN_GENERATIONS_LABEL)
    ax.axhline(
        classical.mean_generations().value,
        color=style.get_machine_colour("classical"),
        linewidth=1,
        label=_format_legend_label("classical", [classical]),
    )

    tallies = [performance.tally for performance in simulation.values()]
    means, _, _ = _compute_mean_intervals(tallies)
    label = _format_legend_label("native", tallies)
    ax.plot(list(simulation), means, ":", color=style.GREEN, linewidth=1.8, label=label)

    tallies = [performance.tally for performance in experiment.values()]
    means, lows, highs = _compute_mean_intervals(tallies)
    errors = [means - lows, highs - means]
    label = _format_legend_label("Aer", tallies) + ", 95% interval"
    ax.errorbar(list(experiment), means, errors, fmt="o", color=style.BLUE, markersize=4, linewidth=1, label=label)
    return ax


def _stretch_fidelity(fidelity: np.ndarray) -> np.ndarray:
    return -np.log(1.01 - np.minimum(fidelity, 1.009))


def _unstretch_fidelity(position: np.ndarray) -> np.ndarray:
    return 1.01 - np.exp(-position)


def _compute_mean_intervals(tallies: Iterable[Tally], confidence: float = 0.95) -> np.ndarray:
    """Return n_c and the lower and upper bounds of its interval: [3, tallies]."""
    return np.array([tally.mean_generations(confidence)[:3] for tally in tallies]).T


def _format_tick_label(machine_name: str, speedup: Interval | None) -> str:
    lines = [style.format_machine_label(machine_name)]
    if speedup is not None:
        value, low, high = (style.format_number(number, ".0%") for number in speedup[:3])
        lines.append(f"speed-up {value}")
        if not np.isnan(speedup.low):
            lines.append(f"({low} to {high})")
    return "\n".join(lines)


def _format_legend_label(source: str, tallies: Sequence[Tally]) -> str:
    unit = "trials each" if len(tallies) > 1 else "trials"
    failure_count = sum(tally.failures for tally in tallies)
    return f"{source} ({tallies[0].trials:,} {unit}, {failure_count:,} failed)"
