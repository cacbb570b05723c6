"""The standard feature maps: circuits that encode a row of numbers as a state. Their parameters are ``x[i]``."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from scipy.linalg import hadamard

from qusfc.errors import InputError
from qusfc.validation import check_float_array, check_integer

MAX_QUBITS = 200
# A kernel evaluates a product state in factors, so its cost is linear in the width.
MAX_PRODUCT_QUBITS = 10_000
# The amplitude circuit has 2^(qubits + 1) − 3 gates.
MAX_AMPLITUDE_QUBITS = 10


def basis_circuit(qubits: int) -> QuantumCircuit:
    """Return a circuit that encodes bits as the basis state |x[n−1] … x[0]⟩."""
    circuit = _create_empty_circuit("basis", qubits, MAX_PRODUCT_QUBITS)
    for qubit, bit in enumerate(ParameterVector("x", circuit.num_qubits)):
        circuit.ry(np.pi * bit, qubit)
    return circuit


def angle_circuit(qubits: int) -> QuantumCircuit:
    """Return a circuit with RY(x[k]) on each qubit k."""
    circuit = _create_empty_circuit("angle", qubits, MAX_PRODUCT_QUBITS)
    for qubit, angle in enumerate(ParameterVector("x", circuit.num_qubits)):
        circuit.ry(angle, qubit)
    return circuit


def dense_circuit(qubits: int) -> QuantumCircuit:
    """Return a circuit with a latitude and a longitude on each qubit k: RY(π/2 + x[2k]), then RZ(x[2k + 1])."""
    circuit = _create_empty_circuit("dense", qubits, MAX_PRODUCT_QUBITS)
    x = ParameterVector("x", 2 * circuit.num_qubits)
    for qubit in range(circuit.num_qubits):
        circuit.ry(np.pi / 2 + x[2 * qubit], qubit)
        circuit.rz(x[2 * qubit + 1], qubit)
    return circuit


def zz_circuit(qubits: int, repetitions: int = 2) -> QuantumCircuit:
    """Return Qiskit's ZZ feature map with full entanglement. Unlike Qiskit's, it also accepts one qubit."""
    circuit = _create_empty_circuit("zz", qubits)
    x = ParameterVector("x", circuit.num_qubits)
    for _ in range(check_integer("repetitions", repetitions, 1, 20)):
        circuit.h(circuit.qubits)
        for qubit, value in enumerate(x):
            circuit.p(2 * value, qubit)
        for control, target in combinations(range(len(x)), 2):
            circuit.cx(control, target)
            circuit.p(2 * (np.pi - x[control]) * (np.pi - x[target]), target)
            circuit.cx(control, target)
    return circuit


def amplitude_circuit(qubits: int) -> QuantumCircuit:
    """Return RY and CX gates that prepare any real state from the 2^qubits − 1 values of `amplitude_angles`."""
    circuit = _create_empty_circuit("amplitude", qubits, MAX_AMPLITUDE_QUBITS)
    angles = iter(ParameterVector("x", 2**circuit.num_qubits - 1))
    for level, target in enumerate(reversed(range(circuit.num_qubits))):
        codes = _compute_gray_codes(level)
        for changed_bit in (codes ^ np.roll(codes, -1)).tolist():
            circuit.ry(next(angles), target)
            if changed_bit:
                circuit.cx(target + changed_bit.bit_length(), target)
    return circuit


def amplitude_angles(vectors: ArrayLike, qubits: int) -> np.ndarray:
    """Return the values, [rows, 2^qubits − 1], with which `amplitude_circuit` prepares `vectors`, [rows, entries].

    Each vector is padded with zeros and divided by its norm. Signs are preserved.

    Example:
        >>> from qiskit.quantum_info import Statevector
        >>> (angles,) = amplitude_angles([[2, -1, 2]], 2)
        >>> (3 * Statevector(amplitude_circuit(2).assign_parameters(angles)).data.real[:3]).round(6)
        array([ 2., -1.,  2.])
    """
    rows = check_float_array("vectors", vectors)
    qubits = check_integer("qubits", qubits, 1, MAX_AMPLITUDE_QUBITS)
    amplitude_count = 2**qubits
    if rows.ndim != 2 or rows.shape[1] > amplitude_count:
        raise InputError(
            f"vectors must have the shape [rows, at most {amplitude_count}] for qubits={qubits}, not {list(rows.shape)}"
        )
    if not np.isfinite(rows).all():
        raise InputError("vectors must be finite, but contains NaN or infinity")
    max_magnitudes = abs(rows).max(axis=1, initial=0, keepdims=True)
    if not max_magnitudes.all():
        raise InputError(f"row {max_magnitudes.argmin():,} is all zeros, but amplitude encoding needs a nonzero norm")

    amplitudes = np.pad(rows / max_magnitudes, ((0, 0), (0, amplitude_count - rows.shape[1])))
    angles_by_level = []
    for level in reversed(range(qubits)):
        zero_amplitudes = amplitudes[:, ::2]
        one_amplitudes = amplitudes[:, 1::2]
        # A CX negates the later rotations where its control is 1, so each branch gets a signed sum of the angles.
        signs = hadamard(2**level)[:, _compute_gray_codes(level)]
        angles_by_level.append(2 * np.arctan2(one_amplitudes, zero_amplitudes) @ signs / 2**level)
        amplitudes = np.hypot(zero_amplitudes, one_amplitudes)
    return np.hstack(angles_by_level[::-1])


def _create_empty_circuit(name: str, qubits: int, max_qubits: int = MAX_QUBITS) -> QuantumCircuit:
    return QuantumCircuit(check_integer("qubits", qubits, 1, max_qubits), name=name)


def _compute_gray_codes(bit_count: int) -> np.ndarray:
    indices = np.arange(2**bit_count)
    return indices ^ (indices >> 1)
