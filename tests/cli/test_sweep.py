import csv
import json
import re

import pytest
from qiskit_aer.noise import NoiseModel, depolarizing_error

import qusfc
from qusfc.runner.runner import Runner

COMMON_OPTIONS = ("--trials=20", "--seed=1")


def test_json_lists_each_cell_with_its_settings(command):
    result = command("sweep", "--vary", "weight=0.5:1:3", "--vary", "shots=500,exact", *COMMON_OPTIONS, "--json")
    cells = json.loads(result.out)
    coordinates = [(cell["settings"]["weight"], cell["settings"]["shots"]) for cell in cells]
    assert coordinates == [(weight, shots) for weight in (0.5, 0.75, 1) for shots in (500, None)]
    expected = qusfc.learn("00", backend="native", weight=0.75, shots=500, trials=20, seed=1).to_dict()
    for name in ("trials", "converged", "mean_generations", "total_shots", "jobs", "false_accepts", "settings"):
        assert cells[2][name] == expected[name]


@pytest.mark.parametrize(
    ("axis", "expected"),
    [
        ("phase=0:pi:3", [0, 1.5707963267949, 3.14159265358979]),
        ("phase=0,ti", [0, "ti"]),
        ("target=01;0.1,0.9", ["01", "0.1,0.9"]),
        ("max-generations=10:30:3", [10, 20, 30]),
        ("noise=none,{root}/noise_models/readout.toml", [None, "readout_0 = 0.005, readout_1 = 0.015"]),
    ],
)
def test_axis_values_are_parsed_by_setting_type(command, root, axis, expected):
    cells = json.loads(command("sweep", "--vary", axis.format(root=root), *COMMON_OPTIONS, "--json").out)
    assert [cell["settings"][axis.split("=")[0].replace("-", "_")] for cell in cells] == expected


def test_table_shows_failures_and_unreachable_and_imprecise_cells(command):
    axes = ("--vary", "noise.depolarising=0,0.5", "--vary", "max-generations=6")
    out = command("sweep", *axes, "--precision=0.01", "--shots=1000", *COMMON_OPTIONS).out
    result = qusfc.learn("00", backend="native", max_generations=6, shots=1000, trials=20, seed=1).tally
    mean, low, high, _ = result.mean_generations()
    first, second = (line.split() for line in out.splitlines()[1:3])
    assert first == f"0 6 {mean:.2f} {low:.2f} to {high:.2f} 20 {result.failures} imprecise".split()
    assert second[-1] == "unreachable"
    assert f"{result.failures} failed" in out
    assert "1,000 shots, confirmed on independent shots" in out
    assert re.search(r"^seed +1$", out, re.M)


def test_long_table_is_truncated_and_totals_include_every_cell(command):
    out = command("sweep", "--vary", "weight=0:2:60", "--shots=exact", *COMMON_OPTIONS).out
    assert len(out.splitlines()) < 30
    assert "40 more cells" in out
    assert re.search(r"^trials +1,200; \d+ failed", out, re.M)


def test_show_lists_prints_and_exports_without_running_trials(command, tmp_path, monkeypatch):
    store = tmp_path / "work.db"
    sweep_result = command(
        "sweep", "--vary", "bounds=reflect,clip", *COMMON_OPTIONS, "--store", store, "--out", tmp_path / "a.csv"
    )
    learn_result = command("learn", "--backend=native", *COMMON_OPTIONS, "--store", store)
    expected = qusfc.learn("00", backend="native", trials=20, seed=1)
    monkeypatch.delattr(Runner, "run_chunks")

    listing = command("show", store).out.splitlines()
    assert listing[1].split()[:7] == ["1", "sweep", "bounds", "(2)", "1", "40", "40"]
    assert [run["kind"] for run in json.loads(command("show", store, "--json").out)] == ["sweep", "learn"]
    assert (
        command("show", store, 1, "--out", tmp_path / "b.csv", "--out", tmp_path / "new/b.PNG").out == sweep_result.out
    )
    assert (tmp_path / "b.csv").read_text() == (tmp_path / "a.csv").read_text()
    assert (tmp_path / "new/b.PNG").read_bytes().startswith(b"\x89PNG")

    files = [f"--out={tmp_path}/c.{kind}" for kind in ("csv", "json", "svg")]
    assert command("show", store, *files).out == learn_result.out
    rows = list(csv.DictReader((tmp_path / "c.csv").read_text().splitlines()))
    assert [float(row["preferences_1"]) for row in rows] == expected.preferences[:, 1].tolist()
    assert json.loads((tmp_path / "c.json").read_text()) == expected.to_dict()
    assert "20 trials, 0 failed" in (tmp_path / "c.svg").read_text()

    missing = command("show", store, 3)
    assert (missing.status, "no run 3" in missing.err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sweep", "say what to vary"),
        ("sweep --vary weight", "NAME=FIRST:LAST:STEPS"),
        ("sweep --vary weight=0:2", "the range of weight must be FIRST:LAST:STEPS"),
        ("sweep --vary weight=0:2:0.1", "the steps of weight must be a whole number"),
        ("sweep --vary weight=0:3:4", "weight must lie in"),
        ("sweep --vary weight=a,b", "weight must be a finite number"),
        ("sweep --vary agents=5:10:3", "agents must be a whole number"),
        ("sweep --vary colour=1,2", "unknown setting to vary 'colour'"),
        ("sweep --vary noise=absent.toml", "cannot read the noise file absent.toml"),
        ("sweep --vary weight=1 --vary weight=2", "varied twice"),
        ("sweep --vary weight=1,2 --weight 1", "both set and varied"),
        ("sweep --vary weight=1 --precision 0", "precision must lie in"),
        ("sweep --vary weight=1 --out table.xlsx", "must end in .csv"),
        ("sweep --vary weight=1 --out directory.csv", "is a directory"),
        ("sweep --vary weight=1 --store s.json --out s.json", "would overwrite the store"),
        ("sweep --vary weight=0:1:25 --vary crossover=0:1:25 --vary dephasing=0:1:25 --out a.png", "25 panels"),
        ("show absent.db", "cannot open the store absent.db"),
    ],
)
def test_invalid_input_prints_one_error_before_running(command, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(Runner, "run_chunks")
    (tmp_path / "directory.csv").mkdir()
    result = command(*arguments.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["directory.csv"]


def test_show_describes_a_sweep_under_an_aer_noise_model(command, tmp_path):
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.001, 1), "u")
    store = tmp_path / "study.db"
    qusfc.sweep(vary={"weight": [0.8]}, trials=2, noise=model, backend="aer", tolerance=0.2, seed=1, store=store)
    for arguments in ([store], [store, 1]):
        assert "noise (NoiseModel with errors on u)" in command("show", *arguments).out
