import csv
import json

import pytest

import qusfc
from qusfc.errors import BackendError
from qusfc.runner.runner import Runner
from qusfc.studies import paper


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_figure_4_on_a_fake_device_writes_its_report_and_cost(command, tmp_path):
    options = "--backend fake_manila --quick --trials 3 --machines delta_0,classical --seed 1 --json"
    status, out, _ = command("paper", *options.split())
    summary = json.loads(out, parse_constant=pytest.fail)
    output_directory = tmp_path / "results"
    assert (status, summary["kind"], summary["converged"] + summary["failures"]) == (0, "rehearsal", 6)
    assert list(summary["fig4"]["fake_manila"]) == list(summary["fig4"]["native"]) == ["classical", "delta_0"]
    expected_names = {"fig4.csv", "fig4_curves.csv", "fig4.png", "fig4.pdf", "summary.json", "report.html"}
    assert {path.name for path in output_directory.iterdir()} == expected_names
    rows = csv.DictReader((output_directory / "fig4.csv").read_text(encoding="utf-8").splitlines())
    assert sum(float(row["qpu_seconds"] or 0) for row in rows) == pytest.approx(summary["qpu_seconds"])
    assert f"{summary['qpu_seconds']:.1f} QPU seconds" in (output_directory / "report.html").read_text(encoding="utf-8")


def test_dry_run_needs_no_account_and_writes_no_files(command, tmp_path):
    options = "--backend ibm_manila --dry-run --trials 2 --machines delta_0 --seed 1 --json"
    status, out, _ = command("paper", *options.split())
    arguments = {"trials": 2, "machines": {"delta_0": paper.MACHINES["delta_0"]}}
    expected = qusfc.dry_run(paper.compare_machines, backend="ibm_manila", seed=1, **arguments)
    assert (status, json.loads(out)["qpu_seconds"], list(tmp_path.iterdir())) == (0, expected.qpu_seconds, [])


def test_full_reproduction_receives_the_store_workers_and_trials(command, monkeypatch):
    def raise_arguments(runner, trial_ranges):
        _, start, stop = trial_ranges[0]
        raise BackendError(f"{runner.store.path.name} {runner._worker_count} {stop - start}")

    monkeypatch.setattr(Runner, "compute_tallies", raise_arguments)
    assert "saved 2 7" in command("paper", "--store", "saved", "--workers", 2, "--trials", 7).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--dry-run", "requires --backend"),
        ("--budget 0", "requires --backend"),
        ("--workers 0", "workers"),
        ("--backend ibm_fez", "needs a budget"),
        ("--backend aer --dry-run", "needs a device"),
        ("--backend fake_manilla", "fake_manila"),
        ("--backend fake_manila --machines delta", "delta_half_pi"),
        ("--backend fake_manila --machines ,", "one machine"),
        ("--backend fake_manila --shots exact", "exact"),
        ("--backend fake_manila --trials 0", "trials"),
        ("--backend fake_manila --trials 10001", "trials"),
        ("--backend fake_manila --workers 2", "no workers"),
    ],
)
def test_invalid_input_is_rejected_without_writing_files(command, tmp_path, options, message):
    status, out, err = command("paper", *options.split())
    assert (status, out, list(tmp_path.iterdir())) == (2, "", [])
    assert message in err


@pytest.mark.parametrize(("backend", "shots"), [("AER-shots", "adaptive"), ("aer", 100_000)])
def test_default_shots_depend_on_the_backend(command, monkeypatch, backend, shots):
    def raise_shots(runner, trial_ranges):
        task, _, _ = trial_ranges[0]
        raise BackendError(f"shots={task.settings.shots}.")

    monkeypatch.setattr(Runner, "compute_tallies", raise_shots)
    assert f"shots={shots}." in command("paper", "--backend", backend).err
