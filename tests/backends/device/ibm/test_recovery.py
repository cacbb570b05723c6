"""A fault in any request of a job loses no result, repeats no paid job and stays within the budget."""

import shutil
from pathlib import Path
from typing import NamedTuple

import fake_ibm_service
import numpy as np
import pytest
from fake_ibm_service import API_KEY, DEVICE_NAME, FREE_INSTANCE, PAID_INSTANCE, ProcessKilled
from report import rendering

import qusfc
from qusfc.backends.device.backend import Device
from qusfc.backends.device.ibm import calls, retries
from qusfc.backends.device.journal import DEFAULT_STORE as STORE
from qusfc.backends.device.journal import Journal
from qusfc.errors import BackendError, BudgetError, InputError

ibm = fake_ibm_service.ibm
no_rendering = rendering.no_rendering
LEARN_OPTIONS = {"seed": 1, "shots": 20, "agents": 4, "max_generations": 1, "tolerance": 0.05}


def run_learning(device=None, budget=100, instance=None, **overrides):
    return qusfc.learn(
        "01", backend=device or Device(DEVICE_NAME, budget=budget, instance=instance), **LEARN_OPTIONS | overrides
    )


def summarise_result(result):
    return result.preferences.tolist(), result.generations.tolist(), result.shots.tolist()


class Baseline(NamedTuple):
    """A run without faults."""

    summary: tuple
    job_hashes: list[int]
    request_log: list[str]
    seconds: float


@pytest.fixture(scope="module")
def baseline_cache():
    return []


@pytest.fixture
def baseline(ibm, baseline_cache):
    """The `Baseline`, which is computed once for the module."""
    if not baseline_cache:
        summary = summarise_result(run_learning())
        baseline_cache.append(Baseline(summary, ibm.completed_job_hashes, ibm.request_log, ibm.seconds))
        assert len(ibm.jobs) >= 2
        reset_service_and_store(ibm)
    return baseline_cache[0]


def reset_service_and_store(ibm):
    ibm.reset()
    STORE.unlink()


def assert_matches_baseline(result, ibm, baseline):
    assert summarise_result(result) == baseline.summary
    assert ibm.completed_job_hashes == baseline.job_hashes
    journalled_ids = [job["job_id"] for job in qusfc.journalled_jobs(STORE) if job["counts"]]
    assert journalled_ids == [job.id for job in ibm.jobs if job.outcome == "done"]
    assert result.qpu_seconds.sum() == pytest.approx(ibm.seconds, rel=0.01)


def test_run_resumes_after_a_kill_at_any_request(ibm, baseline):
    request_log = baseline.request_log
    snapshot_path = Path("snapshot.sqlite")

    def snapshot_store(_):
        if STORE.exists():
            shutil.copy(STORE, snapshot_path)

    kill_points = [(index, False) for index in range(request_log.index("quota"), request_log.index("metrics") + 2)]
    kill_points += [(request_log.index("submit"), True), (len(request_log) - 1, False)]
    for index, takes_effect in kill_points:
        # A killed process runs no cleanup, so the store is restored to its state during the last request.
        ibm.on_request = snapshot_store
        ibm.inject_fault(None, ProcessKilled, skip=index, takes_effect=takes_effect)
        with pytest.raises(ProcessKilled):
            run_learning()
        snapshot_path.replace(STORE)
        assert_matches_baseline(run_learning(), ibm, baseline)
        reset_service_and_store(ibm)


@pytest.mark.parametrize(
    ("endpoint", "fault", "takes_effect"),
    [
        ("quota", "lost", False),
        ("status", 502, False),
        ("submit", "lost", False),
        ("submit", "lost", True),
        ("submit", 504, True),
        ("submit", 429, False),
        ("submit", "repeated", True),
        ("submit", "duplicated", True),
        ("search", 500, False),
        ("poll", "lost", False),
        ("poll", 429, False),
        ("download", 503, False),
        ("download", "empty", False),
        ("metrics", 500, False),
    ],
)
def test_dispatcher_retries_transient_errors(ibm, baseline, endpoint, fault, takes_effect):
    ibm.inject_fault(endpoint, fault, times=3, takes_effect=takes_effect)
    assert_matches_baseline(run_learning(), ibm, baseline)


def test_timed_out_request_is_retried(ibm, baseline, monkeypatch):
    def set_timeout(endpoint):
        # The short timeout applies only up to the stalled call, so that a slow machine does not affect the result.
        is_before_stall = endpoint == "poll" and "download" not in ibm.request_log
        monkeypatch.setattr(calls, "RESPONSE_TIMEOUT_SECONDS", 0.2 if is_before_stall else 300)

    ibm.on_request = set_timeout
    ibm.inject_fault("download", "stalled")
    assert_matches_baseline(run_learning(), ibm, baseline)


