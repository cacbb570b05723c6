import csv
import json
import sys

import numpy as np
import pandas as pd
import pytest

from qusfc.cli.application import main
from qusfc.ml import KernelRegressor, USFCClassifier, save

LABELS = {"1": "007", "NA": "1.0", "XL": "=A1"}
ROWS = [f"{size},{row % 7}.5,{label}\n" for row in range(20) for size, label in LABELS.items()]
TABLE = "size,mass,label\n" + "".join(ROWS)


@pytest.fixture
def write_table(tmp_path):
    def write_file(text, name="table.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write_file


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fit")
    # Rows that contradict the rest keep the probabilities away from 0 and 1, where shot noise would vanish.
    (directory / "a.csv").write_text(TABLE + "1,3.5,1.0\nNA,3.5,=A1\nXL,3.5,007\n" * 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("qusfc.ml.benchmark.catalogue.create_baselines", lambda seed: {})
        with pytest.raises(SystemExit, match="0"):
            main(["fit", str(directory / "a.csv"), "--label=label", "--seed=1", f"--save={directory / 'model.json'}"])
    return directory / "model.json"


def test_fit_scores_the_model_and_baselines(command, write_table, tmp_path):
    table = write_table(TABLE + "XL,1.5,\n1,9.5,rare\n")
    status, out, err = command("fit", table, "--label", "Label", "--seed", 1, "--json", "--save", tmp_path / "m.json")
    record = json.loads(out)
    assert status == 0
    assert (record["accuracy"], record["balanced_accuracy"], record["held_out"]) == (1, 1, 16)
    assert (record["rows"], record["training_rows"], record["saved"]["rows"]) == (61, 45, 61)
    assert (record["classes"], record["untested_classes"]) == (["007", "1.0", "=A1", "rare"], ["rare"])
    assert list(record["baselines"]) == [
        "majority class",
        "logistic regression",
        "SVC",
        "neural network",
        "random forest",
    ]
    assert record["baselines"]["majority class"]["accuracy"] == pytest.approx(5 / 16)
    assert "no label are left out: 1, the first on line 62" in err


def test_test_file_is_parsed_with_the_training_column_types(command, write_table):
    test = write_table("LABEL;Size\n007;1\n1;1\n007;1\nnew;1\n", "test.csv")
    status, out, err = command("fit", write_table(TABLE), "--label=label", "--ignore=mass", "--seed=1", "--test", test)
    assert status == 0
    assert "Scored on 4 rows" in out
    assert next(line for line in out.splitlines() if line.startswith("usfc")).split()[1] == "0.500"
    assert "size" in out.partition("rules")[2]
    assert "'new'" in err


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TABLE, "--label class", "no column 'class'"),
        (TABLE, "--label label --model tree", "unknown model"),
        (TABLE, "--label label --shots many", "shots"),
        (TABLE, "--label label --dry-run", "needs a device"),
        (TABLE, "--label label --save table.csv", "overwrite the table"),
        ("", "--label label --save " + "long" * 99, "cannot write"),
        (TABLE, "--label label --text size --ignore Size", "is ignored"),
        ("", "--label label --save table.csv/model.json", "cannot write"),
        ("x,y\n" + "".join(f"1,{row}.5\n" for row in range(30)), "--label y", "continuous"),
        ("x,y\n1,yes\n2,YES\n", "--label y", "two classes"),
        ("x,y\n1,\n2,?\n", "--label y", "no row"),
        ("y\na\nb\n", "--label y", "no column to learn from"),
    ],
    ids=lambda value: value[:25],
)
def test_fit_rejects_invalid_input(command, write_table, monkeypatch, text, options, message):
    monkeypatch.chdir(write_table(text).parent)
    status, out, err = command("fit", "table.csv", *options.split())
    assert (status, out) == (2, "")
    assert message in err


def test_predict_matches_columns_by_name_and_keeps_labels_as_text(command, model_path, write_table):
    table = write_table("label;MASS;extra; Size\nx;1,5;5%;1\n;3;;NA\n;2;;xl\n")
    assert command("predict", model_path, table) == (0, "prediction\n007\n1.0\n'=A1\n", "")


@pytest.mark.parametrize(("cell", "label"), [("1", "007"), ("NA", "1.0")])
def test_predict_keeps_a_categorical_column_as_text(command, model_path, write_table, cell, label):
    assert command("predict", model_path, write_table(f"size,mass\n{cell},1\n")) == (0, f"prediction\n{label}\n", "")


def test_predict_does_not_escape_negative_regression_values(command, write_table, tmp_path):
    save(KernelRegressor().fit(pd.DataFrame({"x": [1, 2]}), [-1e-7, -1e-7]), tmp_path / "model.json")
    _, cell = command("predict", tmp_path / "model.json", write_table("x\n1\n")).out.split()
    assert float(cell) == pytest.approx(-1e-7)


