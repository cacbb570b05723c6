"""The transformer that selects a feature map and converts rows of any scale and width to its parameter values."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from qusfc.errors import InputError
from qusfc.ml import feature_maps
from qusfc.ml.preprocessing.feature_validation import validate_features
from qusfc.ml.preprocessing.parameter_ranges import select_parameter_ranges
from qusfc.ml.preprocessing.scaling import Scaling, clip_dominant_outliers, fit_scaling
from qusfc.validation import check_choice, check_float

type EncodingLike = str | QuantumCircuit | Encoding

MAX_DEFAULT_QUBITS = 8
MAX_DEFAULT_AMPLITUDE_QUBITS = 6
_CIRCUIT_BUILDERS: dict[str, Callable[[int], QuantumCircuit]] = {
    "basis": feature_maps.basis_circuit,
    "amplitude": feature_maps.amplitude_circuit,
    "angle": feature_maps.angle_circuit,
    "dense": feature_maps.dense_circuit,
    "zz": feature_maps.zz_circuit,
}
# Angles saturate at this magnitude, so that an outlier never wraps around to the values of the opposite sign.
_MAX_ANGLE = 0.75 * np.pi
# The dense encoding's latitudes stay below π/2: at a pole the longitude is lost, and past it two rows share a state.
_MAX_LATITUDE = 1.5
_LATITUDE_THRESHOLD = 1.4


class Encoding(TransformerMixin, BaseEstimator):
    """A feature map, and the scaling that converts data to its parameter values.

    `fit` standardises each column. If there are more columns than circuit parameters, it keeps their principal
    components, and if there are fewer, a named kind repeats them (or, for amplitudes, pads them). For a custom circuit
    it selects an interval for each parameter in which the gate angles are finite and do not wrap around.

    Args:
        kind: "basis" (a bit for each column: whether it is above its mean), "amplitude" (with one more amplitude,
            a constant, which preserves a row's norm and sign), "angle", "dense" (two angles a qubit), "zz", or any
            parametrised `QuantumCircuit`.
        qubits: By default the minimum that holds the columns, up to 8 (6 for amplitudes).
        bandwidth: Multiplies the scaled values. At 1, the squares of a row's angles sum to about 4, at which
            the angle kernel is close to scikit-learn's default Gaussian kernel. It must be 1 for "basis" and with
            ``rescale=False``.
        rescale: If false, rows are passed to the circuit unchanged, and must match its parameter count.
        repeat_columns: Repeat the columns to fill a custom circuit that has more parameters than there are columns.

    Attributes:
        circuit_: The parametrised circuit. `transform` returns values in the order of its `parameters`.
        centre_, spread_: The value subtracted from each column, and the value it is then divided by, [columns].
        components_: The principal axes, [kept, columns], or None if the columns were not reduced.
        gain_: The factor that multiplies the result. It includes `bandwidth`.
        parameter_offset_, parameter_scales_: A final affine map onto the intervals that suit the circuit, or None.
        latitude_threshold_: The latitude above which "dense" compresses its RY angles, or None.

    Example:
        >>> X = np.random.default_rng(0).normal(50, 10, (100, 30))
        >>> encoding = Encoding("zz", qubits=3).fit(X)
        >>> encoding.circuit_.assign_parameters(encoding.transform(X)[0]).num_qubits
        3
    """

    # These defaults also apply to a saved model that lacks the attributes.
    parameter_offset_: float | np.ndarray | None = None
    parameter_scales_: np.ndarray | None = None
    latitude_threshold_: float | None = None

    def __init__(
        self,
        kind: str | QuantumCircuit = "angle",
        qubits: int | None = None,
        *,
        bandwidth: float = 1.0,
        rescale: bool = True,
        repeat_columns: bool = False,
    ) -> None:
        self.kind = kind
        self.qubits = qubits
        self.bandwidth = bandwidth
        self.rescale = rescale
        self.repeat_columns = repeat_columns

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "circuit_")

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Select the circuit and fit the scaling to numbers, [rows, columns]."""
        # A failed fit must not leave the previous scaling in use with the new columns.
        for name in [name for name in self.__dict__ if name.endswith("_")]:
            delattr(self, name)
        rows = validate_features(self, X, reset=True)
        self._check_options()
        kind, circuit = self._select_circuit(rows.shape[1])
        self._check_column_count(kind, circuit, rows.shape[1])
        if self.rescale and kind == "circuit":
            self.parameter_offset_, self.parameter_scales_ = select_parameter_ranges(circuit, _MAX_ANGLE)
        self.kind_ = kind
        self.circuit_ = circuit
        scaling = _fit_encoding_scaling(self, clip_dominant_outliers(rows)) if self.rescale else None
        self._store_scaling(scaling)
        if self.rescale:
            self._fit_parameter_map(rows)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the circuit's parameter values for each row, [rows, parameters]."""
        check_is_fitted(self)
        return encode_rows(self, validate_features(self, X, reset=False))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the circuit's parameters, which label the columns of `transform`."""
        check_is_fitted(self)
        _check_feature_names_in(self, input_features, generate_names=False)
        return np.array([parameter.name for parameter in self.circuit_.parameters], dtype=object)

    def _check_options(self) -> None:
        for name, value in (("rescale", self.rescale), ("repeat_columns", self.repeat_columns)):
            if not isinstance(value, bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {value!r:.60}")
        if check_float("bandwidth", self.bandwidth, 1e-6, 1e6) != 1:
            if not self.rescale:
                raise InputError(
                    f"bandwidth={self.bandwidth} has no effect with rescale=False: omit it, and multiply X instead"
                )
            if get_kind_name(self.kind) == "basis":
                raise InputError(f'bandwidth={self.bandwidth} has no effect on the bits of encoding "basis": omit it')
        if self.repeat_columns and not (self.rescale and isinstance(self.kind, QuantumCircuit)):
            raise InputError("repeat_columns=True applies only to a custom circuit with rescale=True: omit it")

    def _select_circuit(self, column_count: int) -> tuple[str, QuantumCircuit]:
        """Return the values of `kind_` and `circuit_`."""
        if isinstance(self.kind, QuantumCircuit):
            if not self.kind.num_parameters:
                raise InputError(f"a feature map needs parameters for the data, but circuit {self.kind.name} has none")
            if self.qubits not in (None, self.kind.num_qubits):
                raise InputError(f"qubits={self.qubits!r}, but the circuit has {self.kind.num_qubits} qubits")
            return "circuit", self.kind.copy()
        kind = check_choice("encoding", self.kind, _CIRCUIT_BUILDERS)
        if self.qubits is not None:
            qubit_count = self.qubits
        elif kind == "amplitude":
            amplitude_count = column_count + 1 if self.rescale else column_count
            qubit_count = min(max(amplitude_count - 1, 1).bit_length(), MAX_DEFAULT_AMPLITUDE_QUBITS)
        else:
            qubit_count = min(count_required_qubits(kind, column_count), MAX_DEFAULT_QUBITS)
        return kind, _CIRCUIT_BUILDERS[kind](qubit_count)

    def _check_column_count(self, kind: str, circuit: QuantumCircuit, column_count: int) -> None:
        parameter_count = circuit.num_parameters
        is_exact_fit = column_count <= parameter_count + 1 if kind == "amplitude" else column_count == parameter_count
        if not (self.rescale or is_exact_fit):
            raise InputError(
                f"with rescale=False, the {column_count:,} columns of X do not fit a circuit of {circuit.num_qubits} "
                f"qubits and {parameter_count:,} parameters"
            )
        if kind == "circuit" and column_count < parameter_count and not self.repeat_columns:
            raise InputError(
                f"the feature map has {parameter_count:,} parameters, but X has {column_count:,} columns. Bind the "
                "extra parameters, or use Encoding(feature_map, repeat_columns=True) to rescale and repeat the columns"
            )

    def _store_scaling(self, scaling: Scaling | None) -> None:
        self.centre_ = None if scaling is None else scaling.centre
        self.spread_ = None if scaling is None else scaling.spread
        self.components_ = None if scaling is None else scaling.components
        self.gain_ = None if scaling is None else scaling.gain

    def _fit_parameter_map(self, X: np.ndarray) -> None:
        """Restrict "zz" and "dense" to intervals in which two distinct rows cannot share a state."""
        if self.kind_ == "zz":
            # Phases of +π/2 and −π/2 give the same state, so halve the distances from π: phases stay within ±3π/8.
            self.parameter_offset_ = np.pi / 2
            self.parameter_scales_ = np.full(self.circuit_.num_parameters, 0.5)
        elif self.kind_ == "dense":
            latitudes = _compute_base_values(self, X, _get_scaling(self))[:, ::2]
            if abs(latitudes).max() <= _LATITUDE_THRESHOLD:
                # Only rows outside the training range can approach a pole.
                self.latitude_threshold_ = _LATITUDE_THRESHOLD
            else:
                self.parameter_offset_ = 0.0
                self.parameter_scales_ = np.full(self.circuit_.num_parameters, _MAX_LATITUDE / _MAX_ANGLE)


def create_encoding(encoding: EncodingLike, qubits: int | None, bandwidth: float, default_bandwidth: float) -> Encoding:
    """Return the unfitted `Encoding` for an estimator's `encoding`, `qubits` and `bandwidth` parameters."""
    if isinstance(encoding, Encoding):
        if qubits is not None or bandwidth != default_bandwidth:
            raise InputError(
                f"an Encoding has its own qubits and bandwidth: set qubits={qubits!r} and bandwidth={bandwidth!r} "
                "on it instead"
            )
        return clone(encoding)
    if get_kind_name(encoding) == "basis" and bandwidth == default_bandwidth:
        return Encoding(encoding, qubits)
    return Encoding(encoding, qubits, bandwidth=bandwidth)


def restrict_to_upper_half(encoding: Encoding) -> None:
    """Map the rows of a fitted, rescaled custom feature map onto the upper half of each parameter's interval."""
    if encoding.parameter_scales_ is not None:
        encoding.parameter_scales_ = encoding.parameter_scales_ / 2
        encoding.parameter_offset_ = encoding.parameter_offset_ + _MAX_ANGLE * encoding.parameter_scales_


def get_kind_name(encoding: EncodingLike) -> str | None:
    """Return a named encoding in lower case, or None for a circuit or an `Encoding`."""
    return encoding.lower() if isinstance(encoding, str) else None


def count_required_qubits(kind: str, column_count: int) -> int:
    """Return the minimum qubit count at which the named encoding holds `column_count` rescaled columns."""
    if kind == "amplitude":
        return column_count.bit_length()
    if kind == "dense":
        return (column_count + 1) // 2
    return column_count


def encode_rows(encoding: Encoding, X: np.ndarray) -> np.ndarray:
    """Return ``encoding.transform(X)`` for validated rows, as an array whatever scikit-learn's `set_output` says."""
    values = _compute_base_values(encoding, X, _get_scaling(encoding))
    if encoding.parameter_scales_ is not None:
        return encoding.parameter_offset_ + encoding.parameter_scales_ * values
    if encoding.latitude_threshold_ is not None:
        values[:, ::2] = _compress_latitudes(values[:, ::2], encoding.latitude_threshold_)
    return values


def compute_fingerprint(encoding: Encoding, X: np.ndarray) -> np.ndarray:
    """Return the array that identifies the training rows `X` of `encoding` in a device run id.

    It is a stored format, so it excludes outlier clipping, the affine map and latitude compression.
    """
    scaling = _get_scaling(encoding)
    if scaling is not None and clip_dominant_outliers(X) is not X:
        scaling = _fit_encoding_scaling(encoding, X)
    return _compute_base_values(encoding, X, scaling)


def _fit_encoding_scaling(encoding: Encoding, X: np.ndarray) -> Scaling:
    parameter_count = encoding.circuit_.num_parameters
    return fit_scaling(X, parameter_count, float(encoding.bandwidth), repeats_features=encoding.kind_ != "amplitude")


def _get_scaling(encoding: Encoding) -> Scaling | None:
    """Return the scaling that the fitted attributes hold, or None if `encoding` was fitted with ``rescale=False``."""
    if encoding.centre_ is None or encoding.spread_ is None or encoding.gain_ is None:
        return None
    return Scaling(
        parameter_count=encoding.circuit_.num_parameters,
        repeats_features=encoding.kind_ != "amplitude",
        centre=encoding.centre_,
        spread=encoding.spread_,
        components=encoding.components_,
        gain=encoding.gain_,
    )


def _compute_base_values(encoding: Encoding, X: np.ndarray, scaling: Scaling | None) -> np.ndarray:
    """Return the circuit's values before the affine map and latitude compression, [rows, parameters]."""
    kind = encoding.kind_
    values = X if scaling is None else _map_to_domain(kind, scaling.transform(X))
    if kind == "amplitude":
        return feature_maps.amplitude_angles(values, encoding.circuit_.num_qubits)
    if kind == "basis":
        is_bit = np.isin(values, (0, 1))
        if not is_bit.all():
            raise InputError(f'with rescale=False, encoding "basis" takes only 0 and 1, not {values[~is_bit][0]:g}')
    return values


def _map_to_domain(kind: str, scaled_values: np.ndarray) -> np.ndarray:
    """Convert centred values to the bits, amplitudes or angles that the encoding `kind` takes."""
    if kind == "basis":
        return (scaled_values > 0).astype(float)
    if kind == "amplitude":
        return np.column_stack([np.ones(len(scaled_values)), scaled_values])
    angles = _MAX_ANGLE * np.tanh(2 * scaled_values / _MAX_ANGLE)
    if kind == "zz":
        # The map doubles its values, and its pair terms multiply their distances from π.
        return np.pi + angles / 2
    return angles


def _compress_latitudes(latitudes: np.ndarray, threshold: float) -> np.ndarray:
    """Map magnitudes in [threshold, 3π/4] linearly onto [threshold, _MAX_LATITUDE], and leave smaller ones equal."""
    excess = latitudes - latitudes.clip(-threshold, threshold)
    return latitudes - excess * (_MAX_ANGLE - _MAX_LATITUDE) / (_MAX_ANGLE - threshold)
