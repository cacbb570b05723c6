"""The result store: chunks of trials keyed by their task's hash, and the studies that requested them."""

import io
import json
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qusfc.errors import QusfcError
from qusfc.learning.statistics import Tally
from qusfc.learning.task import Task, hash_json
from qusfc.learning.trials import Trials
from qusfc.runner.chunks import Chunk, ChunkResult, Detail
from qusfc.storage.database import add_checksum, open_transaction, translate_decode_errors, verify_checksum
from qusfc.storage.paths import FilePath
from qusfc.storage.records import RecordSchema

# A commit waits for the disk, so chunks that finish within this interval share one.
_COMMIT_INTERVAL_SECONDS = 0.25
# Once a chunk has been pending for this many intervals, the caller waits for the commit instead of computing more.
_MAX_PENDING_INTERVALS = 4

_TALLY_SCHEMA = RecordSchema(
    Tally, keys=("trials", "histogram", "false_accepts", "evaluations", "total_shots", "jobs", "qpu_seconds")
)
_TRIALS_SCHEMA = RecordSchema(
    Trials,
    keys=(
        *("converged", "generations", "preferences", "phases", "fidelity", "fidelity_interval", "true_fidelity"),
        *("evaluations", "shots", "steps"),
    ),
    optional_keys=("history", "fitness_history", "qpu_seconds"),
)

# The tally of each saved `(start, stop)` range of one task.
type SavedTallies = dict[tuple[int, int], Tally]


class _PendingChunk(NamedTuple):
    """A chunk that awaits a commit. `queue_time` is from `time.monotonic`."""

    chunk: Chunk
    result: ChunkResult
    queue_time: float


class _ChunkRow(NamedTuple):
    """A row of the table ``blocks``, which holds the chunks."""

    task_key: str
    start: int
    stop: int
    detail: Detail
    tally: bytes
    arrays: bytes | None


