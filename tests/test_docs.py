"""Tests of the documentation: its examples run, its links resolve, and its API reference is current."""

import dataclasses
import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from optional_extras import HAS_TORCH

import qusfc

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
DOC_PAGES = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [README, *DOC_PAGES]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
API_PAGE = ROOT / "docs" / "reference" / "api.md"

EXAMPLE_BLOCK = re.compile(
    r"^(?P<skip_marker><!-- needs an IBM account -->\n+)?```(?P<language>python|sh)\n(?P<code>.*?)^```",
    re.MULTILINE | re.DOTALL,
)
COMMAND_SKIP_MARKER = re.compile(r"# (needs an IBM account|needs a cluster|the full run)$")
TORCH_IMPORT = re.compile(r"^(import|from) (qusfc\.)?torch\b", re.MULTILINE)
FENCED_BLOCK = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
LOCAL_LINK = re.compile(r'(?:\]\(|src=")(?!https?:)([^)"\s]+)')
DOC_PAGE_PATH = re.compile(r"\bdocs/[\w/-]+\.md")


def get_relative_path(path):
    return path.relative_to(ROOT).as_posix()


def read_markdown(path):
    """Return the text of a Markdown file, or of a notebook's Markdown cells."""
    text = path.read_text(encoding="utf-8")
    if path.suffix != ".ipynb":
        return text
    cells = json.loads(text)["cells"]
    return "\n\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def read_prose(path):
    return FENCED_BLOCK.sub("", read_markdown(path))


def find_anchors(path):
    """Return the anchors that GitHub gives the headings of `path`."""
    headings = re.findall(r"^#+ (.+)", read_prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_links(path):
    """Yield the target file and the anchor, which may be empty, of each local link in `path`."""
    for link in LOCAL_LINK.findall(read_prose(path)):
        target, _, anchor = link.partition("#")
        yield (path.parent / target).resolve() if target else path, anchor


def has_runnable_examples(page):
    """Return whether `page` has examples, and PyTorch is installed if they import it."""
    blocks = [block["code"] for block in EXAMPLE_BLOCK.finditer(read_markdown(page))]
    return bool(blocks) and (HAS_TORCH or not any(map(TORCH_IMPORT.search, blocks)))


def run_python_block(page, block, namespace):
    # Leading blank lines make a traceback give the page's line numbers.
    padding = "\n" * block.string.count("\n", 0, block.start("code"))
    code = compile(padding + block["code"], page, "exec")
    if not block["skip_marker"]:
        exec(code, namespace)  # noqa: S102


def run_shell_line(line, command):
    """Run a `qusfc` command line in this process. It may end with `> FILE` and a comment."""
    arguments = shlex.split(line, comments=True)[1:]
    output_path = None
    if arguments[-2:-1] == [">"]:
        output_path = Path(arguments[-1])
        arguments = arguments[:-2]
    if COMMAND_SKIP_MARKER.search(line):
        # The parser rejects unknown options before it acts on `--help`, and the command never starts.
        arguments.append("--help")
    result = command(*arguments)
    assert result.status == 0, f"{line}\n{result.err}"
    if output_path is not None:
        output_path.write_text(result.out, encoding="utf-8")


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    """Change to a temporary directory with the files that the examples read but do not create."""
    shutil.copytree(ROOT / "noise_models", tmp_path / "noise_models")
    rows = [f"{index},{index % 7},{int(index >= 12)}" for index in range(24)]
    (tmp_path / "your.csv").write_text("\n".join(["a,b,COLUMN", *rows]), encoding="utf-8")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("example_directory")
@pytest.mark.parametrize("page", list(filter(has_runnable_examples, PAGES)), ids=get_relative_path)
def test_page_examples_run(page, command):
    namespace = {"__name__": "__main__"}
    for block in EXAMPLE_BLOCK.finditer(read_markdown(page)):
        if block["language"] == "python":
            run_python_block(page, block, namespace)
            continue
        for line in block["code"].splitlines():
            if line.startswith("qusfc "):
                run_shell_line(line, command)


def test_commands_appear_only_in_tested_blocks():
    for page in PAGES:
        untested_text = EXAMPLE_BLOCK.sub("", read_markdown(page))
        assert not re.search(r"^ {4,}qusfc ", untested_text, re.MULTILINE), get_relative_path(page)


def test_links_resolve_to_files_and_anchors():
    broken_links = []
    for path in PAGES + NOTEBOOKS:
        for target, anchor in find_links(path):
            if not target.exists() or (anchor and anchor not in find_anchors(target)):
                broken_links.append(f"{get_relative_path(path)}: {target}#{anchor}")
    assert not broken_links


def test_page_paths_in_notebooks_and_source_exist():
    missing_pages = []
    for path in [*NOTEBOOKS, *ROOT.glob("qusfc/**/*.py"), *ROOT.glob("qusfc/**/*.jinja")]:
        for page_path in DOC_PAGE_PATH.findall(path.read_text(encoding="utf-8")):
            if not (ROOT / page_path).exists():
                missing_pages.append(f"{get_relative_path(path)}: {page_path}")
    assert not missing_pages


def test_readme_links_to_every_page():
    assert set(DOC_PAGES) <= {target for target, _ in find_links(README)}


def test_api_reference_matches_docstrings():
    generator = runpy.run_path(ROOT / "docs" / "make_reference.py")
    assert read_markdown(API_PAGE) == generator["build_reference"](), "run python docs/make_reference.py"


def test_api_reference_describes_every_result_field():
    section = read_markdown(API_PAGE).partition("## qusfc.Result\n")[2].partition("\n## ")[0]
    described_names = re.findall(r"\w+", " ".join(re.findall(r"^- `(.+?)`:", section, re.MULTILINE)))
    assert {field.name for field in dataclasses.fields(qusfc.Result)} <= set(described_names)
