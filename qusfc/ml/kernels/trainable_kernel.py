"""A fidelity kernel whose feature map has weights, trained by kernel-target alignment."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from scipy.optimize import approx_fprime
from sklearn.utils.validation import check_is_fitted

from qusfc.backends.execution import ExecutionContext
from qusfc.backends.registry import BackendLike
from qusfc.errors import InputError
from qusfc.ml.kernels.circuit_kernel import validate_rows
from qusfc.ml.kernels.factorisation import FactorisedMap
from qusfc.ml.kernels.quantum_kernel import QuantumKernel
from qusfc.ml.preprocessing.labels import encode_labels
from qusfc.ml.preprocessing.weights import validate_sample_weight
from qusfc.ml.variational.circuits import compose_circuits
from qusfc.noise.resolution import NoiseLike
from qusfc.numerics.blas import limit_blas_threads
from qusfc.optimizers.lbfgs import minimise_lbfgs
from qusfc.optimizers.spsa import iterate_spsa
from qusfc.validation import check_finite, check_float_array, check_integer

_MAX_EXACT_ROWS = 256
_MINIBATCH_ROWS = 12
_LEARNING_RATE = 0.2
_DIFFERENCE_STEP = 1e-6


class TrainableKernel(QuantumKernel):
    """A `QuantumKernel` whose weights `fit` trains to maximise the centred alignment with the targets.

    The alignment is ⟨K, T⟩ / (‖K‖ ‖T‖), for the centred Gram matrices K of the rows and T of their one-hot labels or
    numeric targets (Cortes et al., arXiv:1203.0550). Exact native simulation uses L-BFGS with finite differences, on a
    sample of at most 256 rows. Any other backend uses SPSA, with two matrices of 12 random rows in each step.

    Args:
        feature_map: A unitary circuit. Its parameters that are not in `inputs` are the weights, in the circuit's order.
        inputs: The parameters that take a row's columns, in that order.
        initial_point: The weights from which training starts. By default they are drawn uniformly from [0, 1].
        steps: The maximum number of optimiser steps.
        method, backend, shots, noise: As in `QuantumKernel`.
        seed: Seeds the initial point, the samples of rows and the shots.

    Attributes:
        weights_: The trained weights.
        alignment_history_: The alignment in each step, on that step's rows.

    Example:
        >>> x = Parameter("x")
        >>> circuit = QuantumCircuit(1)
        >>> _ = circuit.ry(Parameter("scale") * x, 0)
        >>> kernel = TrainableKernel(circuit, [x], initial_point=[2.5]).fit([[0], [1], [2], [3]], [0, 1, 0, 1])
        >>> kernel([[0]], [[1], [2]]).round(1)
        array([[0., 1.]])
    """

    def __init__(
        self,
        feature_map: QuantumCircuit,
        inputs: Sequence[Parameter],
        *,
        initial_point: ArrayLike | None = None,
        steps: int = 50,
        method: str = "auto",
        backend: BackendLike = "native",
        shots: int | None = None,
        noise: NoiseLike = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(feature_map, method=method, backend=backend, shots=shots, noise=noise, seed=seed)
        self.inputs = inputs
        self.initial_point = initial_point
        self.steps = steps

    @property
    def is_trained(self) -> bool:
        """Whether `fit` has set the weights."""
        return "weights_" in self.__dict__

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on rows, [rows, inputs]. `y` is labels, or numbers if it has several columns or any non-integer."""
        self.__dict__.pop("weights_", None)
        context = self._compile_feature_map().context
        step_count = check_integer("steps", self.steps, 1, 10**6)
        rows = validate_rows("X", X, len(self.inputs))
        row_weights = validate_sample_weight(sample_weight, len(rows))
        is_weighted = row_weights > 0
        targets = _encode_targets(y, len(rows))[is_weighted]
        rows = rows[is_weighted]
        row_weights = row_weights[is_weighted]
        if not np.ptp(targets, axis=0).any():
            raise InputError("y is the same in every row, so its alignment is undefined: use at least two classes")

        def train_weights(run: ExecutionContext[int], max_steps: int) -> list[tuple[float, np.ndarray]]:
            rng = np.random.default_rng(run.seed)
            objective = _AlignmentObjective(self._create_evaluator(run), rows, targets, row_weights)
            return objective.minimise_loss(self._create_initial_point(rng), rng, max_steps)

        run_identity = ("kernel alignment", rows, targets, row_weights, step_count, self.shots, self.method)
        with context.open_run(*run_identity, self.feature_map.size()) as run, limit_blas_threads():
            description = f"{step_count:,} steps of kernel alignment"
            run.check_budget(lambda emulation: train_weights(emulation, 1), description, "steps or shots", step_count)
            history = train_weights(run, step_count)
        self.alignment_history_ = [-float(loss) for loss, _ in history]
        self.weights_ = history[-1][1]
        return self

    def _create_initial_point(self, rng: np.random.Generator) -> np.ndarray:
        weight_count = self.feature_map.num_parameters - len(self.inputs)
        if self.initial_point is None:
            return rng.uniform(0, 1, weight_count)
        point = check_finite("initial_point", check_float_array("initial_point", self.initial_point))
        if point.shape != (weight_count,):
            raise InputError(f"initial_point must have the shape [{weight_count}], not {list(point.shape)}")
        return point

    def _convert_rows(self, name: str, rows: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "weights_")
        return _append_weights(validate_rows(name, rows, len(self.inputs)), self.weights_)

    def _create_evaluator(self, context: ExecutionContext[int | None]) -> FactorisedMap:
        empty_ansatz = QuantumCircuit(self.feature_map.num_qubits)
        circuit, inputs, weights = compose_circuits(self.feature_map, empty_ansatz, self.inputs)
        if not len(inputs) or not len(weights):
            raise InputError(
                f"inputs has {len(inputs)} of the {circuit.num_parameters} parameters of feature_map, but at least one "
                "must be an input and one a weight. For a map without weights, use QuantumKernel"
            )
        return FactorisedMap(circuit, [*inputs, *weights], context, method=self.method)


