"""General circuits on a device, as the unentangled parts that it packs."""

from collections.abc import Sequence
from math import pi

import numpy as np

from qusfc.backends.contract import CircuitProgram
from qusfc.backends.device.routed_pubs import RoutedStructure
from qusfc.errors import InputError
from qusfc.ir.circuit_parts import CircuitPart
from qusfc.ir.lowered_circuit import LoweredCircuit, ParameterRef

# An angle, as the terms of a sum.
type _AngleTerms = list[float | ParameterRef]


class RotationSequence:
    """A one-qubit circuit as `gate_count` ``u`` gates, which need no transpiler."""

    def __init__(self, circuit: LoweredCircuit) -> None:
        self._angle_terms = _convert_to_u_angles(circuit)
        self.gate_count = len(self._angle_terms) // 3

    def compute_angles(self, values: np.ndarray) -> np.ndarray:
        """Return the values of the equivalent `Rotations`: [3 × gates, rows]."""
        angles = np.zeros((len(self._angle_terms), values.shape[1]))
        for index, terms in enumerate(self._angle_terms):
            for term in terms:
                angles[index] += values[term.parameter_index] if isinstance(term, ParameterRef) else term
        return angles


type CompiledPart = RotationSequence | RoutedStructure


class DeviceCircuitProgram(CircuitProgram):
    """A circuit whose `parts` run independently, each as its entry of `compiled_parts`.

    Args:
        shot_seconds: The QPU time of one shot of all the parts, when they are packed.
        is_emulated_exactly: Whether an emulation simulates each gate's error, which can take longer than that.
    """

    is_exact = False

    def __init__(
        self,
        circuit: LoweredCircuit,
        parts: Sequence[CircuitPart],
        compiled_parts: Sequence[CompiledPart],
        shot_seconds: float,
        *,
        is_emulated_exactly: bool,
    ) -> None:
        super().__init__(circuit.parameters, len(circuit.measured))
        self.circuit = circuit
        self.parts = parts
        self.compiled_parts = compiled_parts
        self.row_size += sum(3 * part.gate_count for part in compiled_parts if isinstance(part, RotationSequence))
        self._shot_seconds = shot_seconds
        self._is_emulated_exactly = is_emulated_exactly

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        raise InputError("a device gives no exact probabilities: shots must be an integer, not None")

    def estimate_row_seconds(self, shots: int) -> float:
        emulation_seconds = sum(
            part.get_placement(part.best_slot).error_model.estimate_row_seconds(shots)
            for part in self.compiled_parts
            if self._is_emulated_exactly and isinstance(part, RoutedStructure)
        )
        return max(shots * self._shot_seconds, emulation_seconds)


def _convert_to_u_angles(circuit: LoweredCircuit) -> list[_AngleTerms]:
    """Return θ, φ and λ of each ``u`` gate of a sequence that is equivalent to `circuit`. It has at least one gate."""
    angle_terms: list[_AngleTerms] = []
    # A rotation about z is free, so it is added to the next gate's λ. One at the end changes no outcome.
    z_angles: _AngleTerms = []
    for name, _, angles in circuit.gates:
        if name in ("rz", "p"):
            z_angles += angles
            continue
        theta, phi, lam = {"rx": [*angles, -pi / 2, pi / 2], "ry": [*angles, 0.0, 0.0], "u": angles}[name]
        angle_terms += [[theta], [phi], [lam, *z_angles]]
        z_angles = []
    return angle_terms or [[0.0]] * 3
