"""Held-out accuracy of classifiers at several strengths of noise, on one train/test split."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from qusfc.errors import InputError
from qusfc.ml.benchmark import catalogue
from qusfc.ml.benchmark.comparison import SEED_MODULUS, compare
from qusfc.ml.benchmark.scoring import Score
from qusfc.noise.description import Noise
from qusfc.noise.resolution import NoiseLike, resolve_noise
from qusfc.numerics.streams import choose_seed
from qusfc.runner.progress import create_progress_bar
from qusfc.validation import check_choice, check_float_array

type NoiseFamily = str | Callable[[float], NoiseLike]

MAX_STRENGTHS = 1000
BASELINE_NAME = "SVC"
_NAMED_FAMILIES: dict[str, Callable[[float], Noise]] = {
    "depolarising": lambda strength: Noise(depolarising=strength),
    "two_qubit_depolarising": lambda strength: Noise(two_qubit_depolarising=strength),
    "dephasing": lambda strength: Noise(dephasing=strength),
    "readout": lambda strength: Noise(readout_0=strength, readout_1=strength),
}


def score_under_noise(
    models: str | BaseEstimator | Iterable[str] | Mapping[str, str | BaseEstimator],
    X: ArrayLike,
    y: ArrayLike,
    strengths: ArrayLike,
    *,
    noise: NoiseFamily,
    refit: bool,
    shots: int | None,
    test: tuple[ArrayLike, ArrayLike] | None,
    seed: int | None,
    progress: bool,
) -> tuple[pd.DataFrame, Score]:
    """Return a row for each model and strength, and the score of the classical baseline. See `qusfc.study_noise`."""
    noises = _build_noises(noise, strengths)
    if seed is None:
        seed = choose_seed(None) % SEED_MODULUS
    estimators = _create_estimators(models, shots, seed)
    # With one seed, every call of `compare` has the same split.
    baseline = compare(
        X, y, {BASELINE_NAME: catalogue.create_baselines(seed)[BASELINE_NAME]}, test=test, seed=seed, baselines=False
    )
    if not refit:
        estimators = compare(X, y, estimators, test=test, seed=seed, baselines=False).models
    rows = []
    for strength, strength_noise in create_progress_bar(noises.items(), enabled=progress, unit="strength"):
        noisy_estimators = {}
        for name, estimator in estimators.items():
            noisy_estimator = _set_nested_parameter(deepcopy(estimator), "noise", strength_noise)
            noisy_estimators[name] = noisy_estimator if refit else FrozenEstimator(noisy_estimator)
        scores = compare(X, y, noisy_estimators, test=test, seed=seed, baselines=False).scores
        rows += [(name, strength, score.accuracy, *score.interval_95) for name, score in scores.items()]
    table = pd.DataFrame(rows, columns=["model", "strength", "accuracy", "low_95", "high_95"])
    return table, baseline.scores[BASELINE_NAME]


def _build_noises(family: NoiseFamily, strengths: ArrayLike) -> dict[float, NoiseLike]:
    """Return the noise at each distinct strength, in rising order. An invalid one is rejected before any fit."""
    values = check_float_array("strengths", strengths)
    if values.ndim != 1 or not 0 < values.size <= MAX_STRENGTHS:
        raise InputError(
            f"strengths must be a list of 1 to {MAX_STRENGTHS:,} numbers, not of shape {list(values.shape)}"
        )
    if not callable(family):
        family = _NAMED_FAMILIES[check_choice("noise", family, _NAMED_FAMILIES)]
    return {strength: resolve_noise(family(strength)) or None for strength in sorted(values.tolist())}


def _create_estimators(
    models: str | BaseEstimator | Iterable[str] | Mapping[str, str | BaseEstimator], shots: int | None, seed: int
) -> dict[str, BaseEstimator]:
    if isinstance(models, str | BaseEstimator):
        models = [models]
    if not isinstance(models, Mapping):
        models = _name_models(list(models))
    estimators = {}
    for name, model in models.items():
        estimator = clone(model) if isinstance(model, BaseEstimator) else catalogue.create_model(model)
        noises = _get_nested_parameters(estimator, "noise")
        if not noises or any(value is not None for value in noises.values()):
            raise InputError(f"the model {name!r} must have a noise parameter that is None, since the study sets it")
        # Equal initial weights make the strengths differ by their noise alone.
        unset_seeds = [key for key, value in _get_nested_parameters(estimator, "random_state").items() if value is None]
        estimator.set_params(**dict.fromkeys(unset_seeds, seed))
        estimators[name] = estimator if shots is None else _set_nested_parameter(estimator, "shots", shots)
    return estimators


def _name_models(models: list[str | BaseEstimator]) -> dict[str, str | BaseEstimator]:
    names = [model if isinstance(model, str) else type(model).__name__ for model in models]
    if len(set(names)) < len(names):
        raise InputError(f"models has the repeated names {names}: pass a dict from distinct names to the models")
    return dict(zip(names, models, strict=True))


def _get_nested_parameters(estimator: BaseEstimator, name: str) -> dict[str, object]:
    """Return the parameters called `name` of `estimator` and of its parts, such as the steps of a pipeline."""
    return {key: value for key, value in estimator.get_params().items() if key.rpartition("__")[2] == name}


def _set_nested_parameter(estimator: BaseEstimator, name: str, value: object) -> BaseEstimator:
    """Set the outermost parameters called `name`. A model passes its own on to a network or kernel that it holds."""
    keys = _get_nested_parameters(estimator, name)
    min_depth = min(key.count("__") for key in keys)
    return estimator.set_params(**{key: value for key in keys if key.count("__") == min_depth})
