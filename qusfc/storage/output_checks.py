"""Checks that an output path is writable, and that writing to it would not destroy an input or a saved result."""

import os
import re
import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path

from qusfc.errors import InputError
from qusfc.storage.paths import FilePath, ensure_output_directory, is_same_file, translate_write_errors

REPORT_SUMMARY = "report summary"
_SWEEP = "sweep"

_SQLITE_HEADER = b"SQLite format 3\0"
# `write_document` puts the kind first. An editor may have added a byte order mark or indentation.
_DOCUMENT_HEADER = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"qusfc"\s*:\s*"([\w ]+)"')
# The other JSON files of qusfc have no "qusfc" key, and are recognised by their first keys.
_SUMMARY_HEADER = re.compile(rb'\{\s*"format_version": \d+,\s*"seed"')
_SWEEP_HEADER = re.compile(rb'\[\s*\{\s*"mean_generations"')
_HEADER_BYTES = 256


def check_output_path(
    path: FilePath,
    option: str,
    *,
    kind: str | None = None,
    inputs: Mapping[str, FilePath | list[FilePath] | None] | None = None,
) -> None:
    """Reject an output file that cannot or must not be written. Commands call this before any work.

    The parent directory is created if it is missing. The file itself is not modified.

    Args:
        path: The output file.
        option: The option that named it, such as ``"--save"``, for error messages.
        kind: The `write_document` kind that will be written (``"model"``, ``"learned machine"``), or None for a
            table or a figure.
        inputs: The command's other files by role, such as ``{"table": path, "noise": None}``.

    Raises:
        InputError: If `path` is one of `inputs`, fails `check_replaceable`, or is in an unwritable directory.
    """
    for role, sources in (inputs or {}).items():
        for source in sources if isinstance(sources, list) else [sources]:
            if source is not None and is_same_file(path, source):
                raise InputError(f"{option} would overwrite the {role} {source}: choose another path")
    ensure_output_directory(Path(path).parent)
    check_replaceable(path, kind)
    # The temporary file is created beside a symlink's target, which may be in another directory.
    with translate_write_errors(path):
        tempfile.TemporaryFile(dir=Path(os.path.realpath(path)).parent).close()


def check_replaceable(path: FilePath, kind: str | None = None) -> None:
    """Reject a `path` that is not a writable regular file, is an SQLite database, or is a document of another `kind`.

    A path that does not exist is accepted.
    """
    with translate_write_errors(path):
        try:
            mode = Path(path).stat().st_mode
        except FileNotFoundError:
            return
        if not stat.S_ISREG(mode):
            file_type = "a directory" if stat.S_ISDIR(mode) else "a device, pipe or socket"
            raise InputError(f"cannot write {path}: it is {file_type}, not a regular file")
        # Opened for update, because a rename would replace a read-only file too.
        with Path(path).open("r+b") as file:
            header = file.read(_HEADER_BYTES)
    if header.startswith(_SQLITE_HEADER):
        raise InputError(f"cannot write {path}: it is a store or another SQLite database. Choose another path")
    existing_kind = _detect_kind(header)
    if kind and header and existing_kind is None:
        raise InputError(
            f"cannot write {path}: it exists, and is not a saved {kind}. Choose another path, or delete it"
        )
    # Tables are written with no kind, and a sweep's JSON is a table.
    if existing_kind not in (None, kind or _SWEEP):
        raise InputError(f"cannot write {path}: it holds a saved {existing_kind}. Choose another path, or delete it")


def read_file_kind(path: FilePath) -> str | None:
    """Return the kind of the qusfc JSON file at `path`, or None for any other file or an unreadable one."""
    try:
        if not Path(path).is_file():
            return None
        with Path(path).open("rb") as file:
            return _detect_kind(file.read(_HEADER_BYTES))
    except OSError:
        return None


def _detect_kind(header: bytes) -> str | None:
    """Return the kind of qusfc JSON file that starts with `header`, or None for any other file."""
    document_match = _DOCUMENT_HEADER.match(header)
    if document_match:
        return document_match[1].decode()
    if _SUMMARY_HEADER.match(header):
        return REPORT_SUMMARY
    return _SWEEP if _SWEEP_HEADER.match(header) else None
