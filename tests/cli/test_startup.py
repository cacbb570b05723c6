"""Imports and numba's cache at startup. Each test needs a new interpreter."""

import json
import os
import re
import subprocess
import sys

import qusfc


def run_with_import_trace(*arguments, **environment):
    """Run `qusfc` in a subprocess, and return its standard output and the top-level packages that it imported."""
    command = [sys.executable, "-X", "importtime", "-m", "qusfc", *arguments]
    process = subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | environment, timeout=200
    )
    return process.stdout, set(re.findall(r"^import time:.*\| +(\w+)", process.stderr, re.M))


def test_help_imports_no_heavy_library():
    out, imported = run_with_import_trace("--help")
    assert "learn" in out
    assert "typer" in imported
    assert not imported & {"qiskit", "qiskit_aer", "numba", "numpy", "pandas", "matplotlib", "sklearn"}


def test_new_process_reproduces_a_native_run_from_cached_kernels():
    expected = qusfc.learn("00", backend="native", trials=20, seed=1).to_dict()
    out, imported = run_with_import_trace(
        "learn", "--backend=native", "--trials=20", "--seed=1", "--json", NUMBA_DEBUG_CACHE="1"
    )
    assert "[cache] data loaded" in out
    assert "[cache] data saved" not in out
    assert json.loads(re.sub(r"(?m)^\[cache\].*", "", out)) == expected
    assert "qiskit" not in imported


def test_sweep_without_plots_imports_neither_matplotlib_nor_qiskit():
    out, imported = run_with_import_trace("sweep", "--vary=weight=0.8", "--trials=2", "--seed=1")
    assert "n_c" in out
    # Jinja cannot be listed: xarray imports Dask wherever that is installed, and Dask imports Jinja.
    assert not imported & {"matplotlib", "qiskit"}
