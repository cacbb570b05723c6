"""Size-limited reads and atomic writes. Every error names the path."""

import os
import secrets
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from qusfc.errors import InputError
from qusfc.storage.output_checks import check_replaceable
from qusfc.storage.paths import FilePath, translate_write_errors


def read_text(path: FilePath, description: str, max_bytes: int) -> str:
    """Read a UTF-8 file of at most `max_bytes`. Errors refer to it by `description`, such as ``"the noise file"``."""
    try:
        with Path(path).open("rb") as file:
            # `stat` does not give the size of a pipe or a device, so the read itself is bounded.
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise InputError(f"{description} {path} is larger than the limit of {max_bytes:,} bytes")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {description} {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{description} {path} is not UTF-8 text: check the path, or save it as UTF-8") from None


def write_bytes(path: FilePath, content: bytes, kind: str | None = None) -> None:
    """Write a file atomically, if `check_replaceable` accepts it. A symlink is followed, and the file mode is kept."""
    check_replaceable(path, kind)
    destination = Path(os.path.realpath(path))
    # Unique for each call, so that concurrent writers never share it, and short whatever the destination's length.
    temporary_path = destination.parent / f".qusfc-{secrets.token_hex(8)}.tmp"
    with translate_write_errors(path), ExitStack() as cleanup:
        with temporary_path.open("xb") as file:
            cleanup.callback(temporary_path.unlink, missing_ok=True)
            with suppress(FileNotFoundError):
                shutil.copymode(destination, temporary_path)
            file.write(content)
        temporary_path.replace(destination)


def write_text(path: FilePath, text: str) -> None:
    """Write `text` as UTF-8 with `write_bytes`."""
    write_bytes(path, text.encode())
