"""Detects a network that cannot tell a row from its reflection about the centre of its encoding's interval."""

from collections.abc import Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp

from qusfc.backends.native.statevector.evaluator import StatevectorEvaluator

# A wider circuit is not tested, since it would take seconds.
_MAX_TESTED_QUBITS = 16
_TOLERANCE = 1e-9


def is_reflection_symmetric(
    circuit: QuantumCircuit,
    inputs: Sequence[Parameter],
    labels: Sequence[str],
    centre: float | np.ndarray,
    scales: np.ndarray,
) -> bool:
    """Return whether the Pauli strings `labels` have equal expectations at the inputs ``centre ± scales * v``.

    That is so for phase gates followed by a real ansatz, where the reflection only conjugates the state.
    """
    if circuit.num_qubits > _MAX_TESTED_QUBITS:
        return False
    input_set = set(inputs)
    weights = [parameter for parameter in circuit.parameters if parameter not in input_set]
    rng = np.random.default_rng(0)
    input_values = centre + np.outer(scales * rng.uniform(-1, 1, len(inputs)), [1, -1])
    weight_values = np.outer(rng.uniform(0.1, 0.9, len(weights)), [1, 1])
    evaluator = StatevectorEvaluator(circuit, [*inputs, *weights], list(map(SparsePauliOp, labels)))
    expectations = evaluator.compute_expectations(np.vstack([input_values, weight_values]))
    return bool(np.ptp(expectations, axis=1).max() < _TOLERANCE)
