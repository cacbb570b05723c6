# /// script
# requires-python = ">=3.15"
# dependencies = ["qiskit-machine-learning>=0.9", "sympy"]
# ///
"""qiskit-machine-learning's `EstimatorQNN`, and its statevector kernel, which is much faster than its default one."""

from gate_lists import bind_gates
from protocol import CompiledJob, serve_job
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN


def compile_job(job: dict) -> CompiledJob:
    X = job["X"]
    inputs = ParameterVector("x", X.shape[1])
    weights = ParameterVector("w", len(job.get("weights", ())))
    circuit = QuantumCircuit(job["qubit_count"])
    for gate, angles in bind_gates(job, job["feature_map"] + job.get("ansatz", []), inputs, weights):
        getattr(circuit, gate["name"])(*angles, *gate["qubits"])

    if job["kind"] == "gram":
        kernel = FidelityStatevectorKernel(feature_map=circuit, enforce_psd=False)
        return lambda: [kernel.evaluate(X)]

    network = EstimatorQNN(
        circuit=circuit,
        observables=SparsePauliOp("Z" * circuit.num_qubits),
        input_params=list(inputs),
        weight_params=list(weights),
        default_precision=0,
    )

    def compute_loss_and_gradient():
        residuals = network.forward(X, job["weights"])[:, 0] - job["y"]
        _, jacobian = network.backward(X, job["weights"])
        return (residuals**2).mean(), 2 * residuals @ jacobian[:, 0] / len(X)

    return compute_loss_and_gradient


if __name__ == "__main__":
    serve_job(compile_job, min_repeat_count=1)
