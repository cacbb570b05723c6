import math

import numpy as np
import pytest

from qusfc.numerics.trigonometry import sincospi


@pytest.mark.parametrize("max_argument", [2, 1e6])
def test_sincospi_is_accurate_to_rounding(max_argument):
    for t in [*np.random.default_rng(1).uniform(-max_argument, max_argument, 2000), *np.arange(-2, 2, 0.25)]:
        angle = math.pi * math.remainder(t, 2)  # this range reduction is exact
        assert sincospi(t) == pytest.approx((math.sin(angle), math.cos(angle)), rel=0, abs=1e-15)


def test_sincospi_is_exact_at_multiples_of_one_half():
    assert [sincospi(quarter / 2) for quarter in range(-4, 4)] == [(0, 1), (1, 0), (0, -1), (-1, 0)] * 2
