"""The snapshots of IBM devices that qiskit-ibm-runtime ships, by name."""

import difflib
from functools import cache

from qiskit.providers import BackendV2

from qusfc.errors import InputError, require_extra

# Substitutes for a device that has no snapshot.
_DEFAULT_SNAPSHOT = "fake_fez"


@cache
def get_fake_backend(name: str) -> BackendV2:
    """Return the shared instance of the fake backend `name`, such as ``"fake_fez"``."""
    classes = _find_fake_backend_classes()
    if name not in classes:
        suggestions = difflib.get_close_matches(name, classes, cutoff=0)
        raise InputError(f"unknown backend {name!r}: the nearest fake devices are {', '.join(suggestions)}")
    return classes[name]()


def get_snapshot(device_name: str) -> BackendV2:
    """Return the fake backend of the real device `device_name`, or a typical one if it has none."""
    name = device_name.replace("ibm_", "fake_", 1)
    return get_fake_backend(name if name in _find_fake_backend_classes() else _DEFAULT_SNAPSHOT)


@cache
def _find_fake_backend_classes() -> dict[str, type[BackendV2]]:
    with require_extra("ibm"):
        from qiskit_ibm_runtime import fake_provider
        from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

    members = vars(fake_provider).values()
    classes: list[type[FakeBackendV2]] = [
        member for member in members if isinstance(member, type) and issubclass(member, FakeBackendV2)
    ]
    return {backend_class.backend_name: backend_class for backend_class in classes if backend_class.backend_name}
