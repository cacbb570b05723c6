"""`BranchingProgram`: its circuits define its probabilities on every backend, and its file is exact."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import qasm3, transpile
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator

import qusfc
from qusfc import BranchingProgram, InputError, Noise
from qusfc.learning.branching import program as program_module

NOISE = Noise(dephasing=0.1, depolarising=0.05, t1=20, gate_time=1)


@pytest.fixture(scope="module")
def program():
    controls = [0, -1, -1, 2, 1, 0, 2]
    angles = np.random.default_rng(1).uniform(0.3, 2.8, (len(controls), 3))
    return BranchingProgram(3, controls, angles, target="majority", converged=False)


def simulate_on_aer(circuit, noise):
    circuit.save_probabilities([0])
    simulator = AerSimulator(method="density_matrix", noise_model=noise.model())
    return simulator.run(circuit, shots=1).result().data()["probabilities"][1]


@pytest.mark.parametrize("form", ["resolved", "dynamic"])
@pytest.mark.parametrize("noise", [Noise(), NOISE], ids=["ideal", "noisy"])
def test_circuits_give_the_native_probabilities(program, form, noise):
    actual = [simulate_on_aer(program.circuit(x, form=form, measure=False), noise) for x in range(8)]
    assert_allclose(actual, program.probabilities(noise=noise), atol=1e-12)


@pytest.mark.parametrize("form", ["resolved", "dynamic"])
def test_reloaded_qasm_gives_the_native_probabilities(program, form):
    for x in (0, 3, 6):
        circuit = qasm3.loads(program.to_qasm(x, form=form))
        assert circuit.data.pop().name == "measure"
        assert simulate_on_aer(circuit, Noise()) == pytest.approx(program.probabilities(x), abs=1e-9)


def test_aer_matches_native_with_noise(program):
    assert_allclose(program.probabilities(backend="aer", noise=NOISE), program.probabilities(noise=NOISE), atol=1e-12)


@pytest.mark.parametrize("backend", ["native", "aer-shots", "fake_manila"])
def test_sampled_probabilities_match_exact_ones(program, backend):
    sampled = program.probabilities([5, "010", 5], backend=backend, shots=2000, seed=1)
    assert_allclose(sampled, program.probabilities([5, 2, 5]), atol=0.06)


def test_chunk_size_does_not_change_seeded_shots(program, monkeypatch):
    expected = program.probabilities(shots=100, seed=1)
    monkeypatch.setattr(program_module, "_CHUNK_GATES", 3 * program.controls.size)
    assert_array_equal(program.probabilities(shots=100, seed=1), expected)


@pytest.mark.parametrize("optimization_level", [0, 3])
def test_transpiler_keeps_a_pulse_for_each_gate(optimization_level):
    learned = qusfc.learn_branching_program("slsb", bits=4, seed=1)
    circuit = transpile(learned.circuit(15), basis_gates=["rz", "sx", "x"], optimization_level=optimization_level)
    operations = " ".join(instruction.name for instruction in circuit.data).split("barrier")
    assert len(operations) == learned.controls.size
    assert all("x" in operations[index] for index in np.flatnonzero(learned.controls >= 0))


def test_63_bit_program_evaluates_selected_inputs():
    wide = BranchingProgram(63, [62, 0], [[1.0, 0.2, 0.3], [0.5, 0.1, 0.9]])
    x = 2**63 - 1
    expected = Statevector(wide.circuit(x, measure=False)).probabilities()[1]
    assert_allclose(wide.probabilities([x, str(x), "1" * 63, 0]), [expected] * 3 + [0], atol=1e-12)
    with pytest.raises(InputError, match="is required for a program"):
        wide.probabilities()


@pytest.mark.parametrize("target", ["majority", "01?0110?", None])
def test_save_and_load_are_exact(program, target, tmp_path):
    original = BranchingProgram(3, program.controls, program.angles, target=target, converged=False)
    original.save(tmp_path / "program.json")
    loaded = BranchingProgram.load(tmp_path / "program.json")
    assert (loaded.target, loaded.converged, loaded.gate_count) == (original.target, False, 5)
    assert_array_equal(loaded.probabilities(), original.probabilities())


def test_load_does_not_open_a_target_path(program, tmp_path):
    path = tmp_path / "program.json"
    (tmp_path / "target.txt").write_text("00010111")
    program.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"target": str(tmp_path / "target.txt")}))
    with pytest.raises(InputError, match="is damaged"):
        BranchingProgram.load(path)


@pytest.mark.parametrize(
    ("bits", "controls", "angles", "message"),
    [
        (64, [0], [[0, 0, 0]], "bits must be at most 63"),
        (2, [2], [[0, 0, 0]], "from 0 to 1"),
        (2, [0.5], [[0, 0, 0]], "not 0.5"),
        (2, [0, 1], [[0, 0, 0]], r"shape \[2, 3\]"),
        (2, [0], [[np.nan, 0, 0]], "finite"),
    ],
)
def test_invalid_arguments_are_rejected(bits, controls, angles, message):
    with pytest.raises(InputError, match=message):
        BranchingProgram(bits, controls, angles)


def test_commands_open_a_saved_program(program, command, tmp_path):
    path = tmp_path / "program.json"
    program.save(path)
    evaluation = command("evaluate", path, "--json")
    assert json.loads(evaluation.out)["probabilities"] == program.probabilities().tolist()
    assert "did not converge" in evaluation.err
    assert command("export", "--machine", path, "--input=101", "--form=dynamic", "--out", tmp_path).status == 0
    assert (tmp_path / "x_101_dynamic.qasm").read_text() == program.to_qasm(5, form="dynamic")
    assert (tmp_path / "x_101_dynamic.png").is_file()
