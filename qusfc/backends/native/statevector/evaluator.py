"""Exact states, expectations, gradients and overlaps of any unitary circuit, for batches of parameter vectors."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp

from qusfc.backends.contract import SharedWeightEvaluator
from qusfc.backends.native.gradient_batch import GradientBatch
from qusfc.backends.native.statevector import passes
from qusfc.backends.native.statevector.class_probabilities import evaluate_classes
from qusfc.backends.native.statevector.overlaps import STRIP_TILES, fill_gram_strip
from qusfc.backends.native.statevector.schedule import Schedule
from qusfc.errors import InputError
from qusfc.ir.lowering import lower_circuit
from qusfc.ir.observables import check_observable_widths
from qusfc.ir.outcome_classes import count_classes
from qusfc.numerics.threads import THREAD_COUNT, run_in_threads
from qusfc.numerics.vectors import SIMD_WIDTH
from qusfc.validation import check_integer

MAX_QUBITS = 22
# The limit on the result of `compute_states`: 2 GB.
MAX_AMPLITUDES = 1 << 27
# The limit on the states in memory for a Gram matrix, or in all threads: 256 MB. A gradient adds an adjoint to each.
_MAX_RESIDENT_AMPLITUDES = 1 << 24
# A chunk of rows has at most this many tape slots, and about this many amplitude updates.
_MAX_CHUNK_SLOTS = 1 << 16
_CHUNK_UPDATES = 1 << 18


class StatevectorEvaluator:
    """An exact `Evaluator` with adjoint gradients. `values` has the shape [parameters, rows], in the given order.

    `EvaluatorSpec` describes the arguments.

    Example:
        >>> angle = Parameter("a")
        >>> circuit = QuantumCircuit(1)
        >>> _ = circuit.ry(2 * angle, 0)
        >>> evaluator = StatevectorEvaluator(circuit, [angle], [SparsePauliOp("Z")])
        >>> evaluator.compute_expectations(np.array([[0, np.pi / 6]])).round(6)
        array([[1. , 0.5]])
    """

    is_exact = True
    is_adjoint = True
    has_states = True

    def __init__(
        self,
        circuit: QuantumCircuit,
        parameters: Sequence[Parameter],
        observables: Sequence[SparsePauliOp] = (),
        outcome_classes: np.ndarray | None = None,
    ) -> None:
        gates = lower_circuit(circuit)
        qubit_count = check_integer("the native backend's number of qubits", circuit.num_qubits, 1, MAX_QUBITS)
        check_observable_widths(observables, qubit_count)
        self._schedule = Schedule(gates, qubit_count, parameters)
        self._paulis = self._schedule.encode_observables(observables)
        self._outcome_classes = outcome_classes
        self._observable_count = len(observables) if outcome_classes is None else count_classes(outcome_classes)
        self._parameter_count = len(parameters)
        self._amplitude_count = 1 << qubit_count
        self._first_pass_by_parameter: dict[int, int] = {}

        term_count = len(self._paulis[0])
        updates_per_row = int(self._schedule.passes[:, passes.SIZE].sum()) + self._amplitude_count * (1 + term_count)
        max_rows_by_updates = _CHUNK_UPDATES // updates_per_row
        max_rows_by_slots = _MAX_CHUNK_SLOTS // len(self._schedule.tape)
        self._chunk_size = max(min(max_rows_by_slots, max_rows_by_updates) // SIMD_WIDTH, 1) * SIMD_WIDTH
        # Threads help only if a chunk has about `_CHUNK_UPDATES` amplitude updates, which run without the GIL.
        self._is_threaded = max_rows_by_updates < max_rows_by_slots

    def compute_states(self, values: np.ndarray) -> np.ndarray:
        """Return each row's statevector: [rows, 2^qubits]."""
        row_count = values.shape[-1]
        if row_count * self._amplitude_count > MAX_AMPLITUDES:
            raise InputError(
                f"{row_count:,} states of {self._amplitude_count:,} amplitudes each exceed the limit of "
                f"{MAX_AMPLITUDES:,} amplitudes: use fewer rows"
            )
        states = np.empty((row_count, self._amplitude_count), dtype=complex)

        def write_rows(chunk: slice) -> None:
            half_angles = self._compute_half_angles(values[:, chunk])
            passes.write_states(self._schedule.arrays, half_angles, states[chunk])

        self._schedule.tape.check_shape(values)
        self._run_in_chunks(write_rows, values.shape[1])
        return states

    def compute_expectations(self, values: np.ndarray) -> np.ndarray:
        expectations, _ = self.compute_gradient(values, None, self._parameter_count)
        return expectations

    def compute_gradient(
        self, values: np.ndarray, weights: np.ndarray | None = None, first: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Differentiate by the adjoint method, skipping the initial passes that use no parameter from `first` on."""
        schedule = self._schedule
        if first not in self._first_pass_by_parameter:
            self._first_pass_by_parameter[first] = schedule.find_first_pass(first)
        first_pass = self._first_pass_by_parameter[first]
        batch = GradientBatch(schedule.tape, self._observable_count, values, weights, first)

        def simulate_slots(slots: np.ndarray, cotangents: np.ndarray, derivatives: np.ndarray) -> np.ndarray:
            half_angles = passes.compute_half_angles(slots, schedule.angle_slots)
            gradient_arguments = cotangents, first_pass, schedule.angle_slots, derivatives
            if self._outcome_classes is None:
                return passes.evaluate_observables(schedule.arrays, half_angles, self._paulis, *gradient_arguments)
            return evaluate_classes(schedule.arrays, half_angles, self._outcome_classes, *gradient_arguments)

        self._run_in_chunks(partial(batch.process_rows, simulate_slots), values.shape[1])
        return batch.expectations, batch.gradient

    def find_shared_evaluator(self, input_count: int, row_count: int) -> SharedWeightEvaluator | None:
        return None

    def compute_fidelities(self, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        is_symmetric = right is None
        if right is None:
            right = left
        gram = np.empty((left.shape[-1], right.shape[-1]))
        panel_size = max(_MAX_RESIDENT_AMPLITUDES // (2 * self._amplitude_count), SIMD_WIDTH)
        for first_row in range(0, len(gram), panel_size):
            row_tiles = self._compute_tiles(left[:, first_row : first_row + panel_size])
            for first_column in range(first_row if is_symmetric else 0, gram.shape[1], panel_size):
                if is_symmetric and first_column == first_row:
                    column_tiles = row_tiles
                    update_count = len(row_tiles) * column_tiles.size // 2
                else:
                    column_tiles = self._compute_tiles(right[:, first_column : first_column + panel_size])
                    update_count = len(row_tiles) * column_tiles.size
                fill_strip = partial(
                    fill_gram_strip, gram, first_row, first_column, row_tiles, column_tiles, is_symmetric
                )
                thread_count = THREAD_COUNT if update_count > 8 * _CHUNK_UPDATES else 1
                run_in_threads(fill_strip, range(0, len(row_tiles), STRIP_TILES), thread_count)
        return gram

    def compute_overlaps(self, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        if right is None:
            right = left
        overlaps = np.empty((left.shape[-1], right.shape[-1]), dtype=complex)
        panel_size = _MAX_RESIDENT_AMPLITUDES // (2 * self._amplitude_count)
        for first_row in range(0, len(overlaps), panel_size):
            rows = slice(first_row, first_row + panel_size)
            bras = self.compute_states(left[:, rows]).conj()
            for first_column in range(0, overlaps.shape[1], panel_size):
                columns = slice(first_column, first_column + panel_size)
                kets = self.compute_states(right[:, columns])
                np.matmul(bras, kets.T, out=overlaps[rows, columns])
        return overlaps

    def _compute_tiles(self, values: np.ndarray) -> np.ndarray:
        """Return the states in the kernels' layout. Fidelities depend on neither its order nor the global phase."""
        tiles = passes.allocate_tiles(math.ceil(values.shape[1] / SIMD_WIDTH), self._amplitude_count)

        def write_rows(chunk: slice) -> None:
            half_angles = self._compute_half_angles(values[:, chunk])
            passes.write_tiles(self._schedule.arrays, half_angles, tiles[chunk.start // SIMD_WIDTH :])

        self._schedule.tape.check_shape(values)
        self._run_in_chunks(write_rows, values.shape[1])
        return tiles

    def _compute_half_angles(self, values: np.ndarray) -> np.ndarray:
        schedule = self._schedule
        return passes.compute_half_angles(schedule.tape.evaluate(values, SIMD_WIDTH), schedule.angle_slots)

    def _run_in_chunks(self, process_rows: Callable[[slice], None], row_count: int) -> None:
        """Call `process_rows` on consecutive slices of the rows, on threads if each has enough work."""

        def process_chunk(start: int) -> None:
            process_rows(slice(start, min(start + self._chunk_size, row_count)))

        max_resident_tiles = _MAX_RESIDENT_AMPLITUDES // (SIMD_WIDTH * self._amplitude_count)
        thread_count = min(THREAD_COUNT, max_resident_tiles) if self._is_threaded else 1
        run_in_threads(process_chunk, range(0, row_count, self._chunk_size), thread_count)
