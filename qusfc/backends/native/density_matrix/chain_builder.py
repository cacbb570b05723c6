"""Collects each qubit's one-qubit gates and channels into chains, and lays the chains out for the kernels."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from qusfc.backends.native.density_matrix.chains import CONSTANT, Chains
from qusfc.ir.channels import CHANNEL_NAME
from qusfc.ir.lowered_circuit import ParameterRef
from qusfc.ir.lowering import Gate

_X, _Y, _Z = 1, 2, 3
_AXES = {"rx": _X, "ry": _Y, "rz": _Z, "p": _Z}


class _Rotation(NamedTuple):
    axis: int
    parameter_index: int


# A chain is empty, or starts with a constant matrix and has no two constant matrices in a row.
type Chain = list[np.ndarray | _Rotation]


def extend_chain(chain: Chain, gate: Gate) -> None:
    """Append a one-qubit gate or channel to `chain`, which must not be empty."""
    name, _, arguments = gate
    if name == CHANNEL_NAME:
        _append_constant(chain, arguments[0].transfer_matrix)
    elif name == "u":
        theta, phi, lam = arguments
        for axis, angle in ((_Z, lam), (_Y, theta), (_Z, phi)):
            _append_rotation(chain, axis, angle)
    else:
        _append_rotation(chain, _AXES[name], arguments[0])


def pack_chains(chains: Iterable[Chain], slots: Sequence[int]) -> Chains:
    """Return the arrays of `chains`. `slots` has the row of the kernels' `values` for each `ParameterRef`."""
    bounds = [0]
    factors: list[tuple[int, int]] = []
    constants: list[np.ndarray] = []
    for chain in chains:
        for factor in chain:
            if isinstance(factor, _Rotation):
                factors.append((factor.axis, slots[factor.parameter_index]))
            else:
                factors.append((CONSTANT, len(constants)))
                constants.append(factor)
        bounds.append(len(factors))
    return Chains(np.array(bounds, dtype=np.int64), np.array(factors, dtype=np.int64), np.array(constants))


def _append_rotation(chain: Chain, axis: int, angle: ParameterRef | float) -> None:
    if isinstance(angle, ParameterRef):
        chain.append(_Rotation(axis, angle.parameter_index))
    elif angle:
        _append_constant(chain, _build_rotation_matrix(axis, angle))


def _append_constant(chain: Chain, matrix: np.ndarray) -> None:
    if isinstance(chain[-1], _Rotation):
        chain.append(matrix)
    else:
        chain[-1] = matrix @ chain[-1]


def _build_rotation_matrix(axis: int, angle: float) -> np.ndarray:
    first = axis % 3 + 1
    second = first % 3 + 1
    matrix = np.eye(4)
    matrix[first, first] = matrix[second, second] = math.cos(angle)
    matrix[second, first] = math.sin(angle)
    matrix[first, second] = -math.sin(angle)
    return matrix
