"""Predict with a saved model on a table of any length."""

from typing import TypedDict, Unpack

import numpy as np
import pandas as pd

from qusfc.backends.registry import BackendLike, resolve_backend
from qusfc.ml.serialization import load
from qusfc.noise.resolution import NoiseLike
from qusfc.storage.paths import FilePath

# A simulator's batch size in table cells. It is limited because one text cell can become 65 features.
_MAX_BATCH_CELLS = 1 << 20


class ModelOverrides(TypedDict, total=False):
    """Parameters that replace a saved model's. An absent `shots` keeps the saved value, whereas None means exact."""

    shots: int | None
    noise: NoiseLike


def predict_with_saved_model(
    path: FilePath,
    inputs: pd.DataFrame,
    probabilities: bool,
    *,
    backend: BackendLike,
    seed: int | None,
    **overrides: Unpack[ModelOverrides],
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each row's prediction, [rows], and if `probabilities` is set, its probabilities, [rows, classes].

    One run gives both, so that they agree under shot noise and a device is billed once.
    """
    seed_override = {} if seed is None else {"random_state": seed}
    model = load(path, backend=backend, **overrides, **seed_override)
    batch_size = len(inputs) if resolve_backend(backend).is_device else _MAX_BATCH_CELLS // inputs.shape[1]
    batch_size = max(batch_size, 1)
    batches = (inputs[start : start + batch_size] for start in range(0, len(inputs), batch_size))
    if not probabilities:
        return np.concatenate([model.predict(batch) for batch in batches]), None
    class_probabilities = np.concatenate([model.predict_proba(batch) for batch in batches])
    return model.classes_[class_probabilities.argmax(axis=1)], class_probabilities
