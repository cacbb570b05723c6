"""Assigns the shots of many circuits to the cells of packed PUBs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qusfc.backends.device.jobs import Pub, SlotStructure

# A binding is free in IBM's formula, but must be uploaded and loaded. It is costed at this many executions.
_BINDING_COST = 2
# The shot counts that a job may have: the powers of 2 up to 16,384, and 3 times those up to 128.
_CANDIDATE_SHOTS = sorted([1 << exponent for exponent in range(15)] + [3 << exponent for exponent in range(8)])
# More slots are used only while each would have this many shots, which cost a sixth of a job's fixed time.
_MIN_SLOT_SHOTS = 1024


class CircuitGroup(NamedTuple):
    """Circuits of one structure.

    Attributes:
        angles: Their angles, [circuits, ...], in the layout of a cell's `Pub.values`.
        shots: The shots of each, [circuits].
        estimate_indices: The estimate to which each contributes, [circuits].
    """

    structure: SlotStructure
    angles: np.ndarray
    shots: np.ndarray
    estimate_indices: np.ndarray


def sample_phase_flips(group: CircuitGroup, dephasing: np.ndarray, rng: np.random.Generator) -> CircuitGroup:
    """Dephase by phase flips, as the paper does: divide each circuit's shots among the patterns of flips.

    Every shot draws its own flips. One draw for a whole binding would leave the machine coherent.
    """
    structure, angles, shots, estimate_indices = group
    for gate in np.flatnonzero(dephasing):
        flipped_shots = rng.binomial(shots, dephasing[gate] / 2)
        flipped_angles = angles.copy()
        flipped_angles[:, gate, 1] += math.pi  # a Z after u(θ, φ, λ) is u(θ, φ + π, λ)
        shots = np.concatenate([shots - flipped_shots, flipped_shots])
        has_shots = shots > 0
        shots = shots[has_shots]
        angles = np.concatenate([angles, flipped_angles])[has_shots]
        estimate_indices = np.tile(estimate_indices, 2)[has_shots]
    order = np.argsort(estimate_indices, kind="stable")
    return CircuitGroup(structure, angles[order], shots[order], estimate_indices[order])


def merge_groups(groups: Sequence[CircuitGroup]) -> list[CircuitGroup]:
    """Return one group for each structure, so that machines which are compared share circuits as well as qubits."""
    groups_by_structure: dict[SlotStructure, list[CircuitGroup]] = {}
    for group in groups:
        groups_by_structure.setdefault(group.structure, []).append(group)
    return [
        CircuitGroup(
            structure,
            angles=np.concatenate([group.angles for group in members]),
            shots=np.concatenate([group.shots for group in members]),
            estimate_indices=np.concatenate([group.estimate_indices for group in members]),
        )
        for structure, members in groups_by_structure.items()
    ]


def shuffle_group(group: CircuitGroup, rng: np.random.Generator) -> CircuitGroup:
    """Return the circuits in a random order, so that no class or weight is periodically assigned the same slots."""
    order = rng.permutation(len(group.shots))
    return CircuitGroup(group.structure, group.angles[order], group.shots[order], group.estimate_indices[order])


def count_needed_slots(group: CircuitGroup) -> int:
    """Return how many slots are worth using for `group`. The others would hardly shorten its job."""
    return -(-int(group.shots.sum()) // _MIN_SLOT_SHOTS)


def choose_job_shots(groups: Sequence[CircuitGroup], slot_counts: Sequence[int], preferred_shots: Sequence[int]) -> int:
    """Return the cheapest shot count for a job, in which each circuit takes as many cells as it needs.

    Args:
        slot_counts: The number of slots of each group.
        preferred_shots: Shot counts to consider beside the standard ones.
    """
    histograms = [np.unique(group.shots, return_counts=True) for group in groups]

    def compute_cost(job_shots: int) -> int:
        binding_count = 0
        for (circuit_shots, circuit_counts), slot_count in zip(histograms, slot_counts, strict=True):
            cell_count = int((-(-circuit_shots // job_shots) * circuit_counts).sum())
            binding_count += -(-cell_count // slot_count)
        return binding_count * (job_shots + _BINDING_COST)

    candidates = [*(shots for shots in preferred_shots if shots < _CANDIDATE_SHOTS[-1]), *_CANDIDATE_SHOTS]
    return min(candidates, key=compute_cost)


def assign_slots(
    group: CircuitGroup, job_shots: int, slot_qubits: np.ndarray, rng: np.random.Generator
) -> tuple[Pub, np.ndarray]:
    """Assign circuits to slots round-robin. Returns the PUB, and each cell's estimate index, [bindings, slots].

    Round-robin gives every machine the same mix of qubits, and spreads a circuit that needs many cells over many
    qubits. The order of the slots is random, so that the last, partly filled binding favours none.
    """
    cell_counts = -(-group.shots // job_shots)
    circuit_indices = np.repeat(np.arange(cell_counts.size), cell_counts)
    first_cells = np.cumsum(cell_counts) - cell_counts
    preceding_cell_counts = np.arange(circuit_indices.size) - first_cells[circuit_indices]
    used_shots = np.minimum(group.shots[circuit_indices] - preceding_cell_counts * job_shots, job_shots)
    slot_order = rng.permutation(len(slot_qubits))
    circuit_indices = _arrange_cells(circuit_indices, slot_order)
    pub = group.structure.create_pub(group.angles[circuit_indices], _arrange_cells(used_shots, slot_order), slot_qubits)
    return pub, group.estimate_indices[circuit_indices]


def _arrange_cells(cell_values: np.ndarray, slot_order: np.ndarray) -> np.ndarray:
    """Pad `cell_values` with zeros to whole bindings, and permute the slots: [bindings, slots]."""
    padding = -cell_values.size % slot_order.size
    return np.pad(cell_values, (0, padding)).reshape(-1, slot_order.size)[:, slot_order]
