"""Resolves what users pass as `noise` into one of the two descriptions, and stores either in a task."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

lazy from qiskit_aer.noise import NoiseModel

from qusfc.errors import InputError
from qusfc.noise.aer_model import AerNoise
from qusfc.noise.description import NOISE_SCHEMA, Noise
from qusfc.storage.paths import FilePath

type ResolvedNoise = Noise | AerNoise
type NoiseLike = ResolvedNoise | NoiseModel | FilePath | None

_MODEL_KEY = "aer_model"


def resolve_noise(noise: NoiseLike) -> ResolvedNoise:
    """Return the description of `noise`. None, or a `NoiseModel` without errors, gives an empty `Noise`."""
    if isinstance(noise, AerNoise):
        return noise
    # Tested first, so that Aer is imported only for users of its models.
    if isinstance(noise, Noise | str | PathLike | None):
        return Noise.of(noise)
    if isinstance(noise, NoiseModel):
        return AerNoise.from_model(noise) or Noise()
    raise InputError(
        f"noise must be a qusfc.Noise, a TOML file's path or a qiskit_aer NoiseModel, not {type(noise).__name__}"
    )


def restrict_to_machines(noise: ResolvedNoise) -> ResolvedNoise:
    """Return the part of `noise` that a task stores. A device's model has errors on many qubits that it never uses."""
    if isinstance(noise, Noise):
        return noise
    if not noise.machine_part:
        raise InputError(f"the {noise} touches nothing in a machine, which runs one-qubit gates on qubit 0")
    return noise.machine_part


def encode_noise(noise: ResolvedNoise) -> dict[str, Any] | None:
    """Return `noise` as plain data. It is a stored format."""
    if isinstance(noise, AerNoise):
        return {_MODEL_KEY: noise.to_record()}
    return NOISE_SCHEMA.to_record(noise) if noise else None


def decode_noise(record: Mapping[str, Any] | None) -> ResolvedNoise:
    """Invert `encode_noise`."""
    if not record:
        return Noise()
    if _MODEL_KEY in record:
        return AerNoise.from_record(record[_MODEL_KEY])
    return NOISE_SCHEMA.from_record(record)
