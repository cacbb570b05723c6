"""With a store each trial runs once, and no existing file is corrupted."""

import math
import shutil
import sqlite3
import threading
import time
from contextlib import closing, suppress
from dataclasses import fields
from functools import partial
from itertools import combinations, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runner.process_monitoring import (
    TIMEOUT_SECONDS,
    assert_same_trials,
    execute_sql,
    read_output,
    read_saved_chunks,
    start_python,
    wait_until,
)
from xarray.testing import assert_identical

import qusfc
from qusfc import InputError, Noise, Settings, StoreError
from qusfc.backends.native.backend import NativeBackend
from qusfc.backends.registry import resolve_backend
from qusfc.learning.statistics import Tally
from qusfc.learning.task import Task
from qusfc.runner import chunks
from qusfc.runner.chunks import Chunk, ChunkResult, Detail, partition_trial_range
from qusfc.runner.result_store import ResultStore
from qusfc.storage.database import FORMAT, open_transaction

learn = partial(qusfc.learn, "00", backend="native", trials=250, seed=1, workers=1)
sweep = partial(qusfc.sweep, vary={"weight": [0.6, 0.8]}, trials=250, seed=1, workers=1)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "a study?#%.db"


class RunLog(list):
    """The `(start, stop)` ranges that were run. Starting another after `interrupt_after` raises KeyboardInterrupt."""

    interrupt_after = None

    def pop_all(self):
        ranges = self.copy()
        self.clear()
        return ranges


@pytest.fixture(autouse=True)
def run_log(monkeypatch):
    log = RunLog()
    run_trials = chunks.run_trials

    def log_and_run_trials(task, backend, start, stop, *arguments):
        if len(log) == log.interrupt_after:
            log.interrupt_after = None
            raise KeyboardInterrupt
        log.append((start, stop))
        return run_trials(task, backend, start, stop, *arguments)

    monkeypatch.setattr(chunks, "run_trials", log_and_run_trials)
    monkeypatch.setattr(NativeBackend, "batch_rows", 1000)  # chunks of 100 trials
    return log


@pytest.mark.parametrize("options", [{}, {"seed": None}, {"precision": 0.3, "trials": 5000}], ids=str)
def test_repeated_sweep_runs_no_trials(store, run_log, options):
    first = sweep(store=store, **options)
    assert sum(stop - start for start, stop in run_log.pop_all()) == first.trials.sum()
    assert_identical(sweep(store=store, **options), first)
    assert_identical(qusfc.load(store), first)
    assert not run_log
    assert len(qusfc.stored(store)) == 1


@pytest.mark.parametrize("options", [{}, {"seed": None}, {"history": True}], ids=str)
def test_repeated_learn_runs_no_trials(store, run_log, options):
    first = learn(store=store, **options)
    assert run_log.pop_all() == [(0, 100), (100, 200), (200, 250)]
    for repeated in (learn(store=store, **options), qusfc.load(store)):
        assert_same_trials(repeated, first)
        assert repeated.task == first.task
    assert not run_log


def test_higher_trial_count_runs_only_missing_trials(store, run_log):
    expected = sweep(trials=420)
    sweep(store=store)
    run_log.clear()
    assert_identical(sweep(store=store, trials=420), expected)
    assert run_log == [(250, 300), (300, 400), (400, 420)] * 2
    assert [(run["trials_asked"], run["trials_saved"]) for run in qusfc.stored(store)] == [(840, 840)]


def test_extended_sweep_runs_only_new_cells(store, run_log):
    sweep(store=store, trials=100)
    run_log.clear()
    sweep(store=store, trials=100, vary={"weight": [0.8, 0.7, 0.6]})
    assert run_log == [(0, 100)]


def test_lower_trial_count_returns_only_those_trials(store, run_log):
    expected = learn(trials=130)
    learn(store=store)
    run_log.clear()
    assert_same_trials(learn(store=store, trials=130), expected)
    assert run_log == [(100, 130)]


def test_overlapping_chunks_count_each_trial_once(store, run_log):
    expected = sweep(trials=100)
    for trials in (50, 100, 30, 70):
        sweep(store=store, trials=trials)
    # This simulates a concurrent process that started before anything was saved.
    other_store = store.with_name("other.db")
    sweep(store=other_store, trials=80)
    for row in execute_sql(other_store, "SELECT * FROM blocks"):
        execute_sql(store, "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)", *row)
    run_log.clear()
    assert_identical(qusfc.load(store), expected)
    assert_identical(sweep(store=store, trials=100), expected)
    assert not run_log


