"""The record of every job sent to a real device, kept in the store so that nothing is paid for twice."""

import io
import math
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qusfc.backends.device.calibration import Calibration
from qusfc.backends.device.jobs import Counts
from qusfc.errors import InputError, require_extra
from qusfc.storage.database import FORMAT, add_checksum, open_transaction, translate_decode_errors, verify_checksum
from qusfc.storage.paths import FilePath

DEFAULT_STORE = Path("qusfc-jobs.sqlite")
# A job's `max_execution_time`, as a multiple of its estimate. A job that reaches it is billed and returns nothing.
CAP_FACTOR = 5


class JournalEntry(NamedTuple):
    """One submission of a job. It is `open` from just before it is submitted until it is `done` or has `failed`.

    A failed entry with no `job_id` is a submission that IBM rejected or never confirmed.
    """

    tag: str
    instance: str
    job_id: str | None
    state: str


class SessionLimit(NamedTuple):
    """An IBM Session, which is billed by wall-clock time, and its `max_time` in seconds."""

    id: str
    max_time: int


class JobUsage(NamedTuple):
    """The cost of one submission. `seconds` is IBM's charge if `is_settled`, and otherwise an estimate."""

    seconds: float
    is_settled: bool
    cap: float
    session: SessionLimit | None


class Journal:
    """The jobs of one run. Each change is on disk before the call returns."""

    def __init__(self, path: Path, run_id: str) -> None:
        self.path = path
        self.run_id = run_id
        self.key = (path.resolve(), run_id)
        # The digests of the jobs that the run has requested, and the shots of the first of them.
        self.requested_digests: set[str] = set()
        self._initial_shots: int | None = None

    def _execute_statement(self, statement: str, *values: object) -> None:
        with open_transaction(self.path, write=True) as connection:
            connection.execute(statement, values)

    def _fetch_row(self, query: str, *values: object) -> Any:
        with open_transaction(self.path) as connection:
            return connection.execute(query, values).fetchone()

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Prevent a second process from submitting the same jobs. The lock is released if its process exits."""
        with require_extra("ibm"):
            from filelock import FileLock, Timeout

        lock_path = f"{self.path.resolve()}.lock"
        try:
            # An unrelated file may have this name, and by default the lock deletes its file on some platforms.
            lock = FileLock(lock_path, preserve_lock_file=True).acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"another process is submitting jobs from the store {self.path}: wait for it to exit"
            ) from None
        except OSError as error:
            raise InputError(f"cannot lock the store {self.path} with the file {lock_path}: {error}") from None
        with lock:
            yield

    def pin_calibration(self, calibration: Calibration) -> Calibration:
        """Store `calibration` for a new run, and return the run's. A resumed run must pack its jobs as before."""
        statement = "INSERT OR IGNORE INTO device_runs (run, calibration, format) VALUES (?, ?, ?)"
        self._execute_statement(statement, self.run_id, add_checksum(calibration.to_json().encode()), FORMAT)
        (record,) = self._fetch_row("SELECT calibration FROM device_runs WHERE run = ?", self.run_id)
        with translate_decode_errors(self.path):
            return Calibration.from_json(verify_checksum(record).decode())

    def find_entry(self, digest: str) -> JournalEntry | None:
        """Return the job's open or finished submission, if it has one."""
        query = "SELECT tag, instance, job_id, state FROM jobs WHERE run = ? AND digest = ? AND state != 'failed'"
        row = self._fetch_row(query, self.run_id, digest)
        return None if row is None else JournalEntry(*row)

    def reopen_entry(self, entry: JournalEntry, job_id: str) -> bool:
        """Record that an unconfirmed submission arrived. Reopen it and return True, unless it has been replaced."""
        (digest,) = self._fetch_row("SELECT digest FROM jobs WHERE tag = ?", entry.tag)
        is_needed = self.find_entry(digest) is None
        state = "open" if is_needed else "failed"
        self._execute_statement("UPDATE jobs SET job_id = ?, state = ? WHERE tag = ?", job_id, state, entry.tag)
        return is_needed

    def record_request(self, digest: str, shots: int) -> None:
        """Record in memory that the run has reached this job."""
        self.requested_digests.add(digest)
        self._initial_shots = self._initial_shots or shots

    def count_unrequested_jobs(self) -> int:
        """Return how many of the run's finished or open jobs it has not requested again.

        Some run ids omit the shot count, so jobs that followed a first job with other shots belong to another call.
        """
        query = (
            "SELECT digest FROM jobs WHERE run = ? AND state != 'failed' "
            "AND (initial_shots IS NULL OR initial_shots = ?)"
        )
        with open_transaction(self.path) as connection:
            digests = {digest for (digest,) in connection.execute(query, (self.run_id, self._initial_shots))}
        return len(digests - self.requested_digests)

    def read_usage(self) -> dict[str, JobUsage]:
        """Return the usage of each of the run's submissions, by tag."""
        query = (
            "SELECT tag, seconds, estimate, cap, state = 'failed' AND job_id IS NULL, session_id, session_max_time "
            "FROM jobs WHERE run = ?"
        )
        ratio = self.get_usage_ratio()
        with open_transaction(self.path) as connection:
            rows = connection.execute(query, (self.run_id,)).fetchall()
        usage = {}
        for tag, charge, estimate, recorded_cap, is_unconfirmed, session_id, max_time in rows:
            cap = recorded_cap or math.ceil(CAP_FACTOR * estimate)  # format 1 recorded no cap
            expected_seconds = 0 if is_unconfirmed else min(estimate * ratio, cap)
            usage[tag] = JobUsage(
                seconds=expected_seconds if charge is None else charge,
                is_settled=charge is not None,
                cap=cap,
                session=None if session_id is None else SessionLimit(session_id, max_time),
            )
        return usage

    def get_usage_ratio(self) -> float:
        """Return the ratio of charges to estimates, and at least 1. A Session's charges include idle time."""
        query = "SELECT total(seconds) / total(estimate) FROM jobs WHERE run = ? AND seconds > 0 AND session_id IS NULL"
        return max(1, self._fetch_row(query, self.run_id)[0] or 1)

    def get_exceeded_cap(self, digest: str) -> int:
        """Return the highest cap at which IBM has stopped this job, or 0."""
        query = "SELECT max(cap) FROM jobs WHERE run = ? AND digest = ? AND timed_out"
        return self._fetch_row(query, self.run_id, digest)[0] or 0

    def find_unsettled_entries(self) -> list[JournalEntry]:
        """Return the submissions that have ended, and whose charge IBM has not reported."""
        query = "SELECT tag, instance, job_id, state FROM jobs WHERE run = ? AND state != 'open' AND seconds IS NULL"
        with open_transaction(self.path) as connection:
            return [JournalEntry(*row) for row in connection.execute(query, (self.run_id,))]

    def record_usage(self, entry: JournalEntry, seconds: float) -> None:
        """Record the final charge of a submission."""
        self._execute_statement("UPDATE jobs SET seconds = ? WHERE tag = ?", seconds, entry.tag)

    def open_entry(
        self, digest: str, instance: str, estimate: float, cap: int, session: SessionLimit | None
    ) -> JournalEntry:
        """Record a submission that is about to be sent with ``max_execution_time=cap``."""
        entry = JournalEntry(f"qusfc-{secrets.token_hex(16)}", instance, None, "open")
        session_fields = session or (None, None)
        statement = (
            "INSERT INTO jobs (tag, instance, job_id, state, run, digest, estimate, cap, initial_shots, session_id, "
            "session_max_time) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        )
        self._execute_statement(
            statement, *entry, self.run_id, digest, estimate, cap, self._initial_shots, *session_fields
        )
        return entry

    def record_job_id(self, entry: JournalEntry, job_id: str) -> JournalEntry:
        """Record the id under which IBM holds a submission, and return the updated entry."""
        self._execute_statement("UPDATE jobs SET job_id = ? WHERE tag = ?", job_id, entry.tag)
        return entry._replace(job_id=job_id)

    def close_entry(
        self, entry: JournalEntry, counts: list[Counts] | None, copy_count: int = 1, timed_out: bool = False
    ) -> None:
        """Record a submission's counts, or None for a failure. `copy_count` copies reached IBM and may be charged."""
        content = None if counts is None else _encode_counts(counts)
        state = "failed" if counts is None else "done"
        statement = (
            "UPDATE jobs SET state = ?, estimate = estimate * ?, cap = cap * ?, timed_out = ?, counts = ? WHERE tag = ?"
        )
        self._execute_statement(statement, state, copy_count, copy_count, timed_out, content, entry.tag)

    def read_counts(self, entry: JournalEntry) -> list[Counts]:
        """Return the counts of each PUB of a finished submission."""
        (content,) = self._fetch_row("SELECT counts FROM jobs WHERE tag = ?", entry.tag)
        return _decode_counts(self.path, content)


def _encode_counts(counts: list[Counts]) -> bytes:
    """Serialize a job's counts as an npz file with the keys ``PUB_INDEX/NAME``, behind a checksum."""
    arrays = {f"{index}/{name}": array for index, pub_counts in enumerate(counts) for name, array in pub_counts.items()}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return add_checksum(buffer.getvalue())


def _decode_counts(path: Path, content: bytes) -> list[Counts]:
    counts_by_pub: dict[str, Counts] = {}
    with translate_decode_errors(path), np.load(io.BytesIO(verify_checksum(content))) as archive:
        for key, array in archive.items():
            index, name = key.split("/")
            counts_by_pub.setdefault(index, {})[name] = array
    return list(counts_by_pub.values())


def read_default_seed(path: Path) -> int:
    """Return the seed that the store drew when it was created, creating it if necessary."""
    with open_transaction(path, write=True) as connection:
        return connection.execute("SELECT seed FROM defaults").fetchone()[0]


def find_format_1_runs(path: Path) -> set[str]:
    """Return the ids of the runs that began in store format 1 and hold a finished or open job. It writes nothing."""
    if not path.exists():
        return set()
    query = "SELECT DISTINCT run FROM jobs JOIN device_runs USING (run) WHERE state != 'failed'"
    with open_transaction(path) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > 1:
            query += " AND format = 1"
        return {run_id for (run_id,) in connection.execute(query)}


def journalled_jobs(store: FilePath) -> list[dict[str, Any]]:
    """Return every job submitted from a store: its tag, id, state, estimated and charged seconds, and raw counts.

    `seconds` is None until IBM has reported the charge, and `counts` is None unless the job is done.
    """
    path = Path(store)
    columns = ("tag", "job_id", "state", "estimate", "seconds", "counts")
    with open_transaction(path) as connection:
        rows = connection.execute(f"SELECT {', '.join(columns)} FROM jobs ORDER BY rowid").fetchall()
    jobs = [dict(zip(columns, row, strict=True)) for row in rows]
    for job in jobs:
        if job["counts"]:
            job["counts"] = _decode_counts(path, job["counts"])
    return jobs
