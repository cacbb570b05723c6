"""Tests of `--set`, `--regression` and `--cv`."""

import json

import numpy as np
import pandas as pd
import pytest

from qusfc.ml import KernelRegressor, load, save

FEATURES = pd.DataFrame(np.random.default_rng(0).normal(size=(48, 2)).round(3), columns=["a", "b"])
TABLE = FEATURES.assign(number=100 * FEATURES.a - 50, sign=np.where(FEATURES.a > 0, "high", "low"))
CLASSIFICATION = ("table.csv", "--label", "sign", "--ignore", "number", "--seed", 0)
REGRESSION = ("table.csv", "--label", "number", "--ignore", "sign", "--seed", 0, "--regression")


@pytest.fixture(autouse=True)
def table_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("qusfc.ml.benchmark.catalogue.create_baselines", lambda seed: {})
    TABLE.to_csv("table.csv", index=False)


def test_set_fixes_a_parameter_and_the_tuned_ones_are_reported(command):
    arguments = ("fit", *CLASSIFICATION, "--model", "kernel", "--set", "C=2.5", "--set", "encoding=angle")
    record = json.loads(command(*arguments, "--json", "--save", "model.json").out)
    model = load("model.json")[-1]
    assert (model.C, model.encoding) == (2.5, "angle")
    assert record["parameters"] == {"C": 2.5, "encoding": "angle"}
    assert record["saved_tuned_parameters"] == model.tuned_parameters_
    assert list(record["tuned_parameters"]) == ["bandwidth"]
    assert f"training rows: bandwidth={record['tuned_parameters']['bandwidth']}\n" in command(*arguments).out


def test_regressor_is_scored_saved_and_used_for_prediction(command):
    record = json.loads(command("fit", *REGRESSION, "--json", "--save", "model.json").out)
    assert list(record["baselines"]) == ["mean", "ridge regression", "SVR", "neural network", "random forest"]
    assert record["r2"] > 0.8
    assert record["rmse"] < record["baselines"]["mean"]["rmse"] / 2
    header, *predictions = command("predict", "model.json", "table.csv").out.split()
    assert header == "prediction"
    assert list(map(float, predictions)) == pytest.approx(load("model.json").predict(FEATURES))


def test_predict_prints_a_column_for_each_output(command):
    model = KernelRegressor(bandwidth=1, C=1).fit(FEATURES, FEATURES.to_numpy())
    save(model, "model.json")
    header, *lines = command("predict", "model.json", "table.csv").out.splitlines()
    assert header == "prediction 1,prediction 2"
    assert np.loadtxt(lines, delimiter=",") == pytest.approx(model.predict(FEATURES))


def test_cv_scores_every_row(command):
    record = json.loads(command("compare", *CLASSIFICATION, "--model", "usfc", "--cv", 3, "--json").out)
    assert (record["cv"], record["held_out"]) == (3, 48)
    assert np.mean(record["fold_accuracies"]["usfc"]) == pytest.approx(record["scores"]["usfc"]["accuracy"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", *CLASSIFICATION, "--set", "C"), "NAME=VALUE"),
        (("fit", *CLASSIFICATION, "--set", "C=1"), "choose from thresholds, gate_set"),
        (("fit", *CLASSIFICATION, "--set", "shots=9"), "use --shots"),
        (("fit", *CLASSIFICATION, "--set", "thresholds=1", "--set", "thresholds=2"), "twice"),
        (("fit", *CLASSIFICATION, "--set", "class_weight={a"), "valid JSON"),
        (("fit", *CLASSIFICATION, "--model", "kernel", "--set", "encoding=str(1)"), "angle"),
        (("fit", *REGRESSION[:-1]), "pass --regression"),
        (("fit", *REGRESSION, "--text", "number"), "remove --text"),
        (("compare", *REGRESSION, "--plot", "plot.png"), "remove it or --regression"),
    ],
)
def test_invalid_option_is_rejected(command, arguments, message):
    result = command(*arguments)
    assert result.status != 0
    assert message in result.err
