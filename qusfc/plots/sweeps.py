"""Plots of any sweep, as lines with intervals or as heat maps. Unreliable and empty cells are marked."""

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator
lazy from xarray import DataArray, Dataset

from qusfc.errors import InputError
from qusfc.plots import style
from qusfc.plots.maps import draw_cells, hatch_cells
from qusfc.studies.paper_results import FAILURE_RATE_LIMIT
from qusfc.studies.sweep import format_axis_label
from qusfc.validation import check_choice

MAX_PANELS = 24
MAX_LINES = 10
_MEAN_GENERATIONS = "mean_generations"
_REQUIRED_VARIABLES = ("trials", "converged", "failures", "reachable")
_LINE_COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.PURPLE, style.BLACK)
# The marker and line style of each cycle through `_LINE_COLOURS`.
_LINE_STYLES = (("o", "-"), ("D", "--"))

type LegendEntries = dict[str, Artist]


class _CellStatus(NamedTuple):
    """A condition of a cell that a plot flags: with `marker` on a line, and with `hatch` on a heat map."""

    label: str
    marker: str
    hatch: str
    compute_mask: Callable[[Dataset], DataArray]


_UNRELIABLE = _CellStatus(
    style.HIGH_FAILURE_RATE_LABEL,
    "o",
    "////",
    lambda study: (study.converged > 0) & (study.failures >= FAILURE_RATE_LIMIT * study.trials),
)
_EMPTY_STATUSES = (
    _CellStatus("no trial converged", "x", "xxxx", lambda study: (study.trials > 0) & (study.converged == 0)),
    _CellStatus("unreachable", "v", "++++", lambda study: ~study.reachable),
    _CellStatus("not run yet", "s", "....", lambda study: study.reachable & (study.trials == 0)),
)


def plot_sweep(
    dataset: Dataset, variable: str = _MEAN_GENERATIONS, *, ax: Axes | None = None, kind: str | None = None
) -> Axes:
    """Plot one statistic of a sweep over one or two axes. An axis with a single value is not counted.

    Args:
        dataset: The result of `sweep`, or a selection from it.
        variable: The statistic. Lines of n_c show its 95% interval.
        kind: ``"lines"`` or ``"map"``. By default a second axis gives several lines if it has up to five numbers
            or ten labels, and otherwise a heat map, with the first axis vertical.
    """
    study, dimensions = _normalise_dataset(dataset, variable)
    if len(dimensions) > 2:
        raise InputError(
            f"dataset must have at most two axes with several values, got {', '.join(dimensions)}: "
            "select with dataset.sel, or use figure_sweep"
        )
    norm = _create_norm(study, variable) if _resolve_kind(study, dimensions, kind) == "map" else None
    if ax is None:
        ax = style.create_axes(height=4, width=5.4)
    entries = _draw_panel(ax, study, dimensions, variable, norm)
    if norm is not None:
        _add_colour_bar([ax], study, variable, norm)
    # The padding is in font sizes, so it clears the tick labels on axes of any height.
    padding = 5 + 1.2 * max(label.get_text().count("\n") for label in ax.get_xticklabels())
    _add_legend(ax, entries, study, loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=padding, ncols=2)
    return ax


def figure_sweep(dataset: Dataset, variable: str = _MEAN_GENERATIONS, *, kind: str | None = None) -> Figure:
    """Return a figure of a sweep: its two longest axes as in `plot_sweep`, and up to 24 panels for the others."""
    study, dimensions = _normalise_dataset(dataset, variable)
    check_panel_count(study.sizes.values())
    longest_dimensions = sorted(dimensions, key=lambda name: -study.sizes[name])[:2]
    plot_dimensions = [name for name in dimensions if name in longest_dimensions]
    panel_dimensions = [name for name in dimensions if name not in longest_dimensions]
    panel_shape = [study.sizes[name] for name in panel_dimensions]
    column_count = _choose_column_count(panel_shape)
    row_count = math.ceil(math.prod(panel_shape) / column_count)
    figure = style.create_figure(height=max(4, 1 + 2.3 * row_count), width=max(5.4, 1.6 + 2.6 * column_count))
    norm = _create_norm(study, variable) if _resolve_kind(study, plot_dimensions, kind) == "map" else None

    axes: list[Axes] = []
    entries: LegendEntries = {}
    for panel_index, indices in enumerate(product(*map(range, panel_shape))):
        ax = figure.add_subplot(row_count, column_count, panel_index + 1, sharey=axes[0] if axes else None)
        axes.append(ax)
        panel = study.isel(dict(zip(panel_dimensions, indices, strict=True)))
        entries |= _draw_panel(ax, panel, plot_dimensions, variable, norm)
        style.set_title(ax, "\n".join(_format_coordinate(panel, name, width=36) for name in panel_dimensions))
        if panel_index % column_count:
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
    if norm is not None:
        _add_colour_bar(axes, study, variable, norm)
    _add_legend(figure, entries, study, loc="outside lower center", ncols=max(2, column_count))
    return figure


