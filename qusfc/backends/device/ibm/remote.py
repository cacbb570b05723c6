"""Requests to IBM for one sampler's jobs. Each method makes one attempt: call it through `call_service`."""

import copy
from collections.abc import Mapping
from typing import Any

lazy from qiskit_ibm_runtime import Batch, RuntimeJobV2, SamplerV2

from qusfc.backends.device.compiler import CompiledPub
from qusfc.backends.device.ibm import account
from qusfc.backends.device.ibm.service_errors import ServiceError
from qusfc.backends.device.introspection import get_max_execution_time
from qusfc.backends.device.jobs import Counts, Job
from qusfc.backends.device.journal import JournalEntry, SessionLimit

# IBM's own limits for a job, and for a Session with no `max_time`.
_MAX_JOB_SECONDS = 3 * 3600
_DEFAULT_SESSION_SECONDS = 8 * 3600


class RemoteSampler:
    """A sampler whose jobs go to one instance, once for each call of `submit_job`.

    Attributes:
        max_cap: The highest `max_execution_time` that IBM and the sampler's options allow.
    """

    def __init__(self, sampler: SamplerV2, instance: str) -> None:
        self.backend = sampler.backend()
        self.service = self.backend.service
        self.instance = instance
        self._sampler = sampler
        # Given a bare backend, the client looks its name up again on the service's default instance, which may be
        # a paid one. A Batch that was never created passes the backend itself, and its jobs run in job mode.
        self._mode = sampler.mode or Batch(self.backend, create_new=False)
        account.disable_submission_retries(self.backend)

    @property
    def max_cap(self) -> int:
        return min(get_max_execution_time(self._sampler) or _MAX_JOB_SECONDS, _MAX_JOB_SECONDS)

    def submit_job(self, pubs: list[CompiledPub], shots: int, tag: str, cap: int) -> str:
        """Submit a job with ``max_execution_time=cap``, and return its id."""
        options = copy.deepcopy(self._sampler.options)
        options.environment.job_tags = [*(options.environment.job_tags or []), tag]
        options.max_execution_time = cap
        sampler = type(self._sampler)(mode=self._mode, options=options)
        return sampler.run(pubs, shots=shots).job_id()

    def search_jobs(self, entry: JournalEntry) -> list[RuntimeJobV2]:
        """Return the jobs with an entry's tag, oldest first."""
        return self.service.jobs(job_tags=[entry.tag], instance=entry.instance, limit=None, descending=False)

    def find_copies(self, entry: JournalEntry) -> list[RuntimeJobV2]:
        """Return the jobs with an entry's tag or id. A new job may be missing from the search."""
        copies = self.search_jobs(entry)
        if entry.job_id and all(remote_job.job_id() != entry.job_id for remote_job in copies):
            copies.append(self.service.job(entry.job_id))
        return copies

    def fetch_remaining_quota(self) -> float:
        """Return the seconds until the instance's limit. An allocation only sets its priority in the queue."""
        if self.service.active_instance() != self.instance:
            # Usage is that of the active instance, and a search is the public way to change which that is.
            self.service.jobs(limit=1, instance=self.instance)
        usage = self.service.usage()
        if usage.get("usage_limit_reached"):
            return 0
        return usage["usage_remaining_seconds"] if usage.get("usage_limit_seconds") else float("inf")

    def fetch_session_limit(self) -> SessionLimit | None:
        """Return the limit of the sampler's Session, or None in job mode or a Batch."""
        if isinstance(self._mode, Batch):
            return None
        max_time = (self._mode.details() or {}).get("max_time") or _DEFAULT_SESSION_SECONDS
        return SessionLimit(self._mode.session_id, max_time)

    def fetch_session_seconds(self) -> float | None:
        """Return the wall-clock seconds billed for the sampler's Session so far, if IBM reports them."""
        details = self._mode.details() or {}
        return details.get("usage_time") or _read_metric_seconds(details.get("usage") or {})


def fetch_charge(remote_job: RuntimeJobV2) -> float | None:
    """Return a job's final charge in QPU seconds, or None if it is pending or not reported in seconds."""
    usage = remote_job.metrics().get("usage") or {}
    if usage.get("status", "pending") == "pending":
        return None
    seconds = usage.get("qpu_charge_time_seconds")
    return _read_metric_seconds(usage) if seconds is None else seconds


def _read_metric_seconds(usage: Mapping[str, Any]) -> float | None:
    """Return the seconds behind a usage in resource units: the unit of a QPU's billing metric is the second."""
    if usage.get("value") == 0:
        return 0
    values = [(detail.get("metric") or {}).get("value") for detail in usage.get("details") or ()]
    if not values or None in values:
        return None
    return sum(filter(None, values))


def fetch_counts(remote_job: RuntimeJobV2, job: Job) -> list[Counts]:
    """Download a finished job's counts."""
    result = remote_job.result()
    if result is None or len(result) != len(job.pubs):
        raise ServiceError(f"the result of job {remote_job.job_id()} is empty or incomplete", is_transient=True)
    return [pub.extract_counts(pub_result.data) for pub, pub_result in zip(job.pubs, result, strict=True)]
