"""Noise files, and the Aer noise model under transpilation."""

import numpy as np
import pytest
import reference
from qiskit import transpile
from qiskit_aer import AerSimulator

import qusfc
from qusfc import InputError, Machine, Noise


@pytest.fixture
def load_noise(tmp_path):
    def write_and_load_file(content):
        path = tmp_path / "noise.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Noise.load(path)

    return write_and_load_file


@pytest.mark.parametrize("name", ["dephasing", "depolarising", "relaxation", "readout", "device_qubit"])
def test_bundled_noise_file_changes_probabilities_and_trials_converge(root, name):
    path = root / "noise_models" / f"{name}.toml"
    noisy = qusfc.probabilities(Machine(phase=0), [[0.9, 0.8]], noise=path)
    ideal = qusfc.probabilities(Machine(phase=0), [[0.9, 0.8]])
    assert np.abs(noisy - ideal).max() > 1e-3
    assert qusfc.learn("00", noise=path, backend="native", shots=None, trials=50, seed=1).converged.mean() > 0.9


@pytest.mark.parametrize("optimization_level", range(4))
@pytest.mark.parametrize("bind_first", [True, False])
@pytest.mark.parametrize(
    ("machine", "form"),
    [
        (Machine(phase=0), "resolved"),
        (Machine(phase=0, dephasing=0.5), "resolved"),
        (Machine(phase=0, dephasing=0.5), "dynamic"),
    ],
    ids=str,
)
def test_transpilation_preserves_noise(machine, form, bind_first, optimization_level):
    # Equal gates cancel, so the transpiler could remove both, together with their noise.
    preferences = [0.5, 0.5]
    noise = Noise(dephasing=0.2, depolarising=0.1, t1=9, t2=7, gate_time=1)
    simulator = AerSimulator(method="density_matrix", noise_model=noise.model(), max_parallel_threads=1)
    circuit = machine.circuit(1, form=form, measure=False)
    if bind_first:
        circuit = reference.bind_gate_parameters(circuit, preferences)
    transpiled = transpile(circuit, simulator, optimization_level=optimization_level, seed_transpiler=1)
    circuit = reference.bind_gate_parameters(transpiled, preferences)
    circuit.save_probabilities([0])
    expected = reference.compute_circuit_probabilities(machine, [preferences], noise=noise)[0, 1]
    assert simulator.run(circuit, shots=1).result().data()["probabilities"][1] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("optimization_level", range(4))
def test_transpilation_preserves_noise_around_mid_circuit_measurements(optimization_level):
    machine = Machine.classical()
    noise = Noise(depolarising=0.3, readout_0=0.2, readout_1=0.05)
    shots = 1000
    simulator = AerSimulator(noise_model=noise.model(), max_parallel_threads=1)
    # At p = 1 each gate is diagonal, so it does not affect the following measurement, and could be removed.
    circuit = reference.bind_gate_parameters(machine.circuit(1, form="measured"), [1, 1])
    transpiled = transpile(circuit, simulator, optimization_level=optimization_level, seed_transpiler=1)
    counts = simulator.run(transpiled, shots=shots, seed_simulator=1).result().get_counts()
    one_count = sum(count for outcome, count in counts.items() if outcome[0] == "1")
    reference.assert_binomial(one_count / shots, reference.compute_one_probability(circuit, noise), shots)


@pytest.mark.parametrize(
    "content",
    ["format = 1\ndepolarising = 0.1\n", "\ufeffDepolarizing = 1e-1  # a note\r\n"],
    ids=["plain", "BOM, CRLF and American spelling"],
)
def test_load_accepts_encoding_and_spelling_variants(load_noise, content):
    assert load_noise(content) == Noise(depolarising=0.1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no noise"),
        ("dephasing = 0,1", "line 1"),
        ("dephasing = nan", "finite"),
        ("dephasing = true", "dephasing"),
        ("depolarising = 1.3", r"\[0, 1\]"),
        ('t1 = "50 us"\ngate_time = 1', "no quotes or unit"),
        ("dephase = 0.1", "unknown key 'dephase'"),
        ("depolarising = 0.1\ndepolarizing = 0.2", "twice"),
        ("t1 = 50", "gate_time"),
        ("t1 = 0\ngate_time = 1", "above 0"),
        ("t1 = 1\nt2 = 3\ngate_time = 1", "above 2 × t1"),
        ("format = 2\ndephasing = 0.1", "format is 2"),
        ("format = true\ndephasing = 0.1", "format must"),
        pytest.param("dephasing = 0.1".encode("utf-16"), "UTF-8", id="UTF-16"),
        pytest.param("t1 = " + "9" * 400, "not valid", id="huge integer"),
        pytest.param("t1 = " + "[" * 5000, "not valid", id="deep nesting"),
        pytest.param("#" * 2**21, "larger than", id="huge file"),
    ],
)
def test_load_rejects_invalid_file_with_path_and_cause(load_noise, content, message):
    with pytest.raises(InputError, match=rf"noise\.toml.*{message}"):
        load_noise(content)
