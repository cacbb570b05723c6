import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import config_context
from sklearn.ensemble import BaggingClassifier
from sklearn.tree import DecisionTreeClassifier

import qusfc
from qusfc.errors import InputError
from qusfc.ml import KernelClassifier, compare
from qusfc.ml.benchmark import catalogue
from qusfc.ml.benchmark.decision_regions import predict_on_grid
from qusfc.ml.model_registry import COMMAND_LINE_MODELS, RowLimits
from qusfc.plots import figure_boundaries, plot_boundary

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["$a^$", "b"])
Y = np.where(X.b > 0, "$\\up$", "_down")


def test_models_and_baselines_use_the_same_seeded_split():
    first, second = (compare(X, Y, "kernel", seed=1).to_frame() for _ in range(2))
    assert list(first.index) == ["kernel", *catalogue.create_baselines(0)]
    assert set(first.rows) == {45}
    assert first.accuracy.equals(second.accuracy)
    assert first.accuracy["kernel"] > 0.8 > first.accuracy["majority class"]


def test_rows_above_the_limit_are_subsampled_and_reported(monkeypatch):
    limited_kernel = replace(COMMAND_LINE_MODELS["kernel"], row_limits=RowLimits(exact=20, sampled=10))
    monkeypatch.setitem(COMMAND_LINE_MODELS, "kernel", limited_kernel)
    models = {"kernel": "kernel", "tree": DecisionTreeClassifier()}
    result = compare(X, Y, models, baselines=False, seed=0)
    assert result.to_frame().rows.tolist() == [20, 45]
    assert "sample of the rows" in str(result)
    assert compare(X, Y, models, baselines=False, max_rows=30, seed=0).to_frame().rows.tolist() == [30, 30]


def test_html_repr_escapes_names_and_labels():
    result = compare(X, ["<i>", *Y[1:]], {"<b>$x$": DecisionTreeClassifier()}, baselines=False, seed=0)
    html = result._repr_html_()
    assert "<td>&lt;b&gt;<span>$</span>x<span>$</span></td>" in html
    assert "&lt;i&gt;" in html
    assert str(result).splitlines()[3].startswith("<b>$x$ ")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"models": ["tree"]}, "unknown model"),
        ({"models": []}, "models is empty"),
        ({"models": {"SVC": "kernel"}}, "name of a baseline"),
        ({"y": ["a"] * 60}, "two classes"),
        ({"X": [1, 2]}, "shape"),
        ({"test": ([[1]], ["a"])}, "1 columns"),
        ({"test": ([[1, 2]], [0])}, "at least one of the labels"),
        ({"X": [np.eye(2), np.ones((2, 3))]}, "differ in shape"),
        ({"X": [[1.5, {}]] * 60}, "holds a dict"),
        ({"max_rows": 0}, "max_rows"),
    ],
)
def test_invalid_argument_raises_error_naming_the_cause(overrides, cause):
    with pytest.raises(InputError, match=cause):
        compare(**{"X": X, "y": Y} | overrides)


def test_plot_boundary_colours_regions_by_class_and_escapes_dollar_signs():
    ax = Figure().add_subplot()
    assert plot_boundary(DecisionTreeClassifier().fit(X, Y), X, Y, ax=ax, resolution=8) is ax
    shades = ax.images[0].get_array()
    up, down = (line.get_color() for line in ax.lines)
    assert np.allclose(shades[-1], 0.75 + up / 4)
    assert np.allclose(shades[0], 0.75 + down / 4)
    assert [text.get_text() for text in ax.get_legend().texts] == ["\\$\\up\\$", "_down"]
    ax.figure.savefig(io.BytesIO(), dpi=20)


def test_figure_has_a_panel_for_each_model():
    result = compare(X, Y, {"mine": DecisionTreeClassifier(), "kernel": "kernel"}, baselines=False, seed=0)
    titles = [ax.get_title("left") for ax in figure_boundaries(result, X, Y, resolution=4).axes]
    assert titles == [f"{name}: {score.accuracy:.3f}" for name, score in result.scores.items()]


def test_grid_prediction_submits_no_device_job():
    device = qusfc.Device("fake_manila")
    single = KernelClassifier().fit(X, Y)
    ensemble = BaggingClassifier(KernelClassifier(), 1, random_state=0).fit(X, Y)
    expected = [predict_on_grid(model, X, 5).labels.tolist() for model in (single, ensemble)]
    for model in (single, ensemble.estimator, *ensemble.estimators_):
        model.set_params(backend=device)
    assert [predict_on_grid(model, X, 5).labels.tolist() for model in (single, ensemble)] == expected
    assert (device.jobs, single.backend) == (0, device)


def test_caption_counts_test_rows_that_repeat_training_rows():
    models = {"tree": DecisionTreeClassifier()}
    assert "15 rows kept out of training" in str(compare(X, Y, models, baselines=False, seed=0))
    report = str(compare(X[:40], Y[:40], models, test=(X[30:], Y[30:]), baselines=False, seed=0))
    assert "Scored on 30 rows, of which 10 repeat a training row's inputs" in report
    assert "kept out" not in report


def test_feature_limit_is_reported_before_baselines_are_fitted(monkeypatch):
    class UnexpectedBaseline(DecisionTreeClassifier):
        def fit(self, X, y):
            pytest.fail("a baseline was fitted")

    monkeypatch.setattr(catalogue, "create_baselines", lambda seed: {"baseline": UnexpectedBaseline()})
    monkeypatch.setattr("qusfc.ml.usfc.bits.MAX_FEATURES", 1)
    with pytest.raises(InputError, match="2 features"):
        compare(X, Y, "usfc", seed=0)


def test_pandas_transform_output_does_not_change_scores_or_models():
    expected = compare(X, Y, ["usfc", "kernel"], baselines=False, seed=0)
    with config_context(transform_output="pandas"):
        result = compare(X, Y, ["usfc", "kernel"], baselines=False, seed=0)
    assert result.to_frame().accuracy.equals(expected.to_frame().accuracy)
    assert not hasattr(result.models["kernel"][-1], "feature_names_in_")
