"""Runs other libraries as subprocesses, each in an environment of its own, because their requirements conflict.

A peer is a script in `peer_scripts/` whose inline metadata (PEP 723) names its Python version and its packages. uv
creates the environment in its cache on first use. The script passes `protocol.serve_job` a function that compiles a
job, which is any mapping of JSON values and NumPy arrays.
"""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from numpy.typing import ArrayLike
from peer_scripts.protocol import OUT_OF_MEMORY_STATUS, read_message, write_message

SCRIPT_DIRECTORY = Path(__file__).parent / "peer_scripts"
# PJRT_NPROC is the size of XLA's thread pools. Unlike XLA_FLAGS, it is not part of the compilation cache's key.
THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "QULACS_NUM_THREADS", "PJRT_NPROC")
TOLERANCE = 1e-10
POLL_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True)
class Peer:
    """A library's display name, its script in `peer_scripts/`, and the script's implementations of a job."""

    name: str
    script_name: str
    variants: tuple[str, ...] = ("default",)


@dataclass(frozen=True)
class Limits:
    """Bounds on one peer process: its wall time, imports and compilation included, and its resident memory."""

    timeout_seconds: float = 120
    memory_gigabytes: float = 4


class LimitExceededError(Exception):
    """A peer process exceeded one of its `Limits`, and was killed. The message is short enough for a table cell."""


@cache
def create_environment(script_name: str) -> str:
    """Create or update the environment of a peer script, and return the path of its interpreter."""
    script = SCRIPT_DIRECTORY / script_name
    subprocess.run(["uv", "sync", "--quiet", "--compile-bytecode", "--script", script], check=True)
    return subprocess.check_output(["uv", "python", "find", "--script", script], text=True).strip()


def measure_peer(peer: Peer, job: Mapping[str, object], expected: Sequence[ArrayLike], limits: Limits) -> float:
    """Return the peer's best warm time in seconds, over its variants, with its default thread count and with one.

    Raises:
        AssertionError: A result differs from `expected` by more than `TOLERANCE`.
        LimitExceededError: Every variant exceeded `limits`.
    """
    times = []
    errors = []
    with TemporaryDirectory() as cache_directory:
        default_environment = {name: value for name, value in os.environ.items() if name not in THREAD_COUNT_VARIABLES}
        # The single-threaded process loads what the first process compiled.
        default_environment["JAX_COMPILATION_CACHE_DIR"] = cache_directory
        single_thread_environment = default_environment | dict.fromkeys(THREAD_COUNT_VARIABLES, "1")
        for variant in peer.variants:
            try:
                for environment in (default_environment, single_thread_environment):
                    response = run_job(peer.script_name, {**job, "variant": variant}, environment, limits)
                    assert_results_close(response["results"], expected, label=f"{peer.name}, {variant}")
                    times.append(response["seconds"])
            except LimitExceededError as error:
                print(f"{peer.name}, {variant}: {error}", file=sys.stderr)
                errors.append(error)
    if not times:
        raise errors[0]
    return min(times)


def run_job(script_name: str, job: Mapping[str, object], environment: Mapping[str, str], limits: Limits) -> dict:
    """Run `job` in a new peer process, and return the response of `protocol.serve_job`."""
    interpreter = create_environment(script_name)
    with TemporaryDirectory() as directory:
        job_path = Path(directory, "job.json")
        response_path = Path(directory, "response.json")
        write_message(job_path, job)
        command = [interpreter, SCRIPT_DIRECTORY / script_name, job_path, response_path]
        with subprocess.Popen(command, env=environment, stdout=sys.stderr) as process:
            try:
                wait_within_limits(process, limits)
            finally:
                process.kill()
        if process.returncode == OUT_OF_MEMORY_STATUS:
            raise LimitExceededError("out of memory")
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, command)
        return read_message(response_path)


def wait_within_limits(process: subprocess.Popen, limits: Limits) -> None:
    """Wait until `process` exits, or raise `LimitExceededError`."""
    deadline = time.monotonic() + limits.timeout_seconds
    monitor = psutil.Process(process.pid)
    while process.poll() is None:
        if time.monotonic() > deadline:
            raise LimitExceededError(f"over {limits.timeout_seconds:g} s")
        # Resident memory is polled because XLA reserves far more address space than it uses, which rules out RLIMIT_AS.
        with suppress(psutil.NoSuchProcess):
            if monitor.memory_info().rss > limits.memory_gigabytes * 2**30:
                raise LimitExceededError(f"over {limits.memory_gigabytes:g} GB")
        time.sleep(POLL_INTERVAL_SECONDS)


def assert_results_close(actual: Sequence[ArrayLike], expected: Sequence[ArrayLike], *, label: str) -> None:
    for actual_item, expected_item in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_item, expected_item, rtol=0, atol=TOLERANCE, equal_nan=False, err_msg=label)
