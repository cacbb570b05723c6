"""Classifies what a user passes as a device, and creates its job executor. No other module tests the kind."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from qiskit.primitives import BackendSamplerV2, BaseSamplerV2
from qiskit.providers import BackendV2

from qusfc.backends.device import introspection
from qusfc.backends.device.budget import Budget
from qusfc.backends.device.calibration import Calibration
from qusfc.backends.device.emulator import Emulator
from qusfc.backends.device.executor import JobExecutor
from qusfc.backends.device.fake_backends import get_fake_backend
from qusfc.backends.device.ibm.executor import IbmExecutor
from qusfc.backends.device.journal import DEFAULT_STORE
from qusfc.backends.device.local_executor import LocalExecutor
from qusfc.errors import InputError
from qusfc.storage.paths import FilePath
from qusfc.validation import check_float

type DeviceLike = str | BackendV2 | BaseSamplerV2 | DeviceSource


class DeviceSource(NamedTuple):
    """A classified device. A real device that is given by name has no `backend` yet.

    Attributes:
        is_cost_estimator: Whether an emulation only counts costs, so that a faster model of gate error suffices.
        calibration: For an emulation, what to use instead of the calibration data of `backend`.
    """

    name: str
    kind: Literal["real", "emulated", "local"]
    backend: BackendV2 | None = None
    sampler: BaseSamplerV2 | None = None
    is_cost_estimator: bool = False
    calibration: Calibration | None = None


def classify_source(device: DeviceLike) -> DeviceSource:
    """Classify a name, a Qiskit backend or a sampler, without contacting any service."""
    if isinstance(device, DeviceSource):
        return device
    if isinstance(device, str):
        name = device.lower()
        if name.startswith("ibm_"):
            return DeviceSource(name, "real")
        return DeviceSource(name, "emulated", get_fake_backend(name))
    if isinstance(device, BaseSamplerV2):
        return _classify_sampler(device)
    if isinstance(device, BackendV2):
        return _classify_backend(device)
    raise InputError(f"backend must be a name, a Qiskit backend or a SamplerV2, not {type(device).__name__}")


def _classify_backend(backend: BackendV2) -> DeviceSource:
    if introspection.is_ibm_backend(backend):
        return DeviceSource(backend.name, "real", backend)
    if introspection.is_fake_backend(backend):
        return DeviceSource(backend.name, "emulated", backend)
    return _classify_sampler(BackendSamplerV2(backend=backend))


def _classify_sampler(sampler: BaseSamplerV2) -> DeviceSource:
    backend = introspection.get_sampler_backend(sampler)
    name = type(sampler).__name__ if backend is None else backend.name
    if introspection.is_ibm_backend(backend):
        if not introspection.is_runtime_sampler(sampler):
            raise InputError(f"{name} needs the SamplerV2 of qiskit-ibm-runtime, not {type(sampler).__name__}")
        return DeviceSource(name, "real", backend, sampler)
    provider = backend or sampler
    if not introspection.is_simulator(provider):
        raise InputError(
            f"backend must be an IBM device or a simulator, not {type(provider).__name__}, whose cost is unknown"
        )
    return DeviceSource(f"{name} (sampler)", "local", backend, sampler)


def create_executor(
    source: DeviceSource, budget: Budget, *, instance: str | None, store: FilePath | None, drift: float
) -> JobExecutor:
    """Create the executor for `source`. The options are those of `Device`.

    Raises:
        InputError: If an option has the wrong type, or would have no effect on this kind of source.
    """
    if instance is not None and not (isinstance(instance, str) and instance):
        raise InputError(f"instance must be the name or CRN of an IBM instance, not {instance!r:.60}")
    if store is not None and not isinstance(store, str | os.PathLike):
        raise InputError(f"store must be a path, not {store!r:.60}")
    store_path = None if store is None else Path(store)
    drift = check_float("drift", drift, 0, 1)
    name, kind, backend, sampler, is_cost_estimator, calibration = source
    if drift and kind != "emulated":
        raise InputError(f"drift={drift:g} applies only to the emulation of a fake device, not to {name}: omit it")
    if kind == "real":
        return IbmExecutor(name, backend, sampler, budget, store=store_path or DEFAULT_STORE, instance=instance)
    if instance is not None:
        raise InputError(f"instance={instance!r} applies only to a real device, not to {name}: omit it")
    if kind == "emulated":
        return Emulator(
            name,
            backend,
            sampler,
            budget,
            store=store_path,
            drift=drift,
            simulates_gate_errors=not is_cost_estimator,
            calibration=calibration,
        )
    if store is not None:
        raise InputError(
            f"store={str(store)!r} cannot key results by the name {name!r}, which omits the noise model: omit store"
        )
    return LocalExecutor(name, backend, sampler, budget)
