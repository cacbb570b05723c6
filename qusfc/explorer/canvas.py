"""Renders the explorer's plots, in tens of milliseconds."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from PIL import Image

from qusfc.plots import bloch_sphere, maps, style
from qusfc.plots.series import pad_learning_probability
from qusfc.studies.exploration import MAX_GENERATIONS, ExplorerData

_MACHINE_COLOURS = {"quantum": style.BLUE, "classical": style.get_machine_colour("classical")}
_PROBE_STYLE: dict[str, Any] = dict(color=style.BLACK, linestyle="none", marker="x", markersize=8, markeredgewidth=2)


class Canvas:
    """The explorer's figure. Text and ticks dominate rendering time, so they are cached as a background image."""

    def __init__(self) -> None:
        figure = style.create_figure(height=3.1, width=10)
        self._agg_canvas = FigureCanvasAgg(figure)
        self._axes = figure.subplots(1, 4, width_ratios=[1, 1, 1.1, 1])
        *landscape_axes, self._curve_ax, self._sphere_ax = self._axes
        self._landscape_axes = dict(zip(_MACHINE_COLOURS, landscape_axes, strict=True))

        for name, ax in self._landscape_axes.items():
            maps.prepare_angle_axes(ax)
            style.set_title(ax, f"{name}: fidelity")
        style.prepare_axes(self._curve_ax, "generation $n$", "$P(n)$")
        self._curve_ax.set(xlim=(0, MAX_GENERATIONS), ylim=(0, 1.03))
        style.set_title(self._curve_ax, "fraction of trials converged")
        bloch_sphere.draw_sphere(self._sphere_ax)
        style.set_title(self._sphere_ax, "the qubit for $x$ = 1, at ×")

        handles = maps.create_landscape_handles()
        handles.append(Line2D([], [], **_PROBE_STYLE, label="preferences shown on the Bloch sphere"))
        for name, colour in _MACHINE_COLOURS.items():
            handles.append(Line2D([], [], color=colour, linewidth=2, label=f"{name} machine"))
        style.add_legend(figure, handles=handles, loc="outside lower center", ncols=3)

        self._agg_canvas.draw()
        figure.set_layout_engine("none")
        self._background = self._agg_canvas.copy_from_bbox(figure.bbox)

    def render_png(
        self,
        results: Mapping[str, ExplorerData],
        bloch_vectors: Mapping[str, np.ndarray],
        probe_preferences: Sequence[float],
        threshold: float,
    ) -> bytes:
        """Return the figure as a PNG. Both mappings have the keys "quantum" and "classical"."""
        with self._blit_new_artists():
            for name, result in results.items():
                colour = _MACHINE_COLOURS[name]
                ax = self._landscape_axes[name]
                maps.draw_landscape(ax, result.landscape, threshold)
                maps.draw_agents(ax, result.agents, result.fitness)
                ax.plot(*maps.to_angle_coordinates(probe_preferences), **_PROBE_STYLE, zorder=6)
                if result.tally.trials:
                    curve = pad_learning_probability(result.tally, MAX_GENERATIONS)
                    self._curve_ax.plot(curve, color=colour, linewidth=2)
                bloch_sphere.plot_bloch(bloch_vectors[name], ax=self._sphere_ax, colour=colour, sphere=False)
        image = Image.fromarray(np.asarray(self._agg_canvas.buffer_rgba())).convert("RGB")
        buffer = io.BytesIO()
        image.save(buffer, "png", compress_level=1)
        return buffer.getvalue()

    @contextmanager
    def _blit_new_artists(self) -> Iterator[None]:
        """Draw the artists that are added inside the context over the background, and then remove them."""
        static_artists = {artist for ax in self._axes for artist in ax.get_children()}
        self._agg_canvas.restore_region(self._background)
        yield
        for ax in self._axes:
            new_artists = [artist for artist in ax.get_children() if artist not in static_artists]
            for artist in sorted(new_artists, key=lambda artist: artist.zorder):
                ax.draw_artist(artist)
                artist.remove()
