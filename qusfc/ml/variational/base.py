"""The base class of the trained networks: it selects a network, and fits it on any backend."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from qusfc.backends.execution import ExecutionContext
from qusfc.errors import InputError
from qusfc.ml.preprocessing.feature_validation import validate_features
from qusfc.ml.training import Trainer
from qusfc.ml.variational.early_stopping import (
    DEFAULT_EARLY_STOPPING_STEPS,
    DEFAULT_VALIDATION_FRACTION,
    split_validation_rows,
)
from qusfc.ml.variational.fit_recorder import FitRecorder
from qusfc.ml.variational.fitted_network import FittedNetworkEstimator
from qusfc.ml.variational.losses import LossFunction, LossLike, resolve_loss
from qusfc.ml.variational.network import Network
from qusfc.ml.variational.objective import TrainingData
from qusfc.ml.variational.run_identity import identify_fit
from qusfc.ml.variational.target_scaling import TargetScaling
from qusfc.ml.variational.training_plan import Initialisation, TrainingProblem, create_fine_tuning_trainer
from qusfc.ml.variational.tuning import (
    CrossValidator,
    Hyperparameters,
    SearchSpace,
    is_search_useful,
    search_hyperparameters,
)
from qusfc.numerics.blas import limit_blas_threads
from qusfc.optimizers.external import Minimiser
from qusfc.validation import check_choice, check_finite, check_float, check_float_array


class VariationalEstimator(FittedNetworkEstimator, ABC):
    """An estimator that scores each output from the expectations of a circuit of inputs and trained weights."""

    _named_losses: ClassVar[Mapping[str, LossFunction]]
    bandwidth: float | None
    regularisation: float | None
    projection: bool | None
    loss: LossLike | None
    optimiser: str | Minimiser
    steps: int | None
    batch_size: int
    learning_rate: float
    initial_point: ArrayLike | str | None
    early_stopping: bool
    validation_fraction: float

    @abstractmethod
    def _define_search_space(self) -> SearchSpace:
        """Return the hyperparameters that the constructor's parameters leave open."""

    @abstractmethod
    def _build_network(self, X: np.ndarray, output_count: int, hyperparameters: Hyperparameters) -> Network:
        """Return the network, with its encoding fitted to `X`. `hyperparameters` override the constructor's."""

    def _validate_training_rows(self, X: ArrayLike) -> np.ndarray:
        for name, value in (("warm_start", self.warm_start), ("early_stopping", self.early_stopping)):
            if not isinstance(value, bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {value!r:.60}")
        if self._is_continuing():
            return validate_features(self, X, reset=False)
        # A failed fit must not leave the previous weights in use with the new columns.
        self.__dict__.pop("weights_", None)
        return validate_features(self, X, reset=True)

    def _select_training_rows(self, data: TrainingData) -> TrainingData:
        """Return the rows of positive weight. In simulation a repeated row is merged into one weighted row."""
        if self._create_context().backend.is_device:
            # A journal identifies a minibatch's job by its rows, so their order must not change.
            return data.select_rows(data.row_weights > 0)
        return data.merge_duplicates()

    def _fit_network(self, data: TrainingData, scaling: TargetScaling, *, skip_training: bool = False) -> None:
        """Select the network, train it and set the fitted attributes.

        With `skip_training`, the options are still validated, but the weights keep their initial values.
        """
        self._check_training_options()
        context = self._create_context()
        context = context.with_seed(context.backend.seed(context.seed))
        default_loss_name = next(iter(self._named_losses))
        loss_function = resolve_loss(default_loss_name if self.loss is None else self.loss, self._named_losses)
        network, tuned_parameters = self._select_network(data, loss_function, context, skip_search=skip_training)
        settings = self.get_params(deep=False) | self._define_search_space().defaults | tuned_parameters
        regularisation = float(settings["regularisation"])
        features = data._replace(X=network.encode_features(data.X))
        rng = np.random.default_rng(context.seed)
        initial_point = self._select_initial_point(network, features, scaling, rng)
        initialisation = self._select_initialisation(context)
        is_point_given = initialisation in (Initialisation.GIVEN, Initialisation.WARM_START)
        identity = identify_fit(network, data, settings, initial_point if is_point_given else None)
        if self.initial_point is None and context.has_released_run(*identity):
            # That version trained from scratch, with fixed shots. Only the same choices find its jobs.
            initialisation = Initialisation.RANDOM
            context = context.with_shots(context.resolve_shots())
        is_fine_tuning = initialisation == Initialisation.SIMULATION
        if is_fine_tuning:
            identity.append("simulated start")
        validation_features = None
        if self.early_stopping:
            features, validation_features = split_validation_rows(features, self.validation_fraction, rng)
        problem = TrainingProblem(network, features, validation_features, loss_function, regularisation)

        with context.open_run(*identity, is_refitted=bool(tuned_parameters)) as run:
            loss = problem.create_loss(run)
            trainer = self._create_trainer(is_exact=loss.qnn.is_exact, is_adjoint=loss.qnn.is_adjoint)
            if is_fine_tuning:
                trainer = create_fine_tuning_trainer(trainer, has_default_steps=self.steps is None)
            objective = problem.create_adaptive_loss(run, trainer) or loss
            fitted_state = {
                "tuned_parameters_": dict(tuned_parameters),
                "initialisation_": initialisation.value,
                "is_simulated_fit_": not run.backend.is_real,
                "validation_loss_history_": None,
                "shot_history_": None,
            }
            recorder = FitRecorder(self, network, scaling, fitted_state, objective, problem.create_validation_loss(run))
            if skip_training:
                recorder.store_step(0.0, initial_point)
                return
            if is_fine_tuning:
                initial_point = problem.train_in_simulation(initial_point, run.seed)
            problem.check_budget(run, trainer, initial_point)
            try:
                trainer.run(objective, initial_point, rng, recorder.record_step)
            finally:
                recorder.restore_best_step()

    def _check_training_options(self) -> None:
        """Reject, before any search, the options that are invalid on every backend."""
        self._create_trainer(is_exact=True, is_adjoint=False)
        if isinstance(self.initial_point, str):
            check_choice("initial_point", self.initial_point, ("random", "simulation"))
        if self.regularisation is not None:
            check_float("regularisation", self.regularisation, 0, 1e9)
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"callback must be callable or None, not {self.callback!r:.60}")
        if not isinstance(self.projection, bool | np.bool_ | None):
            raise InputError(f"projection must be True, False or None, not {self.projection!r:.60}")
        for name, value, default in (
            ("validation_fraction", self.validation_fraction, DEFAULT_VALIDATION_FRACTION),
            ("early_stopping_steps", self.early_stopping_steps, DEFAULT_EARLY_STOPPING_STEPS),
        ):
            if not self.early_stopping and value != default:
                raise InputError(
                    f"{name}={value!r:.60} applies only with early_stopping=True: set that, or omit {name}"
                )

    def _select_network(
        self, data: TrainingData, loss_function: LossFunction, context: ExecutionContext[int], *, skip_search: bool
    ) -> tuple[Network, Hyperparameters]:
        """Return the network to train, and the hyperparameters that a search chose for it."""
        space = self._define_search_space()

        def build_network(hyperparameters: Hyperparameters) -> Network:
            return self._build_network(data.X, data.targets.shape[1], space.defaults | hyperparameters)

        if self._is_continuing():
            parameters = self.get_params(deep=False)
            tuned = {name: value for name, value in self.tuned_parameters_.items() if parameters[name] is None}
            return self._restore_network(build_network(tuned)), tuned
        network = build_network({})
        # Given weights have their meaning only in the untuned network.
        if skip_search or self._has_given_point() or not is_search_useful(space, network, data, self.steps):
            return network, {}
        validation_loss = self._named_losses["squared_error"] if self.loss is None else loss_function
        validator = CrossValidator(build_network, data, loss_function, validation_loss, context.seed)
        with limit_blas_threads():  # setting the limit once saves a scan of the libraries for each fit
            tuned = search_hyperparameters(space, validator)
        return build_network(tuned), tuned

    def _restore_network(self, requested: Network) -> Network:
        """Return the fitted network, after checking that the parameters still describe it."""
        fitted = replace(self._get_network(), projection_unit=requested.projection_unit)
        if not fitted.has_same_structure(requested) or (self.projection_ is None) != (fitted.projection_unit is None):
            raise InputError(
                "warm_start=True continues the fitted network, but the parameters or y now describe another circuit, "
                "encoding or readout: restore them, or set warm_start=False"
            )
        return fitted

    def _has_given_point(self) -> bool:
        return self.initial_point is not None and not isinstance(self.initial_point, str)

    def _select_initialisation(self, context: ExecutionContext[int]) -> Initialisation:
        if self._is_continuing():
            return Initialisation.WARM_START
        if self._has_given_point():
            return Initialisation.GIVEN
        if isinstance(self.initial_point, str):
            return Initialisation(self.initial_point.lower())
        return Initialisation.SIMULATION if context.backend.is_device else Initialisation.RANDOM

    def _select_initial_point(
        self, network: Network, features: TrainingData, scaling: TargetScaling, rng: np.random.Generator
    ) -> np.ndarray:
        if self._is_continuing():
            return network.join_parameters(scaling.invert(self._get_parameters()))
        point = network.sample_point(features.X.shape[1], rng)
        if self._has_given_point():
            values = check_finite("initial_point", check_float_array("initial_point", self.initial_point))
            if values.shape not in ((network.weight_count,), point.shape):
                raise InputError(
                    f"initial_point must hold the circuit's {network.weight_count:,} weights, or all {point.size:,} "
                    f"trained parameters as callback receives them, not the shape {list(values.shape)}"
                )
            point[: values.size] = values
        return point

    def _create_trainer(self, *, is_exact: bool, is_adjoint: bool) -> Trainer:
        return Trainer.from_options(
            optimiser=self.optimiser,
            steps=self.steps,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            is_exact=is_exact,
            is_adjoint=is_adjoint,
        )
