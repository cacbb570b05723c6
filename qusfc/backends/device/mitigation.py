"""Readout mitigation for each qubit, from calibration circuits that run in the same job as the data."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from qusfc.backends.device.jobs import Counts
from qusfc.backends.device.one_qubit_pubs import CircuitStructure, OneQubitPub
from qusfc.noise.readout import apply_per_qubit_matrices, build_confusion_matrices

# The lower bound on a qubit's contrast: the difference between its two states' probabilities of reading 1.
MIN_CONTRAST = 0.05
# A slot below this contrast is rerun on other qubits. A working qubit has over 0.4, and 256 shots resolve 0.04.
_MIN_SLOT_CONTRAST = 0.2
MIN_CALIBRATION_SHOTS = 256


def build_calibration_pubs(qubits: np.ndarray, job_shots: int, target_shots: int) -> list[OneQubitPub]:
    """Build two PUBs that prepare and measure 0 and 1 on each qubit, `target_shots` times if a job has the capacity."""

    def build_pub(form: str, binding_count: int) -> OneQubitPub:
        shape = (binding_count, len(qubits))
        return OneQubitPub(
            np.zeros((*shape, 1, 3)), np.full(shape, job_shots), CircuitStructure(form, 1), qubits[:, None]
        )

    max_bindings = build_pub("one", 1).compute_max_calibration_bindings(job_shots)
    target_bindings = -(-max(target_shots, MIN_CALIBRATION_SHOTS) // job_shots)
    return [build_pub(form, min(target_bindings, max_bindings)) for form in ("zero", "one")]


def estimate_readout_errors(zero_counts: Counts, one_counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Return each qubit's measured readout errors for the states 0 and 1, and their variances: both [2, qubits]."""
    shots = np.stack([zero_counts["shots"].sum(axis=0), one_counts["shots"].sum(axis=0)])
    error_counts = np.stack([zero_counts["ones"].sum(axis=0), shots[1] - one_counts["ones"].sum(axis=0)])
    shots = np.maximum(shots, 1)  # a dropped slot has none
    # Half a count keeps the variance above zero for a qubit with no observed error.
    smoothed_errors = (error_counts + 0.5) / (shots + 1)
    return error_counts / shots, smoothed_errors * (1 - smoothed_errors) / shots


def find_unreadable_qubits(calibration_counts: Sequence[Counts]) -> np.ndarray:
    """Return the qubits that failed a job's readout calibration. Without mitigation there are none."""
    if not calibration_counts:
        return np.empty(0, dtype=np.int64)
    readout_errors, _ = estimate_readout_errors(*calibration_counts)
    return calibration_counts[0]["qubits"][1 - readout_errors.sum(axis=0) < _MIN_SLOT_CONTRAST]


def drop_failed_slots(counts: Counts, unreadable_qubits: np.ndarray) -> Counts:
    """Return a PUB's `counts` with the slots dropped that measure one of `unreadable_qubits`.

    A journal record with no ``"dropped"`` mask is returned whole: the digests of its run's later jobs depend on that.
    """
    slot_count = len(counts["qubits"])
    if "dropped" not in counts:
        return counts | {"dropped": np.zeros(slot_count, dtype=bool)}
    is_unreadable = np.isin(counts["qubits"], unreadable_qubits).reshape(slot_count, -1).any(axis=1)
    if not is_unreadable.any():
        return counts
    remaining_counts = counts | {"dropped": counts["dropped"] | is_unreadable}
    for name in counts.keys() & {"ones", "shots", "counts"}:
        remaining_counts[name] = counts[name].copy()
        remaining_counts[name][:, is_unreadable] = 0
    return remaining_counts


