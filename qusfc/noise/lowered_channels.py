"""The channels that either kind of noise adds to a circuit after it has been lowered."""

from collections.abc import Iterable, Sequence

import numpy as np

from qusfc.ir.channels import CHANNEL_NAME, Channel
from qusfc.ir.lowered_circuit import LoweredCircuit
from qusfc.ir.lowering import Gate
from qusfc.noise.aer_model import AerNoise
from qusfc.noise.description import Noise
from qusfc.noise.resolution import ResolvedNoise


def insert_gate_channels(gates: Sequence[Gate], noise: ResolvedNoise) -> list[Gate]:
    """Return `gates` with the channels of a `Noise` after each. A model's errors are inserted before lowering."""
    if isinstance(noise, AerNoise):
        return list(gates)
    qubit_matrix = build_gate_matrix(noise)
    pair_contractions = np.full(16, 1 - noise.two_qubit_depolarising)
    pair_contractions[0] = 1
    qubit_channel = Channel(qubit_matrix)
    pair_channel = Channel(np.diag(pair_contractions))
    noisy_gates = []
    for gate in gates:
        noisy_gates.append(gate)
        if gate.name == CHANNEL_NAME:
            continue
        if len(gate.qubits) == 2:
            noisy_gates.append(Gate(CHANNEL_NAME, gate.qubits, [pair_channel]))
        noisy_gates += [Gate(CHANNEL_NAME, (qubit,), [qubit_channel]) for qubit in gate.qubits]
    return noisy_gates


def insert_all_channels(circuit: LoweredCircuit, noise: ResolvedNoise) -> LoweredCircuit:
    """Return a circuit whose ideal outcomes are those of `circuit` under `noise`, readout error included."""
    gates = insert_gate_channels(circuit.gates, noise) + list_measurement_channels(circuit.measured, noise)
    return LoweredCircuit(circuit.qubits, gates, circuit.measured)


def list_measurement_channels(qubits: Iterable[int], noise: ResolvedNoise) -> list[Gate]:
    """Return a channel for each of `qubits`, after which an ideal measurement has the outcomes of the noisy one."""
    return [Gate(CHANNEL_NAME, (qubit,), [Channel(build_measurement_matrix(noise, qubit))]) for qubit in qubits]


def build_gate_matrix(noise: Noise) -> np.ndarray:
    """Return the transfer matrix of the channels that follow a gate on each of its qubits."""
    transverse_scale, longitudinal_scale, offset = noise.bloch_map()
    matrix = np.diag([1, transverse_scale, transverse_scale, longitudinal_scale])
    matrix[3, 0] = offset
    return matrix


def build_measurement_matrix(noise: ResolvedNoise, qubit: int) -> np.ndarray:
    """Return the transfer matrix that takes the state of `qubit` to the diagonal state of its noisy reading."""
    if isinstance(noise, Noise):
        return build_readout_matrix(noise.readout_0, noise.readout_1)
    readout_error = noise.find_readout_error(qubit)
    matrix = build_readout_matrix(0, 0)
    if readout_error is not None:
        matrix = build_readout_matrix(readout_error[0, 1], readout_error[1, 0])
    # Aer applies a quantum error on `measure` before the measurement.
    quantum_error = noise.find_gate_error("measure", (qubit,))
    return matrix if quantum_error is None else matrix @ quantum_error


def build_readout_matrix(readout_0: float, readout_1: float) -> np.ndarray:
    """Return the transfer matrix of a measurement with these readout errors, as in `Noise`."""
    matrix = np.diag([1.0, 0, 0, 1 - readout_0 - readout_1])
    matrix[3, 0] = readout_1 - readout_0
    return matrix
