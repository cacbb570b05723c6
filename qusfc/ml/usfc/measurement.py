"""Run the one-qubit classifier's circuits on a backend, in batches of rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from qusfc.backends.execution import ExecutionContext
from qusfc.backends.machine_evaluation import evaluate_rotations
from qusfc.errors import InputError
from qusfc.ml.gates import LiteralTable, pad_gates
from qusfc.ml.usfc.designs import group_circuits, sum_active_weights

# Rows × circuits × gates in one batch. A simulator runs any number of batches; a device, which is billed, runs one.
_MAX_SIMULATOR_CELLS = 2_000_000
MAX_DEVICE_CELLS = 10_000_000


def measure_circuits(
    bits: np.ndarray,
    gates: Sequence[Sequence[Sequence[int]]],
    angles: Sequence[np.ndarray],
    context: ExecutionContext[int],
) -> np.ndarray:
    """Return each circuit's Pr(1) for each row of `bits`, [rows, circuits].

    Args:
        gates, angles: For each circuit, its gates as literals and their RY angles.

    Raises:
        InputError: If the backend is a device, and the rows exceed one batch.
    """
    shots = context.resolve_shots()
    if shots is None and not context.backend.get_expected_noise():
        return _evaluate_fused_rotations(sum_active_weights(bits, gates, angles), context)

    circuit_count = len(gates)
    depth = max(map(len, gates))
    max_cells = MAX_DEVICE_CELLS if context.backend.is_device else _MAX_SIMULATOR_CELLS
    batch_size = max(1, max_cells // (circuit_count * depth))
    if context.backend.is_device and len(bits) > batch_size:
        raise InputError(f"X must have at most {batch_size:,} rows for this model on a device, not {len(bits):,}")
    # RY(θ) is u(θ, 0, 0).
    u_angles = np.zeros((circuit_count, depth, 3))
    for circuit_index, circuit_angles in enumerate(angles):
        u_angles[circuit_index, : circuit_angles.size, 0] = circuit_angles

    groups = [(pad_gates(shared_gates), indices) for shared_gates, indices in group_circuits(gates)]
    rng = np.random.default_rng(context.seed)
    batch_results = []
    for start in range(0, len(bits), batch_size):
        literals = LiteralTable(bits[start : start + batch_size])
        is_active = np.zeros((circuit_count, literals.row_count, depth), dtype=bool)
        for padded_gates, circuit_indices in groups:
            is_active[circuit_indices, :, : len(padded_gates)] = literals.evaluate_gates(padded_gates)
        batch_context = ExecutionContext(context.backend, shots, int(rng.integers(2**63)))
        batch_results.append(_measure_batch(u_angles, is_active, batch_context))
    # Readout mitigation can leave an estimate just outside [0, 1].
    return np.vstack(batch_results).clip(0, 1)


def _evaluate_fused_rotations(total_angles: np.ndarray, context: ExecutionContext[int]) -> np.ndarray:
    """Return the exact Pr(1) after one RY gate of each of `total_angles`, [rows, circuits].

    Without noise, a circuit's RY gates equal one rotation by the sum of their angles.
    """
    inverse_indices, distinct_angles = pd.factorize(total_angles.ravel())
    probabilities = np.empty(distinct_angles.size)
    for start in range(0, distinct_angles.size, _MAX_SIMULATOR_CELLS):
        batch = slice(start, start + _MAX_SIMULATOR_CELLS)
        u_angles = np.outer(distinct_angles[batch], [1, 0, 0])[:, None]
        probabilities[batch] = evaluate_rotations(u_angles, None, context)
    return probabilities[inverse_indices].reshape(total_angles.shape).clip(0, 1)


def _measure_batch(u_angles: np.ndarray, is_active: np.ndarray, context: ExecutionContext[int]) -> np.ndarray:
    """Return Pr(1), [rows, circuits]. `u_angles` is [circuits, depth, 3], and `is_active` [circuits, rows, depth]."""
    circuit_count, row_count, depth = is_active.shape
    is_active = is_active.reshape(-1, depth)
    circuit_indices = np.arange(circuit_count).repeat(row_count)
    if context.shots is None:
        # Equal circuits have equal exact results, so each distinct one is evaluated once.
        key_bytes = np.column_stack([circuit_indices.astype(np.uint8), np.packbits(is_active, axis=1)]).copy(order="C")
        keys = key_bytes.view(f"V{key_bytes.shape[1]}")[:, 0]
        _, unique_indices, inverse_indices = np.unique(keys, return_index=True, return_inverse=True)
    else:
        unique_indices = np.arange(len(is_active))
        inverse_indices = unique_indices
    row_angles = u_angles[circuit_indices[unique_indices]] if circuit_count > 1 else u_angles[0]
    probabilities = evaluate_rotations(row_angles, is_active[unique_indices], context)
    return probabilities[inverse_indices].reshape(circuit_count, row_count).T
