"""The execution context: where a model's circuits run, and under which seed, run id and budget.

A model creates one context for each `fit` or prediction, and works inside one run of it::

    context = create_context(self.backend, self.shots, self.noise, self.random_state)
    with context.open_run("fit", X, y) as run:
        run.check_budget(train, "training", "steps or shots")
        train(run)

Pass `random_state` as it is, None included. On a real device None becomes the store's seed, so that the same call
finds the jobs that it has paid for.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
lazy from qiskit import QuantumCircuit
lazy from qiskit.circuit import Parameter
lazy from qiskit.quantum_info import SparsePauliOp

from qusfc.backends.contract import DEVICE_SHOTS, KERNEL_METHODS, MAX_SHOTS, Backend, Evaluator, EvaluatorSpec, SeedLike
from qusfc.errors import BudgetError
from qusfc.validation import check_choice, check_integer


@dataclass(frozen=True)
class ExecutionContext[Seed: SeedLike]:
    """A resolved backend, which carries its noise, with the shots and seed of a computation.

    Attributes:
        shots: As the user gave them. None is exact on a simulator, and `DEVICE_SHOTS` on a device.
        seed: As the user gave it. Inside `open_run` it is always an integer.

    Example:
        >>> from qusfc.backends.registry import create_context
        >>> with create_context("native", seed=7).open_run("fit", np.eye(2)) as run:
        ...     run.seed
        7
    """

    backend: Backend
    shots: int | None
    seed: Seed

    @property
    def is_ideal(self) -> bool:
        """Whether it gives the values of exact, noiseless simulation."""
        return self.resolve_shots() is None and not self.backend.noise

    @property
    def has_adaptive_shots(self) -> bool:
        """Whether a fit chooses its own shots: on a device, unless the user gave a number."""
        return self.backend.is_device and self.shots is None

    def resolve_shots(self) -> int | None:
        """Return the validated shots of each circuit, or None for exact values."""
        if self.shots is not None:
            return check_integer("shots", self.shots, 1, MAX_SHOTS)
        return DEVICE_SHOTS if self.backend.is_device else None

    def with_seed(self, seed: int) -> ExecutionContext[int]:
        """Return a copy with another seed."""
        return ExecutionContext(self.backend, self.shots, seed)

    def with_shots(self, shots: int | None) -> Self:
        """Return a copy with another shot count."""
        return replace(self, shots=shots)

    @contextmanager
    def open_run(self, *identity: object, is_refitted: bool = False) -> Iterator[ExecutionContext[int]]:
        """Make all the jobs inside one run of a real device's journal, and yield the context with its seed chosen.

        Args:
            identity: Arrays and plain values that distinguish this run, and are the same if it is repeated.
            is_refitted: Whether the run predicts with a model that this version fitted in simulation.
        """
        run = self.with_seed(self.backend.seed(self.seed))
        if not self.backend.is_device:
            yield run
            return
        with self.backend.open_run(_compute_run_id(self.backend.name, run.seed, identity)):
            if is_refitted:
                self.backend.check_refitted_model()
            yield run

    def has_released_run(self: ExecutionContext[int], *identity: object) -> bool:
        """Return whether version 0.1.0 paid for jobs of the run that `identity` would open."""
        return self.backend.is_real and self.backend.has_released_run(
            _compute_run_id(self.backend.name, self.seed, identity)
        )

    def check_budget(
        self, work: Callable[[ExecutionContext[Seed]], object], description: str, factors: str, repeats: float = 1
    ) -> None:
        """Emulate `work` at no cost, and raise `BudgetError` if `repeats` of it would exceed the backend's budget.

        Call it inside `open_run`, so that what an earlier attempt at the same run paid is not counted twice.

        Args:
            description: Names the work in the error, as in "predicting 100 rows".
            factors: What the user can reduce, as in "rows or shots".
        """
        budget = self.backend.budget
        if budget is None:
            return
        emulator = self.backend.rehearsal()
        work(replace(self, backend=emulator))
        cost = repeats * emulator.seconds
        with self.backend.open_run(description) as used_seconds:
            if cost and used_seconds + cost > budget:
                used = f", of which {used_seconds:.1f} are spent" if used_seconds else ""
                raise BudgetError(
                    f"{description} would take about {cost:,.1f} QPU seconds and exceed budget={budget:g}{used}, "
                    f"so it was not started: use fewer {factors}, or raise the budget"
                )

    def create_evaluator(
        self,
        circuit: QuantumCircuit,
        parameters: Sequence[Parameter],
        observables: Sequence[SparsePauliOp] = (),
        method: str = "auto",
    ) -> Evaluator:
        """Compile a unitary circuit on this backend. `EvaluatorSpec` describes the arguments."""
        method = check_choice("method", method, KERNEL_METHODS)
        spec = EvaluatorSpec(circuit, parameters, observables, method, self.resolve_shots(), self.seed)
        return self.backend.create_evaluator(spec)


def _compute_run_id(backend_name: str, seed: int, identity: Sequence[object]) -> str:
    """Return the id under which a journal holds a run. It is a stored format."""
    digest = hashlib.sha256(f"{backend_name} {seed}".encode())
    for part in map(np.asarray, identity):
        # An object array holds only built-in values, such as None, whose text is fixed by the language.
        digest.update(str(part.tolist()).encode() if part.dtype == object else part.tobytes())
    return digest.hexdigest()
