import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier

from qusfc import InputError
from qusfc.ml import compare

NEAREST_NEIGHBOUR = {"nearest": KNeighborsClassifier(1)}


def compare_without_baselines(models, X, y, **options):
    return compare(X, y, models, baselines=False, **options)


def generate_random_data(row_count, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(row_count, 2)), rng.choice(list("abc"), row_count, p=[0.6, 0.3, 0.1])


def test_scores_match_sklearn_metrics():
    X, y = generate_random_data(90, seed=1)
    result = compare_without_baselines(NEAREST_NEIGHBOUR, *generate_random_data(200), test=(X, y))
    score, predicted = result.scores["nearest"], result.models["nearest"].predict(X)
    assert score.accuracy == pytest.approx(accuracy_score(y, predicted))
    assert score.balanced_accuracy == pytest.approx(balanced_accuracy_score(y, predicted))
    assert score.interval_95[0] < score.accuracy < score.interval_95[1]
    assert (score.rows, result.held_out) == (200, 90)


def test_random_labels_score_at_chance_and_seed_reproduces_the_split():
    first, second = (
        compare_without_baselines(NEAREST_NEIGHBOUR, *generate_random_data(400), seed=3).scores["nearest"]
        for _ in range(2)
    )
    assert first.accuracy == second.accuracy < 0.6


def test_rare_classes_keep_training_rows():
    y = ["common"] * 200 + ["pair"] * 2 + ["single"]
    X = np.zeros((203, 1))
    full = compare_without_baselines({"dummy": DummyClassifier()}, X, y)
    sampled = compare_without_baselines({"dummy": DummyClassifier()}, X, y, max_rows=20)
    assert (full.held_out, full.untested) == (51, ["single"])
    assert [result.scores["dummy"].rows for result in (full, sampled)] == [152, 22]
    assert sampled.models["dummy"].classes_.tolist() == ["common", "pair", "single"]


@pytest.mark.parametrize(
    ("test", "cause"), [(None, "no row to test"), (([[0], [1]], ["a"]), r"shape \[2\], one label per row")]
)
def test_unusable_labels_raise_input_error(test, cause):
    with pytest.raises(InputError, match=cause):
        compare_without_baselines(NEAREST_NEIGHBOUR, [[0], [1]], ["a", "b"], test=test)


def test_repeated_rows_stay_on_one_side_of_the_split():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2)).repeat(4, axis=0)
    y = rng.integers(2, size=400).repeat(4)
    result = compare_without_baselines(NEAREST_NEIGHBOUR, X, y, seed=0)
    # Chance is 0.5, with a standard deviation of 0.05 over 100 distinct test rows.
    assert result.scores["nearest"].accuracy < 0.7
    assert result.overlap_count == 0
    assert result.held_out == pytest.approx(400, abs=4)


@pytest.mark.parametrize(
    "inputs",
    [np.arange(32)[:, None] >> np.arange(5) & 1, np.arange(30)[:, None], np.arange(8).reshape(4, 2) + 0.5],
    ids=["truth table", "one categorical column", "frequent inputs"],
)
def test_inherent_repeats_are_split_by_row_and_counted(inputs):
    labels = np.arange(len(inputs)) % 2
    result = compare_without_baselines(NEAREST_NEIGHBOUR, inputs.repeat(12, axis=0), labels.repeat(12), seed=0)
    assert result.scores["nearest"].accuracy == 1
    assert result.overlap_count == result.held_out == 3 * len(inputs)


def test_class_that_shares_all_its_inputs_keeps_a_training_row():
    X = np.append(np.arange(60), [0, 1])[:, None] + 0.5
    y = ["a"] * 60 + ["b"] * 2
    for seed in range(40):
        result = compare_without_baselines({"dummy": DummyClassifier()}, X, y, seed=seed)
        assert result.models["dummy"].classes_.tolist() == ["a", "b"]
        assert result.overlap_count == 0


def test_overlap_with_a_test_set_ignores_dtypes():
    result = compare_without_baselines(NEAREST_NEIGHBOUR, [[0], [1]], ["a", "b"], test=([[1.0], [0.5]], ["b", "a"]))
    assert result.overlap_count == 1
