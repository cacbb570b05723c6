"""Selects the width and the bandwidth of a kernel estimator's encoding."""

import math

import numpy as np
from qiskit import QuantumCircuit

from qusfc.backends.contract import SeedLike
from qusfc.backends.execution import ExecutionContext
from qusfc.ml.feature_maps import MAX_PRODUCT_QUBITS
from qusfc.ml.kernels.quantum_kernel import QuantumKernel
from qusfc.ml.kernels.shot_allocation import PILOT_SHOTS, estimate_pair_success
from qusfc.ml.kernels.tuning import MAX_BANDWIDTH_ROWS, TrainingSet, count_simulable_rows, select_bandwidth
from qusfc.ml.preprocessing.encodings import (
    MAX_DEFAULT_QUBITS,
    Encoding,
    EncodingLike,
    count_required_qubits,
    create_encoding,
    encode_rows,
    get_kind_name,
)
from qusfc.validation import check_float

_DEFAULT_BANDWIDTH = 1.0
_PRODUCT_KINDS = ("basis", "angle", "dense")
_ENTANGLING_KINDS = ("amplitude", "zz")
# The shots that an entry needs grow as the inverse square of the probability of no gate error.
_MIN_SUCCESS_PROBABILITY = 0.75
_MIN_REDUCED_QUBITS = 2
# Two principal components often lose more accuracy than noise does, so a third qubit may have more errors.
_MIN_THIRD_QUBIT_SUCCESS_PROBABILITY = 0.5
# With fewer qubits, the kernel of one or two columns has too low a rank for a nonlinear decision boundary.
_MIN_DENSE_QUBITS = 4
_MAX_QUBITS_FOR_BANDWIDTH = 64


def fit_encoding(
    encoding: EncodingLike,
    qubits: int | None,
    bandwidth: float | None,
    training: TrainingSet,
    context: ExecutionContext[SeedLike],
) -> tuple[Encoding, dict[str, float]]:
    """Return the fitted `Encoding` for an estimator's parameters, and the values that were selected here."""
    kind = get_kind_name(encoding)
    tuned_parameters: dict[str, float] = {}
    if qubits is None and context.backend.is_device and kind in _ENTANGLING_KINDS:
        qubits = _reduce_width(encoding, training.rows, context)
        tuned_parameters = {} if qubits is None else {"qubits": qubits}

    def fit_with_bandwidth(value: float, rows: np.ndarray) -> Encoding:
        qubit_count = qubits
        if qubits is None and kind in _PRODUCT_KINDS:
            qubit_count = _count_default_qubits(kind, rows.shape[1], value, is_ideal=context.is_ideal)
        return create_encoding(encoding, qubit_count, value, _DEFAULT_BANDWIDTH).fit(rows)

    if bandwidth is not None:
        return fit_with_bandwidth(bandwidth, training.rows), tuned_parameters
    fitted = fit_with_bandwidth(_DEFAULT_BANDWIDTH, training.rows)
    if isinstance(encoding, Encoding) or kind == "basis":
        return fitted, tuned_parameters
    sample = training.sample_for_tuning(count_simulable_rows(fitted.circuit_, MAX_BANDWIDTH_ROWS))
    if sample is None:
        return fitted, tuned_parameters | {"bandwidth": _DEFAULT_BANDWIDTH}

    candidates = {_DEFAULT_BANDWIDTH: fitted}
    kernels_by_width: dict[int, QuantumKernel] = {}

    def simulate_gram_matrix(value: float) -> np.ndarray:
        if value not in candidates:
            candidates[value] = fit_with_bandwidth(value, training.rows)
        circuit = candidates[value].circuit_
        kernel = kernels_by_width.setdefault(circuit.num_qubits, QuantumKernel(circuit))
        return kernel(encode_rows(candidates[value], training.rows[sample]))

    shots = PILOT_SHOTS if context.has_adaptive_shots else context.resolve_shots()
    selected = select_bandwidth(simulate_gram_matrix, training.targets[sample], training.weights[sample], shots)
    return candidates[selected], tuned_parameters | {"bandwidth": selected}


def _reduce_width(encoding: EncodingLike, rows: np.ndarray, context: ExecutionContext[SeedLike]) -> int | None:
    """Return the largest qubit count at which a device's errors leave enough signal, or None if the default does."""

    def build_circuit(qubit_count: int | None) -> QuantumCircuit:
        return create_encoding(encoding, qubit_count, _DEFAULT_BANDWIDTH, _DEFAULT_BANDWIDTH).fit(rows).circuit_

    def has_enough_signal(qubit_count: int) -> bool:
        min_probability = _MIN_THIRD_QUBIT_SUCCESS_PROBABILITY if qubit_count == 3 else _MIN_SUCCESS_PROBABILITY
        return estimate_pair_success(build_circuit(qubit_count), context.backend) >= min_probability

    default_count = build_circuit(None).num_qubits
    qubit_count = min(default_count, _MIN_REDUCED_QUBITS)
    # A run pins the calibration data, so a repeated fit selects the same width, and finds the jobs that it paid for.
    with context.open_run("kernel width", rows):
        while qubit_count < default_count and has_enough_signal(qubit_count + 1):
            qubit_count += 1
    return qubit_count if qubit_count < default_count else None


def _count_default_qubits(kind: str, column_count: int, bandwidth: float, *, is_ideal: bool) -> int:
    qubit_count = count_required_qubits(kind, column_count)
    if kind == "dense":
        # Angles saturate, so a large bandwidth takes effect only if it is spread over more copies of each column.
        bandwidth_qubits = math.ceil(2 * check_float("bandwidth", bandwidth, 1e-6, 1e6) ** 2) if is_ideal else 0
        qubit_count = max(qubit_count, _MIN_DENSE_QUBITS, min(bandwidth_qubits, _MAX_QUBITS_FOR_BANDWIDTH))
    return min(qubit_count, MAX_PRODUCT_QUBITS if is_ideal else MAX_DEFAULT_QUBITS)
