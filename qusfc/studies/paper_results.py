"""The configuration and the result types of a reproduction of the paper."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from qusfc.errors import InputError
from qusfc.learning.landscape import landscape
from qusfc.learning.result import Result
from qusfc.learning.settings import Settings
from qusfc.learning.shots import ShotAllocation
from qusfc.learning.speedup import UndefinedSpeedupError, speedup
from qusfc.learning.statistics import Interval, Tally
from qusfc.storage.records import RecordSchema
from qusfc.studies.scaling_results import ScalingStudy

PAPER_MACHINE_LABELS = {
    "classical": "classical",
    "delta_0": "Δ = 0",
    "delta_half_pi": "Δ = π/2",
    "delta_ti": "Δ_TI",
    "delta_pi": "Δ = π",
}
# From this failure rate on, the mean over the converged trials is treated as having survivorship bias.
FAILURE_RATE_LIMIT = 0.01
UNKNOWN_INTERVAL = Interval(math.nan, math.nan, math.nan, 0.95)

# A real IBM device, an emulation with a device's calibration data, or any other backend. summary.json stores these.
type BackendKind = Literal["real", "rehearsal", "simulator"]


@dataclass(frozen=True)
class ReproductionConfig:
    """The size of each part of a reproduction. The defaults are the paper's, where it gives them.

    Attributes:
        experiment_trials: The trials on Aer for each machine of Figs. 3 and 4.
        dephasing_trials: The trials on Aer for each γ of Fig. 5.
        simulation_trials: The trials on the native backend for each of those runs, and for each control.
        grid_trials: The trials for each cell of Fig. 7.
        dephasing_steps, weight_steps, crossover_steps: The number of values of γ, W and Cr.
        scaling_comparisons, scaling_bits, scaling_targets: As in `study_scaling`.
    """

    experiment_trials: int = 200
    dephasing_trials: int = 100
    simulation_trials: int = 100_000
    grid_trials: int = 1_000
    dephasing_steps: int = 11
    weight_steps: int = 41
    crossover_steps: int = 21
    scaling_comparisons: tuple[str, ...] = (
        "joint",
        "joint_tuned",
        "blocks",
        "layered_reflect",
        "layered_clip",
        "layered_defaults",
    )
    scaling_bits: tuple[int, ...] | None = None
    scaling_targets: int = 6


CONFIG_SCHEMA = RecordSchema(
    ReproductionConfig,
    keys=(
        *("experiment_trials", "dephasing_trials", "simulation_trials", "grid_trials"),
        *("dephasing_steps", "weight_steps", "crossover_steps"),
        *("scaling_comparisons", "scaling_bits", "scaling_targets"),
    ),
)
FULL_CONFIG = ReproductionConfig()
QUICK_CONFIG = ReproductionConfig(
    experiment_trials=30,
    dephasing_trials=20,
    simulation_trials=2_000,
    grid_trials=200,
    dephasing_steps=3,
    weight_steps=6,
    crossover_steps=3,
    scaling_comparisons=("joint", "blocks", "layered_clip"),
    scaling_bits=(2, 3),
    scaling_targets=4,
)


class Performance(NamedTuple):
    """A run's statistics, and its speed-up over the matched classical run (None for that run itself)."""

    tally: Tally
    speedup: Interval | None


def estimate_speedup(tally: Tally, baseline: Tally) -> Interval:
    """Return the speed-up over `baseline`, or NaN if it is undefined, so that one failed run does not abort a study."""
    try:
        estimate = speedup(tally, over=baseline)
    except UndefinedSpeedupError:
        return UNKNOWN_INTERVAL
    return Interval(estimate.value, estimate.low, estimate.high, estimate.confidence)


def compare_to_classical(tallies: Mapping[str, Tally]) -> dict[str, Performance]:
    """Return each machine's performance, with its speed-up over the one named ``"classical"`` if that is present."""
    baseline = tallies.get("classical")
    performances = {}
    for name, tally in tallies.items():
        if baseline is None or name == "classical":
            performances[name] = Performance(tally, None)
        else:
            performances[name] = Performance(tally, estimate_speedup(tally, baseline))
    return performances


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The population of one trial in each generation (Fig. 3).

    Attributes:
        trial: The trial's index in its run.
        preferences: The agents, [generations + 1, agents, 2].
        fitness: Their recorded fidelity, [generations + 1, agents].
        landscape: The machine's exact fidelity, as `qusfc.landscape` returns it.
        threshold: The fidelity at which a trial converges.
    """

    trial: int
    preferences: np.ndarray
    fitness: np.ndarray
    landscape: np.ndarray
    threshold: float


def select_median_trial(result: Result) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the index, preference history and fitness history of the first trial with the median generation count.

    The median is the lower one, and includes failed trials.
    """
    if result.history is None or result.fitness_history is None:
        raise InputError("result.history is None, and a trajectory requires it: call learn with history=True")
    median = int(np.quantile(result.generations, 0.5, method="lower"))
    trial_index = int(np.argmax(result.generations == median))
    return trial_index, result.history[trial_index, : median + 1], result.fitness_history[trial_index, : median + 1]


