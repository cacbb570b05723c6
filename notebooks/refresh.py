"""Execute notebooks, and save outputs that a code host can display.

Usage: python notebooks/refresh.py [NOTEBOOK ...]. The default is every notebook in this directory.
"""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

# Without its kernel a widget displays an error, which would hide the static image that is saved with it.
WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"


def refresh_notebook(path: Path) -> None:
    """Execute the notebook at `path` and overwrite it, without widget state, timestamps or a Python version."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, store_widget_state=False, coalesce_streams=True).execute()
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(WIDGET_MIME_TYPE, None)
    nbformat.write(notebook, path)


def main() -> None:
    paths = [Path(argument) for argument in sys.argv[1:]]
    for path in paths or sorted(Path(__file__).parent.glob("*.ipynb")):
        refresh_notebook(path)


if __name__ == "__main__":
    main()