def test_timed_out_submission_stops_the_run(ibm, baseline, monkeypatch):
    ibm.inject_fault("status", "stalled")
    with monkeypatch.context() as patch:
        patch.setattr(calls, "SUBMISSION_TIMEOUT_SECONDS", 0.01)
        with pytest.raises(BackendError, match="timed out"):
            run_learning()
    assert ibm.stalled.wait(60)
    assert not ibm.jobs
    assert_matches_baseline(run_learning(), ibm, baseline)


def test_retries_back_off_and_stop_during_a_long_outage(ibm, baseline):
    ibm.inject_fault("download", "lost", times=1000)
    with pytest.raises(BackendError, match="the same command resumes the run"):
        run_learning()
    assert ibm.clock.sleeps[-19:] == [5, 10, 20, 40, 80, *[120] * 14]
    ibm.clear_faults()
    assert_matches_baseline(run_learning(), ibm, baseline)


def test_submissions_are_limited_to_five_per_minute(ibm):
    submission_times = []

    def record_submission_time(endpoint):
        if endpoint == "submit":
            submission_times.append(ibm.clock.monotonic())

    ibm.on_request = record_submission_time
    device = Device(DEVICE_NAME, budget=100)
    for seed in range(7):
        qusfc.probabilities(qusfc.Machine(), [[0.5, 0.5]], backend=device, shots=10, seed=seed)
    assert len(submission_times) == 7
    assert min(np.subtract(submission_times[5:], submission_times[:-5])) > 59.99


def test_completed_copy_of_a_duplicated_job_is_kept(ibm, baseline):
    def finish_first_job(endpoint):
        if endpoint == "search" and ibm.jobs:
            ibm.jobs[0].remaining_polls = 0

    ibm.inject_fault("submit", "duplicated")
    ibm.on_request = finish_first_job
    assert_matches_baseline(run_learning(), ibm, baseline)


def test_failed_job_is_resubmitted_once(ibm, baseline):
    ibm.job_outcomes = ["failed"]
    assert_matches_baseline(run_learning(), ibm, baseline)


@pytest.mark.parametrize(
    ("job_outcomes", "message"),
    [(["done", "failed", "failed"], "hardware error"), (["done", "cancelled"], "job-1 was cancelled")],
)
def test_second_failure_or_a_cancellation_stops_the_run(ibm, baseline, job_outcomes, message):
    ibm.job_outcomes = list(job_outcomes)
    with pytest.raises(BackendError, match=message):
        run_learning()
    assert len(ibm.jobs) == len(job_outcomes)
    assert_matches_baseline(run_learning(), ibm, baseline)


def test_deleted_job_raises_and_is_resubmitted_on_resume(ibm, baseline):
    ibm.inject_fault("poll", ProcessKilled)
    with pytest.raises(ProcessKilled):
        run_learning()
    ibm.jobs.clear()
    with pytest.raises(BackendError, match="no longer has job job-0"):
        run_learning()
    assert not ibm.jobs
    assert summarise_result(run_learning()) == baseline.summary


def test_exhausted_quota_stops_the_run_before_submission(ibm, baseline):
    ibm.quota = 3
    with pytest.raises(BackendError, match="quota"):
        run_learning()
    assert len(ibm.jobs) == 1
    ibm.quota = 600
    assert_matches_baseline(run_learning(), ibm, baseline)


def test_run_resumes_on_another_instance_after_a_rejected_submission(ibm, baseline):
    ibm.inject_fault("submit", 409, skip=1)
    with pytest.raises(BackendError, match="409"):
        run_learning()
    assert_matches_baseline(run_learning(instance="paid"), ibm, baseline)
    assert [job.instance for job in ibm.jobs[:2]] == [FREE_INSTANCE, PAID_INSTANCE]


@pytest.mark.parametrize("endpoint", ["submit", "poll"])
def test_open_job_prevents_resuming_on_another_instance(ibm, baseline, endpoint):
    ibm.inject_fault(endpoint, KeyboardInterrupt, takes_effect=True)
    with pytest.raises(KeyboardInterrupt, match="To resume"):
        run_learning()
    with pytest.raises(InputError, match=FREE_INSTANCE):
        run_learning(instance="paid")
    assert_matches_baseline(run_learning(instance=FREE_INSTANCE), ibm, baseline)


def test_run_resumes_after_a_recalibration(ibm, baseline):
    ibm.inject_fault("download", ProcessKilled, skip=1)
    with pytest.raises(ProcessKilled):
        run_learning()
    ibm.properties["qubits"].reverse()
    assert_matches_baseline(run_learning(), ibm, baseline)


