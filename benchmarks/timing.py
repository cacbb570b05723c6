"""Time and memory measurement, shared by the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence

# A child's peak memory starts from its parent's, so commands are started by this small process.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
# `ru_maxrss` is in bytes on macOS, and in kilobytes on Linux.
_MAXRSS_PER_MEGABYTE = 1 << 20 if sys.platform == "darwin" else 1 << 10


def measure_best_times(jobs: Mapping[str, Callable[[], object]], repeats: int = 5) -> dict[str, float]:
    """Return each job's minimum time in seconds, after a warm-up. Jobs are interleaved, so drift affects all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: min(seconds[1:]) for name, seconds in times.items()}


def measure_process(command: Sequence[str], env: Mapping[str, str] | None = None) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of a command, which must succeed."""
    seconds, maxrss = subprocess.check_output([sys.executable, "-S", "-c", _LAUNCHER, *command], env=env).split()
    return float(seconds), int(maxrss) / _MAXRSS_PER_MEGABYTE


def format_ratio(ratio: float) -> str:
    if ratio < 1:
        return f"{ratio:.2g}×"
    return f"{ratio:,.0f}×" if ratio > 20 else f"{ratio:.1f}×"


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
