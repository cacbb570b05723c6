"""The notebooks' links and saved outputs. nbmake executes the notebooks themselves."""

import re
import runpy
from pathlib import Path

import nbformat
import pytest

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "notebooks"


@pytest.fixture(params=sorted(path.name for path in NOTEBOOK_DIRECTORY.glob("*.ipynb")))
def cells(request):
    return nbformat.read(NOTEBOOK_DIRECTORY / request.param, as_version=4).cells


def get_markdown(cells):
    return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


def test_relative_links_resolve_under_the_jupyter_server_root(cells):
    targets = re.findall(r"\]\((?!https://)([^)#]+)", get_markdown(cells))
    assert set(targets) <= {path.name for path in NOTEBOOK_DIRECTORY.iterdir()}


def test_cited_documentation_pages_exist(cells, root):
    for path in re.findall(r"`(docs/[^`]+)`", get_markdown(cells)):
        assert (root / path).is_file()


def test_saved_outputs_include_an_image_and_no_standard_error(cells):
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert all(output.get("name") != "stderr" for output in outputs)


@pytest.mark.parametrize(("formula", "gate_count"), [("x1 & x2", 4), ("x1 ^ (x2 & x4)", 16)])
def test_formula_cell_accepts_other_bit_counts(formula, gate_count, tmp_path):
    source = nbformat.read(NOTEBOOK_DIRECTORY / "4_more_bits.ipynb", as_version=4).cells[1].source
    script = tmp_path / "cell.py"
    script.write_text(source.replace("x1 ^ (x2 & x3)", formula), encoding="utf-8")
    assert len(runpy.run_path(str(script))["conditions"]) == gate_count
