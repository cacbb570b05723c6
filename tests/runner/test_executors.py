"""Results do not depend on the executor, and a lost worker loses only its running chunks."""

import os
import signal
import socket
import sys
import threading
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from unittest.mock import Mock

import dask
import psutil
import pytest
from distributed import Client, KilledWorker, LocalCluster
from loky.backend.queues import Queue as LokyQueue
from runner.process_monitoring import (
    TIMEOUT_SECONDS,
    assert_same_trials,
    read_output,
    read_saved_chunks,
    start_python,
    wait_until,
)
from xarray.testing import assert_identical

import qusfc
from qusfc import BackendError, InputError
from qusfc.backends.aer.backend import AerBackend
from qusfc.backends.native.backend import NativeBackend
from qusfc.learning.task import ENGINE_VERSION, Task
from qusfc.runner import executors, runner
from qusfc.runner.chunks import Chunk, Detail, run_chunk_in_worker

STUDY = dict(vary={"backend": ["native", "aer"], "weight": [0.6, 0.8]}, trials=25, seed=1, max_generations=8)
sweep = partial(qusfc.sweep, **STUDY)
learn = partial(qusfc.learn, "01", trials=25, seed=1, max_generations=8, history=True)


@pytest.fixture(autouse=True)
def chunks_of_ten_trials(monkeypatch):
    for backend in (NativeBackend, AerBackend):
        monkeypatch.setattr(backend, "batch_rows", 100)


@pytest.fixture(scope="module")
def expected():
    """The sweep from one worker, with each cell in one chunk."""
    return sweep(workers=1)


def assert_executor_matches(executor, expected):
    assert_identical(sweep(executor=executor), expected)
    for backend in ("native", "aer"):
        assert_same_trials(learn(backend=backend, executor=executor), learn(backend=backend, workers=1))


def test_process_pool_matches_one_worker(expected):
    assert_identical(sweep(workers=2), expected)


@pytest.mark.parametrize(
    ("shots", "trials", "pool_count"), [(None, 25, 0), (None, 500, 1), (100, 500, 0), (100, 2000, 1)]
)
def test_threads_start_only_for_large_ranges_and_match_one_worker(monkeypatch, shots, trials, pool_count):
    monkeypatch.setattr(NativeBackend, "batch_rows", 2 * trials)  # five chunks
    open_thread_pool = Mock(wraps=executors.open_thread_pool)
    monkeypatch.setattr(runner, "open_thread_pool", open_thread_pool)
    options = dict(backend="native", shots=shots, trials=trials)
    assert_same_trials(learn(**options), learn(**options, workers=1))
    assert open_thread_pool.call_count == pool_count


def test_external_thread_pool_matches_one_worker_and_stays_open(expected):
    with ThreadPoolExecutor(3) as pool:
        assert_executor_matches(pool, expected)


FORK_SCRIPT = f"""
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from qiskit import QuantumCircuit, transpile
import qusfc

circuit = QuantumCircuit(2)
circuit.h(0)
circuit.cx(0, 1)
transpile(circuit, basis_gates=["u", "cx"], optimization_level=2)
for backend in ("native", "aer"):
    qusfc.learn("00", backend=backend, seed=1)
with ProcessPoolExecutor(1, get_context("fork")) as pool:
    print(qusfc.sweep(executor=pool, **{STUDY}).to_dict())
"""


def test_pool_forked_after_transpiling_and_simulating_does_not_hang(expected):
    with start_python("-c", FORK_SCRIPT) as process:
        assert read_output(process).strip() == str(expected.to_dict())


def test_worker_processes_limit_libraries_to_one_thread(monkeypatch):
    def count_library_threads():
        import numpy as np
        from qiskit.quantum_info import SparsePauliOp

        np.ones((300, 300)) @ np.ones((300, 300))
        SparsePauliOp("X" * 8).to_matrix()
        return psutil.Process().num_threads() - threading.active_count()

    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"):
        monkeypatch.setenv(name, "4")
    with executors.open_process_pool(1) as pool:
        # Rust's pool always has a thread of its own.
        assert pool.submit(count_library_threads).result(TIMEOUT_SECONDS) <= 1


