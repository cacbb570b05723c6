"""An in-process fake of IBM's service, under IBM's real client.

The client's HTTP transport is replaced, so its account handling, Sampler, encoders, job classes and exceptions all
run, and no socket is opened. Only authentication and the list of instances are replaced at a higher level. The
responses follow what the client's source expects: none was recorded from IBM.

A test module takes the `ibm` fixture with ``ibm = fake_ibm_service.ibm``, and runs on `DEVICE_NAME`: a line of five
qubits that accepts any circuit in its native gates.
"""

import json
import math
import os
import re
import threading
import zlib
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
import requests
from ibm_cloud_sdk_core import IAMTokenManager
from ibm_quantum_schemas.executor.version_2_0 import models
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime.accounts import Account, InvalidAccountError, management
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

from qusfc.backends.device.ibm import billing, dispatch, polling, retries

DEVICE_NAME = "ibm_double"
API_KEY = "made-up-key-0123456789"
FREE_INSTANCE = "crn:v1:bluemix:public:quantum-computing:us-east:a/made-up:free::"
PAID_INSTANCE = "crn:v1:bluemix:public:quantum-computing:us-east:a/made-up:paid::"
READOUT_ERROR = 0.02

# The name of each request, by its method and path.
_ENDPOINTS = {
    "GET /backends": "list",
    r"GET /backends/\w+/configuration": "configuration",
    r"GET /backends/\w+/properties": "properties",
    r"GET /backends/\w+/status": "status",
    "GET /instances/usage": "quota",
    "POST /jobs": "submit",
    "GET /jobs": "search",
    r"GET /jobs/([\w-]+)": "poll",
    r"GET /jobs/([\w-]+)/results": "download",
    r"GET /jobs/([\w-]+)/metrics": "metrics",
    r"POST /jobs/([\w-]+)/cancel": "cancel",
    r"(?:POST|PATCH) /sessions.*": "session",
    r"GET /sessions/.*": "session_details",
}
# For each outcome of a job, its final state and the fraction of its cost that is charged.
_OUTCOMES = {
    "done": ({"status": "Completed"}, 1),
    "failed": ({"status": "Failed", "reason": f"hardware error, for {API_KEY}", "reason_code": 9999}, 0),
    "cancelled": ({"status": "Cancelled"}, 0),
    "timed out": ({"status": "Cancelled", "reason": "RAN TOO LONG", "reason_code": 1305}, 1),
}


class ProcessKilled(BaseException):
    """Simulates the termination of the process: no ``except Exception`` handler catches it."""


class HttpError(Exception):
    """Ends a request with the arguments as its status and body."""


@dataclass
class FakeJob:
    """A job that the service received. It ends with `outcome` after `remaining_polls` more polls."""

    id: str
    instance: str
    request: dict = field(repr=False)
    content_hash: int  # equal for jobs with equal circuits, bindings and shots
    result: str = field(repr=False)
    cost: float
    outcome: str
    remaining_polls: int
    created: float = 0.0  # by the service's clock

    @property
    def state(self):
        if not self.remaining_polls:
            return _OUTCOMES[self.outcome][0]
        return {"status": "Queued" if self.remaining_polls > 1 else "Running"}

    @property
    def seconds(self):
        return self.cost * _OUTCOMES[self.outcome][1]


@dataclass
class InjectedFault:
    """A fault for the next `times` requests to `endpoint`, after `skip` successful ones."""

    endpoint: str | None
    fault: int | str | type[BaseException]
    skip: int
    times: int
    takes_effect: bool


@dataclass
class DedicatedSession:
    """A Session, which is billed by the clock from its first job until it closes or reaches `max_time`."""

    max_time: int
    started: float | None = None
    closed: float = math.inf

    def get_billed_seconds(self, now):
        return 0 if self.started is None else min(min(now, self.closed) - self.started, self.max_time)


