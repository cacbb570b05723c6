"""The statevector simulator equals Qiskit's `Statevector`, and its gradients equal finite differences."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter, ParameterVector
from qiskit.circuit.library import RYGate, StatePreparation, UnitaryGate, efficient_su2, zz_feature_map
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import SparsePauliOp, Statevector, random_clifford, random_pauli_list, random_unitary

from qusfc import InputError
from qusfc.backends.native.statevector import evaluator as evaluator_module
from qusfc.backends.native.statevector import passes
from qusfc.backends.native.statevector.evaluator import StatevectorEvaluator
from qusfc.ir.expressions import Tape

PARAMETERS = A, B, C = tuple(ParameterVector("t", 3))
FORK_SCRIPT = """
import multiprocessing

import numpy as np
from qiskit.circuit.library import zz_feature_map

from qusfc.backends.native.statevector import evaluator as evaluator_module

assert evaluator_module.SIMD_WIDTH == 4
evaluator_module._THREAD_COUNT = 2
evaluator_module._CHUNK_UPDATES = 1
circuit = zz_feature_map(4)
evaluator = evaluator_module.StatevectorEvaluator(circuit, circuit.parameters)

def save_fidelities(name):
    np.save(name, evaluator.compute_fidelities(np.random.default_rng(1).random((4, 77))))

save_fidelities("parent")
child = multiprocessing.get_context("fork").Process(target=save_fidelities, args=["child"], daemon=True)
child.start()
child.join(30)
"""


def build_random_circuit(qubit_count, seed):
    """Return a circuit of Qiskit's standard gates whose angles are shared parameters and expressions of them."""
    rng = np.random.default_rng(seed)
    circuit = QuantumCircuit(qubit_count, global_phase=A * B)
    expressions = [A, 2 * B - A, A * C, B.sin() / (2 + C**2), 1 - C, 0.7]
    for instruction in random_circuit(qubit_count, 4, max_operands=min(qubit_count, 3), seed=seed).data:
        angles = [expressions[rng.integers(len(expressions))] for _ in instruction.params]
        operation = instruction.operation.base_class(*angles) if angles else instruction.operation
        circuit.append(operation, instruction.qubits)
    return circuit


def compute_qiskit_states(circuit, parameters, values):
    bindings = [dict(zip(parameters, row, strict=True)) for row in values.T]
    return np.array([Statevector(circuit.assign_parameters(binding, strict=False)).data for binding in bindings])


def assert_states_equal_qiskit(circuit, parameters, values):
    actual = StatevectorEvaluator(circuit, parameters).compute_states(values)
    assert actual == pytest.approx(compute_qiskit_states(circuit, parameters, values), abs=1e-10)


def estimate_derivative(function, values, parameter_index, step=0.01):
    """Return a tenth-order central difference, which is accurate to about 1e-12."""
    shift = np.eye(len(values))[:, [parameter_index]] * step
    weights = enumerate((5 / 6, -5 / 21, 5 / 84, -5 / 504, 1 / 1260), 1)
    return sum(weight * (function(values + n * shift) - function(values - n * shift)) for n, weight in weights) / step


