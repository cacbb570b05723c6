"""Argument checks."""

import math
import warnings

import numpy as np
import pytest

from qusfc.errors import InputError
from qusfc.validation import check_float


def test_check_float_accepts_float32_without_warning():
    with warnings.catch_warnings(action="error"):
        assert check_float("value", np.float32(0.5)) == 0.5


@pytest.mark.parametrize("value", [math.inf, math.nan, np.float32("inf"), pytest.param(10**400, id="huge integer")])
def test_check_float_rejects_non_finite_value(value):
    with pytest.raises(InputError, match="value must be a finite number"):
        check_float("value", value)
