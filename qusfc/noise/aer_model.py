"""A snapshot of a user's Aer `NoiseModel`, whose errors are looked up by Aer's rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
lazy from qiskit.quantum_info import PTM, SuperOp
lazy from qiskit.transpiler import PassManager
lazy from qiskit_aer.noise import NoiseModel, QuantumError
lazy from qiskit_aer.noise.errors.base_quantum_error import BaseQuantumError

from qusfc.errors import InputError

# A machine has a working qubit, and in the dynamic form a source qubit.
_MACHINE_QUBITS: list[tuple[int, ...] | None] = [None, (0,), (1,)]
# Stored matrices are rounded, so that a task's key does not depend on the last bits of a conversion.
_STORED_DECIMALS = 13
# Aer discards the terms of an error that are less probable than this, and does not normalise the rest.
_AER_PROBABILITY_THRESHOLD = 1e-10
_MAX_CACHED_MATRICES = 4096
_transfer_matrices_by_error_id: dict[str, np.ndarray] = {}

# A dataclass evaluates its annotations, which would import Qiskit. An alias is evaluated only on demand.
type GateError = BaseQuantumError | np.ndarray
type DelayPasses = PassManager


class ErrorKey(NamedTuple):
    """The name or label of the instruction that an error follows, and its qubits, or None for all qubits."""

    instruction: str
    qubits: tuple[int, ...] | None


@dataclass(frozen=True, eq=False)
class AerNoise:
    """The errors of a `NoiseModel` as they were when it was passed in.

    Attributes:
        basis_gates: The gates that a circuit keeps. Others are translated to these.
        gate_errors: Aer's errors, or their transfer matrices. A device's model has thousands, so each is converted
            only when a circuit needs it.
        readout_errors: Pr(reading | state) as [state, reading], by qubits, or None for all qubits.
        delay_passes: The passes that add relaxation to delays, in a model of a device.
    """

    basis_gates: frozenset[str]
    gate_errors: Mapping[ErrorKey, GateError]
    readout_errors: Mapping[tuple[int, ...] | None, np.ndarray]
    delay_passes: DelayPasses | None = None

    @classmethod
    def from_model(cls, model: NoiseModel) -> Self:
        """Take a snapshot of `model`."""
        # The only public view of the errors is `to_dict`, which takes seconds for a device and omits the delay passes.
        gate_errors = {ErrorKey(name, None): error for name, error in model._default_quantum_errors.items()}
        for name, errors_by_qubits in model._local_quantum_errors.items():
            gate_errors |= {ErrorKey(name, tuple(qubits)): error for qubits, error in errors_by_qubits.items()}
        readout_errors = {qubits: error.probabilities for qubits, error in model._local_readout_errors.items()}
        if model._default_readout_error is not None:
            readout_errors[None] = model._default_readout_error.probabilities
        return cls(frozenset(model.basis_gates), gate_errors, readout_errors, model._pass_manager())

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Invert `to_record`."""
        gate_errors = {
            ErrorKey(item["instruction"], _convert_qubits(item["qubits"])): np.array(item["transfer_matrix"])
            for item in record["gate_errors"]
        }
        readout_errors = {
            _convert_qubits(item["qubits"]): np.array(item["probabilities"]) for item in record["readout_errors"]
        }
        return cls(frozenset(record["basis_gates"]), gate_errors, readout_errors)

    def to_record(self) -> dict[str, Any]:
        """Return the errors as plain data in a canonical order. It is a stored format, and omits `delay_passes`."""
        gate_errors = [
            {
                "instruction": key.instruction,
                "qubits": list(key.qubits or ()),
                "transfer_matrix": _round_matrix(_get_transfer_matrix(self.gate_errors[key])),
            }
            for key in sorted(self.gate_errors, key=lambda key: (key.instruction, key.qubits or ()))
        ]
        readout_errors = [
            {"qubits": list(qubits or ()), "probabilities": _round_matrix(self.readout_errors[qubits])}
            for qubits in sorted(self.readout_errors, key=lambda qubits: qubits or ())
        ]
        return {"basis_gates": sorted(self.basis_gates), "gate_errors": gate_errors, "readout_errors": readout_errors}

    @cached_property
    def machine_part(self) -> Self:
        """The errors that can act on a machine, exactly as they are after storing and loading."""
        gate_errors = {key: error for key, error in self.gate_errors.items() if key.qubits in _MACHINE_QUBITS}
        readout_errors = {key: error for key, error in self.readout_errors.items() if key in _MACHINE_QUBITS}
        return self.from_record(type(self)(self.basis_gates, gate_errors, readout_errors).to_record())

    def find_gate_error(self, instruction: str, qubits: tuple[int, ...]) -> np.ndarray | None:
        """Return the transfer matrix of the error on an instruction. One on these `qubits` overrides one on all."""
        error = self.gate_errors.get(ErrorKey(instruction, qubits), self.gate_errors.get(ErrorKey(instruction, None)))
        if error is None:
            return None
        matrix = _get_transfer_matrix(error)
        if len(matrix) != 4 ** len(qubits):
            raise InputError(
                f"the noise model's error on {instruction!r} does not have the {len(qubits)} qubits of that instruction"
            )
        return matrix

    def find_readout_error(self, qubit: int) -> np.ndarray | None:
        """Return Pr(reading | state) of `qubit`, as [state, reading]."""
        for qubits in self.readout_errors:
            if qubits is not None and len(qubits) > 1 and qubit in qubits:
                raise InputError(
                    f"the noise model's readout error on qubits {list(qubits)} is correlated, and Aer would ignore it "
                    "because each qubit is measured alone: give each qubit its own ReadoutError"
                )
        return self.readout_errors.get((qubit,), self.readout_errors.get(None))

    def __bool__(self) -> bool:
        return bool(self.gate_errors or self.readout_errors or self.delay_passes)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, AerNoise) or self.gate_errors.keys() != other.gate_errors.keys():
            return False
        return self is other or self.to_record() == other.to_record()

    def __hash__(self) -> int:
        return hash((self.basis_gates, frozenset(self.gate_errors)))

    def __str__(self) -> str:
        names = sorted({key.instruction for key in self.gate_errors})
        if self.readout_errors:
            names.append("readout")
        return f"NoiseModel with errors on {', '.join(names) or 'delay'}"


def _get_transfer_matrix(error: GateError) -> np.ndarray:
    if isinstance(error, np.ndarray):
        return error
    # Each fit and prediction takes a new snapshot of the same model, and a conversion takes milliseconds.
    matrix = _transfer_matrices_by_error_id.get(error.id)
    if matrix is None:
        if len(_transfer_matrices_by_error_id) >= _MAX_CACHED_MATRICES:
            _transfer_matrices_by_error_id.clear()
        matrix = PTM(_compute_superoperator(error)).data.real
        _transfer_matrices_by_error_id[error.id] = matrix
    return matrix


def _compute_superoperator(error: BaseQuantumError) -> SuperOp:
    if not isinstance(error, QuantumError):
        return error.to_quantumchannel()
    terms = zip(error.circuits, error.probabilities, strict=True)
    return SuperOp(
        sum(probability * SuperOp(term).data for term, probability in terms if probability > _AER_PROBABILITY_THRESHOLD)
    )


def _round_matrix(matrix: np.ndarray) -> list[list[float]]:
    return (matrix.round(_STORED_DECIMALS) + 0.0).tolist()  # adding zero turns -0.0 into 0.0


def _convert_qubits(qubits: list[int]) -> tuple[int, ...] | None:
    return tuple(qubits) or None
