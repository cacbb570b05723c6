"""Expectations, gradients and overlaps from the outcomes of measured circuits, which every backend can provide."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qusfc.backends.contract import Backend, CircuitProgram, EvaluatorSpec, Request, SharedWeightEvaluator
from qusfc.backends.execution import ExecutionContext
from qusfc.backends.noise_model_programs import TranslatedProgram
from qusfc.errors import InputError
from qusfc.ir.expressions import Tape
from qusfc.ir.lowered_circuit import LoweredCircuit
from qusfc.ir.measurement_circuits import ComputeUncompute, GroupedObservables, HadamardTest, LoweredUnitary
from qusfc.ir.outcome_classes import ClassProjectors
from qusfc.noise.aer_model import AerNoise
from qusfc.noise.translation import check_model_applies, insert_model_errors, invert_with_model_errors
from qusfc.numerics.gram_matrices import mirror_upper_triangle
from qusfc.numerics.streams import fold_in, split_keys

MAX_HOURS = 10
# Projecting a matrix onto the positive semi-definite cone takes several copies of it, and cubic time.
MAX_SYMMETRIC_ROWS = 5000
# The limit on the angles and outcomes of one batch. Each batch on a device has a job overhead, so they are larger.
_MAX_BATCH_FLOATS = 1 << 21
_MAX_DEVICE_BATCH_FLOATS = 1 << 24
# The limit on the rows whose overlap with themselves measures what noise takes from a kernel.
_MAX_IDENTITY_ROWS = 16

type _MeasuredObservables = GroupedObservables | ClassProjectors


@dataclass
class _BatchSampler:
    """Runs the circuits of one evaluator call in batches. The shots of circuit i depend only on `key` and i."""

    backend: Backend
    program: CircuitProgram
    shots: int | None
    key: np.ndarray
    batch_size: int
    identity_values: np.ndarray | None = None

    def run_batches(
        self, start: int, stop: int, build_values: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Run the circuits with indices in [start, stop). Yield each batch's indices and outcome probabilities.

        `build_values` maps circuit indices to the program's values.
        """
        for batch_start in range(start, stop, self.batch_size):
            batch_stop = min(batch_start + self.batch_size, stop)
            indices = np.arange(batch_start, batch_stop)
            keys = split_keys(self.key, batch_start, batch_stop).ravel()
            request = Request(self.program, build_values(indices), self.shots, keys, self.identity_values)
            yield indices, self.backend.run([request])[0].probabilities


class _ParameterShift:
    """The circuits of a parameter-shift gradient, indexed through [rows, variants, groups].

    A row's variants shift each differentiated angle by +π/2, then each by −π/2, and last none. Each variant is measured
    in the basis of every group of terms.

    Attributes:
        circuits_per_row: The number of variants times the number of groups.
    """

    def __init__(self, unitary: LoweredUnitary, observables: _MeasuredObservables, first: int) -> None:
        self._observables = observables
        self._angle_slots = np.array(unitary.angle_slots)
        shifted_angles = np.flatnonzero(np.array(unitary.tape.last_parameter_indices)[self._angle_slots] >= first)
        self._angle_indices = np.append(np.tile(shifted_angles, 2), 0)
        self._signs = np.append(np.repeat([1.0, -1.0], shifted_angles.size), 0)
        self._row_shape = self._signs.size, observables.basis_angles.shape[1]
        self.circuits_per_row = math.prod(self._row_shape)

    def measure_rows(
        self,
        sampler: _BatchSampler,
        first_row: int,
        slots: np.ndarray,
        weights: np.ndarray | None,
        expectations: np.ndarray,
    ) -> np.ndarray:
        """Add the measured terms to `expectations`, and return the derivatives by the slots: [outputs, slots, rows].

        The one output is the sum of the expectations times `weights`. Without `weights`, each expectation is one.
        All arrays hold only a chunk of rows, whose first has the index `first_row` in the whole call.
        """
        row_count = slots.shape[1]
        start = first_row * self.circuits_per_row
        stop = start + row_count * self.circuits_per_row

        def unravel_indices(circuit_indices: np.ndarray) -> tuple[np.ndarray, ...]:
            return np.unravel_index(circuit_indices - start, (row_count, *self._row_shape))

        def build_values(circuit_indices: np.ndarray) -> np.ndarray:
            rows, variants, groups = unravel_indices(circuit_indices)
            angles = np.vstack([slots[self._angle_slots][:, rows], self._observables.basis_angles[:, groups]])
            angles[self._angle_indices[variants], np.arange(rows.size)] += self._signs[variants] * (math.pi / 2)
            return angles

        derivatives = np.zeros((len(expectations) if weights is None else 1, *slots.shape))
        for circuit_indices, probabilities in sampler.run_batches(start, stop, build_values):
            rows, variants, groups = unravel_indices(circuit_indices)
            contributions = self._observables.compute_contributions(probabilities, groups)
            signs = self._signs[variants]
            is_unshifted = signs == 0
            np.add.at(expectations.T, rows[is_unshifted], contributions.T[is_unshifted])
            if weights is not None:
                contributions = (weights[:, rows] * contributions).sum(axis=0, keepdims=True)
            shifted_slots = self._angle_slots[self._angle_indices[variants]]
            np.add.at(derivatives.T, (rows, shifted_slots), (contributions * signs / 2).T)
        return derivatives


