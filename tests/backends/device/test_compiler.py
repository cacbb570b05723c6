"""Compiled jobs use the device's native gates, and are validated."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import reference
from qiskit import QuantumCircuit
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qusfc import InputError, Machine
from qusfc.backends.device import compiler
from qusfc.backends.device.compiler import JobCompiler
from qusfc.backends.device.jobs import Job, PlacedCircuit
from qusfc.backends.device.one_qubit_pubs import CircuitStructure, OneQubitPub
from qusfc.backends.device.pulse_simulation import compute_one_probabilities

RESOLVED = CircuitStructure("resolved", 2)
DYNAMIC = CircuitStructure("dynamic", 2, Machine(), 1)


def create_pub(structure=RESOLVED, qubits=((3,), (1,)), seed=1):
    angles = np.random.default_rng(seed).uniform(0, 6, (1, len(qubits), structure.gate_count, 3))
    return OneQubitPub(angles, np.full(angles.shape[:2], 8), structure, np.array(qubits))


def compile_pub(pub, backend):
    return JobCompiler(backend).compile_job(Job([pub], 8, 1))[0]


def list_operation_names(circuit, qubit):
    return [instruction.name for instruction in circuit.data if circuit.qubits[qubit] in instruction.qubits]


@pytest.fixture(scope="module")
def manila():
    return FakeManilaV2()


def test_each_circuit_is_transpiled_once(manila, monkeypatch):
    transpile = Mock(wraps=compiler.transpile)
    monkeypatch.setattr(compiler, "transpile", transpile)
    job_compiler = JobCompiler(manila)
    for seed in range(3):
        pubs = [create_pub(seed=seed), create_pub(CircuitStructure("resolved", 1), seed=seed)]
        job_compiler.compile_job(Job(pubs, 8 + seed, seed))
    assert transpile.call_count == 2


@pytest.mark.parametrize(("form", "separator"), [("resolved", "barrier"), ("measured", "measure")])
def test_gates_compile_to_separate_native_pulses_on_the_selected_qubits(manila, form, separator):
    circuit, _ = compile_pub(create_pub(CircuitStructure(form, 2)), manila)
    gate = ["rz", "sx", "rz", "sx", "rz"]
    slot = [*gate, separator, *gate, "measure"]
    assert [list_operation_names(circuit, qubit) for qubit in range(5)] == [[], slot, [], slot, []]


def test_conditional_block_compiles_to_native_gates(manila):
    circuit, _ = compile_pub(create_pub(DYNAMIC, [(3, 0)]), manila)
    (conditional,) = circuit.get_instructions("if_else")
    assert dict(conditional.operation.blocks[0].count_ops()) == {"rz": 3, "sx": 2}
    assert list_operation_names(circuit, 0) == ["x", "measure"]


def test_values_bind_to_their_gates_with_over_ten_parameters(manila):
    pub = create_pub()
    circuit, values = compile_pub(pub, manila)
    bound_circuit = circuit.assign_parameters(values[0])
    probabilities = []
    for qubit in (3, 1):
        slot_circuit = QuantumCircuit(1, 1)
        for instruction in bound_circuit.data:
            if bound_circuit.qubits[qubit] in instruction.qubits:
                slot_circuit.append(instruction.operation, [0], [0] * len(instruction.clbits))
        probabilities.append(reference.compute_one_probability(slot_circuit))
    ideal_pulse_noise = np.array([[1.0, 1], [1, 1], [0, 0]])
    expected = compute_one_probabilities(pub.values, np.zeros(2), ideal_pulse_noise)[0]
    np.testing.assert_allclose(probabilities, expected, atol=1e-12)


@pytest.mark.parametrize("structure", [RESOLVED, DYNAMIC], ids=["top level", "conditional block"])
def test_unsupported_gate_is_rejected(manila, monkeypatch, structure):
    def skip_translation(circuit, *_, **__):
        if structure is DYNAMIC:  # leave only the gate inside the conditional block
            circuit.data = [instruction for instruction in circuit.data if instruction.name != "u"]
        return circuit

    monkeypatch.setattr(compiler, "transpile", skip_translation)
    with pytest.raises(InputError, match="fake_manila has no u on"):
        compile_pub(create_pub(structure, [(0, 1)] if structure.machine else [(0,)]), manila)


@pytest.mark.parametrize("angle", [np.nan, np.inf])
def test_non_finite_angle_is_rejected(manila, angle):
    with pytest.raises(InputError, match="finite"):
        compile_pub(replace(create_pub(), values=np.full((1, 2, 2, 3), angle)), manila)


@pytest.mark.parametrize("has_backend", [True, False])
def test_circuit_without_measurement_is_rejected(manila, monkeypatch, has_backend):
    monkeypatch.setattr(OneQubitPub, "build_circuit", lambda *_: PlacedCircuit(QuantumCircuit(1, 1), [], [0]))
    with pytest.raises(InputError, match="at least 1 measurement"):
        compile_pub(create_pub(), manila if has_backend else None)


def test_job_above_the_condition_limit_is_rejected():
    with pytest.raises(InputError, match=r"2,401 conditions.*maximum is 2,400"):
        JobCompiler(None).compile_job(Job([create_pub(DYNAMIC, [(0, 1)])] * 2401, 8, 1))
