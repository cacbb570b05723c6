"""The `Noise` description, its TOML file format and its conversion to an Aer noise model."""

import math
import sys
import tomllib
from dataclasses import dataclass
from functools import reduce
from os import PathLike
from typing import Any

lazy from qiskit.quantum_info import Kraus
lazy from qiskit_aer import noise as aer_noise
lazy from qiskit_aer.noise import NoiseModel, QuantumError

from qusfc.errors import InputError
from qusfc.storage.file_io import read_text
from qusfc.storage.paths import FilePath
from qusfc.storage.records import RecordSchema
from qusfc.validation import check_float, check_integer

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 20

_PROBABILITY_FIELDS = ("dephasing", "depolarising", "readout_0", "readout_1", "two_qubit_depolarising")
_DURATION_FIELDS = ("t1", "t2", "gate_time")


@dataclass(frozen=True)
class Noise:
    """Noise channels and readout error on each working qubit. The channels follow each gate, in this order.

    Args:
        dephasing: γ, a phase flip with probability γ/2. It is applied in addition to the machine's dephasing.
        depolarising: λ, the probability that the state is replaced by the maximally mixed state.
        t1: The relaxation time, in the unit of `gate_time`.
        t2: The coherence time, at most 2 T1, which is its default.
        gate_time: The duration of a gate. Required with `t1` or `t2`.
        readout_0: The probability of reading 1 when the qubit is 0.
        readout_1: The probability of reading 0 when the qubit is 1.
        two_qubit_depolarising: The probability that a two-qubit gate's pair of qubits is replaced by the maximally
            mixed state. It comes before the channels of each qubit. Machines have no such gates.

    Example:
        >>> print(Noise(depolarising=0.01, readout_1=0.02))
        depolarising = 0.01, readout_1 = 0.02
    """

    dephasing: float = 0.0
    depolarising: float = 0.0
    t1: float | None = None
    t2: float | None = None
    gate_time: float | None = None
    readout_0: float = 0.0
    readout_1: float = 0.0
    two_qubit_depolarising: float = 0.0

    def __post_init__(self) -> None:
        for name in _PROBABILITY_FIELDS:
            object.__setattr__(self, name, check_float(name, getattr(self, name), 0, 1))
        for name in _DURATION_FIELDS:
            object.__setattr__(self, name, _check_duration(name, getattr(self, name)))
        if bool(self.t1 or self.t2) != bool(self.gate_time):
            raise InputError(
                "relaxation requires gate_time together with t1 or t2: "
                f"got t1={self.t1}, t2={self.t2}, gate_time={self.gate_time}"
            )
        if self.t1 and self.t2 and self.t2 > 2 * self.t1:
            raise InputError(f"t2 = {self.t2:g} is above 2 × t1 = {2 * self.t1:g}, its physical upper bound")

    @classmethod
    def of(cls, noise: Noise | FilePath | None) -> Noise:
        """Convert `noise` to a `Noise`: a path is loaded, and None means no noise."""
        if isinstance(noise, str | PathLike):
            return cls.load(noise)
        if noise is not None and not isinstance(noise, Noise):
            raise InputError(f"noise must be a qusfc.Noise or a TOML file's path, not {type(noise).__name__}")
        return noise or cls()

    @classmethod
    def load(cls, path: FilePath) -> Noise:
        """Read a TOML file whose keys are this class's arguments."""
        text = read_text(path, "the noise file", MAX_FILE_BYTES)
        try:
            return cls(**_parse_toml_arguments(text))
        # Besides `TOMLDecodeError`, a huge integer raises `OverflowError` and deep nesting `RecursionError`.
        except (ValueError, OverflowError, RecursionError) as error:
            raise InputError(f"the noise file {path} is not valid: {error}") from None

    def bloch_map(self) -> tuple[float, float, float]:
        """Return (a, b, c) such that the noise after a gate maps the Bloch vector (x, y, z) to (a x, a y, b z + c)."""
        t1, t2, gate_time = self._get_relaxation_times()
        depolarising_factor = 1 - self.depolarising
        t1_factor = math.exp(-gate_time / t1)
        t2_factor = math.exp(-gate_time / t2)
        transverse_scale = (1 - self.dephasing) * depolarising_factor * t2_factor
        longitudinal_scale = depolarising_factor * t1_factor
        return transverse_scale, longitudinal_scale, 1 - t1_factor

    def model(self, every_qubit: bool = False) -> NoiseModel:
        """Build the Aer noise model.

        Aer attaches errors by gate name, and silently ignores a name that matches no gate. The only single-qubit
        rotation in this model's basis is `u`, the machines' gate, so transpiling for it preserves the noise.

        Args:
            every_qubit: If false, only the `u` gates and the readout of qubit 0 are noisy. If true, the noise applies
                to every qubit and follows each basis gate; after a two-qubit gate it acts on both qubits.
        """
        model = aer_noise.NoiseModel(basis_gates=["u", "cx"])
        gate_error = self._build_gate_error()
        if gate_error is not None:
            if every_qubit:
                model.add_all_qubit_quantum_error(gate_error, ["u", "rx", "ry", "rz", "p"])
            else:
                model.add_quantum_error(gate_error, "u", [0])
        pair_error = self._build_pair_error(gate_error)
        if every_qubit and pair_error is not None:
            model.add_all_qubit_quantum_error(pair_error, ["cx", "cz", "swap"])
        if self.readout_0 or self.readout_1:
            confusion_matrix = [[1 - self.readout_0, self.readout_0], [self.readout_1, 1 - self.readout_1]]
            if every_qubit:
                model.add_all_qubit_readout_error(confusion_matrix)
            else:
                model.add_readout_error(confusion_matrix, [0])
        return model

    def _get_relaxation_times(self) -> tuple[float, float, float]:
        """Return ``(t1, t2, gate_time)``, with defaults in place of None."""
        t1 = self.t1 or math.inf
        return t1, self.t2 or 2 * t1, self.gate_time or 0.0

    def _build_gate_error(self) -> QuantumError | None:
        """Compose the single-qubit channels that follow each gate, or return None if there are none."""
        channels = []
        if self.dephasing:
            channels.append(aer_noise.pauli_error([("Z", self.dephasing / 2), ("I", 1 - self.dephasing / 2)]))
        if self.depolarising:
            channels.append(aer_noise.depolarizing_error(self.depolarising, 1))
        if self.gate_time:
            channels.append(aer_noise.thermal_relaxation_error(*self._get_relaxation_times()))
        return reduce(aer_noise.QuantumError.compose, channels) if channels else None

    def _build_pair_error(self, gate_error: QuantumError | None) -> QuantumError | None:
        """Compose the channels that follow each two-qubit gate, or return None if there are none."""
        if not self.two_qubit_depolarising:
            return None if gate_error is None else gate_error.tensor(gate_error)
        pair_error = aer_noise.depolarizing_error(self.two_qubit_depolarising, 2)
        if gate_error is None:
            return pair_error
        # Composing the errors themselves would give thousands of terms, of which Aer discards the least probable.
        qubit_channel = gate_error.to_quantumchannel()
        channel = pair_error.to_quantumchannel().compose(qubit_channel.tensor(qubit_channel))
        return aer_noise.kraus_error(Kraus(channel).data)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __str__(self) -> str:
        # A sweep stores this text as an axis label, so it follows the schema.
        record = NOISE_SCHEMA.to_record(self)
        return ", ".join(f"{name} = {value:g}" for name, value in record.items() if value) or "none"


