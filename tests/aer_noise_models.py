"""Random Aer noise models, and Aer's own density matrix under them."""

import numpy as np
from qiskit import transpile
from qiskit.quantum_info import Kraus, random_quantum_channel
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    NoiseModel,
    ReadoutError,
    depolarizing_error,
    kraus_error,
    pauli_error,
    thermal_relaxation_error,
)


def create_kraus_error(qubit_count, rng):
    """A random channel, which is neither unital nor Pauli, mixed with the identity."""
    dimension = 2**qubit_count
    operators = Kraus(random_quantum_channel(dimension, rank=2, seed=rng)).data
    return kraus_error([np.sqrt(0.9) * np.eye(dimension), *(np.sqrt(0.1) * each for each in operators)])


def create_random_model(rng, has_readout_error=True):
    """Every kind of error, on all qubits and on particular ones, in a basis that most gates are translated to."""
    model = NoiseModel()
    model.add_all_qubit_quantum_error(create_kraus_error(1, rng), ["sx", "ry"])
    model.add_all_qubit_quantum_error(thermal_relaxation_error(50, 70, rng.uniform(1, 5), 0.1), ["h", "id"])
    model.add_all_qubit_quantum_error(depolarizing_error(rng.uniform(0, 0.1), 2), ["cx", "cp"])
    model.add_all_qubit_quantum_error(pauli_error([("XZ", 0.03), ("IY", 0.02), ("II", 0.95)]), "rzz")
    model.add_quantum_error(create_kraus_error(2, rng), "cx", [1, 0], warnings=False)
    model.add_quantum_error(create_kraus_error(1, rng), "rz", [0])
    if has_readout_error:
        model.add_quantum_error(create_kraus_error(1, rng), "measure", [0])
        model.add_all_qubit_readout_error(ReadoutError([[0.97, 0.03], [0.08, 0.92]]))
        model.add_readout_error(ReadoutError([[0.9, 0.1], [0.01, 0.99]]), [1], warnings=False)
    return model


def simulate_density_matrix(circuit, model):
    """Aer's state after the bound `circuit`, translated to the basis of `model`."""
    simulator = AerSimulator(method="density_matrix", noise_model=model, max_parallel_threads=1)
    circuit = transpile(circuit, simulator, optimization_level=0)
    circuit.save_density_matrix()
    return simulator.run(circuit, shots=1).result().data()["density_matrix"]


def simulate_probabilities(circuit, model):
    """The outcomes of measuring every qubit. Aer saves none of the errors of measurement, so they are applied here."""
    state = simulate_density_matrix(circuit, model)
    confusion = np.ones((1, 1))
    for qubit in range(circuit.num_qubits):
        measurement_error = model._local_quantum_errors.get("measure", {}).get((qubit,))
        if measurement_error is not None:
            state = state.evolve(measurement_error.to_quantumchannel(), [qubit])
        readout_error = model._local_readout_errors.get((qubit,), model._default_readout_error)
        confusion = np.kron(np.eye(2) if readout_error is None else readout_error.probabilities.T, confusion)
    return confusion @ state.probabilities()
