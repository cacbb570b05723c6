"""Lists and loads the runs in a store, without running any trials."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

lazy from xarray import Dataset

from qusfc.errors import InputError
from qusfc.learning.result import Result
from qusfc.learning.statistics import Tally
from qusfc.learning.task import Task
from qusfc.learning.trials import concatenate_trials
from qusfc.runner.chunks import Detail, partition_trial_range
from qusfc.runner.result_store import ResultStore, SavedTallies
from qusfc.storage.paths import FilePath
from qusfc.studies.cells import CellRange, collect_tallies
lazy from qusfc.studies.dataset import to_dataset


class StoredRun(TypedDict):
    """One call of `learn` or `sweep` in a store. The keys are also those of ``qusfc show --json``."""

    number: int
    kind: str
    axes: dict[str, list[str | float]]
    settings: dict[str, Any]
    precision: float | None
    trials_asked: int
    trials_saved: int


def stored(path: FilePath) -> list[StoredRun]:
    """Return the runs of `learn` and `sweep` in a store, with their number, kind, axes, settings and trial counts."""
    store = ResultStore(path)
    return [
        StoredRun(
            number=study["number"],
            kind=study["kind"],
            axes=study.get("axes", {}),
            settings=study.get("settings") or store.load_task(study["tasks"][0]),
            precision=study.get("precision"),
            trials_asked=study["trials"] * sum(_get_reachable_cells(study)),
            trials_saved=sum(tally.trials for tally in _load_tallies(store, study)),
        )
        for study in store.load_studies()
    ]


def load(path: FilePath, number: int | None = None) -> Result | Dataset:
    """Return the result of `learn` or `sweep` for run `number` of a store, by default the last run.

    The result of an unfinished run has only its saved trials.

    Raises:
        InputError: If the store has no such run, or a run of `learn` has no saved trials.
    """
    store = ResultStore(path)
    studies = {study["number"]: study for study in store.load_studies()}
    if not studies:
        raise InputError(f"the store {path} contains no runs of learn or sweep")
    if number is not None and number not in studies:
        raise InputError(f"the store {path} has no run {number}: its runs are {', '.join(map(str, studies))}")
    study = studies[number or max(studies)]
    if study["kind"] == "sweep":
        return to_dataset(study, _load_tallies(store, study))
    return _load_result(store, study)


def _load_result(store: ResultStore, study: Mapping[str, Any]) -> Result:
    """Return the saved trials of a run of `learn`, concatenated without the missing ranges."""
    (task_key,) = study["tasks"]
    detail = Detail(study["detail"])
    (saved_tallies,) = store.load_tallies([task_key], detail)
    chunks = []
    trial_count = 0
    for start, stop in _find_saved_ranges(saved_tallies, 0, study["trials"]):
        chunks.append((trial_count, store.load_trials(task_key, start, stop, detail)))
        trial_count += stop - start
    if not chunks:
        raise InputError(f"run {study['number']} has no finished trials yet: repeat its command to resume it")
    task = Task.from_dict(store.load_task(task_key))
    return Result(**concatenate_trials(chunks, trial_count), task=task, versions=study["versions"])


def _load_tallies(store: ResultStore, study: Mapping[str, Any]) -> list[Tally]:
    """Return each cell's tally, by replaying the rounds of the run against its saved chunks."""
    saved_by_cell = store.load_tallies(study["tasks"], Detail(study.get("detail", Detail.TALLY)))

    def sum_saved_tallies(cell_ranges: Sequence[CellRange]) -> list[Tally]:
        tallies = []
        for cell_index, start, stop in cell_ranges:
            saved_tallies = saved_by_cell[cell_index]
            saved_ranges = _find_saved_ranges(saved_tallies, start, stop)
            tallies.append(sum((saved_tallies[saved_range] for saved_range in saved_ranges), Tally()))
        return tallies

    return collect_tallies(sum_saved_tallies, _get_reachable_cells(study), study["trials"], study.get("precision"))


def _get_reachable_cells(study: Mapping[str, Any]) -> list[bool]:
    """Return whether each cell is reachable. A run of `learn` is one reachable cell."""
    return study.get("reachable", [True])


def _find_saved_ranges(saved_tallies: SavedTallies, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Yield the saved, disjoint ranges of trials between `start` and `stop`."""
    for range_start, range_stop, is_saved in partition_trial_range(start, stop, stop, saved_tallies):
        if is_saved:
            yield range_start, range_stop
