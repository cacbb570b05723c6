"""The rich representations that a notebook displays."""

import inspect
import io

import pandas as pd
from PIL import Image

import qusfc
from qusfc import plots


def open_png(png):
    return Image.open(io.BytesIO(png), formats=["PNG"])


def test_every_plot_function_has_an_optional_ax_parameter():
    plot_functions = [getattr(plots, name) for name in plots.__all__ if name.startswith("plot_")]
    assert plot_functions
    assert all(inspect.signature(plot).parameters["ax"].default is None for plot in plot_functions)


def test_axes_of_a_new_figure_render_as_png():
    study = qusfc.sweep(vary={"weight": [0.6, 0.8]}, trials=5, seed=1)
    table = pd.DataFrame(dict(observable="local", qubits=[2, 4], layers=2, variance=0.1, low=0.05, high=0.2))
    for ax in (plots.plot_sweep(study), plots.plot_trainability(table)):
        width, height = open_png(ax._repr_png_()).size
        assert width > height


def test_animation_renders_as_an_animated_png():
    trajectory = qusfc.median_trajectory(qusfc.learn("00", backend="native", history=True, tolerance=0.03, seed=1))
    animation = open_png(plots.animate_populations({"quantum": trajectory}, interval=250)._repr_png_())
    assert animation.n_frames == len(trajectory.fitness) > 1
    assert animation.info["duration"] == 250


def test_explorer_mime_bundle_includes_a_static_image():
    explorer = qusfc.explore()
    mime_bundle = explorer._repr_mimebundle_()
    assert mime_bundle["application/vnd.jupyter.widget-view+json"]["model_id"] == explorer.model_id
    assert mime_bundle["image/png"] == bytes(explorer.picture.value)
