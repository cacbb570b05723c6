"""A quantum neural network: expectations and probabilities of a circuit, and their derivatives."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qusfc.backends.contract import EvaluatorSpec
from qusfc.backends.registry import BackendLike, create_context
from qusfc.ir.observables import Observables, convert_observables
from qusfc.ir.outcome_classes import ClassMapping, convert_classes
from qusfc.ml.variational.circuits import check_circuit, compose_circuits
from qusfc.ml.variational.network_function import Gradients, NetworkFunction, OutputLoss
from qusfc.noise.resolution import NoiseLike

# They hold the backend, so a copy compiles them again.
_COMPILED_ATTRIBUTES = ("_expectations", "_probability_functions")


class QNN:
    """⟨observable⟩ after a feature map of the inputs, followed by an ansatz of the weights.

    Each circuit takes its values in the order of its own ``parameters``. The names in one never affect the other.

    Args:
        feature_map, ansatz: Unitary circuits on the same number of qubits. The final measurements of each are dropped.
        observable: A Hermitian observable of any type that Qiskit's `EstimatorV2` accepts, such as ``"IZ"`` or a
            `SparsePauliOp`. By default, Z on every qubit. A list of them adds an axis to each result, after the rows.
        inputs: The feature map's parameters that are inputs, in the order of the columns. By default all are.
            The others are the first weights.
        backend, noise: A simulator's name or a device, and a `Noise` or the path of its file.
        shots: The shots of each circuit. None gives exact values on a simulator.
        seed: Seeds the shots.

    Attributes:
        circuit: The composed circuit, with its inputs renamed ``x[i]`` and its weights ``w[i]``.
        input_count, weight_count: The number of inputs and of weights.

    Example:
        >>> from qiskit.circuit.library import real_amplitudes, zz_feature_map
        >>> network = QNN(zz_feature_map(2), real_amplitudes(2, reps=1))
        >>> X = np.ones((3, 2))
        >>> weights = np.zeros(network.weight_count)
        >>> network.expectation(X, weights).shape, network.jacobian(X, weights).shape
        ((3,), (3, 4))
    """

    def __init__(
        self,
        feature_map: QuantumCircuit,
        ansatz: QuantumCircuit,
        observable: Observables | None = None,
        *,
        inputs: Iterable[Parameter] | None = None,
        backend: BackendLike = "native",
        shots: int | None = None,
        noise: NoiseLike = None,
        seed: int | None = None,
    ) -> None:
        self.inputs = None if inputs is None else list(inputs)
        self.backend = backend
        self.shots = shots
        self.noise = noise
        self.seed = seed
        composed = compose_circuits(feature_map, ansatz, self.inputs)
        self.circuit = composed.circuit
        self.input_count = len(composed.inputs)
        self.weight_count = len(composed.weights)
        self._parameters = [*composed.inputs, *composed.weights]
        # Copies, so that `save` stores this network even if the caller modifies the arguments later.
        self.feature_map = feature_map.copy()
        self.ansatz = ansatz.copy()
        self.observable = copy(observable)
        if observable is None:
            observable = "Z" * self.circuit.num_qubits
        self._observables, self._has_observable_axis = convert_observables(observable, self.circuit.num_qubits)
        _ = self._expectations  # compiling now reports an invalid circuit or backend at construction

    @classmethod
    def from_circuit(
        cls,
        circuit: QuantumCircuit,
        inputs: Iterable[Parameter],
        observable: Observables | None = None,
        *,
        backend: BackendLike = "native",
        shots: int | None = None,
        noise: NoiseLike = None,
        seed: int | None = None,
    ) -> Self:
        """Return the network of one circuit. Its parameters other than `inputs` are the weights, in its own order.

        Example:
            >>> x = Parameter("x")
            >>> circuit = QuantumCircuit(1)
            >>> _ = circuit.ry(Parameter("a") * x, 0)
            >>> QNN.from_circuit(circuit, [x]).expectation([[0], [1]], [np.pi])
            array([ 1., -1.])
        """
        empty_ansatz = QuantumCircuit(check_circuit("circuit", circuit).num_qubits)
        return cls(
            circuit, empty_ansatz, observable, inputs=inputs, backend=backend, shots=shots, noise=noise, seed=seed
        )

    def expectation(self, X: ArrayLike, weights: ArrayLike) -> np.ndarray:
        """Return the expectations, [rows], for `X`, [rows, inputs]. For `weights`, [sets, weights]: [sets, rows]."""
        return self._expectations.compute_outputs(X, weights)

    def jacobian(self, X: ArrayLike, weights: ArrayLike, wrt: str = "weights") -> np.ndarray:
        """Return the derivatives of the expectations: [rows, weights], or [rows, inputs] if `wrt` is "inputs"."""
        return self._expectations.compute_jacobian(X, weights, wrt)[1]

    def expectation_and_jacobian(
        self, X: ArrayLike, weights: ArrayLike, wrt: str = "weights"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the results of `expectation` and `jacobian` from one pass."""
        return self._expectations.compute_jacobian(X, weights, wrt)

    def gradient(self, X: ArrayLike, weights: ArrayLike, slopes: ArrayLike) -> np.ndarray:
        """Return a loss's gradient, [weights], from `slopes`: its derivatives with respect to the expectations.

        This vector-Jacobian product takes one pass for any number of observables, unlike the Jacobian.
        """
        return self._expectations.compute_vjp(X, weights, slopes, "weights", cotangent_name="slopes").weights

    def compute_loss_and_gradient[Loss](
        self, X: ArrayLike, weights: ArrayLike, loss: OutputLoss[Loss], *, per_row: bool = False
    ) -> tuple[Loss, np.ndarray]:
        """Return a loss and its gradient, [weights], by the fastest route. On a device it takes one job.

        Args:
            loss: Maps the expectations to the loss, and to its derivatives with respect to them.
            per_row: Whether to return each row's part of the gradient instead, [rows, weights].

        Example:
            >>> from qiskit.circuit.library import real_amplitudes, zz_feature_map
            >>> network = QNN(zz_feature_map(2), real_amplitudes(2, reps=1))
            >>> _, gradient = network.compute_loss_and_gradient([[1, 2]], np.ones(4), lambda z: (z @ z, 2 * z))
            >>> gradient.shape
            (4,)
        """
        value, gradient = self._expectations.compute_loss_gradient(X, weights, loss, is_summed=not per_row)
        return value, gradient.T

    def compute_vjp(self, X: ArrayLike, weights: ArrayLike, cotangents: ArrayLike, wrt: str = "both") -> Gradients:
        """Return a loss's gradients with respect to the `inputs`, [rows, inputs], and `weights`, from one pass.

        Args:
            cotangents: The loss's derivatives with respect to the expectations, in their shape.
            wrt: "both", "inputs" or "weights". A gradient that is not requested is empty and runs no circuits.
        """
        return self._expectations.compute_vjp(X, weights, cotangents, wrt)

    def compute_probabilities(
        self, X: ArrayLike, weights: ArrayLike, classes: ClassMapping | None = None
    ) -> np.ndarray:
        """Return the probability of each outcome of all qubits, [rows, outcomes], in Qiskit's order.

        With shots they are frequencies. For `weights`, [sets, weights], the result is [sets, rows, outcomes].

        Args:
            classes: Each outcome's class index, or a function from the outcome to it. The result is then
                [rows, classes].

        Example:
            >>> from qiskit.circuit.library import real_amplitudes, z_feature_map
            >>> network = QNN(z_feature_map(2, reps=1), real_amplitudes(2, reps=1))
            >>> network.compute_probabilities([[1, 2]], np.zeros(4), classes=[0, 1, 1, 1])
            array([[0.25, 0.75]])
        """
        probabilities = self._get_probability_function(classes).compute_outputs(X, weights)
        # Rounding and readout mitigation can give slightly negative values.
        np.maximum(probabilities, 0, out=probabilities)
        probabilities /= probabilities.sum(axis=-1, keepdims=True)
        return probabilities

    def compute_probability_jacobian(
        self, X: ArrayLike, weights: ArrayLike, classes: ClassMapping | None = None, wrt: str = "weights"
    ) -> np.ndarray:
        """Return the derivatives of `compute_probabilities`: [rows, classes, weights] or [rows, classes, inputs]."""
        return self._get_probability_function(classes).compute_jacobian(X, weights, wrt)[1]

    def compute_probability_vjp(
        self,
        X: ArrayLike,
        weights: ArrayLike,
        cotangents: ArrayLike,
        classes: ClassMapping | None = None,
        wrt: str = "both",
    ) -> Gradients:
        """Return the gradients of `compute_vjp` for `cotangents`, [rows, classes], of `compute_probabilities`."""
        return self._get_probability_function(classes).compute_vjp(X, weights, cotangents, wrt)

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape of one row's expectations: (observables,) for a list of observables, and otherwise ()."""
        return (len(self._observables),) if self._has_observable_axis else ()

    @property
    def is_exact(self) -> bool:
        """Whether the results are free of shot noise."""
        return self._expectations.evaluator.is_exact

    @property
    def is_adjoint(self) -> bool:
        """Whether a gradient takes one pass of the native simulator, rather than two circuits for each weight."""
        return self._expectations.evaluator.is_adjoint

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in self.__dict__.items() if name not in _COMPILED_ATTRIBUTES}

    @cached_property
    def _expectations(self) -> NetworkFunction:
        context = create_context(self.backend, self.shots, self.noise, self.seed)
        spec = EvaluatorSpec(
            self.circuit, self._parameters, self._observables, "auto", context.resolve_shots(), self.seed
        )
        return NetworkFunction(context.backend, spec, self.input_count, self.output_shape)

    @cached_property
    def _probability_functions(self) -> dict[bytes, NetworkFunction]:
        return {}

    def _get_probability_function(self, classes: ClassMapping | None) -> NetworkFunction:
        outcome_classes = convert_classes(classes, self.circuit.num_qubits)
        key = outcome_classes.tobytes()
        if key not in self._probability_functions:
            self._probability_functions[key] = self._expectations.with_classes(outcome_classes)
        return self._probability_functions[key]
