"""`Runner`: loads the saved chunks of a study, runs the missing ones, and saves them."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from itertools import chain, islice
from types import TracebackType
from typing import Self

from qusfc.backends.contract import Backend
from qusfc.backends.registry import resolve_backend
from qusfc.errors import InputError
from qusfc.learning.statistics import Tally
from qusfc.learning.task import Task
from qusfc.runner.chunks import (
    Chunk,
    ChunkResult,
    Detail,
    compute_run_id,
    partition_trial_range,
    run_chunk,
    run_chunk_in_worker,
    run_chunks_on_device,
)
from qusfc.runner.executors import map_unordered, open_process_pool, open_thread_pool
from qusfc.runner.progress import create_progress_bar
from qusfc.runner.result_store import ResultStore, SavedTallies
from qusfc.storage.paths import FilePath
from qusfc.validation import check_integer

# Trials `start` to `stop` of a task.
type TrialRange = tuple[Task, int, int]
# A chunk, with the index of the range that it belongs to.
type _IndexedChunk = tuple[int, Chunk]

MAX_WORKERS = 1024
# The rows per generation above which threads are faster. An exact joint search holds the GIL less, so needs fewer.
_MIN_THREADED_ROWS = 20_000
_MIN_THREADED_EXACT_ROWS = 5_000


class Runner:
    """Runs trials in chunks. It is a context manager, which stops its workers and saves finished chunks on exit.

    Args:
        store: A file in which to save every chunk, and from which to load those already saved.
        workers: The number of processes. By default the native backend has a thread for each core, and Aer one process.
        executor: Any `concurrent.futures` executor, in place of `workers`.
        progress: Whether to show a progress bar on standard error, or its label.
        backend: The resolved backend of the tasks. A task that has another simulator or noise, as a sweep's cells
            can, runs on a simulator built from its description. So does every task if this is None.
    """

    def __init__(
        self,
        store: FilePath | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: bool | str | None = False,
        backend: Backend | None = None,
    ) -> None:
        self._worker_count = None if workers is None else check_integer("workers", workers, 1, MAX_WORKERS)
        _check_executor(executor, self._worker_count, backend)
        if backend is not None:
            if store is None:
                store = backend.store
            elif not backend.is_storable:
                raise InputError(
                    f"store must be None on {backend.name}: a store identifies a backend by its name, "
                    "and this name does not determine the noise"
                )
        self.store = None if store is None else ResultStore(store)
        self._backend = backend
        self._external_executor = executor
        self._pool: Executor | None = None
        self._progress = progress
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        label = self._progress if isinstance(self._progress, str) else None
        bar = create_progress_bar(enabled=bool(self._progress), desc=label, total=0, unit="trial", unit_scale=True)
        self._progress_bar = self._exit_stack.enter_context(bar)
        if self.store:
            self._exit_stack.callback(self.store.flush)
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._exit_stack.close()
        if not isinstance(error, KeyboardInterrupt):
            return
        if self.store:
            error.add_note(f"Finished work is saved in {self.store.path}. To resume, run the same command again.")
        else:
            error.add_note("Nothing was saved. With a store (--store FILE), the same command resumes where it stopped.")

    def compute_tallies(self, trial_ranges: Sequence[TrialRange]) -> list[Tally]:
        """Return the tally of each range. A repeated range runs once."""
        totals = dict.fromkeys(trial_ranges, Tally())
        for trial_range, _, result in self.run_chunks(list(totals), Detail.TALLY):
            totals[trial_range] += result.tally
        return [totals[trial_range] for trial_range in trial_ranges]

    def run_chunks(
        self, trial_ranges: Sequence[TrialRange], detail: Detail
    ) -> Iterator[tuple[TrialRange, int, ChunkResult]]:
        """Yield `(trial_range, first_trial_index, result)` once for every chunk of every range, in any order."""
        self._progress_bar.total += sum(stop - start for _, start, stop in trial_ranges)
        saved_tallies: list[SavedTallies] = [{}] * len(trial_ranges)
        if self.store:
            saved_tallies = self.store.load_tallies([task.key for task, _, _ in trial_ranges], detail)

        def iterate_chunks(*, saved: bool) -> Iterator[_IndexedChunk]:
            for index, (task, range_start, range_stop) in enumerate(trial_ranges):
                chunk_size = max(1, self._get_backend(task).batch_rows // task.rows_per_trial)
                partition = partition_trial_range(range_start, range_stop, chunk_size, saved_tallies[index])
                for start, stop, is_saved in partition:
                    if is_saved == saved:
                        yield index, Chunk(task, start, stop, detail)

        def iterate_results() -> Generator[tuple[_IndexedChunk, ChunkResult]]:
            if self.store and any(saved_tallies):
                yield from self._load_chunks(self.store, iterate_chunks(saved=True), saved_tallies)
            if self._backend and self._backend.is_device:
                yield from self._run_on_device(self._backend, list(iterate_chunks(saved=False)))
            else:
                yield from self._run_on_simulators(iterate_chunks(saved=False), trial_ranges)

        with closing(iterate_results()) as results:
            for (index, chunk), result in results:
                self._progress_bar.update(chunk.stop - chunk.start)
                yield trial_ranges[index], chunk.start, result

    def _get_backend(self, task: Task) -> Backend:
        backend = self._backend
        if backend and (not backend.is_portable or (backend.name, backend.noise) == (task.backend, task.noise)):
            return backend
        return resolve_backend(task.backend, task.noise)

    def _load_chunks(
        self, store: ResultStore, chunks: Iterable[_IndexedChunk], saved_tallies: Sequence[SavedTallies]
    ) -> Iterator[tuple[_IndexedChunk, ChunkResult]]:
        """Yield saved results, and then count their QPU time: a budget covers every attempt at a run."""
        loaded_ranges: list[TrialRange] = []
        qpu_seconds = 0.0
        for index, chunk in chunks:
            trials = None
            if chunk.detail >= Detail.TRIALS:
                trials = store.load_trials(chunk.task.key, chunk.start, chunk.stop, chunk.detail)
            tally = saved_tallies[index][chunk.start, chunk.stop]
            loaded_ranges.append((chunk.task, chunk.start, chunk.stop))
            qpu_seconds += tally.qpu_seconds or 0
            yield (index, chunk), ChunkResult(tally, trials)
        if self._backend and qpu_seconds:
            self._backend.record_saved_run(compute_run_id(loaded_ranges), store.path, qpu_seconds)

    def _run_on_device(
        self, device: Backend, indexed_chunks: Sequence[_IndexedChunk]
    ) -> Iterator[tuple[_IndexedChunk, ChunkResult]]:
        if not indexed_chunks:
            return
        chunks = [chunk for _, chunk in indexed_chunks]
        results = run_chunks_on_device(chunks, device, self.store.path if self.store else None)
        # If only some chunks were saved, the rest would have another run id, and be paid for again.
        if self.store:
            self.store.save_chunks_atomically(chunks, results)
        yield from zip(indexed_chunks, results, strict=True)

    def _run_on_simulators(
        self, chunks: Iterator[_IndexedChunk], trial_ranges: Sequence[TrialRange]
    ) -> Iterator[tuple[_IndexedChunk, ChunkResult]]:
        first_chunks = list(islice(chunks, 2))
        # A single chunk does not justify starting workers.
        if self._external_executor is None and self._pool is None and len(first_chunks) > 1:
            self._pool = self._open_pool(trial_ranges)
        is_in_process = self._external_executor is None and self._worker_count in (None, 1)
        function = self._run_in_process if is_in_process else _run_in_worker
        executor = self._external_executor or self._pool
        with closing(map_unordered(function, chain(first_chunks, chunks), executor)) as results:
            for (index, chunk), result in results:
                if self.store:
                    self.store.save_chunk(chunk, result)
                yield (index, chunk), result

    def _run_in_process(self, indexed_chunk: _IndexedChunk) -> ChunkResult:
        _, chunk = indexed_chunk
        return run_chunk(chunk, self._get_backend(chunk.task))

    def _open_pool(self, trial_ranges: Sequence[TrialRange]) -> Executor | None:
        """Start the processes that `workers` requests, or by default threads if they are faster."""
        if self._worker_count is not None and self._worker_count > 1:
            return self._exit_stack.enter_context(open_process_pool(self._worker_count))
        if self._worker_count is None and self._should_use_threads(trial_ranges):
            return self._exit_stack.enter_context(open_thread_pool())
        return None

    def _should_use_threads(self, trial_ranges: Sequence[TrialRange]) -> bool:
        is_threaded = all(self._get_backend(task).is_threaded for task, _, _ in trial_ranges)
        return is_threaded and any(_is_large_range(*trial_range) for trial_range in trial_ranges)


def _check_executor(executor: Executor | None, worker_count: int | None, backend: Backend | None) -> None:
    """Reject an `executor` or `workers` that conflicts with the other, or that `backend` cannot use."""
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            "executor must be a concurrent.futures executor, such as a Dask client's get_executor(), "
            f"not {executor!r:.60}"
        )
    if executor and worker_count:
        raise InputError(f"pass workers={worker_count} or an executor (a scheduler), not both")
    if backend and not backend.is_portable and (executor or (worker_count or 1) > 1):
        option = "executor" if executor else f"workers={worker_count}"
        raise InputError(f"the backend {backend.name} runs in this process, so it takes no workers: remove {option}")


def _run_in_worker(indexed_chunk: _IndexedChunk) -> ChunkResult:
    _, chunk = indexed_chunk
    return run_chunk_in_worker(chunk)


def _is_large_range(task: Task, start: int, stop: int) -> bool:
    """Return whether a generation has enough rows for threads. Small ones spend their time holding the GIL."""
    is_exact_joint_search = task.settings.shots is None and task.settings.strategy == "joint"
    min_rows = _MIN_THREADED_EXACT_ROWS if is_exact_joint_search else _MIN_THREADED_ROWS
    return (stop - start) * task.rows_per_trial >= min_rows
