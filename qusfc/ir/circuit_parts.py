"""Splits a measured circuit into the parts that no gate connects, whose outcomes are independent."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from qusfc.ir.lowered_circuit import LoweredCircuit, ParameterRef
from qusfc.ir.lowering import Gate


class CircuitPart(NamedTuple):
    """A circuit on some qubits of a whole circuit.

    Attributes:
        parameter_indices: The whole circuit's index of each of its parameters.
        bits: The whole circuit's outcome bit for each of its own.
    """

    circuit: LoweredCircuit
    parameter_indices: list[int]
    bits: list[int]


def find_connected_qubits(operands: Iterable[Sequence[int]], qubit_count: int) -> list[list[int]]:
    """Return the sets of qubits that gates connect, in ascending order. `operands` has the qubits of each gate."""
    components = DisjointSet(range(qubit_count))
    for qubits in operands:
        for qubit in qubits[1:]:
            components.merge(qubits[0], qubit)
    return sorted(map(sorted, components.subsets()))


def split_into_parts(circuit: LoweredCircuit) -> list[CircuitPart]:
    """Return a part for each set of connected qubits that has a measured one.

    Example:
        >>> gates = [Gate("ry", (1,), [ParameterRef(0)]), Gate("cx", (2, 0), []), Gate("rx", (0,), [ParameterRef(1)])]
        >>> parts = split_into_parts(LoweredCircuit(3, gates, measured=[1, 2]))
        >>> [(part.circuit.qubits, part.parameter_indices, part.bits) for part in parts]
        [(2, [1], [1]), (1, [0], [0])]
    """
    components = find_connected_qubits((gate.qubits for gate in circuit.gates), circuit.qubits)
    return [extract_part(circuit, qubits) for qubits in components if not set(qubits).isdisjoint(circuit.measured)]


def extract_part(circuit: LoweredCircuit, qubits: Sequence[int]) -> CircuitPart:
    """Return the part on `qubits`, which no gate may connect to the others."""
    local_indices = {qubit: index for index, qubit in enumerate(qubits)}
    parameter_indices: list[int] = []
    gates = []
    for name, gate_qubits, angles in circuit.gates:
        if gate_qubits[0] not in local_indices:
            continue
        local_angles = list(angles)
        for position, angle in enumerate(angles):
            if isinstance(angle, ParameterRef):
                local_angles[position] = ParameterRef(len(parameter_indices))
                parameter_indices.append(angle.parameter_index)
        gates.append(Gate(name, tuple(local_indices[qubit] for qubit in gate_qubits), local_angles))
    if circuit.parameters and not parameter_indices:
        # Aer runs a circuit without parameters only once, whatever the row count. This gate has no effect on |0⟩.
        gates.insert(0, Gate("rz", (0,), [ParameterRef(0)]))
        parameter_indices.append(0)
    bits = [bit for bit, qubit in enumerate(circuit.measured) if qubit in local_indices]
    measured = [local_indices[circuit.measured[bit]] for bit in bits]
    return CircuitPart(LoweredCircuit(len(qubits), gates, measured), parameter_indices, bits)


def multiply_marginals(parts: Sequence[CircuitPart], marginals: Iterable[np.ndarray], row_count: int) -> np.ndarray:
    """Return the whole circuit's outcome probabilities, [outcomes, rows], from those of each of its `parts`."""
    outcomes = np.arange(1 << sum(len(part.bits) for part in parts))
    probabilities = np.ones((outcomes.size, row_count))
    for part, marginal in zip(parts, marginals, strict=True):
        probabilities *= marginal[sum((outcomes >> bit & 1) << index for index, bit in enumerate(part.bits))]
    return probabilities