class ResultStore:
    """One SQLite file. No connection is held between calls, so processes can share it."""

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path)
        self._pending_chunks: list[_PendingChunk] = []
        self._flush_timer: threading.Timer | None = None
        # Guards the two attributes above. It is not held during a commit, so `save_chunk` does not wait for the disk.
        self._queue_lock = threading.Lock()
        self._commit_lock = threading.Lock()

    def get_default_seed(self) -> int:
        """Return the seed of runs that specify none, so that a repeated call finds its results. Creates the store."""
        with open_transaction(self.path, write=True) as connection, translate_decode_errors(self.path):
            return connection.execute("SELECT seed FROM defaults").fetchone()[0]

    def record_study(self, description: dict[str, Any], tasks: Sequence[Task], trial_count: int) -> None:
        """Record a study and its tasks. Recording the same study again only raises its trial count."""
        description = description | {"tasks": [task.key for task in tasks]}
        study_key = hash_json({name: value for name, value in description.items() if name != "versions"})
        with open_transaction(self.path, write=True) as connection:
            rows = ((task.key, _encode_json(task.to_dict())) for task in tasks)
            connection.executemany("INSERT OR IGNORE INTO tasks VALUES (?, ?)", rows)
            connection.execute(
                "INSERT INTO studies (key, trials, description) VALUES (?, ?, ?) "
                "ON CONFLICT (key) DO UPDATE SET trials = max(trials, excluded.trials)",
                (study_key, trial_count, _encode_json(description)),
            )

    def load_studies(self) -> list[dict[str, Any]]:
        """Return the description of each recorded study, with its ``number`` and ``trials``."""
        with open_transaction(self.path) as connection, translate_decode_errors(self.path):
            rows = connection.execute("SELECT number, trials, description FROM studies ORDER BY number")
            return [_decode_json(record) | {"number": number, "trials": trials} for number, trials, record in rows]

    def load_task(self, task_key: str) -> dict[str, Any]:
        """Return a task in the form of `Task.to_dict`."""
        query = "SELECT description FROM tasks WHERE key = ?"
        with open_transaction(self.path) as connection, translate_decode_errors(self.path):
            return _decode_json(connection.execute(query, (task_key,)).fetchone()[0])

    def load_tallies(self, task_keys: Sequence[str], detail: Detail) -> list[SavedTallies]:
        """Return, for each task, the tallies of the saved chunks that have at least `detail`."""
        self.flush()
        query = "SELECT start, stop, tally FROM blocks WHERE task = ? AND detail >= ?"
        tallies = []
        with open_transaction(self.path) as connection, translate_decode_errors(self.path):
            for task_key in task_keys:
                rows = connection.execute(query, (task_key, detail))
                tallies.append({(start, stop): _decode_tally(record, stop - start) for start, stop, record in rows})
        return tallies

    def load_trials(self, task_key: str, start: int, stop: int, detail: Detail) -> Trials:
        """Return the arrays of one saved chunk."""
        query = "SELECT arrays FROM blocks WHERE task = ? AND start = ? AND stop = ?"
        with open_transaction(self.path) as connection, translate_decode_errors(self.path):
            record = connection.execute(query, (task_key, start, stop)).fetchone()[0]
            with np.load(io.BytesIO(verify_checksum(record))) as archive:
                arrays: dict[str, Any] = dict(archive)
            if detail < Detail.HISTORY:
                arrays |= {"history": None, "fitness_history": None}
            return _TRIALS_SCHEMA.from_record(arrays)

    def save_chunks_atomically(self, chunks: Sequence[Chunk], results: Sequence[ChunkResult]) -> None:
        """Save the chunks immediately, in one transaction."""
        queue_time = time.monotonic()
        batch = [_PendingChunk(chunk, result, queue_time) for chunk, result in zip(chunks, results, strict=True)]
        with self._queue_lock:
            self._pending_chunks += batch
        self.flush()

    def save_chunk(self, chunk: Chunk, result: ChunkResult) -> None:
        """Queue a chunk. A background thread commits it after `_COMMIT_INTERVAL_SECONDS`, unless `flush` does first."""
        with self._queue_lock:
            self._pending_chunks.append(_PendingChunk(chunk, result, time.monotonic()))
            oldest_queue_time = self._pending_chunks[0].queue_time
            if self._flush_timer is None:
                self._flush_timer = threading.Timer(_COMMIT_INTERVAL_SECONDS, self._flush_in_background)
                self._flush_timer.start()
        if time.monotonic() - oldest_queue_time >= _MAX_PENDING_INTERVALS * _COMMIT_INTERVAL_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Commit the pending chunks. A saved chunk is replaced only by one with more detail."""
        with self._commit_lock:
            with self._queue_lock:
                if self._flush_timer:
                    self._flush_timer.cancel()
                self._flush_timer = None
                batch = self._pending_chunks.copy()
            if not batch:
                return
            with open_transaction(self.path, write=True) as connection:
                connection.executemany(
                    "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (task, start, stop) DO UPDATE SET "
                    "detail = excluded.detail, tally = excluded.tally, arrays = excluded.arrays "
                    "WHERE excluded.detail > detail",
                    (_encode_chunk(chunk, result) for chunk, result, _ in batch),
                )
            with self._queue_lock:
                del self._pending_chunks[: len(batch)]

    def _flush_in_background(self) -> None:
        # After an error the chunks stay pending, so a later `save_chunk` or `flush` raises it in the caller's thread.
        with suppress(QusfcError):
            self.flush()


def _encode_chunk(chunk: Chunk, result: ChunkResult) -> _ChunkRow:
    arrays = None
    if result.trials:
        buffer = io.BytesIO()
        np.savez(buffer, **_TRIALS_SCHEMA.to_record(result.trials))
        arrays = add_checksum(buffer.getvalue())
    tally = _encode_json(_TALLY_SCHEMA.to_record(result.tally))
    return _ChunkRow(chunk.task.key, chunk.start, chunk.stop, chunk.detail, tally, arrays)


def _encode_json(data: dict[str, Any]) -> bytes:
    return add_checksum(json.dumps(data).encode())


def _decode_json(record: bytes) -> dict[str, Any]:
    return json.loads(verify_checksum(record))


def _decode_tally(record: bytes, trial_count: int) -> Tally:
    fields = _decode_json(record)
    fields["histogram"] = tuple(fields["histogram"])
    tally = _TALLY_SCHEMA.from_record(fields)
    if tally.trials != trial_count or tally.converged > tally.trials:
        raise ValueError(
            f"a chunk of {trial_count:,} trials has a tally with trials={tally.trials}, converged={tally.converged}"
        )
    return tally
