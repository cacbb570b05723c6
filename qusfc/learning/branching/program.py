"""A branching program: one working qubit, and gates that are each conditioned on one input bit or on none."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
lazy from qiskit import QuantumCircuit

from qusfc.backends.contract import SeedLike
from qusfc.backends.execution import ExecutionContext
from qusfc.backends.machine_evaluation import RotationBatch, evaluate_rotation_batches
from qusfc.errors import InputError
from qusfc.learning.one_qubit_model import MAX_CIRCUIT_DEPTH, OneQubitModel
from qusfc.machines.machine import MAX_BITS
from qusfc.storage.documents import read_document, write_document
from qusfc.storage.paths import FilePath
from qusfc.tables.display import format_summary_html
from qusfc.tables.plurals import format_quantity
from qusfc.targets.symmetric import (
    MAX_SYMMETRIC_BITS,
    SYMMETRIC_PREFIX,
    BranchingTarget,
    SymmetricTarget,
    resolve_branching_target,
)
from qusfc.targets.target import Target
from qusfc.targets.text import parse_target_text
from qusfc.validation import check_choice, check_finite, check_float_array, check_integer
lazy from qusfc.machines.circuits import append_output_measurement, build_branching_circuit, build_gate_sequence

DOCUMENT_KIND = "branching program"
FORMAT_VERSION = 1
UNCONDITIONED = -1
FORMS = ("resolved", "dynamic")
# The limit on circuits × gates in one step, whose angles are all in memory at once.
MAX_STEP_GATES = 25_000_000

# A simulator evaluates the inputs in chunks of this many circuits × gates.
_CHUNK_GATES = 1 << 21


@dataclass(frozen=True, eq=False, repr=False)
class BranchingProgram(OneQubitModel):
    """One working qubit, and a sequence of gates that are each conditioned on one input bit or on none.

    The qubit starts in |0⟩, and its measurement is the output. An input is x, or its bits as text with x_1 last.

    Attributes:
        bits: N, the number of input bits, up to 63.
        controls: For each gate, the index of the input bit that must be 1 for it to act (0 for x_1), or -1 if it is
            unconditioned: [gates]. If no gate is unconditioned, an identity is prepended, so that no circuit is empty.
        angles: θ, φ and λ of each gate, as in Qiskit's ``u``: [gates, 3].
        target: The target that it was trained on.
        converged: Whether it met the tolerance.

    Example:
        >>> parity = BranchingProgram(2, [0, 1], [[np.pi, 0, 0]] * 2)
        >>> parity.gate_count, parity.predict()
        (2, array([0, 1, 1, 0]))
    """

    bits: int
    controls: np.ndarray
    angles: np.ndarray
    _: KW_ONLY
    target: BranchingTarget | None = None
    converged: bool | None = None

    def __post_init__(self) -> None:
        bits = check_integer("bits", self.bits, 1, MAX_SYMMETRIC_BITS)
        controls = _check_controls(self.controls, bits)
        angles = check_finite("angles", check_float_array("angles", self.angles))
        if angles.size == 0:
            angles = angles.reshape(0, 3)
        if angles.shape != (controls.size, 3):
            raise InputError(f"angles must have the shape [{controls.size}, 3], not {list(angles.shape)}")
        if UNCONDITIONED not in controls:
            controls = np.insert(controls, 0, UNCONDITIONED)
            angles = np.insert(angles, 0, 0, axis=0)
        if controls.size > MAX_CIRCUIT_DEPTH:
            raise InputError(f"controls has {controls.size:,} gates, above the limit of {MAX_CIRCUIT_DEPTH:,}")
        self._check_converged_flag()
        controls.flags.writeable = False
        angles.flags.writeable = False
        object.__setattr__(self, "bits", bits)
        object.__setattr__(self, "controls", controls)
        object.__setattr__(self, "angles", angles)
        if self.target is not None:
            object.__setattr__(self, "target", resolve_branching_target(self.target, bits))

    @property
    def gate_count(self) -> int:
        """The number of conditioned gates."""
        return int(np.count_nonzero(self.controls != UNCONDITIONED))

    def save(self, path: FilePath) -> None:
        """Write the program as JSON, with every value exact."""
        document = {
            "bits": self.bits,
            "converged": self.converged,
            "target": None if self.target is None else str(self.target),
            "controls": self.controls.tolist(),
            "angles": self.angles.tolist(),
        }
        write_document(path, DOCUMENT_KIND, FORMAT_VERSION, document)

    @classmethod
    def load(cls, path: FilePath) -> BranchingProgram:
        """Read a file that `save` wrote."""
        return read_document(path, DOCUMENT_KIND, FORMAT_VERSION, cls._from_document)

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> BranchingProgram:
        target = None if document["target"] is None else _parse_saved_target(document["target"])
        return cls(
            document["bits"], document["controls"], document["angles"], target=target, converged=document["converged"]
        )

    def check_form(self, form: str) -> str:
        """Return `form` in lower case, or raise `InputError` unless it is ``"resolved"`` or ``"dynamic"``."""
        return check_choice("form", form, FORMS)

    def find_acting_gates(self, inputs: np.ndarray) -> np.ndarray:
        """Return whether each gate acts on each of the integer `inputs`: [inputs, gates]."""
        # The last column is the one that the control -1 selects.
        conditions = np.ones((inputs.size, self.bits + 1), dtype=bool)
        conditions[:, :-1] = (inputs[:, None] >> np.arange(self.bits)) & 1
        return conditions.take(self.controls, axis=1)

    def circuit(self, x: int | str, *, form: str = "resolved", measure: bool = True) -> QuantumCircuit:
        """Return the Qiskit circuit for input `x`.

        Args:
            form: ``"resolved"`` contains only the gates that act, with barriers so that no transpiler merges them.
                ``"dynamic"`` reads the input into classical bits, and selects each gate with ``if_test``.
            measure: Whether to end by measuring the working qubit into the register ``y``.
        """
        x = self.parse_input(x)
        if self.check_form(form) == "dynamic":
            circuit = build_branching_circuit(self.bits, self.controls, self.angles, x)
        else:
            acting_angles = self.angles[self.find_acting_gates(np.array([x]))[0]]
            circuit = build_gate_sequence(acting_angles.tolist(), [0] * len(acting_angles), "resolved")
        return append_output_measurement(circuit) if measure else circuit

    def _evaluate_inputs(self, inputs: tuple[int, ...] | None, context: ExecutionContext[SeedLike]) -> np.ndarray:
        if inputs is None and self.bits > MAX_BITS:
            raise InputError(
                f"inputs (--input) is required for a program of more than {MAX_BITS} bits: this one has {self.bits}"
            )
        x_values = np.arange(1 << self.bits) if inputs is None else np.array(inputs, dtype=np.int64)
        chunk_size = _CHUNK_GATES // self.controls.size
        if context.backend.is_device:
            # Each job has a fixed cost, so all inputs run in one step.
            check_step_gates(x_values.size * self.controls.size, "inputs")
            chunk_size = x_values.size
        chunks = []
        with context.open_run(DOCUMENT_KIND, self.controls, self.angles, x_values, context.shots) as run:
            for start in range(0, x_values.size, chunk_size):
                acting = self.find_acting_gates(x_values[start : start + chunk_size])
                chunks += evaluate_rotation_batches([RotationBatch(self.angles, acting, run.shots)], run, start)
        # Rounding errors accumulate over the gates.
        return np.concatenate(chunks).clip(0, 1)

    def _describe_size(self) -> str:
        return f"{format_quantity(self.bits, 'bit')}, {format_quantity(self.gate_count, 'conditioned gate')}"

    def _get_heading(self) -> str:
        return f"Branching program: {self._describe_size()}"

    def _get_training_rows(self) -> list[tuple[str, str]]:
        if self.target is None:
            return []
        return [("target", self.target.brief)]

    def __repr__(self) -> str:
        return " ".join([f"{self._get_heading()}.", *self._describe_training()])

    def _repr_html_(self) -> str:
        rows = [(DOCUMENT_KIND, self._describe_size()), *self._get_training_rows()]
        if self.converged is not None:
            rows.append(("converged", "yes" if self.converged else "no"))
        return format_summary_html(rows)


def check_step_gates(gate_count: int, factors: str) -> None:
    """Reject a step whose circuits × gates, `gate_count`, exceeds the limit. `factors` names what can be reduced."""
    if gate_count > MAX_STEP_GATES:
        raise InputError(
            f"the circuits have {gate_count:,} gates in total, above the limit of {MAX_STEP_GATES:,}: "
            f"use fewer {factors}"
        )


def _check_controls(controls: object, bits: int) -> np.ndarray:
    array = check_float_array("controls", controls)
    if array.ndim != 1:
        raise InputError(f"controls must have the shape [gates], not {list(array.shape)}")
    is_valid = np.isin(array, range(UNCONDITIONED, bits))
    if not is_valid.all():
        raise InputError(
            f"each of controls must be a bit index from 0 to {bits - 1}, or {UNCONDITIONED} for an unconditioned "
            f"gate, not {array[~is_valid][0]:g}"
        )
    return array.astype(np.int64)


def _parse_saved_target(text: str) -> BranchingTarget:
    """Parse a document's target as text, never as a path: loading one file must not open another."""
    if text.startswith(SYMMETRIC_PREFIX):
        return SymmetricTarget.from_text(text)
    return Target(parse_target_text(text, None))
