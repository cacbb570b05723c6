"""Create the quantum models and classical baselines of `qusfc fit` and `qusfc compare`, and their row limits."""

from collections.abc import Mapping

from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.svm import SVC, SVR

from qusfc.backends.registry import BackendLike
from qusfc.errors import InputError
from qusfc.ml.model_registry import COMMAND_LINE_MODELS, MODEL_FORMATS, ModelFormat
from qusfc.ml.preprocessing.columns import ColumnEncoder
from qusfc.noise.resolution import NoiseLike
from qusfc.validation import check_choice

# Each regressor has the name and the row limits of the corresponding classifier.
_REGRESSORS = {"qnn": MODEL_FORMATS["QNNRegressor"], "kernel": MODEL_FORMATS["KernelRegressor"]}
# Parameters that have their own argument of `create_model`, take only Python objects, or need a fitted model.
_RESERVED_PARAMETERS = ("shots", "random_state", "ansatz", "qnn", "kernel", "callback", "warm_start")
_BASELINE_ROW_LIMITS = {
    "logistic regression": 100_000,
    "ridge regression": 100_000,
    "SVC": 5_000,
    "SVR": 5_000,
    "neural network": 5_000,
    "random forest": 10_000,
}
# Above this many columns a row limit shrinks in proportion, down to _MIN_SCALED_ROW_LIMIT.
_REFERENCE_COLUMNS = 100
_MIN_SCALED_ROW_LIMIT = 500


def get_model_formats(is_regression: bool) -> Mapping[str, ModelFormat]:
    """Return the registry entries of the regressors or of the classifiers, by command-line name."""
    return _REGRESSORS if is_regression else COMMAND_LINE_MODELS


def check_model_name(name: object, is_regression: bool) -> str:
    """Return `name` in lower case if it is the command-line name of a regressor or of a classifier."""
    return check_choice("regression model" if is_regression else "model", name, get_model_formats(is_regression))


def check_parameter_names(name: str, parameters: Mapping[str, object], is_regression: bool) -> None:
    """Raise `InputError` if `parameters` has a key that `create_model` cannot set on the model `name`."""
    model_format = get_model_formats(is_regression)[name]
    valid_names = [parameter for parameter in model_format.parameters if parameter not in _RESERVED_PARAMETERS]
    for parameter in parameters:
        if parameter not in valid_names:
            raise InputError(
                f"cannot set the parameter {parameter!r:.60} of the model {name}: choose from {', '.join(valid_names)}"
            )


def create_model(
    name: str,
    *,
    is_regression: bool = False,
    parameters: Mapping[str, object] | None = None,
    backend: BackendLike = "native",
    shots: int | None = None,
    noise: NoiseLike = None,
    random_state: int | None = None,
) -> BaseEstimator:
    """Return the unfitted model with the command-line name `name`. It accepts text and missing values.

    Example:
        >>> create_model("usfc", random_state=1)
        USFCClassifier(random_state=1)
    """
    model_format = get_model_formats(is_regression)[check_model_name(name, is_regression)]
    model = model_format.import_class()(
        backend=backend, shots=shots, noise=noise, random_state=random_state, **(parameters or {})
    )
    if not model_format.needs_column_encoder:
        return model
    # The model is fitted on an array under any transform_output, so a saved pipeline does not depend on that setting.
    return make_pipeline(ColumnEncoder().set_output(transform="default"), model)


def create_baselines(seed: int) -> dict[str, BaseEstimator]:
    """Return untuned scikit-learn classifiers on standardised columns, by name."""
    classifiers = {
        "logistic regression": LogisticRegression(max_iter=300),
        "SVC": SVC(C=10),
        "neural network": MLPClassifier((32,), solver="lbfgs", alpha=0.1, random_state=seed),
        "random forest": RandomForestClassifier(random_state=seed),
    }
    pipelines = {name: _prepend_preprocessing(classifier) for name, classifier in classifiers.items()}
    return {"majority class": DummyClassifier()} | pipelines


def create_regression_baselines(seed: int) -> dict[str, BaseEstimator]:
    """Return untuned scikit-learn regressors on standardised columns and targets, by name."""
    regressors = {
        "ridge regression": Ridge(),
        "SVR": SVR(C=10),
        "neural network": MLPRegressor(hidden_layer_sizes=(32,), solver="lbfgs", alpha=0.1, random_state=seed),
        "random forest": RandomForestRegressor(random_state=seed),
    }
    baselines = {"mean": DummyRegressor()}
    for name, regressor in regressors.items():
        target_scaler = make_pipeline(MaxAbsScaler(), StandardScaler())
        scaled_regressor = TransformedTargetRegressor(regressor, transformer=target_scaler, check_inverse=False)
        baselines[name] = _prepend_preprocessing(scaled_regressor)
    return baselines


def _prepend_preprocessing(model: BaseEstimator) -> Pipeline:
    # MaxAbsScaler prevents overflow in StandardScaler's variance.
    return make_pipeline(ColumnEncoder(), MaxAbsScaler(), StandardScaler(), model)


def compute_default_row_limits(column_count: int, is_exact: bool) -> dict[str, int]:
    """Return the maximum training rows of each model and baseline that has a limit, to bound time and memory.

    `is_exact` means that the circuits run on a fast simulator, without shots or noise.
    """
    limits = dict(_BASELINE_ROW_LIMITS)
    for name, model_format in COMMAND_LINE_MODELS.items():
        if model_format.row_limits is not None:
            limits[name] = model_format.row_limits.exact if is_exact else model_format.row_limits.sampled
    scaled_limits = {}
    for name, limit in limits.items():
        scaled_limit = limit * _REFERENCE_COLUMNS // max(column_count, _REFERENCE_COLUMNS)
        scaled_limits[name] = max(scaled_limit, min(limit, _MIN_SCALED_ROW_LIMIT))
    return scaled_limits
