"""Exports machines to a directory, as OpenQASM 3 files and circuit drawings."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from qiskit import QuantumCircuit

from qusfc.errors import InputError
from qusfc.learning.one_qubit_model import OneQubitModel
from qusfc.machines.drawing import can_draw, draw_circuit
from qusfc.machines.machine import FORMS, Machine
from qusfc.qasm import rewrite_for_qasm3, to_qasm
from qusfc.storage.file_io import write_text
from qusfc.storage.output_checks import check_output_path
from qusfc.storage.paths import FilePath

# The limit on a machine's bits for exporting the circuits of all its inputs.
MAX_BITS_FOR_ALL_INPUTS = 4

UNBOUND_MACHINES = {
    "quantum_delta_0": Machine(phase=0),
    "quantum_ti": Machine(phase="ti"),
    "quantum_free": Machine(phase="free"),
    "dephased": Machine(phase=0, dephasing=0.5),
    "classical": Machine.classical(),
}

_INPUT_ZERO_NOTES = {
    "resolved": "For x = 0, leave out everything from the barrier to the last measurement.",
    "dynamic": "For x = 0, leave out the x gate on the source qubit.",
    "measured": "For x = 0, leave out the first measurement and the second U.",
}


class CircuitExport(NamedTuple):
    """A circuit, with the stem of its file names and the description that heads its OpenQASM file."""

    name: str
    circuit: QuantumCircuit
    description: str


def generate_unbound_circuits() -> Iterator[CircuitExport]:
    """Yield each of `UNBOUND_MACHINES` in each of its forms, for x = 1, on which both gates act."""
    for name, machine in UNBOUND_MACHINES.items():
        for form in FORMS:
            if form == "measured" and not machine.is_classical:
                continue
            description = f"Machine: {machine}. Form: {form}. Input: x = 1.\n{_INPUT_ZERO_NOTES[form]}"
            if machine.phase == "ti":
                description += "\nThe target-independent rule is phi_k = pi p_k."
            yield CircuitExport(f"{name}_{form}", machine.circuit(x=1, form=form), description)


def export_unbound_machines(output_directory: FilePath = "circuits") -> list[Path]:
    """Write the circuits of `generate_unbound_circuits` as OpenQASM 3 and as drawings, and return the paths."""
    return _write_circuits(output_directory, list(generate_unbound_circuits()))


def export_learned_machine(
    learned: OneQubitModel,
    output_directory: FilePath,
    inputs: Iterable[int | str] | None = None,
    form: str = "resolved",
) -> list[Path]:
    """Write the circuit of `learned` for each of `inputs` (by default all), and return the paths.

    A circuit that is too long to draw is written only as OpenQASM 3.

    Raises:
        InputError: If `inputs` is None and the machine has more than `MAX_BITS_FOR_ALL_INPUTS` bits.
    """
    bits = learned.bits
    form = learned.check_form(form)
    input_values: Iterable[int]
    if inputs is not None:
        input_values = dict.fromkeys(learned.parse_input(x) for x in inputs)
    elif bits <= MAX_BITS_FOR_ALL_INPUTS:
        input_values = range(1 << bits)
    else:
        raise InputError(
            f"inputs (--input) is required for a machine of more than {MAX_BITS_FOR_ALL_INPUTS} bits: "
            f"this one has {bits} bits and {1 << bits:,} circuits"
        )
    exports = [CircuitExport(f"x_{x:0{bits}b}_{form}", *learned.described(x, form)) for x in input_values]
    return _write_circuits(output_directory, exports)


def _write_circuits(output_directory: FilePath, exports: Sequence[CircuitExport]) -> list[Path]:
    for export in exports:
        for suffix in (".qasm", ".png"):
            check_output_path(Path(output_directory, export.name + suffix), "the export")
    written_paths = []
    for name, circuit, description in exports:
        qasm_path = Path(output_directory, f"{name}.qasm")
        drawing_path = Path(output_directory, f"{name}.png")
        written_paths.append(qasm_path)
        if can_draw(circuit):
            draw_circuit(rewrite_for_qasm3(circuit), description.splitlines()[0], drawing_path)
            written_paths.append(drawing_path)
        else:
            # An earlier export's drawing would show the circuit that was just replaced.
            drawing_path.unlink(missing_ok=True)
        write_text(qasm_path, to_qasm(circuit, description))
    return written_paths
