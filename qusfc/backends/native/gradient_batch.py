"""The part of a reverse-mode gradient that the statevector and density-matrix simulators share."""

from collections.abc import Callable

import numpy as np

from qusfc.ir.expressions import Tape
from qusfc.numerics.vectors import SIMD_WIDTH

# Takes the tape's slots and the cotangents, adds to the derivatives by the slots, and returns the expectations.
# Rows are padded to whole vectors, and the derivatives are empty if no gradient is needed.
type SlotSimulator = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class GradientBatch:
    """Collects the results of `Evaluator.compute_gradient`, a slice of rows at a time. Threads may fill it together.

    Attributes:
        expectations, gradient: The results, which are complete once every row has been processed.
    """

    def __init__(
        self, tape: Tape, observable_count: int, values: np.ndarray, weights: np.ndarray | None, first: int
    ) -> None:
        tape.check_shape(values)
        self._tape = tape
        self._values = values
        self._weights = weights
        self._first = first
        self.expectations = np.empty((observable_count, values.shape[1]))
        self.gradient = np.empty((len(values) - first, values.shape[1]))

    def process_rows(self, simulate: SlotSimulator, rows: slice) -> None:
        """Fill in the results of `rows`."""
        weights = None if self._weights is None else self._weights[:, rows]
        results = differentiate_rows(
            self._tape, simulate, len(self.expectations), self._values[:, rows], weights, self._first
        )
        self.expectations[:, rows], self.gradient[:, rows] = results


def differentiate_rows(
    tape: Tape,
    simulate: SlotSimulator,
    observable_count: int,
    values: np.ndarray,
    weights: np.ndarray | None,
    first: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the results of `Evaluator.compute_gradient` from one call of `simulate`, between the tape's two runs."""
    parameter_count, row_count = values.shape
    slots = tape.evaluate(values, SIMD_WIDTH)
    # On a small batch, `np.ones` takes twice as long as these two calls.
    cotangents = np.empty((observable_count, slots.shape[1]))
    cotangents.fill(1.0)
    if weights is not None:
        cotangents[:, :row_count] = weights
    needs_gradient = first < parameter_count
    derivatives = np.zeros((len(slots) if needs_gradient else 0, slots.shape[1]))
    expectations = simulate(slots, cotangents, derivatives)
    if needs_gradient:
        tape.backpropagate(slots, derivatives, first)
    return expectations[:, :row_count], derivatives[first:parameter_count, :row_count]
