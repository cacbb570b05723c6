"""Selects the gates that can affect a measurement, and orders their qubits."""

from collections.abc import Iterable, Sequence

from qusfc.ir.channels import CHANNEL_NAME
from qusfc.ir.lowering import Gate

_TRACE_TOLERANCE = 1e-12


def select_causal_gates(gates: Sequence[Gate], observed_qubits: Iterable[int]) -> list[Gate]:
    """Return the gates that can affect `observed_qubits`. The others preserve the trace, so they cancel."""
    causal_qubits = set(observed_qubits)
    selected = []
    for gate in reversed(gates):
        # A channel from which Aer has discarded improbable terms loses a little of the trace.
        loses_trace = gate.name == CHANNEL_NAME and gate.angles[0].transfer_matrix[0, 0] < 1 - _TRACE_TOLERANCE
        if loses_trace or not causal_qubits.isdisjoint(gate.qubits):
            causal_qubits.update(gate.qubits)
            selected.append(gate)
    return selected[::-1]


def order_qubits(gates: Sequence[Gate], observed_qubits: Iterable[int]) -> list[int]:
    """Return the qubits in the order in which passes reach them, so that the early passes work on contiguous memory."""
    entangled = (qubit for gate in gates if len(gate.qubits) == 2 for qubit in gate.qubits)
    return list(dict.fromkeys([*entangled, *observed_qubits, *(gate.qubits[0] for gate in gates)]))
