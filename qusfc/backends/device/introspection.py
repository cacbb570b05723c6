"""Reads the optional attributes of Qiskit's backends and samplers. No other module probes them.

`BackendV2` and `BaseSamplerV2` declare none of these attributes, so each group is described by a protocol.
"""

# `Protocol` evaluates annotations, which would resolve the lazy imports.
from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol, cast, runtime_checkable

import numpy as np
from qiskit.primitives import BackendSamplerV2, BaseSamplerV2
from qiskit.providers import BackendV2, Options
from qiskit.transpiler import Target
lazy from qiskit_aer.noise import NoiseModel
lazy from qiskit_aer.primitives.sampler_v2 import Options as AerSamplerOptions
lazy from qiskit_ibm_runtime import QiskitRuntimeService, SamplerV2
lazy from qiskit_ibm_runtime.models import BackendProperties, QasmBackendConfiguration
lazy from qiskit_ibm_runtime.options_models import SamplerOptions
lazy from qiskit_ibm_runtime.options_models.twirling import TwirlingOptions

from qusfc.backends.device.calibration import (
    DEFAULT_REP_DELAY,
    REQUIRED_INSTRUCTIONS,
    Calibration,
    get_instruction_properties,
    is_operational,
)

_SIMULATOR_PACKAGES = ("qiskit_aer.", "qiskit.providers.", "qiskit.primitives.", "qiskit_ibm_runtime.fake_provider.")
# The modules of the abstract base classes, from which hardware providers inherit too.
_BASE_CLASS_MODULES = (".backend", "base_sampler")
# T1 and T2, in seconds, of a qubit that reports none.
_TWO_QUBIT_GATE_NAMES = ("cx", "cz", "ecr", "rzz")
_IDEAL_COHERENCE_SECONDS = 1e9


@runtime_checkable
class _ServiceBackend(Protocol):
    service: QiskitRuntimeService


@runtime_checkable
class _SnapshotBackend(Protocol):
    props_filename: str


@runtime_checkable
class _BackendWithProperties(Protocol):
    def properties(self) -> BackendProperties | None: ...


@runtime_checkable
class _BackendWithConfiguration(Protocol):
    def configuration(self) -> QasmBackendConfiguration: ...


@runtime_checkable
class _RuntimeSampler(Protocol):
    options: SamplerOptions
    mode: object

    def backend(self) -> BackendV2: ...


@runtime_checkable
class _SamplerWithBackend(Protocol):
    backend: BackendV2


@runtime_checkable
class _AerSampler(Protocol):
    _backend: BackendV2
    options: AerSamplerOptions


@runtime_checkable
class _AerBackend(Protocol):
    options: Options
    _options_configuration: dict[str, list[str]]


@runtime_checkable
class _LimitedEnvironment(Protocol):
    max_execution_time: int | None


def is_ibm_backend(backend: BackendV2 | None) -> bool:
    """Return whether `backend` submits jobs to IBM's service."""
    return isinstance(backend, _ServiceBackend)


def is_fake_backend(backend: BackendV2 | None) -> bool:
    """Return whether `backend` is a snapshot of an IBM device."""
    return isinstance(backend, _SnapshotBackend)


def is_runtime_sampler(sampler: BaseSamplerV2) -> bool:
    """Return whether `sampler` is from qiskit-ibm-runtime."""
    return isinstance(sampler, _RuntimeSampler)


def is_simulator(provider: BackendV2 | BaseSamplerV2) -> bool:
    """Return whether `provider` inherits from a simulator of Qiskit, Aer or IBM's fake provider."""
    modules = (base.__module__ for base in type(provider).__mro__)
    return any(name.startswith(_SIMULATOR_PACKAGES) and not name.endswith(_BASE_CLASS_MODULES) for name in modules)


def get_sampler_backend(sampler: BaseSamplerV2) -> BackendV2 | None:
    """Return the backend on which `sampler` runs, if it has one."""
    if isinstance(sampler, _SamplerWithBackend):
        return sampler.backend() if callable(sampler.backend) else sampler.backend
    return sampler._backend if isinstance(sampler, _AerSampler) else None


def get_runtime_options(sampler: BaseSamplerV2 | None) -> SamplerOptions | None:
    """Return the options of a qiskit-ibm-runtime sampler, or None for any other."""
    return sampler.options if isinstance(sampler, _RuntimeSampler) else None


def get_run_options(sampler: BaseSamplerV2 | None) -> Mapping[str, object]:
    """Return the options that Qiskit's or Aer's sampler passes to its backend's ``run``."""
    if isinstance(sampler, BackendSamplerV2 | _AerSampler) and not isinstance(sampler, _RuntimeSampler):
        return sampler.options.run_options or {}
    return {}


def get_noise_model(backend: BackendV2 | None, sampler: BaseSamplerV2 | None) -> NoiseModel | None:
    """Return the user's noise model. One in the run options of `sampler` overrides that of an Aer `backend`."""
    backend_model = backend.options.get("noise_model") if isinstance(backend, _AerBackend) else None
    return cast("NoiseModel | None", get_run_options(sampler).get("noise_model", backend_model))


def get_basis_gates_option(backend: BackendV2) -> list[str] | None:
    """Return the ``basis_gates`` option of an Aer simulator, which overrides the basis of its noise model."""
    return backend._options_configuration.get("basis_gates") if isinstance(backend, _AerBackend) else None


