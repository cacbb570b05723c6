"""The seconds that IBM bills never exceed the budget, and no paid instance is billed unless it is named."""

import math
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import fake_ibm_service
import numpy as np
import pytest
import requests
from fake_ibm_service import DEVICE_NAME, FREE_INSTANCE, PAID_INSTANCE
from ibm_cloud_sdk_core import ApiException
from qiskit.transpiler import TranspilerError
from qiskit_ibm_runtime import QiskitRuntimeService, SamplerV2, Session

import qusfc
from qusfc import BackendError, BudgetError, Device, InputError

ibm = fake_ibm_service.ibm
STORE = Path("qusfc-jobs.sqlite")
ALWAYS_PENDING = 10**9
LEARN_OPTIONS = {"seed": 1, "shots": 20, "agents": 4, "max_generations": 1, "tolerance": 0.05}


def run_job(backend, seed=1):
    """Run one job of a little over 2 s."""
    return qusfc.probabilities(qusfc.Machine(), [[0.5, 0.5]], backend=backend, shots=10, seed=seed)


def run_jobs(device, job_count=30):
    for seed in range(job_count):
        run_job(device, seed)


def open_backend(instance):
    return QiskitRuntimeService().backend(DEVICE_NAME, instance=instance)


def inject_random_faults(ibm, rng):
    ibm.save_account(instance=PAID_INSTANCE)
    ibm.pending_report_count = rng.choice([0, 2, ALWAYS_PENDING])
    ibm.usage_format = rng.choice(["seconds", "metrics", "resource_units"])
    ibm.bills_whole_seconds = rng.random() < 0.5
    ibm.queue_polls = rng.choice([0, 2])
    ibm.search_delay = rng.choice([0, 60])
    for submission_index in np.flatnonzero(rng.random(12) < 0.4):
        fault = ["repeated", "lost", 503, KeyboardInterrupt][rng.integers(4)]
        ibm.inject_fault("submit", fault, skip=submission_index, takes_effect=rng.random() < 0.7)

    def draw_cost(endpoint):
        if endpoint == "submit":
            ibm.cost_factor = rng.choice([1, rng.uniform(1, 5), 5])

    ibm.on_request = draw_cost


@pytest.mark.parametrize("seed", range(12))
def test_random_faults_never_exceed_the_budget_or_bill_the_paid_default(ibm, seed):
    rng = np.random.default_rng(seed)
    inject_random_faults(ibm, rng)
    budget = rng.uniform(5, 30)
    backend = open_backend(FREE_INSTANCE) if seed % 2 else DEVICE_NAME
    for _ in range(3):  # each attempt resumes the previous one, as a new process would
        with suppress(BackendError, KeyboardInterrupt):
            run_jobs(Device(backend, budget=budget))
    assert 0 < ibm.seconds <= budget
    assert {job.instance for job in ibm.jobs} == {FREE_INSTANCE}


@pytest.mark.parametrize(("usage_format", "pending_report_count"), [("seconds", 0), ("metrics", 3)])
def test_run_without_faults_finishes_on_a_budget_30_percent_above_its_dry_run(ibm, usage_format, pending_report_count):
    ibm.usage_format = usage_format
    ibm.pending_report_count = pending_report_count
    budget = 1.3 * qusfc.dry_run(qusfc.learn, "01", backend="ibm_manila", **LEARN_OPTIONS).qpu_seconds
    result = qusfc.learn("01", backend=DEVICE_NAME, budget=budget, **LEARN_OPTIONS)
    assert len(ibm.completed_job_hashes) == len(ibm.jobs) == result.tally.jobs > 1
    assert ibm.seconds <= budget


def test_backend_on_the_free_instance_does_not_bill_the_paid_default(ibm):
    ibm.save_account(instance=PAID_INSTANCE)
    ibm.inject_fault("submit", "lost", takes_effect=True)
    run_job(Device(open_backend(FREE_INSTANCE), budget=60))
    assert [(job.instance, job.request.get("session_id")) for job in ibm.jobs] == [(FREE_INSTANCE, None)]