def invert_readout_errors(
    counts: np.ndarray, qubits: np.ndarray, zero_counts: Counts, one_counts: Counts
) -> np.ndarray:
    """Return unbiased `counts` of outcomes, [outcomes, rows], whose bits were read from the physical `qubits`.

    `zero_counts` and `one_counts` are the readout calibration of the same job. An entry can be slightly negative.
    """
    readout_errors, _ = estimate_readout_errors(zero_counts, one_counts)
    columns = (zero_counts["qubits"] == qubits[:, None]).argmax(axis=1)
    return apply_per_qubit_matrices(np.linalg.inv(build_confusion_matrices(*readout_errors[:, columns])), counts)


class CountAccumulator:
    """Combines cells from any jobs and qubits into mitigated estimates.

    A qubit that is 1 with probability p reads 1 with probability e₀ + (1 − e₀ − e₁) p. Summing that over an
    estimate's shots, each with the e₀ and e₁ of its own qubit in its own job, and solving for p gives the estimate.
    """

    def __init__(self, estimate_count: int) -> None:
        self._shots = np.zeros(estimate_count)
        self._one_counts = np.zeros(estimate_count)
        # The sums of e₀ and e₁ over each estimate's shots, and the variances of those sums.
        self._error_sums = np.zeros((2, estimate_count))
        self._error_sum_variances = np.zeros((2, estimate_count))

    def add_job(self, results: Sequence[tuple[Counts, np.ndarray]], calibration_counts: Sequence[Counts]) -> None:
        """Add one job's counts.

        Args:
            results: For each data PUB, its counts and the estimate index of each cell.
            calibration_counts: The counts of the PUBs of `build_calibration_pubs`, or none without mitigation.
        """
        estimate_count = self._shots.size
        estimate_indices = np.concatenate([indices.ravel() for _, indices in results])
        shots = np.concatenate([counts["shots"].ravel() for counts, _ in results])
        one_counts = np.concatenate([counts["ones"].ravel() for counts, _ in results])
        self._shots += np.bincount(estimate_indices, shots, estimate_count)
        self._one_counts += np.bincount(estimate_indices, one_counts, estimate_count)
        if not calibration_counts:
            return
        qubits = np.concatenate([np.tile(counts["qubits"], len(indices)) for counts, indices in results])
        calibrated_qubits = calibration_counts[0]["qubits"]
        shape = (estimate_count, calibrated_qubits.max() + 1)
        shots_by_qubit = csr_array((shots.astype(float), (estimate_indices, qubits)), shape)[:, calibrated_qubits]
        readout_errors, variances = estimate_readout_errors(*calibration_counts)
        self._error_sums += (shots_by_qubit @ readout_errors.T).T
        self._error_sum_variances += (shots_by_qubit.power(2) @ variances.T).T

    def compute_estimates(
        self, nominal_shots: np.ndarray, correlated_counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each estimate's Pr(1), and its variance in excess of that of `nominal_shots` ideal shots.

        `correlated_counts` is the number of estimates that enter one fidelity with each. They share their
        calibration, so its variance is counted as if their errors were fully correlated.
        """
        shots = np.maximum(self._shots, 1)
        offset = self._error_sums[0] / shots
        contrast = np.maximum(1 - offset - self._error_sums[1] / shots, MIN_CONTRAST)
        probabilities = np.clip((self._one_counts / shots - offset) / contrast, 0, 1)
        read_probabilities = np.minimum(offset + contrast * probabilities, 1)
        shot_variances = read_probabilities * (1 - read_probabilities) / shots
        zero_variances, one_variances = self._error_sum_variances
        calibration_variances = (1 - probabilities) ** 2 * zero_variances + probabilities**2 * one_variances
        calibration_variances /= shots**2
        variances = (shot_variances + correlated_counts * calibration_variances) / contrast**2
        # An estimate whose shots were all discarded has no information.
        is_empty = self._shots == 0
        probabilities[is_empty] = 0.5
        variances[is_empty] = 0.5
        return probabilities, np.maximum(variances - probabilities * (1 - probabilities) / nominal_shots, 0)