def get_twirling_options(sampler: BaseSamplerV2 | None) -> TwirlingOptions | None:
    """Return the twirling options of `sampler`, if it has any."""
    options = get_runtime_options(sampler)
    return None if options is None else options.twirling


def get_rep_delay(sampler: BaseSamplerV2 | None) -> float | None:
    """Return the seconds between shots that the options of `sampler` set, if they do."""
    options = get_runtime_options(sampler)
    return None if options is None else options.execution.rep_delay


def get_max_execution_time(sampler: SamplerV2) -> int | None:
    """Return the sampler's own limit on a job's QPU seconds, which the client accepts under two option names."""
    options = sampler.options
    if not options.max_execution_time and isinstance(options.environment, _LimitedEnvironment):
        return options.environment.max_execution_time
    return options.max_execution_time


def copy_sampler_with_seed(sampler: BaseSamplerV2, seed: int) -> BaseSamplerV2:
    """Return a copy of a simulator's sampler with `seed`, which each class stores in a different attribute."""
    sampler = copy.copy(sampler)
    if isinstance(sampler, _RuntimeSampler):
        sampler.options = copy.deepcopy(sampler.options)
        sampler.options.simulator.seed_simulator = seed
    elif isinstance(sampler, BackendSamplerV2):
        sampler._options = replace(copy.deepcopy(sampler.options), seed_simulator=seed)
    elif isinstance(sampler, _AerSampler):
        sampler._seed = seed  # type: ignore[attr-defined]
    else:
        # With an integer seed, StatevectorSampler would give equal bindings equal counts.
        sampler._seed = np.random.default_rng(seed)
    return sampler


def read_calibration(backend: BackendV2 | None, qubit_count: int) -> Calibration:
    """Read the calibration of the first `qubit_count` qubits of `backend`. Unreported values are taken as ideal."""
    properties = backend.properties() if isinstance(backend, _BackendWithProperties) else None
    configuration = backend.configuration() if isinstance(backend, _BackendWithConfiguration) else None
    # A configuration serves its optional fields through `__getattr__`, which a protocol check does not call.
    rep_delay = getattr(configuration, "default_rep_delay", None)
    # The target lists `measure` whether or not mid-circuit measurement is supported.
    multi_meas_enabled = getattr(configuration, "multi_meas_enabled", None)
    target = None if backend is None else backend.target
    calibration = Calibration(
        readout=np.zeros((2, qubit_count)),
        gate_error=np.zeros(qubit_count),
        t1=np.full(qubit_count, _IDEAL_COHERENCE_SECONDS),
        t2=np.full(qubit_count, _IDEAL_COHERENCE_SECONDS),
        gate_time=np.zeros(qubit_count),
        rep_delay=rep_delay or DEFAULT_REP_DELAY,
        supports_mid_circuit_measurement=multi_meas_enabled is not False,
        couplers=None if target is None else _read_couplers(target),
    )
    if target is not None:
        _fill_from_target(calibration, target)
    if properties:
        _fill_from_properties(calibration, properties)
    return calibration


def _read_couplers(target: Target) -> dict[tuple[int, int], float] | None:
    """Return the lowest error of a two-qubit gate on each coupled pair, or None if gates act on any two qubits."""
    couplers: dict[tuple[int, int], float] = {}
    for name in target:
        for qubits in target[name]:
            if qubits is None and name in _TWO_QUBIT_GATE_NAMES:
                return None
            if qubits and len(qubits) == 2:
                pair = min(qubits), max(qubits)
                couplers[pair] = min(couplers.get(pair, 1), get_instruction_properties(target, name, qubits).error)
    return couplers


def _fill_from_target(calibration: Calibration, target: Target) -> None:
    required_instructions = [name for name in REQUIRED_INSTRUCTIONS if name in target]
    qubit_properties = target.qubit_properties
    for qubit in range(calibration.gate_error.size):
        pulse = get_instruction_properties(target, "sx", (qubit,))
        calibration.gate_error[qubit] = pulse.error
        calibration.gate_time[qubit] = pulse.duration
        calibration.readout[:, qubit] = get_instruction_properties(target, "measure", (qubit,)).error
        coherence = qubit_properties[qubit] if qubit_properties else None
        if coherence:
            calibration.t1[qubit] = coherence.t1 or _IDEAL_COHERENCE_SECONDS
            calibration.t2[qubit] = min(coherence.t2 or np.inf, 2 * calibration.t1[qubit])
        if not all(is_operational(target, name, (qubit,)) for name in required_instructions):
            calibration.gate_error[qubit] = 1


def _fill_from_properties(calibration: Calibration, properties: BackendProperties) -> None:
    for qubit in range(calibration.gate_error.size):
        # The target has only the mean of the two readout errors.
        reported_values = properties.qubit_property(qubit)
        for bit, name in enumerate(("prob_meas1_prep0", "prob_meas0_prep1")):
            if name in reported_values:
                calibration.readout[bit, qubit] = reported_values[name][0]
    calibration.gate_error[properties.faulty_qubits()] = 1
    # IBM's client keeps a non-operational `measure` in the target.
    for gate in properties.faulty_gates():
        if gate.gate in REQUIRED_INSTRUCTIONS:
            calibration.gate_error[gate.qubits] = 1
