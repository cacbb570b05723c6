"""Resolves what users pass as a backend into a `Backend`. No other module tests a backend's name."""

from collections.abc import Callable

lazy from qiskit.primitives import BaseSamplerV2
lazy from qiskit.providers import BackendV2

from qusfc.backends.contract import Backend, SeedLike
from qusfc.backends.execution import ExecutionContext
from qusfc.errors import InputError
from qusfc.noise.resolution import NoiseLike, ResolvedNoise, resolve_noise
from qusfc.validation import check_choice
lazy from qusfc.backends.aer.backend import AerBackend, AerShotsBackend
lazy from qusfc.backends.device.backend import Device
lazy from qusfc.backends.device.noisy_simulators import find_equivalent_noise
lazy from qusfc.backends.native.backend import NativeBackend

type BackendLike = str | Backend | BackendV2 | BaseSamplerV2

# The lambdas defer the lazy imports, so that the native backend never loads Qiskit.
SIMULATORS: dict[str, Callable[[ResolvedNoise], Backend]] = {
    "aer": lambda noise: AerBackend(noise),
    "aer-shots": lambda noise: AerShotsBackend(noise),
    "native": lambda noise: NativeBackend(noise),
}
_DEVICE_PREFIXES = ("ibm_", "fake_")


def resolve_backend(
    backend: BackendLike,
    noise: NoiseLike = None,
    *,
    budget: float | None = None,
    instance: str | None = None,
    mitigation: bool | None = None,
) -> Backend:
    """Return the `Backend` for a name, a Qiskit backend or a sampler. A `Backend` is returned as it is.

    It contacts no service. `budget`, `instance` and `mitigation` are options of `Device`. Without them, a noisy
    ``AerSimulator`` that has no coupling map resolves to the ``aer`` backend with its noise model.

    Raises:
        InputError: If the name is unknown, or `noise` or a device option would have no effect.

    Example:
        >>> resolve_backend("Native").name
        'native'
    """
    noise = resolve_noise(noise)
    device_options: dict[str, object] = {"budget": budget, "instance": instance, "mitigation": mitigation}
    if isinstance(backend, Backend):
        _reject_device_options(backend, device_options)
    elif isinstance(backend, str) and not backend.lower().startswith(_DEVICE_PREFIXES):
        name = check_choice("backend", backend, [*SIMULATORS, "fake_NAME", "ibm_NAME"])
        backend = SIMULATORS[name](noise)
        _reject_device_options(backend, device_options)
    else:
        needs_device = budget is not None or instance is not None or not (mitigation is None or mitigation is False)
        simulator_noise = None if needs_device else find_equivalent_noise(backend)
        if simulator_noise is None:
            backend = Device(backend, budget=budget, instance=instance, mitigation=mitigation)
        else:
            backend = AerBackend(simulator_noise)
    if noise and noise != backend.noise:
        raise InputError(f"{backend.name} has its own noise, so noise must be None")
    return backend


def create_context[Seed: SeedLike](
    backend: BackendLike, shots: int | None = None, noise: NoiseLike = None, seed: Seed | None = None
) -> ExecutionContext[Seed | None]:
    """Resolve `backend` with `noise`, and return its execution context."""
    return ExecutionContext(resolve_backend(backend, noise), shots, seed)


def _reject_device_options(backend: Backend, device_options: dict[str, object]) -> None:
    for name, value in device_options.items():
        if value is None:
            continue
        if backend.is_device:
            raise InputError(f"a Device has its own {name}: pass {name}={value!r} to Device instead")
        alternatives = "ibm_NAME" if name == "instance" else "fake_NAME or ibm_NAME"
        raise InputError(
            f"{name}={value!r} has no effect on {backend.name}, which is not a device: "
            f"remove {name}, or use the backend {alternatives}"
        )
