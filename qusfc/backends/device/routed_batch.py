"""The circuits of several qubits in one step: from requests to circuit groups, and from counts to frequencies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qusfc.backends.device.jobs import Counts, SlotStructure
from qusfc.backends.device.mitigation import MIN_CONTRAST, invert_readout_errors
from qusfc.backends.device.packed_jobs import JobResult
from qusfc.backends.device.packing import CircuitGroup
from qusfc.backends.device.routed_pubs import RoutedStructure


class RoutedRequest(NamedTuple):
    """A request for `shots` of each row of `values`, [parameters, rows]."""

    structure: RoutedStructure
    values: np.ndarray
    shots: int

    @property
    def size(self) -> int:
        return self.values.shape[1]


class RoutedBatch:
    """Combines the cells of any jobs and slots into outcome frequencies, each mitigated by its own slot and job.

    Identity rows measure a slot's survival s: the weight of the ideal state in its mixture with the uniform one. A
    row's estimate is then its counts without the uniform part, divided by the sum of s over its shots.

    Attributes:
        groups: The circuits.
    """

    def __init__(self, requests: Sequence[RoutedRequest]) -> None:
        self.groups: list[CircuitGroup] = []
        row_counts: dict[RoutedStructure, int] = {}
        for structure, values, shots in requests:
            first_index = row_counts.get(structure, 0)
            row_counts[structure] = first_index + values.shape[1]
            estimate_indices = np.arange(first_index, row_counts[structure])
            self.groups.append(CircuitGroup(structure, values.T, np.full(values.shape[1], shots), estimate_indices))
        # For each structure, the sum of the corrected counts of each row: [rows, outcomes].
        self._counts: dict[SlotStructure, np.ndarray] = {
            structure: np.zeros((row_count, 1 << len(structure.circuit.measured)))
            for structure, row_count in row_counts.items()
        }

    def add_job(self, result: JobResult) -> None:
        """Add the counts of this batch's PUBs."""
        for structure, counts, estimate_indices in result.cells:
            if structure not in self._counts:
                continue
            for slot in np.flatnonzero(~counts["dropped"]).tolist():
                slot_counts = _mitigate_slot(counts, slot, result.calibration_counts)
                if structure in result.identity_counts:
                    identity_counts = _mitigate_slot(result.identity_counts[structure], slot, result.calibration_counts)
                    survival = _estimate_survival(identity_counts.sum(axis=1))
                    slot_counts = slot_counts - (1 - survival) * slot_counts.mean(axis=0)
                np.add.at(self._counts[structure], estimate_indices[:, slot], slot_counts.T)

    def compute_frequencies(self) -> list[np.ndarray]:
        """Return [outcomes, rows] for each request. Mitigation is unbiased, so a value can lie just outside [0, 1]."""
        counts = [self._counts[group.structure][group.estimate_indices].T for group in self.groups]
        return [request_counts / request_counts.sum(axis=0) for request_counts in counts]


def _mitigate_slot(counts: Counts, slot: int, calibration_counts: Sequence[Counts]) -> np.ndarray:
    """Return the counts of one slot's cells, [outcomes, bindings], without readout error if it was calibrated."""
    slot_counts = counts["counts"][:, slot].T.astype(float)
    if not calibration_counts:
        return slot_counts
    return invert_readout_errors(slot_counts, counts["qubits"][slot], *calibration_counts)


def _estimate_survival(identity_counts: np.ndarray) -> float:
    """Return the survival that explains the counts, [outcomes], of a circuit that should always read all zeros."""
    uniform_probability = 1 / identity_counts.size
    zero_probability = identity_counts[0] / identity_counts.sum()
    return max((zero_probability - uniform_probability) / (1 - uniform_probability), MIN_CONTRAST)
