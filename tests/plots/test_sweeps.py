import io
import math

import numpy as np
import pytest
from matplotlib.figure import Figure

from qusfc import InputError, Tally
from qusfc.plots import figure_sweep, plot_sweep
from qusfc.studies.dataset import to_dataset

UNRELIABLE = "1% or more of the trials failed"
NONE_CONVERGED = "no trial converged"
UNREACHABLE = "unreachable"
NOT_RUN = "not run yet"


def build_sweep(axes, first_tallies=()):
    """Return a sweep that starts with `first_tallies` (None is unreachable). A later cell i has n_c = i + 1."""
    tallies = [Tally(4, (0,) * cell + (1, 2, 1)) for cell in range(math.prod(map(len, axes.values())))]
    tallies[: len(first_tallies)] = first_tallies
    study = dict(
        axes=axes, settings={}, versions={}, precision=None, reachable=[tally is not None for tally in tallies]
    )
    return to_dataset(study, [tally or Tally() for tally in tallies])


SPECIAL_TALLIES = (Tally(100, (0, 99)), Tally(10), None, Tally(), Tally(101, (0, 100)))


def get_legend_labels(legend):
    return [text.get_text() for text in legend.get_texts()]


def test_line_is_sorted_and_has_intervals():
    study = build_sweep({"weight": [1, 0.5, 2], "agents": [5]})
    ax = Figure().add_subplot()
    assert plot_sweep(study, ax=ax) is ax
    assert ax.lines[0].get_xydata().tolist() == [[0.5, 2], [1, 1], [2, 3]]
    last = study.sel(weight=2, agents=5)
    assert ax.collections[0].get_segments()[2].tolist() == [[2, last.low_95], [2, last.high_95]]


def test_categorical_second_axis_gives_one_line_per_escaped_label():
    ax = plot_sweep(build_sweep({"machine": ["$\\oops$", "_b"], "weight": [0, 1]}))
    ax.figure.savefig(io.BytesIO(), dpi=20)
    assert [line.get_ydata().tolist() for line in ax.lines] == [[1, 2], [3, 4]]
    assert get_legend_labels(ax.get_legend()) == ["machine = \\$\\oops\\$", "machine = _b"]


def test_line_marks_unreliable_and_empty_cells():
    ax = plot_sweep(build_sweep({"agents": [3, 4, 5, 6, 7]}, SPECIAL_TALLIES))
    positions = {line.get_label(): line.get_xdata().tolist() for line in ax.lines[1:]}
    assert positions == {UNRELIABLE: [3], NONE_CONVERGED: [4], UNREACHABLE: [5], NOT_RUN: [6]}
    assert get_legend_labels(ax.get_legend()) == list(positions)
    assert ax.get_legend().get_title().get_text() == "12 of 211 trials failed"


def test_heat_map_hatches_unreliable_and_empty_cells():
    study = build_sweep({"weight": list(range(6)), "agents": list(range(3, 10))}, SPECIAL_TALLIES)
    ax = plot_sweep(study)
    mesh, *hatched = ax.collections
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("agents", "weight")
    assert np.array_equal(mesh.get_array().filled(np.nan), study.mean_generations, equal_nan=True)
    positions = {cells.get_label(): [path.vertices[:4, 0].mean() for path in cells.get_paths()] for cells in hatched}
    assert positions == {UNRELIABLE: [3], NONE_CONVERGED: [4], UNREACHABLE: [5], NOT_RUN: [6]}


def test_cell_without_trials_is_plotted_as_nan():
    ax = plot_sweep(build_sweep({"agents": [3, 4, 5, 6, 7]}, SPECIAL_TALLIES), "failures")
    assert np.array_equal(ax.lines[0].get_ydata(), [1, 10, np.nan, np.nan, 1], equal_nan=True)


def test_figure_panels_share_one_colour_scale():
    study = build_sweep({"bounds": ["clip", "keep"], "weight": [0, 1, 2], "tolerance": [0.001, 0.01, 0.1]})
    *panels, _ = figure_sweep(study, kind="map").axes
    assert [ax.get_title("left") for ax in panels] == ["bounds = clip", "bounds = keep"]
    assert [ax.collections[0].get_clim() for ax in panels] == [(1, 18)] * 2
    assert np.array_equal(panels[1].collections[0].get_array(), study.mean_generations.sel(bounds="keep"))
    assert [label.get_text() for label in panels[0].get_xticklabels()] == ["0.001", "0.01", "0.1"]


@pytest.mark.parametrize("kind", ["lines", "map"])
def test_figure_renders_when_no_trial_converged(kind):
    figure = figure_sweep(build_sweep({"weight": [0, 1], "agents": [3, 4]}, [Tally(5)] * 4), kind=kind)
    figure.savefig(io.BytesIO(), dpi=20)
    assert NONE_CONVERGED in get_legend_labels(figure.legends[0])


def test_single_cell_is_plotted_as_one_point():
    ax = plot_sweep(build_sweep({"weight": [0.5, 1]}).sel(weight=1))
    assert ax.lines[0].get_xydata().tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("plot_function", "sizes", "options", "message"),
    [
        (plot_sweep, [2, 2, 2], {}, "use figure_sweep"),
        (plot_sweep, [2, 1], {"kind": "map"}, "requires two axes"),
        (plot_sweep, [11, 11], {"kind": "lines"}, "11 lines"),
        (plot_sweep, [2], {"kind": "pie"}, "kind 'pie'"),
        (plot_sweep, [2], {"variable": "speed"}, "unknown variable"),
        (figure_sweep, [2] * 7, {}, "32 panels"),
    ],
)
def test_invalid_plot_arguments_raise_input_error(plot_function, sizes, options, message):
    with pytest.raises(InputError, match=message):
        plot_function(build_sweep({f"axis{index}": list(range(size)) for index, size in enumerate(sizes)}), **options)
