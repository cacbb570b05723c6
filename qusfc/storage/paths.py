"""The path type of the public interface, and operations on paths."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from qusfc.errors import InputError

FilePath = str | PathLike[str]


def is_same_file(path: FilePath, other: FilePath) -> bool:
    """Return whether two paths refer to the same file, which need not exist."""
    try:
        return Path(path).samefile(other)
    except OSError:  # a store may not exist yet
        return os.path.realpath(path) == os.path.realpath(other)


def ensure_output_directory(path: FilePath) -> Path:
    """Create the directory if it is missing, check that a file can be created in it, and return it."""
    directory = Path(path)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise InputError(f"cannot write to the directory {directory}: {error.strerror}") from None
    return directory


@contextmanager
def translate_write_errors(path: FilePath) -> Iterator[None]:
    """Translate an `OSError` into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
