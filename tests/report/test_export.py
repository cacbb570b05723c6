import numpy as np
import pytest
from qiskit import qasm3
from qiskit_aer import AerSimulator
from reference import assert_binomial, bind_gate_parameters, compute_one_probability

import qusfc
from qusfc import Machine
from qusfc.qasm import to_qasm
from qusfc.report.export import UNBOUND_MACHINES, generate_unbound_circuits

PREFERENCES = [0.83, 0.36]
FREE_PHASES = [0.4, 1.5]


def test_committed_circuits_match_export(root):
    directory = root / "circuits"
    expected_names = []
    for name, circuit, description in generate_unbound_circuits():
        committed_text = (directory / f"{name}.qasm").read_text(encoding="utf-8")
        assert committed_text == to_qasm(circuit, description), f"{name}.qasm is out of date: run `qusfc export`"
        expected_names += [f"{name}.qasm", f"{name}.png"]
    assert sorted(path.name for path in directory.iterdir()) == sorted(expected_names)


@pytest.mark.parametrize("name", [export.name for export in generate_unbound_circuits()])
def test_committed_circuit_has_probability_of_its_machine(root, name):
    machine = UNBOUND_MACHINES[name.rpartition("_")[0]]
    phases = {"ti": np.pi * np.array(PREFERENCES), "free": FREE_PHASES}.get(machine.phase, [0, 0])
    loaded = qasm3.loads((root / "circuits" / f"{name}.qasm").read_text(encoding="utf-8"))
    expected = qusfc.probabilities(machine, [PREFERENCES], [phases])[0, 1]
    actual = compute_one_probability(bind_gate_parameters(loaded, PREFERENCES, phases))
    assert actual == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("x", [0, 1])
@pytest.mark.parametrize("form", ["resolved", "dynamic"])
def test_bound_circuit_round_trips_without_parameters(form, x):
    circuit = bind_gate_parameters(Machine(dephasing=0.3).circuit(x, form=form), PREFERENCES)
    loaded = qasm3.loads(to_qasm(circuit))
    assert not loaded.parameters
    assert compute_one_probability(loaded) == pytest.approx(compute_one_probability(circuit), abs=1e-9)


def test_partly_bound_circuit_exports_only_unbound_parameters():
    circuit = Machine(phase="free").circuit(1)
    loaded = qasm3.loads(to_qasm(circuit.assign_parameters({"p[0]": 0.83, "phi[1]": 1.5})))
    assert {parameter.name for parameter in loaded.parameters} == {"phi_0", "theta_1"}
    actual = compute_one_probability(bind_gate_parameters(loaded, PREFERENCES, FREE_PHASES))
    expected = compute_one_probability(bind_gate_parameters(circuit, PREFERENCES, FREE_PHASES))
    assert actual == pytest.approx(expected, abs=1e-9)


def test_exported_phase_flips_are_sampled_per_shot():
    # A single sample for all the shots would give a frequency of 0 or 1.
    circuit = bind_gate_parameters(Machine(phase=0, dephasing=0.5).circuit(1), [0.5, 0.5])
    loaded = qasm3.loads(to_qasm(circuit))
    counts = AerSimulator(max_parallel_threads=1).run(loaded, shots=2000, seed_simulator=1).result().get_counts()
    assert_binomial(counts["1"] / 2000, 0.25, 2000)