def test_process_pool_closes_only_after_its_feeder_thread_ends(monkeypatch):
    feed_queue = LokyQueue._feed
    feeder_ended = threading.Event()

    def feed_queue_and_sleep(*arguments):
        feed_queue(*arguments)
        time.sleep(0.2)
        feeder_ended.set()

    monkeypatch.setattr(LokyQueue, "_feed", feed_queue_and_sleep)
    monkeypatch.setattr(executors, "_FEEDER_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
    with executors.open_process_pool(1) as pool:
        pool.submit(int).result(TIMEOUT_SECONDS)
    assert feeder_ended.is_set()


def test_killed_worker_process_raises_and_saved_chunks_remain(tmp_path):
    store = tmp_path / "study.db"
    run_sweep = partial(qusfc.sweep, vary={"weight": [0.8]}, seed=1)
    existing_children = psutil.Process().children()

    def kill_worker():
        wait_until(lambda: read_saved_chunks(store))
        new_children = (child for child in psutil.Process().children() if child not in existing_children)
        saved = read_saved_chunks(store)
        next(child for child in new_children if "--process-name" in child.cmdline()).kill()
        return saved

    with ThreadPoolExecutor(1) as background:
        kill_future = background.submit(kill_worker)
        with pytest.raises(BackendError, match="a worker process died"):
            run_sweep(trials=10**6, store=store, workers=2)
    assert kill_future.result() <= read_saved_chunks(store)
    assert_identical(run_sweep(trials=500, store=store), run_sweep(trials=500))


class EchoExecutor(Executor):
    """Returns each item as its result. An exception is raised instead, and None is cancelled."""

    _max_workers = 4

    def submit(self, function, item):
        future = Future()
        if item is None:
            future.cancel()
            future.set_running_or_notify_cancel()
        elif isinstance(item, Exception):
            future.set_exception(item)
        else:
            future.set_result(item)
        return future


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (None, "scheduler was lost"),
        (KilledWorker("chunk", None, 3), "worker process died"),
        (BackendError("original error"), "original error"),
    ],
    ids=["cancelled", "killed", "raised"],
)
def test_map_unordered_yields_finished_results_before_a_failure(failure, message):
    results = executors.map_unordered(int, [1, 2, 3, 4, failure, 5, 6, 7, 8], EchoExecutor())
    assert {next(results)[1] for _ in range(8)} == set(range(1, 9))
    with pytest.raises(BackendError, match=message):
        next(results)


def test_map_unordered_bounds_pending_futures():
    items = iter(range(10**4))
    next(executors.map_unordered(int, items, EchoExecutor()))
    assert next(items) <= 4 * EchoExecutor._max_workers


def test_worker_rejects_a_chunk_of_another_engine_version():
    task = Task.of("00", backend=NativeBackend(), seed=1)
    with pytest.raises(BackendError, match="install the same version"):
        run_chunk_in_worker(Chunk(task, 0, 1, Detail.TALLY, ENGINE_VERSION + 1))


# This worker logs each chunk that it starts. It installs the suite's network guard before it imports Dask.
DASK_WORKER_SCRIPT = """
import asyncio, os, socket, sys, time
from conftest import restrict_to_loopback

for name in ("connect", "connect_ex"):
    setattr(socket.socket, name, restrict_to_loopback(getattr(socket.socket, name)))

from distributed import Worker
from qusfc.runner import chunks

address, worker_directory = sys.argv[1:]
run_trials = chunks.run_trials

def log_and_run_trials(task, backend, start, *arguments):
    with open(f"{worker_directory}/started", "a") as log:
        print(task.seed, start, file=log)
    if (task.seed, start) == (13, 200) and not os.path.exists(f"{worker_directory}/blocked"):
        os.symlink(str(os.getpid()), f"{worker_directory}/pid")
        open(f"{worker_directory}/blocked", "w").close()
        time.sleep(600)
    return run_trials(task, backend, start, *arguments)

async def run_worker():
    options = dict(host="127.0.0.1", dashboard=False, dashboard_address="127.0.0.1:0", local_directory=worker_directory)
    async with Worker(address, nthreads=1, **options) as worker:
        await worker.finished()

chunks.run_trials = log_and_run_trials
asyncio.run(run_worker())
"""


