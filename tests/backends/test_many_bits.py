"""The backends agree with each other and with reference implementations on machines with several input bits."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from reference import assert_binomial, build_gate_matrix, compute_circuit_probabilities, compute_one_probability

import qusfc
from qusfc import InputError, Machine, Noise
from qusfc.backends.contract import Backend, Template
from qusfc.backends.machine_evaluation import evaluate_rotations
from qusfc.backends.registry import create_context, resolve_backend

NOISE = Noise(dephasing=0.02, depolarising=0.03, t1=50, t2=40, gate_time=1, readout_0=0.01, readout_1=0.04)


def sample_parameters(machine, row_count, seed):
    """Return random preferences, and random phases or None."""
    rng = np.random.default_rng(seed)
    preferences = rng.random((row_count, machine.gates))
    phases = rng.uniform(-7, 7, preferences.shape) if machine.phase == "free" else None
    return preferences, phases


def compute_matrix_probabilities(machine, preferences, phases):
    """Return Pr(1|x) from 2 × 2 density matrices, with the paper's wiring implemented independently."""
    dephasing_factors = np.array([[1, 1 - machine.dephasing], [1 - machine.dephasing, 1]])
    probabilities = []
    for x in range(machine.gates):
        if machine.wiring == "chain":
            coherent_groups = [[2 * j, 2 * j + 1][: 1 + x % 2] for j in range(x // 2 + 1)]
        else:
            coherent_groups = [[k for k in range(machine.gates) if k & x == k]]
        state = np.diag([1, 0j])
        for gates in coherent_groups:
            for k in gates:
                matrix = build_gate_matrix(preferences[k], phases[k])
                state = matrix @ state @ matrix.conj().T * dephasing_factors
            state = state * np.eye(2)
        probabilities.append(state[1, 1].real)
    return probabilities


@pytest.mark.parametrize(
    ("dephasing", "expected"),
    [
        (0, [0.1, 0.881068, 0.117557, 0.740044]),
        (0.5, [0.1, 0.810534, 0.228779, 0.591931]),
        (1, [0.1, 0.74, 0.34, 0.4808]),
    ],
)
def test_two_bit_probabilities_equal_reference_values(dephasing, expected):
    actual = qusfc.probabilities(Machine(2, "ti", dephasing), [[0.9, 0.2, 0.7, 0.4]])
    assert actual[0] == pytest.approx(expected, abs=1e-6)


@given(
    bits=st.integers(1, 6),
    phase=st.sampled_from(["ti", "free", 0.0, 1.1]),
    dephasing=st.sampled_from([0, 1]) | st.floats(0, 1),
    wiring=st.sampled_from(["subsets", "chain"]),
    seed=st.integers(0, 99),
)
def test_native_backend_equals_aer_and_matrix_reference(bits, phase, dephasing, wiring, seed):
    machine = Machine(bits, phase, dephasing, wiring)
    preferences, phases = sample_parameters(machine, 2, seed)
    actual = qusfc.probabilities(machine, preferences, phases)
    assert actual == pytest.approx(qusfc.probabilities(machine, preferences, phases, backend="aer"), abs=1e-10)
    if phase == "ti":
        phases = np.pi * preferences
    elif phase != "free":
        gates = np.arange(machine.gates)
        has_phase = gates % 2 == 1 if wiring == "chain" else gates > 0
        phases = [np.where(has_phase, phase, 0)] * 2
    assert actual[1] == pytest.approx(compute_matrix_probabilities(machine, preferences[1], phases[1]), abs=1e-10)


def test_transfer_matrices_spanning_several_chunks_equal_sequential_rotations():
    machine = Machine(13, "free", 0.0001)
    preferences, phases = sample_parameters(machine, 1, 1)
    angles = np.stack([2 * np.arccos(preferences**0.5), -phases, phases + np.pi], axis=-1)
    context = create_context("native", noise=Noise(dephasing=0.0001))
    inputs = (0, 4097, 6000, 8191)
    expected = [evaluate_rotations(angles[:, machine.acting(x)], None, context)[0] for x in inputs]
    assert qusfc.probabilities(machine, preferences, phases)[0, inputs] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("machine", [Machine(3, "free", 0.2), Machine(6), Machine(3, 0.4, 0.1, "chain")], ids=str)
def test_noisy_partial_template_equals_full_template(machine):
    values = machine.values(*sample_parameters(machine, 3, 2))
    inputs = (1, 2, 3, 7)
    expected = resolve_backend("native", NOISE).compile_template(Template(machine)).compute_probabilities(values)
    for name in ("native", "aer"):
        program = resolve_backend(name, NOISE).compile_template(Template(machine, only=inputs))
        assert program.compute_probabilities(values) == pytest.approx(expected[list(inputs)], abs=1e-10)


@pytest.mark.parametrize(
    ("machine", "form"),
    [
        (Machine(3, "free", 0.3), "resolved"),
        (Machine(2, "ti", 0.3), "dynamic"),
        (Machine.classical(2), "measured"),
        (Machine(2, 0.5, 0.3, "chain"), "resolved"),
    ],
    ids=str,
)
def test_every_backend_equals_qiskit_circuit(machine, form):
    preferences, phases = sample_parameters(machine, 1, 3)
    expected = compute_circuit_probabilities(machine, preferences, phases, form=form)
    for backend in ("native", "aer"):
        actual = qusfc.probabilities(machine, preferences, phases, backend=backend, form=form)
        assert actual == pytest.approx(expected, abs=1e-10)
    for backend in ("aer-shots", qusfc.Device(AerSimulator(), mitigation=False, qubits=1)):
        frequencies = qusfc.probabilities(machine, preferences, phases, backend=backend, form=form, shots=1500, seed=1)
        assert_binomial(frequencies, expected, 1500)


@pytest.mark.parametrize("inputs", [[0], [1, 2, 4], [3, 6], [7, 11, 14]])
def test_last_gate_program_equals_full_machine(inputs):
    machine = Machine(4, "free", 0.1)
    inputs = np.array(inputs)
    values = machine.values(*sample_parameters(machine, 2, 4))
    native = resolve_backend("native", NOISE)
    expected = native.compile_template(Template(machine)).compute_probabilities(values)[inputs].ravel()
    circuit_indices = np.arange(expected.size)[::-1]
    preferences = values[inputs].ravel()[circuit_indices]
    phases = values[machine.gates + inputs].ravel()[circuit_indices]
    # The last gates' values at compile time must have no effect.
    prefix_values = values.copy()
    prefix_values[inputs] = 0.5
    implementations = (
        native.compile_last_gates,
        resolve_backend("aer", NOISE).compile_last_gates,
        partial(Backend.compile_last_gates, native),
    )
    for compile_last_gates in implementations:
        program, build_values = compile_last_gates(machine, "resolved", prefix_values, inputs)
        actual = program.compute_probabilities(build_values(preferences, phases, circuit_indices))
        assert actual[0] == pytest.approx(expected[circuit_indices], abs=1e-12)


def test_rotations_equal_qiskit_circuits():
    rng = np.random.default_rng(5)
    angles = rng.uniform(-7, 7, (6, 4, 3))
    is_acting = rng.random((6, 4)) < [1, 0.5, 0.5, 0.5]

    def run_rotations(backend, **options):
        return evaluate_rotations(angles, is_acting, create_context(backend, **options))

    expected = []
    for row_angles, row_mask in zip(angles, is_acting, strict=True):
        circuit = QuantumCircuit(1, 1)
        for gate_angles in row_angles[row_mask]:
            circuit.u(*gate_angles, 0)
        circuit.measure(0, 0)
        expected.append(compute_one_probability(circuit, NOISE))
    for backend in ("native", "aer"):
        assert run_rotations(backend, noise=NOISE) == pytest.approx(expected, abs=1e-10)
    assert_binomial(run_rotations("aer-shots", noise=NOISE, shots=900, seed=1), expected, 900)
    device = qusfc.Device("fake_manila")
    assert run_rotations(device, shots=20_000, seed=1) == pytest.approx(run_rotations("native"), abs=0.03)
    assert device.jobs == 1


@pytest.mark.parametrize(("backend", "bits"), [("native", 23), ("aer", 11), ("aer-shots", 7), ("fake_manila", 7)])
def test_bit_count_above_limit_raises_input_error(backend, bits):
    with pytest.raises(InputError, match=f"at most {bits - 1}"):
        qusfc.probabilities(Machine(bits), [[1]], backend=backend)
