"""Helpers that inspect a study from outside: its results, its store and its processes."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import fields
from pathlib import Path

import numpy as np

from qusfc.learning.trials import Trials

# Only a hang should reach it, even on a loaded machine.
TIMEOUT_SECONDS = 60


def assert_same_trials(result, expected):
    for field in fields(Trials):
        np.testing.assert_array_equal(getattr(result, field.name), getattr(expected, field.name), field.name)


def execute_sql(path, statement, *values):
    with closing(sqlite3.connect(path, timeout=TIMEOUT_SECONDS, isolation_level=None)) as connection:
        return connection.execute(statement, values).fetchall()


def read_saved_chunks(path):
    """Return the `(task_key, start, stop)` of every chunk in a store."""
    if not path.exists() or not execute_sql(path, "SELECT 1 FROM sqlite_master"):
        return set()
    return set(execute_sql(path, "SELECT task, start, stop FROM blocks"))


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {TIMEOUT_SECONDS} s"
        time.sleep(0.01)


@contextmanager
def start_python(*arguments):
    """Yield an interpreter that can import the tests. It has its own process group, which is killed on exit."""
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        start_new_session=True,
        # A suite that runs in the background ignores SIGINT, and the child would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def read_output(process):
    """Wait for a process, assert that it succeeded, and return its standard output."""
    stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0, stderr
    return stdout
