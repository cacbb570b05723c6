"""Quantum channels on one or two qubits, as instructions of a circuit."""

import hashlib

import numpy as np
from qiskit.circuit import Instruction
from qiskit.quantum_info import PTM, SuperOp

CHANNEL_NAME = "channel"


class Channel(Instruction):
    """A trace-preserving channel. Lowering keeps it, as the only argument of a gate named `CHANNEL_NAME`.

    Attributes:
        transfer_matrix: Its Pauli transfer matrix in Qiskit's order, [4^qubits, 4^qubits]. Entry (i, j) is the
            coefficient of the input's Pauli expectation j in the output's expectation i.
    """

    def __init__(self, transfer_matrix: np.ndarray) -> None:
        super().__init__(CHANNEL_NAME, len(transfer_matrix).bit_length() // 2, 0, [])
        self.transfer_matrix = transfer_matrix

    def to_aer_instruction(self) -> Instruction:
        """Return the channel as Aer's superoperator instruction. Kraus operators would lose errors below 1e-8."""
        return Instruction("superop", self.num_qubits, 0, [SuperOp(PTM(self.transfer_matrix)).data])

    def __str__(self) -> str:
        """The text that identifies the channel in a circuit's digest. Rounding hides the last bits."""
        rounded = self.transfer_matrix.round(10) + 0.0
        return f"channel {hashlib.sha256(rounded.tobytes()).hexdigest()}"
