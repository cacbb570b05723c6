"""Compiled circuits are shared by content, and only by content."""

from unittest.mock import Mock

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter, ParameterVector
from qiskit.circuit.library import RXGate, UnitaryGate, XGate
from qiskit_aer.noise import NoiseModel, depolarizing_error

from qusfc.primitives import Estimator, cache
from qusfc.primitives import estimator as estimator_module
from qusfc.primitives.content_keys import index_distinct_circuits


def build_circuit(operation):
    circuit = QuantumCircuit(1)
    circuit.append(operation, [0])
    return circuit


def define_gate(operation):
    gate = Gate("custom", 1, [])
    gate.definition = build_circuit(operation)
    return gate


def test_keys_differ_exactly_when_content_differs():
    def build_circuits():
        a = Parameter("a")
        b = Parameter("b")
        angles = [1, 1 + 1e-15, a, b, a * (1 + 1e-12), (a**b) ** 2, a ** (b**2), (-a) ** 2, -(a**2)]
        operations = [
            *map(RXGate, angles),
            XGate(),
            XGate(label="slow"),
            define_gate(XGate()),
            define_gate(XGate(label="slow")),
            define_gate(RXGate(1)),
            UnitaryGate(np.eye(2)),
            UnitaryGate(np.diag([1, -1])),
        ]
        return list(map(build_circuit, operations))

    keys, indices = index_distinct_circuits(build_circuits() + build_circuits())
    assert indices == 2 * list(range(16))
    assert len(keys) == 16


def test_equal_circuits_are_compiled_once(ansatz, monkeypatch):
    compile_expectations = Mock(wraps=estimator_module.CompiledExpectations)
    monkeypatch.setattr(estimator_module, "CompiledExpectations", compile_expectations)
    estimator = Estimator()
    for _ in range(2):
        estimator.run([(ansatz.copy(), "ZZZ", [row, 2, 3]) for row in range(3)])
    assert compile_expectations.call_count == 1


def test_modified_circuit_is_compiled_again():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.1, 1), "x")
    model.add_all_qubit_quantum_error(depolarizing_error(0.5, 1), "slow")
    estimator = Estimator(model)
    circuit = build_circuit(XGate())
    assert estimator.run([(circuit, "Z")]).result()[0].data.evs == pytest.approx(-0.9)
    circuit.data[0] = circuit.data[0].replace(operation=XGate(label="slow"))
    assert estimator.run([(circuit, "Z")]).result()[0].data.evs == pytest.approx(-0.5)


def test_equal_names_in_another_parameter_order_bind_correctly():
    vector = ParameterVector("a", 11)
    pubs = []
    # Qiskit sorts the elements of a vector by index, and other parameters by name.
    for first, second in [(vector[2], vector[10]), (Parameter("a[2]"), Parameter("a[10]"))]:
        circuit = build_circuit(RXGate(first))
        circuit.rz(second, 0)
        pubs.append((circuit, "Z", [1, 2]))
    np.testing.assert_allclose([result.data.evs for result in Estimator().run(pubs).result()], np.cos([1, 2]))


def test_cache_evicts_the_least_recently_used_entry(monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 2)
    compilation_cache = cache.CompilationCache()
    call_indices = [
        compilation_cache.get_or_compile(key, Mock(return_value=index)) for index, key in enumerate("abacab")
    ]
    assert call_indices == [0, 1, 0, 3, 0, 5]
