import json

import numpy as np
import pytest
import reference
from qiskit import qasm3

import qusfc
from qusfc import InputError, LearnedMachine, Machine, Noise


def create_random_machine(machine):
    rng = np.random.default_rng(1)
    phases = rng.uniform(0, 6, machine.gates) if machine.phase == "free" else None
    return LearnedMachine(machine, rng.random(machine.gates), phases)


@pytest.mark.parametrize("strategy", ["layered", "blocks"])
def test_learned_machine_predicts_its_target_after_save_and_load(tmp_path, strategy):
    result = qusfc.learn("x1 ^ (x2 & x3)", strategy=strategy, backend="native", trials=2, seed=1)
    result.learned(1).save(tmp_path / "m.json")
    loaded = LearnedMachine.load(tmp_path / "m.json")
    assert (loaded.machine, loaded.target, loaded.converged) == (result.machine, result.task.target, True)
    assert loaded.preferences.tolist() == result.preferences[1].tolist()
    assert (loaded.phases.tolist(), loaded.fidelity) == (result.phases[1].tolist(), result.fidelity[1])
    assert loaded.predict().tolist() == [0, 1, 0, 1, 0, 1, 1, 0]


def test_unconverged_trial_warns_and_is_marked():
    result = qusfc.learn("00", "classical", backend="native", shots=None, tolerance=1e-6, max_generations=0, seed=1)
    with pytest.warns(UserWarning, match="did not converge"):
        learned = result.learned()
    assert "did not converge" in repr(learned)
    assert "did not converge" in learned.to_qasm(0)
    with pytest.raises(InputError, match="trial"):
        result.learned(1)


def test_load_reads_format_1(root):
    loaded = LearnedMachine.load(root / "tests" / "saved" / "learned_machine_1.json")
    machine = Machine(2, "free", 0.25, "chain")
    assert (loaded.machine, loaded.fidelity, loaded.converged) == (machine, 0.75, False)
    assert str(loaded.target) == "0.1,?,0.5,1.0"
    (expected,) = reference.compute_circuit_probabilities(machine, [[0.9, 0.2, 0.7, 0.4]], [[0, 0.5, 1, 2.5]])
    assert loaded.probabilities() == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2"),
        ({"machine": {"bits": 2, "phase": "free", "dephasing": 0}}, "lacks 'wiring'"),
        ({"preferences": [0.5]}, "shape"),
        ({"preferences": [0, 0, 0, 2]}, "probabilities"),
        ({"phases": None}, "phases"),
        ({"target": "01"}, "1 input bit"),
        ({"target": __file__}, "cannot read the target"),
        ({"converged": "no"}, "converged"),
    ],
)
def test_load_rejects_a_corrupt_file(root, tmp_path, change, message):
    saved = json.loads((root / "tests" / "saved" / "learned_machine_1.json").read_text())
    (tmp_path / "m.json").write_text(json.dumps(saved | change))
    with pytest.raises(InputError, match=message):
        LearnedMachine.load(tmp_path / "m.json")


@pytest.mark.parametrize("machine", [Machine(3, "free", 0.2), Machine(3, wiring="chain"), Machine(7)], ids=str)
def test_probabilities_follow_the_order_of_inputs(machine):
    learned = create_random_machine(machine)
    noise = Noise(readout_0=0.1)
    expected = qusfc.probabilities(machine, learned.preferences, learned.phases, noise=noise)[0, [6, 1, 6, 3]]
    inputs = [6, "1", f"{6:0{machine.bits}b}", np.int64(3)]
    for backend in ("native", "aer"):
        assert learned.probabilities(inputs, noise=noise, backend=backend) == pytest.approx(expected, abs=1e-10)
    frequencies = learned.probabilities(inputs, noise=noise, shots=500, seed=1)
    reference.assert_binomial(frequencies, expected, 500)
    assert frequencies.tolist() == learned.probabilities(inputs, noise=noise, shots=500, seed=1).tolist()


@pytest.mark.parametrize("inputs", [8, -1, 0.5, "01", "0101", [[1, 0, 1]], [True]])
def test_probabilities_rejects_invalid_inputs(inputs):
    with pytest.raises(InputError, match="input"):
        create_random_machine(Machine(3)).probabilities(inputs)


@pytest.mark.parametrize(
    ("machine", "form"),
    [
        (Machine(3, "free"), "resolved"),
        (Machine(3, "free"), "dynamic"),
        (Machine(2, dephasing=0.3), "dynamic"),
        (Machine.classical(2), "measured"),
        (Machine(3, "free", wiring="chain"), "resolved"),
        (Machine(2, "pi/3", 0.3, "chain"), "resolved"),
        (Machine(2, 0, 1, "chain"), "resolved"),
    ],
    ids=str,
)
def test_circuit_and_qasm_give_the_same_probabilities(machine, form):
    learned = create_random_machine(machine)
    for x in (0, machine.gates - 2, machine.gates - 1):
        for circuit in (learned.circuit(x, form=form), qasm3.loads(learned.to_qasm(x, form=form))):
            assert reference.compute_one_probability(circuit) == pytest.approx(learned.probabilities(x), abs=1e-10)


def test_chain_is_exported_with_a_measurement_after_each_block():
    loaded = qasm3.loads(create_random_machine(Machine(3, wiring="chain")).to_qasm(5))
    assert loaded.num_qubits == 1
    assert [item.name for item in loaded.data if item.name != "barrier"] == ["u", "u", "measure"] * 3


def test_depth_limits_apply_to_circuit_and_draw():
    learned = create_random_machine(Machine(17, "free"))
    assert reference.compute_one_probability(learned.circuit(2**16 + 5)) == pytest.approx(
        learned.probabilities(2**16 + 5)
    )
    with pytest.raises(InputError, match="131,072 gates"):
        learned.circuit("1" * 17)
    with pytest.raises(InputError, match="too many to draw"):
        learned.draw(255)
