"""Validation of sample weights, and their combination with class weights."""

import numpy as np
import pytest

from qusfc import InputError
from qusfc.ml.preprocessing.weights import apply_class_weight, validate_sample_weight


@pytest.mark.parametrize(
    ("sample_weight", "message"),
    [
        ([1], "each of the 2 rows"),
        ([1, -1], "not -1"),
        ([1, np.nan], "finite"),
        ([0, 0], "zero"),
        (["a", 1], "numbers"),
    ],
)
def test_invalid_sample_weight_is_rejected(sample_weight, message):
    with pytest.raises(InputError, match=message):
        validate_sample_weight(sample_weight, 2)


def test_class_weight_multiplies_sample_weights():
    arguments = (np.array(["a", "b", "c"]), np.array([0, 1, 1, 2]))
    sample_weights = np.array([2.0, 1, 5, 0])
    assert apply_class_weight(sample_weights, {"b": 3}, *arguments).tolist() == [2, 3, 15, 0]
    assert apply_class_weight(sample_weights, "balanced", *arguments) == pytest.approx([4, 2 / 3, 10 / 3, 0])
