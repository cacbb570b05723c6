"""The interface through which a device runs jobs: on IBM's hardware, in emulation, or on a local sampler."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from qiskit.primitives import BaseSamplerV2
from qiskit.providers import BackendV2

from qusfc.backends.contract import SeedLike
from qusfc.backends.device.budget import Budget
from qusfc.backends.device.calibration import Calibration
from qusfc.backends.device.calibration_cache import CalibrationCache
from qusfc.backends.device.introspection import get_rep_delay, read_calibration
from qusfc.backends.device.jobs import Counts, Job
from qusfc.backends.device.sampler_options import count_executed_shots
from qusfc.errors import InputError
from qusfc.numerics.streams import choose_seed

# A simulator's time doubles with every active qubit.
MAX_SIMULATED_QUBITS = 4


class JobExecutor(ABC):
    """Runs jobs within a budget. The defaults suit an executor that is free and has no journal.

    Attributes:
        name: The name of the source, without the options of `Device`.
        backend: The Qiskit backend. It is None for a sampler without one, and for a real device until it connects.
        sampler: The user's sampler, whose options affect the cost.
        store: The store of a run that names none.
        is_real: Whether IBM bills the jobs.
        is_exact: Whether the calibration determines the true probabilities.
        is_storable: Whether `name` determines the results, so that a store can key trials by it.
        max_active_qubits: The default limit on the qubits of a packed job, or None for no limit.
        simulates_gate_errors: Whether routed circuits are emulated with each gate's error.
        has_noise_model: Whether a user's Aer noise model gives the errors, which the calibration may not report.
    """

    is_real = False
    is_exact = False
    is_storable = True
    max_active_qubits: int | None = None
    simulates_gate_errors = False
    has_noise_model = False

    def __init__(
        self,
        name: str,
        backend: BackendV2 | None,
        sampler: BaseSamplerV2 | None,
        budget: Budget,
        store: Path | None = None,
    ) -> None:
        self.name = name
        self.backend = backend
        self.sampler = sampler
        self.store = store
        self._budget = budget
        self._calibration_cache = CalibrationCache(self._load_calibration)

    @property
    def calibration(self) -> Calibration:
        return self._calibration_cache.get_calibration()

    @abstractmethod
    def execute_job(self, job: Job) -> list[Counts]:
        """Run `job`, record its usage, and return the counts of each PUB.

        Raises:
            BudgetError: If it would exceed the budget. It is then not run.
        """

    def estimate_seconds(self, job: Job) -> float:
        """Return the QPU seconds of `job` by IBM's formula, with the shots that the sampler executes."""
        executed_job = job._replace(shots=count_executed_shots(self.sampler, job.shots))
        return executed_job.estimate_seconds(self.calibration.rep_delay)

    def get_emulation_backend(self) -> BackendV2 | None:
        """Return the most similar backend that can be read without contacting a service."""
        return self.backend

    def get_emulation_calibration(self) -> Calibration | None:
        """Return the calibration by which jobs are packed, unless an emulation can read it from its own backend."""
        return None

    def resolve_seed(self, seed: SeedLike) -> int:
        """Validate a run's seed, or choose one if it is None."""
        return choose_seed(seed)

    def open_run(self, run_id: str, store: Path | None) -> AbstractContextManager[None]:
        """Group the jobs inside the context into the run `run_id`. `store` is the run's own, if it has one."""
        if self.store and store is None:
            raise InputError(
                f"store={str(self.store)!r} has no effect here: an emulation saves only the results of learn, "
                "sweep and paper, and journals no jobs. Omit store"
            )
        return nullcontext()

    def get_run_seconds(self) -> float:
        """Return the journalled usage of the open run, earlier attempts included."""
        return 0

    def record_saved_run(self, run_id: str, store: Path, seconds: float) -> None:
        """Count a run whose result was loaded from `store` against the budget."""
        self._budget.record_unjournalled_usage(seconds)

    def check_refitted_model(self) -> None:  # noqa: B027 (only a real device has a journal to check)
        """Raise if the open run may repeat a prediction that was paid for with an earlier version's model."""

    def _load_calibration(self) -> Calibration:
        qubit_count = MAX_SIMULATED_QUBITS if self.backend is None else self.backend.num_qubits
        calibration = read_calibration(self.backend, qubit_count)
        return replace(calibration, rep_delay=get_rep_delay(self.sampler) or calibration.rep_delay)


class SimulatingExecutor(JobExecutor):
    """An executor whose jobs are free, and count against the budget at their estimated cost."""

    @abstractmethod
    def simulate_job(self, job: Job) -> list[Counts]:
        """Return simulated counts for each PUB of `job`."""

    def execute_job(self, job: Job) -> list[Counts]:
        estimated_seconds = self.estimate_seconds(job)
        self._budget.check_estimate(estimated_seconds)
        counts = self.simulate_job(job)
        self._budget.record_unjournalled_usage(estimated_seconds)
        return counts
