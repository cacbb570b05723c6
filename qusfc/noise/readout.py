"""Readout error, applied to probabilities."""

import numpy as np

from qusfc.numerics.jit import jit_inlined


@jit_inlined
def apply_readout_error[Probability: (float, np.ndarray)](
    probability: Probability, readout_0: float | np.ndarray, readout_1: float | np.ndarray
) -> Probability:
    """Return the probability of reading 1, given that of the state 1. The result is clamped to [0, 1]."""
    return np.minimum(np.abs(readout_0 + probability * (1 - readout_0 - readout_1)), 1.0)


def build_confusion_matrices(readout_0: np.ndarray, readout_1: np.ndarray) -> np.ndarray:
    """Return each qubit's probability of each reading given each state: [qubits, reading, state]."""
    return np.array([[1 - readout_0, readout_1], [readout_0, 1 - readout_1]]).transpose(2, 0, 1)


def apply_per_qubit_matrices(matrices: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Apply a 2 × 2 matrix to each bit of the outcomes of `probabilities`, [outcomes, rows]."""
    for bit, matrix in enumerate(matrices):
        pairs = probabilities.reshape(len(probabilities) >> (bit + 1), 2, probabilities.shape[1] << bit)
        probabilities = (matrix @ pairs).reshape(probabilities.shape)
    return probabilities
