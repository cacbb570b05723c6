"""The error channel of a device's gate, from its calibration data, as in Aer's ``NoiseModel.from_backend``."""

import math
from functools import reduce

import numpy as np
from qiskit.transpiler import Target

from qusfc.backends.device.calibration import get_instruction_properties


def build_error_matrix(target: Target | None, name: str, qubits: tuple[int, ...]) -> np.ndarray | None:
    """Return the Pauli transfer matrix of the error after the gate `name` on `qubits`, or None if it is ideal.

    It is depolarising noise followed by each qubit's thermal relaxation for the gate's duration. The depolarising
    part makes up the reported error, and is absent if relaxation alone exceeds that error.
    """
    error, duration = get_instruction_properties(target, name, qubits)
    if target is None or not (error or duration):
        return None
    relaxation = reduce(np.kron, [_build_relaxation_matrix(target, qubit, duration) for qubit in reversed(qubits)])
    dimension = 2 ** len(qubits)
    # A channel's average gate error is (1 − its mean contraction of the non-identity Paulis) (d − 1) / d.
    reported_contraction = 1 - min(error, dimension / (dimension + 1)) * dimension / (dimension - 1)
    relaxation_contraction = relaxation.diagonal()[1:].mean()
    if reported_contraction < relaxation_contraction:
        relaxation[:, 1:] *= reported_contraction / relaxation_contraction
    return relaxation


def _build_relaxation_matrix(target: Target, qubit: int, duration: float) -> np.ndarray:
    """Return the transfer matrix of `duration` seconds of relaxation to |0⟩. An unreported T1 or T2 is ideal."""
    properties = target.qubit_properties[qubit] if target.qubit_properties else None
    if properties is None:
        return np.eye(4)
    t1 = properties.t1 or math.inf
    t2 = min(properties.t2 or math.inf, 2 * t1)
    t1_decay = math.exp(-duration / t1)
    t2_decay = math.exp(-duration / t2)
    matrix = np.diag([1, t2_decay, t2_decay, t1_decay])
    matrix[3, 0] = 1 - t1_decay
    return matrix
