"""The whole use of a model on one backend, which is what a dry run prices."""

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from qusfc.backends.contract import Backend
from qusfc.errors import InputError


def fit_and_predict(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    X_test: ArrayLike | None = None,
    *,
    backend: Backend,
    seed: int,
    **fit_options: object,
) -> None:
    """Fit a copy of `model` on `backend`, and predict `X_test`. `seed` applies unless the model has its own.

    Raises:
        InputError: If neither `model` nor an estimator inside it takes a backend.
    """
    parameters = model.get_params() if isinstance(model, BaseEstimator) else {}
    # The parameter of a nested estimator has a name such as ``step__backend``.
    prefixes = [name.removesuffix("backend") for name in parameters if name.rpartition("__")[2] == "backend"]
    if not prefixes:
        raise InputError(
            "function must be a callable with the keywords backend and seed, a model of qusfc.ml, or an estimator "
            f"that contains one, not {type(model).__name__}"
        )
    model = clone(model).set_params(**{f"{prefix}backend": backend for prefix in prefixes})
    seed_names = {prefix + name for prefix in prefixes for name in ("random_state", "seed")} & parameters.keys()
    if all(parameters[name] is None for name in seed_names):
        model.set_params(**dict.fromkeys(seed_names, seed))
    model.fit(X, y, **fit_options)
    if X_test is not None:
        model.predict(X_test)
