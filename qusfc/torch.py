"""A `QNN` as a PyTorch layer. It needs the ``torch`` extra."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from qusfc.errors import InputError, require_extra
from qusfc.ir.outcome_classes import ClassMapping, convert_classes, count_classes
from qusfc.ml.variational.network_function import Gradients
from qusfc.ml.variational.qnn import QNN
from qusfc.validation import check_choice, check_finite, check_float_array

with require_extra("torch"):
    import torch

__all__ = ["QNNLayer"]


class QNNLayer(torch.nn.Module):
    """A `torch.nn.Module` that maps inputs, [..., in_features], to a `QNN`'s outputs, [..., out_features].

    The circuit runs on the network's backend, with its noise and shots, in double precision. The result has the
    promoted dtype of the inputs and the weights. A backward pass is one vector-Jacobian product, for only those of the
    inputs and weights that require a gradient. Second derivatives are not supported.

    Args:
        qnn: The network.
        output: "expectations" of the network's observables, or "probabilities" of the outcomes of all qubits.
        classes: For probabilities, each outcome's class index, or a function from the outcome to it.
        initial_weights: [weights]. By default they are uniform in [−1, 1], from PyTorch's generator.
        dtype: The floating-point dtype of `weight`. By default it is PyTorch's.

    Attributes:
        weight: The only parameter, and the only entry of `state_dict`: [weights].
        in_features, out_features: The sizes of the last axes. A single observable gives one output feature.

    Example:
        >>> from qiskit.circuit.library import real_amplitudes, zz_feature_map
        >>> layer = QNNLayer(QNN(zz_feature_map(2), real_amplitudes(2), ["IZ", "ZI"]))
        >>> model = torch.nn.Sequential(torch.nn.Linear(5, 2), layer)
        >>> model(torch.ones(8, 5)).shape
        torch.Size([8, 2])
    """

    def __init__(
        self,
        qnn: QNN,
        *,
        output: str = "expectations",
        classes: ClassMapping | None = None,
        initial_weights: ArrayLike | torch.Tensor | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(qnn, QNN):
            raise InputError(f"qnn must be a qusfc.ml.QNN, not {type(qnn).__name__}")
        if dtype is not None and not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
            raise InputError(f"dtype must be a real floating-point torch.dtype, such as torch.float64, not {dtype!r}")
        self.qnn = qnn
        self.output = check_choice("output", output, ("expectations", "probabilities"))
        self.in_features = qnn.input_count
        # An array, since a function may not be picklable. It is None for expectations.
        self._outcome_classes: np.ndarray | None = None
        if self.output == "probabilities":
            self._outcome_classes = convert_classes(classes, qnn.circuit.num_qubits)
            self._output_shape: tuple[int, ...] = (count_classes(self._outcome_classes),)
        elif classes is None:
            self._output_shape = qnn.output_shape
        else:
            raise InputError('classes has no effect on output="expectations": pass output="probabilities"')
        self.out_features = self._output_shape[0] if self._output_shape else 1

        self.weight = torch.nn.Parameter(torch.empty(qnn.weight_count, dtype=dtype))
        if initial_weights is None:
            self.reset_parameters()
        else:
            with torch.no_grad():
                self.weight.copy_(_convert_initial_weights(initial_weights, qnn.weight_count))

    def reset_parameters(self) -> None:
        """Draw the weights uniformly from [−1, 1]."""
        torch.nn.init.uniform_(self.weight, -1, 1)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return the outputs, [..., out_features], for `inputs`, [..., in_features]."""
        if not isinstance(inputs, torch.Tensor):
            raise InputError(f"inputs must be a torch.Tensor, not {type(inputs).__name__}: use torch.as_tensor")
        if inputs.shape[-1:] != (self.in_features,):
            raise InputError(f"inputs must have the shape [..., {self.in_features}], not {list(inputs.shape)}")
        return _QNNFunction.apply(inputs, self.weight, self)

    def extra_repr(self) -> str:
        """Return the sizes that printing a model shows."""
        return f"in_features={self.in_features}, out_features={self.out_features}, output={self.output!r}"

    def _compute_outputs(self, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self._outcome_classes is None:
            return self.qnn.expectation(X, weights)
        return self.qnn.compute_probabilities(X, weights, self._outcome_classes)

    def _compute_vjp(self, X: np.ndarray, weights: np.ndarray, cotangents: np.ndarray, wrt: str) -> Gradients:
        cotangents = cotangents.reshape(len(X), *self._output_shape)
        if self._outcome_classes is None:
            return self.qnn.compute_vjp(X, weights, cotangents, wrt)
        return self.qnn.compute_probability_vjp(X, weights, cotangents, self._outcome_classes, wrt)


class _Context(Protocol):
    """The members of PyTorch's autograd context that `_QNNFunction` uses."""

    layer: QNNLayer
    saved_tensors: tuple[torch.Tensor, ...]
    needs_input_grad: tuple[bool, ...]

    def save_for_backward(self, *tensors: torch.Tensor) -> None: ...


class _QNNFunction(torch.autograd.Function):
    """The autograd node of a `QNNLayer`. It flattens the leading dimensions itself, to keep the graph to one node."""

    @staticmethod
    def forward(ctx: _Context, inputs: torch.Tensor, weight: torch.Tensor, layer: QNNLayer) -> torch.Tensor:
        dtype = torch.promote_types(inputs.dtype, weight.dtype)
        if dtype.is_complex:
            raise InputError(f"inputs and weight must be real, not {inputs.dtype} and {weight.dtype}")
        ctx.save_for_backward(inputs, weight)
        ctx.layer = layer
        outputs = layer._compute_outputs(_to_rows(inputs), _to_array(weight))
        return torch.from_numpy(outputs.reshape(*inputs.shape[:-1], layer.out_features)).to(inputs.device, dtype)

    @staticmethod
    def backward(ctx: _Context, cotangents: torch.Tensor) -> tuple[torch.Tensor | None, torch.Tensor | None, None]:
        # PyTorch's `once_differentiable` would silently treat the gradient as a constant if `cotangents` is one.
        if torch.is_grad_enabled():
            raise InputError("QNNLayer has no second derivatives: use create_graph=False")
        inputs, weight = ctx.saved_tensors
        needs_inputs, needs_weight, _ = ctx.needs_input_grad
        wrt = "weights"
        if needs_inputs:
            wrt = "both" if needs_weight else "inputs"
        gradients = ctx.layer._compute_vjp(_to_rows(inputs), _to_array(weight), _to_array(cotangents), wrt)
        input_gradient = torch.from_numpy(gradients.inputs.reshape(inputs.shape)).to(inputs) if needs_inputs else None
        weight_gradient = torch.from_numpy(gradients.weights).to(weight) if needs_weight else None
        return input_gradient, weight_gradient, None


def _to_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.double().numpy(force=True)


def _to_rows(tensor: torch.Tensor) -> np.ndarray:
    """Return `tensor`, [..., features], as a float array [rows, features]."""
    return _to_array(tensor).reshape(tensor.shape[:-1].numel(), tensor.shape[-1])


def _convert_initial_weights(initial_weights: ArrayLike | torch.Tensor, weight_count: int) -> torch.Tensor:
    values = initial_weights.tolist() if isinstance(initial_weights, torch.Tensor | np.ndarray) else initial_weights
    weights = check_finite("initial_weights", check_float_array("initial_weights", values))
    if weights.shape != (weight_count,):
        raise InputError(f"initial_weights must have the shape [{weight_count}], not {list(weights.shape)}")
    return torch.from_numpy(weights)
