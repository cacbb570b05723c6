import operator

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qusfc import InputError
from qusfc.ir import expressions
from qusfc.ml import QNN

PARAMETERS = A, B, C = tuple(ParameterVector("t", 3))


def build_network(angle):
    circuit = QuantumCircuit(1)
    circuit.ry(angle, 0)
    return QNN.from_circuit(circuit, [], "X")


def sample_expression(rng, depth):
    if depth == 0:
        return PARAMETERS[rng.integers(3)]
    left = sample_expression(rng, depth - 1)
    right = sample_expression(rng, rng.integers(depth))
    constant = (-3, -1, 0, 1, 0.5)[rng.integers(5)]
    combine = (operator.add, operator.sub, operator.mul)[rng.integers(3)]
    candidates = [combine(left, right), combine(left, constant), combine(constant, left), -left, left.sin()]
    candidates += [left / (2 + right.cos()), left**2, combine(left, constant * right)]
    return candidates[rng.integers(len(candidates))]


def test_random_expressions_equal_qiskit_bind():
    rng = np.random.default_rng(0)
    for _ in range(200):
        expression = sample_expression(rng, 3)
        values = rng.uniform(-2, 2, 3)
        tape = expressions.Tape(PARAMETERS)
        slot = tape.record_expression(expression)
        expected = expression.bind_all(dict(zip(PARAMETERS, values, strict=True)))
        assert tape.evaluate(values[:, None])[slot, 0] == pytest.approx(expected, abs=1e-10), expression


def test_tape_that_differs_from_bind_raises_input_error(monkeypatch):
    # Exchanging two opcodes emulates a change in Qiskit's private replay format.
    monkeypatch.setattr(expressions, "_OPCODE_NAMES", ("SUB", "ADD", *expressions._OPCODE_NAMES[2:]))
    with pytest.raises(InputError, match="Qiskit's bind"):
        build_network(A - 3 * B).expectation([[]], [0, 0])


def test_domain_error_names_the_expression_and_the_value():
    with pytest.raises(InputError, match=r"acos\(w\[0\]\) at w\[0\] = 1.5"):
        build_network(A.arccos()).expectation([[]], [[0.5], [1.5]])


def test_derivative_by_exponent_is_zero_at_zero_base():
    assert build_network(A**B).jacobian([[]], [0, 2]).tolist() == [[0, 0]]
