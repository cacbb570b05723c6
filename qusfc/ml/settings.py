"""Compares the values of estimators' parameters."""

from collections.abc import Mapping

import numpy as np


def is_same_setting(left: object, right: object) -> bool:
    """Return whether two parameter values are equal, comparing arrays and containers by their elements."""
    if left is right:
        return True
    if type(left) is not type(right):
        return False
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return np.array_equal(left, right)
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(is_same_setting(left[key], right[key]) for key in left)
    # Other array-like objects compare element by element, and count as different.
    return (left == right) is True
