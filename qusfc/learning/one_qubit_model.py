"""The methods that `LearnedMachine` and `BranchingProgram` share: evaluation on a backend, export and drawing."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
lazy from matplotlib.figure import Figure
lazy from qiskit import QuantumCircuit

from qusfc.backends.contract import SeedLike
from qusfc.backends.execution import ExecutionContext
from qusfc.backends.registry import BackendLike, resolve_backend
from qusfc.errors import InputError
from qusfc.machines import drawing
from qusfc.noise.resolution import NoiseLike
from qusfc.storage.output_checks import check_replaceable
from qusfc.storage.paths import FilePath
from qusfc.targets.examples import parse_input
lazy from qusfc.qasm import rewrite_for_qasm3, to_qasm

type Inputs = int | str | Sequence[int | str] | np.ndarray

MAX_CIRCUIT_DEPTH = 1 << 16

# The decimal inputs of up to 63 bits that are longer than those of any table.
_LONG_DECIMAL_PATTERN = re.compile("[1-9][0-9]{9,18}")


class OneQubitModel(ABC):
    """A trained function from `bits` classical input bits to the outcome of one working qubit."""

    bits: int
    converged: bool | None

    @abstractmethod
    def check_form(self, form: str) -> str:
        """Return `form` in lower case, or raise `InputError` if there is no circuit of that form."""

    @abstractmethod
    def circuit(self, x: int | str, *, form: str = "resolved", measure: bool = True) -> QuantumCircuit:
        """Return the Qiskit circuit for input `x`, with its values bound."""

    @abstractmethod
    def _evaluate_inputs(self, inputs: tuple[int, ...] | None, context: ExecutionContext[SeedLike]) -> np.ndarray:
        """Return Pr(1|x) for each of the sorted `inputs`, or for every input if that is None."""

    @abstractmethod
    def _get_heading(self) -> str:
        """Return the first sentence of an exported circuit's description, without its full stop."""

    @abstractmethod
    def _get_training_rows(self) -> list[tuple[str, str]]:
        """Return the label and text of each known fact about the training."""

    def parse_input(self, x: int | str) -> int:
        """Return the integer value of an input: an integer, decimal text, or all N bits with x_1 last."""
        if isinstance(x, str) and len(x) != self.bits and _LONG_DECIMAL_PATTERN.fullmatch(x):
            x = int(x)
        return parse_input(x, self.bits)

    def probabilities(
        self,
        inputs: Inputs | None = None,
        *,
        backend: BackendLike = "native",
        noise: NoiseLike = None,
        shots: int | None = None,
        seed: int | None = None,
        budget: float | None = None,
        instance: str | None = None,
        mitigation: bool | None = None,
    ) -> np.ndarray:
        """Return Pr(1|x) in the shape of `inputs`, or by default for every input: [2^N]. Only those inputs are run.

        Args:
            inputs: One input or a sequence of them.
            backend, noise, shots, seed: As in `qusfc.probabilities`. The noise used in learning is not applied.
            budget, instance, mitigation: As in `Device`. They apply only to a device.
        """
        unique_inputs = None
        output_indices: slice | np.ndarray = slice(None)
        if inputs is not None:
            unique_inputs, output_indices = self._find_unique_inputs(inputs)
            if not unique_inputs:
                return np.empty(0)
        backend = resolve_backend(backend, noise, budget=budget, instance=instance, mitigation=mitigation)
        return self._evaluate_inputs(unique_inputs, ExecutionContext(backend, shots, seed))[output_indices]

    def predict(
        self,
        inputs: Inputs | None = None,
        *,
        backend: BackendLike = "native",
        noise: NoiseLike = None,
        shots: int | None = None,
        seed: int | None = None,
        budget: float | None = None,
        instance: str | None = None,
        mitigation: bool | None = None,
    ) -> np.ndarray:
        """Return the more probable label of each input, and 0 on a tie. The arguments are those of `probabilities`."""
        backend = resolve_backend(backend, noise, budget=budget, instance=instance, mitigation=mitigation)
        return threshold_probabilities(self.probabilities(inputs, backend=backend, shots=shots, seed=seed))

    def described(self, x: int | str, form: str) -> tuple[QuantumCircuit, str]:
        """Return the circuit to draw or export, and its description."""
        x = self.parse_input(x)
        form = self.check_form(form)
        title = f"{self._get_heading()}. Form: {form}. Input: x = {x}"
        if self.bits > 1:
            title += f" ({x:0{self.bits}b})"
        return self._build_exported_circuit(x, form), "\n".join([f"{title}.", *self._describe_training()])

    def to_qasm(self, x: int | str, *, form: str = "resolved") -> str:
        """Return OpenQASM 3 for input `x`, which `qiskit.qasm3.loads` can read."""
        return to_qasm(*self.described(x, form))

    def draw(self, x: int | str, *, form: str = "resolved", path: FilePath | None = None) -> Figure:
        """Return a matplotlib figure of the circuit that `to_qasm` exports, and save it to `path` if that is given."""
        circuit, description = self.described(x, form)
        if not drawing.can_draw(circuit):
            raise InputError(
                f"the circuit for x={x!r} has {len(circuit):,} operations, too many to draw "
                f"(the limit is {drawing.MAX_OPERATIONS}): use to_qasm"
            )
        if path is not None:
            check_replaceable(path)
        return drawing.draw_circuit(rewrite_for_qasm3(circuit), description.splitlines()[0], path)

    def _build_exported_circuit(self, x: int, form: str) -> QuantumCircuit:
        return self.circuit(x, form=form)

    def _check_converged_flag(self) -> None:
        if not isinstance(self.converged, bool | None):
            raise InputError(f"converged must be true or false, not {self.converged!r:.60}")

    def _describe_training(self) -> list[str]:
        sentences = [f"{label.capitalize()}: {value}." for label, value in self._get_training_rows()]
        if self.converged is False:
            sentences.append("It did not converge.")
        return sentences

    def _find_unique_inputs(self, inputs: Inputs) -> tuple[tuple[int, ...], np.ndarray]:
        """Return the sorted unique inputs, and the index of each of `inputs` among them, in the shape of `inputs`."""
        array = np.asarray(inputs, dtype=object)
        if array.ndim > 1:
            raise InputError(
                f"inputs must be a flat sequence, not of shape {list(array.shape)}: "
                'give each as an integer, or as bits such as "101"'
            )
        unique_inputs, indices = np.unique([self.parse_input(x) for x in array.flat], return_inverse=True)
        return tuple(unique_inputs.tolist()), indices.reshape(array.shape)


def threshold_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Return the more probable label for each Pr(1|x), and 0 on a tie."""
    return (probabilities > 0.5).astype(np.int64)
