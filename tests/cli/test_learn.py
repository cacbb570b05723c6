import json

import pytest

import qusfc


def test_default_run_trains_on_aer(command):
    status, out, _ = command("learn", "--seed", 1)
    assert status == 0
    assert "aer, 100,000 shots" in out
    assert "1 of 1" in out


def test_json_output_equals_the_library_result(command, root):
    noise = root / "noise_models" / "readout.toml"
    settings = {"backend": "native", "shots": 500, "trials": 20, "seed": 3, "agents": 8, "weight": 0.7}
    settings |= {"crossover": 0.8, "bounds": "keep", "coordinates": "angles", "tolerance": 0.02}
    settings |= {"max_generations": 50, "form": "dynamic", "noise": noise}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    status, out, _ = command("learn", "--target", "tau2", "--phase", "pi/2", "--dephasing", 0.1, "--json", *options)
    expected = qusfc.learn("01", qusfc.Machine(phase="pi/2", dephasing=0.1), **settings)
    assert status == 0
    assert json.loads(out) == expected.to_dict()
    assert {"trials", "converged", "mean_generations", "total_shots", "jobs", "false_accepts"} <= set(json.loads(out))


def test_json_output_is_valid_when_no_trial_converges(command):
    options = "--machine classical --backend native --shots exact --tolerance 1e-6 --max-generations 0 --seed 1"
    record = json.loads(command("learn", "--json", *options.split()).out, parse_constant=pytest.fail)
    assert (record["converged"], record["mean_generations"], record["qpu_seconds"]) == (0, None, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target 012", "target"),
        ("--target 012", "the digit 2"),
        ("--target 0.5,nan", "target"),
        ("--target 0.5,0 --machine classical", "out of reach"),
        ("--dephasing 1.5", "dephasing"),
        ("--dephasing nan", "dephasing"),
        ("--phase sideways", "phase"),
        ("--machine analogue", "machine"),
        ("--machine classical --phase 0", "phase"),
        ("--form measured", "classical"),
        ("--agents 2", "agents"),
        ("--agents many", "agents"),
        ("--shots 0", "shots"),
        ("--tolerance 0", "tolerance"),
        ("--backend abacus", "abacus"),
        ("--noise missing.toml", "missing.toml"),
        ("--noise broken.toml", "broken.toml"),
        ("--noise .", "noise file"),
    ],
)
def test_invalid_input_exits_with_status_2_and_one_error(command, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.toml").write_text("dephasing: 0.1")
    status, out, err = command("learn", *options.split())
    assert (status, out, err.count("Error:")) == (2, "", 1)
    assert message in err.splitlines()[-1]


def test_learn_rejects_a_saved_machine_as_the_target(command, tmp_path):
    path = tmp_path / "machine.json"
    assert command("learn", "--backend", "native", "--seed", 1, "--save", path).status == 0
    assert "holds JSON" in command("learn", "--target", path).err
