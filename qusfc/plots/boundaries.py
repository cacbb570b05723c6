"""Decision boundaries of classifiers with two features."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
lazy import pandas as pd
lazy from sklearn.base import BaseEstimator

from qusfc.errors import InputError
from qusfc.plots import style
lazy from qusfc.ml.benchmark.comparison import ModelComparison
lazy from qusfc.ml.benchmark.decision_regions import predict_on_grid, validate_2d_points

_MARKERS = "os^Dv"
_MAX_POINTS = 2000
_MAX_LEGEND_ENTRIES = 24
_MAX_LABEL_LENGTH = 30
_DEFAULT_COLUMN_COUNT = 3
# Distinguishes the lines that mark a class's rows from any others on the user's axes.
_CLASS_GID = "class"


def plot_boundary(
    model: BaseEstimator, X: ArrayLike, y: ArrayLike, *, ax: Axes | None = None, resolution: int = 200
) -> Axes:
    """Plot a fitted classifier's decision regions under the rows `X`, [rows, 2], marked by their labels `y`.

    A quantum model is evaluated exactly on the native backend, whatever its own. At most 2,000 rows are marked.
    """
    ax = _draw_decision_regions(model, X, y, ax, resolution)
    _add_class_legend(ax, ax, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def figure_boundaries(comparison: ModelComparison, X: ArrayLike, y: ArrayLike, *, resolution: int = 200) -> Figure:
    """Return a figure with the decision regions and held-out accuracy of each model but the majority class."""
    models = {name: model for name, model in comparison.models.items() if name != "majority class"}
    column_count = 4 if len(models) in (4, 7, 8) else min(len(models), _DEFAULT_COLUMN_COUNT)
    row_count = math.ceil(len(models) / column_count)
    panel_size = min(style.PAGE_WIDTH / column_count, 3.2)
    figure = style.create_figure(height=panel_size * row_count + 0.6, width=panel_size * column_count)
    for index, (name, model) in enumerate(models.items()):
        ax = figure.add_subplot(row_count, column_count, index + 1)
        _draw_decision_regions(model, X, y, ax, resolution)
        style.set_title(ax, f"{_format_label(name)}: {comparison.scores[name].accuracy:.3f}")
        is_bottom = index + column_count >= len(models)
        is_left = index % column_count == 0
        if not is_bottom:
            ax.set_xlabel("")
        if not is_left:
            ax.set_ylabel("")
        ax.tick_params(labelbottom=is_bottom, labelleft=is_left)
    _add_class_legend(figure, ax, loc="outside lower center", ncols=2 * column_count)
    return figure


def _draw_decision_regions(model: BaseEstimator, X: ArrayLike, y: ArrayLike, ax: Axes | None, resolution: int) -> Axes:
    points = validate_2d_points(X)
    labels = np.ravel(y)
    if labels.size != len(points):
        raise InputError(f"y must have one label for each of the {len(points):,} rows of X, got {labels.size:,} labels")
    grid = predict_on_grid(model, X, resolution)
    classes = np.union1d(labels, model.classes_)
    colours = _choose_class_colours(classes.size)
    x_name, y_name = X.columns if isinstance(X, pd.DataFrame) else ("x0", "x1")
    ax = style.prepare_axes(ax, _format_label(x_name), _format_label(y_name), boxed=True)

    tinted_image = 0.75 + 0.25 * colours[classes.searchsorted(grid.labels)]
    ax.imshow(tinted_image, extent=(grid.x[0], grid.x[-1], grid.y[0], grid.y[-1]), origin="lower", aspect="auto")
    for label in np.unique(grid.labels)[1:]:
        ax.contour(grid.x, grid.y, grid.labels == label, [0.5], colors=style.GREY, linewidths=0.5)

    sample_indices = np.random.default_rng(0).permutation(len(points))[:_MAX_POINTS]
    for class_index, label in enumerate(classes):
        row_indices = sample_indices[labels[sample_indices] == label]
        ax.plot(
            *points[row_indices].T,
            color=colours[class_index],
            linestyle="",
            marker=_MARKERS[class_index % len(_MARKERS)],
            markersize=2.8,
            markeredgecolor="white",
            markeredgewidth=0.3,
            gid=_CLASS_GID,
            label=_format_label(label),
        )
    return ax


def _choose_class_colours(class_count: int) -> np.ndarray:
    """Return RGBA colours: [at least `class_count`, 4]."""
    if class_count <= len(style.CATEGORY_COLOURS):
        return to_rgba_array(style.CATEGORY_COLOURS)
    return colormaps["turbo"](np.linspace(0.05, 0.95, class_count))


def _add_class_legend(parent: Axes | Figure, ax: Axes, **legend_options: Any) -> None:
    lines = [line for line in ax.lines if line.get_gid() == _CLASS_GID]
    if len(lines) <= _MAX_LEGEND_ENTRIES:
        # matplotlib hides a label that starts with an underscore, unless it is passed explicitly.
        labels = [line.get_label() for line in lines]
        style.add_legend(parent, handles=lines, labels=labels, markerscale=1.8, **legend_options)


def _format_label(value: object) -> str:
    """Return a user's label as text, truncated and escaped."""
    text = str(value)
    if len(text) > _MAX_LABEL_LENGTH:
        text = text[: _MAX_LABEL_LENGTH - 1] + "…"
    return style.escape_mathtext(text)
