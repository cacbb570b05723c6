"""Progress bars."""

import sys
from collections.abc import Iterable
from typing import Any, TextIO

from tqdm import tqdm


def create_progress_bar[Item](items: Iterable[Item] | None = None, *, enabled: bool, **tqdm_options: Any) -> tqdm[Item]:
    """Return a tqdm bar that is erased when it closes. It is hidden unless `enabled`, and by ``TQDM_DISABLE=1``."""
    # tqdm reads TQDM_DISABLE only if `disable` is not passed.
    if not enabled:
        tqdm_options["disable"] = True
    return tqdm(items, leave=False, file=_get_progress_stream(), **tqdm_options)


def _get_progress_stream() -> TextIO:
    """Return standard error, or standard output in a Jupyter kernel.

    Jupyter gives standard error a red background, which would remain after the bar is erased.
    """
    iostream = sys.modules.get("ipykernel.iostream")
    if iostream is not None and isinstance(sys.stderr, iostream.OutStream):
        return sys.stdout
    return sys.stderr
