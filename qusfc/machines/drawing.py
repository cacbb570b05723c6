"""Circuit diagrams."""

import io
from pathlib import Path

lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure
lazy from qiskit import QuantumCircuit

from qusfc.errors import InputError
from qusfc.storage.file_io import write_bytes
from qusfc.storage.paths import FilePath

MAX_OPERATIONS = 256
_FOLD_COLUMNS = 32


def can_draw(circuit: QuantumCircuit) -> bool:
    """Return whether `circuit` has at most `MAX_OPERATIONS` operations."""
    return len(circuit) <= MAX_OPERATIONS


def draw_circuit(circuit: QuantumCircuit, title: str, path: FilePath | None = None) -> Figure:
    """Draw `circuit` as a matplotlib figure, and save it if `path` is given."""
    figure = circuit.draw("mpl", fold=_FOLD_COLUMNS, style="iqp", cregbundle=False)
    # Otherwise pyplot would retain every figure, and a notebook would display this one twice.
    pyplot.close(figure)
    figure.axes[0].set_title(title, fontsize=10, loc="left")
    if path is not None:
        _save_diagram(figure, path)
    return figure


def _save_diagram(figure: Figure, path: FilePath) -> None:
    file_format = Path(path).suffix.removeprefix(".") or None
    # Without matplotlib's version in its metadata, a committed PNG changes only when its pixels do.
    metadata = {"Software": None} if file_format == "png" else None
    buffer = io.BytesIO()
    try:
        figure.savefig(buffer, format=file_format, dpi=100, bbox_inches="tight", metadata=metadata)
    except ValueError as error:
        raise InputError(f"cannot write {path}: {error}") from None
    write_bytes(path, buffer.getvalue())
