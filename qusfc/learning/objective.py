"""The mapping from the optimiser's unit cube to a backend's requests."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qusfc.backends.contract import Program, Request
from qusfc.numerics.jit import jit_cached
from qusfc.numerics.trigonometry import sincospi


@dataclass(frozen=True)
class SearchObjective:
    """The program whose gates many trials optimise, and their targets.

    Attributes:
        target: Pr(1) for each of the program's inputs: [inputs, trials], or [inputs, 1] if the trials share it.
        gate_count: The number of preferences that each trial learns.
        has_free_phases: Whether it also learns a phase for each gate.
        coordinates: As in `Settings`.
        expand_values: Maps the learned values, [dimensions, rows], and each row's trial index to the program's
            values, if the program has other parameters.
    """

    program: Program
    target: np.ndarray
    gate_count: int
    has_free_phases: bool
    coordinates: str
    expand_values: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    @property
    def dimension_count(self) -> int:
        return 2 * self.gate_count if self.has_free_phases else self.gate_count

    @property
    def input_count(self) -> int:
        return len(self.target)

    @property
    def has_shared_target(self) -> bool:
        return self.target.shape[1] == 1

    def decode_points(self, points: np.ndarray) -> np.ndarray:
        """Return the preferences, and any free phases, at points of the unit cube: [dimensions, ...]."""
        if self.coordinates == "preferences" and not self.has_free_phases:
            return points
        rows = np.ascontiguousarray(points).reshape(len(points), -1)
        return decode_rows(rows, self.gate_count, self.coordinates == "angles").reshape(points.shape)

    def create_request(
        self, points: np.ndarray, trial_indices: np.ndarray, shots: int | None, keys: np.ndarray | None
    ) -> Request:
        """Return the request that evaluates `points`, [dimensions, rows], whose rows cycle through `trial_indices`."""
        values = self.decode_points(points)
        if self.expand_values:
            values = self.expand_values(values, np.resize(trial_indices, values.shape[1]))
        return Request(self.program, np.ascontiguousarray(values), shots, keys)

    def get_targets(self, trial_indices: np.ndarray, cycle_count: int = 1) -> np.ndarray:
        """Return the targets of rows that cycle `cycle_count` times through `trial_indices`: [inputs, 1 or rows]."""
        if self.has_shared_target:
            return self.target
        return np.tile(self.target.take(trial_indices, axis=1), cycle_count)


@jit_cached
def decode_rows(points: np.ndarray, gate_count: int, uses_angles: bool) -> np.ndarray:
    """Apply `SearchObjective.decode_points` to [dimensions, rows]. Other kernels can call it."""
    if len(points) == gate_count and not uses_angles:
        return points
    values = np.empty_like(points)
    for dimension in range(len(points)):
        if dimension < gate_count and uses_angles:
            for row in range(points.shape[1]):
                values[dimension, row] = min(sincospi(0.5 * points[dimension, row])[0] ** 2, 1.0)
        else:
            for row in range(points.shape[1]):
                values[dimension, row] = points[dimension, row] * (1.0 if dimension < gate_count else 2 * math.pi)
    return values
