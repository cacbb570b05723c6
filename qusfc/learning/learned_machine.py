"""A trained machine, which can be saved, loaded, evaluated, drawn and exported."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
lazy from qiskit import QuantumCircuit

from qusfc.backends.contract import SeedLike, Template
from qusfc.backends.execution import ExecutionContext
from qusfc.backends.machine_evaluation import evaluate_template
from qusfc.errors import InputError
from qusfc.learning.one_qubit_model import MAX_CIRCUIT_DEPTH, OneQubitModel
from qusfc.machines.machine import MACHINE_SCHEMA, Machine, check_machine
from qusfc.storage.documents import read_document, write_document
from qusfc.storage.paths import FilePath
from qusfc.tables.display import format_summary_html
from qusfc.targets.target import Target
from qusfc.targets.text import parse_target_text
from qusfc.validation import check_float
lazy from qusfc.machines.circuits import build_machine_circuit, compute_euler_angles, compute_polar_angles
lazy from qusfc.qasm import replace_dephasing_with_measurements

DOCUMENT_KIND = "learned machine"
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class LearnedMachine(OneQubitModel):
    """A machine with values for its gates, as `Result.learned` returns it. An input is x, or its bits as text.

    Attributes:
        machine: The wiring, phase rule and dephasing.
        preferences, phases: Those of each gate, [gates]. The phases may be omitted unless they are free.
        target: The target that it was trained on.
        fidelity: Its fidelity to `target`, as measured at the end of learning, with that run's backend and noise.
        converged: Whether it met the tolerance.

    Example:
        >>> learned = LearnedMachine(Machine(phase=0), [0.9, 0.2])
        >>> learned.probabilities().round(6), int(learned.predict(0))
        (array([0.1, 0.5]), 0)
    """

    machine: Machine
    preferences: np.ndarray
    phases: np.ndarray = None  # type: ignore[assignment]
    _: KW_ONLY
    target: Target | None = None
    fidelity: float | None = None
    converged: bool | None = None

    def __post_init__(self) -> None:
        machine = check_machine(self.machine)
        values = machine.values(self.preferences, self.phases)
        if values.shape[1] != 1:
            raise InputError(f"preferences must have one row, not {values.shape[1]:,}")
        self._check_converged_flag()
        object.__setattr__(self, "bits", machine.bits)
        arrays = {"preferences": values[: machine.gates, 0], "phases": machine.phases(values)[:, 0]}
        for name, array in arrays.items():
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        if self.target is not None:
            object.__setattr__(self, "target", Target.of(self.target, machine.bits))
        if self.fidelity is not None:
            object.__setattr__(self, "fidelity", check_float("fidelity", self.fidelity, 0, 1))

    def save(self, path: FilePath) -> None:
        """Write the machine as JSON, with every value exact."""
        document = {
            "machine": MACHINE_SCHEMA.to_record(self.machine),
            "fidelity": self.fidelity,
            "converged": self.converged,
            "target": None if self.target is None else str(self.target),
            "preferences": self.preferences.tolist(),
            "phases": self.phases.tolist() if self.machine.phase == "free" else None,
        }
        write_document(path, DOCUMENT_KIND, FORMAT_VERSION, document)

    @classmethod
    def load(cls, path: FilePath) -> LearnedMachine:
        """Read a file that `save` wrote."""
        return read_document(path, DOCUMENT_KIND, FORMAT_VERSION, cls._from_document)

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> LearnedMachine:
        machine = MACHINE_SCHEMA.from_record(document["machine"])
        # The target is parsed as text, never as a path: loading one file must not open another.
        target = None if document["target"] is None else Target(parse_target_text(document["target"], None))
        return cls(
            machine,
            document["preferences"],
            document["phases"],
            target=target,
            fidelity=document["fidelity"],
            converged=document["converged"],
        )

    def check_form(self, form: str) -> str:
        """Return `form` in lower case, or raise `InputError` if the machine does not support it."""
        return self.machine.check_form(form)

    def circuit(self, x: int | str, *, form: str = "resolved", measure: bool = True) -> QuantumCircuit:
        """Return the Qiskit circuit for input `x`, with its values bound. The options are as in `Machine.circuit`."""
        machine = self.machine
        x = self.parse_input(x)
        form = machine.check_form(form)
        gates = np.arange(machine.gates) if form == "dynamic" else machine.acting(x)
        if gates.size > MAX_CIRCUIT_DEPTH:
            raise InputError(
                f"the circuit for x={x} has {gates.size:,} gates, which exceeds the limit of {MAX_CIRCUIT_DEPTH:,}"
            )
        polar_angles = compute_polar_angles(self.preferences[gates])
        euler_angles = np.column_stack(compute_euler_angles(polar_angles, self.phases[gates]))
        angles_by_gate = dict(zip(gates.tolist(), euler_angles.tolist(), strict=True))
        return build_machine_circuit(machine, x, angles_by_gate, form, measure)

    def _evaluate_inputs(self, inputs: tuple[int, ...] | None, context: ExecutionContext[SeedLike]) -> np.ndarray:
        template = context.backend.check_template(Template(self.machine, only=inputs))
        return evaluate_template(template, self.machine.values(self.preferences, self.phases), context)[:, 0]

    def _build_exported_circuit(self, x: int, form: str) -> QuantumCircuit:
        circuit = self.circuit(x, form=form)
        if self.machine.is_chain and form == "resolved":
            return replace_dephasing_with_measurements(circuit)
        return circuit

    def _get_heading(self) -> str:
        return f"Machine: {self.machine}"

    def _get_training_rows(self) -> list[tuple[str, str]]:
        rows = []
        if self.target is not None:
            rows.append(("target", self.target.brief))
        if self.fidelity is not None:
            rows.append(("fidelity", f"{self.fidelity:.6g}"))
        return rows

    def __repr__(self) -> str:
        return " ".join([f"Learned machine: {self.machine}.", *self._describe_training()])

    def _repr_html_(self) -> str:
        rows = [("machine", str(self.machine)), *self._get_training_rows()]
        if self.converged is False:
            rows.append(("converged", "no"))
        for label, array in (("preferences", self.preferences), ("phases", self.phases)):
            rows.append((label, np.array2string(array, precision=3, threshold=16, suppress_small=True)))
        return format_summary_html(rows)
