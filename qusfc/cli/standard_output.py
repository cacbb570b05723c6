"""Handles errors in writing to standard output: a full disk, or a pipe whose reader has exited."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

from qusfc.errors import QusfcError


class StandardOutputError(QusfcError):
    """Standard output could not be written."""


class _CheckedStream:
    """A text stream that raises `StandardOutputError` in place of `OSError`."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            return self._stream.write(text)
        except OSError as error:
            raise _translate_error(error) from error

    def writelines(self, lines: Iterable[str]) -> None:
        try:
            self._stream.writelines(lines)
        except OSError as error:
            raise _translate_error(error) from error

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            raise _translate_error(error) from error


def _translate_error(error: OSError) -> StandardOutputError:
    return StandardOutputError(f"cannot write to standard output: {error.strerror}")


@contextmanager
def guard_standard_output() -> Iterator[None]:
    """Encode standard output as UTF-8 and flush it on exit. A closed pipe exits with status 1 and no message.

    Raises:
        StandardOutputError: If any other write fails, or the process has no standard output.
    """
    if sys.stdout is None:
        raise StandardOutputError(f"standard output is closed: to discard it, redirect it to {os.devnull}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale's encoding may lack the characters of a user's labels.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with redirect_stdout(_CheckedStream(sys.stdout)) as stream:
            try:
                yield
            finally:
                stream.flush()
    except StandardOutputError as error:
        # The interpreter flushes again at exit, and would print the same error with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error.__cause__, BrokenPipeError):
            sys.exit(1)
        raise