class SamplingEvaluator:
    """An `Evaluator` that uses only the outcome probabilities of measured circuits, exact or sampled."""

    def __init__(self, spec: EvaluatorSpec, backend: Backend) -> None:
        if spec.method == "exact":
            raise InputError('method="exact" needs states: use backend="native" without shots or noise')
        circuit = spec.circuit
        backend.check_qubits(circuit.num_qubits)
        if isinstance(backend.noise, AerNoise):
            circuit = insert_model_errors(spec.circuit, backend.noise)
            check_model_applies(spec.circuit, circuit, backend.noise)
        self._spec = spec
        self._unitary = LoweredUnitary(circuit, Tape(spec.parameters))
        self._observables: _MeasuredObservables
        if spec.outcome_classes is None:
            self._observables = GroupedObservables(self._unitary, spec.observables)
        else:
            self._observables = ClassProjectors(self._unitary, spec.outcome_classes)
        self._parameter_count = len(spec.parameters)
        self._uses_hadamard_test = spec.method == "hadamard"
        self._backend = backend
        self._shots = spec.shots
        self._seed = backend.seed(spec.seed)
        self._max_batch_floats = _MAX_DEVICE_BATCH_FLOATS if backend.is_device else _MAX_BATCH_FLOATS
        self._programs: dict[LoweredCircuit, CircuitProgram] = {}
        self._call_counts: Counter[bytes] = Counter()
        self._seconds_by_circuit_count: dict[int, float] = {}
        self.is_exact = spec.shots is None
        self.is_adjoint = False
        self.has_states = False

    @cached_property
    def _compute_uncompute(self) -> ComputeUncompute:
        noise = self._backend.noise
        if not isinstance(noise, AerNoise):
            return ComputeUncompute(self._unitary)
        inverse = LoweredUnitary(invert_with_model_errors(self._spec.circuit, noise), self._unitary.tape)
        return ComputeUncompute(self._unitary, inverse)

    @cached_property
    def _hadamard_test(self) -> HadamardTest:
        noise = self._backend.noise
        if not isinstance(noise, AerNoise):
            return HadamardTest(self._unitary)
        # The test builds a circuit of its own from the noiseless gates, and the model's errors attach to that.
        test = HadamardTest(LoweredUnitary(self._spec.circuit, self._unitary.tape))
        circuit, parameters = test.circuit.to_qiskit(measure=False)
        self._programs[test.circuit] = TranslatedProgram(
            circuit, parameters, test.circuit.measured, noise, self._backend
        )
        return test

    def compute_expectations(self, values: np.ndarray) -> np.ndarray:
        expectations, _ = self.compute_gradient(values, None, self._parameter_count)
        return expectations

    def compute_gradient(
        self, values: np.ndarray, weights: np.ndarray | None = None, first: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Differentiate by parameter shift of each gate's own angle, so parameters may be shared or in expressions."""
        shape = self._observables.offsets.size, values.shape[-1]
        weights = np.broadcast_to(1.0 if weights is None else weights, shape)
        expectations, gradients = self._measure_derivatives(values, weights, first)
        return expectations, gradients[0]

    def compute_jacobian(self, values: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the expectations, and each one's derivatives: [observables, parameters − first, rows].

        It runs the same circuits as one `compute_gradient`.
        """
        return self._measure_derivatives(values, None, first)

    def _measure_derivatives(
        self, values: np.ndarray, weights: np.ndarray | None, first: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the expectations, and the derivatives of the outputs of `_ParameterShift.measure_rows`."""
        self._check_values(values)
        tape = self._unitary.tape
        observables = self._observables
        row_count = values.shape[1]
        expectations = np.tile(observables.offsets[:, None], row_count)
        output_count = len(expectations) if weights is None else 1
        gradients = np.zeros((output_count, self._parameter_count - first, row_count))
        shift = _ParameterShift(self._unitary, observables, first)
        circuit_count = row_count * shift.circuits_per_row
        if not circuit_count:
            return expectations, gradients

        floats_per_row = shift.circuits_per_row * observables.circuit.parameters + output_count * len(tape)
        chunk_size = max(self._max_batch_floats // floats_per_row, 1)
        with self._open_sampler(observables.circuit, circuit_count, values, first, observables.basis_angles) as sampler:
            self._check_budget(values, first, circuit_count)
            for start in range(0, row_count, chunk_size):
                chunk = slice(start, start + chunk_size)
                slots = tape.evaluate(values[:, chunk])
                chunk_weights = None if weights is None else weights[:, chunk]
                derivatives = shift.measure_rows(sampler, start, slots, chunk_weights, expectations[:, chunk])
                for output_derivatives in derivatives:
                    tape.backpropagate(slots, output_derivatives, first)
                gradients[..., chunk] = derivatives[:, first : self._parameter_count]
        # Readout mitigation can put an estimate slightly outside the observable's range.
        low = observables.offsets - observables.radii
        high = observables.offsets + observables.radii
        return expectations.clip(low[:, None], high[:, None]), gradients

    def find_shared_evaluator(self, input_count: int, row_count: int) -> SharedWeightEvaluator | None:
        return None

    def compute_fidelities(self, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        if self._uses_hadamard_test:
            gram = np.abs(self._measure_overlaps(left, right)) ** 2
            if self._shots and self._shots > 1:
                gram -= (2 - gram) / (self._shots - 1)  # the square of each part is biased upwards by its variance
        else:
            gram = self._measure_zero_probabilities(left, right)
        np.clip(gram, 0, 1, out=gram)
        return mirror_upper_triangle(gram) if right is None else gram

    def compute_overlaps(self, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        overlaps = self._measure_overlaps(left, right)
        return mirror_upper_triangle(overlaps) if right is None else overlaps

    def _measure_zero_probabilities(self, left: np.ndarray, right: np.ndarray | None) -> np.ndarray:
        """Return the compute-uncompute estimates: [left, right]. Without `right`, only the upper triangle counts."""
        return self._measure_pairs(self._compute_uncompute, left, right)[..., 0]

    def _measure_overlaps(self, left: np.ndarray, right: np.ndarray | None) -> np.ndarray:
        zero_probabilities = self._measure_pairs(self._hadamard_test, left, right)
        return 2 * zero_probabilities.view(complex)[..., 0] - (1 + 1j)

    def _measure_pairs(
        self, protocol: ComputeUncompute | HadamardTest, left: np.ndarray, right: np.ndarray | None
    ) -> np.ndarray:
        """Return the probability of reading all zeros: [left, right, parts]. Without `right`, the upper triangle's."""
        self._check_pairs(left, right)
        is_symmetric = right is None
        if right is None:
            right = left
        left_count = left.shape[1]
        right_count = right.shape[1]
        pairs_per_row = np.full(left_count, right_count)
        if is_symmetric:
            pairs_per_row -= np.arange(1, left_count + 1)
        row_ends = np.cumsum(pairs_per_row)
        circuit_count = protocol.part_count * int(pairs_per_row.sum())
        result_shape = left_count, right_count, protocol.part_count
        if not circuit_count:
            return np.zeros(result_shape)

        def unravel_indices(circuit_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            pairs, parts = np.divmod(circuit_indices, protocol.part_count)
            rows = row_ends.searchsorted(pairs, side="right")
            return rows, pairs - row_ends[rows] + right_count, parts

        def build_values(circuit_indices: np.ndarray) -> np.ndarray:
            rows, columns, parts = unravel_indices(circuit_indices)
            tape = self._unitary.tape
            return protocol.build_values(tape.evaluate(left[:, rows]), tape.evaluate(right[:, columns]), parts)

        with self._open_sampler(protocol.circuit, circuit_count, left, right, is_symmetric) as sampler:
            if isinstance(protocol, ComputeUncompute):
                slots = self._unitary.tape.evaluate(left[:, :: -(-left_count // _MAX_IDENTITY_ROWS)])
                sampler.identity_values = protocol.build_values(slots, slots, np.zeros(slots.shape[1], int))
            zero_probabilities = np.zeros(result_shape)
            for circuit_indices, probabilities in sampler.run_batches(0, circuit_count, build_values):
                zero_probabilities[unravel_indices(circuit_indices)] = probabilities[0]
        return zero_probabilities

    def _check_pairs(self, left: np.ndarray, right: np.ndarray | None) -> None:
        self._check_values(left)
        if right is not None:
            self._check_values(right)
        elif left.shape[1] > MAX_SYMMETRIC_ROWS:
            raise InputError(f"a measured Gram matrix has at most {MAX_SYMMETRIC_ROWS:,} rows, not {left.shape[1]:,}")

    def _check_values(self, values: np.ndarray) -> None:
        """Reject an invalid row before any other row is paid for."""
        tape = self._unitary.tape
        tape.check_shape(values)
        chunk_size = max(_MAX_BATCH_FLOATS // len(tape), 1)
        for start in range(0, values.shape[1], chunk_size):
            tape.evaluate(values[:, start : start + chunk_size])

    def _check_budget(self, values: np.ndarray, first: int, circuit_count: int) -> None:
        """Raise `BudgetError` before the first job of a `compute_gradient` call that the budget cannot complete."""
        budget = self._backend.budget
        if budget is None:
            return
        # Emulation is slow, so it is skipped while the estimate for an earlier call of this size fits the budget.
        if self._backend.seconds + self._seconds_by_circuit_count.get(circuit_count, math.inf) < budget:
            return

        def emulate_call(emulation: ExecutionContext[int]) -> None:
            evaluator = SamplingEvaluator(replace(self._spec, seed=self._seed), emulation.backend)
            evaluator.compute_gradient(values, None, first)
            self._seconds_by_circuit_count[circuit_count] = emulation.backend.seconds

        context = ExecutionContext(self._backend, self._shots, self._seed)
        context.check_budget(emulate_call, f"running {circuit_count:,} circuits", "rows, weights or shots")

    def _check_duration(self, program: CircuitProgram, circuit_count: int) -> None:
        hours = circuit_count * program.estimate_row_seconds(self._shots or 0) / 3600
        if hours > MAX_HOURS:
            raise InputError(
                f"{circuit_count:,} circuits would take about {hours:,.0f} hours on {self._backend.name}, over "
                f"the limit of {MAX_HOURS}: use fewer rows, qubits or shots, or the native backend without shots"
            )

    @contextmanager
    def _open_sampler(
        self, circuit: LoweredCircuit, circuit_count: int, *arguments: np.ndarray | int
    ) -> Iterator[_BatchSampler]:
        """Yield the sampler of one call, which runs `circuit_count` instances of `circuit`."""
        if circuit not in self._programs:
            self._programs[circuit] = self._backend.compile_circuit(circuit)
        program = self._programs[circuit]
        self._check_duration(program, circuit_count)
        batch_size = max(self._max_batch_floats // (program.row_size + len(self._unitary.tape)), 1)
        with self._open_call(circuit, *arguments) as key:
            yield _BatchSampler(self._backend, program, self._shots, key, batch_size)

    @contextmanager
    def _open_call(self, circuit: LoweredCircuit, *arguments: np.ndarray | int) -> Iterator[np.ndarray]:
        """Yield the random key of one call, inside a run of its own unless a run is already open.

        It depends on the seed, on the call's `arguments`, and on how often an identical call has completed. So a
        failed call that is retried, in this process or another, finds its jobs whatever calls came in between.
        """
        call_digest = self._hash_call(circuit, arguments)
        key = fold_in(np.frombuffer(call_digest, np.uint64, 1).copy(), self._call_counts[call_digest])
        with ExecutionContext(self._backend, self._shots, self._seed).open_run(key):
            yield key
        if self._shots:
            self._call_counts[call_digest] += 1

    def _hash_call(self, circuit: LoweredCircuit, arguments: tuple[np.ndarray | int, ...]) -> bytes:
        """Return the digest that seeds a call's shots. It is a stored format."""
        digest = hashlib.sha256(f"{circuit.digest} {self._seed} {self._shots}".encode())
        # Single precision makes the digest insensitive to rounding differences, as the journal's is.
        with np.errstate(over="ignore"):
            for argument in arguments:
                digest.update(np.ascontiguousarray(argument, np.float32).data)
        return digest.digest()
