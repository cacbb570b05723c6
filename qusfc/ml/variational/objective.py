"""The training data of a network, and its loss as a function of all its trainable parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qusfc.ml.preprocessing.weights import merge_duplicate_rows
from qusfc.ml.variational.losses import LossFunction
from qusfc.ml.variational.network import SCALE_UNIT, Network
from qusfc.ml.variational.qnn import QNN


class TrainingData(NamedTuple):
    """Rows or their features, [rows, columns], with `targets`, [rows, outputs], and `row_weights`, [rows]."""

    X: np.ndarray
    targets: np.ndarray
    row_weights: np.ndarray

    def select_rows(self, indices: np.ndarray) -> TrainingData:
        """Return the rows at `indices`, which may be a mask."""
        return TrainingData(self.X[indices], self.targets[indices], self.row_weights[indices])

    def merge_duplicates(self) -> TrainingData:
        """Return the distinct rows of positive weight, in a canonical order, each with its total weight."""
        indices, row_weights = merge_duplicate_rows(self.X, self.targets, self.row_weights)
        return self.select_rows(indices)._replace(row_weights=row_weights)


class GradientEstimate(NamedTuple):
    """A loss, its gradient, and the derivatives of its sum over the rows by the expectations: [rows, observables]."""

    loss: float
    gradient: np.ndarray
    cotangents: np.ndarray


@dataclass(frozen=True)
class NetworkLoss:
    """The weighted mean loss of a network's scores, with an L2 penalty. It is a `TrainingObjective`.

    Attributes:
        qnn: The compiled circuit of `network`.
        data: The encoded features, with their targets and weights.
        regularisation: The coefficient of the point's squared norm, relative to the summed loss.
    """

    network: Network
    qnn: QNN
    data: TrainingData
    loss_function: LossFunction
    regularisation: float = 0.0

    @property
    def row_count(self) -> int:
        """The number of training rows."""
        return len(self.data.X)

    @property
    def step_scales(self) -> np.ndarray | float:
        """The factor on each coordinate's step. A row of the projection moves its angle through all the features."""
        network = self.network
        if network.projection_unit is None:
            return 1.0
        angle_per_unit = network.projection_unit * np.abs(self.data.X).sum(axis=1).mean()
        other_count = network.weight_count + network.scale_count + network.output_count
        return np.repeat([1, 1 / max(angle_per_unit, 1)], [other_count, len(network.inputs) * self.data.X.shape[1]])

    def compute_losses(self, points: np.ndarray) -> np.ndarray:
        """Return the loss at each of `points`, [points, dimensions], from one batch of circuits."""
        parameter_sets = [self.network.split_point(point) for point in points]
        weight_sets = points[:, : self.network.weight_count]
        if self.network.projection_unit is None:
            expectation_sets = self.qnn.expectation(self.data.X, weight_sets)
        else:
            # Each angle of a projected circuit is an input plus a weight, so the inputs can carry both.
            angles = np.vstack([item.project_features(self.data.X) + item.weights for item in parameter_sets])
            expectations = self.qnn.expectation(angles, np.zeros(self.network.weight_count))
            expectation_sets = expectations.reshape(len(points), self.row_count, -1)
        row_losses = [
            self.loss_function(self.network.compute_scores(parameters, expectations), self.data.targets)[0]
            for parameters, expectations in zip(parameter_sets, expectation_sets, strict=True)
        ]
        return (np.array(row_losses) * self._relative_weights).mean(axis=1) + self._l2_penalty * (points**2).sum(axis=1)

    def compute_gradient(self, point: np.ndarray, row_indices: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        """Return the loss over the rows at `row_indices` (by default all), and its gradient, [dimensions]."""
        estimate = self.estimate_gradient(point, row_indices)
        return estimate.loss, estimate.gradient

    def estimate_gradient(self, point: np.ndarray, row_indices: np.ndarray | None = None) -> GradientEstimate:
        """Return the results of `compute_gradient`, with the cotangents that scale the shot noise in them."""
        parameters = self.network.split_point(point)
        directions = self.network.readout.directions
        rows = slice(None) if row_indices is None else row_indices
        features = self.data.X[rows]
        row_weights = self._relative_weights[rows]

        def differentiate_readout(expectations: np.ndarray) -> tuple[GradientEstimate, np.ndarray]:
            """Return the mean loss, with its summed gradient by the scales and offsets, and the cotangents."""
            outputs = expectations @ directions.T
            scores = parameters.scales * outputs + parameters.offsets
            row_losses, score_gradients = self.loss_function(scores, self.data.targets[rows])
            score_gradients = score_gradients * row_weights[:, None]
            scale_axis = None if self.network.scale_count == 1 else 0
            scale_gradient = SCALE_UNIT * np.atleast_1d((score_gradients * outputs).sum(axis=scale_axis))
            gradient = np.concatenate([scale_gradient, score_gradients.sum(axis=0)])
            cotangents = parameters.scales * score_gradients @ directions
            return GradientEstimate((row_losses * row_weights).mean(), gradient, cotangents), cotangents

        projection_unit = self.network.projection_unit
        readout, circuit_gradient = self.qnn.compute_loss_and_gradient(
            parameters.project_features(features),
            parameters.weights,
            differentiate_readout,
            per_row=projection_unit is not None,
        )
        if projection_unit is None:
            gradient_parts = [circuit_gradient, readout.gradient]
        else:
            # Each angle of a projected circuit is an input plus a weight, so both have the same derivative.
            projection_gradient = projection_unit * (circuit_gradient.T @ features).ravel()
            gradient_parts = [circuit_gradient.sum(axis=0), readout.gradient, projection_gradient]
        loss = readout.loss + self._l2_penalty * point @ point
        gradient = np.concatenate(gradient_parts) / len(features) + 2 * self._l2_penalty * point
        return GradientEstimate(loss, gradient, readout.cotangents)

    @cached_property
    def _relative_weights(self) -> np.ndarray:
        return self.data.row_weights / self.data.row_weights.mean()

    @cached_property
    def _l2_penalty(self) -> float:
        return self.regularisation / self.data.row_weights.sum()
