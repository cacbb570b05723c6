"""Sine and cosine without a library call, so that the enclosing loops vectorise."""

import math

import numpy as np

from qusfc.numerics.jit import jit_inlined

# Taylor coefficients, highest order first. On [−π/4, π/4] the first omitted term is under 1e-16.
_SINE_COEFFICIENTS = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(8)))
_COSINE_COEFFICIENTS = tuple((-1) ** n / math.factorial(2 * n) for n in reversed(range(9)))


@jit_inlined
def sincospi(t: float) -> tuple[float, float]:
    """Return sin(π t) and cos(π t), accurate to rounding, as the CUDA and Julia functions of this name do."""
    quarter_periods = np.rint(2 * t)
    x = math.pi * (t - 0.5 * quarter_periods)
    square = x * x
    sine = 0.0
    cosine = 0.0
    for coefficient in _SINE_COEFFICIENTS:
        sine = sine * square + coefficient
    for coefficient in _COSINE_COEFFICIENTS:
        cosine = cosine * square + coefficient
    sine *= x
    quadrant = np.int64(quarter_periods)
    if quadrant & 1:
        sine, cosine = cosine, -sine
    if quadrant & 2:
        sine = -sine
        cosine = -cosine
    return sine, cosine


@jit_inlined
def rotate_point(angle: float, x: float, y: float) -> tuple[float, float]:
    """Return the point (x, y) rotated anticlockwise by `angle` radians."""
    sine, cosine = sincospi(angle / math.pi)
    return cosine * x - sine * y, sine * x + cosine * y
