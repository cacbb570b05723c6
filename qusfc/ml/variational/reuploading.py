"""A classifier without entanglement that encodes the data again in every layer."""

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qusfc.backends.contract import SeedLike
from qusfc.backends.registry import BackendLike
from qusfc.errors import InputError
from qusfc.ml.feature_maps import MAX_QUBITS
from qusfc.ml.preprocessing.encodings import Encoding
from qusfc.ml.preprocessing.labels import ClassWeight
from qusfc.ml.training import DEFAULT_BATCH_SIZE, DEFAULT_LEARNING_RATE, TrainingCallback
from qusfc.ml.variational.circuits import NetworkCircuit, check_weight_count
from qusfc.ml.variational.classifier import VariationalClassifier
from qusfc.ml.variational.early_stopping import DEFAULT_EARLY_STOPPING_STEPS, DEFAULT_VALIDATION_FRACTION
from qusfc.ml.variational.losses import LossLike
from qusfc.ml.variational.network import Network
from qusfc.ml.variational.projection import build_projected_network
from qusfc.ml.variational.readout import select_local_readout
from qusfc.ml.variational.tuning import Hyperparameters, SearchSpace, SizeOption, define_search_space
from qusfc.noise.resolution import NoiseLike
from qusfc.optimizers.external import Minimiser
from qusfc.validation import check_integer

DEFAULT_LAYERS = 5
_PROJECTED_QUBITS = (4, 1)
_PROJECTED_LAYERS = (4, 2, 8)
# Without a projection, data with more columns is reduced to this many principal components.
MAX_FEATURES = 16


class ReuploadingClassifier(VariationalClassifier):
    """Data re-uploading (Pérez-Salinas and others, 2020): each layer rotates one qubit by w + w′x for each feature x.

    The rotations alternate between the Y and Z axes. Two classes are separated by ⟨Z⟩, and more by fixed directions
    on the Bloch sphere. The other arguments, and the attributes, are as in `QNNClassifier`.

    Args:
        layers: The number of times that the data is encoded. By default it is tuned, or 5 if no search runs.
        qubits: The number of qubits, which are not entangled. More than one needs a projection. By default it is
            tuned, or 1 without a projection.
        projection: Whether each layer is instead RY and RZ by trained linear combinations of all the features. By
            default it is if a search runs and `layers` is not given, or if `qubits` exceeds 1.

    Example:
        >>> X = np.random.default_rng(0).uniform(-1, 1, (80, 2))
        >>> is_inside = (X**2).sum(axis=1) < 2 / np.pi
        >>> ReuploadingClassifier(random_state=0).fit(X, is_inside).predict([[0, 0], [1, 1]]).tolist()
        [True, False]
    """

    def __init__(
        self,
        layers: int | None = None,
        *,
        qubits: int | None = None,
        projection: bool | None = None,
        bandwidth: float | None = None,
        regularisation: float | None = None,
        loss: LossLike | None = None,
        class_weight: ClassWeight = None,
        optimiser: str | Minimiser = "auto",
        steps: int | None = None,
        batch_size: int = DEFAULT_BATCH_SIZE,
        learning_rate: float = DEFAULT_LEARNING_RATE,
        initial_point: ArrayLike | str | None = None,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = DEFAULT_VALIDATION_FRACTION,
        early_stopping_steps: int = DEFAULT_EARLY_STOPPING_STEPS,
        callback: TrainingCallback | None = None,
        backend: BackendLike = "native",
        shots: int | None = None,
        noise: NoiseLike = None,
        random_state: SeedLike = None,
    ) -> None:
        self.layers = layers
        self.qubits = qubits
        self.projection = projection
        self.bandwidth = bandwidth
        self.regularisation = regularisation
        self.loss = loss
        self.class_weight = class_weight
        self.optimiser = optimiser
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.initial_point = initial_point
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.early_stopping_steps = early_stopping_steps
        self.callback = callback
        self.backend = backend
        self.shots = shots
        self.noise = noise
        self.random_state = random_state

    def _define_search_space(self) -> SearchSpace:
        projection = self.projection
        if projection is None and self.qubits not in (None, 1):
            projection = True
        elif projection is None and self.layers is not None:
            projection = False
        return define_search_space(
            projection=projection,
            bandwidth=self.bandwidth,
            regularisation=self.regularisation,
            sizes={
                "qubits": SizeOption(self.qubits, 1, _PROJECTED_QUBITS),
                "layers": SizeOption(self.layers, DEFAULT_LAYERS, _PROJECTED_LAYERS),
            },
        )

    def _build_network(self, X: np.ndarray, output_count: int, hyperparameters: Hyperparameters) -> Network:
        layer_count = check_integer("layers", hyperparameters["layers"], 1, 10**6)
        bandwidth = hyperparameters["bandwidth"]
        qubit_count = check_integer("qubits", hyperparameters["qubits"], 1, MAX_QUBITS)
        readout = select_local_readout(qubit_count, output_count)
        if hyperparameters["projection"]:
            return build_projected_network(X, qubit_count, layer_count, bandwidth, readout, is_entangled=False)
        if qubit_count > 1:
            raise InputError(f"qubits={qubit_count} needs a projection: set projection=True, or omit qubits")
        # A single column is encoded twice, since rotations about one axis would merge into one.
        feature_count = min(max(X.shape[1], 2), MAX_FEATURES)
        circuit, inputs, _ = _build_reuploading_circuit(feature_count, layer_count)
        return Network(Encoding("angle", feature_count, bandwidth=bandwidth).fit(X), circuit, list(inputs), readout)


def _build_reuploading_circuit(feature_count: int, layer_count: int) -> NetworkCircuit:
    rotation_count = layer_count * feature_count
    inputs = ParameterVector("x", feature_count)
    weights = ParameterVector("w", check_weight_count(2 * rotation_count))
    circuit = QuantumCircuit(1)
    for index in range(rotation_count):
        angle = weights[2 * index] + weights[2 * index + 1] * inputs[index % feature_count]
        # The first and last rotations are about Y, since a Z rotation would have no effect there.
        if index % 2 == 0 or index == rotation_count - 1:
            circuit.ry(angle, 0)
        else:
            circuit.rz(angle, 0)
    return NetworkCircuit(circuit, inputs, weights)
