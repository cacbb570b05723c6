"""The selection of a real device's account, instance and mode, and the redaction of its API key."""

import copy
import logging
import pickle
import traceback
from pathlib import Path

import fake_ibm_service
import pytest
from fake_ibm_service import API_KEY, DEVICE_NAME, FREE_INSTANCE, PAID_INSTANCE
from qiskit import QuantumCircuit, transpile
from qiskit_ibm_runtime import Batch, IBMError, QiskitRuntimeService, SamplerV2, Session

import qusfc
from qusfc.backends.device.backend import Device
from qusfc.errors import BackendError, BudgetError, InputError, QusfcError

ibm = fake_ibm_service.ibm


def run_job(backend=DEVICE_NAME, seed=1, **options):
    device = backend if isinstance(backend, Device) else Device(backend, **{"budget": 10} | options)
    return qusfc.probabilities(qusfc.Machine(), [[0.5, 0.5]], backend=device, shots=10, seed=seed)


def open_backend(instance):
    return QiskitRuntimeService(instance=instance).backend(DEVICE_NAME)


@pytest.mark.parametrize("subcommand", ["learn", "paper"])
def test_missing_budget_raises_before_any_request(ibm, command, subcommand):
    run = command(subcommand, "--backend", DEVICE_NAME)
    assert run.status == 2
    assert "needs a budget" in run.err
    assert not ibm.request_log
    assert not list(Path().iterdir())


def test_missing_account_raises_input_error(ibm):
    ibm.account_file.write_text("{}")
    with pytest.raises(InputError, match="saved IBM account"):
        run_job()


def test_api_key_is_read_from_the_environment(ibm, monkeypatch):
    ibm.account_file.write_text("{}")
    monkeypatch.setenv("QISKIT_IBM_TOKEN", API_KEY)
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", PAID_INSTANCE)
    run_job()
    assert [job.instance for job in ibm.jobs] == [FREE_INSTANCE]


@pytest.mark.parametrize("settings", [{}, {"instance": PAID_INSTANCE}, {"plans_preference": ["pay-as-you-go"]}])
def test_free_instance_overrides_the_account_default(ibm, settings):
    ibm.save_account(**settings)
    run_job()
    assert [job.instance for job in ibm.jobs] == [FREE_INSTANCE]


@pytest.mark.parametrize("instance", ["paid", PAID_INSTANCE])
def test_paid_instance_is_used_only_if_named(ibm, instance):
    ibm.device_instances = {PAID_INSTANCE}
    with pytest.raises(InputError, match="only if named"):
        run_job()
    with pytest.raises(InputError, match="not on the Open plan"):
        run_job(open_backend(PAID_INSTANCE))
    with pytest.raises(InputError, match="not to free"):
        run_job(open_backend(PAID_INSTANCE), instance="free")
    with pytest.raises(InputError, match="not a valid instance"):
        run_job(instance="unknown")
    assert not ibm.jobs
    run_job(instance=instance)
    assert [job.instance for job in ibm.jobs] == [PAID_INSTANCE]


def test_open_batch_on_a_paid_instance_is_rejected(ibm):
    with Batch(open_backend(PAID_INSTANCE)), pytest.raises(InputError, match="Batch is open"):
        run_job()
    assert not ibm.jobs


def test_batch_opened_after_connecting_is_not_joined(ibm):
    device = Device(DEVICE_NAME, budget=10)
    run_job(device)
    with Batch(open_backend(PAID_INSTANCE)):
        run_job(device, seed=2)
    assert [(job.instance, job.request.get("session_id")) for job in ibm.jobs] == [(FREE_INSTANCE, None)] * 2


def test_quota_check_uses_the_billed_instance(ibm):
    ibm.quota = 1
    service = QiskitRuntimeService(instance="auto")
    free_backend = service.backend(DEVICE_NAME, instance=FREE_INSTANCE)
    service.backend(DEVICE_NAME, instance=PAID_INSTANCE)
    with pytest.raises(BackendError, match="quota"):
        run_job(free_backend)
    assert not ibm.jobs


