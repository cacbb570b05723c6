import numpy as np
import pandas as pd
import pytest

from qusfc import InputError
from qusfc.ml import USFCClassifier, load, save

RNG = np.random.default_rng(0)
X = pd.DataFrame({"mass": RNG.normal(size=60), "door": RNG.choice(["open", "shut"], 60)})
LABELS = (X.mass.to_numpy() + RNG.normal(size=60) / 2 > 0.5).astype(int)
X.loc[::7, "mass"] = np.nan
WEIGHTS = RNG.integers(4, size=60)


def fit_classifier(sample_weight=None, class_weight=None):
    return USFCClassifier(class_weight=class_weight, random_state=0).fit(X, LABELS, sample_weight)


def test_integer_weights_equal_repeated_rows_with_text_and_missing_values():
    indices = np.arange(60).repeat(WEIGHTS)[::-1]
    expected = USFCClassifier(random_state=0).fit(X.iloc[indices], LABELS[indices])
    model = fit_classifier(WEIGHTS)
    assert model.rules() == expected.rules()
    assert model.predict_proba(X) == pytest.approx(expected.predict_proba(X))


def test_class_weight_multiplies_sample_weight_and_is_saved(tmp_path):
    save(fit_classifier(WEIGHTS, {0: 1, 1: 5}), tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert model.class_weight == {0: 1, 1: 5}
    assert model.predict_proba(X) == pytest.approx(fit_classifier(WEIGHTS * (1 + 4 * LABELS)).predict_proba(X))


def test_balanced_class_weight_equalises_uninformative_probabilities():
    model = USFCClassifier(class_weight="balanced").fit(np.zeros((60, 1)), LABELS)
    assert model.predict_proba([[0]]) == pytest.approx(0.5)


def test_weights_that_sum_to_one_equal_unit_weights():
    assert fit_classifier(np.full(60, 1 / 64)).rules() == fit_classifier().rules()


def test_weights_of_extreme_range_fit_the_heavy_rows():
    model = fit_classifier(np.where(np.arange(60) < 6, 1e12, 1e-12))
    assert np.array_equal(model.predict(X[:6]), LABELS[:6])


def test_class_of_zero_weight_is_dropped():
    assert fit_classifier(LABELS).classes_.tolist() == [1]


@pytest.mark.parametrize("arguments", [{"sample_weight": -WEIGHTS}, {"class_weight": "equal"}])
def test_invalid_weights_raise_input_error(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        fit_classifier(**arguments)
