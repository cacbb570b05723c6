"""Heat maps: the fidelity over the preferences, and learning statistics over W and Cr."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, SymLogNorm, to_rgba
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from qusfc.plots import style
from qusfc.studies.paper_results import Grid, Trajectory

_AGENT_STYLE: dict[str, Any] = dict(
    color=style.BLACK, linestyle="none", marker="o", markersize=2.5, markeredgewidth=0, alpha=0.5
)
_BEST_AGENT_STYLE: dict[str, Any] = dict(
    color=style.ORANGE, linewidth=1.4, marker="o", markersize=3.5, markeredgecolor=style.BLACK, markeredgewidth=0.4
)
# These markers often lie on the edge of the axes, where clipping would hide half of each.
_UNCLIPPED_MARKER_STYLE: dict[str, Any] = dict(markeredgecolor="white", clip_on=False, zorder=3)


def plot_population(trajectory: Trajectory, generation: int, *, ax: Axes | None = None, start: float = 0) -> Axes:
    """Plot one generation's agents on the fidelity's contours over [start, 1]², and outline the acceptable region."""
    ax = style.prepare_axes(ax, "$p_0$", "$p_1$", boxed=True)
    fidelities = trajectory.landscape
    grid = np.linspace(0, 1, len(fidelities))
    ax.contourf(grid, grid, fidelities, np.linspace(0, 1, 11), cmap="Blues_r", vmin=-0.35, vmax=1)
    ax.contour(grid, grid, fidelities, [trajectory.threshold], colors=style.VERMILION, linewidths=1.2, zorder=4)
    agents = trajectory.preferences[generation]
    visible_agents = agents[(agents >= start).all(axis=1)]
    ax.plot(
        *visible_agents.T,
        "o",
        color=style.BLACK,
        markersize=4,
        markeredgewidth=0.5,
        in_layout=False,
        **_UNCLIPPED_MARKER_STYLE,
    )
    ax.set(xlim=(start, 1), ylim=(start, 1), aspect="equal")
    ax.locator_params(nbins=2)
    return ax


def to_angle_coordinates(preferences: ArrayLike) -> np.ndarray:
    """Return the positions of `preferences` on the axes of `prepare_angle_axes`."""
    return np.arcsin(np.sqrt(preferences)) / (np.pi / 2)


def prepare_angle_axes(ax: Axes | None) -> Axes:
    """Return axes of (p_0, p_1) that are linear in the gates' angles, which enlarges small regions in the corners."""
    ax = style.prepare_axes(ax, "$p_0$", "$p_1$", boxed=True)
    ticks = [0, 0.1, 0.5, 0.9, 1]
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(to_angle_coordinates(ticks), [f"{tick:g}" for tick in ticks])
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return ax


def draw_landscape(ax: Axes, fidelities: np.ndarray, threshold: float) -> None:
    """Draw the fidelity and its acceptable region on the axes of `prepare_angle_axes`."""
    colours = colormaps["Blues_r"](0.3 + 0.7 * np.ceil(10 * fidelities) / 10, bytes=True)
    colours[fidelities >= threshold] = np.multiply(to_rgba(style.VERMILION), 255)
    ax.imshow(colours, origin="lower", extent=(0, 1, 0, 1), interpolation="nearest")


def draw_agents(ax: Axes, agents: np.ndarray, fitness: np.ndarray) -> None:
    """Draw a trial's agents and the path of the best one on the axes of `prepare_angle_axes`.

    Args:
        agents: The preferences, [generations, agents, 2].
        fitness: [generations, agents].
    """
    best_agents = agents[np.arange(len(agents)), fitness.argmax(axis=1)]
    ax.plot(*to_angle_coordinates(agents.reshape(-1, 2).T), **_AGENT_STYLE)
    ax.plot(*to_angle_coordinates(best_agents.T), **_BEST_AGENT_STYLE)


def create_landscape_handles() -> list[Line2D]:
    """Return the legend handles for `draw_landscape` and `draw_agents`."""
    region_label = "acceptable region (lighter blue: higher fidelity)"
    return [
        Line2D([], [], color=style.VERMILION, linestyle="none", marker="s", label=region_label),
        Line2D([], [], **_AGENT_STYLE, label="agents of the median trial"),
        Line2D([], [], **_BEST_AGENT_STYLE, label="path of the best agent"),
    ]


def plot_landscape(field: np.ndarray, *, threshold: float = 0.99, ax: Axes | None = None) -> Axes:
    """Plot the fidelity from ``qusfc.landscape(..., coordinates="angles")``, with the acceptable region in orange."""
    ax = prepare_angle_axes(ax)
    draw_landscape(ax, field, threshold)
    return ax


def draw_cells(ax: Axes, x: ArrayLike, y: ArrayLike, values: np.ndarray, colormap_name: str, norm: Normalize) -> None:
    """Draw `values`, [y, x], as a heat map. NaN is grey."""
    if isinstance(norm, LogNorm) and norm.vmin:
        # A mean of zero has no logarithm, and would be drawn as if no trial had converged.
        values = np.maximum(values, norm.vmin / 2)
    colormap = colormaps[colormap_name].with_extremes(bad="#CCCCCC")
    # As vector graphics, the cells show seams in many PDF viewers.
    ax.pcolormesh(x, y, values, cmap=colormap, norm=norm, rasterized=True)


def hatch_cells(
    ax: Axes, x: ArrayLike, y: ArrayLike, mask: np.ndarray, *, colour: str, hatch: str, label: str | None = None
) -> None:
    """Hatch the cells where `mask`, [y, x], is true."""
    cells = np.ma.masked_where(~mask, np.ones(mask.shape))
    ax.pcolor(x, y, cells, facecolor="none", linewidth=0, edgecolor=colour, hatch=hatch, label=label)


def plot_grid_generations(grid: Grid, *, ax: Axes | None = None, limits: tuple[float, float] = (5, 50)) -> Axes:
    """Plot n_c over W and Cr, and mark the optimum. Cells where 1% or more of the trials failed are hatched."""
    ax = _plot_grid(grid, grid.mean_generations, ax, "viridis_r", LogNorm(*limits))
    hatch_cells(ax, grid.crossovers, grid.weights, ~grid.reliable, colour="white", hatch="////")
    return ax


def plot_grid_failures(grid: Grid, *, ax: Axes | None = None) -> Axes:
    """Plot the percentage of failed trials over W and Cr, and mark the optimum."""
    return _plot_grid(grid, 100 * grid.failure_rate, ax, "Purples", SymLogNorm(1, linscale=0.5, vmin=0, vmax=100))


def _plot_grid(grid: Grid, values: np.ndarray, ax: Axes | None, colormap_name: str, norm: Normalize) -> Axes:
    ax = style.prepare_axes(ax, "crossover $C_r$", "weight $W$", boxed=True)
    draw_cells(ax, grid.crossovers, grid.weights, values, colormap_name, norm)
    optimum = grid.optimum
    if optimum is not None:
        ax.plot(
            optimum.crossover,
            optimum.weight,
            "o",
            color=style.VERMILION,
            markersize=6,
            markeredgewidth=0.8,
            **_UNCLIPPED_MARKER_STYLE,
        )
    ax.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1, 1.5, 2])
    return ax