def count_trials(ranges):
    return sum(stop - start for start, stop in ranges)


@settings(max_examples=200)
@given(st.sets(st.tuples(st.integers(0, 14), st.integers(1, 7)).map(lambda pair: (pair[0], sum(pair))), max_size=7))
def test_partition_reuses_the_maximum_number_of_saved_trials(saved):
    partition = list(partition_trial_range(1, 16, 5, saved))
    assert [trial for start, stop, _ in partition for trial in range(start, stop)] == list(range(1, 16))
    reused = {(start, stop) for start, stop, is_saved in partition if is_saved}
    subsets = (subset for size in range(len(saved) + 1) for subset in combinations(sorted(saved), size))
    disjoint = (subset for subset in subsets if all(a[1] <= b[0] for a, b in pairwise([(0, 1), *subset, (16, 17)])))
    assert reused <= saved
    assert count_trials(reused) == max(map(count_trials, disjoint))


def test_task_key_depends_on_every_field(monkeypatch):
    def compute_key(target="00", backend="native", noise=None, seed=1, **options):
        return Task.of(target, backend=resolve_backend(backend, noise), seed=seed, **options).key

    epsilon = 1e-13
    values = dict(agents=11, weight=0.8 + epsilon, crossover=0.9 + epsilon, bounds="clip", coordinates="angles")
    values |= dict(search="random", tolerance=0.01 + epsilon, max_generations=99, shots=None, form="dynamic")
    values |= dict(strategy="layered")
    assert set(values) == {field.name for field in fields(Settings)}
    values |= dict(machine="classical", dephasing=epsilon, backend="aer", seed=2)
    keys = [compute_key(), *(compute_key(**{name: value}) for name, value in values.items())]
    keys += [compute_key(target=target) for target in ("01", [0.1, 0.9], [0.1 + epsilon, 0.9])]
    keys += [compute_key(phase=phase) for phase in (0, 1, 1 + epsilon, "free")]
    noise = dict.fromkeys((field.name for field in fields(Noise)), 0.1)
    keys += [compute_key(noise=Noise(**noise | change)) for change in ({}, *({name: 0.1 + epsilon} for name in noise))]
    monkeypatch.setattr("qusfc.learning.task.ENGINE_VERSION", 0)
    keys.append(compute_key())
    assert len(set(keys)) == len(keys)


def test_equivalent_settings_reuse_saved_trials(store, run_log):
    learn(store=store, weight=1, shots=1000)
    run_log.clear()
    learn(store=store, weight=1.0, shots="1e3", bounds="REFLECT", noise=Noise(), dephasing=0, workers=None)
    assert not run_log


def test_learn_and_sweep_share_a_store_and_keep_the_highest_detail(store, run_log):
    plain = learn()
    with_history = learn(history=True)
    study = sweep(vary={"weight": [0.8]})
    # In the first pass each call needs more detail than was saved. In the second, the highest detail serves all.
    for chunk_count in (3, 0):
        run_log.clear()
        assert_identical(sweep(store=store, vary={"weight": [0.8]}), study)
        assert len(run_log.pop_all()) == chunk_count
        assert_same_trials(learn(store=store), plain)
        assert len(run_log.pop_all()) == chunk_count
        assert_same_trials(learn(store=store, history=True), with_history)
        assert len(run_log.pop_all()) == chunk_count
    assert [run["kind"] for run in qusfc.stored(store)] == ["sweep", "learn", "learn"]
    assert_identical(qusfc.load(store, 1), study)
    assert_same_trials(qusfc.load(store, 2), plain)
    assert_same_trials(qusfc.load(store), with_history)
    with pytest.raises(InputError, match="no run 4: its runs are 1, 2, 3"):
        qusfc.load(store, 4)


def test_tally_only_chunk_does_not_overwrite_saved_arrays(store):
    result = learn(store=store, trials=100)
    result_store = ResultStore(store)
    result_store.save_chunk(Chunk(result.task, 0, 100, Detail.TALLY), ChunkResult(result.tally, None))
    result_store.flush()
    assert_same_trials(qusfc.load(store), result)


def interrupt_run(function, run_log, finished_chunk_count):
    run_log.clear()
    run_log.interrupt_after = finished_chunk_count
    with pytest.raises(KeyboardInterrupt):
        function()


