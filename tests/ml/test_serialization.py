"""`save` and `load` preserve values and their types, and reject invalid files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.quantum_info import SparsePauliOp
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qusfc
from qusfc import InputError
from qusfc.ml import USFCClassifier
from qusfc.ml.model_registry import MODEL_FORMATS, ModelFormat
from qusfc.ml.preprocessing.columns import ColumnEncoder
from qusfc.ml.serialization import load, save

X = pd.DataFrame({"colour": ["red", "None", np.nan] * 20, "mass": [0.5, 1.5, 2.5, 3.5, np.nan] * 12})
Y = np.where(X.colour == "red", "007", np.where(X.mass > 2, "1.0", "é"))


class StubModel:
    """A minimal model whose only fitted attribute is `value_`."""

    def __init__(self, callback=None, backend="native"):
        self.callback = callback
        self.backend = backend


@pytest.fixture(scope="module")
def model():
    return USFCClassifier(random_state=0).fit(X, Y)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.fixture
def round_trip(path, monkeypatch):
    monkeypatch.setitem(MODEL_FORMATS, "StubModel", ModelFormat(__name__, "StubModel", ("callback",), ("value_",)))

    def save_and_load(value):
        stub = StubModel(callback=print, backend=object())
        stub.value_ = value
        save(stub, path)
        loaded = load(path)
        assert (loaded.callback, loaded.backend) == (None, "native")
        return loaded.value_

    return save_and_load


def test_format_1_file_loads():
    assert load(Path(__file__).with_name("model_format_1.json")).predict(X).tolist() == Y.tolist()


def test_saved_pipeline_omits_its_backend_and_load_overrides_it(path):
    pipeline = make_pipeline(ColumnEncoder(), USFCClassifier(random_state=0)).fit(X, Y)
    expected = pipeline.predict_proba(X)
    pipeline[-1].set_params(backend="aer", noise=qusfc.Noise())
    save(pipeline, path)
    assert np.array_equal(load(path).predict_proba(X), expected)
    assert load(path)[-1].backend == "native"
    assert load(path, backend="aer-shots", shots=7)[-1].get_params().items() >= {("backend", "aer-shots"), ("shots", 7)}
    with pytest.raises(InputError, match="takes no parameter shoots"):
        load(path, shoots=7)


def test_round_trip_preserves_value_types(round_trip):
    arrays = [np.array([1.5, np.nan, -np.inf], "f4"), np.array([2**64 - 1], "u8"), np.zeros((0, 3), bool)]
    arrays += [np.array([["a", "é"]]), np.array([1j]), np.array([1, "1", None, np.nan, (1, 2)], object)]
    value = [*arrays, {1: (2, [np.int8(3)]), "type": np.inf}, np.str_("a"), np.float64(0.1), frozenset({1})]
    assert repr(round_trip(value)) == repr(value)


def test_round_trip_preserves_circuit_parameters(round_trip):
    x = ParameterVector("x", 12)
    a = Parameter("a")
    circuit = QuantumCircuit(2)
    for element in x:
        circuit.crx(element * a, 0, 1)
    observable = SparsePauliOp(["ZI", "XY"], [0.5, -2])
    loaded_circuit, inputs, weight, loaded_observable = round_trip((circuit, x, a, observable))
    assert loaded_circuit == circuit
    assert loaded_observable == observable
    assert list(loaded_circuit.parameters) == [weight, *inputs] == [a, *x]


def test_save_rejects_unfitted_and_unregistered_models(path):
    with pytest.raises(InputError, match="not fitted"):
        save(USFCClassifier(), path)
    with pytest.raises(InputError, match="StandardScaler"):
        save(make_pipeline(ColumnEncoder(), StandardScaler()).fit(X), path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("corrupt_text", "message"),
    [
        (lambda text: text[:200], "truncated"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "format 2"),
        (lambda text: text.replace('"007"', '"008"'), "changed since it was saved"),
    ],
)
def test_load_rejects_corrupt_or_newer_file(model, path, corrupt_text, message):
    save(model, path)
    path.write_text(corrupt_text(path.read_text()))
    with pytest.raises(InputError, match=message):
        load(path)


def test_load_rejects_unregistered_class(round_trip, path, monkeypatch):
    round_trip(1)
    monkeypatch.delitem(MODEL_FORMATS, "StubModel")
    with pytest.raises(InputError, match="no model 'StubModel'"):
        load(path)
