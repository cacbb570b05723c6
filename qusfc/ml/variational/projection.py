"""The network whose angles are trained linear combinations of all the columns."""

import numpy as np

from qusfc.ml.preprocessing.encodings import Encoding
from qusfc.ml.variational.circuits import build_projected_circuit
from qusfc.ml.variational.network import Network
from qusfc.ml.variational.readout import Readout
from qusfc.validation import check_float

# Data with more columns is first reduced to this many principal components.
MAX_PROJECTED_FEATURES = 128
# At this bandwidth the features have a total variance of 1/4, so only outliers saturate.
_ENCODING_BANDWIDTH = 0.25
# With this factor, the squares of a row's initial angles sum to about (2 × bandwidth)², as in `Encoding`.
_PROJECTION_GAIN = 1 / _ENCODING_BANDWIDTH


def build_projected_network(
    X: np.ndarray, qubit_count: int, upload_count: int, bandwidth: float, readout: Readout, *, is_entangled: bool = True
) -> Network:
    """Return the network of `build_projected_circuit`, with its features standardised on `X`, [rows, columns]."""
    projection_unit = _PROJECTION_GAIN * check_float("bandwidth", bandwidth, 1e-6, 1e6)
    circuit, inputs, _ = build_projected_circuit(qubit_count, upload_count, is_entangled=is_entangled)
    encoding = Encoding("angle", min(X.shape[1], MAX_PROJECTED_FEATURES), bandwidth=_ENCODING_BANDWIDTH).fit(X)
    return Network(encoding, circuit, list(inputs), readout, projection_unit=projection_unit)