def check_panel_count(axis_lengths: Iterable[int]) -> None:
    """Raise `InputError` if `figure_sweep` would need more than `MAX_PANELS` panels for axes of these lengths."""
    panel_count = math.prod(sorted(axis_lengths)[:-2])
    if panel_count > MAX_PANELS:
        raise InputError(
            f"a plot of this sweep needs {panel_count:,} panels, which exceeds the limit of {MAX_PANELS}: "
            "write a table, or plot a selection"
        )


def _choose_column_count(panel_shape: Sequence[int]) -> int:
    panel_count = math.prod(panel_shape)
    if panel_count <= 3:
        return panel_count
    if len(panel_shape) > 1 and panel_shape[-1] <= 4:
        return panel_shape[-1]
    return math.isqrt(panel_count)


def _normalise_dataset(dataset: Dataset, variable: str) -> tuple[Dataset, list[str]]:
    """Validate a sweep, sort its numeric axes and drop those of length 1. Returns it with the remaining dimensions."""
    if not isinstance(dataset, Dataset):
        raise InputError(f"dataset must be a Dataset from qusfc.sweep, got {type(dataset).__name__}")
    missing_variables = [name for name in _REQUIRED_VARIABLES if name not in dataset.data_vars]
    if missing_variables:
        raise InputError(f"dataset must keep all the variables of qusfc.sweep: it lacks {missing_variables}")
    check_choice("variable", variable, [str(name) for name in dataset.data_vars])
    if dataset.trials.size == 0:
        raise InputError(f"dataset must have at least one cell, got the sizes {dict(dataset.sizes)}")
    study = dataset if dataset.dims else dataset.expand_dims(list(dataset.coords))
    all_dimensions = [str(name) for name in study.trials.dims]
    dimensions = [name for name in all_dimensions if study.sizes[name] > 1] or all_dimensions[:1]
    study = study.squeeze([name for name in all_dimensions if name not in dimensions])
    return study.sortby([name for name in dimensions if _is_numeric(study[name].values)]), dimensions


def _is_numeric(values: np.ndarray) -> bool:
    return values.dtype.kind in "iuf"


def _order_line_dimensions(study: Dataset, dimensions: list[str]) -> list[str]:
    """Return the dimension for the x axis, followed by the one, if any, that has a line for each value."""

    def rank_dimension(name: str) -> tuple[bool, bool, int]:
        size = study.sizes[name]
        return size <= MAX_LINES, not _is_numeric(study[name].values), -size

    return sorted(dimensions, key=rank_dimension)


def _resolve_kind(study: Dataset, dimensions: list[str], kind: str | None) -> str:
    """Validate `kind`, or choose it if it is None."""
    line_dimension = _order_line_dimensions(study, dimensions)[-1]
    line_count = study.sizes[line_dimension] if len(dimensions) == 2 else 1
    if kind is None:
        max_line_count = len(_LINE_COLOURS) if _is_numeric(study[line_dimension].values) else MAX_LINES
        return "lines" if line_count <= max_line_count else "map"
    kind = check_choice("kind", kind, ("lines", "map"))
    if kind == "map" and len(dimensions) < 2:
        raise InputError(f"kind='map' requires two axes with several values, got only {dimensions[0]}")
    if kind == "lines" and line_count > MAX_LINES:
        raise InputError(
            f"kind='lines' needs {line_count} lines for {line_dimension}, which exceeds the limit of {MAX_LINES}: "
            "select fewer values, or use kind='map'"
        )
    return kind


