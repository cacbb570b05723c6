"""The result of `learn`."""

import platform
import warnings
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

import numpy as np

from qusfc.learning.learned_machine import LearnedMachine
from qusfc.learning.settings import Settings
from qusfc.learning.statistics import Interval, Tally
from qusfc.learning.task import Task
from qusfc.learning.trials import FIDELITY_CONFIDENCE, Trials
from qusfc.machines.machine import Machine
from qusfc.tables.display import format_summary_html, format_summary_text
from qusfc.tables.plurals import format_quantity
from qusfc.validation import check_integer

# Above this, `to_dict` omits the values whose size grows as 2^N.
MAX_LISTED_BITS = 10
_PART_NAMES = {"joint": "all gates", "blocks": "each block", "layered": "each gate"}


@cache
def get_versions() -> dict[str, str]:
    """Return the versions of the software that a result depends on."""
    packages = ("qusfc", "qiskit", "qiskit-aer", "numpy", "numba")
    return {"python": platform.python_version()} | {package: version(package) for package in packages}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Trials):
    """The outcome of every trial of one call of `learn`. Each array has the shape [trials] unless stated.

    Attributes:
        converged: Whether the trial met the tolerance.
        generations: The generation that produced its accepted agent, or `max_generations` if it failed. For a machine
            learned in parts, that of the slowest block, or the sum over the layers of that of the slowest gate.
        preferences, phases: The values of its accepted agent, or of its best agent if it failed: [trials, gates].
        fidelity: That machine's fidelity, measured on independent shots that took no part in selecting it.
        fidelity_interval: The 95% confidence interval of `fidelity`: [trials, 2].
        true_fidelity: Its exact fidelity, or NaN on a backend that cannot compute it.
        evaluations: The number of circuits that the search ran, which is candidates times inputs.
        shots: All the shots that the trial used.
        steps: The number of batches that included it; on a device, the number of jobs in its run.
        history: With ``history=True``, the agents' preferences after each generation, and NaN once the trial has
            ended: [trials, generations + 1, agents, gates]. Otherwise None.
        fitness_history: Likewise, the fidelity recorded for those agents: [trials, generations + 1, agents].
        qpu_seconds: On a device, its part of its run's QPU time, in proportion to shots. Otherwise None.
        task: What was learned: its ``target``, ``machine``, ``settings``, ``backend`` name, ``noise`` and ``seed``.
        versions: The versions of Python and of the packages that produced the result.
    """

    task: Task
    versions: dict[str, str]

    @property
    def machine(self) -> Machine:
        """The machine that was trained."""
        return self.task.machine

    @property
    def settings(self) -> Settings:
        """The settings that were used, defaults included."""
        return self.task.settings

    @property
    def seed(self) -> int:
        """The seed that repeats these trials."""
        return self.task.seed

    @cached_property
    def tally(self) -> Tally:
        """The statistics: n_c and its intervals, failures, P(n) and its fit."""
        return self.count(self.settings.threshold)

    @property
    def mean_generations(self) -> float:
        """n_c, the mean over the converged trials; NaN if there are none."""
        return self.tally.moments()[0]

    @property
    def best(self) -> int:
        """The index of the first trial that converged, or if none did, of the one with the highest fidelity.

        Choosing among the converged trials by measured fidelity would add selection bias.
        """
        return int(np.argmax(self.converged if self.converged.any() else self.fidelity))

    def learned(self, trial: int | None = None) -> LearnedMachine:
        """Return one trial's machine, by default that of `best`. It warns if the trial did not converge."""
        trial = self.best if trial is None else check_integer("trial", trial, 0, self.converged.size - 1)
        fidelity = float(self.fidelity[trial])
        converged = bool(self.converged[trial])
        if not converged:
            warnings.warn(
                f"trial {trial} did not converge: F = {fidelity:.6g}, "
                f"and F ≥ {self.settings.threshold:.9g} was not confirmed",
                stacklevel=2,
            )
        return LearnedMachine(
            self.machine,
            self.preferences[trial],
            self.phases[trial],
            target=self.task.target,
            fidelity=fidelity,
            converged=converged,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the statistics, one trial's machine, the settings and the versions as JSON-serialisable data.

        Above 10 bits the machine's values are None and the target is truncated: `learned` has them in full.
        """
        trial = self.best
        is_listed = self.machine.bits <= MAX_LISTED_BITS
        settings = self.task.to_dict()
        if not is_listed:
            settings["target"] = self.task.target.brief
        return self.tally.to_dict() | {
            "policy": self.task.shot_policy.description,
            "example": {
                "trial": trial,
                "preferences": self.preferences[trial].tolist() if is_listed else None,
                "phases": self.phases[trial].tolist() if is_listed else None,
                "fidelity": self.fidelity[trial].tolist(),
                "fidelity_interval": self.fidelity_interval[trial].tolist(),
            },
            "settings": settings,
            "versions": self.versions,
        }

    def rows(self) -> list[tuple[str, str]]:
        """Return the summary as `(label, value)` pairs."""
        task = self.task
        tally = self.tally
        rows = [
            ("target", task.target.brief),
            ("machine", str(self.machine)),
            ("backend", f"{task.backend}, {task.shot_policy.description}"),
        ]
        if task.noise:
            rows.append(("noise", str(task.noise)))
        if self.machine.bits > 1 or self.settings.strategy != "joint":
            rows.append(("strategy", self._describe_strategy()))
        rows += [
            ("search", self._describe_search()),
            ("converged", self._describe_convergence()),
            ("generations", f"{tally.mean_generations():.2f}"),
            (f"trial {self.best}", self._describe_trial(self.best)),
        ]
        if tally.total_shots:
            rows.append(("shots", f"{tally.total_shots:,}"))
        if tally.qpu_seconds:
            jobs = format_quantity(tally.jobs, "job")
            rows.append(("QPU", f"{tally.qpu_seconds:.1f} s in {jobs}"))
        rows.append(("seed", str(self.seed)))
        return rows

    def _describe_strategy(self) -> str:
        strategy = self.settings.strategy
        return (
            f"{strategy}: {_PART_NAMES[strategy]} to ε = {self.task.part_tolerance:.3g}, "
            f"in at most {self.settings.max_generations:,} generations"
        )

    def _describe_search(self) -> str:
        settings = self.settings
        if settings.search == "random":
            text = f"random, {settings.agents} samples per generation"
        else:
            text = f"M = {settings.agents}, W = {settings.weight:g}, Cr = {settings.crossover:g}"
            text += f", bounds={settings.bounds}"
        return f"{text}, coordinates={settings.coordinates}"

    def _describe_convergence(self) -> str:
        tally = self.tally
        threshold = f"{self.settings.threshold:.9g}"
        text = f"{tally.converged:,} of {tally.trials:,} to F ≥ {threshold}"
        if tally.failures:
            text += f"; {tally.failures:,} failed"
            if self.settings.strategy == "joint":
                text += f" within {self.settings.max_generations:,} generations"
        if tally.false_accepts:
            text += f"; {format_quantity(tally.false_accepts, 'false accept')} (exact F < {threshold})"
        return text

    def _describe_trial(self, trial: int) -> str:
        preferences = np.array2string(self.preferences[trial], precision=4, threshold=8, suppress_small=True)
        low, high = self.fidelity_interval[trial] if self.settings.shots else (np.nan, np.nan)
        return f"p = {preferences}, F = {Interval(self.fidelity[trial], low, high, FIDELITY_CONFIDENCE):.5f}"

    def __repr__(self) -> str:
        return format_summary_text(self.rows())

    def _repr_html_(self) -> str:
        return format_summary_html(self.rows())
