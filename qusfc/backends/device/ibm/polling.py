"""Waits for a submitted job to end, resolves its duplicates, and journals its result."""

import sys
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tqdm import tqdm
lazy from qiskit_ibm_runtime import QiskitRuntimeService, RuntimeJobV2

from qusfc.backends.device.ibm.calls import call_service, redact_credentials
from qusfc.backends.device.ibm.remote import RemoteSampler, fetch_counts
from qusfc.backends.device.ibm.retries import call_with_retries
from qusfc.backends.device.ibm.service_errors import ServiceError
from qusfc.backends.device.jobs import Job
from qusfc.backends.device.journal import Journal, JournalEntry

_INITIAL_POLL_SECONDS = 0.5
_MAX_POLL_SECONDS = 20.0
_POLL_GROWTH_FACTOR = 1.2
_FINAL_STATUSES = ("DONE", "ERROR", "CANCELLED")
# Of a job's copies, the one of lowest rank is kept. Any other status means that the copy is queued.
_STATUS_RANKS = {"DONE": 0, "RUNNING": 1, "ERROR": 3, "CANCELLED": 3}
_QUEUED_RANK = 2
_TIMEOUT_MESSAGE = "ran longer than maximum execution time"


class JobOutcome(NamedTuple):
    """The final status of a submission and, unless it is ``"DONE"``, IBM's error message."""

    status: str
    error_message: str = ""

    @property
    def is_timed_out(self) -> bool:
        return _TIMEOUT_MESSAGE in self.error_message


def collect_result(job: Job, entry: JournalEntry, journal: Journal, sampler: RemoteSampler) -> JobOutcome:
    """Wait for the submission `entry` of `job` to end, and close it in `journal` with its counts or as failed."""
    service = sampler.service
    # Earlier versions let the client repeat a submission, and a proxy may do so.
    copies = call_with_retries(partial(sampler.find_copies, entry), service)
    if len(copies) > 1:
        copies.sort(key=partial(_fetch_status_rank, service=service))
        journal.record_job_id(entry, copies[0].job_id())
    remote_job, *duplicates = copies
    for duplicate in duplicates:
        with suppress(ServiceError):  # a duplicate that has ended cannot be cancelled, and is charged
            call_service(duplicate.cancel, service)

    status = _wait_for_final_status(remote_job, service)
    if status != "DONE":
        finished_jobs = [duplicate for duplicate in duplicates if _wait_for_final_status(duplicate, service) == "DONE"]
        if finished_jobs:
            remote_job = finished_jobs[0]
            status = "DONE"
            journal.record_job_id(entry, remote_job.job_id())

    if status == "DONE":
        counts = call_with_retries(partial(fetch_counts, remote_job, job), service)
        outcome = JobOutcome(status)
    else:
        counts = None
        outcome = JobOutcome(status, _fetch_error_message(remote_job.job_id(), service))
    journal.close_entry(entry, counts, len(copies), timed_out=outcome.is_timed_out)
    return outcome


def _fetch_status_rank(remote_job: RuntimeJobV2, service: QiskitRuntimeService) -> int:
    return _STATUS_RANKS.get(call_with_retries(remote_job.status, service), _QUEUED_RANK)


def _fetch_error_message(job_id: str, service: QiskitRuntimeService) -> str:
    # The job is fetched again: after an interrupted poll, the client's object keeps its status but has no message.
    message = call_with_retries(lambda: service.job(job_id).error_message(), service)
    return redact_credentials(message or "IBM reported no reason", service)


def _wait_for_final_status(remote_job: RuntimeJobV2, service: QiskitRuntimeService) -> str:
    previous_status = None
    interval = _INITIAL_POLL_SECONDS
    while True:
        status = call_with_retries(remote_job.status, service)
        if status != previous_status:
            tqdm.write(f"job {remote_job.job_id()}: {status}", file=sys.stderr)
        if status in _FINAL_STATUSES:
            return status
        previous_status = status
        interval = min(_POLL_GROWTH_FACTOR * interval, _MAX_POLL_SECONDS)
        time.sleep(interval)
