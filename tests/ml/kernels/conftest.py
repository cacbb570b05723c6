"""Fixtures of the kernel tests."""

import pytest

from qusfc.ml.kernels import tuning


@pytest.fixture
def short_tuning_grids(monkeypatch):
    """Exercise the tuning code with few candidates, for tests that do not depend on the values chosen."""
    monkeypatch.setattr(tuning, "_BANDWIDTHS", (0.5, 1.0))
    monkeypatch.setattr(tuning, "_C_VALUES", (3.0,))
