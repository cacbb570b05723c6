"""`qusfc advantage`: its files, its dry run, and its journal on a real device."""

import csv
import json
from pathlib import Path

import fake_ibm_service
import pytest
from report import rendering
from studies import program_cache

import qusfc

ibm = fake_ibm_service.ibm
no_rendering = rendering.no_rendering
cached_programs = program_cache.cached_programs
ARGUMENTS = "advantage", "--target=slsb", "--json"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_files_agree_with_the_printed_json(command):
    record = json.loads(command(*ARGUMENTS, "--bits=3:4", "--seed=1", "--out=out").out)
    assert record["qpu_seconds"] is None
    assert [result["classical_limit"] for result in record["results"]] == [7 / 8, 13 / 16]
    assert json.loads(Path("out/advantage.json").read_text())["results"] == record["results"]
    rows = csv.DictReader(Path("out/advantage.csv").read_text().splitlines())
    for row, result in zip(rows, record["results"], strict=True):
        assert [float(row["interval_99_low"]), float(row["interval_99_high"])] == result["interval_99"]
        program = qusfc.BranchingProgram.load(f"out/advantage_program_{result['bits']}.json")
        assert program.gate_count == result["gate_count"]
    assert Path("out/advantage.png").read_bytes().startswith(b"\x89PNG")
    assert "No quantum hardware was used" in Path("out/advantage.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("no_rendering")
def test_new_report_removes_the_programs_of_the_previous_one(command):
    assert [command(*ARGUMENTS, f"--bits={bits}", "--seed=1").status for bits in (2, 3)] == [0, 0]
    assert [path.name for path in Path("results").glob("*program*")] == ["advantage_program_3.json"]


def test_unrelated_file_is_not_replaced(command):
    Path("advantage.csv").write_text("user data")
    result = command(*ARGUMENTS, "--bits=2", "--out=.")
    assert (result.status, Path("advantage.csv").read_text()) == (2, "user data")


@pytest.mark.usefixtures("no_rendering")
def test_dry_run_estimates_the_cost_and_writes_nothing(command):
    arguments = *ARGUMENTS, "--bits=3", "--seed=1", "--backend=fake_manila"
    estimate = json.loads(command(*arguments, "--dry-run").out)
    assert not list(Path().iterdir())
    assert estimate["qpu_seconds"] == pytest.approx(json.loads(command(*arguments).out)["qpu_seconds"])


@pytest.mark.usefixtures("no_rendering")
def test_repeated_run_on_a_real_device_submits_one_job(ibm, command, monkeypatch):
    # Without the cache, the second run must learn the same program to find its job.
    monkeypatch.setattr("qusfc.studies.advantage.learn_branching_program", qusfc.learn_branching_program)
    arguments = *ARGUMENTS, "--bits=2", "--shots=20"
    device_options = f"--backend={fake_ibm_service.DEVICE_NAME}", "--budget=20", "--store=jobs.db", "--qubits=2"
    first, second = (json.loads(command(*arguments, *device_options).out) for _ in range(2))
    assert (len(ibm.jobs), first["results"], first["qpu_seconds"]) == (1, second["results"], second["qpu_seconds"])
    assert first["qpu_seconds"] > 0
    assert "another run on a real device" in command(*arguments).err


@pytest.mark.parametrize("option", ["--bits=5:3", "--bits=", "--bits=0", "--budget=5", "--dry-run", "--shots=0"])
def test_invalid_option_is_rejected_before_any_output(command, option):
    assert command(*ARGUMENTS, option).status == 2
    assert not list(Path().iterdir())
