"""The compute-uncompute probabilities of all pairs of rows, from one noisy simulation for each row of each side.

The probability of reading all zeros is Tr[E(y) ρ(x)]. Here ρ(x) is the noisy state, and E(y) is the projector onto
zeros, with its readout error, taken back through the noisy U(y)†.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from qusfc.backends.native.density_matrix.causal_cones import order_qubits
from qusfc.backends.native.density_matrix.chunks import run_in_chunks
from qusfc.backends.native.density_matrix.product_terms import expand_product
from qusfc.backends.native.density_matrix.simulator import DensityMatrixSimulator
from qusfc.ir.measurement_circuits import ComputeUncompute, LoweredUnitary
from qusfc.noise.lowered_channels import build_measurement_matrix, insert_gate_channels
from qusfc.noise.resolution import ResolvedNoise
from qusfc.numerics.vectors import SIMD_WIDTH

# The limit on the entries of the states in memory, and likewise of the effects: 512 MB each.
_MAX_BLOCK_ENTRIES = 1 << 26


class NoisyOverlaps:
    """The two halves of `protocol`, compiled under `noise`."""

    def __init__(self, unitary: LoweredUnitary, protocol: ComputeUncompute, noise: ResolvedNoise) -> None:
        forward_gates = insert_gate_channels(unitary.gates, noise)
        inverse_gates = insert_gate_channels(protocol.inverse_gates, noise)
        qubits = order_qubits(forward_gates, range(unitary.qubit_count))
        slots = unitary.angle_slots + protocol.inverse_slots
        self._forward = DensityMatrixSimulator(forward_gates, qubits, slots)
        self._inverse = DensityMatrixSimulator(inverse_gates, qubits, slots, starts_from_zero=False)
        self._tape = unitary.tape
        self._inverse_sign = protocol.inverse_sign

        zero_readings = [build_measurement_matrix(noise, qubit)[[0, 3]].mean(axis=0) for qubit in qubits]
        entry_indices, coefficients = expand_product(dict(enumerate(zero_readings)))
        self._projector = np.zeros(self._inverse.state_size)
        self._projector[entry_indices] = coefficients

    def compute_zero_probabilities(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the probability that U(right)† U(left) reads all zeros: [left rows, right rows]."""
        write_effects = partial(self._inverse.write_effects, self._projector)
        probabilities = np.empty((left.shape[1], right.shape[1]))
        block_size = max(_MAX_BLOCK_ENTRIES // self._forward.state_size, SIMD_WIDTH)
        for left_start in range(0, left.shape[1], block_size):
            rows = slice(left_start, left_start + block_size)
            states = self._simulate_rows(self._forward, self._forward.write_states, left[:, rows], 1)
            for right_start in range(0, right.shape[1], block_size):
                columns = slice(right_start, right_start + block_size)
                effects = self._simulate_rows(self._inverse, write_effects, right[:, columns], self._inverse_sign)
                np.matmul(states, effects.T, out=probabilities[rows, columns])
        return probabilities.clip(0, 1, out=probabilities)

    def _simulate_rows(
        self,
        simulator: DensityMatrixSimulator,
        write_rows: Callable[[np.ndarray, np.ndarray], None],
        values: np.ndarray,
        sign: int,
    ) -> np.ndarray:
        vectors = np.empty((values.shape[1], simulator.state_size))

        def write_chunk(rows: slice) -> None:
            write_rows(sign * self._tape.evaluate(values[:, rows], SIMD_WIDTH), vectors[rows])

        run_in_chunks(write_chunk, len(vectors), simulator.row_updates, simulator.thread_count)
        return vectors