class FakeClock:
    """Replaces the `time` module, so that sleeping takes no real time."""

    def __init__(self):
        self.sleeps = []

    def sleep(self, seconds):
        self.sleeps.append(seconds)

    def monotonic(self):
        return sum(self.sleeps)


class FakeIbmService:
    """The service's state, which a test may set and read.

    Attributes:
        jobs: Every job that the service received.
        request_log: The endpoint name of every request so far: see `_ENDPOINTS`.
        job_outcomes: The outcomes of the next jobs: see `_OUTCOMES`. Later jobs are "done".
        device_instances: The instances that list the device.
        quota: The seconds that the free instance may use.
        cost_factor: What jobs cost, as a multiple of IBM's formula.
        pending_report_count: How many times a job's usage is reported as pending.
        usage_format: "seconds", "metrics" (resource units, with each metric's seconds) or "resource_units" alone.
        bills_whole_seconds: Whether each job's cost is rounded up.
        queue_polls: How many polls a new job takes to end. With 0 it cannot be cancelled.
        search_delay: The seconds until a search finds a new job.
        allocation: The paid instance's soft allocation in seconds, or None.
        sign_in_errors: The exceptions behind the next failures to list the account's instances.
        sessions: Each `DedicatedSession`, by id.
        on_request: Called with each request's endpoint name, before the request is handled.
    """

    def __init__(self, monkeypatch, directory):
        self.instances = [
            {"crn": PAID_INSTANCE, "name": "paid", "plan": "pay-as-you-go", "pricing_type": "paygo", "tags": []},
            {"crn": FREE_INSTANCE, "name": "free", "plan": "open", "pricing_type": "free", "tags": []},
        ]
        self.configuration = _load_snapshot(FakeManilaV2.conf_filename)
        self.properties = _load_snapshot(FakeManilaV2.props_filename)
        self.device_instances = {FREE_INSTANCE, PAID_INSTANCE}
        self.clock = FakeClock()
        self.account_file = directory / "account.json"
        self.stalled = threading.Event()
        self._closed = threading.Event()
        self._stalled_threads = []
        self.reset()
        self.save_account()
        for name in [name for name in os.environ if name.startswith(("QISKIT_IBM_", "QISKIT_FUNCTIONS_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("USAGE_DATA_OPT_OUT", "True")  # or the client walks the stack for each request
        monkeypatch.setenv("NETRC", str(directory / "netrc"))
        monkeypatch.setattr(requests.sessions, "get_environ_proxies", lambda *_, **options: {})
        monkeypatch.setattr(management, "_DEFAULT_ACCOUNT_CONFIG_JSON_FILE", str(self.account_file))
        monkeypatch.setattr(Account, "list_instances", lambda _: self._list_instances())
        monkeypatch.setattr(IAMTokenManager, "get_token", lambda manager: manager.apikey)
        monkeypatch.setattr(
            requests.Session, "send", lambda session, request, **_: self._handle_request(session, request)
        )
        for module in (billing, dispatch, polling, retries):
            monkeypatch.setattr(module, "time", self.clock)

    def reset(self):
        """Clear all jobs and faults, and restore the default behaviour."""
        self.jobs = []
        self.request_log = []
        self.job_outcomes = []
        self._faults = []
        self._metrics_request_counts = Counter()
        self.quota = 600
        self.cost_factor = 1
        self.pending_report_count = 0
        self.on_request = lambda endpoint: None
        self.usage_format = "seconds"
        self.bills_whole_seconds = False
        self.queue_polls = 4
        self.search_delay = 0
        self.allocation = None
        self.sign_in_errors = []
        self.sessions = {}
        self._session_count = 0
        self.clock.sleeps.clear()

    def close(self):
        """Release the stalled requests, while the transport is still replaced."""
        self._closed.set()
        for thread in self._stalled_threads:
            thread.join()

    def save_account(self, **settings):
        account = {"channel": "ibm_quantum_platform", "token": API_KEY, "is_default_account": True}
        self.account_file.write_text(json.dumps({"default": account | settings}))

    def inject_fault(self, endpoint, fault, *, skip=0, times=1, takes_effect=False):
        """Make `times` requests to `endpoint` (None for any) fail, after `skip` successful ones.

        `fault` is an HTTP status, an exception type, "lost", "stalled", "empty", "duplicated" for a request that takes
        effect twice, or "repeated" for one that takes effect and gets a 504, which the client resends if its retry
        policy allows. With `takes_effect`, the service handles the request and only its response fails.
        """
        self._faults.append(InjectedFault(endpoint, fault, skip, times, takes_effect))

    def clear_faults(self):
        self._faults.clear()

    @property
    def seconds(self):
        """The total charge once all jobs have ended. A Session's time is billed in place of its jobs'."""
        job_seconds = sum(job.seconds for job in self.jobs if job.request.get("session_id") not in self.sessions)
        now = self.clock.monotonic()
        return job_seconds + sum(session.get_billed_seconds(now) for session in self.sessions.values())

    @property
    def completed_job_hashes(self):
        """The content hash of each job that has completed or will complete."""
        return [job.content_hash for job in self.jobs if job.outcome == "done"]

    def _list_instances(self):
        if self.sign_in_errors:
            message = "Unable to retrieve instances. Please check that you are using a valid API token."
            raise InvalidAccountError(message) from self.sign_in_errors.pop(0)
        return self.instances

    def _handle_request(self, http_session, request):
        endpoint, match = _match_endpoint(request)
        self.on_request(endpoint)
        self.request_log.append(endpoint)
        fault, takes_effect = self._take_next_fault(endpoint)
        if fault == "repeated":
            # The transport is replaced above the adapter, so its retry policy is applied here.
            is_retried = http_session.get_adapter(request.url).max_retries.is_retry(request.method, 504)
            fault = "duplicated" if is_retried else 504
            takes_effect = True
        effect_count = 2 if fault == "duplicated" else int(takes_effect)
        status = 200
        body = ""
        try:
            for _ in range(effect_count):
                body = self._call_handler(endpoint, match, request)
            self._raise_fault(fault)
        except HttpError as error:
            status, body = error.args
        return _build_response(request, status, body)

    def _call_handler(self, endpoint, match, request):
        """Call the endpoint's handler with the instance, and with the job, JSON body or query of the request."""
        url = urlsplit(request.url)
        instance = request.headers["Service-CRN"]
        argument = self._get_job(match[1], instance) if match.groups() else json.loads(request.body or "null")
        if endpoint.startswith("session"):
            argument = (argument or {}) | {"id": url.path.rpartition("/")[2]}
        return getattr(self, f"_handle_{endpoint}")(instance, argument or parse_qs(url.query))

    def _take_next_fault(self, endpoint):
        """Return the fault of this request or None, and whether the request takes effect."""
        for injected in self._faults:
            if injected.endpoint in (None, endpoint):
                injected.skip -= 1
                if -injected.times <= injected.skip < 0:
                    return injected.fault, injected.takes_effect
        return None, True

    def _raise_fault(self, fault):
        # Every error contains the API key, which is the worst case for a server or a proxy.
        if isinstance(fault, int):
            raise HttpError(fault, f"request rejected for {API_KEY}")
        if fault == "empty":
            raise HttpError(200, "")
        if fault == "lost":
            raise requests.ConnectionError(f"connection reset while sending {API_KEY}")
        if fault == "stalled":
            self._stalled_threads.append(threading.current_thread())
            self.stalled.set()
            self._closed.wait()
            raise ProcessKilled
        if isinstance(fault, type):
            raise fault

    def _get_job(self, job_id, instance):
        for job in self.jobs:
            if job.id == job_id and job.instance == instance:
                return job
        raise HttpError(404, "no such job")

    def _handle_list(self, instance, _):
        if instance not in self.device_instances:
            return {"devices": []}
        return {"devices": [{"name": DEVICE_NAME, "status": {"name": "online"}}]}

    def _handle_configuration(self, *_):
        return self.configuration

    def _handle_properties(self, *_):
        return self.properties

    def _handle_status(self, *_):
        return {"state": True, "status": "active", "length_queue": 3}

    def _handle_quota(self, instance, _):
        used_seconds = sum(job.seconds for job in self.jobs if job.instance == instance)
        limit = {"usage_limit_seconds": self.quota, "usage_limit_reached": used_seconds >= self.quota}
        allocation = {} if self.allocation is None else {"usage_allocation_seconds": self.allocation}
        return {"usage_consumed_seconds": used_seconds} | (limit if instance == FREE_INSTANCE else allocation)

    def _handle_session(self, instance, request):
        if request.get("mode") == "dedicated" and instance == FREE_INSTANCE:
            raise HttpError(400, {"errors": [{"code": 1352, "message": "no sessions on the open plan"}]})
        if "mode" not in request:  # a request to close it
            if request["id"] in self.sessions:
                self.sessions[request["id"]].closed = self.clock.monotonic()
            return {}
        self._session_count += 1
        session_id = f"session-{self._session_count}"
        if request["mode"] == "dedicated":
            self.sessions[session_id] = DedicatedSession(request.get("max_ttl", 8 * 3600))
        return {"id": session_id}

    def _handle_session_details(self, _, request):
        session = self.sessions[request["id"]]
        seconds = session.get_billed_seconds(self.clock.monotonic())
        return {"id": request["id"], "mode": "dedicated", "max_ttl": session.max_time, "elapsed_time": seconds}

    def _handle_submit(self, instance, request):
        now = self.clock.monotonic()
        session = self.sessions.get(request.get("session_id"))
        if session and session.get_billed_seconds(now) >= session.max_time:
            raise HttpError(400, {"errors": [{"code": 1217, "message": "the session has been closed"}]})
        if session and session.started is None:
            session.started = now
        content_hash, execution_count, result = _execute_job(request["params"])
        cost = self.cost_factor * (2 + 0.00035 * execution_count)
        outcome = self.job_outcomes.pop(0) if self.job_outcomes else "done"
        if self.bills_whole_seconds:
            cost = math.ceil(cost)
        if cost > request.get("cost", cost):  # "cost" is the job's max_execution_time
            cost = request["cost"]
            outcome = "timed out"
        job_id = f"job-{len(self.jobs)}"
        self.jobs.append(FakeJob(job_id, instance, request, content_hash, result, cost, outcome, self.queue_polls, now))
        return {"id": job_id, "backend": DEVICE_NAME}

    def _handle_search(self, instance, query):
        tags = set(query.get("tags", ()))
        jobs = [job for job in self.jobs if job.instance == instance and tags <= set(job.request.get("tags", ()))]
        if self.search_delay:
            jobs = [job for job in jobs if job.created + self.search_delay <= self.clock.monotonic()]
        jobs = jobs if query.get("sort") == ["ASC"] else jobs[::-1]
        return {"jobs": [_serialize_job(job) for job in jobs], "count": len(jobs)}

    def _handle_poll(self, _, job):
        job.remaining_polls = max(0, job.remaining_polls - 1)
        return _serialize_job(job)

    def _handle_download(self, _, job):
        return job.result if job.state["status"] == "Completed" else ""

    def _handle_metrics(self, _, job):
        self._metrics_request_counts[job.id] += 1
        is_pending = job.remaining_polls or self._metrics_request_counts[job.id] <= self.pending_report_count
        status = "pending" if is_pending else "complete"
        seconds = 0 if is_pending else job.seconds
        units = {"value": seconds / 60, "unit": "resource_units"}
        formats = {
            "seconds": {"qpu_charge_time_seconds": seconds},
            "metrics": units | {"details": [units | {"metric": {"id": "qpu", "value": seconds}}]},
            "resource_units": units,
        }
        return {"usage": {"status": status} | formats[self.usage_format]}

    def _handle_cancel(self, _, job):
        if not job.remaining_polls:
            raise HttpError(409, "the job has ended")
        job.outcome = "cancelled"
        job.remaining_polls = 0
        return ""


@pytest.fixture
def ibm(monkeypatch, tmp_path):
    """The fake service, with a saved account. The test runs in an empty directory, which holds the default store."""
    working_directory = tmp_path / "run"
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    service = FakeIbmService(monkeypatch, tmp_path)
    yield service
    service.close()


def _serialize_job(job):
    return {"id": job.id, "backend": DEVICE_NAME, "program": {"id": "executor"}, "state": job.state}


def _load_snapshot(filename):
    return json.loads(Path(FakeManilaV2.dirname, filename).read_text()) | {"backend_name": DEVICE_NAME}


def _match_endpoint(request):
    """Return the endpoint name of `request`, and the match of its pattern."""
    request_line = f"{request.method} {urlsplit(request.url).path.removeprefix('/api/v1')}"
    for pattern, endpoint in _ENDPOINTS.items():
        match = re.fullmatch(pattern, request_line)
        if match:
            return endpoint, match
    raise ValueError(f"the fake service has no endpoint for {request_line!r}")


def _build_response(request, status, body):
    response = requests.Response()
    response.status_code = status
    response.reason = HTTPStatus(status).phrase
    response.url = request.url
    response.request = request
    response.encoding = "utf-8"
    response._content = (body if isinstance(body, str) else json.dumps(body)).encode()
    return response


def _execute_job(parameters):
    """Return a job's content hash, its execution count and its result as JSON."""
    program = parameters["quantum_program"]
    untagged_parameters = parameters | {"quantum_program": program | {"passthrough_data": None}}
    content_hash, execution_count, data = _simulate_program(json.dumps(untagged_parameters))
    echoed_fields = {name: program[name] for name in ("passthrough_data", "semantic_role")}
    result = {"schema_version": "v2.0", "data": data, "metadata": {"chunk_timing": []}} | echoed_fields
    return content_hash, execution_count, json.dumps(result)


_RESULTS_BY_HASH = {}


def _simulate_program(program_json):
    """Simulate ideal gates with `READOUT_ERROR`. Equal jobs give equal counts, so that runs can be compared."""
    converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"]
    program, _ = converter.decoder(converter.model.model_validate_json(program_json))
    content_hash = program.shots
    execution_count = 0
    for item in program.items:
        circuit = item.circuit
        gates = [(gate.name, [circuit.find_bit(qubit).index for qubit in gate.qubits]) for gate in circuit.data]
        for name, qubits in gates:
            assert name == "barrier" or _get_target().instruction_supported(name, tuple(qubits)), (name, qubits)
        content_hash = zlib.crc32(repr(gates).encode() + item.circuit_arguments.tobytes(), content_hash)
        execution_count += program.shots * item.size()
    if content_hash not in _RESULTS_BY_HASH:
        rng = np.random.default_rng(content_hash)
        _RESULTS_BY_HASH[content_hash] = [_sample_item(item, program.shots, rng) for item in program.items]
    return content_hash, execution_count, _RESULTS_BY_HASH[content_hash]


def _sample_item(item, shots, rng):
    sampler = SamplerV2(seed=int(rng.integers(2**31)), options={"backend_options": {"max_parallel_threads": 1}})
    (pub_result,) = sampler.run([(item.circuit, item.circuit_arguments)], shots=shots).result()
    results = {}
    for name, register in pub_result.data.items():
        bits = register.to_bool_array(order="little")
        noisy_bits = bits ^ (rng.random(bits.shape) < READOUT_ERROR)
        results[name] = models.CompressedTensorModel.from_numpy(noisy_bits).model_dump(mode="json")
    return {"results": results, "metadata": {}}


@cache
def _get_target():
    return FakeManilaV2().target
