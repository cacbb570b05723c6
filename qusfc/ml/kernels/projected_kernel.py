"""The projected quantum kernel of Huang et al. (arXiv:2011.01938)."""

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from sklearn.metrics.pairwise import rbf_kernel

from qusfc.backends.execution import ExecutionContext
from qusfc.backends.registry import BackendLike
from qusfc.ml.kernels.circuit_kernel import CircuitKernel, check_matrix_size, validate_rows
from qusfc.ml.kernels.factorisation import FactorisedMap
from qusfc.noise.resolution import NoiseLike
from qusfc.validation import check_float

# This string is hashed into the run id, by which a device's journal groups jobs. It must not change.
_RUN_LABEL = "bloch vectors"


class ProjectedKernel(CircuitKernel):
    """k(x, y) = exp(−γ Σ ‖ρ_q(x) − ρ_q(y)‖²), in the Frobenius norm, where ρ_q is the reduced state of qubit q.

    Each row takes three circuits, one for each Pauli basis, so the cost is linear in the rows. The Gaussian function
    of the results is computed classically.

    Args:
        gamma: γ.
        feature_map, backend, shots, noise, seed: As in `QuantumKernel`.

    Example:
        >>> from qusfc.ml.feature_maps import angle_circuit
        >>> ProjectedKernel(angle_circuit(1))([[0], [np.pi / 2]]).round(3)
        array([[1.   , 0.368],
               [0.368, 1.   ]])
    """

    def __init__(
        self,
        feature_map: QuantumCircuit,
        *,
        gamma: float = 1.0,
        backend: BackendLike = "native",
        shots: int | None = None,
        noise: NoiseLike = None,
        seed: int | None = None,
    ) -> None:
        self.feature_map = feature_map
        self.gamma = gamma
        self.backend = backend
        self.shots = shots
        self.noise = noise
        self.seed = seed

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """Return the Gram matrix, [rows of X, rows of Y]. Without `Y` it is symmetric and positive semi-definite."""
        input_count = self._compile_feature_map().parameter_count
        left = validate_rows("X", X, input_count)
        if Y is None or Y is X:
            check_matrix_size(len(left), len(left))
            return self.compare_projections(self.project_rows(left))
        right = validate_rows("Y", Y, input_count)
        check_matrix_size(len(left), len(right))
        projections = self.project_rows(np.vstack([left, right]))
        return self.compare_projections(projections[: len(left)], projections[len(left) :])

    def project_rows(self, X: ArrayLike) -> np.ndarray:
        """Return ⟨X⟩, ⟨Y⟩ and ⟨Z⟩ of qubit 0, then of qubit 1, and so on: [rows, 3 × qubits]."""
        self._get_gamma()
        values = validate_rows("X", X, self._compile_feature_map().parameter_count).T
        row_count = values.shape[1]
        run_identity = (_RUN_LABEL, values, self.shots)
        vectors = self._evaluate_within_budget(
            lambda evaluator: evaluator.compute_bloch_vectors(values), f"projecting {row_count:,} rows", *run_identity
        )
        return vectors.reshape(row_count, 3 * self.feature_map.num_qubits)

    def compare_projections(self, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        """Return the Gram matrix of two results of `project_rows`. No circuit runs."""
        shape = (len(left), len(left if right is None else right))
        if 0 in shape:
            return np.empty(shape)
        # The squared Frobenius distance of two qubit states is half that of their Bloch vectors.
        return rbf_kernel(left, right, gamma=self._get_gamma() / 2)

    def _get_gamma(self) -> float:
        return check_float("gamma", self.gamma, 1e-9, 1e9)

    def _create_evaluator(self, context: ExecutionContext[int | None]) -> FactorisedMap:
        return FactorisedMap(self.feature_map, list(self.feature_map.parameters), context, measures_bloch_vectors=True)
