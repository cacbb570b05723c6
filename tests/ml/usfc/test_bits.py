import numpy as np
import pandas as pd
import pytest
from sklearn import config_context

from qusfc import InputError
from qusfc.ml.usfc.bits import BitEncoder
from qusfc.ml.usfc.parities import find_best_parity


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_bits_match_their_printed_conditions(scale):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200) * scale})
    encoder = BitEncoder(thresholds=4).fit(frame)
    bits = encoder.transform(frame)
    cuts = [float(condition.removeprefix("x > ")) for condition, _ in encoder.get_conditions()]
    assert (bits == (frame.to_numpy() > cuts)).all()
    assert bits.sum(axis=0).tolist() == [175, 125, 75, 25]


def test_cut_separates_adjacent_floats():
    X = [[1.0], [np.nextafter(1.0, 2)]]
    assert BitEncoder().fit(X).transform(X).tolist() == [[False], [True]]


def test_constant_and_duplicate_bits_are_dropped():
    frame = pd.DataFrame({"same": 1, "door": ["open", "shut", "open"], "copy": [5, 3, 5]})
    assert BitEncoder().fit(frame).get_conditions() == [("door = open", "door != open")]


def test_pandas_output_has_the_same_bits_named_by_their_conditions():
    frame = pd.DataFrame({"mass": [1.0, 2.0, 4.0, 4.0], "door": list("abab"), "dog": [True, False, False, True]})
    names = ["mass > 1.5", "mass > 3", "door = a", "dog = True"]
    expected = pd.DataFrame(BitEncoder().fit(frame).transform(frame), columns=names)
    pd.testing.assert_frame_equal(BitEncoder().set_output(transform="pandas").fit_transform(frame), expected)
    with config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(BitEncoder().fit_transform(frame), expected)


def test_input_features_name_the_columns_of_an_array():
    encoder = BitEncoder().fit([[1, "a", True], [2, "b", True], [2, "a", False]])
    expected = [("mass > 1.5", "mass <= 1.5"), ("door = a", "door != a"), ("dog = True", "dog = False")]
    assert encoder.get_conditions(["mass", "door", "dog"]) == expected
    assert encoder.get_feature_names_out(["mass", "door", "dog"]).tolist() == [name for name, _ in expected]


def test_cuts_separate_every_class_of_a_column():
    values = np.arange(200.0)[:, None]
    encoder = BitEncoder(thresholds=3).fit(values, np.digitize(values[:, 0], [3, 40, 47]))
    assert encoder.cuts_.tolist() == [2.5, 39.5, 46.5]


def test_cut_is_found_despite_label_noise():
    rng = np.random.default_rng(0)
    values = rng.uniform(0, 1000, (5000, 1))
    labels = (values[:, 0] > 960) ^ (rng.random(5000) < 0.1)
    cuts = BitEncoder().fit(values, labels).cuts_
    assert cuts.size == 8
    assert np.abs(cuts - 960).min() < 2


def test_uninformative_labels_leave_the_cuts_at_the_quantiles():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 20))
    assert np.array_equal(BitEncoder().fit(X, rng.integers(3, size=300)).cuts_, BitEncoder().fit(X).cuts_)


def test_thresholds_takes_effect_on_wide_data():
    X = np.random.default_rng(0).normal(size=(100, 250))
    assert [BitEncoder(thresholds).fit(X).cuts_.size for thresholds in (8, 16)] == [1000, 2000]


def test_feature_count_above_the_limit_raises_input_error():
    with pytest.raises(InputError, match="5,001 features"):
        BitEncoder().fit(np.zeros((1, 5001)))


@pytest.mark.parametrize("seed", range(4))
def test_parity_search_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    bits = rng.random((90, 8)) < 0.5
    labels = rng.random(90) < 0.5
    bits[:, 5] = bits[:, 0] ^ bits[:, 1]

    def count_errors(bit_indices):
        error_count = (bits[:, bit_indices].sum(axis=1) % 2 != labels).sum()
        return min(error_count, 90 - error_count)

    min_errors = min(count_errors([bit for bit in range(8) if mask >> bit & 1]) for mask in range(256))
    assert count_errors(find_best_parity(bits, labels, np.ones(90), rng)) == min_errors
