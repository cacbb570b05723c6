"""Runs a noisy circuit's schedule within a memory limit."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from qusfc.backends.native.density_matrix import drivers
from qusfc.backends.native.density_matrix.buffers import allocate_buffers
from qusfc.backends.native.density_matrix.chain_builder import pack_chains
from qusfc.backends.native.density_matrix.chains import CONSTANT
from qusfc.backends.native.density_matrix.checkpoints import plan_steps
from qusfc.backends.native.density_matrix.limits import MAX_NOISY_QUBITS
from qusfc.backends.native.density_matrix.passes import GROUP_SIZE
from qusfc.backends.native.density_matrix.schedule import build_passes, pack_passes
from qusfc.backends.native.gradient_batch import SlotSimulator
from qusfc.errors import InputError
from qusfc.ir.lowering import Gate
from qusfc.numerics.threads import THREAD_COUNT
from qusfc.numerics.vectors import SIMD_WIDTH

# The limit on the states of all threads together. It is exceeded only where one thread needs more for its three.
_MAX_STATE_BYTES = 1 << 30
_MIN_BUFFER_COUNT = 2
_SECONDS_PER_UPDATE = 1e-9


class DensityMatrixSimulator:
    """Gates and channels, compiled. `values` has the shape [slots, rows], where rows is a multiple of `SIMD_WIDTH`.

    Args:
        gates, qubits, starts_from_zero: As in `build_passes`.
        slots: As in `pack_chains`.

    Attributes:
        thread_count: The threads whose states fit in the memory limit.
        state_size: The number of entries of one row's state.
        row_updates, row_seconds: The entries that one row's forward run writes, and its rough time.
    """

    def __init__(
        self, gates: Sequence[Gate], qubits: Sequence[int], slots: Sequence[int], *, starts_from_zero: bool = True
    ) -> None:
        if len(qubits) > MAX_NOISY_QUBITS:
            raise InputError(
                f"native simulates noise on at most {MAX_NOISY_QUBITS} qubits, and this circuit has {len(qubits)}"
            )
        passes = build_passes(gates, qubits, starts_from_zero=starts_from_zero)
        self._schedule = pack_passes(passes)
        self._chains = pack_chains((chain for item in passes for chain in item.chains), slots)
        self.state_size = max(4 ** len(qubits), GROUP_SIZE)
        self.row_updates = sum(item.entry_count for item in passes)
        self.row_seconds = _SECONDS_PER_UPDATE * self.row_updates
        state_count = _MAX_STATE_BYTES // (8 * SIMD_WIDTH * self.state_size)
        # Each thread has an adjoint state beside its buffers.
        self.thread_count = max(min(THREAD_COUNT, state_count // (_MIN_BUFFER_COUNT + 1)), 1)
        self._buffer_count = max(min(state_count // self.thread_count - 1, len(passes) + 1), _MIN_BUFFER_COUNT)

    def plan_measurement(self, terms: drivers.Terms, is_differentiated: np.ndarray | None = None) -> SlotSimulator:
        """Return the simulation that measures `terms`, with the derivatives by the slots where `is_differentiated`."""
        bounds, factors, _ = self._chains
        pass_count = len(self._schedule.passes)
        first_pass = pass_count
        if is_differentiated is not None:
            rotation_indices = np.flatnonzero(factors[:, 0] != CONSTANT)
            differentiated_indices = rotation_indices[is_differentiated[factors[rotation_indices, 1]]]
            if differentiated_indices.size:
                first_pass = int(bounds[::2].searchsorted(differentiated_indices[0], side="right")) - 1
        steps = plan_steps(pass_count, first_pass, self._buffer_count)
        # The adjoint has the last buffer.
        buffer_count = int(steps[:, 3].max()) + 2
        plan = tuple(self._schedule), tuple(self._chains), tuple(terms), steps
        return partial(_measure_terms, plan, buffer_count, self.state_size)

    def write_states(self, values: np.ndarray, states: np.ndarray) -> None:
        """Fill `states`, [rows, `state_size`], with the final states."""
        drivers.write_states(self._schedule, self._chains, values, states)

    def write_effects(self, observable: np.ndarray, values: np.ndarray, effects: np.ndarray) -> None:
        """Fill `effects`, whose product with a state is the expectation of `observable` after the circuit."""
        drivers.write_effects(self._schedule, self._chains, observable, values, effects)


def _measure_terms(
    plan: drivers.MeasurementPlan, buffer_count: int, state_size: int, *arrays: np.ndarray
) -> np.ndarray:
    return drivers.measure_terms(plan, allocate_buffers(buffer_count, state_size), *arrays)
