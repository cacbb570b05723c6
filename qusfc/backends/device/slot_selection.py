"""Selects the slots of a packed job: disjoint, connected groups of qubits with low errors, for a circuit of any width.

The result depends only on the arguments, and on no transpiler, so a resumed run selects the same slots.
"""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import lru_cache
from itertools import combinations, islice, pairwise
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from qusfc.backends.device.calibration import Calibration
from qusfc.ir.lowered_circuit import LoweredCircuit

# A coupler is usable up to this multiple of the median error.
_MAX_RELATIVE_COUPLER_ERROR = 3
# A slot is used if its probability of no two-qubit gate error is at least this fraction of the best slot's.
_MIN_RELATIVE_SUCCESS = 0.7
# A qubit at the limits of `Calibration.compute_relative_errors` counts as this many expected two-qubit gate errors.
_QUBIT_ERROR_WEIGHT = 1 / 64
_MAX_SEARCH_STEPS_PER_QUBIT = 400

type Slot = tuple[int, ...]
# For each qubit, the error of its coupler to each neighbour.
type _Graph = dict[int, dict[int, float]]
# For each qubit of a slot, the earlier ones to which it must be coupled. None accepts a coupler to any of them.
type _Shape = Sequence[Sequence[int] | None]


class SlotPattern(NamedTuple):
    """What a circuit needs of a slot: its qubit count, and the two qubits of each of its two-qubit gates."""

    qubit_count: int = 1
    pairs: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def from_circuit(cls, circuit: LoweredCircuit) -> SlotPattern:
        return cls(circuit.qubits, tuple(gate.qubits for gate in circuit.gates if len(gate.qubits) > 1))


class PackingOptions(NamedTuple):
    """The limit on a job's qubits, which one slot may exceed, and the idle qubits between any two slots."""

    max_qubits: int | None = None
    spacing: int = 0