def test_interrupted_sweep_loads_its_saved_trials(store, run_log):
    interrupt_run(partial(sweep, store=store), run_log, 2)
    (run,) = qusfc.stored(store)
    assert (run["trials_asked"], run["trials_saved"]) == (500, 200)
    loaded = qusfc.load(store)
    assert loaded.trials.values.tolist() == [200, 0]
    assert_identical(loaded.isel(weight=0), sweep(trials=200).isel(weight=0))


def test_interrupted_learn_loads_its_saved_trials(store, run_log):
    interrupt_run(partial(learn, store=store), run_log, 0)
    with pytest.raises(InputError, match="no finished trials yet"):
        qusfc.load(store)
    interrupt_run(partial(learn, store=store), run_log, 2)
    assert_same_trials(qusfc.load(store), learn(trials=200))


def save_trial(result_store, trial_index):
    task = Task.of("00", backend=NativeBackend(), seed=1)
    result_store.save_chunk(Chunk(task, trial_index, trial_index + 1, Detail.TALLY), ChunkResult(Tally(1), None))


def test_pending_chunk_is_flushed_by_the_timer(store):
    result_store = ResultStore(store)
    for trial_index in (0, 1):
        save_trial(result_store, trial_index)
    wait_until(lambda: len(read_saved_chunks(store)) == 2)


