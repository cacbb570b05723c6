"""The paper's figures, composed from single plots."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from qusfc.learning.statistics import Tally
from qusfc.plots import style
from qusfc.plots.maps import plot_grid_failures, plot_grid_generations, plot_population
from qusfc.plots.series import plot_dephasing, plot_fidelity, plot_learning_probability, plot_mean_generations
from qusfc.studies.paper_results import Grid, Performance, Trajectory

_SPEEDUP_CAVEAT = "Speed-ups are in generations, over the matched classical machine, not the best classical algorithm."


def figure_learning(tally: Tally) -> Figure:
    """Return a figure of one run's learning probability, as in Fig. 4, with its failure count."""
    figure = style.create_figure(height=3.6, width=5.4)
    ax = plot_learning_probability(tally, ax=figure.subplots())
    style.set_title(ax, f"{tally.trials:,} trials, {tally.failures:,} failed")
    style.add_legend(figure, loc="outside lower center", ncols=3)
    return figure


def figure_3(trajectories: Mapping[str, Trajectory]) -> Figure:
    """Return Fig. 3: the fidelity in one trial of each machine, and its first, middle and last populations."""
    machine_count = len(trajectories)
    heights = [2.3, 1.85 * machine_count]
    figure = style.create_figure(height=sum(heights))
    top, bottom = figure.subfigures(2, squeeze=False, height_ratios=heights).flat
    fidelity_axes = top.subplots(1, machine_count, sharex=True, sharey=True, squeeze=False)[0]
    population_axes = bottom.subplots(machine_count, 4, squeeze=False)
    for (name, trajectory), fidelity_ax, row in zip(trajectories.items(), fidelity_axes, population_axes, strict=True):
        label = style.format_machine_label(name)
        last_generation = len(trajectory.fitness) - 1
        plot_fidelity(trajectory, ax=fidelity_ax, colour=style.get_machine_colour(name))
        fidelity_ax.label_outer()
        style.set_title(fidelity_ax, f"{label}: {last_generation} generations")
        panels = [(0, 0), (last_generation // 2, 0), (last_generation, 0), (last_generation, 0.8)]
        for ax, (generation, start) in zip(row, panels, strict=True):
            plot_population(trajectory, generation, ax=ax, start=start)
            suffix = ", enlarged" if start else ""
            style.set_title(ax, f"$n$ = {generation}{suffix}")
            ax.set_ylabel("")
        row[0].set_ylabel(f"{label}\n$p_1$")
    style.add_legend(fidelity_axes[-1], loc="lower right")
    style.add_colour_bar(figure, list(population_axes.flat), "task fidelity $F$", shrink=0.8, aspect=28)
    return figure


def figure_4(
    machines: Mapping[str, Performance],
    reference: Mapping[str, Performance] | None = None,
    *,
    source: str = "the Aer simulator",
) -> Figure:
    """Return Fig. 4: each machine's learning probability and n_c on `source`, beside the n_c of `reference`."""
    figure = style.create_figure(height=5.4)
    top, bottom = figure.subfigures(2, squeeze=False, height_ratios=[1, 1.25]).flat

    last_generation = max(2, *(len(performance.tally.histogram) for performance in machines.values()))
    curve_axes = top.subplots(1, len(machines), sharey=True, squeeze=False)[0]
    for ax, (name, performance) in zip(curve_axes, machines.items(), strict=True):
        tally = performance.tally
        plot_learning_probability(tally, ax=ax, colour=style.get_machine_colour(name), last=last_generation)
        ax.label_outer()
        style.set_title(ax, style.format_machine_label(name))
        counts = f"{tally.trials:,} trials\n{tally.failures:,} failed"
        ax.text(0.98, 0.2, counts, transform=ax.transAxes, ha="right", fontsize=style.SMALL_FONT_SIZE)
    handles, _ = curve_axes[0].get_legend_handles_labels()
    style.add_legend(top, handles=handles, loc="outside lower center", ncols=3)

    ax = plot_mean_generations(machines, ax=bottom.subplots(), reference=reference)
    style.set_title(ax, f"Generations to learn on {source}")
    ax.set_xlabel(_SPEEDUP_CAVEAT, fontsize=style.SMALL_FONT_SIZE, labelpad=8, style="italic")
    style.add_legend(ax, loc="center left", bbox_to_anchor=(1, 0.5), labelspacing=1)
    return figure


def figure_5(
    experiment: Mapping[float, Performance], simulation: Mapping[float, Performance], classical: Tally
) -> Figure:
    """Return Fig. 5: n_c against the dephasing γ."""
    figure = style.create_figure(height=3.4, width=5.4)
    ax = plot_dephasing(experiment, simulation, classical, ax=figure.subplots())
    style.add_legend(ax, loc="lower right")
    return figure


def figure_7(grids: Mapping[str, Grid]) -> Figure:
    """Return Fig. 7: each machine's n_c and failure rate over W and Cr."""
    figure = style.create_figure(height=5.2)
    axes = figure.subplots(2, len(grids), sharex=True, sharey=True, squeeze=False)
    mean_axes, failure_axes = axes
    for (name, grid), mean_ax, failure_ax in zip(grids.items(), mean_axes, failure_axes, strict=True):
        plot_grid_generations(grid, ax=mean_ax)
        plot_grid_failures(grid, ax=failure_ax)
        optimum = grid.optimum
        subtitle = f"$W$ = {optimum.weight:g}, $C_r$ = {optimum.crossover:g}" if optimum else "no optimum"
        style.set_title(mean_ax, f"{style.format_machine_label(name)}\n{subtitle}")
    for ax in axes.flat:
        ax.label_outer()

    handles = [
        Line2D([], [], marker="o", linestyle="", color=style.VERMILION, markersize=5, label="optimum"),
        Patch(facecolor=style.GREY, edgecolor="white", hatch="////", label=style.HIGH_FAILURE_RATE_LABEL),
    ]
    style.add_legend(figure, handles=handles, loc="outside lower center", ncols=2)
    style.add_colour_bar(
        figure, mean_axes, style.MEAN_GENERATIONS_LABEL, ticks=[5, 7, 10, 20, 30, 50], format="%g", extend="both"
    )
    style.add_colour_bar(figure, failure_axes, "failed trials (%)", ticks=[0, 1, 10, 100], format="%g")
    return figure