def _wrap_text(text: str, width: int = 44) -> str:
    """Return `text` wrapped to `width` characters and escaped for matplotlib."""
    return style.escape_mathtext(textwrap.fill(text, width))


def _format_coordinate(selection: Dataset, name: str, width: int = 44) -> str:
    return _wrap_text(f"{name} = {format_axis_label(selection[name].item())}", width)


def _format_variable(variable: str) -> str:
    if variable == _MEAN_GENERATIONS:
        return style.MEAN_GENERATIONS_LABEL
    return _wrap_text(variable.replace("_", " "))


def _set_categorical_ticks(axis: Axis, values: np.ndarray) -> np.ndarray:
    """Label evenly spaced ticks with `values`, and return the position of each value."""
    positions = np.arange(len(values))
    step = math.ceil(len(values) / 8) if _is_numeric(values) else 1
    labels = [_wrap_text(format_axis_label(value), 16) for value in values[::step].tolist()]
    axis.set_ticks(positions[::step], labels)
    return positions


def _mask_empty_cells(study: Dataset, variable: str) -> np.ndarray:
    """Return the values of `variable`, with NaN in cells without trials, whose counts of zero are not measurements."""
    return study[variable].astype(float).where(study.trials > 0).values


def _draw_panel(
    ax: Axes, study: Dataset, dimensions: list[str], variable: str, norm: Normalize | None
) -> LegendEntries:
    """Draw a heat map with the colour scale `norm`, or lines if it is None."""
    if norm is None:
        return _draw_lines(ax, study, dimensions, variable)
    return _draw_heat_map(ax, study, dimensions, variable, norm)


def _draw_lines(ax: Axes, study: Dataset, dimensions: list[str], variable: str) -> LegendEntries:
    x_dimension, *line_dimensions = _order_line_dimensions(study, dimensions)
    y_label = _format_variable(variable)
    if variable == _MEAN_GENERATIONS:
        y_label += ", 95% interval"
    style.prepare_axes(ax, _wrap_text(x_dimension), y_label)
    is_numeric = _is_numeric(study[x_dimension].values)
    positions = _configure_x_axis(ax, study[x_dimension].values)

    lines = [study.isel({name: index}) for name in line_dimensions for index in range(study.sizes[name])] or [study]
    line_entries: LegendEntries = {}
    status_entries: LegendEntries = {}
    for index, line in enumerate(lines):
        style_index, colour_index = divmod(index, len(_LINE_COLOURS))
        colour = _LINE_COLOURS[colour_index]
        marker, line_style = _LINE_STYLES[style_index]
        x = positions
        if not is_numeric:
            # Categories are not joined, and each line is offset within its category.
            line_style = ""
            x = positions + 0.5 * ((index + 0.5) / len(lines) - 0.5)
        y = _mask_empty_cells(line, variable)
        (curve,) = ax.plot(x, y, color=colour, marker=marker, markersize=3, linestyle=line_style, linewidth=1)
        if variable == _MEAN_GENERATIONS:
            ax.vlines(x, line.low_95.values, line.high_95.values, colors=colour, linewidth=1)
        line_entries |= {_format_coordinate(line, name): curve for name in line_dimensions}
        status_entries |= _mark_unreliable_points(ax, line, x, y)
        status_entries |= _mark_empty_points(ax, line, x, colour, index)
    if any(status.compute_mask(study).any() for status in _EMPTY_STATUSES):
        # Their markers need space below the lowest point.
        ax.set_ymargin(0.08 + 0.05 * len(lines))
    return line_entries | status_entries


def _configure_x_axis(ax: Axes, values: np.ndarray) -> np.ndarray:
    """Make the x axis categorical, logarithmic or linear to suit the sorted `values`, and return their positions."""
    if not _is_numeric(values):
        positions = _set_categorical_ticks(ax.xaxis, values)
        ax.set_xlim(-0.5, len(values) - 0.5)
        return positions
    if values[0] > 0 and values[-1] >= 100 * values[0] and np.median(values) < values[-1] / 4:
        ax.set_xscale("log")
    elif values.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    return values


def _get_marker_style(status: _CellStatus, size: float) -> dict[str, Any]:
    return dict(
        marker=status.marker, markersize=size, markeredgewidth=0.9, fillstyle="none", linestyle="", label=status.label
    )


