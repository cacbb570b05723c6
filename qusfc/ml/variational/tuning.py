"""Selection of a network's hyperparameters by cross-validation on its training rows, in noiseless simulation."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from qusfc.backends.registry import create_context
from qusfc.ml.training import DEFAULT_BATCH_SIZE, DEFAULT_LEARNING_RATE, Trainer
from qusfc.ml.variational.early_stopping import sort_by_target
from qusfc.ml.variational.losses import LossFunction
from qusfc.ml.variational.network import Network
from qusfc.ml.variational.objective import NetworkLoss, TrainingData

# Values of an estimator's constructor parameters, by name.
type Hyperparameters = dict[str, Any]

DEFAULT_BANDWIDTH = 0.5
DEFAULT_REGULARISATION = 0.3
MIN_SEARCH_ROWS = 100
MIN_SEARCH_STEPS = 50
# The limit on gates × amplitudes of one circuit.
MAX_SEARCH_CIRCUIT_COST = 5000
_MAX_SEARCH_ROWS = 2000
_FOLD_COUNT = 4
# Folds are used until this many rows have been validated.
_VALIDATION_ROWS = 240
_SEARCH_TRAINER = Trainer("lbfgs", 60, DEFAULT_BATCH_SIZE, DEFAULT_LEARNING_RATE)
_PASS_COUNT = 2
# As fractions of the incumbent's validation loss. The first is divided by the number of folds so far.
_REJECTION_MARGIN = 0.2
_ACCEPTANCE_MARGIN = 0.02
# The search starts from the first value of each.
_BANDWIDTHS = (DEFAULT_BANDWIDTH, 0.25, 1.0, 2.0)
_REGULARISATIONS = (DEFAULT_REGULARISATION, 3.0, 0.03)
_PROJECTED_BANDWIDTHS = (0.8, 0.4, 0.2, 1.6, 4.0)
_PROJECTED_REGULARISATIONS = (1.0, 4.0, 12.0, 0.2, 0.02)


class SizeOption(NamedTuple):
    """A parameter that sizes the circuit: the user's value, its default without a projection, and its candidates."""

    value: int | None
    default: int | None
    projected_candidates: Sequence[int]


@dataclass(frozen=True)
class SearchSpace:
    """An estimator's hyperparameters.

    Attributes:
        defaults: The value of each if no search runs, which is the user's if there is one.
        candidates: The values to search for those that are open.
    """

    defaults: Hyperparameters
    candidates: dict[str, Sequence[float]]


def define_search_space(
    *,
    projection: bool | None,
    bandwidth: float | None,
    regularisation: float | None,
    sizes: Mapping[str, SizeOption],
) -> SearchSpace:
    """Return the space in which each hyperparameter that is None is open. `sizes` are open only with a projection."""
    defaults: Hyperparameters = {"projection": projection, "bandwidth": bandwidth, "regularisation": regularisation}
    candidates: dict[str, Sequence[float]] = {}
    is_projected = projection is None or projection
    if projection is None:
        defaults["projection"] = False
        candidates["projection"] = (True,)
    if bandwidth is None:
        defaults["bandwidth"] = DEFAULT_BANDWIDTH
        candidates["bandwidth"] = _PROJECTED_BANDWIDTHS if is_projected else _BANDWIDTHS
    if regularisation is None:
        defaults["regularisation"] = DEFAULT_REGULARISATION
        candidates["regularisation"] = _PROJECTED_REGULARISATIONS if is_projected else _REGULARISATIONS
    for name, size in sizes.items():
        defaults[name] = size.value
        if size.value is None:
            defaults[name] = size.projected_candidates[0] if projection else size.default
            if is_projected:
                candidates[name] = size.projected_candidates
    return SearchSpace(defaults, candidates)


def is_search_useful(space: SearchSpace, network: Network, data: TrainingData, steps: int | None) -> bool:
    """Return whether there is a choice to make, enough rows and steps to justify it, and a small `network`."""
    if not space.candidates or (steps is not None and steps < MIN_SEARCH_STEPS):
        return False
    if network.circuit.size() * 2**network.circuit.num_qubits > MAX_SEARCH_CIRCUIT_COST:
        return False
    return len(data.merge_duplicates().X) >= MIN_SEARCH_ROWS


