"""The fitted state of a network estimator, and the scores that it gives on any backend."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from qusfc.backends.contract import SeedLike
from qusfc.backends.execution import ExecutionContext
from qusfc.backends.registry import BackendLike, create_context
from qusfc.ml.measurement_cache import CachingEstimator
from qusfc.ml.preprocessing.feature_validation import validate_features
from qusfc.ml.training import TrainingCallback
from qusfc.ml.variational.network import Network, NetworkParameters
from qusfc.ml.variational.readout import Readout
from qusfc.ml.variational.training_plan import Initialisation
from qusfc.noise.resolution import NoiseLike


class FittedNetworkEstimator(CachingEstimator):
    """Stores a `Network` and its parameters as the fitted attributes that `QNNClassifier` documents."""

    callback: TrainingCallback | None
    early_stopping_steps: int
    warm_start: bool
    backend: BackendLike
    shots: int | None
    noise: NoiseLike
    random_state: SeedLike
    # These defaults apply to a model that version 0.1.0 saved.
    is_simulated_fit_ = False
    initialisation_ = Initialisation.RANDOM.value
    shot_history_: np.ndarray | None = None
    input_indices_: list[int] | None = None
    projection_: np.ndarray | None = None
    validation_loss_history_: np.ndarray | None = None
    tuned_parameters_: Mapping[str, float] = {}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def _is_continuing(self) -> bool:
        return bool(self.warm_start) and self.__sklearn_is_fitted__()

    def _compute_scores(self, X: ArrayLike) -> np.ndarray:
        """Return the score of each output, [rows, outputs]."""
        check_is_fitted(self)
        network = self._get_network()
        parameters = self._get_parameters()
        input_values = parameters.project_features(network.encode_features(validate_features(self, X, reset=False)))

        def compute_expectations(context: ExecutionContext[int]) -> np.ndarray:
            return network.create_qnn(context).expectation(input_values, self.weights_)

        context = self._create_context()

        def measure_rows() -> np.ndarray:
            identity = ("predict", input_values, self.weights_, self.shots)
            with context.open_run(*identity, is_refitted=self.is_simulated_fit_) as run:
                run.check_budget(compute_expectations, f"predicting {len(input_values):,} rows", "rows or shots")
                return compute_expectations(run)

        expectations = self._measure_once(
            context.backend, input_values, measure_rows, circuit=self.circuit_, weights=self.weights_.copy()
        )
        return network.compute_scores(parameters, expectations)

    def _get_network(self) -> Network:
        parameters = list(self.circuit_.parameters)
        # In every circuit that version 0.1.0 saved, the inputs follow the weights.
        indices = range(len(self.weights_), len(parameters)) if self.input_indices_ is None else self.input_indices_
        inputs = [parameters[index] for index in indices]
        readout = Readout(self.observables_, self.directions_)
        return Network(self.encoding_, self.circuit_, inputs, readout, np.size(self.scale_))

    def _store_network(self, network: Network) -> None:
        indices_by_parameter = {parameter: index for index, parameter in enumerate(network.circuit.parameters)}
        self.encoding_ = network.encoding
        self.circuit_ = network.circuit
        self.input_indices_ = [indices_by_parameter[parameter] for parameter in network.inputs]
        self.observables_ = network.readout.observables
        self.directions_ = network.readout.directions

    def _get_parameters(self) -> NetworkParameters:
        return NetworkParameters(self.weights_, np.atleast_1d(self.scale_), self.offsets_, self.projection_)

    def _store_parameters(self, parameters: NetworkParameters) -> None:
        self.scale_ = parameters.scales[0] if parameters.scales.size == 1 else parameters.scales
        self.offsets_ = parameters.offsets
        self.projection_ = parameters.projection
        self.weights_ = parameters.weights.copy()

    def _create_context(self) -> ExecutionContext[SeedLike]:
        return create_context(self.backend, self.shots, self.noise, self.random_state)
