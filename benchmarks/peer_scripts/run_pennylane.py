# /// script
# requires-python = "==3.13.*"
# dependencies = ["pennylane>=0.45.1,<0.46", "jax==0.7.1", "sympy"]
# ///
"""PennyLane's `default.qubit` and `default.mixed` with JAX. It needs JAX 0.7.1, which has no wheel for Python 3.15."""

import jax_jobs
import numpy as np
import pennylane
from gate_lists import bind_gates
from protocol import CompiledJob, serve_job

OPERATIONS = {
    "h": pennylane.Hadamard,
    "rx": pennylane.RX,
    "ry": pennylane.RY,
    "rz": pennylane.RZ,
    "p": pennylane.PhaseShift,
    "cx": pennylane.CNOT,
    "cz": pennylane.CZ,
    "rzz": pennylane.IsingZZ,
}


def compile_job(job: dict) -> CompiledJob:
    wires = range(job["qubit_count"])
    is_noisy = job.get("is_noisy", False)
    device = pennylane.device("default.mixed" if is_noisy else "default.qubit", wires=len(wires))
    prepare_state = pennylane.QubitDensityMatrix if is_noisy else pennylane.StatePrep

    def queue_gates(gates, row, weights):
        for gate, angles in bind_gates(job, gates, row, weights):
            if gate["name"] == "kraus":
                pennylane.QubitChannel(list(gate["kraus"]), wires=gate["qubits"])
            else:
                OPERATIONS[gate["name"]](*angles, wires=gate["qubits"])

    @pennylane.qnode(device, interface="jax")
    def compute_state(row):
        queue_gates(job["feature_map"], row, job.get("weights", ()))
        return pennylane.state()

    # The parity of the probabilities avoids building the observable's dense matrix.
    parities = np.array([(-1.0) ** index.bit_count() for index in range(2 ** len(wires))])

    @pennylane.qnode(device, interface="jax")
    def compute_probabilities(state, row, weights):
        if state is not None:
            prepare_state(state, wires)
        queue_gates(job["ansatz"], row, weights)
        return pennylane.probs()

    def compute_output(state, row, weights):
        return compute_probabilities(state, row, weights) @ parities

    if job["kind"] == "gram":
        return jax_jobs.compile_gram(job, compute_state)
    return jax_jobs.compile_gradient(job, compute_output, compute_state if job["feature_map"] else None)


if __name__ == "__main__":
    serve_job(compile_job)
