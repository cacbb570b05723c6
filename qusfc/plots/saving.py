"""Renders figures to files, reproducibly."""

import io
import threading
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from qusfc.storage.file_io import write_bytes

_DOTS_PER_INCH = 300
# Without a date, the same seed gives the same bytes.
_UNDATED_METADATA: dict[str, dict[str, Any]] = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
# `rc_context` changes global state, which concurrent calls would restore in the wrong order.
_RC_LOCK = threading.Lock()


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure at print resolution, in the format that the suffix of `path` names."""
    write_bytes(path, render_figure(figure, path.suffix.lower()))


def render_png_and_pdf(figure: Figure) -> tuple[bytes, bytes]:
    """Return the contents of a figure's PNG and PDF files. This freezes its layout."""
    png = render_figure(figure, ".png")
    # The PDF reuses the PNG's layout, because computing a layout takes as long as drawing.
    figure.set_layout_engine(None)
    return png, render_figure(figure, ".pdf")


def render_figure(figure: Figure, suffix: str) -> bytes:
    """Return the contents of a figure's file, in the format that `suffix` (such as ``".pdf"``) names."""
    buffer = io.BytesIO()
    # Journals reject the default Type 3 fonts.
    with _RC_LOCK, rc_context({"pdf.fonttype": 42, "svg.hashsalt": "qusfc"}):
        figure.savefig(
            buffer, format=suffix.removeprefix("."), dpi=_DOTS_PER_INCH, metadata=_UNDATED_METADATA.get(suffix)
        )
    return buffer.getvalue()
