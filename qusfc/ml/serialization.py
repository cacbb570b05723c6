"""Fitted models as versioned JSON. Loading executes no code from a file, and a file holds no backend or API key.

`model_registry` names each class, its parameters and its fitted state. Each value is plain data, a NumPy array, a
Qiskit circuit, parameter or observable, or another registered class. Anything but None, a boolean, a finite number,
a string or a list is written as ``{"type": ..., "value": ...}``.
"""

import base64
import hashlib
import inspect
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
lazy from qiskit import QuantumCircuit
lazy from qiskit.circuit import Parameter, ParameterVector
lazy from qiskit.circuit.parametertable import ParameterView
lazy from qiskit.exceptions import QiskitError
lazy from qiskit.primitives import ObservablesArray
lazy from qiskit.quantum_info import Pauli, PauliList, SparseObservable, SparsePauliOp

from qusfc.errors import InputError
from qusfc.ml.model_registry import MODEL_FORMATS, RUNTIME_PARAMETERS, SKLEARN_STATE, find_stored_name
from qusfc.storage.documents import MAX_DOCUMENT_BYTES, read_document, write_document
from qusfc.storage.paths import FilePath
lazy from qusfc.backends.registry import BackendLike
lazy from qusfc.ml.circuit_serialization import deserialize_circuit, serialize_circuit
lazy from qusfc.noise.resolution import NoiseLike

FORMAT = 1

_COLLECTION_TYPES = {"tuple": tuple, "set": set, "frozenset": frozenset}
_ARRAY_KINDS = "biufcUO"
# For each stored type, the function that builds it from its decoded "value". The lambdas defer the import of Qiskit.
_CONSTRUCTORS: dict[str, Callable[[Any], object]] = {
    **_COLLECTION_TYPES,
    "float": float,
    "complex": complex,
    "dict": dict,
    "scalar": lambda array: array[()],
    "circuit": lambda text: deserialize_circuit(base64.b64decode(text, validate=True)),
    "parameter": lambda circuit: circuit.parameters[0],
    "observable": lambda arguments: SparsePauliOp(*arguments),
    "pauli": lambda label: Pauli(label),
    "sparse_observable": lambda arguments: SparseObservable.from_sparse_list(*arguments),
}


def save(model: object, path: FilePath) -> None:
    """Save a fitted estimator of `qusfc.ml`, or a `Pipeline` of them, without its backend, noise and callbacks.

    A circuit that QPY does not preserve is stored as equivalent standard gates. A model that would not load raises an
    `InputError` before `path` is modified.

    Example:
        >>> import tempfile
        >>> from qusfc.ml import USFCClassifier
        >>> model = USFCClassifier(random_state=0).fit([[0], [1]] * 10, ["off", "on"] * 10)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     save(model, f"{directory}/model.json")
        ...     load(f"{directory}/model.json").predict([[1]]).tolist()
        ['on']
    """
    if not _is_model(model):
        raise InputError(f"model must be a class of qusfc.ml or a Pipeline of them, not {type(model).__name__}")
    if hasattr(model, "predict"):
        try:
            check_is_fitted(model)
        except NotFittedError:
            raise InputError(f"model is a {type(model).__name__} that is not fitted: call fit before save") from None
    content = _encode_value(model)
    write_document(path, "model", FORMAT, {"sha256": _compute_digest(content), "model": content})


def load(path: FilePath, *, backend: BackendLike | None = None, noise: NoiseLike = None, **settings: object) -> Any:
    """Load a model that `save` wrote.

    Args:
        path: The file.
        backend, noise: Where the model is to run. By default it runs on the native backend, without noise.
        settings: Other constructor parameters to override, such as ``shots``, in each part of the model that has them.
    """
    if backend is not None:
        settings["backend"] = backend
    if noise is not None:
        settings["noise"] = noise
    decoder = _Decoder(settings)

    def decode_document(document: dict[str, Any]) -> object:
        if document["sha256"] != _compute_digest(document["model"]):
            raise ValueError("its sha256 does not match its content, so it has changed since it was saved")
        model = decoder.decode_value(document["model"])
        if not _is_model(model):
            raise ValueError(f'its "model" must be a registered class, not {type(model).__name__}')
        return model

    model = read_document(path, "model", FORMAT, decode_document)
    if decoder.unused_names:
        raise InputError(f"the model in {path} takes no parameter {', '.join(sorted(decoder.unused_names))}")
    return model


def _compute_digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _is_model(value: object) -> bool:
    return find_stored_name(value) is not None


def _encode_value(value: object) -> object:
    """Return the JSON-compatible form of `value`."""
    if isinstance(value, np.generic):
        return {"type": "scalar", "value": _encode_value(np.asarray(value))}
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"type": "float", "value": format(value)}
    if isinstance(value, complex):
        return {"type": "complex", "value": format(value)}
    if isinstance(value, list):
        return [_encode_value(item) for item in value]
    for type_name, collection_type in _COLLECTION_TYPES.items():
        if type(value) is collection_type:
            return {"type": type_name, "value": _encode_value(list(value))}
    if isinstance(value, Mapping):
        return {"type": "dict", "value": [_encode_value(list(pair)) for pair in value.items()]}
    if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
        return _encode_array(value)
    stored_name = find_stored_name(value)
    if stored_name is not None:
        return {"type": "model", "class": stored_name, "value": _encode_model(value, stored_name)}
    return _encode_qiskit_value(value)