@pytest.mark.parametrize(
    ("usage_format", "pending_report_count"),
    [("seconds", ALWAYS_PENDING), ("metrics", 0), ("resource_units", 0)],
    ids=str,
)
def test_jobs_at_five_times_their_estimate_finish_within_the_budget(ibm, usage_format, pending_report_count):
    ibm.cost_factor = 5
    ibm.usage_format = usage_format
    ibm.pending_report_count = pending_report_count
    with pytest.raises(BudgetError):
        run_jobs(Device(DEVICE_NAME, budget=23))
    assert [job.outcome for job in ibm.jobs] == ["done"] * 2
    assert ibm.jobs[0].request["cost"] == math.ceil(ibm.jobs[0].cost)
    assert ibm.seconds <= 23


def test_usage_in_resource_units_is_journalled_in_seconds(ibm):
    ibm.cost_factor = 3
    ibm.usage_format = "metrics"
    device = Device(DEVICE_NAME, budget=20)
    run_job(device)
    assert qusfc.journalled_jobs(STORE)[0]["seconds"] == device.seconds == ibm.seconds


def test_job_that_exceeds_its_cap_is_resumed_with_a_higher_cap(ibm):
    ibm.cost_factor = 8
    ibm.pending_report_count = ALWAYS_PENDING
    with pytest.raises(BackendError, match="maximum execution time"):
        run_job(Device(DEVICE_NAME, budget=100))
    run_job(Device(DEVICE_NAME, budget=100))
    assert [(job.request["cost"], job.outcome) for job in ibm.jobs] == [(11, "timed out"), (24, "done")]


def test_client_does_not_repeat_a_submission(ibm):
    ibm.queue_polls = 0
    ibm.inject_fault("submit", "repeated")
    run_job(Device(DEVICE_NAME, budget=3))
    assert len(ibm.jobs) == 1


@pytest.mark.parametrize("takes_effect", [False, True])
def test_unconfirmed_submission_stays_reserved_until_a_late_search(ibm, takes_effect):
    ibm.queue_polls = 0
    ibm.search_delay = 300
    ibm.inject_fault("submit", "lost", takes_effect=takes_effect)
    run_job(Device(DEVICE_NAME, budget=3))
    assert len(ibm.jobs) == 1
    assert ibm.clock.monotonic() >= 300


def test_unconfirmed_submission_is_cancelled_if_it_appears_after_its_replacement(ibm):
    ibm.search_delay = 6
    ibm.inject_fault("submit", "lost", takes_effect=True)
    run_job(Device(DEVICE_NAME, budget=60))
    assert [job.outcome for job in ibm.jobs] == ["cancelled", "done"]


@pytest.mark.parametrize("max_time", [None, 61])
def test_session_needs_a_max_time_within_the_budget(ibm, max_time):
    with (
        Session(open_backend(PAID_INSTANCE), max_time=max_time) as session,
        pytest.raises(InputError, match="max_time=60"),
    ):
        run_job(Device(SamplerV2(session), budget=60, instance="paid"))
    assert not ibm.jobs


def test_session_counts_its_idle_time(ibm):
    with Session(open_backend(PAID_INSTANCE), max_time=60) as session:
        device = Device(SamplerV2(session), budget=60, instance="paid")
        run_job(device)
        ibm.clock.sleep(30)
        run_job(device, seed=2)
    assert 30 < device.seconds == pytest.approx(ibm.seconds)


