"""The interfaces that the circuit builders require of a machine, so that they need not import `Machine`."""

from typing import Protocol

import numpy as np


class GateWiring(Protocol):
    """Which gates act on each input, and the dephasing after them. `Machine` and `Rotations` implement it."""

    @property
    def bits(self) -> int: ...

    @property
    def gates(self) -> int: ...

    @property
    def dephasing(self) -> float: ...

    def acting(self, x: int) -> np.ndarray: ...

    def dephasing_after(self, gates: np.ndarray) -> np.ndarray: ...


class PreferenceMachine(GateWiring, Protocol):
    """A wiring whose gates each have a preference and a phase (Eq. 4). `Machine` implements it."""

    @property
    def phase(self) -> str | float | tuple[float, ...]: ...

    def phases(self, values: np.ndarray) -> np.ndarray: ...
