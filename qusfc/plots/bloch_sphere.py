"""The working qubit on the Bloch sphere."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from qusfc.errors import InputError
from qusfc.plots import style
from qusfc.validation import check_float_array

_AZIMUTH = np.radians(25)
_ELEVATION = np.radians(15)
# The orthographic projection of (x, y, z), viewed from above the equator with x pointing out to the left.
_PROJECTION = np.array(
    [
        [-np.sin(_AZIMUTH), np.cos(_AZIMUTH), 0],
        [-np.cos(_AZIMUTH) * np.sin(_ELEVATION), -np.sin(_AZIMUTH) * np.sin(_ELEVATION), np.cos(_ELEVATION)],
    ]
)


def draw_sphere(ax: Axes) -> None:
    """Draw the sphere's outline, equator and labelled axes."""
    angles = np.linspace(0, 2 * np.pi, 121)
    circle = np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
    ax.plot(*circle[:2], color=style.GREY, linewidth=0.8)
    ax.plot(*_PROJECTION @ circle, color=style.GREY, linewidth=0.5)
    for endpoint, label in zip(_PROJECTION.T, ("$x$", "$y$", r"$|0\rangle$"), strict=True):
        ax.plot(*np.outer(endpoint, [-1, 1]), ":", color=style.GREY, linewidth=0.6)
        label_x, label_y = endpoint + 0.13 * endpoint / np.hypot(*endpoint)
        ax.text(label_x, label_y, label, fontsize=style.FONT_SIZE, ha="center", va="center")
    ax.text(0, -1.12, r"$|1\rangle$", fontsize=style.FONT_SIZE, ha="center", va="center")
    ax.set(xlim=(-1.2, 1.2), ylim=(-1.22, 1.22), aspect="equal")
    ax.set_axis_off()


def plot_bloch(vectors: ArrayLike, *, ax: Axes | None = None, colour: str = style.BLUE, sphere: bool = True) -> Axes:
    """Plot the vectors of `qusfc.bloch_vectors`, [steps, 3]: an open marker for each, and a bold line to the last.

    Args:
        sphere: Whether to draw the sphere too. Pass False to add a second qubit to an existing plot.
    """
    vectors = check_float_array("vectors", vectors)
    if vectors.ndim != 2 or vectors.shape[1] != 3 or len(vectors) == 0:
        raise InputError(f"vectors must have the shape [steps, 3] with at least one step, got {list(vectors.shape)}")
    if sphere or ax is None:
        ax = style.prepare_axes(ax, "", "")
        draw_sphere(ax)
    points = _PROJECTION @ vectors.T
    ax.plot(*points, "o--", color=colour, linewidth=0.9, markersize=4, markerfacecolor="white")
    ax.plot(*np.outer(points[:, -1], [0, 1]), "o-", color=colour, linewidth=2.2, markersize=7, markevery=[1])
    return ax
