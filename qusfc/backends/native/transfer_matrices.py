"""All 2^N outputs of a machine in O(N 2^N), by a subset transform over Pauli transfer matrices.

Entry k of a table starts as gate k with its noise: an affine map of the Bloch vector. For each bit, lowest first, every
entry x that has the bit is multiplied by the entry without it. Entry x is then the whole circuit of input x.
"""

import math

import numpy as np

from qusfc.backends.contract import LastGates, Program
from qusfc.backends.native.bloch import Channel, apply_gate
from qusfc.machines.machine import Machine
from qusfc.noise.description import Noise
from qusfc.noise.readout import apply_readout_error
from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.trigonometry import sincospi

# The low bits are processed for this many entries at a time, while those are in the cache.
_CHUNK_ENTRIES = 1 << 11
# An entry is a row-major 3 × 4 matrix: the linear part, and in the last column the translation that decay causes.
_ROW_FLOATS = 4
_ENTRY_FLOATS = 3 * _ROW_FLOATS


class TransferMatrixProgram(Program):
    """Evaluates a machine whose gate k acts on input x when ``k & x == k``, on `inputs` or, for None, on all."""

    def __init__(self, machine: Machine, inputs: tuple[int, ...] | None, noise: Noise) -> None:
        self._machine = machine
        self._inputs = inputs
        self._noise = noise

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        inputs = np.arange(self._machine.gates) if self._inputs is None else np.array(self._inputs)
        (z,) = _compute_states(self._machine, self._noise, values, inputs, skip_last_gate=False)
        return apply_readout_error(0.5 - 0.5 * z, self._noise.readout_0, self._noise.readout_1)


class _BlochLastGateProgram(Program):
    """Applies one gate to a given Bloch vector. The parameters are p, φ, x, y and z."""

    def __init__(self, machine: Machine, noise: Noise) -> None:
        self._channel = _build_channel(machine, noise)
        self._noise = noise

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        return _compute_last_gate_probabilities(values, self._channel, self._noise.readout_0, self._noise.readout_1)


def compile_last_gates(machine: Machine, noise: Noise, values: np.ndarray, inputs: np.ndarray) -> LastGates:
    """Implement `Backend.compile_last_gates` at one gate a row, by computing the state before that gate once."""
    prefix_states = _compute_states(machine, noise, values, inputs, skip_last_gate=True).reshape(3, -1)

    def build_values(preferences: np.ndarray, phases: np.ndarray, circuit_indices: np.ndarray) -> np.ndarray:
        return np.vstack([preferences, phases, prefix_states.take(circuit_indices, axis=1)])

    return LastGates(_BlochLastGateProgram(machine, noise), build_values)


def _build_channel(machine: Machine, noise: Noise) -> Channel:
    coherence, contraction, decay = noise.bloch_map()
    return coherence * (1 - machine.dephasing), contraction, decay


def _compute_states(
    machine: Machine, noise: Noise, values: np.ndarray, inputs: np.ndarray, *, skip_last_gate: bool
) -> np.ndarray:
    """Return z after the circuits of `inputs`, or x, y and z before their last gates: [axes, inputs, rows]."""
    is_skipped = np.zeros(machine.gates, dtype=bool)
    is_skipped[inputs] = skip_last_gate
    phases = np.array(machine.phases(values), dtype=float, order="C")
    axis_count = 3 if skip_last_gate else 1
    return _run_subset_transform(values, phases, _build_channel(machine, noise), is_skipped, inputs, axis_count)


@jit_cached
def _compute_last_gate_probabilities(
    values: np.ndarray, channel: Channel, readout_0: float, readout_1: float
) -> np.ndarray:
    probabilities = allocate_aligned((1, values.shape[1]))
    for i in range(probabilities.size):
        sine, cosine = sincospi(values[1, i] / math.pi)
        _, _, z = apply_gate(values[0, i], sine, cosine, values[2, i], values[3, i], values[4, i], channel)
        probabilities[0, i] = apply_readout_error(0.5 - 0.5 * z, readout_0, readout_1)
    return probabilities


@jit_cached
def _run_subset_transform(
    preferences: np.ndarray,
    phases: np.ndarray,
    channel: Channel,
    is_skipped: np.ndarray,
    inputs: np.ndarray,
    axis_count: int,
) -> np.ndarray:
    """Return the last `axis_count` of x, y and z after each input's circuit: [axes, inputs, rows]."""
    gate_count, row_count = phases.shape
    coherence, contraction, decay = channel
    linear_channel = coherence, contraction, 0.0
    states = allocate_aligned((axis_count, inputs.size, row_count))
    table = allocate_aligned((_ENTRY_FLOATS * gate_count,))
    chunk_size = min(gate_count, _CHUNK_ENTRIES)
    for row in range(row_count):
        for start in range(0, gate_count, chunk_size):
            for gate in range(start, start + chunk_size):
                sine, cosine = sincospi(phases[gate, row] / math.pi)
                offset = _ENTRY_FLOATS * gate
                for axis in range(3):
                    x = 1.0 if axis == 0 else 0.0
                    y = 1.0 if axis == 1 else 0.0
                    z = 1.0 if axis == 2 else 0.0
                    if not is_skipped[gate]:
                        x, y, z = apply_gate(preferences[gate, row], sine, cosine, x, y, z, linear_channel)
                    _store_column(table, offset + axis, x, y, z)
                _store_column(table, offset + 3, 0.0, 0.0, 0.0 if is_skipped[gate] else decay)
            _multiply_entries(table, start, start + chunk_size, 1)
        _multiply_entries(table, 0, gate_count, chunk_size)
        for axis in range(axis_count):
            for index in range(inputs.size):
                # The initial state (0, 0, 1) selects the z column and the translation.
                offset = _ENTRY_FLOATS * inputs[index] + _ROW_FLOATS * (axis + 3 - axis_count)
                states[axis, index, row] = table[offset + 2] + table[offset + 3]
    return states


@jit_cached
def _multiply_entries(table: np.ndarray, start: int, stop: int, bit: int) -> None:
    """Apply the transform to the entries in [start, stop), for `bit` and each higher bit that varies among them."""
    while bit < stop - start:
        for run_start in range(start, stop, 2 * bit):
            for entry in range(run_start, run_start + bit):
                earlier_offset = np.uint64(_ENTRY_FLOATS * entry)
                later_offset = np.uint64(_ENTRY_FLOATS * (entry + bit))
                x_row = _load_row(table, earlier_offset, 0)
                y_row = _load_row(table, earlier_offset, _ROW_FLOATS)
                z_row = _load_row(table, earlier_offset, 2 * _ROW_FLOATS)
                for row_offset in (0, _ROW_FLOATS, 2 * _ROW_FLOATS):
                    a, b, c, translation = _load_row(table, later_offset, row_offset)
                    for column in range(_ROW_FLOATS):
                        product = a * x_row[column] + b * y_row[column] + c * z_row[column]
                        offset = later_offset + np.uint64(row_offset + column)
                        table[offset] = product + translation if column == 3 else product
        bit *= 2


@jit_inlined
def _load_row(table: np.ndarray, entry_offset: np.uint64, row_offset: int) -> tuple[float, float, float, float]:
    offset = entry_offset + np.uint64(row_offset)
    return table[offset], table[offset + np.uint64(1)], table[offset + np.uint64(2)], table[offset + np.uint64(3)]


@jit_inlined
def _store_column(table: np.ndarray, offset: int, x: float, y: float, z: float) -> None:
    table[offset] = x
    table[offset + _ROW_FLOATS] = y
    table[offset + 2 * _ROW_FLOATS] = z
