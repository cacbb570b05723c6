"""Limit notebooks to one BLAS thread: the test workers occupy every core, and contention slows small fits."""

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    # This is a hook because a notebook cannot use fixtures. Its kernel inherits the environment.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        return (yield)
