"""Writes the report of `study_advantage`: a page, a plot, two CSV tables, JSON and the programs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from qusfc.errors import InputError
from qusfc.learning.branching import program
from qusfc.learning.result import get_versions
from qusfc.plots.advantage import figure_advantage
from qusfc.plots.saving import render_png_and_pdf
from qusfc.report.page import create_environment
from qusfc.storage.documents import read_document, write_document
from qusfc.storage.file_io import write_bytes
from qusfc.storage.output_checks import check_output_path
from qusfc.storage.paths import FilePath
from qusfc.studies.advantage_results import DEPHASING_RATES, AdvantageStudy
from qusfc.tables.writers import format_csv

DOCUMENT_KIND = "advantage study"
FORMAT_VERSION = 1
SUMMARY_FILE = "advantage.json"
PAGE_FILE = "advantage.html"

_PROGRAM_FILE = "advantage_program_{}.json"
_RENDERED_FILES = ("advantage.csv", "advantage_dephasing.csv", "advantage.png", "advantage.pdf", PAGE_FILE)
_CSV_COLUMNS = (
    "bits",
    "gate_count",
    "success",
    "interval_99_low",
    "interval_99_high",
    "classical_limit",
    "has_advantage",
    "converged",
    "input_count",
    "is_exhaustive",
    "shots",
    "critical_dephasing",
)


class _SavedReport(NamedTuple):
    """The fields of an existing advantage.json that decide what may be replaced."""

    is_real: bool
    digest: str
    program_files: frozenset[str]

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> _SavedReport:
        program_files = frozenset(_PROGRAM_FILE.format(int(result["bits"])) for result in document["results"])
        return cls(bool(document["is_real"]), document["digest"], program_files)


def write_advantage_report(study: AdvantageStudy, output_directory: FilePath) -> Path:
    """Write the files of `study`, all named ``advantage*``, and return the path of advantage.html.

    Raises:
        InputError: If `check_advantage_directory` rejects `output_directory`.
    """
    directory = Path(output_directory)
    check_advantage_directory(directory, study.digest)
    previous_program_files = list(directory.glob(_PROGRAM_FILE.format("*")))
    # Everything is rendered before the first write, so that an interrupt does not mix the files of two reports.
    png, pdf = render_png_and_pdf(figure_advantage(study))
    contents = (
        _format_success_table(study).encode(),
        _format_dephasing_table(study).encode(),
        png,
        pdf,
        _render_page(study, png).encode(),
    )
    for path in previous_program_files:
        path.unlink()
    write_document(directory / SUMMARY_FILE, DOCUMENT_KIND, FORMAT_VERSION, summarise_advantage(study))
    for name, content in zip(_RENDERED_FILES, contents, strict=True):
        write_bytes(directory / name, content)
    for result in study.results:
        result.program.save(directory / _PROGRAM_FILE.format(result.bits))
    return directory / PAGE_FILE


def summarise_advantage(study: AdvantageStudy) -> dict[str, object]:
    """Return the content of advantage.json."""
    return study.to_dict() | {"versions": get_versions()}


def check_advantage_directory(
    directory: Path, digest: str, inputs: Mapping[str, FilePath | None] | None = None
) -> None:
    """Create `directory`, and reject it if a report would replace anything but an earlier simulated report.

    Args:
        digest: That of the new study. A real device's report is replaced only by a repetition of the same run.
        inputs: The command's input files by role, as in `check_output_path`.
    """
    program_files = sorted(path.name for path in directory.glob(_PROGRAM_FILE.format("*")))
    kinds = {SUMMARY_FILE: DOCUMENT_KIND} | dict.fromkeys(program_files, program.DOCUMENT_KIND)
    file_names = [*kinds, *_RENDERED_FILES]
    for name in file_names:
        check_output_path(directory / name, "the report", kind=kinds.get(name), inputs=inputs)
    foreign_files = [name for name in file_names if (directory / name).exists()]
    conflict = None
    if SUMMARY_FILE in foreign_files:
        saved = read_document(directory / SUMMARY_FILE, DOCUMENT_KIND, FORMAT_VERSION, _SavedReport.from_document)
        foreign_files = [name for name in program_files if name not in saved.program_files]
        if saved.is_real and saved.digest != digest:
            conflict = "the advantage report of another run on a real device"
    if foreign_files:
        conflict = f"{foreign_files[0]}, which is not part of an advantage report"
    if conflict is not None:
        raise InputError(f"the output directory {directory} contains {conflict}: choose another (--out), or delete it")


def _render_page(study: AdvantageStudy, png: bytes) -> str:
    template = create_environment({"advantage": png}).get_template("advantage.html.jinja")
    return template.render(study=study, rows=study.format_rows(), versions=get_versions())


def _format_success_table(study: AdvantageStudy) -> str:
    rows = []
    for result in study.results:
        low, high = result.interval_99
        record = result.to_dict() | {"interval_99_low": low, "interval_99_high": high}
        rows.append([record[column] for column in _CSV_COLUMNS])
    return format_csv(_CSV_COLUMNS, rows)


def _format_dephasing_table(study: AdvantageStudy) -> str:
    rows = [
        (result.bits, rate, success, result.classical_limit)
        for result in study.results
        for rate, success in zip(DEPHASING_RATES.tolist(), result.dephased_success.tolist(), strict=True)
    ]
    return format_csv(("bits", "dephasing", "success", "classical_limit"), rows)
