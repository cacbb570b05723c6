# /// script
# requires-python = "==3.13.*"
# dependencies = ["qulacs>=0.6.14", "sympy"]
# ///
"""qulacs, with one parametric circuit that is rebound for each row. It has no wheel for Python 3.14 or later."""

from collections.abc import Iterator

import numpy as np
import qulacs
import sympy
from gate_lists import compile_angles, create_symbols, parse_angles
from protocol import CompiledJob, serve_job


def build_circuit(qubit_count: int, gates: list[dict]) -> qulacs.ParametricQuantumCircuit:
    circuit = qulacs.ParametricQuantumCircuit(qubit_count)
    constant_gates = {"h": circuit.add_H_gate, "cx": circuit.add_CNOT_gate, "cz": circuit.add_CZ_gate}
    # A phase gate equals RZ up to a global phase.
    rotations = {
        "rx": circuit.add_parametric_RX_gate,
        "ry": circuit.add_parametric_RY_gate,
        "rz": circuit.add_parametric_RZ_gate,
        "p": circuit.add_parametric_RZ_gate,
    }
    for gate in gates:
        if gate["name"] == "rzz":
            circuit.add_parametric_multi_Pauli_rotation_gate(gate["qubits"], [3, 3], 0)
        elif gate["angles"]:
            rotations[gate["name"]](*gate["qubits"], 0)
        else:
            constant_gates[gate["name"]](*gate["qubits"])
    return circuit


def compile_job(job: dict) -> CompiledJob:
    X = job["X"]
    qubit_count = job["qubit_count"]
    gates = job["feature_map"] + job.get("ansatz", [])
    circuit = build_circuit(qubit_count, gates)
    compute_angles = compile_angles(job, gates)
    state = qulacs.QuantumState(qubit_count)

    def simulate_rows() -> Iterator[qulacs.QuantumState]:
        """Yield each row's final state, while `circuit` is bound to that row."""
        # qulacs rotations have the opposite sign to Qiskit's.
        angles = -np.array(np.broadcast_arrays(*compute_angles(X.T, job.get("weights", ()))))
        for row_angles in angles.T.tolist():
            for index, angle in enumerate(row_angles):
                circuit.set_parameter(index, angle)
            state.set_zero_state()
            circuit.update_quantum_state(state)
            yield state

    def compute_gram_matrix():
        states = np.array([row_state.get_vector() for row_state in simulate_rows()])
        return [abs(states.conj() @ states.T) ** 2]

    if job["kind"] == "gram":
        return compute_gram_matrix

    # In these circuits an angle is linear in the weights, so the chain rule is a constant array.
    inputs, weights = create_symbols(job)
    compute_jacobian = sympy.lambdify(inputs, sympy.Matrix(parse_angles(gates)).jacobian(weights))
    angle_jacobians = -np.array([compute_jacobian(*row) for row in X], dtype=float)
    observable = qulacs.Observable(qubit_count)
    observable.add_operator(1.0, " ".join(f"Z {qubit}" for qubit in range(qubit_count)))

    def compute_loss_and_gradient():
        outputs = []
        derivatives = []
        for row_state in simulate_rows():
            outputs.append(observable.get_expectation_value(row_state))
            derivatives.append(circuit.backprop(observable))
        residuals = np.array(outputs) - job["y"]
        gradient = np.tensordot(2 * residuals[:, None] * derivatives / len(X), angle_jacobians)
        return (residuals**2).mean(), gradient

    return compute_loss_and_gradient


if __name__ == "__main__":
    serve_job(compile_job)