def _mark_unreliable_points(ax: Axes, line: Dataset, x: np.ndarray, y: np.ndarray) -> LegendEntries:
    """Circle the points whose failure rate reaches the limit."""
    mask = _UNRELIABLE.compute_mask(line).values
    if not mask.any():
        return {}
    (markers,) = ax.plot(x[mask], y[mask], color=style.VERMILION, **_get_marker_style(_UNRELIABLE, 7))
    return {_UNRELIABLE.label: markers}


def _mark_empty_points(ax: Axes, line: Dataset, x: np.ndarray, colour: str, line_index: int) -> LegendEntries:
    """Mark the cells that have no n_c at the bottom of the axes, in one row for each line."""
    entries: LegendEntries = {}
    for status in _EMPTY_STATUSES:
        mask = status.compute_mask(line).values
        if mask.any():
            marker_style = _get_marker_style(status, 4.5)
            y = np.full(mask.sum(), 0.025 + 0.03 * line_index)
            ax.plot(x[mask], y, transform=ax.get_xaxis_transform(), color=colour, **marker_style)
            entries[status.label] = Line2D([], [], color=style.BLACK, **marker_style)
    return entries


def _draw_heat_map(ax: Axes, study: Dataset, dimensions: list[str], variable: str, norm: Normalize) -> LegendEntries:
    y_dimension, x_dimension = dimensions
    style.prepare_axes(ax, _wrap_text(x_dimension), _wrap_text(y_dimension), boxed=True)
    x = _configure_heat_map_axis(ax.xaxis, study[x_dimension].values)
    y = _configure_heat_map_axis(ax.yaxis, study[y_dimension].values)
    draw_cells(ax, x, y, _mask_empty_cells(study, variable), "viridis_r", norm)
    entries: LegendEntries = {}
    for status in (_UNRELIABLE, *_EMPTY_STATUSES):
        mask = status.compute_mask(study).values
        if mask.any():
            # Survivorship bias gives unreliable cells the palest colour, on which white hatching would be invisible.
            colour = style.VERMILION if status is _UNRELIABLE else style.GREY
            hatch_cells(ax, x, y, mask, colour=colour, hatch=status.hatch, label=status.label)
            entries[status.label] = Patch(facecolor="none", edgecolor=colour, hatch=status.hatch)
    return entries


def _configure_heat_map_axis(axis: Axis, values: np.ndarray) -> np.ndarray:
    """Return the cell centres. The axis is categorical unless `values` are evenly spaced numbers."""
    if _is_numeric(values) and np.allclose(np.diff(values), values[1] - values[0], rtol=1e-3, atol=0):
        return values
    return _set_categorical_ticks(axis, values)


def _create_norm(study: Dataset, variable: str) -> Normalize:
    """Return one colour scale for all panels. For n_c its minimum excludes the unreliable cells, which are biased."""
    values = _mask_empty_cells(study, variable)
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return Normalize(0, 1)
    is_reliable = is_finite & ~_UNRELIABLE.compute_mask(study).values
    low_mask = is_reliable if variable == _MEAN_GENERATIONS and is_reliable.sum() > 1 else is_finite
    low = values[low_mask].min()
    high = values[is_finite].max()
    if low > 0 and high >= 5 * low:
        return LogNorm(low, high)
    return Normalize(low, high if high > low else low + 1)


def _add_colour_bar(axes: Sequence[Axes], study: Dataset, variable: str, norm: Normalize) -> None:
    is_clipped = np.any(_mask_empty_cells(study, variable) < (norm.vmin or 0))
    options: dict[str, Any] = {"extend": "min" if is_clipped else "neither"}
    if isinstance(norm, LogNorm):
        options |= {"ticks": LogLocator(subs=(1, 2, 5)), "format": "%g"}
    style.add_colour_bar(axes[0].figure, axes, _format_variable(variable), **options)


def _add_legend(parent: Axes | Figure, entries: LegendEntries, study: Dataset, **legend_options: Any) -> None:
    """Add a legend whose title counts the failures, since a failure rate under 1% is not marked."""
    style.add_legend(
        parent,
        handles=list(entries.values()),
        # matplotlib accepts an empty list of handles, but not of labels.
        labels=list(entries) or None,
        title=f"{int(study.failures.sum()):,} of {int(study.trials.sum()):,} trials failed",
        title_fontsize=style.SMALL_FONT_SIZE,
        **legend_options,
    )
