"""Chunks: the ranges of trials that are sent to workers and saved as a unit."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qusfc.backends.contract import Backend
from qusfc.backends.registry import resolve_backend
from qusfc.errors import BackendError
from qusfc.learning.coroutines import RequestCoroutine, merge_coroutines, run_coroutine
from qusfc.learning.statistics import Tally
from qusfc.learning.task import ENGINE_VERSION, Task, hash_json
from qusfc.learning.trials import Trials, run_trials
from qusfc.runner.executors import stop_on_cancel


class Detail(IntEnum):
    """How much a chunk records about its trials. Each level includes the previous one."""

    TALLY = 0
    TRIALS = 1
    HISTORY = 2


class Chunk(NamedTuple):
    """Trials `start` to `stop` of a task.

    Attributes:
        engine_version: That of the process that created the chunk, which a worker must share.
    """

    task: Task
    start: int
    stop: int
    detail: Detail
    engine_version: int = ENGINE_VERSION


class ChunkResult(NamedTuple):
    """The result of a chunk. `trials` is None at `Detail.TALLY`."""

    tally: Tally
    trials: Trials | None


def partition_trial_range(
    start: int, stop: int, chunk_size: int, saved_ranges: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, int, bool]]:
    """Yield consecutive `(start, stop, is_saved)` ranges that cover trials `start` to `stop`.

    It reuses as many trials of `saved_ranges` as it can. Those may overlap, but no trial is yielded twice.

    Example:
        >>> list(partition_trial_range(0, 25, 10, [(0, 4), (0, 7), (10, 20), (20, 30)]))
        [(0, 7, True), (7, 10, False), (10, 20, True), (20, 25, False)]
    """
    contained_ranges = ((low, high) for low, high in saved_ranges if start <= low and high <= stop)
    reused_stops = _select_disjoint_ranges(contained_ranges)
    upcoming_starts = sorted(reused_stops, reverse=True)
    while start < stop:
        while upcoming_starts and upcoming_starts[-1] <= start:
            upcoming_starts.pop()
        is_saved = start in reused_stops
        if is_saved:
            range_stop = reused_stops[start]
        else:
            next_boundary = (start // chunk_size + 1) * chunk_size
            range_stop = min(stop, next_boundary, *upcoming_starts[-1:])
        yield start, range_stop, is_saved
        start = range_stop


def _select_disjoint_ranges(ranges: Iterable[tuple[int, int]]) -> dict[int, int]:
    """Return the disjoint ranges of greatest total length, as a mapping from start to stop.

    This is weighted interval scheduling: greedily taking the longest range is not optimal.
    """
    # Each entry is the last range of the best selection up to its stop, with that selection's total length.
    starts = [0]
    stops = [0]
    totals = [0]
    for start, stop in sorted(ranges, key=lambda bounds: bounds[::-1]):
        total = totals[bisect_right(stops, start) - 1] + stop - start
        if total > totals[-1]:
            starts.append(start)
            stops.append(stop)
            totals.append(total)
    selected = {}
    index = len(stops) - 1
    while index:
        selected[starts[index]] = stops[index]
        index = bisect_right(stops, starts[index]) - 1
    return selected


def compute_run_id(trial_ranges: Iterable[tuple[Task, int, int]]) -> str:
    """Return the id under which a device journals these trials when they run together. It is a stored format."""
    return hash_json([(task.key, start, stop) for task, start, stop in trial_ranges])


def run_chunk(chunk: Chunk, backend: Backend) -> ChunkResult:
    """Run a chunk in the current thread."""
    trials = run_coroutine(stop_on_cancel(_create_coroutine(chunk, backend)), backend)
    return _create_result(chunk, trials)


def run_chunk_in_worker(chunk: Chunk) -> ChunkResult:
    """Run a chunk on a simulator rebuilt from the task, since simulators cannot be pickled reliably."""
    if chunk.engine_version != ENGINE_VERSION:
        raise BackendError(
            f"a worker's qusfc has engine version {ENGINE_VERSION}, but the caller's has {chunk.engine_version}, "
            "so their results would differ: install the same version of qusfc on every worker"
        )
    return run_chunk(chunk, resolve_backend(chunk.task.backend, chunk.task.noise))


def run_chunks_on_device(chunks: Sequence[Chunk], device: Backend, store_path: Path | None) -> list[ChunkResult]:
    """Run all the chunks in the same jobs, and divide the QPU time among their trials in proportion to shots."""
    previous_job_count = device.jobs
    run_id = compute_run_id((chunk.task, chunk.start, chunk.stop) for chunk in chunks)
    with device.open_run(run_id, store_path) as other_runs_seconds:
        coroutines = [_create_coroutine(chunk, device) for chunk in chunks]
        chunk_trials = run_coroutine(merge_coroutines(coroutines), device)
    job_count = device.jobs - previous_job_count
    seconds_per_shot = (device.seconds - other_runs_seconds) / sum(trials.shots.sum() for trials in chunk_trials)
    results = []
    for chunk, trials in zip(chunks, chunk_trials, strict=True):
        steps = np.full_like(trials.steps, job_count)
        results.append(_create_result(chunk, replace(trials, steps=steps, qpu_seconds=seconds_per_shot * trials.shots)))
    return results


def _create_coroutine(chunk: Chunk, backend: Backend) -> RequestCoroutine[Trials]:
    return run_trials(chunk.task, backend, chunk.start, chunk.stop, chunk.detail == Detail.HISTORY)


def _create_result(chunk: Chunk, trials: Trials) -> ChunkResult:
    tally = trials.count(chunk.task.settings.threshold)
    return ChunkResult(tally, trials if chunk.detail >= Detail.TRIALS else None)
