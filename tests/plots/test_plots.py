import io
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from studies.quick import get_quick_results

import qusfc
from qusfc import plots
from qusfc.learning.statistics import Tally
from qusfc.studies.paper_results import compare_to_classical
from qusfc.studies.scaling_results import ScalingSample


def test_learning_probability_uses_ax_and_stays_below_one_with_failures():
    ax = Figure().add_subplot()
    assert plots.plot_learning_probability(Tally(5, (0, 1, 2, 1)), ax=ax, last=5) is ax
    assert ax.lines[0].get_ydata() == pytest.approx([0, 0.2, 0.6, 0.8, 0.8, 0.8])


def test_mean_generations_shows_both_intervals_and_the_fitted_centre():
    tally = Tally(40, (0, 10, 20, 5, 5))
    ax = plots.plot_mean_generations(compare_to_classical({"classical": tally}))
    for bars, confidence in zip(ax.collections, (0.95, 0.99), strict=True):
        assert bars.get_segments()[0][:, 1] == pytest.approx(tally.mean_generations(confidence)[1:3])
    assert [line.get_ydata()[0] for line in ax.lines] == pytest.approx([2.125, tally.gaussian().centre])


def test_population_plot_draws_the_agents_and_the_threshold_contour():
    trajectory = get_quick_results().trajectories["classical"]
    ax = plots.plot_population(trajectory, 2)
    assert np.array_equal(ax.lines[0].get_xydata(), trajectory.preferences[2])
    p_0, p_1 = ax.collections[1].get_paths()[0].vertices.T
    assert (p_0 * (p_0 * p_1 + (1 - p_0) * (1 - p_1))) ** 0.25 == pytest.approx(0.99, abs=1e-4)


def test_grid_plots_crossover_on_x_and_weight_on_y():
    grid = get_quick_results().grids["delta_0"]
    ax = plots.plot_grid_failures(grid)
    assert ax.lines[0].get_xydata().tolist() == [[grid.optimum.crossover, grid.optimum.weight]]
    failed = ax.collections[0].get_array()
    # Without crossover no agent moves, so only trials that start in the acceptable region converge.
    assert failed[:, 0].min() > 90
    assert failed[2:, 1].max() < 5


def test_figure_4_handles_an_unconverged_machine_and_preserves_rc_params():
    original_rc_params = matplotlib.rcParams.copy()
    figure = plots.figure_4(
        compare_to_classical({"classical": Tally(9, (0, 2, 4, 3)), "delta_0": Tally(9)}), source="a device"
    )
    figure.savefig(io.BytesIO(), dpi=30)
    assert [ax.texts[0].get_text() for ax in figure.axes[:2]] == ["9 trials\n0 failed", "9 trials\n9 failed"]
    assert figure.axes[2].get_xticklabels()[1].get_text() == "Δ = 0\nspeed-up unknown"
    assert dict.items(matplotlib.rcParams) == dict.items(original_rc_params)


def test_scaling_shows_the_advantage_with_its_interval_and_marks_failures():
    series = get_quick_results().scaling.get_series("blocks")[1]
    costs = np.array([[5, 9], [7, 9], [6, 4], [8, 8]])
    series = replace(
        series, samples={2: ScalingSample(costs < 9, costs, costs), 3: ScalingSample(costs < 0, costs, costs)}
    )
    line, bars, some_failed, all_failed, _ = plots.plot_scaling([series], advantage=True).lines
    assert [line.get_ydata()[0], *bars.get_ydata()[:2]] == pytest.approx(series.advantage("generations", 2)[:3])
    assert (some_failed.get_xdata()[0], list(all_failed.get_xdata())) == (2, [3])


def test_learning_probability_plot_accepts_a_result():
    result = qusfc.learn("00", backend="native", trials=50, seed=1)
    y_values = plots.plot_learning_probability(result).lines[0].get_ydata()
    assert y_values.tolist() == result.tally.learning_probability().tolist()
