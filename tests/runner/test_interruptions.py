"""A study that is killed or interrupted loses nothing that it saved, and leaves nothing running."""

import json
import os
import signal
from contextlib import suppress

import psutil
import pytest
from runner.process_monitoring import (
    TIMEOUT_SECONDS,
    execute_sql,
    read_output,
    read_saved_chunks,
    start_python,
    wait_until,
)
from xarray.testing import assert_identical

import qusfc

STUDY = dict(vary={"weight": [0.6, 0.7, 0.8]}, trials=7000, shots=None, seed=1, workers=1)

# This imports once and forks for each attempt. An attempt pauses at its tenth chunk, so the study never completes.
KILL_SCRIPT = f"""
import json, os, random, signal, sys, time
from pathlib import Path
import qusfc
from qusfc.backends.native.backend import NativeBackend
from qusfc.runner import chunks, result_store
from runner.process_monitoring import read_saved_chunks

store_path = Path(sys.argv[1])
rng = random.Random(1)
run_trials = chunks.run_trials
NativeBackend.batch_rows = 1000
result_store._COMMIT_INTERVAL_SECONDS = 0  # so that many kills occur during a commit
qusfc.sweep(vary={{"weight": [0.8]}}, trials=2, shots=None)

def run_attempt(log):
    started_count = 0

    def log_and_run_trials(task, backend, start, stop, *arguments):
        nonlocal started_count
        print(json.dumps([task.key, start, stop]), file=log, flush=True)
        started_count += 1
        if started_count == 10:
            signal.pause()
        return run_trials(task, backend, start, stop, *arguments)

    chunks.run_trials = log_and_run_trials
    qusfc.sweep(store=store_path, **{STUDY})

for _ in range(20):
    read_end, write_end = os.pipe()
    child_pid = os.fork()
    if child_pid == 0:
        run_attempt(open(write_end, "w"))
        os._exit(0)
    os.close(write_end)
    with open(read_end) as log:
        lines = [log.readline()]
        start_time = time.perf_counter()
        lines.append(log.readline())
        time.sleep(rng.uniform(0, 4) * (time.perf_counter() - start_time))
        os.kill(child_pid, signal.SIGKILL)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
        started_chunks = [json.loads(line) for line in (*lines, *log)]
    saved_trial_count = qusfc.stored(store_path)[0]["trials_saved"]
    print(json.dumps([exit_code, started_chunks, list(read_saved_chunks(store_path)), saved_trial_count]), flush=True)
"""


def test_sigkill_loses_no_saved_chunk_and_duplicates_none(tmp_path):
    store = tmp_path / "study.db"
    with start_python("-c", KILL_SCRIPT, store) as process:
        attempts = list(map(json.loads, read_output(process).splitlines()))
    assert len(attempts) == 20
    previously_saved = set()
    for exit_code, started_chunks, saved_chunks, saved_trial_count in attempts:
        *finished, interrupted = map(tuple, started_chunks)
        saved = set(map(tuple, saved_chunks))
        assert exit_code == -signal.SIGKILL
        assert previously_saved.isdisjoint([*finished, interrupted])
        assert saved - {interrupted} == previously_saved | set(finished)
        assert saved_trial_count == 100 * len(saved)
        previously_saved = saved
    assert execute_sql(store, "PRAGMA integrity_check") == [("ok",)]
    assert_identical(qusfc.sweep(store=store, **STUDY), qusfc.sweep(**STUDY))


def start_long_sweep(store, *options):
    """Start two cells that finish immediately, and two whose single chunk takes hours: few trials converge at W = 0."""
    arguments = "--weight", 0, "--vary", "max_generations=1,2,999999,1000000", "--trials", 10_000
    return start_python("-m", "qusfc", "sweep", *arguments, "--shots", "exact", "--seed", 1, "--store", store, *options)


def list_descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def assert_stops_cleanly(process, store):
    descendants = list_descendants(process)
    os.killpg(process.pid, signal.SIGINT)
    _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 130, stderr
    assert f"Stopped. Finished work is saved in {store}. To resume, run the same command again." in stderr
    assert "Traceback" not in stderr
    assert "Warning" not in stderr
    wait_until(lambda: all(map(has_exited, descendants)))


@pytest.mark.parametrize("options", [(), ("--workers", 2)], ids=["threads", "processes"])
def test_sigint_stops_a_running_chunk_and_prints_how_to_resume(tmp_path, options):
    store = tmp_path / "study.db"
    with start_long_sweep(store, *options) as process:
        wait_until(lambda: len(read_saved_chunks(store)) == 2)
        assert_stops_cleanly(process, store)
    assert qusfc.load(store).trials.values.tolist() == [10_000, 10_000, 0, 0]


def test_sigint_during_worker_startup_prints_no_traceback(tmp_path):
    def is_importing(child):
        # By this CPU time Python has installed its SIGINT handler, which raises KeyboardInterrupt.
        return "--process-name" in child.cmdline() and child.cpu_times().user >= 0.03

    store = tmp_path / "study.db"
    with start_long_sweep(store, "--workers", 2) as process:
        wait_until(lambda: any(map(is_importing, list_descendants(process))))
        assert_stops_cleanly(process, store)


PARENT_SCRIPT = """
from qusfc.runner.executors import open_process_pool

def run_busy_loop():
    print(flush=True)
    while True:
        pass

with open_process_pool(2) as pool:
    pool.submit(run_busy_loop).result()
"""


def test_busy_and_idle_workers_exit_when_the_parent_is_killed():
    with start_python("-c", PARENT_SCRIPT) as process:
        assert process.stdout.readline()
        descendants = list_descendants(process)
        assert len(descendants) >= 2
        process.kill()
        wait_until(lambda: all(map(has_exited, descendants)))


def test_sigint_without_a_store_suggests_one(command, monkeypatch):
    monkeypatch.setattr("qusfc.runner.chunks.run_trials", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    result = command("sweep", "--vary", "weight=0.8")
    assert result.status == 130
    assert "Nothing was saved. With a store (--store FILE)" in result.err
