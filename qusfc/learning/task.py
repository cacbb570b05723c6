"""`Task`: the complete description of a learning problem, whose hash keys its stored trials."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qusfc.backends.contract import Backend, SeedLike, Template
from qusfc.errors import InputError
from qusfc.learning.defaults import PhaseLike, choose_machine, choose_settings, choose_strategy, compute_part_tolerance
from qusfc.learning.settings import SETTINGS_SCHEMA, Settings
from qusfc.learning.shots import ShotPolicy
from qusfc.machines.machine import MACHINE_SCHEMA, Machine
from qusfc.noise.resolution import ResolvedNoise, decode_noise, encode_noise, restrict_to_machines
from qusfc.numerics.streams import choose_seed
from qusfc.targets.target import Target, TargetLike
from qusfc.validation import check_choice

# Increment this with any change that gives a task different trials, so that stores never mix old and new ones.
ENGINE_VERSION = 1
# The value of `shots` that selects the default for the backend and the machine, since None selects exact values.
AUTO_SHOTS = "auto"


@dataclass(frozen=True)
class Task:
    """Everything that affects a trial's outcome, except for the trial's index.

    Attributes:
        backend, noise: The backend's name and noise. A task is plain data, which can be stored and sent to workers.
    """

    target: Target
    machine: Machine
    settings: Settings
    backend: str
    noise: ResolvedNoise
    seed: int

    @classmethod
    def of(
        cls,
        target: TargetLike,
        machine: Machine | str | None = None,
        *,
        backend: Backend,
        seed: SeedLike = None,
        phase: PhaseLike | None = None,
        dephasing: float | None = None,
        bits: int | None = None,
        strategy: str | None = None,
        **overrides: Any,
    ) -> Task:
        """Validate the arguments of `learn`, and choose the defaults of those that are omitted.

        Args:
            backend: From `resolve_backend`. It carries the noise.
            **overrides: Fields of `Settings`.
        """
        if bits is None and isinstance(machine, Machine):
            bits = machine.bits
        target = Target.of(target, bits)
        strategy = choose_strategy(strategy, machine, target)
        machine = choose_machine(machine, target, strategy, phase, dephasing)
        settings = _create_settings(overrides, machine, strategy, backend)
        task = cls(target, machine, settings, backend.name, restrict_to_machines(backend.noise), choose_seed(seed))
        backend.check_template(task.template)
        return task

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Task:
        """Rebuild a task from the result of `to_dict`."""
        machine = MACHINE_SCHEMA.from_record(record)
        settings = SETTINGS_SCHEMA.from_record(record)
        noise = decode_noise(record["noise"])
        return cls(Target.of(record["target"]), machine, settings, record["backend"], noise, record["seed"])

    def to_dict(self) -> dict[str, Any]:
        """Return the task as JSON-serialisable data. It is a stored format."""
        return {
            "target": str(self.target),
            **MACHINE_SCHEMA.to_record(self.machine),
            **SETTINGS_SCHEMA.to_record(self.settings),
            "backend": self.backend,
            "noise": encode_noise(self.noise),
            "seed": self.seed,
        }

    @cached_property
    def key(self) -> str:
        """The hash under which this task's trials are stored."""
        return hash_json([ENGINE_VERSION, self.to_dict()])

    @cached_property
    def template(self) -> Template:
        """The circuits of the inputs that the target specifies."""
        inputs = self.target.inputs
        is_partial = inputs.size < self.machine.gates
        return Template(self.machine, self.settings.form, tuple(inputs.tolist()) if is_partial else None)

    @cached_property
    def target_probabilities(self) -> np.ndarray:
        """The target's Pr(1|x) for each input of `template`: [inputs, 1]."""
        return self.target.given[:, None].copy()

    @property
    def part_tolerance(self) -> float:
        """The tolerance of each search: that of a block, a gate or the whole machine."""
        return compute_part_tolerance(self.machine, self.settings.strategy, self.settings.tolerance)

    @property
    def shot_policy(self) -> ShotPolicy:
        """The shot policy of the whole machine."""
        settings = self.settings
        is_assembled = settings.strategy != "joint"
        return ShotPolicy(settings.shots, settings.tolerance, self.machine.bits, is_assembled)

    @property
    def rows_per_trial(self) -> int:
        """The work of one generation of one trial, in rows of a one-bit machine."""
        return self.settings.agents * self.machine.gates // 2


def hash_json(data: object) -> str:
    """Return the SHA-256 of JSON-serialisable data, independent of the order of its keys."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def _create_settings(overrides: dict[str, Any], machine: Machine, strategy: str, backend: Backend) -> Settings:
    """Return the default settings for this machine, strategy and backend, with `overrides` applied."""
    for name in overrides:
        check_choice("setting", name, SETTINGS_SCHEMA.all_keys)
    overrides = overrides | {"form": machine.check_form(overrides.get("form", Settings.form))}
    shots = overrides.get("shots")
    if isinstance(shots, str) and shots == AUTO_SHOTS:
        del overrides["shots"]
    tolerance = Settings(**overrides).tolerance
    defaults = choose_settings(machine, strategy, tolerance, backend.is_device)
    settings = Settings(**defaults | overrides, strategy=strategy)
    if backend.is_device and settings.shots is None:
        raise InputError(
            f"shots must be a whole number or adaptive on the device {backend.name}, which has no exact probabilities"
        )
    return settings
