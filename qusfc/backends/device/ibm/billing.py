"""Keeps IBM's charges within the budget: chooses each job's cap, and records the charges that IBM reports."""

import math
import sys
import time
from contextlib import suppress
from functools import partial

from tqdm import tqdm

from qusfc.backends.device.budget import Budget
from qusfc.backends.device.ibm.calls import call_service
from qusfc.backends.device.ibm.remote import RemoteSampler, fetch_charge
from qusfc.backends.device.ibm.retries import BACKOFF_SECONDS, call_with_retries
from qusfc.backends.device.ibm.service_errors import ServiceError
from qusfc.backends.device.journal import CAP_FACTOR, Journal, JournalEntry, SessionLimit
from qusfc.errors import BudgetError, InputError

# The delays between requests for pending charges that block the next job: about ten minutes in total.
_SETTLEMENT_BACKOFF_SECONDS = BACKOFF_SECONDS[:9]


class Billing:
    """The charges for one sampler's jobs.

    Every submission has a cap, its `max_execution_time`, which is journalled first and counts against the budget
    until IBM reports the charge. So the charges and caps together never exceed the budget.

    Attributes:
        session: The sampler's Session, or None in job mode or a Batch.
    """

    def __init__(self, sampler: RemoteSampler, budget: Budget) -> None:
        self._sampler = sampler
        self._service = sampler.service
        self._budget = budget
        self._ledger = budget.ledger
        self.session = call_service(sampler.fetch_session_limit, self._service)
        # The Session's usage when it was last read.
        self._session_seconds = 0.0
        if self.session:
            self._session_seconds = call_service(sampler.fetch_session_seconds, self._service) or 0.0

    @property
    def _limit(self) -> float:
        return self._budget.limit or 0

    def wait_for_charges(self, digest: str, estimated_seconds: float, journal: Journal) -> None:
        """Settle jobs, and wait while the caps of unsettled ones keep the job `digest` from its preferred cap."""
        self._ledger.load_usage(journal)
        self.settle_charges()
        for delay in _SETTLEMENT_BACKOFF_SECONDS:
            if self.session or journal.find_entry(digest):
                return
            min_cap, preferred_cap = self._get_cap_range(digest, estimated_seconds, journal)
            uncommitted_seconds = self._limit - self._ledger.get_committed_seconds()
            reserved_seconds = self._ledger.get_reserved_seconds()
            if not reserved_seconds or not min_cap <= uncommitted_seconds < preferred_cap + reserved_seconds:
                return
            message = f"IBM: {reserved_seconds:g} s of the budget are reserved for unreported charges"
            tqdm.write(f"{message}. Checking again in {delay} s", file=sys.stderr)
            time.sleep(delay)
            self.settle_charges()
        self.settle_charges(release_unconfirmed=True)

    def choose_cap(self, digest: str, estimated_seconds: float, journal: Journal) -> int:
        """Return the next job's `max_execution_time`, in whole seconds, or raise if the budget cannot cover it."""
        reserved_seconds = self._ledger.get_reserved_seconds()
        if self.session:
            available_seconds = self._get_available_session_seconds(self.session)
        else:
            available_seconds = self._limit - self._ledger.get_committed_seconds() - reserved_seconds
        min_cap, preferred_cap = self._get_cap_range(digest, estimated_seconds, journal)
        if available_seconds < min_cap:
            used_seconds = self._limit - available_seconds - reserved_seconds
            reservation = f", and {reserved_seconds:g} reserved for unreported charges" if reserved_seconds else ""
            raise BudgetError(
                f"the next job needs {min_cap} QPU seconds, and would exceed budget={self._limit:g}: "
                f"{used_seconds:.1f} are spent{reservation}. "
                f"The paid jobs are saved in {journal.path}, and a higher budget resumes the run."
            )
        return min(preferred_cap, math.floor(available_seconds))

    def check_quota(self, seconds: float) -> None:
        """Raise if the instance has under `seconds` of quota. The client would only warn, and queue for weeks."""
        remaining_seconds = call_with_retries(self._sampler.fetch_remaining_quota, self._service)
        if remaining_seconds < seconds:
            raise ServiceError(
                f"the instance's quota has {remaining_seconds:.1f} s left, and the next job needs about {seconds:.1f} s"
            )

    def settle_closed_entry(self, entry: JournalEntry, journal: Journal) -> None:
        """Record the usage of a job that has just ended, and any other charge that IBM has reported."""
        self._settle_session(entry, journal)
        self._ledger.load_usage(journal)
        self.settle_charges()

    def settle_charges(self, *, release_unconfirmed: bool = False) -> None:
        """Record the charges that IBM has reported since the last call, for every run in the ledger.

        With `release_unconfirmed`, a submission that IBM never confirmed and does not list is settled at 0 s.
        """
        for journal in self._ledger.get_unsettled_journals():
            for entry in journal.find_unsettled_entries():
                with suppress(ServiceError):
                    self._settle_entry(entry, journal, release_unconfirmed)
            self._ledger.load_usage(journal)

    def _get_available_session_seconds(self, session: SessionLimit) -> float:
        """Return how long a job may run from now. IBM lets a running job finish after the Session's `max_time`."""
        other_seconds = self._ledger.get_committed_seconds(session.id) + self._ledger.get_reserved_seconds()
        if other_seconds + session.max_time > self._limit:
            raise BudgetError(
                f"the Session's max_time={session.max_time} s, with {other_seconds:.1f} s used or reserved before it, "
                f"exceeds budget={self._limit:g}: lower max_time or raise the budget"
            )
        session_seconds = call_with_retries(self._sampler.fetch_session_seconds, self._service) or 0
        return self._limit - other_seconds - session_seconds

    def _get_cap_range(self, digest: str, estimated_seconds: float, journal: Journal) -> tuple[int, int]:
        """Return the lowest cap under which the job is expected to finish, and the cap to send if the budget allows."""
        expected_seconds = max(estimated_seconds * journal.get_usage_ratio(), journal.get_exceeded_cap(digest) + 1)
        max_cap = self._sampler.max_cap
        if expected_seconds > max_cap:
            raise InputError(
                f"the next job needs about {expected_seconds:.1f} QPU seconds, and IBM would bill it and stop it at "
                f"max_execution_time={max_cap}: raise that option of the sampler"
            )
        preferred_cap = math.ceil(max(CAP_FACTOR * estimated_seconds, 2 * expected_seconds))
        return math.ceil(expected_seconds), min(preferred_cap, max_cap)

    def _settle_entry(self, entry: JournalEntry, journal: Journal, release_unconfirmed: bool) -> None:
        copies = call_service(partial(self._sampler.find_copies, entry), self._service)
        if not copies and not release_unconfirmed:
            return
        if copies and entry.job_id is None:
            # An unconfirmed submission did arrive. It is cancelled if the job has been resubmitted since.
            if journal.reopen_entry(entry, copies[0].job_id()):
                return
            call_service(copies[0].cancel, self._service)
        charges = [call_service(partial(fetch_charge, remote_job), self._service) for remote_job in copies]
        if None not in charges:
            journal.record_usage(entry, sum(filter(None, charges)))

    def _settle_session(self, entry: JournalEntry, journal: Journal) -> None:
        """Charge a job in this Session with the Session's time since the previous job, idle time included."""
        if self.session is None or journal.read_usage()[entry.tag].session != self.session:
            return
        with suppress(ServiceError):
            seconds = call_service(self._sampler.fetch_session_seconds, self._service)
            if seconds:
                journal.record_usage(entry, seconds - self._session_seconds)
                self._session_seconds = seconds