@given(qubit_count=st.integers(1, 5), seed=st.integers(0, 10**6), first=st.integers(0, 2))
def test_states_fidelities_and_gradients_equal_qiskit(qubit_count, seed, first):
    rng = np.random.default_rng(seed)
    circuit = build_random_circuit(qubit_count, seed)
    pauli_lists = [random_pauli_list(qubit_count, 3, seed=seed + n, phase=False) for n in range(2)]
    observables = [SparsePauliOp(paulis, rng.normal(size=3)) for paulis in pauli_lists]
    evaluator = StatevectorEvaluator(circuit, PARAMETERS, observables)
    values = rng.normal(size=(3, 5))
    states = compute_qiskit_states(circuit, PARAMETERS, values)
    assert evaluator.compute_states(values) == pytest.approx(states, abs=1e-10)
    gram = np.abs(states.conj() @ states.T) ** 2
    assert evaluator.compute_fidelities(values) == pytest.approx(gram, abs=1e-10)
    assert evaluator.compute_fidelities(values[:, :2], values) == pytest.approx(gram[:2], abs=1e-10)

    matrices = np.array([observable.to_matrix() for observable in observables])

    def compute_qiskit_expectations(values):
        states = compute_qiskit_states(circuit, PARAMETERS, values)
        return np.einsum("ri,oij,rj->or", states.conj(), matrices, states).real

    cotangents = rng.normal(size=(2, 5))
    expectations, gradient = evaluator.compute_gradient(values, cotangents, first)
    assert expectations == pytest.approx(compute_qiskit_expectations(values), abs=1e-10)
    expected = [
        cotangents[:, 4] @ estimate_derivative(compute_qiskit_expectations, values[:, 4:], index)[:, 0]
        for index in range(first, 3)
    ]
    assert gradient[:, 4] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_diagonal_passes_hoisted_before_rotations_equal_qiskit(seed):
    rng = np.random.default_rng(seed)
    circuit = QuantumCircuit(11)
    for qubit in range(11):
        circuit.ry(A + qubit, qubit)
        if qubit:
            circuit.rzz(A, qubit - 1, qubit)
        if qubit > 8 and seed % 2:
            circuit.cx(qubit, qubit - 9)
    for qubit in range(11):
        for other_qubit in rng.choice(np.delete(range(11), qubit), 3):
            circuit.rzz(PARAMETERS[rng.integers(3)] * rng.normal(), qubit, int(other_qubit))
    circuit.rx(C, range(11))
    observable = SparsePauliOp.from_sparse_list([("Y", [0], 1), ("Z", [10], 1)], 11)
    values = rng.random((3, 1))
    evaluator = StatevectorEvaluator(circuit, PARAMETERS, [observable])
    kinds, sizes = evaluator._schedule.passes[:, [passes.KIND, passes.SIZE]].T
    assert sizes[kinds == passes.DIAGONAL].min() < 2**11
    assert_states_equal_qiskit(circuit, PARAMETERS, values)

    def compute_qiskit_expectation(values):
        return Statevector(compute_qiskit_states(circuit, PARAMETERS, values)[0]).expectation_value(observable).real

    expected = [estimate_derivative(compute_qiskit_expectation, values, index) for index in (1, 2)]
    _, gradient = evaluator.compute_gradient(values, first=1)
    assert gradient[:, 0] == pytest.approx(expected, abs=1e-10)


def test_circuit_of_only_diagonal_gates_equals_qiskit():
    circuit = QuantumCircuit(10)
    circuit.rz(A, range(10))
    assert_states_equal_qiskit(circuit, [A], np.array([[0.3]]))


def test_generic_cpu_and_forked_child_give_same_fidelities(tmp_path):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", FORK_SCRIPT], cwd=tmp_path, env=environment, check=True)
    circuit = zz_feature_map(4)
    values = np.random.default_rng(1).random((4, 77))
    expected = StatevectorEvaluator(circuit, circuit.parameters).compute_fidelities(values)
    for name in ("parent", "child"):
        assert np.load(tmp_path / f"{name}.npy") == pytest.approx(expected, abs=1e-12)


def test_tape_evaluates_and_differentiates_every_qiskit_operation():
    functions = ("sin", "cos", "tan", "arcsin", "arccos", "arctan", "exp", "log", "abs", "sign", "conjugate")
    expressions = [getattr(A * B, name)() + C for name in functions]
    expressions += [A / B, 1 / (A + B), A**B, 2**A, (A - B) ** 2, (A + C) ** (B * C)]
    expressions += [3 - A * A, A - (B - C), (A - 2).abs()]
    values = np.random.default_rng(1).uniform(0.4, 0.8, (3, 4))
    for expression in expressions:
        tape = Tape(PARAMETERS)
        slot = tape.record_expression(expression)
        slots = tape.evaluate(values)
        expected = [expression.bind_all(dict(zip(PARAMETERS, row, strict=True))) for row in values.T]
        assert slots[slot] == pytest.approx(expected, abs=1e-12)
        derivatives = np.zeros_like(slots)
        derivatives[slot] = 1
        tape.backpropagate(slots, derivatives)
        expected = [estimate_derivative(tape.evaluate, values, index, 0.003)[slot] for index in range(3)]
        assert derivatives[:3] == pytest.approx(np.array(expected), abs=1e-9)


def test_synthesised_gates_and_custom_gate_with_standard_name_equal_qiskit():
    custom_rx = QuantumCircuit(1, name="rx")
    custom_rx.ry(A, 0)
    circuit = QuantumCircuit(3)
    circuit.append(StatePreparation([0.6, 0.8j]), [2])
    circuit.append(UnitaryGate(random_unitary(4, seed=1)), [2, 0])
    circuit.append(custom_rx.to_gate(), [1])
    circuit.barrier()
    circuit.append(RYGate(0.3).control(2, annotated=True), [1, 2, 0])
    values = np.array([[0.4]])
    assert_states_equal_qiskit(circuit, [A], values)
    # A Clifford has no defined global phase.
    circuit.append(random_clifford(2, seed=1), [0, 1])
    actual = StatevectorEvaluator(circuit, [A]).compute_states(values)
    assert abs(np.vdot(actual, compute_qiskit_states(circuit, [A], values))) == pytest.approx(1, abs=1e-10)


