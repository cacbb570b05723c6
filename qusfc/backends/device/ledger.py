"""The QPU seconds that one device has used, and the maximum that IBM can still bill for its jobs."""

from collections.abc import Iterator
from pathlib import Path

from qusfc.backends.device.journal import JobUsage, Journal


class Ledger:
    """The usage of every run on a device, which is what its budget limits.

    Attributes:
        unjournalled_seconds: Usage that no journal records: simulated jobs, and results loaded from a store.
    """

    def __init__(self) -> None:
        self.unjournalled_seconds = 0.0
        # By store and run, then by job tag, so that a resumed run counts once and a deleted store still counts.
        self._runs: dict[tuple[Path, str], dict[str, JobUsage]] = {}

    def load_usage(self, journal: Journal) -> None:
        """Read the current usage of a run's jobs."""
        self._runs.setdefault(journal.key, {}).update(journal.read_usage())

    def get_unsettled_journals(self) -> list[Journal]:
        """Return the journal of each run with a job whose charge IBM has not reported."""
        return [
            Journal(path, run_id)
            for (path, run_id), jobs in self._runs.items()
            if any(not job.is_settled for job in jobs.values()) and path.exists()
        ]

    def get_used_seconds(self) -> float:
        """Return the best estimate of the total: IBM's charges, and IBM's formula where it has reported none."""
        return self.unjournalled_seconds + sum(job.seconds for job in self._iterate_jobs())

    def get_run_seconds(self, journal: Journal) -> float:
        """Return one run's part of `get_used_seconds`."""
        return sum(job.seconds for job in self._runs.get(journal.key, {}).values())

    def get_committed_seconds(self, excluded_session: str | None = None) -> float:
        """Return the usage that no later report can reduce. A Session counts once, at its `max_time`."""
        charged_seconds = self.unjournalled_seconds
        max_times = {}
        for job in self._iterate_jobs():
            if job.session is None:
                charged_seconds += job.seconds if job.is_settled else 0
            elif job.session.id != excluded_session:
                max_times[job.session.id] = job.session.max_time
        return charged_seconds + sum(max_times.values())

    def get_reserved_seconds(self) -> float:
        """Return the sum of the caps of the unsettled jobs outside Sessions."""
        return sum(job.cap for job in self._iterate_jobs() if job.session is None and not job.is_settled)

    def _iterate_jobs(self) -> Iterator[JobUsage]:
        for jobs in self._runs.values():
            yield from jobs.values()
