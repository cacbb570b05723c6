"""Submits each job to a real device at most once, although any request may fail or be the process's last."""

import time
from collections import deque
from functools import partial

lazy from qiskit_ibm_runtime.api.exceptions import RequestsApiError

from qusfc.backends.device.compiler import JobCompiler
from qusfc.backends.device.ibm import calls
from qusfc.backends.device.ibm.billing import Billing
from qusfc.backends.device.ibm.polling import collect_result
from qusfc.backends.device.ibm.remote import RemoteSampler
from qusfc.backends.device.ibm.retries import BACKOFF_SECONDS, call_with_retries, wait_for_retry
from qusfc.backends.device.ibm.service_errors import ServiceError, ServiceTimeoutError
from qusfc.backends.device.jobs import Counts, Job
from qusfc.backends.device.journal import Journal, JournalEntry
from qusfc.errors import BackendError, InputError
from qusfc.tables.plurals import format_quantity

_MAX_SUBMISSIONS_PER_MINUTE = 5


class Dispatcher:
    """Submits jobs through a sampler. A job is resubmitted only if its previous submission has failed."""

    def __init__(self, sampler: RemoteSampler, billing: Billing) -> None:
        self._sampler = sampler
        self._billing = billing
        self._compiler = JobCompiler(sampler.backend)
        self._submission_times: deque[float] = deque(maxlen=_MAX_SUBMISSIONS_PER_MINUTE)

    def run_job(self, job: Job, estimated_seconds: float, journal: Journal) -> list[Counts]:
        """Return the counts of `job`: from the journal, from an earlier submission, or from a new one."""
        try:
            return self._obtain_counts(job, estimated_seconds, journal)
        except ServiceError as error:
            hint = f"The paid jobs are saved in {journal.path}, and the same command resumes the run"
            raise BackendError(f"{str(error).rstrip('.')}. {hint}") from None

    def _obtain_counts(self, job: Job, estimated_seconds: float, journal: Journal) -> list[Counts]:
        digest = job.compute_digest()
        journal.record_request(digest, job.shots)
        has_failed = False
        while True:
            entry = journal.find_entry(digest)
            if entry and entry.state == "done":
                return journal.read_counts(entry)
            if entry:
                entry = self._recover_entry(entry, journal)
            if entry is None:
                entry = self._submit_job(job, digest, estimated_seconds, journal)
            outcome = collect_result(job, entry, journal, self._sampler)
            self._billing.settle_closed_entry(entry, journal)
            if outcome.status == "DONE":
                continue
            # A hardware error is free and usually transient, so it is retried once. A cancellation is deliberate, and
            # a job that exceeded its cap has been billed.
            if outcome.status == "CANCELLED":
                raise ServiceError(f"job {entry.job_id} was cancelled: {outcome.error_message}")
            if outcome.is_timed_out or has_failed:
                raise ServiceError(f"job {entry.job_id} failed: {outcome.error_message}")
            has_failed = True

    def _recover_entry(self, entry: JournalEntry, journal: Journal) -> JournalEntry | None:
        """Find the job of an open entry. If IBM lists none, close the entry, whose cap stays reserved."""
        if entry.instance != self._sampler.instance:
            raise InputError(f"this run has an open job on another instance: resume with instance={entry.instance!r}")
        try:
            copies = call_with_retries(partial(self._sampler.find_copies, entry), self._sampler.service)
        except ServiceError as error:
            if error.status != 404 or entry.job_id is None:
                raise
            journal.close_entry(entry, None)
            raise ServiceError(f"IBM no longer has job {entry.job_id}, so it must be resubmitted") from None
        if not copies:
            journal.close_entry(entry, None)
            return None
        return journal.record_job_id(entry, entry.job_id or copies[0].job_id())

    def _submit_job(self, job: Job, digest: str, estimated_seconds: float, journal: Journal) -> JournalEntry:
        """Submit under a tag that is journalled first. A failed submission may have arrived, so it is searched for."""
        _check_no_abandoned_jobs(journal)
        pubs = self._compiler.compile_job(job)
        delays = iter(BACKOFF_SECONDS)
        while True:
            self._wait_for_rate_limit()
            self._billing.wait_for_charges(digest, estimated_seconds, journal)
            reopened_entry = journal.find_entry(digest)
            if reopened_entry:
                return reopened_entry
            cap = self._billing.choose_cap(digest, estimated_seconds, journal)
            self._billing.check_quota(estimated_seconds * journal.get_usage_ratio())
            entry = journal.open_entry(digest, self._sampler.instance, estimated_seconds, cap, self._billing.session)
            self._submission_times.append(time.monotonic())
            submit = partial(self._sampler.submit_job, pubs, job.shots, entry.tag, cap)
            try:
                job_id = calls.call_service(submit, self._sampler.service, calls.SUBMISSION_TIMEOUT_SECONDS)
            except ServiceTimeoutError:
                raise  # it may still arrive, so this process does not resubmit it
            except ServiceError as error:
                is_rejected = _is_rejection(error)
                if is_rejected:
                    # It costs nothing, and does not tie the run to this instance.
                    journal.close_entry(entry, None)
                    journal.record_usage(entry, 0)
                wait_for_retry(error, next(delays, None))
            else:
                return journal.record_job_id(entry, job_id)
            recovered_entry = None if is_rejected else self._recover_entry(entry, journal)
            if recovered_entry:
                return recovered_entry

    def _wait_for_rate_limit(self) -> None:
        if len(self._submission_times) == _MAX_SUBMISSIONS_PER_MINUTE:
            time.sleep(max(0, self._submission_times[0] + 60 - time.monotonic()))


def _is_rejection(error: ServiceError) -> bool:
    """Return whether a failed submission certainly created no job."""
    # The client wraps an error of the POST itself, so this type comes from one of its earlier requests.
    if issubclass(error.error_type, RequestsApiError):
        return True
    if error.status is not None:
        return error.status < 500 and error.status != 408
    # These come from reading an incomplete response. Other permanent errors come from preparing the request.
    return not error.is_transient and not issubclass(error.error_type, KeyError | TypeError)


def _check_no_abandoned_jobs(journal: Journal) -> None:
    """Raise if a new submission would abandon paid jobs of the same run."""
    job_count = journal.count_unrequested_jobs()
    if job_count:
        jobs = format_quantity(job_count, "paid job")
        raise InputError(
            f"the store {journal.path} holds {jobs} of this run that it no longer requests: the run now builds "
            "other circuits, as it can after an upgrade or a changed default. Nothing was submitted, and "
            "qusfc.journalled_jobs reads the stored counts. To resume, use the version and settings that began the "
            "run. To start again and pay for new jobs, use another seed or another store"
        )