def median_trajectory(result: Result) -> Trajectory:
    """Return the trial with the median generation count, for Fig. 3 and its animation.

    Args:
        result: A one-bit result that was learned with ``history=True``.
    """
    trial_index, preferences, fitness = select_median_trial(result)
    fidelities = landscape(result.task.target, result.machine, noise=result.task.noise, points=501)
    return Trajectory(trial_index, preferences, fitness, fidelities, result.settings.threshold)


class GridCell(NamedTuple):
    """The statistics at one differential weight W and crossover rate Cr."""

    weight: float
    crossover: float
    tally: Tally


@dataclass(frozen=True)
class Grid:
    """One machine's statistics over W and Cr (Fig. 7). In `cells`, Cr varies fastest."""

    weights: tuple[float, ...]
    crossovers: tuple[float, ...]
    cells: tuple[GridCell, ...]

    @cached_property
    def mean_generations(self) -> np.ndarray:
        """n_c, NaN where no trial converged: [weights, crossovers]."""
        return np.reshape([cell.tally.mean_generations().value for cell in self.cells], (len(self.weights), -1))

    @cached_property
    def failure_rate(self) -> np.ndarray:
        """The fraction of trials that failed: [weights, crossovers]."""
        return np.reshape([cell.tally.failures / cell.tally.trials for cell in self.cells], (len(self.weights), -1))

    @property
    def reliable(self) -> np.ndarray:
        """Whether the failure rate is below `FAILURE_RATE_LIMIT`: [weights, crossovers]."""
        return self.failure_rate < FAILURE_RATE_LIMIT

    @property
    def optimum(self) -> GridCell | None:
        """The reliable cell with the lowest n_c, or None if no cell is reliable."""
        if not self.reliable.any():
            return None
        return self.cells[np.argmin(np.where(self.reliable, self.mean_generations, np.inf))]


class Control(NamedTuple):
    """A comparison of the machines with one setting changed. `group` names the setting, and `label` its value."""

    group: str
    label: str
    machines: dict[str, Performance]


class Region(NamedTuple):
    """The region of preferences in which a machine meets the tolerance.

    Attributes:
        area: Its fraction of the unit square.
        ratio: `area` divided by that of the classical machine.
    """

    area: float
    ratio: float

    @property
    def expected_samples(self) -> float:
        """The expected number of uniform samples until one falls in the region."""
        return 1 / self.area


@dataclass(frozen=True)
class Figure4Results:
    """Fig. 4's comparison on one backend, and its simulation. Machines are keyed as in `PAPER_MACHINE_LABELS`.

    Attributes:
        backend: The name of the experiment's backend.
        kind: ``"real"`` for an IBM device, ``"rehearsal"`` for an emulation of one, or ``"simulator"``.
        trials: The experiment's trials for each machine.
        qubits: The physical qubits that ran the machines; empty on a simulator.
        mitigation: Whether readout error was mitigated.
        shots, simulation_shots: The shot counts of the policy on each backend. Readout error increases them.
        experiment: The machines on `backend`.
        simulation: The machines on the native backend, under the same shot policy and without a device's noise. It is
            empty if `backend` is itself native.
    """

    seed: int
    backend: str
    kind: BackendKind
    trials: int
    settings: Settings
    versions: dict[str, str]
    qubits: tuple[int, ...]
    mitigation: bool
    shots: ShotAllocation
    simulation_shots: ShotAllocation
    experiment: dict[str, Performance]
    simulation: dict[str, Performance]

    @property
    def by_backend(self) -> dict[str, dict[str, Performance]]:
        """The experiment, and the simulation if there is one, by backend name."""
        results = {self.backend: self.experiment}
        if self.simulation:
            results["native"] = self.simulation
        return results

    @property
    def machine_names(self) -> list[str]:
        """The machines that ran on either backend."""
        return list(self.experiment | self.simulation)

    @property
    def total(self) -> Tally:
        """The sum of the experiment's tallies, which includes its cost."""
        return sum((performance.tally for performance in self.experiment.values()), Tally())


@dataclass(frozen=True)
class PaperResults:
    """Everything that `reproduce` measures. Machines are keyed as in `PAPER_MACHINE_LABELS`.

    Attributes:
        trajectories: Fig. 3, on Aer.
        figure_4: Fig. 4, on Aer and on the native backend. Only the latter has Δ = π.
        dephased_experiment, dephased_simulation: Fig. 5, by γ, with speed-ups over the classical runs of Fig. 4.
        grids: Fig. 7.
        controls: The controls by name, such as ``"clip"``.
        regions: Each machine's acceptable region.
        interference_error: The maximum deviation of Aer from Eqs. 6 and 11, on random inputs.
        scaling: The cost of learning against the number of input bits.
    """

    config: ReproductionConfig
    trajectories: dict[str, Trajectory]
    figure_4: Figure4Results
    dephased_experiment: dict[float, Performance]
    dephased_simulation: dict[float, Performance]
    grids: dict[str, Grid]
    controls: dict[str, Control]
    regions: dict[str, Region]
    interference_error: float
    scaling: ScalingStudy

    @property
    def seed(self) -> int:
        """The seed from which every run's seed is derived."""
        return self.figure_4.seed

    @property
    def is_reduced(self) -> bool:
        """Whether the configuration differs from the paper's."""
        return self.config != FULL_CONFIG

    @property
    def dephased_by_backend(self) -> dict[str, dict[float, Performance]]:
        """Fig. 5's results by backend name."""
        return {"aer": self.dephased_experiment, "native": self.dephased_simulation}
