"""The executor of a real device, whose every job belongs to a journalled run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qiskit.providers import BackendV2
lazy from qiskit_ibm_runtime import IBMBackend, SamplerV2

from qusfc.backends.contract import SeedLike
from qusfc.backends.device.budget import Budget
from qusfc.backends.device.calibration import Calibration
from qusfc.backends.device.executor import JobExecutor
from qusfc.backends.device.fake_backends import get_snapshot
from qusfc.backends.device.ibm.calls import call_service
from qusfc.backends.device.ibm.connection import Connection, open_connection
from qusfc.backends.device.ibm.retries import BACKOFF_SECONDS, retry_transient_errors
from qusfc.backends.device.jobs import Counts, Job
from qusfc.backends.device.journal import Journal, find_format_1_runs, read_default_seed
from qusfc.errors import InputError

# Nothing is lost by stopping while a device is being opened, so there are few retries.
_CONNECT_BACKOFF_SECONDS = BACKOFF_SECONDS[:3]


class IbmExecutor(JobExecutor):
    """Submits jobs to IBM. It connects when the calibration is first read."""

    is_real = True
    store: Path
    _connection: Connection

    def __init__(
        self,
        name: str,
        backend: IBMBackend | None,
        sampler: SamplerV2 | None,
        budget: Budget,
        *,
        store: Path,
        instance: str | None,
    ) -> None:
        super().__init__(name, backend, sampler, budget, store)
        self._instance = instance
        self._journal: Journal | None = None
        # The digests of the jobs that each completed run has requested here. A grid search can repeat a run id.
        self._completed_digests: dict[tuple[Path, str], set[str]] = {}

    def execute_job(self, job: Job) -> list[Counts]:
        if self._journal is None:
            raise InputError(f"a job on {self.name} must be journalled: call execute inside Device.open_run")
        estimated_seconds = self.estimate_seconds(job)
        try:
            return self._connection.dispatcher.run_job(job, estimated_seconds, self._journal)
        finally:
            self._budget.ledger.load_usage(self._journal)

    def get_emulation_backend(self) -> BackendV2:
        """Return the device itself inside a run, since the cost depends on how many circuits fit on it."""
        return self._connection.backend if self._journal else get_snapshot(self.name)

    def get_emulation_calibration(self) -> Calibration | None:
        return self.calibration if self._journal else None

    def resolve_seed(self, seed: SeedLike) -> int:
        """Validate `seed`. For None, return the store's, so that a repeated call finds the jobs that it paid for."""
        if seed is not None:
            return super().resolve_seed(seed)
        self._calibration_cache.get_calibration()  # connect first, so that a failure creates no store
        return read_default_seed(self._journal.path if self._journal else self.store)

    @contextmanager
    def open_run(self, run_id: str, store: Path | None) -> Iterator[None]:
        """Lock the run's journal, and use the calibration with which the run began."""
        journal = Journal(store or self.store, run_id)
        pinned_calibration = journal.pin_calibration(self.calibration)
        journal.requested_digests.update(self._completed_digests.get(journal.key, ()))
        with journal.acquire_lock(), self._calibration_cache.pin_calibration(pinned_calibration):
            self._connection.billing.settle_charges()  # an earlier run's last charge is often reported after its end
            self._journal = journal
            try:
                yield
            finally:
                self._journal = None
        self._completed_digests[journal.key] = journal.requested_digests

    def get_run_seconds(self) -> float:
        return self._budget.ledger.get_run_seconds(self._journal) if self._journal else 0

    def record_saved_run(self, run_id: str, store: Path, seconds: float) -> None:
        """Count a saved run by its journal if it has one: `seconds` was saved before the last charges were known."""
        journal = Journal(store, run_id)
        if journal.read_usage():
            self._budget.ledger.load_usage(journal)
        else:
            super().record_saved_run(run_id, store, seconds)

    def check_refitted_model(self) -> None:
        """Raise if the open run is new, and its store holds jobs that version 0.1.0 paid for.

        That version fitted other models to the same rows. The run id of a prediction depends on the model, so a
        program that fits and predicts again would not find its jobs, and would pay for them a second time.
        """
        journal = self._journal
        if journal and not journal.read_usage() and find_format_1_runs(journal.path):
            raise InputError(
                f"the store {journal.path} holds jobs paid for with qusfc 0.1.0, which fitted models differently, so "
                "this run may repeat them. Nothing was submitted. To reuse those jobs, load the model that "
                "0.1.0 saved. To pay for new jobs, use another store, as in Device(..., store=PATH)"
            )

    def _load_calibration(self) -> Calibration:
        return retry_transient_errors(self._connect_and_fetch_calibration, _CONNECT_BACKOFF_SECONDS)

    def _connect_and_fetch_calibration(self) -> Calibration:
        self._connection = open_connection(self.name, self.backend, self.sampler, self._instance, self._budget)
        self.backend = self._connection.backend
        # Every attribute of the backend can make a request, even its qubit count.
        return call_service(super()._load_calibration, self._connection.backend.service)
