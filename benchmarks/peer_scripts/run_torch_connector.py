# /// script
# requires-python = ">=3.15"
# dependencies = ["qiskit-machine-learning>=0.9", "torch>=2.16"]
# ///
"""qiskit-machine-learning's `TorchConnector` around an exact `EstimatorQNN`, for `hybrid_training`."""

import sys
from pathlib import Path

from hybrid_training import measure_training
from protocol import read_message, write_message
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import EstimatorQNN


def create_layer(job: dict) -> TorchConnector:
    qubit_count = job["qubit_count"]
    inputs = ParameterVector("x", qubit_count)
    circuit = QuantumCircuit(qubit_count)
    for qubit, angle in enumerate(inputs):
        circuit.ry(angle, qubit)
    ansatz = real_amplitudes(qubit_count, "linear", reps=job["repetition_count"])
    network = EstimatorQNN(
        circuit=circuit.compose(ansatz),
        observables=[SparsePauliOp.from_sparse_list([("Z", [qubit], 1)], qubit_count) for qubit in range(qubit_count)],
        input_params=list(inputs),
        weight_params=list(ansatz.parameters),
        input_gradients=True,
        default_precision=0,
    )
    return TorchConnector(network)


if __name__ == "__main__":
    write_message(Path(sys.argv[2]), measure_training(read_message(Path(sys.argv[1])), create_layer))
