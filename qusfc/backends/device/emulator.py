"""Emulates a device's jobs from its calibration data."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from qiskit.primitives import BaseSamplerV2
from qiskit.providers import BackendV2

from qusfc.backends.device.budget import Budget
from qusfc.backends.device.calibration import Calibration
from qusfc.backends.device.executor import SimulatingExecutor
from qusfc.backends.device.jobs import Counts, Job


class Emulator(SimulatingExecutor):
    """The executor of a fake device and of a dry run. `drift` is as in `emulate_job`."""

    is_exact = True

    def __init__(
        self,
        name: str,
        backend: BackendV2 | None,
        sampler: BaseSamplerV2 | None,
        budget: Budget,
        *,
        store: Path | None,
        drift: float,
        simulates_gate_errors: bool,
        calibration: Calibration | None,
    ) -> None:
        super().__init__(name, backend, sampler, budget, store)
        self.simulates_gate_errors = simulates_gate_errors
        self._drift = drift
        self._given_calibration = calibration

    def simulate_job(self, job: Job) -> list[Counts]:
        return emulate_job(job, self.calibration, self._drift)

    def _load_calibration(self) -> Calibration:
        return self._given_calibration or super()._load_calibration()


def emulate_job(job: Job, calibration: Calibration, drift: float) -> list[Counts]:
    """Sample the counts of `job`. Each qubit's readout errors are scaled by 1 ± `drift`, redrawn for each job."""
    rng = np.random.default_rng(job.seed)
    factors = 1 + drift * rng.choice([-1, 1], calibration.readout.shape[1])
    drifted_calibration = replace(calibration, readout=np.minimum(calibration.readout * factors, 1))
    return [pub.emulate(drifted_calibration, job.shots, rng) for pub in job.pubs]
