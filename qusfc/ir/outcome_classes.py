"""A partition of the outcomes of measuring every qubit into classes, whose probabilities are a network's outputs."""

from collections.abc import Callable, Sequence

import numpy as np

from qusfc.errors import InputError
from qusfc.ir.lowered_circuit import LoweredCircuit
from qusfc.ir.measurement_circuits import LoweredUnitary

# Each outcome's class index, or a function from the outcome to it. Qubit 0 is an outcome's least significant bit.
type ClassMapping = Callable[[int], int] | Sequence[int] | np.ndarray


def convert_classes(classes: ClassMapping | None, qubit_count: int) -> np.ndarray:
    """Return the class index of each outcome, [2^qubits]. For None, each outcome is its own class.

    Example:
        >>> convert_classes(lambda outcome: outcome.bit_count() % 2, 2)
        array([0, 1, 1, 0])
    """
    outcome_count = 1 << qubit_count
    if classes is None:
        return np.arange(outcome_count)
    if callable(classes):
        classes = [classes(outcome) for outcome in range(outcome_count)]
    try:
        indices = np.array(classes)
    except ValueError:
        indices = np.empty(0)
    if indices.shape != (outcome_count,) or indices.dtype.kind not in "biu":
        raise InputError(
            f"classes must give one integer for each of the {outcome_count:,} outcomes, as a sequence or a function "
            f"of the outcome, not {classes!r:.60}"
        )
    is_outside = (indices < 0) | (indices >= outcome_count)
    if is_outside.any():
        raise InputError(f"classes must lie in [0, {outcome_count - 1}], not {indices[is_outside][0]}")
    return indices.astype(np.int64)


def count_classes(outcome_classes: np.ndarray) -> int:
    """Return the number of classes. A class below the highest one counts even if it has no outcome."""
    return int(outcome_classes.max()) + 1


def sum_by_class(probabilities: np.ndarray, outcome_classes: np.ndarray) -> np.ndarray:
    """Return the probabilities of the classes, [classes, rows], from those of the outcomes, [outcomes, rows]."""
    sums = np.zeros((count_classes(outcome_classes), probabilities.shape[1]))
    np.add.at(sums, outcome_classes, probabilities)
    return sums


class ClassProjectors:
    """The projector onto each class's outcomes, with the interface of `GroupedObservables`. They form one group."""

    def __init__(self, unitary: LoweredUnitary, outcome_classes: np.ndarray) -> None:
        self._outcome_classes = outcome_classes
        self.circuit = LoweredCircuit(unitary.qubit_count, unitary.gates, list(range(unitary.qubit_count)))
        self.basis_angles = np.empty((0, 1))
        self.offsets = np.zeros(count_classes(outcome_classes))
        self.radii = np.ones(self.offsets.size)

    def compute_contributions(self, probabilities: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return the probability of each class, [classes, rows]. `groups` is all 0."""
        return sum_by_class(probabilities, self._outcome_classes)
