"""The fidelity kernel of any parametrised circuit."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit

from qusfc.backends.execution import ExecutionContext
from qusfc.backends.registry import BackendLike
from qusfc.ml.kernels.circuit_kernel import MAX_ENTRIES, CircuitKernel, check_matrix_size, validate_rows
from qusfc.ml.kernels.factorisation import FactorisedMap
from qusfc.noise.resolution import NoiseLike

# These strings are hashed into the run id, by which a device's journal groups jobs. They must not change.
FIDELITY_RUN_LABEL = "fidelities"
OVERLAP_RUN_LABEL = "overlaps"

type _MatrixMethod = Callable[[FactorisedMap, np.ndarray, np.ndarray | None], np.ndarray]


class QuantumKernel(CircuitKernel):
    """k(x, y) = |⟨ψ(x)|ψ(y)⟩|², where ψ(x) is the state that a feature map prepares from a row.

    Args:
        feature_map: A unitary circuit. A row's columns are the values of ``feature_map.parameters``, in that order.
            Final measurements are dropped. Sets of qubits that no gate connects are evaluated separately if the
            circuit is wide, so a product-state map may have any width.
        method: ``"exact"`` (from statevectors), ``"compute-uncompute"`` or ``"hadamard"``. ``"auto"`` is the first on
            the native backend without shots, and the second elsewhere.
        backend: A simulator's name, or a device.
        shots: The shots of each circuit. None gives exact values on a simulator, and 1,024 shots on a device.
        noise: A `Noise` or the path of its file, for a simulator.
        seed: Each call draws independent shots, and a kernel with the same seed repeats the whole sequence.

    Example:
        >>> from qiskit.circuit import Parameter
        >>> circuit = QuantumCircuit(1)
        >>> _ = circuit.ry(Parameter("x"), 0)
        >>> QuantumKernel(circuit)([[0], [np.pi / 2]]).round(6)
        array([[1. , 0.5],
               [0.5, 1. ]])
    """

    def __init__(
        self,
        feature_map: QuantumCircuit,
        *,
        method: str = "auto",
        backend: BackendLike = "native",
        shots: int | None = None,
        noise: NoiseLike = None,
        seed: int | None = None,
    ) -> None:
        self.feature_map = feature_map
        self.method = method
        self.backend = backend
        self.shots = shots
        self.noise = noise
        self.seed = seed

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """Return the Gram matrix, [rows of X, rows of Y]. Without `Y` it is symmetric and positive semi-definite."""
        return self._compute_matrix(FactorisedMap.compute_fidelities, FIDELITY_RUN_LABEL, X, Y)

    def measure_pairs(self, X: ArrayLike) -> np.ndarray:
        """Return the Gram matrix of `X` as it was measured, with a unit diagonal. It may have negative eigenvalues."""
        return self._compute_matrix(FactorisedMap.estimate_fidelities, FIDELITY_RUN_LABEL, X, None)

    def overlaps(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """Return the complex ⟨ψ(x)|ψ(y)⟩, global phase included: from statevectors if exact, or by Hadamard tests."""
        return self._compute_matrix(FactorisedMap.compute_overlaps, OVERLAP_RUN_LABEL, X, Y, MAX_ENTRIES // 2)

    def _compute_matrix(
        self, method: _MatrixMethod, run_label: str, X: ArrayLike, Y: ArrayLike | None, max_entries: int = MAX_ENTRIES
    ) -> np.ndarray:
        self._compile_feature_map()
        left = self._convert_rows("X", X)
        # scikit-learn's solvers request the training matrix as kernel(X, X).
        right = None if Y is None or Y is X else self._convert_rows("Y", Y)
        row_count = left.shape[1]
        description = check_matrix_size(row_count, row_count if right is None else right.shape[1], max_entries)

        run_identity = (run_label, left, right, self.shots, self.method)
        return self._evaluate_within_budget(
            lambda evaluator: method(evaluator, left, right), description, *run_identity
        )

    def _convert_rows(self, name: str, rows: ArrayLike) -> np.ndarray:
        """Return the evaluator's values for `rows`, [parameters, rows]."""
        return validate_rows(name, rows, self.feature_map.num_parameters).T

    def _create_evaluator(self, context: ExecutionContext[int | None]) -> FactorisedMap:
        return FactorisedMap(self.feature_map, list(self.feature_map.parameters), context, method=self.method)
