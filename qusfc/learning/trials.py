"""Runs a range of trials: learns each machine, then measures its fidelity on independent shots."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from qusfc.backends.contract import Backend, Request
from qusfc.learning.coroutines import RequestCoroutine
from qusfc.learning.fidelity import compute_fidelity, compute_fidelity_interval
from qusfc.learning.loop import SearchOutcome
from qusfc.learning.sequential_test import is_fidelity_confirmed
from qusfc.learning.statistics import Tally, compute_critical_value
from qusfc.learning.strategies import run_strategy
from qusfc.learning.task import Task
from qusfc.numerics.streams import create_keys, split_keys

FIDELITY_CONFIDENCE = 0.95


@dataclass(frozen=True, eq=False)
class Trials:
    """Arrays whose first axis is the trial. `Result` documents each field."""

    converged: np.ndarray
    generations: np.ndarray
    preferences: np.ndarray
    phases: np.ndarray
    fidelity: np.ndarray
    fidelity_interval: np.ndarray
    true_fidelity: np.ndarray
    evaluations: np.ndarray
    shots: np.ndarray
    steps: np.ndarray
    history: np.ndarray | None = None
    fitness_history: np.ndarray | None = None
    qpu_seconds: np.ndarray | None = None

    def count(self, threshold: float) -> Tally:
        """Return the tally of these trials. A converged one whose exact F is below `threshold` is a false accept."""
        false_accepts = None
        if not np.isnan(self.true_fidelity).any():
            false_accepts = int((self.converged & (self.true_fidelity < threshold)).sum())
        return Tally(
            trials=self.converged.size,
            histogram=tuple(np.bincount(self.generations[self.converged]).tolist()),
            false_accepts=false_accepts,
            evaluations=int(self.evaluations.sum(dtype=float)),
            total_shots=int(self.shots.sum(dtype=float)),
            jobs=int(self.steps.max()),
            qpu_seconds=None if self.qpu_seconds is None else float(self.qpu_seconds.sum()),
        )


def concatenate_trials(chunks: Iterable[tuple[int, Trials]], trial_count: int) -> dict[str, Any]:
    """Return the fields of all the trials, given each chunk with its first trial index, in any order.

    It keeps no reference to a chunk, so the peak memory is that of the result.
    """
    arrays: dict[str, Any] = dict.fromkeys(field.name for field in fields(Trials))
    for start, chunk in chunks:
        for name in arrays:
            part = getattr(chunk, name)
            if part is None:
                continue
            if arrays[name] is None:
                arrays[name] = np.empty((trial_count, *part.shape[1:]), dtype=part.dtype)
            arrays[name][start : start + len(part)] = part
    if arrays["history"] is not None:
        is_generation_reached = (~np.isnan(arrays["fitness_history"][:, :, 0])).any(axis=0)
        for name in ("history", "fitness_history"):
            arrays[name] = arrays[name][:, is_generation_reached]
    return arrays


def run_trials(
    task: Task, backend: Backend, start: int, stop: int, record_history: bool = False
) -> RequestCoroutine[Trials]:
    """Run trials `start` to `stop` of a task. Each depends only on the task and its own index."""
    machine = task.machine
    target = task.target_probabilities
    policy = task.shot_policy
    program = backend.compile_template(task.template)
    learning_keys, validation_keys = split_keys(create_keys(task.seed, start, stop), 0, 2)
    outcome = yield from run_strategy(task, backend, learning_keys, record_history)

    values = np.ascontiguousarray(outcome.values)
    if program.is_exact:
        true_fidelity = compute_fidelity(program.compute_probabilities(values), target)
    else:
        true_fidelity = np.full(stop - start, np.nan)

    converged = outcome.converged
    shots = policy.allocate_shots(len(target), program.readout_error).validation
    if shots:
        (estimate,) = yield [Request(program, values, shots, validation_keys)]
        frequencies, variance = estimate
        fidelity = compute_fidelity(frequencies, target)
        critical_value = compute_critical_value(FIDELITY_CONFIDENCE)
        low, high = compute_fidelity_interval(frequencies, target, shots, critical_value, variance)
        if policy.is_assembled:
            converged = is_fidelity_confirmed(frequencies, target, shots, variance, task.settings.threshold)
    else:
        fidelity = low = high = true_fidelity
        if policy.is_assembled:
            converged = true_fidelity >= task.settings.threshold

    history, fitness_history = _stack_history(outcome, task) if record_history else (None, None)
    return Trials(
        converged=converged,
        generations=outcome.generations,
        preferences=values[: machine.gates].T,
        phases=machine.phases(values).T,
        fidelity=fidelity,
        fidelity_interval=np.stack([low, high], axis=1),
        true_fidelity=true_fidelity,
        evaluations=outcome.evaluations,
        shots=outcome.shots + shots * len(target),
        steps=outcome.steps + (1 if shots else 0),
        history=history,
        fitness_history=fitness_history,
    )


def _stack_history(outcome: SearchOutcome, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Return `Result.history` and `Result.fitness_history`, padded with NaN to `max_generations`."""
    gate_count = task.machine.gates
    shape = (outcome.converged.size, task.settings.max_generations + 1, task.settings.agents)
    preferences = np.full((*shape, gate_count), np.nan)
    fidelity = np.full(shape, np.nan)
    for generation, snapshot in enumerate(outcome.history):
        preferences[snapshot.trial_indices, generation] = snapshot.values[:gate_count].T
        fidelity[snapshot.trial_indices, generation] = snapshot.fidelity.T
    return preferences, fidelity
