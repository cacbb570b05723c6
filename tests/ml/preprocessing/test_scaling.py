"""Automatic scaling maps distinct rows to distinct states, for named encodings and custom feature maps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes, z_feature_map, zz_feature_map
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score

from qusfc import InputError
from qusfc.ml import (
    Encoding,
    KernelClassifier,
    KernelRegressor,
    QNNClassifier,
    QNNRegressor,
    QuantumKernel,
    ReuploadingClassifier,
    load,
    save,
)
from qusfc.ml.preprocessing.encodings import compute_fingerprint

ESTIMATORS = [
    KernelClassifier(),
    KernelRegressor("zz"),
    QNNClassifier(steps=2, random_state=0),
    QNNRegressor(Encoding("amplitude"), steps=2, random_state=0),
    ReuploadingClassifier(2, steps=2, random_state=0),
]


def sample_rows(row_count, column_count):
    return np.random.default_rng(0).normal(size=(row_count, column_count))


def build_ry_map(compute_angle, qubit_count=1, repetition_count=1):
    circuit = QuantumCircuit(qubit_count)
    for qubit, parameter in enumerate(ParameterVector("x", qubit_count)):
        for _ in range(repetition_count):
            circuit.ry(compute_angle(parameter), qubit)
    return circuit


def compute_gram_matrix(encoding, X):
    return QuantumKernel(encoding.circuit_)(encoding.transform(X))


def compute_max_distant_fidelity(encoding, direction):
    """Return the highest fidelity between two points at least 1.5 apart on the segment ±2.5 × `direction`."""
    positions = np.linspace(-2.5, 2.5, 101)
    gram = compute_gram_matrix(encoding, np.outer(positions, direction))
    return gram[abs(positions[:, None] - positions) >= 1.5].max()


@pytest.mark.parametrize("kind", ["amplitude", "angle", "dense", "zz"])
def test_named_encoding_separates_distant_rows_at_every_column_count(kind):
    for column_count in [1, 2, 3, 4, 5, 8, 9, 17, 24]:
        encoding = Encoding(kind).fit(sample_rows(200, column_count))
        direction = np.eye(column_count)[0] if encoding.components_ is None else encoding.components_[0]
        assert compute_max_distant_fidelity(encoding, direction) < 0.99, column_count


@pytest.mark.parametrize("bandwidth", [0.2, 1])
@pytest.mark.parametrize("column_count", [1, 2, 3, 8, 17, 24])
def test_dense_latitudes_increase_and_never_reach_a_pole(column_count, bandwidth):
    encoding = Encoding("dense", bandwidth=bandwidth).fit(sample_rows(200, column_count))
    latitudes = encoding.transform(np.outer(np.linspace(-12, 12, 49), np.ones(column_count)))[:, ::2]
    assert abs(latitudes).max() < np.pi / 2
    assert abs(np.sign(np.diff(latitudes, axis=0)).sum(axis=0)).min() == 48


@pytest.mark.parametrize("kind", ["amplitude", "angle", "dense", "zz"])
def test_one_extreme_outlier_does_not_collapse_the_other_rows(kind):
    X = sample_rows(100, 2)
    y = X[:, 0] > 0
    X[0, 0] = 1e9
    assert KernelClassifier(kind).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize(
    "model", [KernelClassifier(), QNNClassifier(steps=15, random_state=0)], ids=["kernel", "network"]
)
def test_qiskit_zz_feature_map_scores_as_the_named_encoding(model):
    X, y = load_iris(return_X_y=True)
    named_score = cross_val_score(clone(model).set_params(encoding="zz"), X, y, cv=3).mean()
    custom_score = cross_val_score(clone(model).set_params(encoding=zz_feature_map(4)), X, y, cv=3).mean()
    assert named_score > 0.8
    assert custom_score == pytest.approx(named_score, abs=0.03)


@pytest.mark.parametrize("qubit_count", [2, 5, 14])
def test_qiskit_zz_feature_map_receives_the_values_of_the_named_encoding(qubit_count):
    X = sample_rows(30, qubit_count)
    expected = Encoding("zz", qubit_count).fit_transform(X)
    assert_allclose(Encoding(zz_feature_map(qubit_count)).fit_transform(X), expected)


CUSTOM_MAPS = {
    "arccos": build_ry_map(lambda x: x.arccos()),
    "log": build_ry_map(lambda x: x.log()),
    "arcsin of root": build_ry_map(lambda x: 2 * (x**0.5).arcsin()),
    "square": build_ry_map(lambda x: x * x),
    "large slope": build_ry_map(lambda x: 2 * np.pi * x),
    "small slope": build_ry_map(lambda x: x / 255),
    "accumulating": build_ry_map(lambda x: x, repetition_count=3),
    "z_feature_map": z_feature_map(1),
}


@pytest.mark.parametrize("name", CUSTOM_MAPS)
def test_custom_map_separates_rows_and_accepts_outliers(name, tmp_path):
    X = np.linspace(-0.99, 0.99, 60)[:, None]
    y = X[:, 0] > 0.2
    model = KernelClassifier(CUSTOM_MAPS[name], bandwidth=1).fit(X, y)
    assert model.score(X, y) > 0.95
    assert compute_max_distant_fidelity(model.encoding_, X.std(axis=0)) < 0.999
    assert np.isfinite(model.predict_proba([[-1e9], [1e9]])).all()
    save(model, tmp_path / "model.json")
    assert_allclose(load(tmp_path / "model.json").predict_proba(X), model.predict_proba(X))


def test_custom_map_of_plain_rotations_receives_the_values_of_the_angle_encoding():
    X = sample_rows(30, 3)
    assert_array_equal(Encoding(build_ry_map(lambda x: x, 3)).fit_transform(X), Encoding("angle").fit_transform(X))


def test_custom_map_without_a_valid_interval_raises_an_error_that_names_rescale():
    constant_map = QuantumCircuit(1)
    constant_map.rz(ParameterVector("x", 1)[0], 0)
    for feature_map in (constant_map, build_ry_map(lambda x: (x - 100).log())):
        with pytest.raises(InputError, match="rescale=False"):
            KernelClassifier(feature_map).fit([[101], [102]], [0, 1])


@pytest.mark.parametrize("estimator_class", [KernelClassifier, QNNClassifier])
@pytest.mark.parametrize("feature_map", [zz_feature_map(3), real_amplitudes(4, reps=4)], ids=["3", "20"])
def test_extra_parameters_are_rejected(estimator_class, feature_map):
    with pytest.raises(InputError, match=f"{feature_map.num_parameters} parameters, but X has 2 columns.*repeat_col"):
        estimator_class(feature_map).fit(np.eye(2), [0, 1])


def test_repeat_columns_fills_the_extra_parameters():
    values = Encoding(zz_feature_map(3), repeat_columns=True).fit_transform(sample_rows(9, 2))
    assert_array_equal(values[:, 2], values[:, 0])


def test_run_fingerprint_excludes_outlier_clipping_and_parameter_ranges():
    X = sample_rows(40, 1)
    X[0] = 1e9
    expected = 0.75 * np.pi * np.tanh(2 * (X - X.mean()) / X.std() / (0.75 * np.pi))
    assert_allclose(compute_fingerprint(Encoding(z_feature_map(1)).fit(X), X), expected)


def test_set_output_labels_columns_with_parameter_names():
    frame = pd.DataFrame(sample_rows(4, 3), columns=list("abc"), index=list("wxyz"))
    output = Encoding("dense").set_output(transform="pandas").fit_transform(frame)
    expected = pd.DataFrame(Encoding("dense").fit_transform(frame), frame.index, ["x[0]", "x[1]", "x[2]", "x[3]"])
    pd.testing.assert_frame_equal(output, expected, check_column_type=False)


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_pandas_output_configuration_gives_the_same_model(model):
    X = pd.DataFrame(sample_rows(30, 20)).add_prefix("column_")
    y = np.arange(30) % 2
    method_name = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    expected = getattr(clone(model).fit(X, y), method_name)(X)
    with config_context(transform_output="pandas"):
        assert_array_equal(getattr(clone(model).fit(X, y), method_name)(X), expected)


@pytest.mark.parametrize("model", [Encoding(), *ESTIMATORS], ids=lambda model: type(model).__name__)
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["red", "blue"], "non-numeric value 'red'.*ColumnEncoder"),
        (pd.Categorical(["red", "blue"]), "non-numeric value 'red'.*ColumnEncoder"),
        ([1, np.nan], "row index 1.*NaN.*ColumnEncoder"),
        ([1, np.inf], "infinity"),
        (pd.to_datetime(["2020-01-01", "2021-01-01"]), "datetime"),
    ],
    ids=["text", "categorical", "missing", "infinite", "datetime"],
)
def test_invalid_column_is_named(model, column, message):
    with pytest.raises(InputError, match=f"column 'colour'.*{message}"):
        clone(model).fit(pd.DataFrame({"size": [1.0, 2.0], "colour": column}), [0, 1])
