"""The exception hierarchy."""

import math
from collections.abc import Iterator
from contextlib import contextmanager


class QusfcError(Exception):
    """Base class of qusfc's errors. The message is meant for the user, and needs no traceback."""


class InputError(QusfcError, ValueError):
    """An argument, option or input file is invalid."""


class UnreachableError(InputError):
    """No gate parameters of the machine meet the tolerance; `best` is the maximum attainable fidelity."""

    def __init__(self, message: str, best: float = math.nan) -> None:
        super().__init__(message)
        self.best = best


class BackendError(QusfcError, RuntimeError):
    """A simulator or device failed, or returned an invalid result."""


class BudgetError(BackendError):
    """The next job would exceed the budget, and was not submitted."""


class StoreError(QusfcError, RuntimeError):
    """A store could not be read or written."""


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Translate a `ModuleNotFoundError` into an `InputError` that gives the command to install `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f'this feature requires {error.name}, from the "{extra}" extra. In a clone of qusfc, run: '
            f'pip install ".[{extra}]" (or: uv sync --extra {extra})'
        ) from None
