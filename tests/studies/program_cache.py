"""A fixture that shares the learned programs between the tests of the advantage study."""

from functools import cache

import pytest

from qusfc.learning.branching.learn import learn_branching_program

_learn_cached_program = cache(learn_branching_program)


@pytest.fixture(scope="module", autouse=True)
def cached_programs():
    """Learn each target once for each seed. A program is immutable, and depends only on those."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("qusfc.studies.advantage.learn_branching_program", _learn_cached_program)
        yield