def test_results_are_independent_of_chunk_size_panel_size_and_thread_count(monkeypatch):
    circuit = zz_feature_map(9).compose(efficient_su2(9, reps=1))
    values = np.random.default_rng(2).random((circuit.num_parameters, 77))

    def create_evaluator():
        return StatevectorEvaluator(circuit, circuit.parameters, [SparsePauliOp("ZIIIXIIIY")])

    def compute_results(evaluator):
        _, gradient = evaluator.compute_gradient(values)
        return evaluator.compute_fidelities(values), evaluator.compute_fidelities(values[:, :13], values), gradient

    evaluator = create_evaluator()
    last_state = compute_qiskit_states(circuit, circuit.parameters, values[:, -1:])[0]
    assert evaluator.compute_states(values)[-1] == pytest.approx(last_state, abs=1e-10)
    expected_results = compute_results(evaluator)
    gram = expected_results[0]
    assert np.array_equal(gram, gram.T)
    assert (gram.diagonal() == 1).all()
    monkeypatch.setattr(evaluator_module, "_MAX_RESIDENT_AMPLITUDES", 20 * 2**10)
    monkeypatch.setattr(evaluator_module, "_CHUNK_UPDATES", 1)
    monkeypatch.setattr(evaluator_module, "THREAD_COUNT", 3)
    for actual, expected in zip(compute_results(create_evaluator()), expected_results, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_kernel_is_compiled_once_for_all_circuits():
    for qubit_count in (1, 3):
        circuit = build_random_circuit(qubit_count, 0)
        evaluator = StatevectorEvaluator(circuit, PARAMETERS, [SparsePauliOp("Z" * qubit_count)])
        evaluator.compute_gradient(np.ones((3, qubit_count)))
    assert len(passes.evaluate_observables.signatures) == 1


def test_evaluator_accepts_empty_circuit_and_zero_rows():
    evaluator = StatevectorEvaluator(QuantumCircuit(2), [], [SparsePauliOp("ZZ")])
    assert evaluator.compute_expectations(np.empty((0, 3))).tolist() == [[1, 1, 1]]
    assert evaluator.compute_fidelities(np.empty((0, 2))).tolist() == [[1, 1], [1, 1]]
    assert evaluator.compute_states(np.empty((0, 0))).shape == (0, 4)
    assert evaluator.compute_fidelities(np.empty((0, 0))).shape == (0, 0)


@pytest.mark.parametrize(
    ("name", "append_instruction"),
    [
        ("measure", lambda circuit: (circuit.measure(0, 0), circuit.h(0))),
        (r"reset \(in initialize\)", lambda circuit: circuit.initialize([0, 1], 0)),
        ("if_else", lambda circuit: circuit.if_test((0, 1), QuantumCircuit(1), [0], [])),
        ("opaque", lambda circuit: circuit.append(Gate("opaque", 1, []), [0])),
    ],
)
def test_non_unitary_instruction_is_rejected_by_name(name, append_instruction):
    circuit = QuantumCircuit(1, 1)
    circuit.h(0)
    append_instruction(circuit)
    with pytest.raises(InputError, match=name):
        StatevectorEvaluator(circuit, [])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[-1.0]], "not finite"),
        ([[np.nan]], "not finite"),
        ([[1.0], [1.0]], r"shape \[1, rows\].*not \[2, 1\]"),
        (np.ones((1, 1000)), "1,000 states of 1,048,576 amplitudes"),
    ],
)
def test_invalid_values_raise_input_error(values, message):
    circuit = QuantumCircuit(20)
    circuit.rx(A.log(), 0)
    with pytest.raises(InputError, match=message):
        StatevectorEvaluator(circuit, [A]).compute_states(np.array(values))


def test_qubit_count_above_limit_raises_input_error():
    with pytest.raises(InputError, match="at most 22"):
        StatevectorEvaluator(QuantumCircuit(23), [])


@pytest.mark.parametrize(
    ("parameters", "message"), [([Parameter("t[0]")], r"t\[0\] has no value"), ([A, A], r"t\[0\] is listed twice")]
)
def test_missing_or_duplicate_parameter_raises_input_error(parameters, message):
    circuit = QuantumCircuit(1)
    circuit.rx(A.log(), 0)
    with pytest.raises(InputError, match=message):
        StatevectorEvaluator(circuit, parameters)
