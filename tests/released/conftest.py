import json
import shutil

import pytest
from released.programs import FIXTURE_DIRECTORY


@pytest.fixture(scope="session")
def expected():
    """What version 0.1.0 recorded."""
    return json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())


@pytest.fixture
def store_path(tmp_path):
    """A copy of the store that version 0.1.0 wrote."""
    return shutil.copy(FIXTURE_DIRECTORY / "store.sqlite", tmp_path / "released.sqlite")
