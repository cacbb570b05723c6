"""Runs the circuits of one step, of any width, as packed jobs with their calibration."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qusfc.backends.device.jobs import SEED_LIMIT, Counts, ExecuteJob, Job, Pub, SlotStructure, partition_bindings
from qusfc.backends.device.mitigation import (
    MIN_CALIBRATION_SHOTS,
    build_calibration_pubs,
    drop_failed_slots,
    find_unreadable_qubits,
)
from qusfc.backends.device.packing import CircuitGroup, assign_slots, choose_job_shots, merge_groups
from qusfc.errors import BackendError

# A calibration's error is shared by many estimates, so it has this many times the shots of one.
CALIBRATION_SHOT_FACTOR = 4
_MAX_NEW_LAYOUTS = 2

# The physical qubits of each structure's slots: [slots, width].
type SlotQubits = dict[SlotStructure, np.ndarray]


class CellCounts(NamedTuple):
    """The counts of one PUB, and the estimate to which each cell contributes: [bindings, slots]."""

    structure: SlotStructure
    counts: Counts
    estimate_indices: np.ndarray


class JobResult(NamedTuple):
    """The counts of a job's data PUBs, of its identity PUBs by structure, and of `build_calibration_pubs`."""

    cells: list[CellCounts]
    identity_counts: dict[SlotStructure, Counts]
    calibration_counts: list[Counts]


