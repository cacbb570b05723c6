"""The device backend, which composes a budget, a program compiler and a job executor."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np

from qusfc.backends.contract import (
    Backend,
    CircuitProgram,
    Estimate,
    Evaluator,
    EvaluatorSpec,
    Program,
    Request,
    SeedLike,
    Template,
)
from qusfc.backends.device.budget import Budget
from qusfc.backends.device.calibration import Calibration
from qusfc.backends.device.jobs import Counts, Job
from qusfc.backends.device.journal import find_format_1_runs
from qusfc.backends.device.program_compiler import ProgramCompiler
from qusfc.backends.device.slot_selection import PackingOptions
from qusfc.backends.device.sources import DeviceLike, DeviceSource, classify_source, create_executor
from qusfc.backends.device.steps import StepRunner, identify_step
from qusfc.errors import InputError
from qusfc.ir.lowered_circuit import LoweredCircuit
from qusfc.noise.description import Noise
from qusfc.storage.paths import FilePath
from qusfc.validation import check_integer
lazy from qusfc.backends.sampling_evaluator import SamplingEvaluator

_MAX_SPACING = 10


class Device(Backend):
    """An IBM device, its emulation, or a simulator behind a sampler.

    Args:
        backend: ``"ibm_NAME"``, ``"fake_NAME"``, a Qiskit backend or a SamplerV2.
        budget: The maximum QPU seconds to spend, earlier attempts at the same run included. A real device needs it.
        instance: The name or CRN of the IBM instance. Without it, only the Open plan is used. Real devices only.
        store: The store of a run that names none. A real device journals its jobs there, and an emulation saves
            the results of `learn` and `sweep`.
        mitigation: Whether to correct each qubit's readout error. The default is True, except for a simulator with
            a `NoiseModel`.
        qubits: The maximum number of qubits on which to pack circuits, the best first. A wider circuit runs alone.
        spacing: The minimum number of idle qubits between any two packed circuits, against crosstalk.
        drift: For an emulation, the fraction by which readout errors move up or down from job to job.

    Attributes:
        seconds, jobs: The QPU seconds and jobs used so far. IBM's formula gives the seconds that it has not reported.
        counts: The raw counts of the last step's jobs. A real device's journal keeps those of every job.
    """

    batch_rows = 10**12  # each job has a fixed cost, so a step is never split into batches
    is_device = True
    max_bits = 6
    max_qubits = 16

    def __init__(
        self,
        backend: DeviceLike,
        *,
        budget: float | None = None,
        instance: str | None = None,
        store: FilePath | None = None,
        mitigation: bool | None = None,
        qubits: int | None = None,
        spacing: int = 0,
        drift: float = 0.0,
    ) -> None:
        super().__init__()
        source = classify_source(backend)
        if not isinstance(mitigation, bool | np.bool_ | None):
            raise InputError(f"mitigation must be True or False, not {mitigation!r:.60}")
        max_packed_qubits = None if qubits is None else check_integer("qubits", qubits, 1, 10**6)
        packing_options = PackingOptions(max_packed_qubits, check_integer("spacing", spacing, 0, _MAX_SPACING))
        self._budget = Budget(budget)
        self._executor = create_executor(source, self._budget, instance=instance, store=store, drift=drift)
        self._mitigation = not self._executor.has_noise_model if mitigation is None else bool(mitigation)
        self._drift = float(drift)
        self._compiler = ProgramCompiler(self._executor, self._mitigation, packing_options)
        self._is_cost_estimator = source.is_cost_estimator
        self._reset_process_state()

        self.name = _format_name(source.name, self._mitigation, packing_options, drift)
        self.is_real = self._executor.is_real
        self.is_storable = self._executor.is_storable
        self.store = self._executor.store
        self.jobs = 0
        self.counts: list[list[Counts]] = []

    @property
    def budget(self) -> float | None:
        return self._budget.limit

    @budget.setter
    def budget(self, limit: float | None) -> None:
        self._budget.limit = limit

    @property
    def seconds(self) -> float:
        return self._budget.ledger.get_used_seconds()

    @property
    def calibration(self) -> Calibration:
        return self._executor.calibration

    @property
    def snapshot(self) -> str:
        """The name of the fake device whose calibration data an emulation uses."""
        backend = self._executor.get_emulation_backend()
        return "an ideal device" if backend is None else backend.name

    @property
    def qubits(self) -> np.ndarray:
        """The physical qubits that run machines."""
        return self._compiler.select_qubits()

    def rehearsal(self) -> Self:
        """Return a free emulation that packs jobs and counts their cost as this device does. It needs no account.

        For speed, it models the gate errors of a circuit of several qubits as one global depolarising channel.
        """
        executor = self._executor
        source = DeviceSource(
            executor.name,
            "emulated",
            executor.get_emulation_backend(),
            executor.sampler,
            is_cost_estimator=True,
            calibration=executor.get_emulation_calibration(),
        )
        qubits, spacing = self._compiler.options
        return type(self)(source, mitigation=self._mitigation, qubits=qubits, spacing=spacing, drift=self._drift)

    def seed(self, seed: SeedLike) -> int:
        """Validate or choose a run's seed. For None a real device uses its store's, so a repeated call is free."""
        return self._executor.resolve_seed(seed)

    def get_expected_noise(self) -> Noise:
        return self._compiler.compute_expected_noise()

    def compile_template(self, template: Template) -> Program:
        return self._compiler.compile_template(self.check_template(template))

    def compile_circuit(self, circuit: LoweredCircuit, /) -> CircuitProgram:
        self.check_qubits(circuit.qubits)
        return self._compiler.compile_circuit(circuit)

    def estimate_success_probability(self, circuit: LoweredCircuit, /) -> float:
        return self._compiler.estimate_success_probability(circuit)

    def create_evaluator(self, spec: EvaluatorSpec) -> Evaluator:
        return SamplingEvaluator(spec, self)

    @contextmanager
    def open_run(self, run_id: str, store: Path | None = None) -> Iterator[float]:
        if os.getpid() != self._process_id:  # a forked copy
            self._check_copyable()
            self._reset_process_state()
        with self._lock, self._join_or_start_run(run_id, store):
            yield self.seconds - self._executor.get_run_seconds()

    def record_saved_run(self, run_id: str, store: Path, seconds: float) -> None:
        self._executor.record_saved_run(run_id, store, seconds)

    def has_released_run(self, run_id: str) -> bool:
        return self.is_real and self.store is not None and run_id in find_format_1_runs(self.store)

    def check_refitted_model(self) -> None:
        self._executor.check_refitted_model()

    def run(self, requests: Sequence[Request]) -> list[Estimate]:
        if any(request.shots is None for request in requests):
            raise InputError(f"{self._executor.name} gives no exact probabilities: shots must be an integer, not None")
        step = identify_step(self.name, requests)
        self.counts = []
        with self.open_run(step.run_id):
            return StepRunner(self._compiler, self.execute, self._mitigation, step.seed).run(requests)

    def execute(self, job: Job) -> list[Counts]:
        """Run one job within the budget, and return the counts of each of its PUBs."""
        counts = self._executor.execute_job(job)
        self.jobs += 1
        self.counts.append(counts)
        return counts

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """Return the device itself, so that the clones of an estimator share one budget."""
        return self

    def __getstate__(self) -> dict[str, object]:
        self._check_copyable()
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._reset_process_state()

    def _reset_process_state(self) -> None:
        self._process_id = os.getpid()
        self._is_in_run = False
        # Held for a whole run, so that threads cannot each spend the same part of the budget.
        self._lock = threading.RLock()

    @contextmanager
    def _join_or_start_run(self, run_id: str, store: Path | None) -> Iterator[None]:
        if self._is_in_run:
            yield
            return
        self._is_in_run = True
        try:
            with self._executor.open_run(run_id, store):
                yield
        finally:
            self._is_in_run = False

    def _check_copyable(self) -> None:
        if self.is_real:
            cause = "is a real device"
            effect = "hold the API key and spend the budget again"
        elif self.budget is not None:
            cause = f"has budget={self.budget:g}"
            effect = "spend the budget again"
        elif self._is_cost_estimator:
            cause = "is estimating a cost"
            effect = "omit its jobs from the estimate"
        else:
            return
        raise InputError(
            f"{self._executor.name} {cause}, so it cannot be pickled or sent to another process: "
            f"the copy would {effect}. Use one process (n_jobs=1)"
        )


def _format_name(source_name: str, mitigation: bool, options: PackingOptions, drift: float) -> str:
    """Return `Device.name`. It is a stored format in task keys, so it has every option that changes the results."""
    parts = [source_name]
    if not mitigation:
        parts.append("unmitigated")
    if options.max_qubits:
        parts.append(f"{options.max_qubits} qubits")
    if options.spacing:
        parts.append(f"spacing {options.spacing}")
    if drift:
        parts.append(f"drift {drift}")
    return ", ".join(parts)
