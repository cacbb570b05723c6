"""What identifies a network's fit in a device's journal. It is a stored format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qusfc.ml.preprocessing.encodings import compute_fingerprint
from qusfc.ml.variational.network import Network
from qusfc.ml.variational.objective import TrainingData

# The parameters that are hashed into a device run id, in order. This is a stored format.
_RUN_ID_PARAMETERS = (
    "layers",
    "uploads",
    "optimiser",
    "steps",
    "batch_size",
    "learning_rate",
    "regularisation",
    "shots",
)


def identify_fit(
    network: Network, data: TrainingData, settings: Mapping[str, Any], given_point: np.ndarray | None
) -> list[object]:
    """Return the parts of a fit's run id. `settings` are the estimator's parameters, with those that were tuned."""
    rows = data.X if network.encoding is None else compute_fingerprint(network.encoding, data.X)
    identity = ["fit", rows, data.targets, serialize_settings(settings), network.circuit.size()]
    # Each later option adds a part only when it is used, so that the runs of version 0.1.0 keep their ids.
    if (data.row_weights != 1).any():
        identity += ["row weights", data.row_weights]
    if given_point is not None:
        identity += ["initial point", given_point]
    if network.projection_unit is not None:
        identity += ["projection", network.projection_unit]
    if settings["loss"] is not None:
        identity += ["loss", "callable" if callable(settings["loss"]) else settings["loss"]]
    if settings["early_stopping"]:
        identity += ["validation", float(settings["validation_fraction"])]
    return identity


def serialize_settings(parameters: Mapping[str, object]) -> str:
    """Return the text that identifies the training settings in a device run id. It is a stored format.

    >>> serialize_settings({"layers": np.int64(2), "optimiser": "adam", "learning_rate": 0.15})
    "[np.int64(2), None, 'adam', None, None, 0.15, None, None]"
    """
    return "[" + ", ".join(_serialize_setting(parameters.get(name)) for name in _RUN_ID_PARAMETERS) + "]"


def _serialize_setting(value: object) -> str:
    if callable(value):
        return "callable"
    text = f"'{value}'" if isinstance(value, str) else str(value)
    if isinstance(value, np.str_):
        return f"np.str_({text})"
    if isinstance(value, np.number):
        return f"np.{value.dtype.name}({text})"
    return text
