"""Each option of fit, compare and predict takes effect or is an error, on each kind of backend."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import fake_ibm_service
import pandas as pd
import pytest

from qusfc.ml import USFCClassifier, save

ibm = fake_ibm_service.ibm
SIMULATORS = ["native", "aer", "aer-shots"]
DEVICES = ["fake_manila", fake_ibm_service.DEVICE_NAME]
COMMANDS = {
    "fit": ["fit", "table.csv", "--label=label", "--seed=1", "--json"],
    "compare": ["compare", "table.csv", "--label=label", "--model=usfc", "--seed=1", "--json"],
    "predict": ["predict", "model.json", "table.csv", "--probabilities", "--seed=1"],
}
TABLE = pd.DataFrame({"x": [0, 1] * 20, "z": 1, "label": list("ab" * 16 + "ba" * 4)})


@pytest.fixture(scope="module")
def fitted_model():
    return USFCClassifier(random_state=0).fit(TABLE[["x", "z"]], TABLE["label"])


@pytest.fixture(autouse=True)
def input_files(request, tmp_path, monkeypatch, fitted_model):
    # The `ibm` fixture changes the working directory too, so it has to be set up first.
    if "ibm" in request.fixturenames:
        request.getfixturevalue("ibm")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("qusfc.ml.benchmark.catalogue.create_baselines", lambda seed: {})
    TABLE.to_csv("table.csv", index=False)
    save(fitted_model, "model.json")
    Path("noise.toml").write_text("readout_0 = 0.8\nreadout_1 = 0.1\n")


def assert_rejected(result, message):
    assert (result.status, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize("name", COMMANDS)
def test_simulators_reject_device_options(command, name):
    messages = {"--budget=5": "budget", "--instance=x": "instance", "--dry-run": "needs a device"}
    for backend in SIMULATORS:
        for option, message in messages.items():
            assert_rejected(command(*COMMANDS[name], "--backend", backend, option), message)


@pytest.mark.parametrize("backend", DEVICES)
@pytest.mark.parametrize("name", COMMANDS)
def test_devices_reject_simulator_options(ibm, command, name, backend):
    arguments = [*COMMANDS[name], "--backend", backend, "--budget=100"]
    assert_rejected(command(*arguments, "--shots=exact"), "--shots exact needs a simulator")
    assert_rejected(command(*arguments, "--noise=noise.toml"), "own noise")
    assert_rejected(command(*arguments, "--dry-run", "--instance=x"), "--instance has no effect")
    assert not ibm.jobs


@pytest.mark.parametrize("backend", DEVICES)
@pytest.mark.parametrize("name", COMMANDS)
def test_devices_enforce_the_budget(ibm, command, name, backend):
    result = command(*COMMANDS[name], "--backend", backend, "--budget=0.1")
    assert result.status == 1
    assert "budget" in result.err
    assert not ibm.jobs


@pytest.mark.parametrize("name", COMMANDS)
def test_instance_is_looked_up_on_a_real_device_and_rejected_on_a_fake_one(ibm, command, name):
    for backend in DEVICES:
        result = command(*COMMANDS[name], "--backend", backend, "--budget=100", "--instance=unknown")
        assert result.status != 0
        assert "instance" in result.err
    assert not ibm.jobs


@pytest.mark.parametrize("backend", SIMULATORS)
@pytest.mark.parametrize("name", COMMANDS)
def test_noise_changes_the_result_on_simulators(command, name, backend):
    def get_result(*options):
        result = command(*COMMANDS[name], "--backend", backend, "--shots=200", *options)
        assert result.status == 0
        if name == "predict":
            return result.out
        record = json.loads(result.out)
        return (record["scores"]["usfc"] if name == "compare" else record)["accuracy"]

    assert get_result("--noise=noise.toml") != get_result()


@pytest.mark.parametrize("backend", [*SIMULATORS, *DEVICES])
def test_shots_and_seed_change_the_probabilities(ibm, command, backend):
    arguments = [*COMMANDS["predict"], "--backend", backend, *(["--budget=100"] if backend in DEVICES else [])]
    option_sets = [["--shots=20"], ["--shots=30"], ["--shots=20", "--seed=2"]]
    results = [command(*arguments, *options) for options in option_sets]
    assert [result.status for result in results] == [0, 0, 0]
    assert len({result.out for result in results}) == 3


@pytest.mark.parametrize(("name", "option"), [("fit", "--save"), ("compare", "--plot")])
class TestOutputPath:
    def test_dry_run_rejects_the_output_path(self, command, name, option):
        result = command(*COMMANDS[name], "--backend=fake_manila", "--dry-run", option, "out.svg")
        assert_rejected(result, f"{option} has no effect with --dry-run")

    def test_store_is_not_overwritten(self, command, name, option):
        with closing(sqlite3.connect("out.svg")) as connection:
            connection.execute("CREATE TABLE jobs (tag)")
        content = Path("out.svg").read_bytes()
        assert_rejected(command(*COMMANDS[name], option, "out.svg"), "store")
        assert Path("out.svg").read_bytes() == content

    def test_document_of_another_kind_is_not_overwritten(self, command, name, option):
        Path("out.svg").write_text(json.dumps({"qusfc": "learned machine", "format": 1}))
        assert_rejected(command(*COMMANDS[name], option, "out.svg"), "learned machine")

    def test_test_table_is_not_overwritten(self, command, name, option):
        TABLE.to_csv("out.svg", index=False)
        assert_rejected(command(*COMMANDS[name], "--test=out.svg", option, "out.svg"), "would overwrite")


def test_save_rejects_the_store_that_a_device_run_would_create(ibm, command):
    arguments = ["--backend", fake_ibm_service.DEVICE_NAME, "--budget=100", "--save=qusfc-jobs.sqlite"]
    assert_rejected(command(*COMMANDS["fit"], *arguments), "would overwrite the store")
    assert not ibm.jobs
