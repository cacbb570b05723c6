"""Selects the interval of values for each parameter of a custom feature map."""

from collections.abc import Iterator

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterExpression
from scipy.spatial.distance import pdist, squareform

from qusfc.backends.native.statevector.evaluator import StatevectorEvaluator
from qusfc.errors import InputError
from qusfc.ir.expressions import Tape
from qusfc.ir.lowering import lower_circuit

# 0 suits plain rotations and arccos, 1 suits log and sqrt, 0.5 suits arcsin(sqrt(x)), and π suits Qiskit's Pauli maps.
_CANDIDATE_OFFSETS = (0.0, 1.0, 0.5, np.pi)
_SHRINK_FACTORS = 2 ** (-np.arange(13) / 2)
_MAX_ANGLE_SPAN = 1.8 * np.pi
# Two points on an axis must be at least this fraction as distant as any point between them is from the first.
# For RY over ±3π/4, the fraction is 0.5.
_MIN_DISTANCE_RATIO = 0.3
_AXIS_POINT_COUNT = 16
_RANDOM_CORNER_COUNT = 32
_DIFFERENCE_STEP = 2.0**-14
# Limit on amplitudes × gates × parameters. A larger circuit is checked by its gate angles alone.
_MAX_SIMULATION_COST = 1 << 24


def select_parameter_ranges(feature_map: QuantumCircuit, limit: float) -> tuple[float, np.ndarray]:
    """Return an offset and scales, [parameters], so that ``offset + scales * v`` suits the map for all |v| ≤ `limit`.

    In that box every gate angle is finite and spans less than 2π, and varying one parameter never leads back to an
    earlier state. The box is checked at sample points: along each axis, and at corners.

    Raises:
        InputError: No candidate interval satisfies these conditions.

    Example:
        >>> from qiskit.circuit.library import zz_feature_map
        >>> select_parameter_ranges(zz_feature_map(2), 0.75 * np.pi)
        (3.141592653589793, array([0.25, 0.25]))
    """
    probe = _FeatureMapProbe(feature_map)
    for offset, scales in probe.generate_candidates():
        if probe.is_valid_range(offset, scales * limit):
            return offset, scales
    raise InputError(
        "rescale=True found no interval in which the feature map's angles are finite and each parameter changes the "
        "state. Check that every parameter affects the state, or scale the columns yourself and use "
        "Encoding(feature_map, rescale=False)"
    )


class _FeatureMapProbe:
    """Evaluates a feature map's gate angles and states at sample points, [parameters, points]."""

    def __init__(self, feature_map: QuantumCircuit) -> None:
        parameters = list(feature_map.parameters)
        gates = [gate for gate in lower_circuit(feature_map) if gate.qubits]
        angles = [angle for gate in gates for angle in gate.angles if isinstance(angle, ParameterExpression)]
        self._parameter_count = len(parameters)
        self._tape = Tape(parameters)
        self._angle_slots = np.array([self._tape.record_expression(angle) for angle in angles], dtype=int)
        self._is_interaction = np.array([len(angle.parameters) > 1 for angle in angles], dtype=bool)
        self._evaluator = None
        if 2**feature_map.num_qubits * len(gates) * len(parameters) <= _MAX_SIMULATION_COST:
            self._evaluator = StatevectorEvaluator(feature_map, parameters)

    def generate_candidates(self) -> Iterator[tuple[float, np.ndarray]]:
        """Yield offsets and scales in order of preference.

        The offset at which multi-parameter angles vary least comes first, since products are centred there. Scales
        start where each parameter's fastest angle has slope 1, and then shrink.
        """
        steps = _DIFFERENCE_STEP * np.eye(self._parameter_count)
        slopes_by_offset = {}
        for offset in _CANDIDATE_OFFSETS:
            angles = self._evaluate_angles(offset + np.hstack([steps, -steps]))
            if angles is not None:
                upper_angles, lower_angles = np.hsplit(angles, 2)
                slopes = abs(upper_angles - lower_angles) / (2 * _DIFFERENCE_STEP)
                # Single precision removes the differencing error, so that a slope of 1 gives a scale of exactly 1.
                slopes_by_offset[offset] = slopes.astype(np.float32).astype(float)
        for offset in sorted(slopes_by_offset, key=lambda key: slopes_by_offset[key][self._is_interaction].sum()):
            slopes = slopes_by_offset[offset]
            # Without states, rotations that accumulate cannot be detected, so assume that they all do.
            rates = slopes.sum(axis=0) if self._evaluator is None else slopes.max(axis=0, initial=0)
            initial_scales = 1 / np.where(rates > 1e-7, rates, 1)
            for factor in _SHRINK_FACTORS:
                yield offset, factor * initial_scales

    def is_valid_range(self, offset: float, half_widths: np.ndarray) -> bool:
        """Return whether the box ``offset ± half_widths`` satisfies the conditions of `select_parameter_ranges`."""
        random_signs = np.random.default_rng(0).choice([-1, 1], (self._parameter_count, _RANDOM_CORNER_COUNT))
        signs = np.column_stack([random_signs, np.tile([-1, 0, 1], (self._parameter_count, 1))])
        angles = self._evaluate_angles(offset + half_widths[:, None] * signs)
        if angles is None or (np.ptp(angles, axis=1) > _MAX_ANGLE_SPAN).any():
            return False
        for index, half_width in enumerate(half_widths):
            points = np.full((self._parameter_count, _AXIS_POINT_COUNT), offset)
            points[index] += np.linspace(-half_width, half_width, _AXIS_POINT_COUNT)
            if not self._is_injective_along(points):
                return False
        return True

    def _is_injective_along(self, points: np.ndarray) -> bool:
        angles = self._evaluate_angles(points)
        if angles is None:
            return False
        if self._evaluator is None:
            distances = squareform(pdist(angles.T, "sqeuclidean"))
        else:
            distances = 1 - self._evaluator.compute_fidelities(points)
        distances = np.triu(distances)
        running_maxima = np.maximum.accumulate(distances, axis=1)
        return bool(distances.max() > 1e-9 and (distances >= _MIN_DISTANCE_RATIO * running_maxima - 1e-12).all())

    def _evaluate_angles(self, points: np.ndarray) -> np.ndarray | None:
        """Return the gate angles, [angles, points], or None if a point is outside an expression's domain."""
        try:
            return self._tape.evaluate(points)[self._angle_slots]
        except InputError:
            return None