@dataclass
class PackedSampler:
    """Runs groups of circuits, and reruns on other slots the shots that fall on failed hardware.

    Every decision depends only on `rng` and on counts, which are journalled, so each job has the same digest in every
    later attempt.

    Attributes:
        max_shots: The highest shot count of the step's requests.
        preferred_shots: As in `choose_job_shots`.
        identity_values: For some structures, rows to run in every slot of every job: [rows, parameters].
        select_other_slots: Returns a structure's slots without the given qubits, for when all its slots have failed.
    """

    execute: ExecuteJob
    mitigation: bool
    max_shots: int
    rng: np.random.Generator
    preferred_shots: Sequence[int] = ()
    identity_values: Mapping[SlotStructure, np.ndarray] = field(default_factory=dict)
    select_other_slots: Callable[[SlotStructure, frozenset[int]], np.ndarray] | None = None
    _failed_qubits: set[int] = field(default_factory=set)
    _new_layout_count: int = 0

    def generate_results(self, groups: Sequence[CircuitGroup], slot_qubits: SlotQubits) -> Iterator[JobResult]:
        """Yield the result of each job, until every shot of `groups` has run."""
        while groups:
            dropped_groups = []
            dropped_slots = {}
            for pubs, result in self._run_groups(merge_groups(groups), slot_qubits):
                yield result
                for pub, (_, counts, estimate_indices) in zip(pubs, result.cells, strict=True):
                    is_missing = counts["dropped"] & (pub.used_shots > 0)
                    if is_missing.any():
                        cells = pub.values[is_missing], pub.used_shots[is_missing], estimate_indices[is_missing]
                        dropped_groups.append(CircuitGroup(pub.structure, *cells))
                        dropped_slots[pub.structure] = counts["dropped"]
            groups = dropped_groups
            slot_qubits = {
                structure: self._select_remaining_slots(structure, slot_qubits[structure], is_dropped)
                for structure, is_dropped in dropped_slots.items()
            }

    def _run_groups(
        self, groups: Sequence[CircuitGroup], slot_qubits: SlotQubits
    ) -> Iterator[tuple[list[Pub], JobResult]]:
        """Yield the data PUBs and the result of each job that `groups` need."""
        calibrated_slots = [group.structure.get_calibrated_qubits(slot_qubits[group.structure]) for group in groups]
        qubits = _list_distinct_qubits(calibrated_slots)
        slot_counts = [qubits.size // slots.shape[1] for slots in calibrated_slots]
        job_shots = choose_job_shots(groups, slot_counts, self.preferred_shots)
        assignments = [assign_slots(group, job_shots, slot_qubits[group.structure], self.rng) for group in groups]
        pubs, estimate_indices = zip(*assignments, strict=True)
        identity_pubs = [
            self._build_identity_pub(pub, job_shots) for pub in pubs if pub.structure in self.identity_values
        ]
        calibration_pubs = self._build_calibration_pubs(qubits, min(slot_counts), job_shots)
        for job_slices in partition_bindings(pubs, job_shots, [*identity_pubs, *calibration_pubs]):
            data_pubs = [pubs[index].select_bindings(bindings) for index, bindings in job_slices]
            job = Job([*data_pubs, *identity_pubs, *calibration_pubs], job_shots, int(self.rng.integers(SEED_LIMIT)))
            job_counts = self.execute(job)
            calibration_counts = job_counts[len(data_pubs) + len(identity_pubs) :]
            unreadable_qubits = find_unreadable_qubits(calibration_counts)
            self._failed_qubits.update(unreadable_qubits.tolist())
            cells = [
                CellCounts(
                    pubs[index].structure,
                    drop_failed_slots(counts, unreadable_qubits),
                    estimate_indices[index][bindings],
                )
                for counts, (index, bindings) in zip(job_counts, job_slices, strict=False)
            ]
            identity_counts = {
                pub.structure: counts for pub, counts in zip(identity_pubs, job_counts[len(data_pubs) :], strict=False)
            }
            yield data_pubs, JobResult(cells, identity_counts, calibration_counts)

    def _build_calibration_pubs(self, qubits: np.ndarray, slot_count: int, job_shots: int) -> Sequence[Pub]:
        if not self.mitigation:
            return []
        # An estimate pools the calibrations of all its slots.
        slots_per_estimate = min(slot_count, -(-self.max_shots // job_shots))
        return build_calibration_pubs(qubits, job_shots, CALIBRATION_SHOT_FACTOR * self.max_shots // slots_per_estimate)

    def _build_identity_pub(self, data_pub: Pub, job_shots: int) -> Pub:
        """Build the PUB that runs the identity rows in each slot of `data_pub`. It never has more bindings."""
        target_shots = CALIBRATION_SHOT_FACTOR * max(self.max_shots, MIN_CALIBRATION_SHOTS)
        max_bindings = min(len(data_pub.values), data_pub.compute_max_calibration_bindings(job_shots))
        binding_count = min(-(-target_shots // job_shots), max_bindings)
        rows = self.identity_values[data_pub.structure]
        values = rows[np.arange(binding_count) % len(rows), None].repeat(len(data_pub.qubits), axis=1)
        return data_pub.structure.create_pub(values, np.full(values.shape[:2], job_shots), data_pub.qubits)

    def _select_remaining_slots(
        self, structure: SlotStructure, slots: np.ndarray, is_dropped: np.ndarray
    ) -> np.ndarray:
        if not is_dropped.all():
            return slots[~is_dropped]
        # A slot with no qubit that is known to have failed was remapped, or has lost a coupler.
        for slot in slots.tolist():
            if self._failed_qubits.isdisjoint(slot):
                self._failed_qubits.update(slot)
        message = f"readout calibration failed on all the qubits in use, {slots.ravel().tolist()}"
        if self.select_other_slots is None:
            raise BackendError(f"{message}: raise Device(qubits=...) or use another device")
        if self._new_layout_count == _MAX_NEW_LAYOUTS:
            raise BackendError(f"{message}, and on {_MAX_NEW_LAYOUTS} other layouts: use another device")
        self._new_layout_count += 1
        other_slots = self.select_other_slots(structure, frozenset(self._failed_qubits))
        if not other_slots.size:
            raise BackendError(f"{message}, and there is no other layout: use another device")
        return other_slots[: len(slots)]


def _list_distinct_qubits(layouts: Sequence[np.ndarray]) -> np.ndarray:
    """Return each qubit once, starting with those of the layout that has the most slots."""
    ordered_layouts = sorted(layouts, key=len, reverse=True)
    return np.array(list(dict.fromkeys(np.concatenate(ordered_layouts, axis=None))))
