"""A sequence of arbitrary single-qubit gates, with the interface of a machine."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qusfc.validation import check_choice


@dataclass(frozen=True)
class Rotations:
    """A sequence of `gates` arbitrary gates on the working qubit. Backends run it as a machine with no input bits.

    Its parameters are the three angles of each gate's ``u``, in gate order.
    """

    gates: int

    bits: ClassVar[int] = 0
    dephasing: ClassVar[float] = 0.0
    is_chain: ClassVar[bool] = False

    @property
    def parameters(self) -> int:
        return 3 * self.gates

    def acting(self, x: int) -> np.ndarray:
        return np.arange(self.gates)

    def dephasing_after(self, gates: np.ndarray) -> np.ndarray:
        return np.zeros(len(gates))

    def fixed_phases(self) -> None:
        return None

    def check_form(self, form: str) -> str:
        return check_choice("form", form, ("resolved",))
