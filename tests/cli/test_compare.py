import json

import fake_ibm_service
import pytest

from qusfc.ml.model_registry import COMMAND_LINE_MODELS

ibm = fake_ibm_service.ibm
MIXED_TABLE = "colour,mass,label\n" + "red,1000,a\nblue,,b\nred,1100,a\nblue,3000,b\n" * 6
TWO_FEATURE_TABLE = "x,y,label\n" + "".join(f"{row % 2}.{row},{row % 3},{'ab'[row % 2]}\n" for row in range(8))


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mixed.csv").write_text(MIXED_TABLE)
    (tmp_path / "two_features.csv").write_text(TWO_FEATURE_TABLE)
    return tmp_path


def test_compare_scores_every_model_and_baseline(command, working_directory):
    scores = json.loads(command("compare", "mixed.csv", "--label=label", "--seed=1", "--json").out)["scores"]
    assert list(scores)[:4] == list(COMMAND_LINE_MODELS)
    assert [name for name, score in scores.items() if score["accuracy"] < 1] == ["majority class"]


@pytest.mark.parametrize("model", ["reuploading", "qnn", "kernel"])
def test_saved_model_predicts_from_categorical_and_missing_values(command, working_directory, monkeypatch, model):
    monkeypatch.setattr("qusfc.ml.benchmark.catalogue.create_baselines", lambda seed: {})
    monkeypatch.setattr("qusfc.ml.benchmark.prediction._MAX_BATCH_CELLS", 14)
    fitted = command("fit", "mixed.csv", "--label=label", "--model", model, "--seed=1", "--save=model.json")
    assert "fitted again on all 24 rows" in fitted.out
    assert command("predict", "model.json", "mixed.csv") == (0, "prediction\n" + "a\nb\n" * 12, "")


def test_fit_respects_max_rows_for_the_saved_model(command, working_directory, monkeypatch):
    monkeypatch.setattr("qusfc.ml.benchmark.catalogue.create_baselines", lambda seed: {})
    fitted = command("fit", "mixed.csv", "--label=label", "--model=kernel", "--max-rows=8", "--save=model.json")
    assert "the model scored above, fitted on 8 rows" in fitted.out


def test_compare_writes_the_boundary_plot(command, working_directory):
    assert (
        command("compare", "two_features.csv", "--label=label", "--model=kernel", "--seed=1", "--plot=a.svg").status
        == 0
    )
    assert "kernel: " in (working_directory / "a.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mixed.csv --plot a.png", "not text"),
        ("two_features.csv --plot a.png --ignore x", "two columns"),
        ("two_features.csv --plot a.txt", "--plot suffix"),
        ("two_features.csv --model tree", "unknown model"),
    ],
)
def test_compare_rejects_invalid_input_before_fitting(command, working_directory, arguments, message):
    status, out, err = command("compare", *arguments.split(), "--label=label")
    assert (status, out) == (2, "")
    assert message in err


def test_fit_does_not_start_if_its_estimated_cost_exceeds_the_budget(command, working_directory):
    arguments = ["fit", "two_features.csv", "--label=label", "--model=kernel", "--backend=fake_manila", "--seed=1"]
    cost = json.loads(command(*arguments, "--dry-run", "--json").out)["qpu_seconds"]
    status, out, err = command(*arguments, "--budget", cost / 2)
    assert (status, out) == (1, "")
    assert "so it was not started" in err


def test_repeated_fit_and_predict_resume_on_a_device_without_a_seed(ibm, command, working_directory, monkeypatch):
    monkeypatch.setattr("qusfc.ml.benchmark.catalogue.create_baselines", lambda seed: {})
    device_options = ["--backend", fake_ibm_service.DEVICE_NAME, "--shots=50", "--budget=500"]
    arguments = [
        "fit",
        "two_features.csv",
        "--label=label",
        "--model=kernel",
        "--max-rows=2",
        "--save=model.json",
        *device_options,
    ]
    ibm.inject_fault("download", 403, skip=1)
    assert [command(*arguments).status for _ in range(3)] == [1, 0, 0]
    assert len(ibm.jobs) == 2
    first, second = (command("predict", "model.json", "two_features.csv", *device_options) for _ in range(2))
    assert (first.status, first.out, len(ibm.jobs)) == (0, second.out, 3)
