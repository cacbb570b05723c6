"""The machine: which gates act on which input, with which phases and how much dephasing."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
lazy from qiskit import QuantumCircuit

from qusfc.errors import InputError
from qusfc.storage.records import RecordSchema
from qusfc.tables.display import format_summary_html
from qusfc.tables.plurals import format_quantity
from qusfc.validation import (
    check_choice,
    check_finite,
    check_float,
    check_float_array,
    check_integer,
    check_probabilities,
)
lazy from qusfc.machines.circuits import build_parameterised_circuit

MAX_BITS = 22
# A chain's longest circuit contains every gate.
MAX_CHAIN_BITS = 16
# `Machine.circuit` creates a parameter for every gate.
MAX_CIRCUIT_BITS = 16
# In the dynamic form, the circuit of every input contains every gate.
MAX_DYNAMIC_BITS = 6

WIRINGS = ("subsets", "chain")
FORMS = ("resolved", "dynamic", "measured")

_PHASE_RULE_DESCRIPTIONS = {"ti": "target-independent phases", "free": "free phases"}
_MULTIPLE_OF_PI = re.compile(r"([+-]?)(\d+\.?\d*|\.\d+)?\*?(?:pi|π)(?:/(0*[1-9]\d*\.?\d*))?")
_MAX_PHASE = 1e6


@dataclass(frozen=True)
class Machine:
    """One working qubit, and 2^N gates that are controlled by N classical input bits.

    Gate k acts when ``k & x == k``, in ascending order of k. It has a preference p (the probability that it
    leaves the bit unchanged) and a phase φ (Eq. 4)::

        [[ √p,              e^{iφ} √(1−p) ],
         [ e^{−iφ} √(1−p),  −√p           ]]

    Args:
        bits: N, the number of input bits.
        phase: ``"ti"`` for the target-independent rule φ_k = π p_k; ``"free"`` to learn the phases; a number
            (or text such as ``"pi/2"``) for φ_0 = 0 and every other φ_k equal to it, which is Δ for one bit;
            or a sequence of each φ_k.
        dephasing: γ. After each gate that acts, the phase flips with probability γ/2.
        wiring: ``"subsets"``, as above, or Appendix A's ``"chain"``. There gates 2j and 2j + 1 are a one-bit
            machine on x_1, the block j, and blocks 0 to ``x >> 1`` act in sequence with a measurement after each.
            A number as the phase is then each block's Δ.

    Example:
        >>> print(Machine(phase="pi/2", dephasing=0.25))
        quantum, 1 bit, Δ = 0.5π, γ = 0.25
    """

    bits: int = 1
    phase: str | float | tuple[float, ...] = "ti"
    dephasing: float = 0.0
    wiring: str = "subsets"

    def __post_init__(self) -> None:
        object.__setattr__(self, "wiring", check_choice("wiring", self.wiring, WIRINGS))
        if self.is_chain:
            bits = check_integer("a chain's bits", self.bits, 1, MAX_CHAIN_BITS)
        else:
            bits = check_integer("bits", self.bits, 1, MAX_BITS)
        object.__setattr__(self, "bits", bits)
        object.__setattr__(self, "phase", parse_phase(self.phase))
        object.__setattr__(self, "dephasing", check_float("dephasing", self.dephasing, 0, 1))
        if isinstance(self.phase, tuple) and len(self.phase) != self.gates:
            raise InputError(f"phase has {len(self.phase)} values, but the machine has {self.gates} gates")

    @classmethod
    def classical(cls, bits: int = 1) -> Machine:
        """Return the matched classical machine (Eq. 3), which dephases completely after each gate."""
        return cls(bits, phase=0.0, dephasing=1.0)

    @property
    def is_classical(self) -> bool:
        return self.dephasing == 1

    @property
    def is_chain(self) -> bool:
        return self.wiring == "chain"

    @property
    def gates(self) -> int:
        """The number of gates, 2^N, which is also the number of inputs."""
        return 1 << self.bits

    @property
    def parameters(self) -> int:
        """The number of learned values: every preference, and then every phase if the phases are free."""
        return self.gates * (2 if self.phase == "free" else 1)

    def acting(self, x: int) -> np.ndarray:
        """Return the indices of the gates that act on input `x`, in order.

        >>> Machine(3).acting(5), Machine(3, wiring="chain").acting(4)
        (array([0, 1, 4, 5]), array([0, 2, 4]))
        """
        if self.is_chain:
            # The second gate of each block acts only if x_1 is set.
            step = 1 if x & 1 else 2
            return np.arange(0, x + 1, step)
        gate_indices = np.zeros(1, dtype=np.int64)
        for bit in range(self.bits):
            if x >> bit & 1:
                gate_indices = np.concatenate([gate_indices, gate_indices | (1 << bit)])
        return gate_indices

    def dephasing_after(self, gates: np.ndarray) -> np.ndarray:
        """Return γ after each of `gates`, which act on one input. A chain's measurements count as γ = 1."""
        dephasing = np.full(len(gates), self.dephasing)
        if self.is_chain:
            is_last_in_block = np.diff(gates >> 1, append=-1) != 0
            dephasing[is_last_in_block] = 1
        return dephasing

    def fixed_phases(self) -> np.ndarray | None:
        """Return each φ_k, [gates], or None if the phases change during learning."""
        if isinstance(self.phase, str):
            return None
        if isinstance(self.phase, tuple):
            return np.array(self.phase)
        gate_indices = np.arange(self.gates)
        # The phase is zero for gate 0, and in a chain for the first gate of every block.
        has_phase = gate_indices & 1 if self.is_chain else gate_indices
        return np.where(has_phase, self.phase, 0.0)

    def phases(self, values: np.ndarray) -> np.ndarray:
        """Return each φ_k, [gates, rows], for numeric or symbolic `values` of shape [parameters, rows]."""
        fixed_phases = self.fixed_phases()
        if fixed_phases is not None:
            return np.broadcast_to(fixed_phases[:, None], values.shape)
        return values[self.gates :] if self.phase == "free" else math.pi * values

    def values(self, preferences: ArrayLike, phases: ArrayLike | None = None) -> np.ndarray:
        """Validate arrays of shape [rows, gates], and return them in the backends' layout, [parameters, rows]."""
        preferences = check_probabilities("preferences", self._check_gate_array("preferences", preferences))
        if phases is None:
            if self.phase == "free":
                raise InputError('phases is required for a machine with phase="free", but is None')
            return preferences.T.copy()

        phases = self._check_gate_array("phases", phases)
        if self.phase == "free":
            if len(preferences) != len(phases):
                raise InputError(
                    "preferences and phases must have the same number of rows, "
                    f"not {len(preferences)} and {len(phases)}"
                )
            return np.ascontiguousarray(np.hstack([preferences, phases]).T)

        expected_phases = self.phases(preferences.T).T
        if phases.shape != expected_phases.shape or not np.allclose(phases, expected_phases):
            raise InputError(
                f"phases differ from the machine's own phases, which phase={self.phase!r:.60} determines: "
                'use phase="free" to pass others'
            )
        return preferences.T.copy()

    def _check_gate_array(self, name: str, values: ArrayLike) -> np.ndarray:
        """Return `values` as a finite float array of shape [rows, gates]."""
        array = np.atleast_2d(check_float_array(name, values))
        if array.ndim != 2 or array.shape[1] != self.gates:
            raise InputError(f"{name} must have the shape [rows, {self.gates}], not {list(array.shape)}")
        return check_finite(name, array)

    def check_form(self, form: str) -> str:
        """Return `form` in lower case, or raise `InputError` if this machine does not support it."""
        form = check_choice("form", form, FORMS)
        if form == "measured" and not self.is_classical:
            raise InputError(
                f'form="measured" requires the classical machine (dephasing=1), not dephasing={self.dephasing:g}: '
                "measurement destroys coherence"
            )
        if form == "dynamic" and self.is_chain:
            raise InputError('wiring="chain" has no dynamic form: use form="resolved"')
        if form == "dynamic" and self.bits > MAX_DYNAMIC_BITS:
            raise InputError(f'form="dynamic" supports at most {MAX_DYNAMIC_BITS} bits, not {self.bits}')
        return form

    def circuit(self, x: int = 0, *, form: str = "resolved", measure: bool = True) -> QuantumCircuit:
        """Build the Qiskit circuit for input `x`, with parameters ``p[k]`` (and ``phi[k]`` if the phases are free).

        Args:
            x: The input, as an integer whose lowest bit is x_1.
            form: ``"resolved"`` contains only the gates that act. ``"dynamic"`` reads the input into classical
                bits and selects gates with ``if_test``. ``"measured"`` is the classical machine with mid-circuit
                measurements between its gates.
            measure: Whether to end by measuring the working qubit into the register ``y``.

        Example:
            >>> Machine().circuit(x=1).count_ops()["u"]
            2
        """
        check_integer("the bits of a circuit with parameters", self.bits, 1, MAX_CIRCUIT_BITS)
        x = check_integer("x", x, 0, self.gates - 1)
        return build_parameterised_circuit(self, x, self.check_form(form), measure)

    def _repr_html_(self) -> str:
        wiring = "blocks 0 to x >> 1 act in sequence" if self.is_chain else "gate k acts when k & x == k"
        return format_summary_html(
            [("machine", self), ("gates", f"{self.gates:,}: {wiring}"), ("learned values", f"{self.parameters:,}")]
        )

    def __str__(self) -> str:
        size = format_quantity(self.bits, "bit")
        if self.is_chain:
            size += " in a chain of blocks"
        if self.is_classical:
            return f"classical, {size}"
        description = f"quantum, {size}, {self._describe_phase()}"
        if self.dephasing:
            description += f", γ = {self.dephasing:g}"
        return description

    def _describe_phase(self) -> str:
        if isinstance(self.phase, str):
            return _PHASE_RULE_DESCRIPTIONS[self.phase]
        if isinstance(self.phase, tuple):
            return "given phases"
        return f"Δ = {self.phase / math.pi:.4g}π" if self.phase else "Δ = 0"


