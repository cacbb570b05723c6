"""Runs a device's jobs through the sampler of a local simulator."""

import numpy as np
from qiskit import QiskitError
from qiskit.primitives import BackendSamplerV2, BaseSamplerV2, BitArray, DataBin
from qiskit.providers import BackendV2

from qusfc.backends.device.budget import Budget
from qusfc.backends.device.compiler import CompiledPub, JobCompiler
from qusfc.backends.device.executor import MAX_SIMULATED_QUBITS, SimulatingExecutor
from qusfc.backends.device.introspection import copy_sampler_with_seed, get_runtime_options
from qusfc.backends.device.jobs import Counts, Job
from qusfc.backends.device.noisy_simulators import check_device_noise, read_simulator_noise
from qusfc.backends.device.sampler_options import check_run_options, check_sampler_options
from qusfc.errors import BackendError

# Where Aer simulates shot by shot, a binding's shots after this many reuse the random numbers of the next binding.
_MAX_INDEPENDENT_SHOTS = 2113


class LocalExecutor(SimulatingExecutor):
    """The executor of a Qiskit simulator or its sampler."""

    is_storable = False
    max_active_qubits = MAX_SIMULATED_QUBITS

    def __init__(self, name: str, backend: BackendV2 | None, sampler: BaseSamplerV2, budget: Budget) -> None:
        super().__init__(name, backend, sampler, budget)
        noise = read_simulator_noise(backend, sampler)
        if noise is not None and backend is not None:
            check_device_noise(noise, backend)
            self.has_noise_model = True
        self._compiler = JobCompiler(backend)

    def simulate_job(self, job: Job) -> list[Counts]:
        return sample_job(job, self.sampler, self._compiler)


def sample_job(job: Job, sampler: BaseSamplerV2, compiler: JobCompiler) -> list[Counts]:
    """Run `job` through a simulator's sampler, and return the counts of each PUB.

    A seeded sampler gives every circuit of every call the same random numbers, so each PUB has its own call and seed.
    """
    compiled_pubs = compiler.compile_job(job)
    _check_options(sampler)
    rng = np.random.default_rng(job.seed)
    counts = []
    for pub, compiled_pub in zip(job.pubs, compiled_pubs, strict=True):
        chunk_shots = _MAX_INDEPENDENT_SHOTS if len(pub.values) > 1 else job.shots
        chunks = []
        for start in range(0, job.shots, chunk_shots):
            seeded_sampler = copy_sampler_with_seed(sampler, int(rng.integers(2**31)))
            chunks.append(_sample_pub(seeded_sampler, compiled_pub, min(chunk_shots, job.shots - start)))
        registers = {name: BitArray.concatenate_shots([chunk[name] for chunk in chunks]) for name in chunks[0]}
        counts.append(pub.extract_counts(DataBin(**registers, shape=chunks[0].shape)))
    return counts


def _check_options(sampler: BaseSamplerV2) -> None:
    runtime_options = get_runtime_options(sampler)
    if runtime_options is not None:
        check_sampler_options(runtime_options, is_local=True)
    elif isinstance(sampler, BackendSamplerV2):
        check_run_options(sampler.options.run_options or {})


def _sample_pub(sampler: BaseSamplerV2, pub: CompiledPub, shots: int) -> DataBin:
    try:
        return sampler.run([pub], shots=shots).result()[0].data
    except (QiskitError, ValueError) as error:
        raise BackendError(f"{type(sampler).__name__} cannot run these circuits: {error}") from error
