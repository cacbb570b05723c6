"""Shots of a measured circuit, on the statevector or the density-matrix simulator."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter

from qusfc.backends.native.density_matrix.causal_cones import select_causal_gates
from qusfc.backends.native.density_matrix.outcomes import DensityMatrixProgram
from qusfc.backends.native.statevector.outcomes import StatevectorProgram
from qusfc.errors import InputError
from qusfc.ir.circuit_parts import find_connected_qubits
from qusfc.ir.lowered_circuit import LoweredCircuit
from qusfc.ir.lowering import Gate, lower_circuit
from qusfc.ir.measurement_circuits import LoweredUnitary
from qusfc.noise.description import Noise
from qusfc.noise.lowered_channels import insert_all_channels
from qusfc.noise.resolution import ResolvedNoise
from qusfc.numerics.streams import fold_in
from qusfc.numerics.vectors import SIMD_WIDTH
from qusfc.primitives.lowering import build_compact_circuit, check_active_qubits, lower_noisy_circuit
from qusfc.primitives.measurements import Measurement, split_measurements
from qusfc.primitives.packed_shots import sample_packed_shots

# The limit on the probabilities and shots of one chunk of rows.
_MAX_CHUNK_ELEMENTS = 1 << 22


class _Component(NamedTuple):
    """Measured qubits whose outcomes are independent of all others.

    Attributes:
        compute_probabilities: Maps values, [parameters, rows], to probabilities, [outcomes, rows].
    """

    measured_qubits: list[int]
    compute_probabilities: Callable[[np.ndarray], np.ndarray]


class CompiledShots:
    """A measured circuit, compiled. Sets of qubits that no gate connects are simulated and sampled separately.

    Attributes:
        parameter_names: The order of a row's values.
    """

    def __init__(self, circuit: QuantumCircuit, noise: ResolvedNoise) -> None:
        body, measurements = split_measurements(circuit)
        parameters = list(circuit.parameters)
        self.parameter_names = [parameter.name for parameter in parameters]
        self._register_byte_counts = [count_register_bytes(register) for register in circuit.cregs]
        self._bit_masks = _build_bit_masks(circuit, measurements)
        measured_qubits = np.flatnonzero(self._bit_masks.any(axis=1)).tolist()
        if noise:
            _check_single_measurements(measurements)
            self._components = _compile_noisy(body, parameters, measured_qubits, noise)
        else:
            self._components = _compile_noiseless(body, parameters, measured_qubits)

    def sample_registers(self, values: np.ndarray, shots: int, keys: np.ndarray) -> list[np.ndarray]:
        """Return each classical register's shots, [rows, shots, bytes]. Row r uses only the stream `keys[r]`."""
        packed = np.zeros((keys.size, shots, self._bit_masks.shape[1]), np.uint8)
        for index, (measured_qubits, compute_probabilities) in enumerate(self._components):
            component_keys = fold_in(keys, index)
            bit_masks = self._bit_masks[measured_qubits]
            chunk_size = max(_MAX_CHUNK_ELEMENTS // (shots + (1 << len(measured_qubits))), SIMD_WIDTH)
            for start in range(0, keys.size, chunk_size):
                rows = slice(start, start + chunk_size)
                probabilities = compute_probabilities(values[:, rows])
                sample_packed_shots(probabilities, bit_masks, component_keys[rows], packed[rows])
        registers = np.split(packed, np.cumsum(self._register_byte_counts, dtype=int), axis=2)[:-1]
        return [np.ascontiguousarray(register) for register in registers]


def count_register_bytes(register: ClassicalRegister) -> int:
    """Return the number of bytes in one shot of `register`."""
    return (register.size + 7) // 8


def _build_bit_masks(circuit: QuantumCircuit, measurements: Sequence[Measurement]) -> np.ndarray:
    """Return the bits that each qubit sets in the concatenated, big-endian registers: [qubits, bytes]."""
    # The last measurement into a classical bit overwrites the earlier ones.
    qubit_by_clbit = {clbit: qubit for qubit, clbit in measurements}
    bit_masks = np.zeros((circuit.num_qubits, sum(map(count_register_bytes, circuit.cregs))), np.uint8)
    last_byte = -1
    for register in circuit.cregs:
        last_byte += count_register_bytes(register)
        for index, clbit in enumerate(register):
            if clbit in qubit_by_clbit:
                bit_masks[qubit_by_clbit[clbit], last_byte - index // 8] |= 1 << index % 8
    return bit_masks


def _check_single_measurements(measurements: Sequence[Measurement]) -> None:
    """Reject repeated measurements of a qubit, each of which would have a readout error of its own."""
    for qubit, count in Counter(measurement.qubit for measurement in measurements).items():
        if count > 1:
            raise InputError(
                f"the instruction measure acts {count} times on qubit {qubit}, and with noise each qubit can be "
                "measured only once: remove the repetitions, or use qiskit_aer.primitives"
            )


def _compile_noiseless(
    circuit: QuantumCircuit, parameters: Sequence[Parameter], measured_qubits: list[int]
) -> list[_Component]:
    gates = select_causal_gates(lower_circuit(circuit), measured_qubits)
    components = []
    for qubits in _find_measured_components(gates, measured_qubits, Noise()):
        component_gates = [gate for gate in gates if gate.qubits[0] in qubits]
        # An idle qubit always reads 0.
        if component_gates:
            outputs = [qubit for qubit in measured_qubits if qubit in qubits]
            compact_circuit = build_compact_circuit(component_gates, qubits)
            program = StatevectorProgram(compact_circuit, parameters, [qubits.index(qubit) for qubit in outputs])
            components.append(_Component(outputs, program.compute_probabilities))
    return components


def _compile_noisy(
    circuit: QuantumCircuit, parameters: Sequence[Parameter], measured_qubits: list[int], noise: ResolvedNoise
) -> list[_Component]:
    unitary = lower_noisy_circuit(circuit, parameters, noise)
    gates = insert_all_channels(LoweredCircuit(circuit.num_qubits, unitary.gates, measured_qubits), noise).gates
    components = []
    for qubits in _find_measured_components(select_causal_gates(gates, measured_qubits), measured_qubits, noise):
        outputs = [qubit for qubit in measured_qubits if qubit in qubits]
        program = DensityMatrixProgram(LoweredCircuit(circuit.num_qubits, gates, outputs))
        components.append(_Component(outputs, partial(_compute_noisy_probabilities, unitary, program)))
    return components


def _compute_noisy_probabilities(
    unitary: LoweredUnitary, program: DensityMatrixProgram, values: np.ndarray
) -> np.ndarray:
    return program.compute_probabilities(unitary.tape.evaluate(values)[unitary.angle_slots])


def _find_measured_components(
    gates: Sequence[Gate], measured_qubits: list[int], noise: ResolvedNoise
) -> list[list[int]]:
    """Return each set of qubits that `gates` connect and that has a measured qubit, and check its size."""
    operands = [gate.qubits for gate in gates]
    qubit_count = 1 + max([*measured_qubits, *(qubit for qubits in operands for qubit in qubits)], default=0)
    subsets = [
        qubits for qubits in find_connected_qubits(operands, qubit_count) if not set(qubits).isdisjoint(measured_qubits)
    ]
    for qubits in subsets:
        check_active_qubits(qubits, noise)
    return subsets
