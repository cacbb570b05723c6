import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.tree import DecisionTreeClassifier

import qusfc
from qusfc.backends.execution import ExecutionContext
from qusfc.errors import BudgetError, InputError
from qusfc.ml import compare
from qusfc.ml.benchmark.splitting import split_folds

X = np.random.default_rng(0).normal(size=(60, 2))
LABELS = (X[:, 0] * X[:, 1] > 0).astype(int)
TARGETS = X[:, 0] + X[:, 1] ** 2


def test_folds_partition_the_rows_and_keep_equal_inputs_together():
    splits = split_folds(np.tile(X, (2, 1)), np.tile(LABELS, 2), 0, 4)
    assert sorted(np.concatenate([split.X_test[:, 0] for split in splits])) == sorted(np.tile(X[:, 0], 2))
    for split in splits:
        assert set(split.X_train[:, 0]).isdisjoint(split.X_test[:, 0])
        assert (split.y_train.size, split.y_test.size) == (90, 30)
        assert abs(split.y_test.sum() - LABELS.sum() / 2) < 2


def test_folds_never_test_a_class_of_one_row():
    for split in split_folds(X, np.append(LABELS[1:], 2), 0, 3):
        assert 2 in split.y_train
        assert 2 not in split.y_test


def test_test_row_limit_applies_to_all_folds_together():
    splits = split_folds(X, TARGETS, 0, 3, max_test_rows=15, is_regression=True)
    assert [(split.y_train.size, split.y_test.size) for split in splits] == [(40, 5)] * 3


def test_cross_validated_score_pools_the_folds():
    tree = DecisionTreeClassifier(random_state=0)
    result = compare(X, LABELS, {"tree": tree}, cv=3, baselines=False, seed=1)
    splits = split_folds(X, LABELS, 1, 3)
    expected = [tree.fit(split.X_train, split.y_train).score(split.X_test, split.y_test) for split in splits]
    assert result.fold_accuracies == {"tree": expected}
    assert result.scores["tree"].accuracy == pytest.approx(np.mean(expected))
    assert "Scored in 3 folds on 60 rows kept out of training" in str(result)
    assert "<th>fold SD</th>" in result._repr_html_()


@pytest.mark.parametrize("scale", [1, 1e-170])
def test_regression_metrics_match_scikit_learn(scale):
    test = (X[40:], scale * TARGETS[40:])
    models = {"linear": LinearRegression()}
    score = compare(X[:40], scale * TARGETS[:40], models, test=test, regression=True, baselines=False).scores["linear"]
    predictions = LinearRegression().fit(X[:40], TARGETS[:40]).predict(X[40:])
    expected = [
        metric(TARGETS[40:], predictions) for metric in (r2_score, root_mean_squared_error, mean_absolute_error)
    ]
    assert [score.r2, score.rmse / scale, score.mae / scale] == pytest.approx(expected)


def test_budget_check_covers_all_folds_before_the_first_job():
    arguments = {"X": X[:8], "y": [0, 1] * 4, "models": ["usfc"], "cv": 2, "baselines": False, "shots": 16, "seed": 0}
    total_seconds = compare(**arguments, backend=qusfc.Device("fake_manila")).qpu_seconds
    device = qusfc.Device("fake_manila", budget=0.9 * total_seconds)
    with pytest.raises(BudgetError, match="fewer folds"):
        compare(**arguments, backend=device)
    assert device.jobs == 0


def test_run_identity_is_extended_only_by_options_that_are_given(monkeypatch):
    suffixes = []

    def record_identity(self, *identity):
        suffixes.append(identity[4:])
        raise InterruptedError

    monkeypatch.setattr(ExecutionContext, "open_run", record_identity)
    for options in ({}, {"cv": 2}, {"regression": True}, {"parameters": {"C": 2}}):
        with pytest.raises(InterruptedError):
            compare(X, LABELS, ["kernel"], seed=0, **options)
    assert suffixes == [(), ('{"cv": 2}',), ('{"regression": true}',), ('{"parameters": {"C": 2}}',)]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"cv": 1}, "cv must be at least 2"),
        ({"cv": 2, "test": (X, LABELS)}, "omit one"),
        ({"cv": 7, "X": X[:6], "y": [0, 1] * 3}, "fewer folds"),
        ({"regression": True, "models": ["usfc"]}, "choose from qnn, kernel"),
        ({"regression": True, "y": np.full(60, np.nan)}, "y must be finite"),
        ({"regression": True, "test": (X[:2], [1, 1])}, "R2 is undefined"),
        ({"models": {"linear": LinearRegression()}}, "regression=True"),
        ({"models": {"tree": DecisionTreeClassifier()}, "parameters": {"C": 1}}, "given by name"),
        ({"models": ["kernel"], "parameters": {"C": object()}}, "JSON types"),
    ],
)
def test_invalid_argument_is_rejected(overrides, message):
    with pytest.raises(InputError, match=message):
        compare(**{"X": X, "y": LABELS} | overrides)
