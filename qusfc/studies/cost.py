"""`dry_run`: estimates the QPU time of a call by emulation, without an account or a charge."""

from collections.abc import Callable, Mapping
from functools import partial
from statistics import median
from typing import NamedTuple, cast

lazy from sklearn.base import BaseEstimator

from qusfc.backends.registry import BackendLike, resolve_backend
from qusfc.errors import InputError
from qusfc.numerics.streams import choose_seed
from qusfc.tables.display import format_summary_html
lazy from qusfc.backends.device.backend import Device
lazy from qusfc.studies.model_use import fit_and_predict

_EMULATION_COUNT = 5
_UNDERESTIMATE_NOTE = "IBM may charge more: it bills whole seconds, and 2 s for each sub-job that it splits a job into"


class Cost(NamedTuple):
    """An estimate of QPU time, from several emulations. The field names are also the keys of its JSON.

    Attributes:
        qpu_seconds, jobs: The medians over the emulations.
        least, most: The minimum and maximum QPU seconds.
        qubits: The number of physical qubits in use.
        calibration: The name of the fake backend whose calibration data was used.
        budget: The device's limit on QPU seconds, if it has one.
    """

    qpu_seconds: float
    jobs: int
    least: float
    most: float
    qubits: int
    calibration: str
    budget: float | None = None

    def to_dict(self) -> dict[str, object]:
        """Return the estimate as a JSON object."""
        return {
            "qpu_seconds": self.qpu_seconds,
            "jobs": self.jobs,
            "least": self.least,
            "most": self.most,
            "qubits": self.qubits,
            "calibration": self.calibration,
            "budget": self.budget,
        }

    def __repr__(self) -> str:
        jobs = "1 job" if self.jobs == 1 else f"{self.jobs:,} jobs"
        return (
            f"about {self.qpu_seconds:.0f} QPU seconds in {jobs}: {self._describe_range()} on "
            f"{self._describe_qubits()}. {_UNDERESTIMATE_NOTE}. Nothing was sent.{self._describe_budget()}"
        )

    def _repr_html_(self) -> str:
        return format_summary_html(
            [
                ("QPU seconds", f"about {self.qpu_seconds:.0f} ({self._describe_range()})"),
                ("jobs", f"about {self.jobs:,}"),
                ("emulated on", f"{self._describe_qubits()}; nothing was sent"),
                ("accuracy", f"{_UNDERESTIMATE_NOTE}.{self._describe_budget()}"),
            ]
        )

    def _describe_range(self) -> str:
        return f"{self.least:.0f} to {self.most:.0f} s in {_EMULATION_COUNT} emulations"

    def _describe_qubits(self) -> str:
        qubits = "1 qubit" if self.qubits == 1 else f"{self.qubits} qubits"
        return f"{qubits} of {self.calibration}"

    def _describe_budget(self) -> str:
        if self.budget is None:
            return ""
        comparison = "covers" if self.budget >= self.most else "is below"
        return f" The budget of {self.budget:g} s {comparison} the highest estimate."


def dry_run(
    function: Callable[..., object] | BaseEstimator,
    *arguments: object,
    backend: BackendLike,
    seed: int | None = None,
    budget: float | None = None,
    mitigation: bool | None = None,
    **options: object,
) -> Cost:
    """Estimate the cost of ``function(*arguments, backend=backend, seed=seed, **options)`` by IBM's formula.

    The number of generations is random, so the call is emulated with several seeds. The emulation uses the snapshot
    of the device that IBM's client ships, or a typical device if there is none.

    Args:
        function: A callable with the keywords `backend` and `seed`, such as `learn` or `sweep`. Or a model, also
            within a pipeline, followed by ``X, y, X_test``: a copy is fitted, and predicts `X_test` if given.
        backend: A device, as in `learn`.
        seed: The seeds of the emulations are derived from it.
        budget: A limit on QPU seconds, which the result compares with the highest estimate.
        mitigation: As in `Device`.
        *arguments, **options: The other arguments of `function`.

    Raises:
        InputError: If `backend` is not a device, or `options` has a ``store`` or an ``instance``.

    Example:
        >>> import qusfc
        >>> dry_run(qusfc.learn, "00", backend="ibm_torino", trials=10, seed=1).calibration
        'fake_torino'
    """
    for name in ("store", "instance"):
        value = options.pop(name, None)
        if value is not None:
            raise InputError(
                f"{name} has no effect on a dry run, which reads no store and no account: remove {name}={value!r}"
            )
    if not callable(function):
        function = partial(fit_and_predict, function)
    device = resolve_backend(backend, budget=budget, mitigation=mitigation)
    emulators = [cast("Device", device.rehearsal()) for _ in range(_EMULATION_COUNT)]
    base_seed = choose_seed(seed)
    # A sweep over seeds rejects a fixed seed.
    axes = options.get("vary")
    is_seed_varied = isinstance(axes, Mapping) and "seed" in axes
    for index, emulator in enumerate(emulators):
        function(*arguments, backend=emulator, seed=seed if is_seed_varied else base_seed ^ index, **options)

    seconds = [emulator.seconds for emulator in emulators]
    return Cost(
        qpu_seconds=median(seconds),
        jobs=round(median(emulator.jobs for emulator in emulators)),
        least=min(seconds),
        most=max(seconds),
        qubits=emulators[0].qubits.size,
        calibration=emulators[0].snapshot,
        budget=device.budget,
    )