def test_budget_counts_earlier_attempts_and_a_higher_budget_resumes(ibm, baseline):
    for _ in range(2):
        with pytest.raises(BudgetError, match="a higher budget"):
            run_learning(budget=3)
        assert len(ibm.jobs) == 1
    assert ibm.jobs[0].request["cost"] == 3
    assert_matches_baseline(run_learning(), ibm, baseline)


def test_run_resumed_on_the_same_device_counts_each_job_once(ibm, baseline):
    device = Device(DEVICE_NAME, budget=baseline.seconds + 1)
    ibm.inject_fault("download", KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        run_learning(device)
    assert_matches_baseline(run_learning(device), ibm, baseline)
    with pytest.raises(BudgetError):
        run_learning(device, seed=2)


@pytest.mark.parametrize("pending_report_count", [0, 1])
def test_charges_above_the_estimate_raise_the_next_estimate(ibm, pending_report_count):
    ibm.cost_factor = 3
    ibm.pending_report_count = pending_report_count
    with pytest.raises(BudgetError):
        run_learning(budget=10)
    assert len(ibm.jobs) == 1
    assert qusfc.journalled_jobs(STORE)[0]["seconds"] == ibm.seconds


def test_pending_charge_is_journalled_as_none(ibm):
    ibm.pending_report_count = 1000
    with pytest.raises(BudgetError):
        run_learning(budget=3)
    assert [job["seconds"] for job in qusfc.journalled_jobs(STORE)] == [None]


def test_timed_out_job_is_not_resubmitted(ibm):
    ibm.cost_factor = 10
    ibm.pending_report_count = 1000
    with pytest.raises(BackendError, match="maximum execution time"):
        run_learning(budget=10)
    assert ibm.seconds == 10


def test_locked_store_raises_before_submission(ibm):
    with Journal(STORE, "another").acquire_lock(), pytest.raises(InputError, match="another process"):
        run_learning()
    assert not ibm.jobs


def test_job_status_is_printed_and_queue_time_is_not_billed(ibm, baseline, capsys):
    def extend_queue_time(endpoint):
        if endpoint == "search" and ibm.request_log[-1] == "submit":
            ibm.jobs[-1].remaining_polls = 30

    ibm.on_request = extend_queue_time
    assert_matches_baseline(run_learning(budget=baseline.seconds + 1), ibm, baseline)
    assert "job job-1: QUEUED\njob job-1: RUNNING\njob job-1: DONE\n" in capsys.readouterr().err
    assert max(ibm.clock.sleeps) <= retries.BACKOFF_SECONDS[2]


def test_estimates_match_exact_values_and_raw_counts_are_journalled(ibm):
    device = Device(DEVICE_NAME, budget=10)
    machine = qusfc.Machine(phase=0)
    preferences = [[0.9, 0.2]]
    frequencies = qusfc.probabilities(machine, preferences, backend=device, shots=4000, seed=1)
    assert frequencies == pytest.approx(qusfc.probabilities(machine, preferences), abs=0.03)
    (job,) = qusfc.journalled_jobs(STORE)
    assert [job["tag"]] == ibm.jobs[0].request["tags"]
    assert device.seconds == job["seconds"] == ibm.seconds
    assert len(job["counts"]) == len(ibm.jobs[0].request["params"]["quantum_program"]["items"])
    np.testing.assert_equal(job["counts"], device.counts[0])


@pytest.mark.usefixtures("no_rendering")
@pytest.mark.parametrize(
    "arguments",
    [
        "learn --json --target 01 --agents 4 --shots 20 --max-generations 2",
        "paper --trials 2 --machines delta_0 --quick",
    ],
)
def test_repeated_command_resumes_and_writes_no_api_key(ibm, command, arguments, caplog):
    command_line = [*arguments.split(), "--backend", DEVICE_NAME, "--seed", 1, "--budget"]
    ibm.inject_fault("poll", "lost")
    ibm.inject_fault("download", 403, skip=1)
    runs = [command(*command_line, budget) for budget in (3, 500, 500)]
    assert [run.status for run in runs] == [1, 1, 0]
    assert "would exceed budget=3" in runs[0].err
    assert "job job-0: QUEUED" in runs[0].err
    assert "the same command resumes the run" in runs[1].err
    assert len(set(ibm.completed_job_hashes)) == len(ibm.jobs) == len(qusfc.journalled_jobs(STORE))
    job_count = len(ibm.jobs)
    assert API_KEY not in f"{runs}{caplog.text}"
    assert not [path for path in Path().rglob("*.*") if API_KEY.encode() in path.read_bytes()]
    if command_line[0] == "learn":
        assert command(*command_line, 500).out == runs[2].out
        assert len(ibm.jobs) == job_count
