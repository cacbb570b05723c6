# /// script
# requires-python = ">=3.15"
# dependencies = ["tensorcircuit-ng>=1.11", "jax>=0.12.2", "sympy"]
# ///
"""TensorCircuit-NG's `Circuit` and `DMCircuit` with JAX.

The variants of a gradient job are:

- "state": starts from each row's precomputed state, and contracts the final state. This is the library's default order.
- "ansatz-network": starts from that state, and contracts the ansatz and the observable as one network.
- "network": contracts the feature map, the ansatz and the observable as one network, which never forms the state.
"""

import jax_jobs
import numpy as np
import tensorcircuit
from gate_lists import bind_gates
from protocol import CompiledJob, serve_job

tensorcircuit.set_backend("jax")
tensorcircuit.set_dtype("complex128")


def compile_job(job: dict) -> CompiledJob:
    qubit_count = job["qubit_count"]
    is_noisy = job.get("is_noisy", False)
    variant = job["variant"]

    def build_circuit(gates, state, row, weights):
        if is_noisy:
            circuit = tensorcircuit.DMCircuit(qubit_count, dminputs=state)
        else:
            circuit = tensorcircuit.Circuit(qubit_count, inputs=state)
        for gate, angles in bind_gates(job, gates, row, weights):
            if gate["name"] == "kraus":
                superoperator = sum(np.kron(operator, operator.conj()) for operator in gate["kraus"])
                circuit.apply_superoperator(superoperator, *gate["qubits"])
            else:
                apply_gate = getattr(circuit, "phase" if gate["name"] == "p" else gate["name"])
                keywords = {"theta": angles[0]} if angles else {}
                apply_gate(*gate["qubits"], **keywords)
        return circuit

    def compute_state(row):
        return build_circuit(job["feature_map"], None, row, job.get("weights", ())).state()

    def compute_output(state, row, weights):
        gates = job["feature_map"] + job["ansatz"] if state is None else job["ansatz"]
        circuit = build_circuit(gates, state, row, weights)
        return circuit.expectation_ps(z=range(qubit_count), reuse=variant == "state").real

    if job["kind"] == "gram":
        return jax_jobs.compile_gram(job, compute_state)
    has_initial_states = variant != "network" and bool(job["feature_map"])
    return jax_jobs.compile_gradient(job, compute_output, compute_state if has_initial_states else None)


if __name__ == "__main__":
    serve_job(compile_job)
