"""The structure of a trained model (encoding, projection, circuit, readout) and the layout of its parameters."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qusfc.backends.execution import ExecutionContext
from qusfc.ml.preprocessing.encodings import Encoding, encode_rows
from qusfc.ml.variational.qnn import QNN
from qusfc.ml.variational.readout import Readout

# The scale that corresponds to a coordinate of 1.
SCALE_UNIT = 4.0
_INITIAL_SCALE = 2.0
# Weights start near zero, where gradients have not yet vanished.
_INITIAL_WEIGHT_DEVIATION = 0.3


class NetworkParameters(NamedTuple):
    """The trained values of a `Network`.

    Attributes:
        weights: The circuit's weights, [weights].
        scales, offsets: The readout's, [1 or outputs] and [outputs].
        projection: The matrix from the encoded features to the circuit's inputs, [inputs, features], or None.
    """

    weights: np.ndarray
    scales: np.ndarray
    offsets: np.ndarray
    projection: np.ndarray | None

    def project_features(self, features: np.ndarray) -> np.ndarray:
        """Return the circuit's inputs, [rows, inputs], for `features`, [rows, features]."""
        return features if self.projection is None else features @ self.projection.T


@dataclass(frozen=True)
class Network:
    """A map from rows to the scores ``scales * (expectations @ directions.T) + offsets``.

    An optimiser sees its `NetworkParameters` as one point: the weights, the scales, the offsets and the projection.

    Attributes:
        encoding: The fitted transformer from rows to features, or None if the rows are the features.
        inputs: The parameters of `circuit` that are inputs. The others are weights.
        scale_count: 1 if the outputs share a scale, and otherwise their number.
        projection_unit: The projection's entry that corresponds to a coordinate of 1. None if there is no projection.
    """

    encoding: Encoding | None
    circuit: QuantumCircuit
    inputs: list[Parameter]
    readout: Readout
    scale_count: int = 1
    projection_unit: float | None = None

    @property
    def weight_count(self) -> int:
        """The number of weights in the circuit."""
        return self.circuit.num_parameters - len(self.inputs)

    @property
    def output_count(self) -> int:
        """The number of scores of each row."""
        return len(self.readout.directions)

    def has_same_structure(self, other: Network) -> bool:
        """Return whether `other` has the same sizes, readout and encoding settings, whatever rows it was fitted to."""
        return self._describe_structure() == other._describe_structure()

    def encode_features(self, X: np.ndarray) -> np.ndarray:
        """Return the features, [rows, features], of validated rows."""
        return X if self.encoding is None else encode_rows(self.encoding, X)

    def create_qnn(self, context: ExecutionContext[int]) -> QNN:
        """Compile the circuit and its observables for `context`."""
        return QNN.from_circuit(
            self.circuit,
            self.inputs,
            self.readout.observables,
            backend=context.backend,
            shots=context.shots,
            seed=context.seed,
        )

    def sample_point(self, feature_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return a random point at which to start training."""
        weights = rng.normal(0, _INITIAL_WEIGHT_DEVIATION, self.weight_count)
        parts = [weights, np.full(self.scale_count, _INITIAL_SCALE / SCALE_UNIT), np.zeros(self.output_count)]
        if self.projection_unit is not None:
            parts.append(rng.normal(0, len(self.inputs) ** -0.5, len(self.inputs) * feature_count))
        return np.concatenate(parts)

    def split_point(self, point: np.ndarray) -> NetworkParameters:
        """Return the parameters that `point` holds."""
        offset_start = self.weight_count + self.scale_count
        offset_end = offset_start + self.output_count
        projection = None
        if self.projection_unit is not None:
            projection = self.projection_unit * point[offset_end:].reshape(len(self.inputs), -1)
        scales = SCALE_UNIT * point[self.weight_count : offset_start]
        return NetworkParameters(point[: self.weight_count], scales, point[offset_start:offset_end], projection)

    def join_parameters(self, parameters: NetworkParameters) -> np.ndarray:
        """Return the point that holds `parameters`: the inverse of `split_point`."""
        parts = [parameters.weights, parameters.scales / SCALE_UNIT, parameters.offsets]
        if parameters.projection is not None and self.projection_unit is not None:
            parts.append(parameters.projection.ravel() / self.projection_unit)
        return np.concatenate(parts)

    def compute_scores(self, parameters: NetworkParameters, expectations: np.ndarray) -> np.ndarray:
        """Return the scores, [rows, outputs], for `expectations`, [rows, observables]."""
        return parameters.scales * (expectations @ self.readout.directions.T) + parameters.offsets

    def _describe_structure(self) -> list[object]:
        # A loaded circuit may hold equivalent gates in place of the original ones, so gates are not compared.
        structure: list[object] = [self.circuit.num_qubits, len(self.inputs), self.weight_count]
        structure += [self.readout.observables, self.output_count]
        if self.encoding is not None:
            structure += [self.encoding.kind_, self.encoding.bandwidth, self.encoding.rescale]
        return structure
