"""Simulates the gates after a noisy circuit's last input once for all rows, since the rows share their weights.

An observable that is taken back through those gates gives every row's expectation as a product with its state after
the feature map. A loss's gradient is that of one state: the sum of those states, weighted by the loss's slopes.
"""

from collections.abc import Sequence

import numpy as np

from qusfc.backends.native.density_matrix.buffers import allocate_buffers
from qusfc.backends.native.density_matrix.causal_cones import order_qubits, select_causal_gates
from qusfc.backends.native.density_matrix.chain_builder import pack_chains
from qusfc.backends.native.density_matrix.chunks import run_in_chunks
from qusfc.backends.native.density_matrix.product_terms import ProductTerm, expand_terms, list_observed_qubits
from qusfc.backends.native.density_matrix.schedule import Pass, build_passes, pack_passes
from qusfc.backends.native.density_matrix.shared_kernels import backpropagate_observable
from qusfc.backends.native.density_matrix.simulator import DensityMatrixSimulator
from qusfc.ir.lowered_circuit import ParameterRef
from qusfc.ir.lowering import Gate
from qusfc.ir.measurement_circuits import LoweredUnitary
from qusfc.numerics.vectors import SIMD_WIDTH

# The limit on the entries of the rows' states, and likewise of the states of one backward run: 512 MB each.
_MAX_ENTRIES = 1 << 26
# One qubit fills the lanes, and a pass needs two others.
_MIN_QUBITS = 3
_NO_ENTRIES = np.empty((0, 0))


