"""Continues a run that version 0.1.0 journalled, whose jobs each hold one whole circuit of several qubits.

The jobs keep the digests of that version, so none is paid for again. Their layout is no part of a digest.
"""

from dataclasses import dataclass

import numpy as np
from qiskit.primitives import DataBin

from qusfc.backends.device.jobs import Counts, ExecuteJob, Job, partition_bindings
from qusfc.backends.device.mitigation import build_calibration_pubs, find_unreadable_qubits, invert_readout_errors
from qusfc.backends.device.one_qubit_pubs import OneQubitPub
from qusfc.backends.device.packed_jobs import CALIBRATION_SHOT_FACTOR
from qusfc.backends.device.routed_batch import RoutedRequest
from qusfc.backends.device.routed_pubs import RoutedPub
from qusfc.errors import BackendError


class _UnpackedPub(RoutedPub):
    def describe(self) -> str:
        return self.structure.describe()

    def extract_counts(self, data: DataBin) -> Counts:
        (register,) = data.values()
        return {"angles": self.values[:, 0], "counts": self._count_outcomes(register.array, self.used_shots[:, 0])}


@dataclass(frozen=True, eq=False)
class _UnpackedCalibrationPub(OneQubitPub):
    circuit_digest: str

    def describe(self) -> str:
        return f"{self.structure.describe()} for {self.circuit_digest}"


def run_unpacked_request(request: RoutedRequest, mitigation: bool, execute: ExecuteJob, seed: int) -> np.ndarray:
    """Return the frequency of each outcome, [outcomes, rows], from the device's best slot."""
    structure, values, shots = request
    slot = np.array(structure.best_slot)
    pub = _UnpackedPub(values.T[:, None], np.full((values.shape[1], 1), shots), structure, slot[None])
    calibration_pubs = [
        _UnpackedCalibrationPub(item.values, item.used_shots, item.structure, item.qubits, structure.describe())
        for item in build_calibration_pubs(
            slot[structure.routed.measured_indices], shots, CALIBRATION_SHOT_FACTOR * shots
        )
        if mitigation
    ]
    frequencies = []
    for job_index, [(_, bindings)] in enumerate(partition_bindings([pub], shots, calibration_pubs)):
        job = Job([pub.select_bindings(bindings), *calibration_pubs], shots, seed + job_index)
        data, *calibration_counts = execute(job)
        unreadable_qubits = find_unreadable_qubits(calibration_counts)
        if unreadable_qubits.size:
            raise BackendError(f"readout calibration failed on qubit {unreadable_qubits[0]}: use another seed or store")
        counts = data["counts"].reshape(len(data["counts"]), -1)  # an emulation's have an axis of slots
        job_frequencies = counts.T / counts.sum(axis=1)
        if mitigation:
            measured_qubits = calibration_counts[0]["qubits"]
            job_frequencies = invert_readout_errors(job_frequencies, measured_qubits, *calibration_counts)
        frequencies.append(job_frequencies)
    return np.hstack(frequencies)
