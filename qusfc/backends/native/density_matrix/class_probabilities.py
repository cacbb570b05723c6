"""Exact probabilities of classes of outcomes of a noisy circuit, and their derivatives."""

import numpy as np
from qiskit.quantum_info import PauliList, SparsePauliOp

from qusfc.backends.native.density_matrix.expectations import NoisyExpectations
from qusfc.ir.measurement_circuits import LoweredUnitary
from qusfc.ir.outcome_classes import sum_by_class
from qusfc.noise.readout import apply_per_qubit_matrices
from qusfc.noise.resolution import ResolvedNoise

# Takes the expectations of I and Z to the probabilities of 0 and 1. It is its own transpose.
_TO_PROBABILITIES = np.array([[0.5, 0.5], [0.5, -0.5]])


class NoisyClassProbabilities:
    """Measures every string of I and Z. The outcome probabilities are the Walsh–Hadamard transform of the results."""

    def __init__(self, unitary: LoweredUnitary, outcome_classes: np.ndarray, noise: ResolvedNoise) -> None:
        has_z = (np.arange(outcome_classes.size)[:, None] >> np.arange(unitary.qubit_count) & 1).astype(bool)
        strings = PauliList.from_symplectic(has_z, np.zeros_like(has_z))
        self._expectations = NoisyExpectations(unitary, [SparsePauliOp(string) for string in strings], noise)
        self._outcome_classes = outcome_classes
        self._transform = np.tile(_TO_PROBABILITIES, (unitary.qubit_count, 1, 1))

    def compute_gradient(
        self, values: np.ndarray, weights: np.ndarray | None = None, first: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities and derivatives of `Evaluator.compute_gradient`."""
        outcome_cotangents = np.ones((self._outcome_classes.size, values.shape[-1]))
        if weights is not None:
            outcome_cotangents[:] = weights[self._outcome_classes]
        string_cotangents = apply_per_qubit_matrices(self._transform, outcome_cotangents)
        expectations, gradient = self._expectations.compute_gradient(values, string_cotangents, first)
        probabilities = apply_per_qubit_matrices(self._transform, expectations)
        return sum_by_class(probabilities, self._outcome_classes), gradient
