"""A pytest plugin that excludes the modules that import PyTorch from collection, unless it is installed.

It is not part of `conftest.py`, whose hooks do not apply to the doctests in the package.
"""

from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TORCH_MODULE_PATHS = (ROOT / "qusfc" / "torch.py", ROOT / "tests" / "test_torch.py")
HAS_TORCH = find_spec("torch") is not None


def pytest_ignore_collect(collection_path):
    if not HAS_TORCH and collection_path.resolve() in TORCH_MODULE_PATHS:
        return True
    return None
