"""Records each step of a fit in its estimator, validates it, and calls the user's callback."""

import inspect
from array import array
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from qusfc.ml.training import TrainingCallback, TrainingObjective
from qusfc.ml.variational.adaptive_shots import AdaptiveShotLoss
from qusfc.ml.variational.early_stopping import (
    EarlyStopping,
)
from qusfc.ml.variational.fitted_network import FittedNetworkEstimator
from qusfc.ml.variational.network import Network
from qusfc.ml.variational.objective import NetworkLoss
from qusfc.ml.variational.target_scaling import TargetScaling


class FitRecorder:
    """Sets an estimator's fitted attributes after each step, so that a callback or an interrupt finds a model.

    Args:
        fitted_state: The attributes, by name, that are set at the first step.
    """

    def __init__(
        self,
        estimator: FittedNetworkEstimator,
        network: Network,
        scaling: TargetScaling,
        fitted_state: Mapping[str, object],
        objective: TrainingObjective,
        validation_objective: NetworkLoss | None,
    ) -> None:
        self._estimator = estimator
        self._network = network
        self._scaling = scaling
        self._fitted_state = fitted_state
        self._objective = objective
        self._validation_objective = validation_objective
        self._losses = array("d", estimator.loss_history_ if estimator._is_continuing() else ())
        self._shots: list[int] = []
        self._has_stored_network = False
        self._callback_keywords = {"model": estimator} if _has_model_parameter(estimator.callback) else {}
        self._early_stopping = EarlyStopping(estimator.early_stopping_steps)

    def store_step(self, loss: float, point: np.ndarray) -> None:
        """Make the estimator the model at `point`."""
        estimator = self._estimator
        if not self._has_stored_network:
            estimator._store_network(self._network)
            for name, value in self._fitted_state.items():
                setattr(estimator, name, value)
            self._has_stored_network = True
        self._losses.append(loss)
        estimator.loss_history_ = np.array(self._losses)
        if isinstance(self._objective, AdaptiveShotLoss):
            self._shots.append(self._objective.shots)
            estimator.shot_history_ = np.array(self._shots)
        self._store_point(point)

    def record_step(self, step: int, loss: float, point: np.ndarray) -> bool:
        """Store a step, validate it and call the user's callback. Return whether training should stop."""
        self.store_step(loss, point)
        if self._validation_objective is not None:
            self._early_stopping.record_step(self._validation_objective.compute_losses(point[None])[0], point)
            self._estimator.validation_loss_history_ = np.array(self._early_stopping.losses)
        callback = self._estimator.callback
        try:
            is_stopped_by_callback = callback is not None and callback(step, loss, point, **self._callback_keywords)
        except StopIteration:  # SciPy's signal to stop early
            return True
        return bool(is_stopped_by_callback) or self._early_stopping.should_stop

    def restore_best_step(self) -> None:
        """With early stopping, make the estimator the model of lowest validation loss."""
        if self._early_stopping.best_point is not None:
            self._store_point(self._early_stopping.best_point)

    def _store_point(self, point: np.ndarray) -> None:
        self._estimator._store_parameters(self._scaling.apply(self._network.split_point(point)))


def _has_model_parameter(callback: TrainingCallback | None) -> bool:
    """Return whether `callback` has a parameter named ``model`` that does not already have a value."""
    if callback is not None:
        with suppress(ValueError):  # some built-in functions have no signature
            parameter = inspect.signature(callback).parameters.get("model")
            return parameter is not None and parameter.default is inspect.Parameter.empty
    return False
