import os
import subprocess
import sys

import pytest

MODULE_TEMPLATE = """
from qusfc.numerics.jit import jit_cached, jit_inlined
from parts.{source} import {name}

@{decorator}
def run():
    return {value}
"""
MODULES = {
    "outer": MODULE_TEMPLATE.format(
        source="middle", name="run as run_middle", decorator="jit_cached", value="run_middle()"
    ),
    "middle": MODULE_TEMPLATE.format(source="inner", name="SIZE", decorator="jit_inlined", value="2 * SIZE"),
    "inner": "SIZE = 1",
}
SCRIPT = """
import sys
from parts.outer import run
print(run(), sum(run.stats.cache_hits.values()), "scipy.linalg" in sys.modules)
"""


@pytest.fixture
def package_directory(tmp_path):
    directory = tmp_path / "parts"
    directory.mkdir()
    for name, source in MODULES.items():
        (directory / f"{name}.py").write_text(source)
    return directory


def run_kernel(package_directory, environment):
    """Return the kernel's result, its cache hit count and whether SciPy's BLAS was imported, in a new process."""
    output = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], cwd=package_directory.parent, env=os.environ | environment, text=True
    )
    return output.split()


def test_cache_loads_without_scipy_and_is_invalidated_when_transitive_import_changes(package_directory):
    environment = {"PYTHONDONTWRITEBYTECODE": "1"}
    assert run_kernel(package_directory, environment) == ["2", "0", "True"]
    assert run_kernel(package_directory, environment) == ["2", "1", "False"]
    (package_directory / "inner.py").write_text("SIZE = 4")
    assert run_kernel(package_directory, environment) == ["8", "0", "True"]


def test_kernel_runs_without_writable_cache_directory(package_directory):
    # A file in place of a directory is unwritable even for root.
    blocked_path = package_directory / "__pycache__"
    blocked_path.touch()
    environment = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked_path))
    assert run_kernel(package_directory, environment) == ["2", "0", "True"]
