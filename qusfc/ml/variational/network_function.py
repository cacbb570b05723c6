"""A compiled circuit as a differentiable function of rows of inputs and of shared weights."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from qusfc.backends.contract import Backend, Evaluator, EvaluatorSpec
from qusfc.errors import InputError
from qusfc.ir.outcome_classes import count_classes
from qusfc.validation import check_choice, check_float_array
lazy from qusfc.backends.sampling_evaluator import SamplingEvaluator

# The limit on rows × parameters, and on rows × outputs, in one batch: 128 MB.
_MAX_BATCH_VALUES = 1 << 24
# The limit on the floats of one result: 2 GB.
MAX_RESULT_VALUES = 1 << 28
_FLOAT64 = np.dtype(float)

# Maps outputs, [rows, *output_shape], to a loss and its derivatives by them, in the same shape.
type OutputLoss[Loss] = Callable[[np.ndarray], tuple[Loss, ArrayLike]]


class Gradients(NamedTuple):
    """A loss's gradients. The last axis of one that was not requested is empty.

    Attributes:
        inputs: [rows, inputs].
        weights: [weights], summed over the rows.
    """

    inputs: np.ndarray
    weights: np.ndarray


class NetworkFunction:
    """Validates and batches the arguments of an evaluator, whose parameters are the inputs and then the weights.

    Args:
        output_shape: The shape of one row's outputs: (outputs,), or () for a scalar.
    """

    def __init__(self, backend: Backend, spec: EvaluatorSpec, input_count: int, output_shape: tuple[int, ...]) -> None:
        self.evaluator = backend.create_evaluator(spec)
        self._backend = backend
        self._spec = spec
        self._input_count = input_count
        self._parameter_count = len(spec.parameters)
        self._weight_count = self._parameter_count - input_count
        self._output_shape = output_shape
        self._output_count = math.prod(output_shape)
        self._values_per_row = max(self._parameter_count, self._output_count)

    def with_classes(self, outcome_classes: np.ndarray) -> NetworkFunction:
        """Return the function whose outputs are the probabilities of the classes, on the same backend and budget."""
        spec = replace(self._spec, observables=(), outcome_classes=outcome_classes)
        return NetworkFunction(self._backend, spec, self._input_count, (count_classes(outcome_classes),))

    def compute_outputs(self, X: ArrayLike, weights: ArrayLike) -> np.ndarray:
        """Return the outputs, [rows, *output_shape]. `weights` of the shape [sets, weights] add a first axis."""
        X, weights = self._validate_arguments(X, weights, max_weight_dimensions=2)
        weight_sets = weights if weights.ndim == 2 else weights[None]
        _check_result_size(len(weight_sets) * len(X), self._output_count)
        shape = *weights.shape[:-1], len(X), *self._output_shape
        shared_evaluator = self.evaluator.find_shared_evaluator(self._input_count, len(X))
        if shared_evaluator:
            return np.reshape([shared_evaluator.compute_expectations(X, item).T for item in weight_sets], shape)
        outputs = np.empty((len(weight_sets), len(X), self._output_count))
        for batch in self._split_rows(len(X), len(weight_sets)):
            batch_outputs = outputs[:, batch]
            values = self._build_values(X[batch], weight_sets)
            batch_outputs[:] = self.evaluator.compute_expectations(values).T.reshape(batch_outputs.shape)
        return outputs.reshape(shape)

    def compute_jacobian(self, X: ArrayLike, weights: ArrayLike, wrt: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs, and their derivatives by the inputs or weights: [rows, *output_shape, parameters]."""
        wrt = check_choice("wrt", wrt, ("weights", "inputs"))
        X, weights = self._validate_arguments(X, weights)
        outputs, jacobian = self._compute_stacked_jacobian(X, weights, wrt)
        if not self._output_shape:
            return outputs[0], jacobian.T
        return outputs.T, jacobian.T.reshape(len(X), self._output_count, len(jacobian))

    def compute_vjp(
        self, X: ArrayLike, weights: ArrayLike, cotangents: ArrayLike, wrt: str, cotangent_name: str = "cotangents"
    ) -> Gradients:
        """Return the product of `cotangents`, [rows, *output_shape], with the Jacobians that `wrt` selects."""
        wrt = check_choice("wrt", wrt, ("both", "weights", "inputs"))
        X, weights = self._validate_arguments(X, weights)
        cotangents = self._validate_cotangents(cotangent_name, cotangents, len(X))
        shared_evaluator = self.evaluator.find_shared_evaluator(self._input_count, len(X)) if wrt == "weights" else None
        if shared_evaluator:
            return Gradients(np.empty((len(X), 0)), shared_evaluator.compute_weight_gradient(X, weights, cotangents))
        _, gradient = self._compute_gradient(X, weights, cotangents, wrt)
        input_count = 0 if wrt == "weights" else self._input_count
        return Gradients(gradient[:input_count].T, gradient[input_count:].sum(axis=1))

    def compute_loss_gradient[Loss](
        self, X: ArrayLike, weights: ArrayLike, loss_function: OutputLoss[Loss], *, is_summed: bool
    ) -> tuple[Loss, np.ndarray]:
        """Return a loss of the outputs, and its gradient by the weights: [weights], or each row's, [weights, rows].

        A backend that samples runs all its circuits in one call, which on a device is one job.
        """
        X, weights = self._validate_arguments(X, weights)

        def evaluate_loss(outputs: np.ndarray) -> tuple[Loss, np.ndarray]:
            loss, slopes = loss_function(outputs.T if self._output_shape else outputs[0])
            return loss, self._validate_cotangents("the slopes of loss", slopes, len(X))

        shared_evaluator = self.evaluator.find_shared_evaluator(self._input_count, len(X)) if is_summed else None
        if shared_evaluator:
            loss, cotangents = evaluate_loss(shared_evaluator.compute_expectations(X, weights))
            return loss, shared_evaluator.compute_weight_gradient(X, weights, cotangents)
        if self._output_count == 1:
            # The Jacobian costs no more than the gradient, and comes in the same pass as the outputs.
            outputs, jacobian = self._compute_gradient(X, weights, None, "weights")
            loss, cotangents = evaluate_loss(outputs)
            return loss, jacobian.dot(cotangents[0]) if is_summed else jacobian * cotangents
        if not self.evaluator.is_adjoint:
            outputs, jacobians = self._measure_jacobians(X, weights, "weights")
            loss, cotangents = evaluate_loss(outputs)
            gradients = (jacobians * cotangents[:, None]).sum(axis=0)
        else:
            loss, cotangents = evaluate_loss(self.compute_outputs(X, weights).T)
            _, gradients = self._compute_gradient(X, weights, cotangents, "weights")
        return loss, gradients.sum(axis=1) if is_summed else gradients

    @cached_property
    def _inputs_last_evaluator(self) -> Evaluator:
        """An evaluator differentiates by its last parameters, so this one runs no shifted circuits for the weights."""
        parameters = self._spec.parameters
        reordered_parameters = [*parameters[self._input_count :], *parameters[: self._input_count]]
        return self._backend.create_evaluator(replace(self._spec, parameters=reordered_parameters))

    def _validate_arguments(
        self, X: ArrayLike, weights: ArrayLike, max_weight_dimensions: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        X = _convert_real_array("X", X)
        weights = _convert_real_array("weights", weights)
        if X.shape[1:] != (self._input_count,):
            raise InputError(f"X must have the shape [rows, {self._input_count}], not {list(X.shape)}")
        if weights.shape[-1:] != (self._weight_count,) or weights.ndim > max_weight_dimensions:
            raise InputError(f"weights must have the shape [{self._weight_count}], not {list(weights.shape)}")
        return X, weights

    def _validate_cotangents(self, name: str, cotangents: ArrayLike, row_count: int) -> np.ndarray:
        """Return `cotangents`, which must be [rows, *output_shape], as [outputs, rows]."""
        cotangents = _convert_real_array(name, cotangents)
        shape = row_count, *self._output_shape
        if cotangents.shape != shape:
            raise InputError(f"{name} must have the shape {list(shape)}, not {list(cotangents.shape)}")
        return cotangents.T if self._output_shape else cotangents[None]

    def _split_rows(self, row_count: int, set_count: int = 1) -> list[slice]:
        """Return the rows of each batch, when each row is evaluated with `set_count` sets of weights."""
        if set_count == 0:
            return []
        batch_size = max(_MAX_BATCH_VALUES // (self._values_per_row * set_count), 1)
        return [slice(start, start + batch_size) for start in range(0, row_count, batch_size)]

    def _build_values(self, X: np.ndarray, weight_sets: np.ndarray) -> np.ndarray:
        """Return the parameter values of every row with every set of weights: [parameters, sets × rows]."""
        values = np.empty((self._parameter_count, len(weight_sets), len(X)))
        values[: self._input_count] = X.T[:, None]
        values[self._input_count :] = weight_sets.T[:, :, None]
        return values.reshape(self._parameter_count, len(weight_sets) * len(X))

    def _prepare_gradient(self, X: np.ndarray, weights: np.ndarray, wrt: str) -> tuple[Evaluator, np.ndarray, int]:
        """Return the evaluator for `wrt`, its values, and the index of the first parameter to differentiate by."""
        values = np.empty((self._parameter_count, len(X)))
        if wrt == "inputs":
            values[: self._weight_count] = weights[:, None]
            values[self._weight_count :] = X.T
            return self._inputs_last_evaluator, values, self._weight_count
        values[: self._input_count] = X.T
        values[self._input_count :] = weights[:, None]
        return self.evaluator, values, 0 if wrt == "both" else self._input_count

    def _compute_gradient(
        self, X: np.ndarray, weights: np.ndarray, cotangents: np.ndarray | None, wrt: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs, [outputs, rows], and each row's gradient by what `wrt` selects, [parameters, rows]."""
        if len(X) <= 1 or len(X) * self._values_per_row <= _MAX_BATCH_VALUES:
            evaluator, values, first = self._prepare_gradient(X, weights, wrt)
            return evaluator.compute_gradient(values, cotangents, first)
        results = [
            self._compute_gradient(X[batch], weights, None if cotangents is None else cotangents[:, batch], wrt)
            for batch in self._split_rows(len(X))
        ]
        outputs, gradients = zip(*results, strict=True)
        return np.hstack(outputs), np.hstack(gradients)

    def _measure_jacobians(self, X: np.ndarray, weights: np.ndarray, wrt: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs and their derivatives, [outputs, parameters, rows], from one set of shifted circuits."""
        _check_result_size(len(X), self._output_count * self._parameter_count)
        evaluator, values, first = self._prepare_gradient(X, weights, wrt)
        return cast("SamplingEvaluator", evaluator).compute_jacobian(values, first)

    def _compute_stacked_jacobian(self, X: np.ndarray, weights: np.ndarray, wrt: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs, [outputs, rows], and their derivatives, [parameters, rows × outputs]."""
        output_count = self._output_count
        if output_count == 1:
            return self._compute_gradient(X, weights, None, wrt)
        _check_result_size(len(X), output_count * self._parameter_count)
        if self._spec.outcome_classes is not None and not self.evaluator.is_adjoint:
            outputs, jacobians = self._measure_jacobians(X, weights, wrt)
            return outputs, jacobians.transpose(1, 2, 0).reshape(jacobians.shape[1], outputs.size)
        _check_result_size(max(len(X), 1), output_count**2)
        # Each row is repeated once for each output, with a one-hot cotangent.
        cotangents = np.tile(np.eye(output_count), len(X))
        outputs, jacobian = self._compute_gradient(X.repeat(output_count, axis=0), weights, cotangents, wrt)
        return outputs[:, ::output_count], jacobian


def _convert_real_array(name: str, values: ArrayLike) -> np.ndarray:
    """Return `values` as a float array, without a copy if it is one."""
    if type(values) is np.ndarray and values.dtype is _FLOAT64:
        return values
    if issparse(values):
        raise InputError(f"{name} must be a dense array, not {type(values).__name__}")
    if isinstance(values, np.ndarray) and values.dtype.kind == "c":
        raise InputError(f"{name} must be real, not {values.dtype}")
    return check_float_array(name, values)


def _check_result_size(row_count: int, values_per_row: int) -> None:
    if row_count * values_per_row > MAX_RESULT_VALUES:
        raise InputError(
            f"{row_count:,} rows of {values_per_row:,} values each exceed the limit of {MAX_RESULT_VALUES:,} values: "
            "use fewer rows, observables or classes, or a vector-Jacobian product instead of a Jacobian"
        )
