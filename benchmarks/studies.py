"""The speed-up from workers, the overhead of the store, and peak memory against the trial count."""

import signal
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import measure_best_times, measure_process, print_table

import qusfc

SWEEP_COMMAND = [sys.executable, "-m", "qusfc", "sweep", "--seed", "1"]
# /tmp may be in memory, where a commit costs nothing. By convention /var/tmp is on a disk.
DISK_TEMPORARY_DIRECTORY = "/var/tmp"


def benchmark_workers():
    """Time the command line, so that the workers' start-up is included."""
    command = [*SWEEP_COMMAND, "--backend", "aer", "--vary", "weight=0.6:1:8", "--trials", "5000", "--workers"]
    serial_seconds, _ = measure_process([*command, "1"])
    parallel_seconds, _ = measure_process([*command, "2"])
    print_table(
        ["Aer, 8 cells of 5,000 trials", "Seconds", "Speed-up"],
        [
            ["One worker", f"{serial_seconds:.1f}", "1×"],
            ["Two workers", f"{parallel_seconds:.1f}", f"{serial_seconds / parallel_seconds:.2f}×"],
        ],
    )


def run_with_new_store(job):
    with TemporaryDirectory(prefix="qusfc-", dir=DISK_TEMPORARY_DIRECTORY) as directory:
        job(store=Path(directory, "study.db"))


def benchmark_store():
    rows = []
    for cells, trials in ((1000, 100), (400, 1000), (4, 250_000)):
        job = partial(qusfc.sweep, vary={"weight": np.linspace(0.6, 1, cells)}, trials=trials, seed=1)
        jobs = {"baseline": job, "store": partial(run_with_new_store, job)}
        baseline_seconds, store_seconds = measure_best_times(jobs, repeats=15).values()
        overhead = store_seconds / baseline_seconds - 1
        rows.append(
            [f"{cells:,} cells of {trials:,}", f"{baseline_seconds:.2f}", f"{store_seconds:.2f}", f"{overhead:.1%}"]
        )
    print_table(["Native trials", "Seconds", "With a store", "Overhead"], rows)


def benchmark_memory():
    rows = []
    for trials in (10**6, 10**7):
        with TemporaryDirectory() as directory:
            options = ["--vary", "weight=0.8", "--trials", str(trials), "--store", str(Path(directory, "study.db"))]
            seconds, megabytes = measure_process([*SWEEP_COMMAND, *options])
        rows.append([f"{trials:,}", f"{seconds:.1f}", f"{megabytes:.0f}"])
    print_table(["Native trials, with a store", "Seconds", "Peak MB"], rows)


def main():
    # SIGTERM then raises KeyboardInterrupt, which removes the temporary directories.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    benchmarks = {"workers": benchmark_workers, "store": benchmark_store, "memory": benchmark_memory}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()


if __name__ == "__main__":
    main()