def _encode_array(array: np.ndarray) -> dict[str, object]:
    if array.dtype.type in (np.longdouble, np.clongdouble):
        raise InputError(f"model holds an array of dtype {array.dtype}, which cannot be saved: convert it to float64")
    items = array.ravel().tolist()
    is_json_compatible = array.dtype.kind in "biuU" or (array.dtype.kind == "f" and np.isfinite(array).all())
    return {
        "type": "array",
        "dtype": array.dtype.str,
        "shape": list(array.shape),
        "value": items if is_json_compatible else _encode_value(items),
    }


def _encode_model(model: object, stored_name: str) -> dict[str, object]:
    model_format = MODEL_FORMATS[stored_name]
    parameters = {}
    for name in model_format.parameters:
        value = getattr(model, name)
        is_generator = isinstance(value, np.random.RandomState | np.random.Generator)
        is_callback = name == "callback" and value is not None
        if not (is_generator or is_callback):
            parameters[name] = _encode_value(value)
    # Only instance attributes are state: class attributes are defaults, and a pipeline's inputs are properties.
    state = {
        name: _encode_value(getattr(model, attribute))
        for name, attribute in model_format.get_state_attributes().items()
        if attribute in model.__dict__
    }
    missing_names = [name for name in model_format.required_state if name not in state]
    if missing_names and state.keys() - SKLEARN_STATE.keys():
        raise InputError(f"this {stored_name} lacks the fitted attribute {missing_names[0]}: fit it before saving")
    return {"parameters": parameters, "state": state}


def _encode_qiskit_value(value: object) -> object:
    if isinstance(value, QuantumCircuit):
        return {"type": "circuit", "value": base64.b64encode(serialize_circuit(value)).decode()}
    if isinstance(value, Parameter):
        return {"type": "parameter", "value": _encode_value(QuantumCircuit(1, global_phase=value))}
    if isinstance(value, ParameterVector | ParameterView | PauliList):
        return _encode_value(list(value))
    if isinstance(value, ObservablesArray):
        return _encode_value(value.tolist())
    if isinstance(value, SparsePauliOp):
        return {"type": "observable", "value": _encode_value([value.paulis.to_labels(), value.coeffs.astype(complex)])}
    if isinstance(value, Pauli):
        return {"type": "pauli", "value": value.to_label()}
    if isinstance(value, SparseObservable):
        return {"type": "sparse_observable", "value": _encode_value([value.to_sparse_list(), value.num_qubits])}
    raise InputError(f"model holds a value of type {type(value).__name__}, which cannot be saved")


class _Decoder:
    """Rebuilds encoded values, and passes `overrides` to each model whose constructor takes them.

    Attributes:
        unused_names: The keys of `overrides` that no model has taken yet.
    """

    def __init__(self, overrides: dict[str, object]) -> None:
        self._overrides = overrides
        self.unused_names = set(overrides)

    def decode_value(self, item: object) -> Any:
        """Return the value whose JSON-compatible form is `item`."""
        if isinstance(item, list):
            return [self.decode_value(element) for element in item]
        if not isinstance(item, dict):
            return item
        type_name = item["type"]
        if type_name == "model":
            return self._decode_model(item["class"], **item["value"])
        value = self.decode_value(item["value"])
        if type_name == "array":
            return _build_array(value, np.dtype(item["dtype"]), item["shape"])
        if type_name not in _CONSTRUCTORS:
            raise ValueError(f"this version of qusfc has no stored type {type_name!r:.40}")
        try:
            return _CONSTRUCTORS[type_name](value)
        except QiskitError as error:
            raise ValueError(f"Qiskit cannot read its {type_name}: {error.message}") from None

    def _decode_model(self, stored_name: str, parameters: dict[str, object], state: dict[str, object]) -> object:
        if stored_name not in MODEL_FORMATS:
            raise ValueError(f"this version of qusfc has no model {stored_name!r:.40}")
        model_format = MODEL_FORMATS[stored_name]
        model_class = model_format.import_class()
        constructor_names = inspect.signature(model_class).parameters
        overrides = {name: value for name, value in self._overrides.items() if name in constructor_names}
        self.unused_names -= overrides.keys()

        runtime_names = parameters.keys() & RUNTIME_PARAMETERS
        if runtime_names:
            raise ValueError(f"it sets the parameter {min(runtime_names)}, which only the caller of load may set")
        attributes = model_format.get_state_attributes()
        unknown_names = (parameters.keys() - model_format.parameters) | (state.keys() - attributes.keys())
        if unknown_names:
            raise ValueError(f"in this version of qusfc, {stored_name} has no {min(unknown_names)!r:.40}")
        if stored_name == "QNN" and "observable" not in parameters | overrides:
            raise ValueError("it lacks the network's observable: pass that as load(path, observable=...)")

        arguments = {name: self.decode_value(value) for name, value in parameters.items()}
        model = model_class(**(arguments | overrides))
        for name, value in state.items():
            setattr(model, attributes[name], self.decode_value(value))
        return model


def _build_array(items: list[object], dtype: np.dtype, shape: list[int]) -> np.ndarray:
    if dtype.kind not in _ARRAY_KINDS:
        raise ValueError(f"it holds an array of the unsupported dtype {dtype}")
    byte_count = dtype.itemsize * len(items)
    max_bytes = 4 * MAX_DOCUMENT_BYTES
    if byte_count > max_bytes:
        raise ValueError(f"its array of dtype {dtype} has {byte_count:,} bytes, which exceeds the limit {max_bytes:,}")
    return np.fromiter(items, dtype, len(items)).reshape(shape)
