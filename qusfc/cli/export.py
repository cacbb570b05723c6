"""The `qusfc export` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from qusfc.cli.notes import load_machine_with_note, print_note
from qusfc.cli.options import InputsOption
from qusfc.errors import InputError
from qusfc.tables.plurals import format_quantity
lazy from qusfc.report.export import export_learned_machine, export_unbound_machines


def run_export(
    output_directory: Annotated[Path, Option("--out", help="The output directory.")] = Path("circuits"),
    machine: Annotated[
        Path | None, Option(help="A saved machine or branching program.  [default: the one-bit machines, unbound]")
    ] = None,
    inputs: InputsOption = None,
    form: Annotated[str | None, Option(help="resolved, dynamic or measured.  [default: resolved]")] = None,
) -> None:
    """Write machines as OpenQASM 3 files and drawings."""
    if machine is not None:
        learned = load_machine_with_note(machine)
        paths = export_learned_machine(learned, output_directory, inputs or None, "resolved" if form is None else form)
    elif inputs or form is not None:
        raise InputError("--input and --form require --machine, since they select among a learned machine's circuits")
    else:
        paths = export_unbound_machines(output_directory)
    for path in paths:
        if path.with_suffix(".png") not in paths:
            print_note(f"{path.name} is too long to draw")
    print(f"Wrote {format_quantity(len(paths), 'file')} to {output_directory}")