@pytest.fixture(scope="module")
def worker_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster")


@pytest.fixture(scope="module")
def client(worker_directory):
    """A scheduler in this process, with two worker processes. Without a host, Dask would probe an external route."""
    scheduler_options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with ExitStack() as exit_stack:
        exit_stack.enter_context(dask.config.set({"temporary-directory": str(worker_directory)}))
        cluster = LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp://", scheduler_kwargs=scheduler_options)
        exit_stack.enter_context(cluster)
        client = exit_stack.enter_context(Client(cluster.scheduler_address, set_as_default=False))
        for _ in range(2):
            exit_stack.enter_context(
                start_python("-c", DASK_WORKER_SCRIPT, cluster.scheduler_address, worker_directory)
            )
        client.wait_for_workers(2, TIMEOUT_SECONDS)
        yield client


def read_chunk_starts(worker_directory, seed):
    """Return the first trial index of each chunk with `seed` that a Dask worker has started."""
    lines = map(str.split, (worker_directory / "started").read_text().splitlines())
    return sorted(int(start) for logged_seed, start in lines if int(logged_seed) == seed)


def test_dask_matches_one_worker(client, expected):
    assert_executor_matches(client.get_executor(), expected)


def test_scheduler_option_runs_chunks_on_dask(client, worker_directory, command):
    arguments = "sweep", "--vary", "weight=0.6,0.8", "--trials", 20, "--seed", 2, "--json"
    result = command(*arguments, "--scheduler", client.scheduler.address)
    assert result[:2] == (0, command(*arguments).out)
    assert read_chunk_starts(worker_directory, 2) == [0, 0, 10, 10]


def test_killed_dask_worker_repeats_only_its_running_chunk(client, worker_directory, tmp_path):
    store = tmp_path / "study.db"
    run_sweep = partial(qusfc.sweep, vary={"weight": [0.8]}, trials=400, seed=13)

    def kill_blocked_worker():
        wait_until((worker_directory / "blocked").exists)
        # Once all its finished chunks are saved, only its running chunk can be lost.
        try:
            wait_until(lambda: len(read_saved_chunks(store)) >= len(read_chunk_starts(worker_directory, 13)) - 1)
        finally:
            os.kill(int((worker_directory / "pid").readlink().name), signal.SIGKILL)

    with ThreadPoolExecutor(1) as background:
        kill_future = background.submit(kill_blocked_worker)
        study = run_sweep(store=store, executor=client.get_executor())
    kill_future.result()
    assert_identical(study, run_sweep())
    assert read_chunk_starts(worker_directory, 13) == sorted([*range(0, 400, 10), 200])


def test_unreachable_scheduler_is_reported(command, monkeypatch):
    monkeypatch.setattr(executors, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}"
        result = command("sweep", "--vary", "weight=0.8", "--scheduler", address)
    assert result.status == 2
    assert f"cannot reach a Dask scheduler at {address}" in result.err


def test_scheduler_option_without_dask_names_the_extra(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = command("sweep", "--vary", "weight=0.8", "--scheduler", "tcp://127.0.0.1:1")
    assert result.status == 2
    assert 'pip install ".[dask]"' in result.err


def test_empty_scheduler_address_is_rejected(command, monkeypatch):
    monkeypatch.setattr("distributed.Client", lambda *_, **__: pytest.fail("Dask was asked to connect"))
    result = command("sweep", "--vary", "weight=0.8", "--scheduler", "")
    assert result.status == 2
    assert "address is empty" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "workers must be at least 1"),
        ({"executor": "dask"}, "must be a concurrent.futures executor"),
        ({"executor": EchoExecutor(), "workers": 2}, "not both"),
    ],
)
def test_invalid_worker_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        sweep(**options)