class SharedWeightSimulator:
    """A `SharedWeightEvaluator` of the gates `prefix`, which hold all the inputs, followed by `suffix`.

    It keeps the states of the last inputs, so training on the same rows simulates their feature map once.
    """

    def __init__(
        self, unitary: LoweredUnitary, prefix: Sequence[Gate], suffix: Sequence[Gate], terms: Sequence[ProductTerm]
    ) -> None:
        qubits = order_qubits([*prefix, *suffix], list_observed_qubits(terms))
        passes = build_passes(suffix, qubits, starts_from_zero=False)
        lane_passes, exchange_strides, final_order = _move_lane_digit(passes, len(qubits))
        self._prefix = DensityMatrixSimulator(prefix, qubits, unitary.angle_slots)
        self._suffix = (
            pack_passes(lane_passes),
            pack_chains((chain for item in passes for chain in item.chains), unitary.angle_slots),
            np.array(exchange_strides),
        )
        self._pass_count = len(passes)
        self._suffix_updates = len(passes) * self._prefix.state_size
        self._terms = expand_terms(terms, {qubits[digit]: position for position, digit in enumerate(final_order)})
        self._observable_count = terms[0].coefficients.size
        self._tape = unitary.tape
        # One attribute holds the inputs with their states, so that threads never see a mixed pair.
        self._cache = _NO_ENTRIES, _NO_ENTRIES

    def estimate_updates(self, row_count: int) -> float:
        """Return the entries that a forward run of `row_count` new rows writes, or infinity past the memory limit."""
        if max(row_count * self._prefix.state_size, self._suffix_updates * SIMD_WIDTH // 4) > _MAX_ENTRIES:
            return np.inf
        row_updates = self._prefix.row_updates + self._prefix.state_size
        return row_count * row_updates + self._observable_count * self._suffix_updates * SIMD_WIDTH / 4

    def compute_expectations(self, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        states = self._get_states(X, weights)
        slots = self._evaluate_slots(X[:1], weights)
        expectations = np.empty((self._observable_count, len(X)))
        for index, observable_expectations in enumerate(expectations):
            effect = self._backpropagate_observable(index, slots, _NO_ENTRIES, _NO_ENTRIES)
            np.matmul(states, effect.ravel(), out=observable_expectations)
        return expectations

    def compute_weight_gradient(self, X: np.ndarray, weights: np.ndarray, cotangents: np.ndarray) -> np.ndarray:
        states = self._get_states(X, weights)
        slots = self._evaluate_slots(X[:1], weights)
        derivatives = np.zeros(slots.shape)
        for index, observable_cotangents in enumerate(cotangents):
            summed_state = (observable_cotangents @ states).reshape(-1, 4)
            self._backpropagate_observable(index, slots, summed_state, derivatives)
        input_count = X.shape[1]
        self._tape.backpropagate(slots, derivatives, input_count)
        return derivatives[input_count : input_count + weights.size].sum(axis=1)

    def _evaluate_slots(self, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        values = np.empty((X.shape[1] + weights.size, len(X)))
        values[: X.shape[1]] = X.T
        values[X.shape[1] :] = weights[:, None]
        return self._tape.evaluate(values, SIMD_WIDTH)

    def _backpropagate_observable(
        self, index: int, slots: np.ndarray, initial_state: np.ndarray, derivatives: np.ndarray
    ) -> np.ndarray:
        """Return the observable `index` before the suffix. The other arguments are those of the kernel."""
        observable = self._build_observable(index)
        buffers = allocate_buffers(1 + self._pass_count * bool(derivatives.size), len(observable))
        backpropagate_observable(*self._suffix, slots, observable, initial_state, derivatives, buffers)
        return observable

    def _build_observable(self, index: int) -> np.ndarray:
        observable_indices, entry_indices, coefficients = self._terms
        is_selected = observable_indices == index
        return np.bincount(entry_indices[is_selected], coefficients[is_selected], self._prefix.state_size).reshape(
            -1, 4
        )

    def _get_states(self, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return each row's state after the prefix, which does not depend on `weights`: [rows, entries]."""
        inputs, states = self._cache
        if np.array_equal(X, inputs):
            return states
        # `np.empty` touches no page, so the previous states are released before the next take memory.
        self._cache = _NO_ENTRIES, _NO_ENTRIES
        states = np.empty((len(X), self._prefix.state_size))

        def write_chunk(rows: slice) -> None:
            self._prefix.write_states(self._evaluate_slots(X[rows], weights), states[rows])

        run_in_chunks(write_chunk, len(X), self._prefix.row_updates, self._prefix.thread_count)
        self._cache = X.copy(), states
        return states


def create_shared_weight_simulator(
    unitary: LoweredUnitary, gates: Sequence[Gate], terms: Sequence[ProductTerm], input_count: int
) -> SharedWeightSimulator | None:
    """Return the simulator of `gates`, or None if an input acts after a weight or there are too few qubits.

    The first `input_count` parameters are the inputs.
    """
    observed_qubits = list_observed_qubits(terms)
    gates = select_causal_gates(gates, observed_qubits)
    if len(order_qubits(gates, observed_qubits)) < _MIN_QUBITS or not terms:
        return None
    has_input = unitary.tape.find_dependent_slots(input_count)
    prefix = []
    suffix = []
    suffix_qubits: set[int] = set()
    for gate in gates:
        slots = [unitary.angle_slots[angle.parameter_index] for angle in gate.angles if isinstance(angle, ParameterRef)]
        has_weight = any(unitary.tape.last_parameter_indices[slot] >= input_count for slot in slots)
        if not has_weight and suffix_qubits.isdisjoint(gate.qubits):
            prefix.append(gate)
        elif any(has_input[slot] for slot in slots):
            return None
        else:
            suffix.append(gate)
            suffix_qubits.update(gate.qubits)
    return SharedWeightSimulator(unitary, prefix, suffix, terms)


def _move_lane_digit(passes: Sequence[Pass], digit_count: int) -> tuple[list[Pass], list[int], list[int]]:
    """Keep one digit in the lanes, starting with digit 0. Each exchange takes in the digit that is needed last.

    Returns:
        The passes on the positions of their digits in the vector index, each one's exchange stride, and the final
        order of the digits, with that of the lanes first.
    """
    order = list(range(digit_count))
    positions = frozenset(range(digit_count - 1))
    lane_passes = []
    exchange_strides = []
    for index, item in enumerate(passes):
        exchange_stride = 0
        if order[0] in item.digits:
            upcoming_digits = [*(digit for later in passes[index:] for digit in later.digits), *order]
            position = order.index(max(order, key=upcoming_digits.index))
            order[0], order[position] = order[position], order[0]
            exchange_stride = 4 ** (position - 1)
        first, second = (order.index(digit) - 1 for digit in item.digits)
        lane_passes.append(item._replace(digits=(first, second), input_digits=positions))
        exchange_strides.append(exchange_stride)
    return lane_passes, exchange_strides, order
