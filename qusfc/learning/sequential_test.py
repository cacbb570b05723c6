"""A sequential test on independent shots, for best agents that shot noise may have selected."""

from collections.abc import Sequence

import numpy as np

from qusfc.backends.contract import Estimate, Request
from qusfc.learning.fidelity import compute_fidelity, compute_fidelity_interval
from qusfc.learning.objective import SearchObjective
from qusfc.numerics.streams import fold_in

# Each stage accepts only if its one-sided 99% bound meets the tolerance.
_CRITICAL_VALUE = 2.326
_IDLE = -1


def is_fidelity_confirmed(
    frequencies: np.ndarray, target: np.ndarray, shots: int, variance: np.ndarray | None, threshold: float
) -> np.ndarray:
    """Return whether each row's lower bound on F reaches `threshold`. Shapes are as in `compute_fidelity_interval`."""
    lower_bound, _ = compute_fidelity_interval(frequencies, target, shots, _CRITICAL_VALUE, variance)
    return lower_bound >= threshold


class SequentialTest:
    """Tests at most one candidate of each trial at a time. Its requests join the search's batches, so add no jobs.

    Args:
        keys: A random key for each trial.
        stage_shots: The cumulative shots of each input after each stage.
        threshold: The fidelity to confirm.

    Attributes:
        agents: The index of each trial's current or last candidate, [trials].
        points: That candidate's coordinates, [dimensions, trials].
        generations: The generation that produced it, [trials].
        shots: The shots of each input that each trial's tests have used, [trials].
    """

    def __init__(
        self, objective: SearchObjective, keys: np.ndarray, stage_shots: Sequence[int], threshold: float
    ) -> None:
        self._objective = objective
        self._keys = keys
        self._threshold = threshold
        self._stage_shots = stage_shots
        self._added_shots: list[int] = np.diff(stage_shots, prepend=0).tolist()
        self._stages = np.full(keys.size, _IDLE)
        self._one_counts = np.zeros((objective.input_count, keys.size))
        self._count_variance = np.zeros((objective.input_count, keys.size))
        # The stage and the trial indices of each request that awaits its estimate.
        self._pending: list[tuple[int, np.ndarray]] = []
        self.agents = np.zeros(keys.size, dtype=np.int64)
        self.points = np.zeros((objective.dimension_count, keys.size))
        self.generations = np.zeros(keys.size, dtype=np.int64)
        self.shots = np.zeros(keys.size, dtype=np.int64)

    def is_idle(self, trial_indices: np.ndarray) -> np.ndarray:
        """Return whether each trial has no test in progress."""
        return self._stages[trial_indices] == _IDLE

    def start_tests(self, trial_indices: np.ndarray, agents: np.ndarray, points: np.ndarray, generation: int) -> None:
        """Start testing one candidate of each trial."""
        self._stages[trial_indices] = 0
        self._one_counts[:, trial_indices] = 0
        self._count_variance[:, trial_indices] = 0
        self.agents[trial_indices] = agents
        self.points[:, trial_indices] = points
        self.generations[trial_indices] = generation

    def ask(self, step: int) -> list[Request]:
        """Return the requests for the next stage of every test in progress."""
        self._pending = []
        requests = []
        for stage, shots in enumerate(self._added_shots):
            trial_indices = np.flatnonzero(self._stages == stage)
            if trial_indices.size:
                self._pending.append((stage, trial_indices))
                keys = fold_in(self._keys[trial_indices], step)
                points = self.points[:, trial_indices]
                requests.append(self._objective.create_request(points, trial_indices, shots, keys))
        return requests

    def tell(self, estimates: Sequence[Estimate]) -> tuple[np.ndarray, np.ndarray]:
        """Complete the stages that `ask` requested.

        Returns:
            accepted: Whether each trial's candidate was accepted in this step, [trials].
            rejected_fidelity: The measured fidelity of a candidate that was rejected in this step, or NaN: [trials].
        """
        accepted = np.zeros(self._stages.size, dtype=bool)
        rejected_fidelity = np.full(self._stages.size, np.nan)
        for (stage, trial_indices), estimate in zip(self._pending, estimates, strict=True):
            total_shots = self._stage_shots[stage]
            frequencies, variance = self._accumulate_estimate(stage, trial_indices, estimate)
            target = self._objective.get_targets(trial_indices)
            fidelity = compute_fidelity(frequencies, target)
            is_accepted = is_fidelity_confirmed(frequencies, target, total_shots, variance, self._threshold)
            # Early rejection causes no false accept, and the search soon produces a better candidate.
            is_last_stage = total_shots == self._stage_shots[-1]
            is_rejected = ~is_accepted & ((fidelity < self._threshold) | is_last_stage)
            accepted[trial_indices] = is_accepted
            rejected_fidelity[trial_indices[is_rejected]] = np.minimum(fidelity[is_rejected], self._threshold - 1e-12)
            self._stages[trial_indices] = np.where(is_accepted | is_rejected, _IDLE, stage + 1)
        return accepted, rejected_fidelity

    def _accumulate_estimate(
        self, stage: int, trial_indices: np.ndarray, estimate: Estimate
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Add one stage's shots, and return the frequencies over all stages with the variance from mitigation."""
        added_shots = self._added_shots[stage]
        total_shots = self._stage_shots[stage]
        self.shots[trial_indices] += added_shots
        self._one_counts[:, trial_indices] += estimate.probabilities * added_shots
        frequencies = np.ascontiguousarray(np.clip(self._one_counts[:, trial_indices] / total_shots, 0, 1))
        if estimate.variance is None:
            return frequencies, None
        self._count_variance[:, trial_indices] += estimate.variance * added_shots**2
        return frequencies, self._count_variance[:, trial_indices] / total_shots**2
