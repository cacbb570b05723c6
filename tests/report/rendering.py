"""A fixture for tests that write a report, but do not read its images."""

import pytest


@pytest.fixture
def no_rendering(monkeypatch):
    """Write empty images. Rendering a figure takes most of a small run's time."""
    monkeypatch.setattr("qusfc.plots.saving.render_figure", lambda figure, suffix: b"")
