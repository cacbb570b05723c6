"""Branching programs on one classical bit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qusfc.errors import InputError


class ClassicalGate(NamedTuple):
    """An operation on the working bit.

    Attributes:
        operation: ``"flip"`` negates the bit, and ``"reset"`` sets it to 0.
        control: The index of the input bit that conditions the gate (0 for x_1), or -1 for none.
        control_value: The value of that input bit for which the gate acts.
    """

    operation: Literal["flip", "reset"]
    control: int
    control_value: int = 1


class AffineFunction(NamedTuple):
    """The XOR of `constant` and of the input bits in `mask`."""

    mask: int
    constant: int


class DecisionRule(NamedTuple):
    """If the input bit with the index `control` equals `control_value`, the output is `function`."""

    control: int
    control_value: int
    function: AffineFunction


@dataclass(frozen=True)
class ClassicalProgram:
    """A sequence of gates on one working bit, which starts at 0 and is the output.

    Example:
        >>> rule = DecisionRule(control=0, control_value=0, function=AffineFunction(mask=0, constant=0))
        >>> program = ClassicalProgram.from_decision_list(2, [rule], AffineFunction(mask=0b10, constant=0))
        >>> print(program)
        flip if x2 = 1
        reset if x1 = 0
        >>> program.predict([0, 1, 2, 3])
        array([0, 0, 0, 1])
    """

    bits: int
    gates: tuple[ClassicalGate, ...]

    @classmethod
    def from_decision_list(cls, bits: int, rules: Sequence[DecisionRule], default: AffineFunction) -> ClassicalProgram:
        """Return the program that applies the first of `rules` whose condition holds, or else `default`.

        The last reset decides the output, so the rules are compiled in reverse. A rule's function is XORed in before
        and after its reset, which cancels unless the reset acts.
        """
        gates = []
        pending = default
        for rule in reversed(rules):
            gates += _build_flips(pending.mask ^ rule.function.mask, pending.constant ^ rule.function.constant)
            gates.append(ClassicalGate("reset", rule.control, rule.control_value))
            pending = rule.function
        gates += _build_flips(pending.mask, pending.constant)
        return cls(bits, tuple(gates))

    @property
    def gate_count(self) -> int:
        """The number of conditioned gates."""
        return sum(gate.control >= 0 for gate in self.gates)

    def predict(self, inputs: ArrayLike) -> np.ndarray:
        """Return the output bit for each integer in `inputs`, whose lowest bit is x_1."""
        values = np.asarray(inputs)
        max_input = (1 << self.bits) - 1
        if values.size and (values.dtype.kind not in "iu" or values.min() < 0 or values.max() > max_input):
            raise InputError(f"inputs must be integers from 0 to {max_input}, not {inputs!r:.60}")
        values = values.astype(np.int64)
        state = np.zeros_like(values)
        for gate in self.gates:
            is_active = gate.control < 0 or (values >> gate.control) & 1 == gate.control_value
            state = np.where(is_active, 1 - state if gate.operation == "flip" else 0, state)
        return state

    def __str__(self) -> str:
        lines = []
        for gate in self.gates:
            condition = f" if x{gate.control + 1} = {gate.control_value}" if gate.control >= 0 else ""
            lines.append(gate.operation + condition)
        return "\n".join(lines)


def _build_flips(mask: int, constant: int) -> list[ClassicalGate]:
    """Return the gates that XOR an affine function into the working bit."""
    controls = [index for index in range(mask.bit_length()) if mask >> index & 1]
    if constant:
        controls.append(-1)
    return [ClassicalGate("flip", control) for control in controls]
