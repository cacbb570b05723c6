"""The layered form in which a branching program is trained, and its compilation to gates."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from qusfc.learning.branching.problem import BitGroups, Problem
from qusfc.learning.branching.program import UNCONDITIONED


class Layers(NamedTuple):
    """A program as `residuals` defines it. The first and the last layer are unconditioned, and no others are.

    An unconditioned gate between two layers adds nothing, because it can be commuted to the end.

    Attributes:
        groups: The index of each layer's group of bits, or `UNCONDITIONED`, [layers].
        rotations: Each layer's rotation vector, [layers, 3].
    """

    groups: np.ndarray
    rotations: np.ndarray

    @property
    def conditioned_count(self) -> int:
        return self.groups.size - 2

    def remove_layer(self, index: int) -> Layers:
        return Layers(np.delete(self.groups, index), np.delete(self.rotations, index, axis=0))


def count_gates(groups: np.ndarray, problem: Problem) -> int:
    """Return the number of conditioned gates that `compile_layers` gives for layers with these `groups`."""
    conditioned = groups[1:-1]
    merged_count = sum(left == right for left, right in pairwise(conditioned))
    return int(problem.group_sizes[conditioned].sum() - merged_count)


def untie_layers(layers: Layers, bit_groups: BitGroups) -> Layers:
    """Return the equivalent layers of one bit each, whose `groups` are the indices of the input bits.

    Consecutive layers of one group read its bits in opposite orders, so that they meet at the same bit.
    """
    controls = [UNCONDITIONED]
    layer_indices = [0]
    for layer_index in range(1, layers.groups.size - 1):
        bit_indices = bit_groups[layers.groups[layer_index]]
        if bit_indices[-1] == controls[-1]:
            bit_indices = bit_indices[::-1]
        controls += bit_indices
        layer_indices += [layer_index] * len(bit_indices)
    return Layers(np.array([*controls, UNCONDITIONED]), layers.rotations[[*layer_indices, -1]])


def compile_layers(layers: Layers, bit_groups: BitGroups) -> tuple[np.ndarray, np.ndarray]:
    """Return each gate's control, [gates], and its angles for Qiskit's `u`, [gates, 3].

    Consecutive gates with the same control are merged, and all unconditioned rotations are commuted into one last gate.
    """
    untied = untie_layers(layers, bit_groups)
    controls: list[int] = []
    gates: list[Rotation] = []
    frame = Rotation.from_rotvec(untied.rotations[0])
    for control, vector in zip(untied.groups[1:-1], untied.rotations[1:-1], strict=True):
        frame = Rotation.from_rotvec(-vector / 2) * frame
        gate = frame.inv() * Rotation.from_rotvec(vector) * frame
        if controls and controls[-1] == control:
            gates[-1] = gate * gates[-1]
        else:
            controls.append(control)
            gates.append(gate)
    controls.append(UNCONDITIONED)
    gates.append(Rotation.from_rotvec(untied.rotations[-1]) * frame)
    return np.array(controls), _convert_to_u_angles(Rotation.concatenate(gates))


def _convert_to_u_angles(rotations: Rotation) -> np.ndarray:
    """Return (θ, φ, λ), [gates, 3]. Unlike `Rotation.as_euler`, this does not warn at θ = 0 or π."""
    x, y, z, w = rotations.as_quat().T
    diagonal = w - 1j * z
    off_diagonal = y - 1j * x
    theta = 2 * np.arctan2(np.abs(off_diagonal), np.abs(diagonal))
    phi = np.angle(off_diagonal) - np.angle(diagonal)
    lam = -np.angle(off_diagonal) - np.angle(diagonal)
    return np.column_stack([theta, phi, lam])
