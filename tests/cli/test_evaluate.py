"""Saving a machine with `learn`, and using it with `evaluate` and `export`."""

import json

import fake_ibm_service
import numpy as np
import pytest

import qusfc

ibm = fake_ibm_service.ibm
LEARN_ARGUMENTS = "learn", "--backend=native", "--seed=1"


@pytest.fixture(autouse=True)
def saved_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    machine = qusfc.LearnedMachine(qusfc.Machine(8), np.random.default_rng(1).random(256))
    machine.save("eight.json")
    return machine


def test_evaluate_output_is_a_valid_target_file(command, tmp_path):
    assert command(*LEARN_ARGUMENTS, "--target", "x1 & ~x2", "--save", "new/m.json").status == 0
    status, out, err = command("evaluate", "new/m.json")
    assert (status, out.splitlines()[0], err) == (0, "x,Pr(1|x),label", "")
    (tmp_path / "table.csv").write_text(out)
    assert str(qusfc.Target.of("table.csv")) == "0100"


def test_evaluate_json_matches_the_library_probabilities(command, saved_machine):
    record = json.loads(command("evaluate", "eight.json", "--input=00000101", "--input=2", "--shots=99", "--json").out)
    assert record["x"] == [5, 2]
    assert record["probabilities"] == saved_machine.probabilities([5, 2], shots=99, seed=record["seed"]).tolist()


def test_repeated_evaluate_submits_one_job_without_a_seed(ibm, command, tmp_path):
    arguments = [
        "evaluate",
        tmp_path / "eight.json",
        f"--backend={fake_ibm_service.DEVICE_NAME}",
        "--shots=50",
        "--budget=20",
    ]
    qusfc.LearnedMachine(qusfc.Machine(), [0.9, 0.2]).save(arguments[1])
    first, second = (command(*arguments) for _ in range(2))
    assert (first.status, first.out, len(ibm.jobs)) == (0, second.out, 1)


def test_unconverged_machine_prints_a_note_on_save_and_load(command):
    options = "--machine classical --shots exact --tolerance 1e-6 --max-generations 0 --save m.json"
    assert "did not converge" in command(*LEARN_ARGUMENTS, *options.split()).err
    assert "did not converge" in command("evaluate", "m.json").err


@pytest.mark.parametrize("save", [".", "eight.json/m.json", "table.txt"])
def test_save_path_is_validated_before_learning(command, tmp_path, monkeypatch, save):
    monkeypatch.setattr(qusfc, "learn", lambda **_: pytest.fail("learning started"))
    (tmp_path / "table.txt").write_text("01")
    status, _, err = command(*LEARN_ARGUMENTS, "--target", "table.txt", "--save", save)
    assert (status, err.count("Error:")) == (2, 1)


def test_learn_json_size_is_bounded_for_many_bits(command):
    out = command(*LEARN_ARGUMENTS, "--target", "x11", "--json").out
    assert len(out) < 2**11
    assert json.loads(out)["converged"] == 1


def test_export_skips_drawings_of_long_circuits(command, saved_machine, tmp_path):
    status, _, err = command("export", "--machine=eight.json", "--input=1", "--input=255", "--out=out")
    assert (status, err) == (0, "Note: x_11111111_resolved.qasm is too long to draw\n")
    assert (tmp_path / "out" / "x_11111111_resolved.qasm").read_text(encoding="utf-8") == saved_machine.to_qasm(255)
    assert (tmp_path / "out" / "x_00000001_resolved.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate missing.json", "missing.json"),
        ("evaluate eight.json --input 256", "0 to 255"),
        ("evaluate eight.json --shots few", "shots"),
        ("evaluate eight.json --dry-run", "needs a device"),
        ("export --machine eight.json", "--input"),
        ("export --machine eight.json --input 1 --form dynamic", "at most 6 bits"),
        ("export --input 1", "--machine"),
    ],
)
def test_evaluate_and_export_reject_invalid_input(command, arguments, message):
    status, out, err = command(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err