class _AlignmentObjective:
    """The negative alignment of the training rows, as a function of the feature map's weights."""

    def __init__(
        self, evaluator: FactorisedMap, rows: np.ndarray, targets: np.ndarray, row_weights: np.ndarray
    ) -> None:
        self._evaluator = evaluator
        self._rows = rows
        self._targets = targets
        self._row_weights = row_weights

    def minimise_loss(
        self, initial_point: np.ndarray, rng: np.random.Generator, max_steps: int
    ) -> list[tuple[float, np.ndarray]]:
        """Return the loss and the point of each step."""

        def compute_minibatch_losses(points: np.ndarray) -> np.ndarray:
            minibatch = rng.permutation(len(self._rows))[:_MINIBATCH_ROWS]
            return np.array([self._compute_loss(point, minibatch) for point in points])

        if not self._evaluator.is_adjoint:
            steps = iterate_spsa(
                compute_minibatch_losses, initial_point, rng, step_count=max_steps, learning_rate=_LEARNING_RATE
            )
            return list(steps)

        sample = rng.permutation(len(self._rows))[:_MAX_EXACT_ROWS]

        def compute_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
            return self._compute_loss(point, sample), approx_fprime(point, self._compute_loss, _DIFFERENCE_STEP, sample)

        history: list[tuple[float, np.ndarray]] = []
        final_step = minimise_lbfgs(
            compute_gradient,
            initial_point,
            max_steps=max_steps,
            callback=lambda loss, point: history.append((loss, point.copy())),
        )
        return history or [final_step]

    def _compute_loss(self, point: np.ndarray, row_indices: np.ndarray) -> float:
        gram_matrix = self._evaluator.compute_fidelities(_append_weights(self._rows[row_indices], point))
        return -compute_alignment(gram_matrix, self._targets[row_indices], self._row_weights[row_indices])


def compute_alignment(gram_matrix: np.ndarray, targets: np.ndarray, row_weights: np.ndarray) -> float:
    """Return the centred alignment of a Gram matrix with `targets`, [rows, outputs], or 0 if either is constant.

    A row of weight k counts as k copies.
    """
    frequencies = row_weights / row_weights.sum()
    scales = np.sqrt(frequencies)
    row_means = gram_matrix @ frequencies
    centred_matrix = (gram_matrix - row_means - row_means[:, None] + frequencies @ row_means) * np.outer(scales, scales)
    centred_targets = (targets - frequencies @ targets) * scales[:, None]
    matrix_norm = np.linalg.norm(centred_matrix)
    if matrix_norm < 1e-12 or not np.ptp(targets, axis=0).any():
        return 0.0
    target_norm = np.linalg.norm(centred_targets.T @ centred_targets)
    return float(np.vdot(centred_targets, centred_matrix @ centred_targets) / (matrix_norm * target_norm))


def _append_weights(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the evaluator's values, [inputs + weights, rows]."""
    return np.vstack([rows.T, np.tile(weights[:, None], len(rows))])


def _encode_targets(y: ArrayLike, row_count: int) -> np.ndarray:
    """Return numeric targets, or one-hot labels: [rows, outputs]."""
    cells = np.asarray(y)
    has_columns = cells.ndim == 2 and cells.shape[1] > 1
    if not has_columns and not (cells.dtype.kind == "f" and (cells != cells.round()).any()):
        classes, class_indices = encode_labels(y, row_count)
        return np.eye(classes.size)[class_indices]
    targets = check_finite("y", check_float_array("y", cells))
    if targets.shape[:1] != (row_count,):
        raise InputError(f"y must have a target for each of the {row_count:,} rows of X, not {list(targets.shape)}")
    return targets.reshape(row_count, -1) / (abs(targets).max() or 1)