MACHINE_SCHEMA = RecordSchema(Machine, keys=("bits", "phase", "dephasing", "wiring"))


def check_machine(machine: object) -> Machine:
    """Return `machine`, or raise `InputError` if it is not a `Machine`."""
    if not isinstance(machine, Machine):
        raise InputError(f"machine must be a qusfc.Machine, not {machine!r:.60}")
    return machine


def parse_phase(phase: str | float | Iterable[str | float]) -> str | float | tuple[float, ...]:
    """Parse a phase rule, an angle or several angles, given as numbers or as text.

    >>> parse_phase("TI"), round(parse_phase("3pi/4"), 3), parse_phase("0, 1.5")
    ('ti', 2.356, (0.0, 1.5))
    """
    if isinstance(phase, str):
        rule = phase.strip().lower()
        if rule in _PHASE_RULE_DESCRIPTIONS:
            return rule
        if "," not in phase:
            return _check_angle(phase)
        phase = phase.split(",")
    if isinstance(phase, Iterable):
        return tuple(_check_angle(angle) for angle in phase)
    return _check_angle(phase)


def _check_angle(angle: str | float) -> float:
    """Return a number, or text such as ``"1.5"`` or ``"3pi/4"``, as an angle in radians."""
    if isinstance(angle, str):
        angle = _parse_angle(angle)
    return check_float("phase", angle, -_MAX_PHASE, _MAX_PHASE)


def _parse_angle(text: str) -> float:
    match = _MULTIPLE_OF_PI.fullmatch(text.lower().replace(" ", ""))
    if match:
        sign, factor, divisor = match.groups()
        return float(sign + (factor or "1")) * math.pi / float(divisor or 1)
    try:
        return float(text)
    except ValueError:
        raise InputError(f"phase must be ti, free or an angle such as pi/2, not {text!r}") from None
