"""The machine's circuits against the paper's equations, and its argument checks."""

import math

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from qiskit.quantum_info import Operator

import qusfc
from qusfc import InputError, Machine

PREFERENCES = st.floats(0, 1)
PHASES = st.floats(-7, 7)


@given(PREFERENCES, PREFERENCES, PHASES, PHASES)
def test_circuit_applies_the_gates_of_equation_4_in_order(p0, p1, phi0, phi1):
    gate_0 = reference.build_gate_matrix(p0, phi0)
    gate_1 = reference.build_gate_matrix(p1, phi1)
    for x, expected in enumerate([gate_0, gate_1 @ gate_0]):
        circuit = reference.bind_gate_parameters(
            Machine(phase="free").circuit(x, measure=False), [p0, p1], [phi0, phi1]
        )
        np.testing.assert_allclose(Operator(circuit).data, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("phase", "expected_phases"),
    [("ti", [0.9 * math.pi, 0.2 * math.pi]), (0.7, [0, 0.7]), ("-3pi/4", [0, -0.75 * math.pi]), ([1, 2], [1, 2])],
)
def test_phase_rule_determines_gate_phases(phase, expected_phases):
    circuit = reference.bind_gate_parameters(Machine(phase=phase).circuit(1, measure=False), [0.9, 0.2])
    expected = reference.build_gate_matrix(0.2, expected_phases[1]) @ reference.build_gate_matrix(
        0.9, expected_phases[0]
    )
    np.testing.assert_allclose(Operator(circuit).data, expected, atol=1e-12)


@pytest.mark.parametrize("backend", ["native", "aer"])
def test_quantum_advantage_follows_equations_6_and_11(backend):
    rng = np.random.default_rng(1)
    preferences = rng.random((200, 2))
    phases = rng.uniform(-7, 7, (200, 2))
    classical = qusfc.fidelity(qusfc.probabilities(Machine.classical(), preferences, backend=backend), "00")
    advantage = 2 * preferences[:, 0] * np.sqrt((preferences * (1 - preferences)).prod(axis=1))
    for dephasing in [0, *rng.random(3), 1]:
        machine = Machine(phase="free", dephasing=dephasing)
        quantum = qusfc.fidelity(qusfc.probabilities(machine, preferences, phases, backend=backend), "00")
        expected = (1 - dephasing) * advantage * np.cos(phases[:, 1] - phases[:, 0])
        np.testing.assert_allclose(quantum**4 - classical**4, expected, rtol=0, atol=1e-12)


def test_classical_machine_matches_independent_bit_flips():
    p0, p1 = preferences = np.random.default_rng(2).random((2, 20))
    expected = [1 - p0, p0 * (1 - p1) + (1 - p0) * p1]
    np.testing.assert_allclose(qusfc.probabilities(Machine.classical(), preferences.T).T, expected, atol=1e-12)


def test_form_determines_circuit_operations():
    classical = Machine.classical()
    assert [classical.circuit(x).count_ops()["u"] for x in (0, 1)] == [1, 2]
    assert classical.circuit(0, form="dynamic").count_ops()["if_else"] == 1
    assert [instruction.name for instruction in classical.circuit(1, form="measured").data] == [
        "u",
        "measure",
        "u",
        "measure",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Machine(bits=0), "bits"),
        (lambda: Machine(dephasing=1.01), "dephasing"),
        (lambda: Machine(dephasing=-0.1), "dephasing"),
        (lambda: Machine(dephasing=math.nan), "dephasing"),
        (lambda: Machine(phase=math.inf), "phase"),
        (lambda: Machine(phase="pi/0"), "phase"),
        (lambda: Machine(phase=None), "phase"),
        (lambda: Machine(phase=[0, 1, 2]), "3 values"),
        (lambda: Machine().circuit(x=2), "x must"),
        (lambda: Machine().circuit(form="measured"), "classical"),
        (lambda: Machine().circuit(form="sideways"), "sideways"),
        (lambda: qusfc.probabilities(Machine(), [[0.5, 1.5]]), r"\[0, 1\]"),
        (lambda: qusfc.probabilities(Machine(phase="free"), [[0.5, 0.5]]), "phases"),
        (lambda: qusfc.probabilities(Machine(phase=0), [[0.5, 0.5]], [[0, 1]]), "own phases"),
    ],
)
def test_invalid_machine_argument_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