def test_default_mode_creates_no_session(ibm):
    run_job()
    assert "session" not in ibm.request_log
    assert "session_id" not in ibm.jobs[0].request
    with pytest.raises(IBMError, match="1352"):
        Session(open_backend(FREE_INSTANCE))


def test_user_sampler_keeps_its_batch_and_options(ibm):
    with Batch(open_backend(FREE_INSTANCE)) as batch:
        sampler = SamplerV2(batch, options={"environment": {"job_tags": ["mine"]}, "max_execution_time": 5})
        run_job(sampler)
    request = ibm.jobs[0].request
    assert (request["session_id"], request["tags"][0], request["cost"]) == ("session-1", "mine", 5)
    assert sampler.options.environment.job_tags == ["mine"]
    ibm.clock.sleeps.clear()
    with pytest.raises(BackendError, match="session is closed"):
        run_job(sampler, seed=2)
    assert not ibm.clock.sleeps


@pytest.mark.parametrize("options", [{"environment": {"private": True}}, {"execution": {"meas_type": "kerneled"}}])
def test_sampler_options_that_could_lose_a_result_are_rejected(ibm, options):
    with pytest.raises(InputError, match=r"only once|must return bits"):
        run_job(SamplerV2(open_backend(FREE_INSTANCE), options=options))
    assert not ibm.jobs


@pytest.mark.parametrize(
    "endpoint", ["list", "configuration", "properties", "quota", "submit", "poll", "download", "job"]
)
def test_api_key_is_absent_from_errors_output_logs_and_store(ibm, capsys, caplog, endpoint):
    caplog.set_level(logging.DEBUG, "qusfc")
    if endpoint == "job":
        ibm.job_outcomes = ["failed"] * 2
    ibm.inject_fault(endpoint, "lost")
    ibm.inject_fault(endpoint, 401, times=100)
    device = Device(DEVICE_NAME, budget=10)
    with pytest.raises(QusfcError) as caught:
        run_job(device)
    traceback_text = "".join(traceback.format_exception(caught.value))
    assert "[hidden]" in traceback_text or endpoint in ("list", "configuration")
    assert API_KEY not in f"{traceback_text}{capsys.readouterr()}{caplog.text}{device!r}{vars(device)}"
    assert not [path for path in Path().iterdir() if API_KEY.encode() in path.read_bytes()]


def test_deep_copies_share_one_budget(ibm):
    device = Device(DEVICE_NAME, budget=3)
    copied_list = copy.deepcopy([device])
    copied_options = copy.deepcopy({"backend": device})
    run_job(copied_list[0])
    with pytest.raises(BudgetError):
        run_job(copied_options["backend"], seed=2)
    assert len(ibm.jobs) == 1


def test_pickling_raises_for_a_real_device_but_not_for_a_fake_one(ibm):
    for backend in (DEVICE_NAME, open_backend(FREE_INSTANCE)):
        with pytest.raises(InputError, match="cannot be pickled"):
            pickle.dumps(Device(backend, budget=3))
    assert b"fake_manila" in pickle.dumps(Device("fake_manila"))


def test_fake_service_runs_entangling_circuits(ibm):
    backend = open_backend(FREE_INSTANCE)
    circuit = QuantumCircuit(3)
    circuit.h(0)
    circuit.cx(0, 1)
    circuit.measure_all()
    job = SamplerV2(backend).run([transpile(circuit, backend, seed_transpiler=0)], shots=1000)
    ibm.jobs[0].remaining_polls = 0
    counts = job.result()[0].data.meas.get_counts()
    assert [counts["000"], counts["011"]] == pytest.approx(
        [500 * (1 - fake_ibm_service.READOUT_ERROR) ** 3] * 2, abs=60
    )


def test_job_is_not_submitted_if_its_integer_cap_is_below_its_estimate(ibm):
    with pytest.raises(BudgetError):
        run_job(Device(DEVICE_NAME, budget=2.99))
    assert not ibm.jobs
    run_job(Device(DEVICE_NAME, budget=3))
    assert 2 < ibm.seconds < 2.99