@lru_cache(maxsize=64)
def select_slots(
    calibration: Calibration,
    pattern: SlotPattern,
    options: PackingOptions,
    excluded_qubits: frozenset[int] = frozenset(),
) -> np.ndarray:
    """Return the physical qubits of each slot, the best first: [slots, qubits]. There may be none.

    It takes the usable qubits and couplers if a slot fits on them, and otherwise all that work. It prefers slots that
    need no routing, then lines, and then any connected qubits.
    """
    slots: list[Slot] = []
    for is_strict in (True, False):
        ranked_qubits = calibration.select_usable_qubits() if is_strict else calibration.rank_qubits()
        qubits = [qubit for qubit in ranked_qubits.tolist() if qubit not in excluded_qubits]
        if calibration.couplers is None or not pattern.pairs:
            slots = _group_ranked_qubits(qubits, pattern.qubit_count, calibration, options.spacing)
        else:
            graph = _build_graph(calibration, qubits, is_strict=is_strict)
            searches = (_pack_shape(graph, shape, pattern, calibration, options) for shape in _list_shapes(pattern))
            slots = next(filter(None, searches), [])
        if slots:
            break
    max_slots = None if options.max_qubits is None else max(options.max_qubits // pattern.qubit_count, 1)
    return np.array(slots[:max_slots], dtype=np.int64).reshape(-1, pattern.qubit_count)


def compute_coupler_error(calibration: Calibration, slot: Sequence[int]) -> float:
    """Return the mean error of the working couplers among the qubits of `slot`, or 0 if it has none."""
    couplers = calibration.working_couplers
    return fmean([couplers[pair] for pair in combinations(sorted(slot), 2) if pair in couplers] or [0])


def _group_ranked_qubits(qubits: Sequence[int], width: int, calibration: Calibration, spacing: int) -> list[Slot]:
    """Return slots of consecutive `qubits`, for a circuit that needs no particular couplers."""
    slots: list[Slot] = []
    free_qubits = list(qubits)
    while len(free_qubits) >= width:
        slots.append(tuple(free_qubits[:width]))
        blocked_qubits = _find_blocked_qubits(calibration, slots[-1], spacing)
        free_qubits = [qubit for qubit in free_qubits if qubit not in blocked_qubits]
    return slots


def _find_blocked_qubits(calibration: Calibration, slot: Slot, spacing: int) -> set[int]:
    """Return the qubits within `spacing` couplers of `slot`. A failed coupler still carries crosstalk."""
    blocked_qubits = set(slot)
    for _ in range(spacing):
        blocked_qubits = blocked_qubits.union(
            *(pair for pair in calibration.couplers or () if not blocked_qubits.isdisjoint(pair))
        )
    return blocked_qubits


def _build_graph(calibration: Calibration, qubits: Sequence[int], *, is_strict: bool) -> _Graph:
    """Return the couplers among `qubits`, with each qubit's neighbours in rising order of error."""
    couplers = calibration.working_couplers
    max_error = _MAX_RELATIVE_COUPLER_ERROR * median(couplers.values()) if is_strict and couplers else math.inf
    graph: _Graph = {qubit: {} for qubit in qubits}
    for (first, second), error in sorted(couplers.items(), key=lambda item: (item[1], item[0])):
        if first in graph and second in graph and error <= max_error:
            graph[first][second] = error
            graph[second][first] = error
    return graph


def _list_shapes(pattern: SlotPattern) -> list[_Shape]:
    """Return the shapes of a slot, in order of preference."""
    neighbours: list[set[int]] = [set() for _ in range(pattern.qubit_count)]
    for first, second in pattern.pairs:
        neighbours[first].add(second)
        neighbours[second].add(first)
    # In this order each qubit has an earlier neighbour, unless it starts a set that no gate connects to the others.
    order: list[int] = []
    remaining = list(range(pattern.qubit_count))
    while remaining:
        order.append(max(remaining, key=lambda qubit: len(neighbours[qubit].intersection(order))))
        remaining.remove(order[-1])
    own_shape = [
        [index for index in range(position) if order[index] in neighbours[qubit]]
        for position, qubit in enumerate(order)
    ]
    line: list[list[int]] = [[], *([index] for index, _ in pairwise(range(pattern.qubit_count)))]
    return [own_shape, line, [[], *[None] * (pattern.qubit_count - 1)]]


def _pack_shape(
    graph: _Graph, shape: _Shape, pattern: SlotPattern, calibration: Calibration, options: PackingOptions
) -> list[Slot]:
    """Return disjoint slots of one shape, chosen greedily from the lowest error up."""
    relative_errors = calibration.compute_relative_errors()

    def count_gate_errors(slot: Slot) -> float:
        return len(pattern.pairs) * compute_coupler_error(calibration, slot)

    def compute_cost(slot: Slot) -> tuple[float, Slot]:
        return count_gate_errors(slot) + _QUBIT_ERROR_WEIGHT * relative_errors[list(slot)].sum(), slot

    slots: list[Slot] = []
    free_qubits = set(graph)
    # Each search is bounded, so it is repeated on the remaining qubits.
    while candidates := _find_candidates(graph, shape, free_qubits):
        for slot in sorted(candidates, key=compute_cost):
            if free_qubits.issuperset(slot):
                slots.append(slot)
                free_qubits -= _find_blocked_qubits(calibration, slot, options.spacing)
    max_gate_errors = min(map(count_gate_errors, slots), default=0) - math.log(_MIN_RELATIVE_SUCCESS)
    return sorted((slot for slot in slots if count_gate_errors(slot) <= max_gate_errors), key=compute_cost)


def _find_candidates(graph: _Graph, shape: _Shape, free_qubits: Set[int]) -> list[Slot]:
    """Return slots of `shape` on `free_qubits`, one for each set of qubits."""
    candidates: dict[frozenset[int], Slot] = {}
    for qubit in sorted(free_qubits):
        for slot in islice(_generate_prefixes((qubit,), graph, shape, free_qubits), _MAX_SEARCH_STEPS_PER_QUBIT):
            if len(slot) == len(shape):
                candidates.setdefault(frozenset(slot), slot)
    return list(candidates.values())


def _generate_prefixes(
    prefix: Slot, graph: Mapping[int, Mapping[int, float]], shape: _Shape, free_qubits: Set[int]
) -> Iterator[Slot]:
    """Yield `prefix`, and depth first each longer sequence of qubits that agrees with `shape`."""
    yield prefix
    if len(prefix) == len(shape):
        return
    required_indices = shape[len(prefix)]
    if required_indices is None:
        next_qubits = [neighbour for qubit in prefix for neighbour in graph[qubit]]
    elif required_indices:
        first, *others = (graph[prefix[index]] for index in required_indices)
        next_qubits = [qubit for qubit in first if all(qubit in neighbours for neighbours in others)]
    else:
        next_qubits = list(graph)
    for qubit in next_qubits:
        if qubit in free_qubits and qubit not in prefix:
            yield from _generate_prefixes((*prefix, qubit), graph, shape, free_qubits)
