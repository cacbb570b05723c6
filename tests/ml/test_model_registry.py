"""The registry covers every model, and Python names do not determine the stored format."""

import inspect
import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from circuit_library import NON_COMMUTING, A, build_circuit
from qiskit import QuantumCircuit, qpy
from qiskit.circuit.library import PauliEvolutionGate
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

from qusfc import InputError, ml
from qusfc.ml import QNN, ColumnEncoder, Encoding, QuantumKernel, load, save, serialization
from qusfc.ml.model_registry import COMMAND_LINE_MODELS, MODEL_FORMATS, RUNTIME_PARAMETERS

X = pd.DataFrame({"colour": ["red", "blue"] * 3, "mass": np.arange(6.0)})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def test_every_exported_class_is_registered():
    exported = {getattr(ml, name) for name in ml.__all__}
    assert set(filter(inspect.isclass, exported)) <= {entry.import_class() for entry in MODEL_FORMATS.values()}


@pytest.mark.parametrize("name", MODEL_FORMATS)
def test_registered_parameters_match_the_constructor(name):
    model_format = MODEL_FORMATS[name]
    model_class = model_format.import_class()
    assert set(model_format.parameters) == inspect.signature(model_class).parameters.keys() - RUNTIME_PARAMETERS


@pytest.mark.parametrize("name", [name for name, entry in MODEL_FORMATS.items() if entry.required_state])
def test_registered_state_matches_the_fitted_attributes(name):
    model_format = MODEL_FORMATS[name]
    options = {"steps": 1} if "learning_rate" in model_format.parameters else {}
    model = model_format.import_class()(**options).fit(X[["mass"]], [0, 0, 0, 1, 1, 1])
    fitted_attributes = {attribute for attribute in vars(model) if attribute.endswith("_")}
    assert set(model_format.required_state) <= fitted_attributes <= model_format.get_state_attributes().keys()


def test_command_line_models_are_classifiers():
    assert list(COMMAND_LINE_MODELS) == ["usfc", "reuploading", "qnn", "kernel"]
    assert all(is_classifier(entry.import_class()()) for entry in COMMAND_LINE_MODELS.values())


def test_stored_name_comes_from_the_registry(path, monkeypatch):
    monkeypatch.setitem(MODEL_FORMATS, "StoredName", MODEL_FORMATS["ColumnEncoder"])
    monkeypatch.delitem(MODEL_FORMATS, "ColumnEncoder")
    save(ColumnEncoder().fit(X), path)
    assert json.loads(path.read_text())["model"]["class"] == "StoredName"
    assert type(load(path)) is ColumnEncoder


def test_renamed_attribute_raises_at_save(path):
    encoder = ColumnEncoder().fit(X)
    encoder.fill_values_ = encoder.medians_
    del encoder.medians_
    with pytest.raises(InputError, match="medians_"):
        save(encoder, path)


def test_file_loads_after_fields_with_defaults_are_added(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(MODEL_FORMATS, "ColumnEncoder", replace(MODEL_FORMATS["ColumnEncoder"], parameters=("unseen",)))
        save(ColumnEncoder(max_categories=5).fit(X), path)
    extended_format = replace(MODEL_FORMATS["ColumnEncoder"], optional_state=("added_",))
    monkeypatch.setitem(MODEL_FORMATS, "ColumnEncoder", extended_format)
    monkeypatch.setattr(ColumnEncoder, "added_", 7, raising=False)
    loaded = load(path)
    assert loaded.max_categories == ColumnEncoder().max_categories
    assert loaded.added_ == 7


def test_set_output_is_saved(path):
    pipeline = make_pipeline(ColumnEncoder().set_output(transform="pandas"), Encoding()).fit(X)
    save(pipeline, path)
    pd.testing.assert_frame_equal(load(path)[0].transform(X), pipeline[0].transform(X))


def test_file_with_product_formula_keeps_its_values(path, monkeypatch):
    def dump_unchecked(circuit):
        file = io.BytesIO()
        qpy.dump(circuit, file)
        return file.getvalue()

    monkeypatch.setattr(serialization, "serialize_circuit", dump_unchecked)
    circuit = build_circuit(PauliEvolutionGate(NON_COMMUTING, A))
    save(QuantumKernel(circuit), path)
    rows = [[0.2], [1.4]]
    np.testing.assert_allclose(load(path).overlaps(rows), QuantumKernel(circuit.decompose()).overlaps(rows))


def test_network_file_without_observable_needs_one_at_load(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(MODEL_FORMATS, "QNN", replace(MODEL_FORMATS["QNN"], parameters=("feature_map", "ansatz")))
        save(QNN(QuantumCircuit(1), QuantumCircuit(1), "-Z"), path)
    with pytest.raises(InputError, match="observable="):
        load(path)
    assert load(path, observable="-Z").expectation([[]], []).tolist() == [-1]
