"""Checks that a report does not overwrite other work in its output directory."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from qusfc.errors import InputError
from qusfc.storage.documents import MAX_DOCUMENT_BYTES
from qusfc.storage.file_io import read_text
from qusfc.storage.output_checks import REPORT_SUMMARY, check_output_path
from qusfc.storage.paths import FilePath
from qusfc.studies.paper_results import CONFIG_SCHEMA, ReproductionConfig

SUMMARY_FILE = "summary.json"
PAGE_FILE = "report.html"
_FIGURE_SUFFIXES = (".csv", ".png", ".pdf")
_FIGURE_4_FILES = (SUMMARY_FILE, PAGE_FILE, "fig4_curves.csv", *(f"fig4{suffix}" for suffix in _FIGURE_SUFFIXES))
_ALL_FILES = (
    *_FIGURE_4_FILES,
    "controls.csv",
    *(f"{name}{suffix}" for name in ("fig3", "fig5", "fig7", "scaling") for suffix in _FIGURE_SUFFIXES),
)


class ReportScope(NamedTuple):
    """The part of the paper that a report covers, and its size.

    Attributes:
        backend: The backend's name for Fig. 4 alone, or None for the whole paper.
        trial_counts: The trials of each machine for Fig. 4 alone, or of each part of the whole paper.
        hardware_seed: The seed of a run on a real device, otherwise None.
    """

    backend: str | None
    trial_counts: Mapping[str, int]
    hardware_seed: int | None = None

    @classmethod
    def from_config(cls, config: ReproductionConfig) -> ReportScope:
        """Return the scope of a reproduction of the whole paper."""
        return cls.from_summary({"scope": CONFIG_SCHEMA.to_record(config)})

    @classmethod
    def from_summary(cls, summary: Mapping[str, Any]) -> ReportScope:
        """Return the scope of the report with this summary.json."""
        if "backend" not in summary:
            config = summary["scope"]
            return cls(None, {name: int(config[name]) for name in ("experiment_trials", "simulation_trials")})
        trial_counts = dict.fromkeys(summary["fig4"][summary["backend"]], int(summary["trials"]))
        hardware_seed = summary["seed"] if summary["kind"] == "real" else None
        return cls(summary["backend"], trial_counts, hardware_seed)


def check_report_directory(directory: FilePath, scope: ReportScope, store: FilePath | None = None) -> None:
    """Create `directory`, and reject it if a report of `scope` would overwrite other work or leave stale files."""
    directory = Path(directory)
    file_names = _ALL_FILES if scope.backend is None else _FIGURE_4_FILES
    for name in file_names:
        kind = REPORT_SUMMARY if name == SUMMARY_FILE else None
        check_output_path(directory / name, "the report", kind=kind, inputs={"store": store})
    existing_names = [name for name in _ALL_FILES if (directory / name).exists()]
    if not existing_names:
        return
    existing_scope = _read_scope(directory / SUMMARY_FILE)
    conflict: str | None
    if existing_scope is None:
        conflict = f"{existing_names[0]}, which is not part of a qusfc report"
    else:
        conflict = _describe_conflict(existing_scope, scope)
    stale_names = [name for name in existing_names if name not in file_names]
    if conflict is None and stale_names:
        conflict = f"{stale_names[0]}, from a report of the whole paper"
    if conflict is not None:
        raise InputError(f"the output directory {directory} contains {conflict}: choose another (--out), or delete it")


def _read_scope(path: Path) -> ReportScope | None:
    """Return the scope of the summary at `path`, or None if it is missing or is not a report's summary."""
    try:
        return ReportScope.from_summary(json.loads(read_text(path, "the summary", MAX_DOCUMENT_BYTES)))
    except ValueError, LookupError, TypeError:
        return None


def _describe_conflict(existing: ReportScope, new: ReportScope) -> str | None:
    """Describe the `existing` report if the `new` one must not replace it, otherwise return None."""
    subject = "the whole paper" if existing.backend is None else f"Fig. 4 on {existing.backend}"
    if existing.backend != new.backend:
        # An emulation is the documented step before a run on hardware.
        is_superseded = (existing.backend or "").startswith("fake_") and new.hardware_seed is not None
        return None if is_superseded else f"the report of {subject}"
    if existing.hardware_seed != new.hardware_seed:
        return f"the report of {subject} with seed {existing.hardware_seed}"
    for name, trial_count in existing.trial_counts.items():
        new_count = new.trial_counts.get(name, 0)
        if new_count < trial_count:
            return f"a larger report of {subject} ({name}: {trial_count:,} trials, against {new_count:,} now)"
    return None
