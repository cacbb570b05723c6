"""`qusfc.torch` without PyTorch."""

import runpy
import sys
from importlib import import_module

import pytest

from qusfc.errors import InputError


def test_import_without_pytorch_names_the_extra(monkeypatch, root):
    # SciPy fails on import if `sys.modules["torch"]` is None.
    import_module("qusfc.ml.variational.qnn")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r'requires torch, from the "torch" extra'):
        runpy.run_path(root / "qusfc" / "torch.py")
