"""A notice on standard error that explains the delay while numba compiles."""

import sys
from contextlib import AbstractContextManager

from numba.core import event
from tqdm import tqdm


class _CompileListener(event.Listener):
    """Prints a notice the first time that numba compiles a function that is not in its cache."""

    def __init__(self) -> None:
        self._has_notified = False

    def on_start(self, _event: event.Event) -> None:
        if not self._has_notified:
            self._has_notified = True
            tqdm.write("Compiling kernels. Later runs skip this if numba has a writable cache directory.", sys.stderr)

    def on_end(self, _event: event.Event) -> None:
        """Do nothing. The base class requires this method."""


def notify_on_compile() -> AbstractContextManager[object]:
    """Return a context in which the first compilation prints a notice."""
    return event.install_listener("numba:compile", _CompileListener())
