"""Observables as the products of one-qubit operators that a noisy measurement really reads."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from qiskit.circuit.library import UGate
from qiskit.quantum_info import PTM, SparsePauliOp

from qusfc.backends.native.density_matrix.drivers import Terms
from qusfc.backends.native.density_matrix.schedule import IDENTITY_FACTOR
from qusfc.ir.measurement_circuits import BASIS_ANGLES, collect_terms
from qusfc.noise.description import Noise
from qusfc.noise.lowered_channels import build_gate_matrix, build_measurement_matrix
from qusfc.noise.resolution import ResolvedNoise


class ProductTerm(NamedTuple):
    """A Pauli string as a noisy measurement reads it.

    Attributes:
        factors: For each measured qubit, the coefficients of I, X, Y and Z.
        coefficients: The string's coefficient in each observable.
    """

    factors: dict[int, np.ndarray]
    coefficients: np.ndarray


def build_terms(observables: Sequence[SparsePauliOp], noise: ResolvedNoise, qubit_count: int) -> list[ProductTerm]:
    """Return a term for each distinct Pauli string of `observables` that has a non-zero coefficient."""
    coefficients_by_code = {code: row for code, row in collect_terms(observables).items() if row.any()}
    codes = np.array(list(coefficients_by_code), int).reshape(-1, qubit_count)
    is_rotated = (codes & 1).any(axis=0)
    observed_qubits = np.flatnonzero(codes.any(axis=0)).tolist()
    readings = {qubit: _build_readings(noise, qubit, bool(is_rotated[qubit])) for qubit in observed_qubits}
    return [
        ProductTerm({qubit: readings[qubit][pauli] for qubit, pauli in enumerate(code) if pauli}, coefficients)
        for code, coefficients in coefficients_by_code.items()
    ]


def list_observed_qubits(terms: Sequence[ProductTerm]) -> list[int]:
    return sorted({qubit for term in terms for qubit in term.factors})


def find_common_factors(terms: Sequence[ProductTerm], qubits: Sequence[int]) -> dict[int, np.ndarray]:
    """Return the factor of each of `qubits` on which all the terms agree."""
    common_factors = {}
    for qubit in qubits:
        factors = {tuple(term.factors.get(qubit, IDENTITY_FACTOR)) for term in terms}
        if len(factors) == 1:
            common_factors[qubit] = np.array(factors.pop())
    return common_factors


def expand_product(factors: Mapping[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return a state's entries and their coefficients for a product of one-qubit observables.

    `factors` has each digit's coefficients of I, X, Y and Z. The product's entries are in rising order of the first
    factor's digit, then of the second's, and so on.
    """
    entry_indices = np.zeros(1, dtype=np.int64)
    coefficients = np.ones(1)
    for digit, factor in factors.items():
        paulis = np.flatnonzero(factor)
        entry_indices = np.add.outer(paulis * 4**digit, entry_indices).ravel()
        coefficients = np.multiply.outer(factor[paulis], coefficients).ravel()
    return entry_indices, coefficients


def expand_terms(terms: Sequence[ProductTerm], digits: Mapping[int, int]) -> Terms:
    """Return `terms` as entries of a state that has the qubits `digits`. The other qubits must be contracted."""
    columns = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    for term in terms:
        factors = {digit: term.factors.get(qubit, IDENTITY_FACTOR) for qubit, digit in digits.items()}
        entry_indices, weights = expand_product(factors)
        for index in np.flatnonzero(term.coefficients):
            columns.append((np.full(entry_indices.size, index), entry_indices, term.coefficients[index] * weights))
    return Terms(*map(np.concatenate, zip(*columns, strict=True)))


def _build_readings(noise: ResolvedNoise, qubit: int, is_rotated: bool) -> np.ndarray:
    """Return the observable that a noisy measurement of each Pauli really reads: [Pauli codes, coefficients].

    Under a `Noise`, the gate that rotates a qubit to its basis is noisy like any other. It is no part of the user's
    circuit, so a noise model's errors do not attach to it.
    """
    matrix = build_measurement_matrix(noise, qubit)
    if is_rotated and isinstance(noise, Noise):
        matrix = matrix @ build_gate_matrix(noise)
    return matrix[3] @ _get_basis_matrices()


@cache
def _get_basis_matrices() -> np.ndarray:
    return np.array([PTM(UGate(theta, 0, lam)).data.real.round() for theta, lam in BASIS_ANGLES])