def test_chunk_saved_during_a_commit_does_not_wait_and_is_committed_next(store, monkeypatch):
    commit_started = threading.Event()
    commit_allowed = threading.Event()

    def open_blocked_transaction(path, *, write):
        commit_started.set()
        assert commit_allowed.wait(TIMEOUT_SECONDS)
        return open_transaction(path, write=write)

    monkeypatch.setattr("qusfc.runner.result_store.open_transaction", open_blocked_transaction)
    monkeypatch.setattr("qusfc.runner.result_store._COMMIT_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr("qusfc.runner.result_store._MAX_PENDING_INTERVALS", math.inf)
    result_store = ResultStore(store)
    save_trial(result_store, 0)
    assert commit_started.wait(TIMEOUT_SECONDS)
    save_trial(result_store, 1)
    assert not read_saved_chunks(store)
    commit_allowed.set()
    wait_until(lambda: len(read_saved_chunks(store)) == 2)


def test_error_of_a_background_commit_reaches_the_caller_and_loses_no_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr("qusfc.runner.result_store._COMMIT_INTERVAL_SECONDS", 0.02)
    store = tmp_path / "missing" / "study.db"
    result_store = ResultStore(store)
    with suppress(InputError):  # on a loaded machine, even the first chunk can be overdue
        save_trial(result_store, 0)
    time.sleep(0.1)
    with pytest.raises(InputError, match="its directory must exist"):
        save_trial(result_store, 1)
    store.parent.mkdir()
    result_store.flush()
    assert len(read_saved_chunks(store)) == 2


# This imports once, and forks two processes that start together.
CONCURRENT_SCRIPT = """
import multiprocessing, sys, qusfc
from qusfc.backends.native.backend import NativeBackend
from qusfc.runner import result_store

result_store._COMMIT_INTERVAL_SECONDS = 0
qusfc.sweep(vary={"weight": [0.8]}, trials=2)
context = multiprocessing.get_context("fork")
barrier = context.Barrier(2)
output_lock = context.Lock()

def run_sweep(batch_rows):
    NativeBackend.batch_rows = batch_rows
    barrier.wait()
    study = qusfc.sweep(vary={"weight": [0.6, 0.8]}, trials=1500, store=sys.argv[1], workers=1)
    with output_lock:
        print(study.to_dict(), flush=True)

processes = [context.Process(target=run_sweep, args=(batch_rows,)) for batch_rows in (1000, 700)]
for process in processes:
    process.start()
for process in processes:
    process.join()
    assert process.exitcode == 0
"""


def test_two_processes_can_create_and_fill_one_store(store):
    # Their chunks differ in size, so they overlap. Neither specifies a seed, so they must agree on the default.
    with start_python("-c", CONCURRENT_SCRIPT, store) as process:
        outputs = read_output(process).splitlines()
    (run,) = qusfc.stored(store)
    expected = sweep(trials=1500, seed=run["settings"]["seed"])
    assert outputs == [str(expected.to_dict())] * 2
    assert_identical(qusfc.load(store), expected)


FULL_DISK_SCRIPT = """
import resource, sys, qusfc
from qusfc.cli.application import main

qusfc.learn("00", backend="native")  # numba may write its cache
for path, size_limit in ((sys.argv[1], sys.argv[2]), (sys.argv[1] + ".new", 5000)):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size_limit),) * 2)
    try:
        main(["learn", "--backend", "native", "--seed", "1", "--trials", "1000", "--store", path])
    except SystemExit as error:
        print(error.code)
"""


def test_full_disk_is_reported_and_the_run_resumes(store):
    learn(store=store)
    before = read_saved_chunks(store)
    with start_python("-c", FULL_DISK_SCRIPT, store, store.stat().st_size + 10_000) as process:
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert stdout.split() == ["1", "1"]
    assert stderr.count("What was saved is safe: free some space") == 2
    assert "Traceback" not in stderr
    assert read_saved_chunks(store) == before
    for path in (store, f"{store}.new"):
        assert_same_trials(learn(store=path, trials=400), learn(trials=400))


def write_database(path):
    execute_sql(path, "CREATE TABLE blocks (name)")


def write_crashed_database(path):
    """Write another program's database, with changes that are still in its write-ahead log."""
    open_path = path.with_name("open")
    with closing(sqlite3.connect(open_path, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
        for suffix in ("", "-wal"):
            shutil.copy(f"{open_path}{suffix}", f"{path}{suffix}")


def write_newer_store(path):
    learn(store=path, trials=1)
    execute_sql(path, f"PRAGMA user_version = {FORMAT + 1}")


def read_directory(directory):
    # The -shm file is only SQLite's index of the log, which any reader rebuilds.
    return {
        path: path.is_file() and path.read_bytes() for path in directory.rglob("*") if not path.name.endswith("-shm")
    }


@pytest.mark.parametrize(
    ("write", "message"),
    [
        pytest.param(lambda path: path.write_text("weight,n_c\n" * 100), "not a qusfc store", id="text"),
        pytest.param(lambda path: path.write_text("\n"), "not a qusfc store", id="one byte"),
        pytest.param(lambda path: path.mkdir(), "not a qusfc store, but a directory", id="directory"),
        (write_database, "not a qusfc store"),
        (write_crashed_database, "not a qusfc store"),
        (write_newer_store, f"has format {FORMAT + 1}.*upgrade qusfc"),
    ],
)
def test_foreign_file_is_rejected_and_unmodified(store, run_log, write, message):
    write(store)
    before = read_directory(store.parent)
    run_log.clear()
    for operation in (partial(learn, store=store), partial(sweep, store=store, seed=None), partial(qusfc.load, store)):
        with pytest.raises(InputError, match=message):
            operation()
    assert read_directory(store.parent) == before
    assert not run_log


def test_missing_store_or_directory_is_reported_and_not_created(store):
    with pytest.raises(InputError, match="no such readable file"):
        qusfc.stored(store)
    with pytest.raises(InputError, match="its directory must exist"):
        learn(store=store / "study.db")
    assert not read_directory(store.parent)


def change_digit(record):
    index = max(map(record.rfind, (b"1", b"2", b"3")))
    return record[:index] + b"7" + record[index + 1 :]


@pytest.mark.parametrize("corrupt_record", [change_digit, lambda record: record[:-5], lambda _: "{}"])
@pytest.mark.parametrize("column_path", ["blocks.tally", "blocks.arrays", "tasks.description", "studies.description"])
def test_corrupt_record_raises_store_error(store, column_path, corrupt_record):
    learn(store=store, trials=20)
    table, column = column_path.split(".")
    ((record,),) = execute_sql(store, f"SELECT {column} FROM {table}")
    execute_sql(store, f"UPDATE {table} SET {column} = ?", corrupt_record(record))
    with pytest.raises(StoreError, match="holds a damaged record"):
        qusfc.load(store)


def test_truncated_store_raises_store_error(store):
    learn(store=store)
    truncated = store.read_bytes()[: store.stat().st_size // 2]
    store.write_bytes(truncated)
    with pytest.raises(StoreError, match=r"cannot use the store .* malformed"):
        learn(store=store)
    assert store.read_bytes() == truncated


def test_load_reads_a_store_of_format_1(root, tmp_path):
    store = shutil.copy(root / "tests" / "saved" / "store_1.sqlite", tmp_path)
    result = qusfc.load(store, 1)
    study = qusfc.load(store, 2)
    assert (result.generations.tolist(), result.preferences[0, 0]) == ([16, 16, 18], 0.9947658328805682)
    assert result.learned().predict().tolist() == [0, 1, 1, 0]
    assert study.mean_generations.values.tolist() == [6.94, 10.74]
