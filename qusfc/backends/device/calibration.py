"""A device's calibration data for each qubit, and the selection of qubits by it."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from qiskit.transpiler import Target

from qusfc.errors import InputError
from qusfc.noise.description import Noise

DEFAULT_REP_DELAY = 250e-6
# Mitigation removes a qubit's readout bias but not its variance, and nothing removes the error of its gates.
_MAX_USABLE_READOUT_SUM = 0.12
_MAX_USABLE_GATE_ERROR = 0.002
# A qubit at either of these errors has failed.
_FAILED_READOUT_SUM = 0.6
_FAILED_GATE_ERROR = 0.1
# An instruction with at least this error carries no information. IBM reports 1 for a failed calibration.
_FAILED_INSTRUCTION_ERROR = 0.5
REQUIRED_INSTRUCTIONS = ("rz", "sx", "x", "measure")


class InstructionCalibration(NamedTuple):
    """The reported error and duration, in seconds, of one instruction."""

    error: float
    duration: float


def get_instruction_properties(target: Target | None, name: str, qubits: tuple[int, ...]) -> InstructionCalibration:
    """Return what `target` reports for the instruction `name` on `qubits`. An unreported value is 0."""
    properties = target[name].get(qubits) if target is not None and name in target else None
    if properties is None:
        return InstructionCalibration(error=0, duration=0)
    return InstructionCalibration(error=properties.error or 0, duration=properties.duration or 0)


def is_operational(target: Target, name: str, qubits: tuple[int, ...]) -> bool:
    """Return whether `target` has the instruction `name` on `qubits`, with an error that shows it to work."""
    if not target.instruction_supported(name, qubits):
        return False
    return get_instruction_properties(target, name, qubits).error < _FAILED_INSTRUCTION_ERROR


@dataclass(frozen=True, eq=False)
class Calibration:
    """A snapshot of a device. The last axis of each array is the physical qubit.

    Attributes:
        readout: The readout errors of the states 0 and 1: [2, qubits]. They become stale, so they serve qubit
            selection and emulation, and mitigation never uses them.
        gate_error, gate_time: Of the `sx` pulse, two of which make a ``u`` gate. The error is 1 if the qubit,
            one of its one-qubit gates or its measurement is non-operational.
        rep_delay: The seconds between shots.
        supports_mid_circuit_measurement: Whether a qubit can be used again after it is measured.
        couplers: The two-qubit gate error of each coupled pair, whose lower qubit is first. It is 1 if no gate of
            theirs is operational. None stands for a simulator that couples all qubits.
        packs_circuits: False in a run that version 0.1.0 began, which ran one whole circuit at a time.
    """

    readout: np.ndarray
    gate_error: np.ndarray
    t1: np.ndarray
    t2: np.ndarray
    gate_time: np.ndarray
    rep_delay: float
    supports_mid_circuit_measurement: bool = True
    couplers: dict[tuple[int, int], float] | None = None
    packs_circuits: bool = True

    @cached_property
    def working_couplers(self) -> dict[tuple[int, int], float]:
        """The `couplers` that are operational, and join two qubits that have not failed."""
        failed_qubits = self.find_failed_qubits()
        return {
            pair: error
            for pair, error in (self.couplers or {}).items()
            if error < _FAILED_INSTRUCTION_ERROR and failed_qubits.isdisjoint(pair)
        }

    def to_json(self) -> str:
        """Serialize to the journal's record. The keys are a stored format, independent of the attribute names."""
        record = {
            "readout": self.readout.tolist(),
            "gate_error": self.gate_error.tolist(),
            "t1": self.t1.tolist(),
            "t2": self.t2.tolist(),
            "gate_time": self.gate_time.tolist(),
            "rep_delay": self.rep_delay,
            "measures_midway": self.supports_mid_circuit_measurement,
        }
        if self.packs_circuits:
            couplers = self.couplers
            record["couplers"] = None if couplers is None else [[*pair, error] for pair, error in couplers.items()]
        return json.dumps(record)

    @classmethod
    def from_json(cls, text: str) -> Calibration:
        """Parse a record of `to_json`. Read each optional key with its default, so that older records stay readable."""
        record = json.loads(text)
        couplers = record.get("couplers")
        return cls(
            readout=np.array(record["readout"]),
            gate_error=np.array(record["gate_error"]),
            t1=np.array(record["t1"]),
            t2=np.array(record["t2"]),
            gate_time=np.array(record["gate_time"]),
            rep_delay=record["rep_delay"],
            supports_mid_circuit_measurement=record.get("measures_midway", True),
            couplers=None if couplers is None else {(first, second): error for first, second, error in couplers},
            packs_circuits="couplers" in record,
        )

    def find_failed_qubits(self) -> set[int]:
        """Return the qubits that are non-operational, or whose errors are too large to give a result."""
        is_working = (self.readout.sum(axis=0) < _FAILED_READOUT_SUM) & (self.gate_error < _FAILED_GATE_ERROR)
        return set(np.flatnonzero(~is_working).tolist())

    def compute_relative_errors(self) -> np.ndarray:
        """Return the larger of each qubit's readout and gate error, as a fraction of the limit for a usable qubit."""
        return np.maximum(self.readout.sum(axis=0) / _MAX_USABLE_READOUT_SUM, self.gate_error / _MAX_USABLE_GATE_ERROR)

    def rank_qubits(self) -> np.ndarray:
        """Return the qubits that have not failed, the best first. Raises `InputError` if there are none."""
        order = np.argsort(self.compute_relative_errors(), kind="stable")
        working_qubits = order[~np.isin(order, list(self.find_failed_qubits()))]
        if not working_qubits.size:
            raise InputError(f"the device's calibration data report all {order.size} of its qubits as failed")
        return working_qubits

    def select_usable_qubits(self) -> np.ndarray:
        """Return the qubits for slots, the best first: all within the error limits, or the best quarter if more."""
        ranked_qubits = self.rank_qubits()
        is_usable = (self.readout.sum(axis=0) <= _MAX_USABLE_READOUT_SUM) & (self.gate_error <= _MAX_USABLE_GATE_ERROR)
        return ranked_qubits[: max(is_usable.sum(), math.ceil(ranked_qubits.size / 4))]

    def rank_replacement_qubits(self, mitigation: bool) -> list[int]:
        """Return the qubits that can replace a failed one without adding bias, the best first.

        These are the usable qubits and, with `mitigation`, those that are unusable only for their readout error.
        """
        ranked_qubits = self.rank_qubits()
        is_eligible = np.isin(ranked_qubits, self.select_usable_qubits())
        if mitigation:
            is_eligible |= self.gate_error[ranked_qubits] <= _MAX_USABLE_GATE_ERROR
        return ranked_qubits[is_eligible].tolist()

    def compute_pulse_noise(self) -> np.ndarray:
        """Return each qubit's Bloch map for one pulse, [3, qubits]: the x-y contraction, z contraction and z offset.

        It is relaxation, with depolarising noise for the remainder of `gate_error`.
        """
        t2_decay = np.exp(-self.gate_time / self.t2)
        t1_decay = np.exp(-self.gate_time / self.t1)
        # A channel's average gate error is (1 − the mean of its three contractions) / 2.
        depolarising_factor = np.clip((1 - 2 * self.gate_error) / ((2 * t2_decay + t1_decay) / 3), 0, 1)
        return np.stack([depolarising_factor * t2_decay, depolarising_factor * t1_decay, 1 - t1_decay])

    def compute_mean_noise(self, qubits: np.ndarray, include_readout: bool) -> Noise:
        """Return the noise of one ``u`` gate, averaged over `qubits`."""
        contraction = np.average(self.compute_pulse_noise()[:2, qubits].mean(axis=1), weights=[2, 1])
        readout_0, readout_1 = self.readout[:, qubits].mean(axis=1) if include_readout else np.zeros(2)
        return Noise(depolarising=float(1 - contraction**2), readout_0=readout_0, readout_1=readout_1)
