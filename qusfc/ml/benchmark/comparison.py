"""Compare the quantum models with classical baselines on the user's data."""

import json
import warnings
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from qusfc.backends.execution import ExecutionContext
from qusfc.backends.registry import BackendLike, resolve_backend
from qusfc.errors import InputError
from qusfc.ml.benchmark import catalogue
from qusfc.ml.benchmark.arguments import (
    validate_inputs,
    validate_models,
    validate_regression_targets,
    validate_test_data,
)
from qusfc.ml.benchmark.scoring import score_models
from qusfc.ml.benchmark.splitting import MAX_TEST_ROWS, count_overlap, split_folds, split_train_test
from qusfc.ml.preprocessing.labels import encode_labels
from qusfc.noise.resolution import NoiseLike
from qusfc.tables.display import escape_html, format_value_list
from qusfc.tables.writers import format_text_table
from qusfc.validation import check_integer

# Except in fast, exact simulation, each test row can cost one circuit for each support vector.
MAX_SAMPLED_TEST_ROWS = 100
SEED_MODULUS = 2**32  # scikit-learn accepts no larger seed
MAX_FOLDS = 20
_INITIALISATION_DESCRIPTIONS = {
    "simulation": "Started from weights trained in simulation",
    "random": "Trained from scratch",
}


