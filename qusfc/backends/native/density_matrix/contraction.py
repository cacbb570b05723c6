"""Reorders a circuit so that qubits leave the state early, and others reuse their digits.

If every term of the observables has the same factor on a qubit, that factor can be applied right after the qubit's last
gate. In a shallow circuit of neighbouring gates only a few qubits are then held at a time, whatever its width.
"""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from qusfc.backends.native.density_matrix.schedule import CONTRACTION_NAME
from qusfc.ir.lowering import Gate

# A state has at least two digits, so contracting its last two qubits gains nothing.
_MIN_KEPT_QUBITS = 2


class ContractedCircuit(NamedTuple):
    """Gates that act on digits, the number of digits, and the digit in which each uncontracted qubit ends."""

    gates: list[Gate]
    digit_count: int
    digits: dict[int, int]


def contract_qubits(
    gates: Sequence[Gate], qubits: Sequence[int], factors: Mapping[int, np.ndarray]
) -> ContractedCircuit:
    """Return an equivalent circuit, in which some of the qubits in `factors` are contracted.

    Args:
        qubits: Every qubit that has a gate or is observed.
        factors: For each qubit that may be contracted, the coefficients of I, X, Y and Z in its factor.
    """
    ordered_gates = []
    remaining_gates = list(gates)
    remaining_qubits = list(qubits)
    cones = _compute_light_cones(gates, qubits)
    started_qubits: set[int] = set()
    while len(remaining_qubits) > _MIN_KEPT_QUBITS and not factors.keys().isdisjoint(remaining_qubits):
        candidates = [qubit for qubit in remaining_qubits if qubit in factors]
        qubit = min(candidates, key=lambda candidate: _rank_cone(cones[candidate], started_qubits))
        cone_gates, remaining_gates = _split_light_cone(remaining_gates, qubit)
        ordered_gates += [*cone_gates, Gate(CONTRACTION_NAME, (qubit,), [factors[qubit]])]
        started_qubits |= cones[qubit].qubits
        remaining_qubits.remove(qubit)
    # The idle gates make each remaining qubit hold its digit to the end.
    ordered_gates += [*remaining_gates, *(Gate("rz", (qubit,), [0.0]) for qubit in remaining_qubits)]

    lifetimes = _compute_lifetimes(ordered_gates, remaining_qubits)
    digits = _assign_digits(lifetimes)
    relabelled_gates = [
        gate._replace(qubits=tuple(digits[qubit] for qubit in gate.qubits))
        for gate in _delay_initial_gates(ordered_gates, lifetimes)
    ]
    final_digits = {qubit: digits[qubit] for qubit in remaining_qubits}
    return ContractedCircuit(relabelled_gates, max(digits.values(), default=0) + 1, final_digits)


class _LightCone(NamedTuple):
    """The qubits that can affect one qubit, and the index of its last two-qubit gate."""

    qubits: frozenset[int]
    last_index: int


def _compute_light_cones(gates: Sequence[Gate], qubits: Sequence[int]) -> dict[int, _LightCone]:
    cones = {qubit: _LightCone(frozenset([qubit]), -1) for qubit in qubits}
    for index, gate in enumerate(gates):
        if len(gate.qubits) > 1:
            cone = _LightCone(frozenset().union(*(cones[qubit].qubits for qubit in gate.qubits)), index)
            cones |= dict.fromkeys(gate.qubits, cone)
    return cones


def _rank_cone(cone: _LightCone, started_qubits: set[int]) -> tuple[int, int]:
    return len(cone.qubits - started_qubits), cone.last_index


def _split_light_cone(gates: Sequence[Gate], qubit: int) -> tuple[list[Gate], list[Gate]]:
    """Return the gates that can affect `qubit`, and the others, each in their order."""
    causal_qubits = {qubit}
    cone_gates = []
    other_gates = []
    for gate in reversed(gates):
        if causal_qubits.isdisjoint(gate.qubits):
            other_gates.append(gate)
        else:
            causal_qubits.update(gate.qubits)
            cone_gates.append(gate)
    return cone_gates[::-1], other_gates[::-1]


def _is_pass(gate: Gate) -> bool:
    return len(gate.qubits) > 1 or gate.name == CONTRACTION_NAME


def _compute_lifetimes(gates: Sequence[Gate], kept_qubits: Sequence[int]) -> dict[int, tuple[int, int]]:
    """Return the indices of each qubit's first and last pass. A kept qubit lasts until ``len(gates)``."""
    starts: dict[int, int] = {}
    stops = {}
    for index, gate in enumerate(gates):
        for qubit in gate.qubits if _is_pass(gate) else ():
            starts.setdefault(qubit, index)
            stops[qubit] = index
    stops |= dict.fromkeys(kept_qubits, len(gates))
    return {qubit: (starts.get(qubit, len(gates)), stop) for qubit, stop in stops.items()}


def _assign_digits(lifetimes: Mapping[int, tuple[int, int]]) -> dict[int, int]:
    """Give each qubit, in the order of their starts, the lowest digit that is free."""
    digits: dict[int, int] = {}
    for qubit in sorted(lifetimes, key=lambda qubit: (lifetimes[qubit][0], -lifetimes[qubit][1])):
        used_digits = {digit for other, digit in digits.items() if lifetimes[other][1] >= lifetimes[qubit][0]}
        digits[qubit] = next(digit for digit in count() if digit not in used_digits)
    return digits


def _delay_initial_gates(gates: Sequence[Gate], lifetimes: Mapping[int, tuple[int, int]]) -> list[Gate]:
    """Move each qubit's first one-qubit gates up to its first pass, since its digit may be in use until then."""

    def get_position(index: int) -> tuple[int, int]:
        return max(index, *(lifetimes[qubit][0] for qubit in gates[index].qubits)), index

    return [gates[index] for index in sorted(range(len(gates)), key=get_position)]
