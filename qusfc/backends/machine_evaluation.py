"""Direct evaluation of a machine, or of one-qubit rotations, on a backend."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qusfc.backends.contract import MAX_SHOTS, Request, Template
from qusfc.backends.execution import ExecutionContext
from qusfc.backends.registry import BackendLike, create_context
from qusfc.errors import InputError
from qusfc.machines.machine import Machine, check_machine
from qusfc.machines.rotations import Rotations
from qusfc.noise.resolution import NoiseLike
from qusfc.numerics.streams import create_keys
from qusfc.validation import check_float_array, check_integer


class RotationBatch(NamedTuple):
    """One-qubit circuits, one for each row, that have the same number of shots.

    Attributes:
        angles: θ, φ and λ of each ``u`` gate: [rows, gates, 3], or [gates, 3] if all rows share them.
        acting: Which gates each row's circuit has, [rows, gates]: at least one.
        shots: The shots of each row, or None for exact values.
        phase_flips: Which gates are followed by a Z, [rows, gates]. None means no gate.
    """

    angles: np.ndarray
    acting: np.ndarray
    shots: int | None
    phase_flips: np.ndarray | None = None


def probabilities(
    machine: Machine,
    preferences: ArrayLike,
    phases: ArrayLike | None = None,
    *,
    backend: BackendLike = "native",
    noise: NoiseLike = None,
    form: str = "resolved",
    shots: int | None = None,
    seed: int | None = None,
) -> np.ndarray:
    """Return Pr(1|x) for each row of preferences and each input: [rows, 2^N].

    Args:
        machine: The machine to run.
        preferences: Each gate's preference, [rows, gates].
        phases: Each gate's phase, [rows, gates], for a machine whose phases are free.
        backend: A simulator's name, or a device.
        noise: A `Noise`, or the path of its file.
        form: The form of the circuit, as in `Machine.circuit`.
        shots: None for exact values, or the shots of each input from which to estimate them.
        seed: Makes the shots repeatable. On a real device, None is the store's seed.

    Example:
        >>> probabilities(Machine(phase=0), [[0.9, 0.2]]).round(6)
        array([[0.1, 0.5]])
    """
    machine = check_machine(machine)
    context = create_context(backend, shots, noise, seed)
    template = context.backend.check_template(Template(machine, form))
    return evaluate_template(template, machine.values(preferences, phases), context).T


def evaluate_template(template: Template, values: np.ndarray, context: ExecutionContext) -> np.ndarray:
    """Return Pr(1) for each of the template's inputs, [inputs, rows], in one step that a real device can resume."""
    with context.open_run(template.describe(), values, context.shots) as run:
        shots, keys = _create_sampling_keys(run, values.shape[1])
        request = Request(run.backend.compile_template(template), values, shots, keys)
        return run.backend.run([request])[0].probabilities


def evaluate_rotations(angles: ArrayLike, acting: ArrayLike | None, context: ExecutionContext) -> np.ndarray:
    """Return Pr(1) after each row's ``u`` gates on one qubit, [rows]. A device packs all rows into the same jobs.

    Args:
        angles: θ, φ and λ of each gate, [rows, gates, 3], or [gates, 3] if the rows differ only in `acting`.
        acting: Which gates each row's circuit has, [rows, gates]: at least one. None means all.

    Example:
        >>> acting = [[True, False], [True, True]]
        >>> evaluate_rotations([[np.pi / 2, 0, 0]] * 2, acting, create_context("native")).round(6)
        array([0.5, 1. ])
    """
    angles = check_float_array("angles", angles)
    acting = np.ones(angles.shape[:-1], dtype=bool) if acting is None else np.asarray(acting, dtype=bool)
    if acting.ndim != 2 or angles.shape not in ((*acting.shape, 3), (acting.shape[1], 3)):
        raise InputError(f"angles must have the shape [rows, gates, 3], not {list(angles.shape)}")
    depths = acting.sum(axis=1)
    if not (np.isfinite(angles).all() and depths.all()):
        raise InputError("each row of acting needs at least one gate, and angles must be finite")
    angles = np.broadcast_to(angles, (*acting.shape, 3))
    with context.open_run(angles, acting, context.shots) as run:
        return evaluate_rotation_batches([RotationBatch(angles, acting, run.shots)], run)[0]


def evaluate_rotation_batches(
    batches: Sequence[RotationBatch], run: ExecutionContext[int], first_key_index: int = 0
) -> list[np.ndarray]:
    """Return Pr(1), [rows], for each of `batches`. A device packs all of them into the same jobs.

    Args:
        run: An open run. Its `shots` is not used.
        first_key_index: The index of the first row's random key, for a run that calls this function repeatedly.
    """
    offsets = np.cumsum([0, *(len(batch.acting) for batch in batches)])
    keys = create_keys(run.seed, first_key_index, first_key_index + int(offsets[-1]))
    row_groups = []
    requests = []
    for batch, offset in zip(batches, offsets, strict=False):
        shots = None if batch.shots is None else check_integer("shots", batch.shots, 1, MAX_SHOTS)
        for rows, values in _group_rows_by_depth(batch):
            template = run.backend.check_template(Template(Rotations(len(values) // 3)))
            program = run.backend.compile_template(template)
            row_groups.append(offset + rows)
            requests.append(Request(program, values, shots, None if shots is None else keys[offset + rows]))
    estimates = run.backend.run(requests) if requests else []
    one_probabilities = np.empty(offsets[-1])
    for rows, estimate in zip(row_groups, estimates, strict=True):
        one_probabilities[rows] = estimate.probabilities[0]
    return np.split(one_probabilities, offsets[1:-1])


def _group_rows_by_depth(batch: RotationBatch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the indices of the rows with each number of acting gates, and those gates' angles: [3 × depth, rows]."""
    depths = batch.acting.sum(axis=1)
    for depth in np.unique(depths):
        rows = np.flatnonzero(depths == depth)
        gates = batch.acting[rows].nonzero()[1].reshape(rows.size, depth)
        angles = batch.angles.take(gates, axis=0) if batch.angles.ndim == 2 else batch.angles[rows[:, None], gates]
        if batch.phase_flips is not None:
            # A Z after u(θ, φ, λ) is u(θ, φ + π, λ).
            angles[:, :, 1] += math.pi * batch.phase_flips[rows[:, None], gates]
        yield rows, np.ascontiguousarray(angles.reshape(rows.size, -1).T)


def _create_sampling_keys(run: ExecutionContext[int], row_count: int) -> tuple[int | None, np.ndarray | None]:
    """Return the validated shots and a random key for each row, or None for both if the run is exact."""
    if run.shots is None:
        return None, None
    return check_integer("shots", run.shots, 1, MAX_SHOTS), create_keys(run.seed, 0, row_count)