def test_run_that_resumes_in_another_session_counts_the_first(ibm):
    def run_in_session(budget):
        with Session(open_backend(PAID_INSTANCE), max_time=50) as session:
            run_jobs(Device(SamplerV2(session), budget=budget, instance="paid"), 2)

    ibm.inject_fault("download", KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        run_in_session(60)
    with pytest.raises(BudgetError, match="max_time=50"):
        run_in_session(60)
    run_in_session(100)
    assert [job.request["session_id"] for job in ibm.jobs] == ["session-1", "session-3"]


def test_ambiguous_instance_name_is_rejected(ibm):
    for instance in ibm.instances:
        instance["name"] = "shared"
    for backend in (DEVICE_NAME, open_backend(PAID_INSTANCE)):
        with pytest.raises(InputError, match="matches 2 instances"):
            run_job(Device(backend, budget=10, instance="shared"))
    assert not ibm.jobs
    run_job(Device(DEVICE_NAME, budget=10, instance=FREE_INSTANCE))
    assert [job.instance for job in ibm.jobs] == [FREE_INSTANCE]


def test_fake_device_with_a_budget_cannot_be_copied_to_another_process():
    with pytest.raises(InputError, match=r"budget=5.*n_jobs=1"):
        pickle.dumps(Device("fake_manila", budget=5))
    with pytest.raises(InputError, match=r"estimating a cost.*n_jobs=1"):
        qusfc.dry_run(lambda backend, seed: pickle.dumps(backend), backend="fake_manila")
    copied_device = pickle.loads(pickle.dumps(Device("fake_manila")))  # noqa: S301
    run_job(copied_device)
    assert copied_device.jobs == 1


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_copy_cannot_spend_the_budget():
    device = Device("fake_manila", budget=5)

    def expect_error():
        with pytest.raises(InputError, match="another process"), device.open_run("run"):
            pass

    process = multiprocessing.get_context("fork").Process(target=expect_error)
    process.start()
    process.join()
    assert process.exitcode == 0


def test_threads_share_one_budget(ibm):
    device = Device(DEVICE_NAME, budget=8)
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(run_job, device, seed) for seed in range(4)]
    assert [type(future.exception()) for future in futures].count(BudgetError) == 1
    assert len(ibm.jobs) == 3
    assert device.seconds == pytest.approx(ibm.seconds)


@pytest.mark.parametrize("endpoint", ["list", "configuration"])
@pytest.mark.parametrize("skip", [0, 3])
def test_lost_connection_is_not_reported_as_an_unknown_device(ibm, endpoint, skip):
    ibm.inject_fault(endpoint, "lost", skip=skip, times=2)
    run_job(Device(DEVICE_NAME, budget=10))
    assert len(ibm.jobs) == 1


def test_unknown_device_is_not_retried(ibm):
    with pytest.raises(InputError, match="lists no device ibm_missing"):
        run_job(Device("ibm_missing", budget=10))
    assert not ibm.clock.sleeps


def test_error_in_preparing_a_job_is_not_retried_or_reserved(ibm, monkeypatch):
    def raise_transpiler_error(*_, **__):
        raise TranspilerError("cannot schedule")

    monkeypatch.setattr(SamplerV2, "run", raise_transpiler_error)
    with pytest.raises(BackendError, match="cannot schedule"):
        run_job(Device(DEVICE_NAME, budget=10))
    assert not ibm.clock.sleeps
    assert [job["seconds"] for job in qusfc.journalled_jobs(STORE)] == [0]


def test_soft_allocation_is_not_a_limit(ibm):
    ibm.allocation = 1
    run_job(Device(DEVICE_NAME, budget=10, instance="paid"))
    assert len(ibm.jobs) == 1


@pytest.mark.parametrize("error", [requests.ConnectionError("unreachable"), ApiException(503, message="unreachable")])
def test_authentication_outage_is_not_reported_as_an_invalid_token(ibm, error):
    ibm.sign_in_errors = [error] * 5
    with pytest.raises(BackendError, match="unreachable") as caught:
        run_job(Device(DEVICE_NAME, budget=10))
    assert "token" not in str(caught.value)
    run_job(Device(DEVICE_NAME, budget=10))
    assert len(ibm.jobs) == 1


def test_rejected_token_is_not_retried(ibm):
    ibm.sign_in_errors = [ApiException(400, message="unknown key")]
    with pytest.raises(InputError, match="valid API token"):
        run_job(Device(DEVICE_NAME, budget=10))
    assert not ibm.clock.sleeps
