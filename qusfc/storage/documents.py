"""Versioned JSON documents, such as saved machines and models."""

import json
from collections.abc import Callable
from typing import Any

from qusfc.errors import InputError
from qusfc.storage.file_io import read_text, write_bytes
from qusfc.storage.paths import FilePath

MAX_DOCUMENT_BYTES = 1 << 29


def write_document(path: FilePath, kind: str, version: int, content: dict[str, Any]) -> None:
    """Write `content` as JSON, tagged with its `kind` and format `version`."""
    text = json.dumps({"qusfc": kind, "format": version} | content, allow_nan=False) + "\n"
    if len(text) > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"cannot write {path}: the {kind} has {len(text):,} bytes, above the limit of {MAX_DOCUMENT_BYTES:,}"
        )
    write_bytes(path, text.encode(), kind)


def read_document[T](path: FilePath, kind: str, version: int, deserialize: Callable[[dict[str, Any]], T]) -> T:
    """Return ``deserialize(content)`` for a file from `write_document`.

    Raises:
        InputError: If the file has another `kind` or `version`, or if a field is missing or malformed.
    """
    text = read_text(path, f"the {kind}", MAX_DOCUMENT_BYTES)
    try:
        content = json.loads(text)
        actual_kind = content.pop("qusfc")
        actual_version = content.pop("format")
    except ValueError, KeyError, TypeError, AttributeError, RecursionError:
        raise InputError(f"{path} is not a {kind} that qusfc saved, or it is truncated") from None
    if actual_kind != kind:
        raise InputError(f"{path} holds a {actual_kind!s:.40}, not a {kind}")
    if actual_version != version:
        raise InputError(f"{path} has format {actual_version!r:.20}, but this version of qusfc reads format {version}")
    try:
        return deserialize(content)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"the {kind} {path} is damaged: {cause}") from None