@dataclass(frozen=True, repr=False)
class ModelComparison:
    """The result of `compare`. It prints as a table.

    Attributes:
        scores, models: Each model's `Score` or `RegressionScore`, and the fitted model, by name. With `cv`, the score
            pools all folds' test rows, its seconds are totals, and the model and its `rows` are the first fold's.
        limits: The maximum number of training rows, for each model that has one.
        rows, columns: The shape of `X`.
        classes: The sorted labels. Empty for regression.
        held_out: The number of test rows.
        overlap_count: The number of test rows whose inputs equal those of a training row.
        untested: The classes that have no test row.
        qpu_seconds: The QPU seconds that a device has used, or None on a simulator.
        cv: The number of folds, or None for a single split.
        fold_accuracies: With `cv`, each classifier's accuracy on each fold, by name.
    """

    scores: dict[str, Any]
    models: dict[str, BaseEstimator]
    limits: dict[str, int]
    rows: int
    columns: int
    classes: list[Any]
    held_out: int
    untested: list[Any]
    backend: str
    seed: int
    qpu_seconds: float | None
    overlap_count: int = 0
    cv: int | None = None
    fold_accuracies: dict[str, list[float]] = field(default_factory=dict)

    @property
    def initialisations(self) -> dict[str, str]:
        """Each network's `initialisation_`, by name."""
        final_steps = {name: get_final_step(model) for name, model in self.models.items()}
        return {name: step.initialisation_ for name, step in final_steps.items() if hasattr(step, "initialisation_")}

    def to_frame(self) -> pd.DataFrame:
        """Return the scores, with a row for each model."""
        return pd.DataFrame(list(self.scores.values()), index=pd.Index(list(self.scores), name="model"))

    def fit_final_model(self, name: str, X: ArrayLike, y: Sized) -> tuple[BaseEstimator, int]:
        """Return the model `name` refitted on all rows, and its number of training rows.

        The scored model is returned unchanged if the rows exceed its limit, or if refitting would use a device.
        """
        training_row_count = self.scores[name].rows
        if training_row_count < len(y) <= self.limits.get(name, len(y)) and self.qpu_seconds is None:
            return clone(self.models[name]).fit(X, y), len(y)
        return self.models[name], training_row_count

    def __repr__(self) -> str:
        rows = self._format_rows()
        table = format_text_table(
            [tuple(rows[0]), *(tuple(row.values()) for row in rows)], alignments="<".ljust(len(rows[0]), ">")
        )
        return "\n".join([self._format_caption(), "", table, *self._format_notes()])

    def _repr_html_(self) -> str:
        def format_row(tag: str, cells: Iterable[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape_html(cell)}</{tag}>" for cell in cells) + "</tr>"

        rows = self._format_rows()
        body = "".join(format_row("td", row.values()) for row in rows)
        table = f"<table><thead>{format_row('th', rows[0])}</thead><tbody>{body}</tbody></table>"
        notes = "".join(f"<p>{escape_html(note)}</p>" for note in self._format_notes())
        return f"<p>{escape_html(self._format_caption())}</p>{table}{notes}"

    def _format_caption(self) -> str:
        if self.overlap_count:
            overlap = f", of which {self.overlap_count:,} repeat a training row's inputs"
        else:
            overlap = " kept out of training"
        task = f"{len(self.classes)} classes" if self.classes else "regression"
        folds = "" if self.cv is None else f" in {self.cv} folds"
        return (
            f"{self.rows:,} rows, {self.columns:,} columns, {task}. "
            f"Scored{folds} on {self.held_out:,} rows{overlap} ({self.backend}, seed {self.seed})."
        )

    def _format_rows(self) -> list[dict[str, str]]:
        """Return each model's cells, by column heading."""
        rows = []
        for name, score in self.scores.items():
            row = {"model": str(name)} | score.format_metrics()
            if name in self.fold_accuracies:
                row["fold SD"] = f"{np.std(self.fold_accuracies[name], ddof=1):.3f}"
            row["fit (s)"] = f"{score.fit_seconds:.2f}"
            row["predict (s)"] = f"{score.predict_seconds:.2f}"
            row["rows fitted"] = f"{score.rows:,}"
            rows.append(row)
        return rows

    def _format_notes(self) -> list[str]:
        notes = []
        if len({score.rows for score in self.scores.values()}) > 1:
            notes.append("Slower models were fitted on a sample of the rows.")
        if self.overlap_count:
            notes.append("On repeated inputs, a model can score by memorising: that does not measure generalisation.")
        if self.untested:
            notes.append(f"No scored row has the class {', '.join(map(repr, self.untested))}.")
        if self.qpu_seconds is not None:
            for initialisation, description in _INITIALISATION_DESCRIPTIONS.items():
                names = [name for name, value in self.initialisations.items() if value == initialisation]
                if names:
                    notes.append(f"{description}: {', '.join(names)}.")
            notes.append(f"QPU seconds: {self.qpu_seconds:.1f}")
        return notes


def compare(
    X: ArrayLike,
    y: ArrayLike,
    models: Iterable[str] | Mapping[str, str | BaseEstimator] | None = None,
    *,
    test: tuple[ArrayLike, ArrayLike] | None = None,
    cv: int | None = None,
    regression: bool = False,
    parameters: Mapping[str, object] | None = None,
    baselines: bool = True,
    max_rows: int | None = None,
    backend: BackendLike = "native",
    shots: int | None = None,
    noise: NoiseLike = None,
    seed: int | None = None,
    progress: bool = False,
) -> ModelComparison:
    """Fit quantum and classical models, and score them all on the same test rows.

    Args:
        X, y: A frame or array, [rows, columns], which may have text and missing values, and its labels, [rows].
        models: Any of "usfc", "reuploading", "qnn" and "kernel" (by default all), or a dict from your own names to
            those, or to any estimators, which keep their own parameters.
        test: The inputs and labels to score on. By default a quarter of each class is held out, and rows with
            equal inputs stay on one side unless such repeats are inherent in the data.
        cv: The number of cross-validation folds, from 2 to 20, instead of one split. They are stratified and grouped
            in the same way.
        regression: Whether `y` holds numbers to predict. The models are then "qnn", "kernel" or any regressors.
        parameters: Constructor parameters for every model that is given by name. The values must be JSON types.
        baselines: Whether to add the classical models.
        max_rows: The approximate maximum number of training rows for any model. It replaces the quantum models' limits.
        backend, shots, noise: How the models that are given by name run. On a device they form one budgeted run.
        seed: Seeds the split and the models. With None, a real device uses its store's seed, so that the call resumes.
        progress: Whether to show a progress bar on standard error.

    Example:
        >>> result = compare([[0], [1]] * 10, ["off", "on"] * 10, ["kernel"], seed=1)
        >>> result.scores["kernel"].accuracy, result.scores["majority class"].accuracy
        (1.0, 0.5)
    """
    inputs = validate_inputs("X", X)
    if regression:
        classes = np.empty(0)
        targets = validate_regression_targets("y", y, len(inputs))
        encoded_targets = targets
    else:
        classes, encoded_targets = encode_labels(y, len(inputs))
        targets = classes[encoded_targets]
    if np.ptp(encoded_targets) == 0:
        kind = "distinct values" if regression else "classes"
        raise InputError(f"y must have at least two {kind}, but every label is {targets[:1].tolist()[0]!r:.40}")
    if cv is not None:
        cv = check_integer("cv", cv, 2, MAX_FOLDS)
        if test is not None:
            raise InputError(f"cv={cv} and test both select the test rows: omit one of them")
    test_data = None if test is None else validate_test_data(test, inputs.shape[1], None if regression else classes)
    resolved_backend = resolve_backend(backend, noise)
    requested_models = validate_models(models, regression)
    if seed is None:
        seed = resolved_backend.seed(None) % SEED_MODULUS
    seed = check_integer("seed", seed, 0, SEED_MODULUS - 1)
    create_baselines = catalogue.create_regression_baselines if regression else catalogue.create_baselines
    baseline_models = create_baselines(seed) if baselines else {}
    for name in requested_models:
        if name in baseline_models:
            raise InputError(f"models has the key {name!r}, which is the name of a baseline: choose another key")
    model_kinds = {name: model for name, model in requested_models.items() if isinstance(model, str)}
    other_models = {name: model for name, model in requested_models.items() if name not in model_kinds}
    other_models |= baseline_models
    if parameters and not model_kinds:
        raise InputError("parameters applies only to models given by name, and there is none: use set_params instead")
    for kind in model_kinds.values():
        catalogue.check_parameter_names(kind, parameters or {}, regression)

    is_exact = resolved_backend.has_adjoint_gradients and shots is None and not resolved_backend.noise
    default_limits = catalogue.compute_default_row_limits(inputs.shape[1], is_exact)
    row_limits = _resolve_row_limits(requested_models, baseline_models, default_limits, max_rows)
    is_prediction_costly = not is_exact and any(kind in default_limits for kind in model_kinds.values())
    max_test_rows = MAX_SAMPLED_TEST_ROWS if is_prediction_costly else MAX_TEST_ROWS
    if cv is None:
        splits = [
            split_train_test(
                inputs, targets, seed, test=test_data, max_test_rows=max_test_rows, is_regression=regression
            )
        ]
    else:
        splits = split_folds(inputs, targets, seed, cv, max_test_rows=max_test_rows, is_regression=regression)
    test_targets = np.concatenate([split.y_test for split in splits])
    if regression and np.ptp(test_targets) == 0:
        raise InputError(f"R2 is undefined, because every test target is {test_targets[0]:g}: use more rows, or cv")
    overlap_count = sum(count_overlap(split.X_train, split.X_test) for split in splits)

    def create_quantum_models(run: ExecutionContext[int]) -> dict[str, BaseEstimator]:
        # The models share a device and its budget. A simulator stays as it was given, so set_params can change noise.
        model_backend = run.backend if run.backend.is_device else backend
        return {
            name: catalogue.create_model(
                kind,
                is_regression=regression,
                parameters=parameters,
                backend=model_backend,
                shots=shots,
                noise=noise,
                random_state=run.seed,
            )
            for name, kind in model_kinds.items()
        }

    context = ExecutionContext(resolved_backend, shots, seed)
    run_identity = (
        "compare",
        _describe_run(model_kinds, shots, max_rows),
        inputs,
        encoded_targets,
        *_describe_optional_arguments(cv, regression, parameters),
    )
    with context.open_run(*run_identity) as run, warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.neural_network")
        run.check_budget(
            lambda emulation: score_models(create_quantum_models(emulation), splits, row_limits, progress=progress),
            f"fitting and scoring {format_value_list(model_kinds)}",
            "models, rows or shots" if cv is None else "folds, models, rows or shots",
        )
        # Quantum models come first, so that one that exceeds a limit fails early. On a real device the budget check
        # has already run them, and they come last, so that no baseline can fail after a paid job.
        quantum_models = create_quantum_models(run)
        ordered_models = other_models | quantum_models if run.backend.is_real else quantum_models | other_models
        results = score_models(ordered_models, splits, row_limits, baseline_names=baseline_models, progress=progress)

    names = [*requested_models, *baseline_models]
    return ModelComparison(
        scores={name: results[name].score for name in names},
        models={name: results[name].model for name in names},
        limits=row_limits,
        rows=len(inputs),
        columns=inputs.shape[1],
        classes=classes.tolist(),
        held_out=test_targets.size,
        untested=sorted(set(classes.tolist()) - set(test_targets.tolist())),
        backend=resolved_backend.name,
        seed=seed,
        qpu_seconds=resolved_backend.seconds if resolved_backend.is_device else None,
        overlap_count=overlap_count,
        cv=cv,
        fold_accuracies={} if cv is None or regression else {name: results[name].fold_accuracies for name in names},
    )


def get_final_step(model: BaseEstimator) -> BaseEstimator:
    """Return the last step of a pipeline, or any other model as it is."""
    return model[-1] if isinstance(model, Pipeline) else model


def _resolve_row_limits(
    models: Mapping[str, str | BaseEstimator],
    baselines: Mapping[str, BaseEstimator],
    default_limits: Mapping[str, int],
    max_rows: int | None,
) -> dict[str, int]:
    """Return each limited model's row limit. `max_rows` replaces the defaults, but never raises a baseline's."""
    if max_rows is None:
        kinds = {name: model for name, model in models.items() if isinstance(model, str)}
        limits = {name: default_limits[kind] for name, kind in kinds.items() if kind in default_limits}
    else:
        limits = dict.fromkeys([*models, *baselines], check_integer("max_rows", max_rows, 2, 10**9))
    for name in baselines:
        if name in default_limits:
            limits[name] = min(default_limits[name], limits.get(name, default_limits[name]))
    return limits


def _describe_run(model_kinds: Mapping[str, str], shots: int | None, max_rows: int | None) -> str:
    """Return the options' part of a device's run id. It is a stored format: a journal finds paid jobs by its hash.

    >>> _describe_run({"mine": "kernel"}, 50, None)
    "[{'mine': 'kernel'}, 50, None]"
    """
    entries = ", ".join(f"{name!r}: '{kind}'" for name, kind in model_kinds.items())
    return f"[{{{entries}}}, {shots!r}, {max_rows!r}]"


def _describe_optional_arguments(
    cv: int | None, is_regression: bool, parameters: Mapping[str, object] | None
) -> list[str]:
    """Return the rest of a device's run id, a stored format. It is empty for the defaults, so their id is unchanged.

    >>> _describe_optional_arguments(3, False, {"C": 2})
    ['{"cv": 3, "parameters": {"C": 2}}']
    """
    arguments = {"cv": cv, "regression": bool(is_regression), "parameters": dict(parameters or {})}
    given_arguments = {name: value for name, value in arguments.items() if value}
    try:
        return [json.dumps(given_arguments, sort_keys=True)] if given_arguments else []
    except TypeError as error:
        raise InputError(f"parameters must hold only JSON types ({error}): pass an estimator in models") from None
