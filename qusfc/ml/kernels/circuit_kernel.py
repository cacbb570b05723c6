"""The base class of the kernel objects: it compiles a feature map once, and evaluates it within a budget."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from sklearn.base import BaseEstimator

from qusfc.backends.execution import ExecutionContext
from qusfc.backends.registry import BackendLike, create_context
from qusfc.errors import InputError
from qusfc.ml.kernels.factorisation import FactorisedMap
from qusfc.noise.resolution import NoiseLike
from qusfc.validation import check_float_array

# 2 GB of real numbers, or 16,384 × 16,384.
MAX_ENTRIES = 1 << 28


class _CompiledKernel(NamedTuple):
    """A kernel's cached evaluator, with the size that its feature map had when it was compiled."""

    context: ExecutionContext[int | None]
    evaluator: FactorisedMap
    parameter_count: int
    instruction_count: int


class CircuitKernel(BaseEstimator, ABC):
    """A kernel that runs a feature map on a backend."""

    feature_map: QuantumCircuit
    backend: BackendLike
    shots: int | None
    noise: NoiseLike
    seed: int | None
    _compiled: _CompiledKernel | None = None

    def __setattr__(self, name: str, value: object) -> None:
        """Set an attribute, and invalidate the compiled circuit."""
        self.__dict__.pop("_compiled", None)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "_compiled"}

    @abstractmethod
    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """Return the Gram matrix, [rows of X, rows of Y]."""

    @abstractmethod
    def _create_evaluator(self, context: ExecutionContext[int | None]) -> FactorisedMap:
        """Return the evaluator of `feature_map` in `context`."""

    def _compile_feature_map(self) -> _CompiledKernel:
        """Return the cached compilation, or create it."""
        circuit = self.feature_map
        if not isinstance(circuit, QuantumCircuit):
            raise InputError(f"feature_map must be a Qiskit QuantumCircuit, not {type(circuit).__name__}")
        if not circuit.num_parameters:
            raise InputError("feature_map has no parameters, but needs one for each column of X")
        compiled = self._compiled
        # Appending gates or binding parameters in place invalidates the compiled circuit.
        size = (circuit.num_parameters, len(circuit))
        if compiled is None or (compiled.parameter_count, compiled.instruction_count) != size:
            context = create_context(self.backend, self.shots, self.noise, self.seed)
            compiled = _CompiledKernel(context, self._create_evaluator(context), *size)
            self._compiled = compiled
        return compiled

    def _evaluate_within_budget(
        self, evaluate: Callable[[FactorisedMap], np.ndarray], description: str, *run_identity: object
    ) -> np.ndarray:
        """Return the result of `evaluate`, or raise `BudgetError` before its first job."""
        context, evaluator, _, _ = self._compile_feature_map()
        if context.backend.budget is None:
            return evaluate(evaluator)
        # The evaluator's seed is the caller's, not the run's, so the emulation also uses the outer context.
        with context.open_run(*run_identity, self.feature_map.size()):
            context.check_budget(
                lambda emulation: evaluate(self._create_evaluator(emulation)), description, "rows or shots"
            )
            return evaluate(evaluator)


def validate_rows(name: str, rows: ArrayLike, input_count: int) -> np.ndarray:
    """Return `rows` as finite floats, [rows, input_count], or raise an error that calls them `name`."""
    if isinstance(rows, np.ndarray) and rows.dtype.kind == "c":
        raise InputError(f"{name} must be real, not {rows.dtype}")
    values = check_float_array(name, rows)
    if values.ndim != 2 or values.shape[1] != input_count:
        raise InputError(
            f"{name} must have the shape [rows, {input_count}], with a column for each input parameter of "
            f"feature_map, not {list(values.shape)}"
        )
    if not np.isfinite(values).all():
        raise InputError(f"{name} must be finite, but contains NaN or infinity")
    return values


def check_matrix_size(row_count: int, column_count: int, max_entries: int = MAX_ENTRIES) -> str:
    """Return the description of a kernel matrix for error messages, or raise an error if it is too large."""
    description = f"a kernel matrix of {row_count:,} × {column_count:,} entries"
    if row_count * column_count > max_entries:
        raise InputError(f"{description} exceeds the limit of {max_entries:,}: use fewer rows")
    return description