def test_predict_warns_of_an_unseen_category(command, model_path, write_table):
    status, out, err = command("predict", model_path, write_table("size,mass\nhuge,1\n1,1\n"))
    assert (status, len(out.splitlines())) == (0, 3)
    assert "'huge'" in err
    assert "'size'" in err


@pytest.mark.parametrize(("text", "message"), [("size\n1\n", "no column 'mass'"), ("size,mass\n1,big\n", "'big'")])
def test_predict_rejects_invalid_input(command, model_path, write_table, text, message):
    status, out, err = command("predict", model_path, write_table(text))
    assert (status, out) == (2, "")
    assert message in err


def test_probabilities_match_across_backends_and_are_reproducible_with_shots(command, model_path, write_table):
    def predict_probabilities(*options):
        header, *rows = csv.reader(
            command("predict", model_path, write_table(TABLE), "--probabilities", *options).out.split()
        )
        assert header == ["prediction", "p(007)", "p(1.0)", "p(=A1)"]
        return [float(cell) for row in rows for cell in row[1:]]

    assert predict_probabilities("--backend", "aer") == pytest.approx(predict_probabilities(), abs=2e-6)
    assert (
        predict_probabilities("--shots", 20, "--seed", 1)
        == predict_probabilities("--shots", 20, "--seed", 1)
        != predict_probabilities()
    )


def test_predict_dry_run_prints_only_the_cost(command, model_path, write_table):
    status, out, _ = command(
        "predict", model_path, write_table(TABLE), "--backend=fake_manila", "--shots=100", "--dry-run"
    )
    assert status == 0
    assert out.startswith("about ")
    assert "Nothing was sent" in out


@pytest.mark.parametrize("separator", [",", "\t"])
def test_predictions_align_with_blank_rows_and_empty_lines(command, model_path, write_table, separator):
    table = write_table("size,mass\n,\n1,1\n\nXL,1\n,\n\n".replace(",", separator))
    status, out, _ = command("predict", model_path, table)
    _, first, *middle, last = out.splitlines()
    assert status == 0
    assert middle == ["007", "", "'=A1"]
    assert first == last != ""


def test_only_labels_that_a_spreadsheet_would_evaluate_are_escaped(command, write_table, tmp_path):
    outputs = {label: label for label in ("+", "-", "+/-", "--", "-1", "-1.5e+00")}
    outputs |= {label: f"'{label}" for label in ("=A1", "-ve", "+1+1", "@SUM(A1)", "--A1")}
    X = pd.DataFrame({"x": [f"c{index}" for index in range(len(outputs))] * 8})
    save(USFCClassifier(random_state=0).fit(X, list(outputs) * 8), tmp_path / "model.json")
    result = command("predict", tmp_path / "model.json", write_table(X[: len(outputs)].to_csv(index=False)))
    assert result.out.split() == ["prediction", *outputs.values()]


def test_no_header_applies_to_training_test_and_prediction_files(command, tmp_path, monkeypatch):
    monkeypatch.setattr("qusfc.ml.benchmark.catalogue.create_baselines", lambda seed: {})
    monkeypatch.chdir(tmp_path)
    np.savetxt("a.txt", [[index % 2 + index / 100, 0.5, index % 2] for index in range(20)], fmt="%g")
    arguments = ["a.txt", "--label=3", "--test=a.txt", "--seed=1", "--json"]
    assert "--no-header" in command("fit", *arguments).err
    fitted = json.loads(command("fit", *arguments, "--no-header", "--save=model.json").out)
    assert [fitted[key] for key in ("rows", "held_out", "overlap_count", "accuracy")] == [20, 20, 20, 1]
    assert json.loads(command("compare", *arguments, "--no-header", "--model=usfc").out)["rows"] == 20
    assert "--no-header" in command("predict", "model.json", "a.txt").err
    assert command("predict", "model.json", "a.txt", "--no-header").out == "prediction\n" + "0\n1\n" * 10


def test_fit_handles_values_whose_variance_would_overflow(command, write_table):
    table = write_table("a,y\n" + "1e200,up\n-1e200,down\n" * 20)
    status, out, _ = command("fit", table, "--label", "y", "--seed", 1)
    assert status == 0
    assert all(" 1.000 " in line for line in out.splitlines() if line.startswith(("usfc", "SVC", "logistic")))
    assert "SVC" in out


def test_fit_shows_the_current_model_on_a_terminal(command, write_table, monkeypatch):
    monkeypatch.setattr("qusfc.ml.benchmark.catalogue.create_baselines", lambda seed: {})
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    table = write_table("a,y\n" + "0,off\n1,on\n" * 10)
    assert "Fitting usfc" in command("fit", table, "--label", "y", "--seed", 1).err
