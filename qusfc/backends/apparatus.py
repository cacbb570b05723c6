"""The base class through which laboratory hardware serves as a backend of the learning loop."""

from abc import abstractmethod
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from qusfc.backends.contract import Backend, EvaluatorSpec, Program, Template
from qusfc.errors import BackendError, InputError
from qusfc.machines.machine import Machine
from qusfc.numerics.streams import fold_in
lazy from qusfc.ir.lowered_circuit import LoweredCircuit


class Setting(NamedTuple):
    """A batch of candidates to measure on one input.

    Attributes:
        machine: The machine to realise. `machine.acting(x)` lists the gates that act, and `machine.dephasing` is γ.
        x: The input.
        preferences, phases: Each candidate's gate parameters: [rows, gates].
        shots: The number of outcomes to collect for each candidate. Lost shots do not count.
        keys: A random 64-bit seed for each candidate, for a simulated apparatus.
    """

    machine: Machine
    x: int
    preferences: np.ndarray
    phases: np.ndarray
    shots: int
    keys: np.ndarray


class Apparatus(Backend):
    """Base class for laboratory hardware: implement `measure`, and pass an instance to `learn` as its backend.

    Increase `max_bits` if the apparatus has more than two gates.
    """

    name = "apparatus"
    max_bits = 1
    batch_rows = 10_000
    # A store identifies a backend by its name, which does not record the alignment of an apparatus.
    is_storable = False
    supports_forms = False

    @abstractmethod
    def measure(self, setting: Setting) -> ArrayLike:
        """Return how many of each candidate's `setting.shots` outcomes were 1: [rows]."""

    def compile_template(self, template: Template) -> Program:
        machine = self.check_template(template).machine
        if not isinstance(machine, Machine):
            self._reject_general_circuit()
        return _ApparatusProgram(self, machine, template)

    def compile_circuit(self, circuit: LoweredCircuit) -> NoReturn:
        self._reject_general_circuit()

    def create_evaluator(self, spec: EvaluatorSpec) -> NoReturn:
        self._reject_general_circuit()

    def _reject_general_circuit(self) -> NoReturn:
        raise InputError(f"backend {self.name!r} runs only machines, not general circuits: use a simulator or a device")


class _ApparatusProgram(Program):
    """Calls `Apparatus.measure` for each input, and validates the counts."""

    is_exact = False

    def __init__(self, apparatus: Apparatus, machine: Machine, template: Template) -> None:
        self._apparatus = apparatus
        self._machine = machine
        self._inputs = template.inputs

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        raise InputError(
            f"shots=None needs exact probabilities, which backend {self._apparatus.name!r} lacks: ask for shots"
        )

    def sample_counts(self, values: np.ndarray, shots: int, keys: np.ndarray) -> np.ndarray:
        preferences = values[: self._machine.gates].T
        phases = self._machine.phases(values).T
        one_counts = []
        for x in self._inputs:
            # The arrays are copies, so that an apparatus that modifies them cannot change the search.
            setting = Setting(self._machine, x, preferences.copy(), phases.copy(), shots, fold_in(keys, x))
            counts = np.array(self._apparatus.measure(setting), dtype=float)
            if counts.shape != keys.shape or not ((counts >= 0) & (counts <= shots) & (counts % 1 == 0)).all():
                raise BackendError(
                    f"measure() of backend {self._apparatus.name!r} must return one whole count from 0 to {shots:,} "
                    f"for each of the {keys.size:,} candidates, not {counts!r:.80}"
                )
            one_counts.append(counts)
        return np.array(one_counts)
