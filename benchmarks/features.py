"""Every feature through the library, the command and a notebook, on a small and a large input, with peak memory.

For the library, "cold" is the first call in a new process, with its imports, and "warm" is the second. The notebook is
one session for all features: its times are a cell's first and second execution, with the display of the result.
"First use" is the command, or else one library call, on the small input with an empty numba cache.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import feature_jobs
from feature_jobs import FEATURES
from jupyter_client.manager import run_kernel
from timing import measure_process, print_table

JOBS_PATH = Path(feature_jobs.__file__).resolve()
CACHE_DIRECTORY = "numba_cache"
COLUMNS = (
    "Feature",
    "Size",
    "Library, cold",
    "Library, warm",
    "Command",
    "Notebook, cold",
    "Notebook, warm",
    "First use",
    "Peak MB",
)


def execute_cell(client, source):
    """Return the seconds from sending `source` to the notebook's kernel until its last output."""
    start = time.perf_counter()
    reply = client.execute_interactive(source, store_history=False, output_hook=lambda message: None)["content"]
    if reply["status"] != "ok":
        raise RuntimeError(f"the cell {source} raised {reply['ename']}: {reply['evalue']}")
    return time.perf_counter() - start


def build_cli_command(feature, size):
    return [sys.executable, "-m", "qusfc", *feature.arguments.format(size).split()]


def build_library_command(name, size, call_count):
    return [sys.executable, str(JOBS_PATH), name, str(size), str(call_count)]


def measure_first_use(name):
    """Return the seconds of the feature's small job with an empty numba cache, which the job then populates."""
    feature = FEATURES[name]
    size = feature.sizes[0]
    shutil.rmtree(CACHE_DIRECTORY, ignore_errors=True)
    command = build_cli_command(feature, size) if feature.arguments else build_library_command(name, size, 1)
    seconds, _ = measure_process(command)
    return seconds


def measure_size(name, size, notebook_client):
    """Return the table's cells by column. The notebook is skipped if `notebook_client` is None."""
    feature = FEATURES[name]
    seconds = {}
    peak_megabytes = 0
    if feature.call:
        _, peak_megabytes = measure_process(build_library_command(name, size, 2))
        seconds["Library, cold"], seconds["Library, warm"] = json.loads(Path("seconds.json").read_text())
    if feature.call and notebook_client:
        for column in ("Notebook, cold", "Notebook, warm"):
            seconds[column] = execute_cell(notebook_client, f"FEATURES[{name!r}].call({size})")
    if feature.arguments:
        seconds["Command"], megabytes = measure_process(build_cli_command(feature, size))
        peak_megabytes = max(peak_megabytes, megabytes)
    cells = {column: f"{value:.2f}" for column, value in seconds.items()}
    size_cell = f"{size:,} {feature.unit}" if feature.unit else size
    return cells | {"Feature": name, "Size": size_cell, "Peak MB": f"{peak_megabytes:.0f}"}


def measure_feature(name, notebook_client, options):
    """Yield a table row for each selected size of the feature."""
    first_use_seconds = measure_first_use(name)
    sizes = FEATURES[name].sizes
    for size in sizes[:1] if options.small else sizes:
        is_small = size == sizes[0]
        cells = measure_size(name, size, notebook_client if is_small or options.large_notebook else None)
        if is_small:
            cells["First use"] = f"{first_use_seconds:.1f}"
        row = [cells.get(column, "") for column in COLUMNS]
        print(*row, sep=" | ", file=sys.stderr)
        yield row


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Features: {'; '.join(FEATURES)}")
    parser.add_argument("patterns", nargs="*", help="run only the features whose name contains one of these")
    parser.add_argument("--skip", action="append", default=[], help="omit the features whose name contains this")
    parser.add_argument("--small", action="store_true", help="omit the large inputs")
    parser.add_argument("--large-notebook", action="store_true", help="also run the large inputs in the notebook")
    options = parser.parse_args()
    for pattern in options.patterns + options.skip:
        if not any(pattern in name for name in FEATURES):
            parser.error(f"no feature's name contains {pattern!r}")
    return options


def select_features(patterns, skipped_patterns):
    names = [name for name in FEATURES if not patterns or any(pattern in name for pattern in patterns)]
    return [name for name in names if not any(pattern in name for pattern in skipped_patterns)]


def main():
    options = parse_options()
    rows = []
    with TemporaryDirectory() as directory:
        os.chdir(directory)
        subprocess.run([sys.executable, JOBS_PATH], check=True)
        os.environ["NUMBA_CACHE_DIR"] = str(Path(CACHE_DIRECTORY).resolve())
        with run_kernel() as client:
            execute_cell(client, f"import sys; sys.path.append({str(JOBS_PATH.parent)!r})")
            execute_cell(client, "from feature_jobs import FEATURES")
            for name in select_features(options.patterns, options.skip):
                rows += measure_feature(name, client, options)
    print_table(COLUMNS, rows)


if __name__ == "__main__":
    main()
