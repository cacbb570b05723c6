"""Argument checks. Each returns the normalised value, or raises an `InputError` with the parameter and its value."""

import math
from collections.abc import Collection
from numbers import Integral, Real

lazy import numpy as np

from qusfc.errors import InputError


def check_float(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a finite float in [low, high]. Booleans are rejected."""
    if isinstance(value, bool) or not isinstance(value, Real) or not _is_finite(value):
        raise InputError(f"{name} must be a finite number, not {value!r:.60}")
    if not low <= float(value) <= high:
        raise InputError(f"{name} must lie in [{low:g}, {high:g}], not {value}")
    return float(value) + 0.0  # adding zero converts -0.0 to 0.0


def _is_finite(value: Real) -> bool:
    try:
        return math.isfinite(value)
    except OverflowError:  # an integer beyond the range of a float
        return False


def check_integer(name: str, value: object, low: int, high: int) -> int:
    """Return `value` as an integer in [low, high]. Integral floats are accepted, and booleans rejected."""
    is_integral = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not is_integral:
        raise InputError(f"{name} must be a whole number, not {value!r}")
    integer = int(value)  # type: ignore[call-overload]
    if integer < low:
        raise InputError(f"{name} must be at least {low:,}, not {integer:,}")
    if integer > high:
        raise InputError(f"{name} must be at most {high:,}, not {integer:,}")
    return integer


def check_float_array(name: str, values: object) -> np.ndarray:
    """Return a copy of `values` as a float array of any shape."""
    try:
        return np.array(values, dtype=float)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name} must be a regular array of numbers, not {values!r:.60}") from None


def check_finite(name: str, array: np.ndarray) -> np.ndarray:
    """Return `array` if it contains no NaN or infinity."""
    is_finite = np.isfinite(array)
    if not is_finite.all():
        raise InputError(f"{name} must be finite, but contains {array[~is_finite][0]}")
    return array


def check_probabilities(name: str, array: np.ndarray) -> np.ndarray:
    """Return `array` if no element is outside [0, 1]."""
    is_outside = (array < 0) | (array > 1)
    if is_outside.any():
        raise InputError(f"{name} are probabilities: each must lie in [0, 1], not {array[is_outside][0]}")
    return array


def check_choice(name: str, value: object, options: Collection[str]) -> str:
    """Return `value` in lower case if that is one of `options`."""
    if not isinstance(value, str) or value.lower() not in options:
        raise InputError(f"unknown {name} {value!r}: choose from {', '.join(options)}")
    return value.lower()