class CrossValidator:
    """Compares hyperparameters on the same stratified folds and initial seeds, and keeps each fold's result."""

    def __init__(
        self,
        build_network: Callable[[Hyperparameters], Network],
        data: TrainingData,
        training_loss: LossFunction,
        validation_loss: LossFunction,
        seed: int,
    ) -> None:
        self._build_network = build_network
        self._training_loss = training_loss
        self._validation_loss = validation_loss
        self._context = create_context("native").with_seed(seed)
        data = data.merge_duplicates()
        order = sort_by_target(data.targets, np.random.default_rng(seed))
        row_count = min(len(order), _MAX_SEARCH_ROWS)
        self._data = data.select_rows(order[np.arange(row_count) * len(order) // row_count])
        # The penalty keeps its ratio to the loss of all the rows.
        self._weight_fraction = self._data.row_weights.sum() / data.row_weights.sum()
        self._fold_indices = np.arange(row_count) % _FOLD_COUNT
        self._fold_count = min(math.ceil(_VALIDATION_ROWS * _FOLD_COUNT / row_count), _FOLD_COUNT)
        self._objectives: dict[frozenset[tuple[str, float]], NetworkLoss] = {}
        self._losses: dict[tuple[frozenset[tuple[str, float]], int], float] = {}

    def is_better(self, candidate: Hyperparameters, incumbent: Hyperparameters) -> bool:
        """Return whether `candidate` has a clearly lower validation loss. It stops at a fold where it is far behind."""
        candidate_loss = 0.0
        incumbent_loss = 0.0
        for fold in range(self._fold_count):
            candidate_loss += self._compute_fold_loss(candidate, fold)
            incumbent_loss += self._compute_fold_loss(incumbent, fold)
            if candidate_loss - incumbent_loss > _REJECTION_MARGIN / (fold + 1) * abs(incumbent_loss):
                return False
        return incumbent_loss - candidate_loss > _ACCEPTANCE_MARGIN * abs(incumbent_loss)

    def _compute_fold_loss(self, hyperparameters: Hyperparameters, fold: int) -> float:
        key = (frozenset(hyperparameters.items()), fold)
        if key not in self._losses:
            objective = self._get_objective(hyperparameters)
            is_validation = self._fold_indices == fold
            training_objective = replace(
                objective,
                data=objective.data.select_rows(~is_validation),
                regularisation=hyperparameters["regularisation"] * self._weight_fraction,
            )
            rng = np.random.default_rng([self._context.seed, fold])
            initial_point = objective.network.sample_point(objective.data.X.shape[1], rng)
            point = _SEARCH_TRAINER.run(training_objective, initial_point, rng)
            validation_data = objective.data.select_rows(is_validation)
            validation_objective = replace(objective, data=validation_data, loss_function=self._validation_loss)
            self._losses[key] = validation_objective.compute_losses(point[None])[0]
        return self._losses[key]

    def _get_objective(self, hyperparameters: Hyperparameters) -> NetworkLoss:
        """Return the unpenalised loss over all the rows, whose circuit is compiled once for every penalty."""
        key = frozenset(item for item in hyperparameters.items() if item[0] != "regularisation")
        if key not in self._objectives:
            network = self._build_network(hyperparameters)
            features = self._data._replace(X=network.encode_features(self._data.X))
            self._objectives[key] = NetworkLoss(
                network, network.create_qnn(self._context), features, self._training_loss
            )
        return self._objectives[key]


def search_hyperparameters(space: SearchSpace, validator: CrossValidator) -> Hyperparameters:
    """Return a value for each open hyperparameter, found by coordinate descent from the first candidates."""
    best = space.defaults | {name: values[0] for name, values in space.candidates.items()}
    for _ in range(_PASS_COUNT):
        for name, values in space.candidates.items():
            for value in values:
                candidate = best | {name: value}
                if validator.is_better(candidate, best):
                    best = candidate
    if "projection" in space.candidates and validator.is_better(space.defaults, best):
        best = space.defaults
    return {name: best[name] for name in space.candidates if best[name] is not None}
