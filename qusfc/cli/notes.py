"""Notes: one-line messages on standard error that do not fail the command."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy from qusfc.learning.branching.program import DOCUMENT_KIND, BranchingProgram
lazy from qusfc.learning.learned_machine import LearnedMachine
lazy from qusfc.learning.one_qubit_model import OneQubitModel
lazy from qusfc.storage.output_checks import read_file_kind


def print_note(message: str) -> None:
    print(f"Note: {message}", file=sys.stderr)


@contextmanager
def print_warnings_as_notes() -> Iterator[list[str]]:
    """Print the first line of each distinct warning as a note. Yields the list that collects those lines."""
    notes: list[str] = []

    def show_warning(message: Warning | str, *_arguments: object, **_keywords: object) -> None:
        note = str(message).partition("\n")[0].rstrip(":")
        if note not in notes:
            notes.append(note)
            print_note(note)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show_warning
        yield notes


def load_machine_with_note(path: Path) -> OneQubitModel:
    """Load a saved machine or branching program, and print a note if it did not converge."""
    learned = BranchingProgram.load(path) if read_file_kind(path) == DOCUMENT_KIND else LearnedMachine.load(path)
    if learned.converged is False:
        print_note(f"the machine in {path} did not converge")
    return learned