NOISE_SCHEMA = RecordSchema(
    Noise,
    keys=("dephasing", "depolarising", "t1", "t2", "gate_time", "readout_0", "readout_1"),
    optional_keys=("two_qubit_depolarising",),
)


def _check_duration(name: str, value: float | None) -> float | None:
    """Return `value` as a positive float, or None if it is None."""
    if value is None:
        return None
    duration = check_float(name, value)
    if duration <= 0:
        raise InputError(f"{name} must be above 0, not {value}")
    return duration


def _parse_toml_arguments(text: str) -> dict[str, Any]:
    """Return the arguments of `Noise` from a noise file's text. `Noise` itself checks their ranges."""
    arguments = {}
    for raw_key, value in tomllib.loads(text).items():
        key = raw_key.lower().replace("-", "_").replace("izing", "ising")
        if key in arguments:
            raise InputError(f"key {key!r} is given twice, the second time as {raw_key!r}")
        arguments[key] = value

    version = check_integer("format", arguments.pop("format", FORMAT_VERSION), 1, sys.maxsize)
    if version != FORMAT_VERSION:
        raise InputError(f"its format is {version}, but this version of qusfc reads format {FORMAT_VERSION}")

    valid_keys = ", ".join(NOISE_SCHEMA.all_keys)
    if not arguments:
        raise InputError(f"it sets no noise parameter: valid keys are {valid_keys}")
    for key in arguments:
        if key not in NOISE_SCHEMA.all_keys:
            raise InputError(f"unknown key {key!r}: valid keys are {valid_keys}")
    for key, value in arguments.items():
        if isinstance(value, str):
            raise InputError(f"{key} must be a number with no quotes or unit, not {value!r:.60}")
    return arguments
