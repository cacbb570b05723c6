"""Holds the calibration by which a device selects qubits and estimates costs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from qusfc.backends.device.calibration import Calibration


class CalibrationCache:
    """Calls `load` on first use only, since for a real device it contacts IBM."""

    def __init__(self, load: Callable[[], Calibration]) -> None:
        self._load = load
        self._calibration: Calibration | None = None

    def get_calibration(self) -> Calibration:
        """Return the pinned calibration if there is one, and otherwise the loaded one."""
        if self._calibration is None:
            self._calibration = self._load()
        return self._calibration

    @contextmanager
    def pin_calibration(self, calibration: Calibration) -> Iterator[None]:
        """Use `calibration` in place of the loaded one within the context."""
        previous_calibration = self._calibration
        self._calibration = calibration
        try:
            yield
        finally:
            self._calibration = previous_calibration
