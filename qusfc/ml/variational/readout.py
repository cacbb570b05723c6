"""Selection of a network's readout: the observables to measure, and the linear map from them to the outputs."""

from collections.abc import Iterable, Iterator
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp

from qusfc.errors import InputError
from qusfc.ml.variational.light_cones import compute_light_cones

_REPULSION_STEP_COUNT = 500
_REPULSION_STEP_SIZE = 0.2


class Readout(NamedTuple):
    """Observables, and the fixed unit vector of their expectations that scores each output, [outputs, observables]."""

    observables: list[str] | list[SparsePauliOp]
    directions: np.ndarray


def select_default_readout(qubit_count: int, output_count: int, *, is_regression: bool = False) -> Readout:
    """Return a readout with one observable for up to two classes, and otherwise one for each output if possible.

    Example:
        >>> select_default_readout(2, 3).observables, select_default_readout(1, 5).observables
        (['IZ', 'ZI', 'ZZ'], ['Z', 'X', 'Y'])
    """
    if _count_independent_scores(output_count, is_regression) == 1:
        return Readout([_format_pauli_label(qubit_count, {0: "Z"})], np.array([[1.0], [-1.0]])[:output_count])
    labels = list(islice(_generate_pauli_labels(qubit_count), output_count))
    if len(labels) == output_count:
        return Readout(labels, np.eye(output_count))
    if is_regression:
        raise InputError(
            f"y has {output_count} outputs, but {qubit_count} qubits have only {len(labels)} Pauli observables: "
            "use more qubits"
        )
    return Readout(labels, _distribute_unit_vectors(output_count, len(labels)))


def select_connected_readout(
    circuit: QuantumCircuit, inputs: Iterable[Parameter], output_count: int, *, is_regression: bool = False
) -> Readout:
    """Return a readout on qubits whose ⟨Z⟩ depends on the weights, or the default readout if it is as good.

    Qubits are added greedily until their light cones contain every observable input and more than half of the
    observable weights. If that takes more qubits than there are scores, each score sums several expectations.
    """
    qubit_count = circuit.num_qubits
    score_count = _count_independent_scores(output_count, is_regression)
    if score_count > qubit_count:  # every qubit is measured already
        return select_default_readout(qubit_count, output_count, is_regression=is_regression)
    cones = compute_light_cones(circuit)
    observable_parameters = set().union(*cones)
    observable_inputs = observable_parameters.intersection(inputs)
    observable_weights = observable_parameters - observable_inputs
    if not observable_weights:
        raise InputError("no weight of the ansatz affects a Z measurement: add parametrised RX or RY gates to it")

    qubits: list[int] = []
    covered: set[Parameter] = set()
    while (
        len(qubits) < score_count
        or not observable_inputs <= covered
        or 2 * len(covered & observable_weights) <= len(observable_weights)
    ):
        candidates = [qubit for qubit in range(qubit_count) if qubit not in qubits]
        best_qubit = max(candidates, key=lambda qubit: (len(cones[qubit] - covered), len(cones[qubit])))
        qubits.append(best_qubit)
        covered |= cones[best_qubit]
    if len(set().union(*cones[:score_count])) >= len(covered):
        return select_default_readout(qubit_count, output_count, is_regression=is_regression)

    labels = [_format_pauli_label(qubit_count, {qubit: "Z"}) for qubit in qubits]
    directions = _assign_observables(len(qubits), score_count)
    if score_count < output_count:
        directions = np.vstack([directions, -directions])
    return Readout(labels, directions)


def select_local_readout(qubit_count: int, class_count: int) -> Readout:
    """Return a readout of one-qubit Paulis that uses every qubit, as a circuit without entangling gates needs.

    Example:
        >>> select_local_readout(2, 3).observables
        ['IZ', 'ZI', 'IX']
    """
    if qubit_count == 1:
        return select_default_readout(1, class_count)
    score_count = _count_independent_scores(class_count, is_regression=False)
    labels = [_format_pauli_label(qubit_count, {qubit: letter}) for letter in "ZXY" for qubit in range(qubit_count)]
    labels = labels[: max(qubit_count, score_count)]
    if len(labels) < score_count:
        return Readout(labels, _distribute_unit_vectors(class_count, len(labels)))
    if score_count == 1:  # one observable has its gradient in the same pass as its value
        return Readout([SparsePauliOp(labels) / qubit_count**0.5], np.array([[1.0], [-1.0]])[:class_count])
    return Readout(labels, _assign_observables(len(labels), score_count))


def create_custom_readout(observables: list[SparsePauliOp], output_count: int, *, is_regression: bool) -> Readout:
    """Return the readout in which each observable scores one output, or one observable separates two classes."""
    if len(observables) == output_count:
        return Readout(observables, np.eye(output_count))
    if len(observables) == _count_independent_scores(output_count, is_regression) == 1:
        # As in a support vector machine, a positive value stands for the second class.
        return Readout(observables, np.array([[-1.0], [1.0]]))
    outputs = "outputs" if is_regression else "classes"
    raise InputError(
        f"qnn has {len(observables)} observables, but y has {output_count} {outputs}: give it a list of {output_count}"
    )


def _assign_observables(observable_count: int, score_count: int) -> np.ndarray:
    """Return unit vectors, [scores, observables], that assign the observables to the scores in rotation."""
    directions = np.eye(score_count)[:, np.arange(observable_count) % score_count]
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _count_independent_scores(output_count: int, is_regression: bool) -> int:
    return 1 if output_count == 2 and not is_regression else output_count


def _generate_pauli_labels(qubit_count: int) -> Iterator[str]:
    """Yield every Pauli label but the identity, in order of preference.

    Z strings come first, since one measurement gives them all. Low Pauli weights come first, since they train better.
    """
    for alphabet in ("Z", "ZXY"):
        for pauli_weight in range(1, qubit_count + 1):
            for qubits in combinations(range(qubit_count), pauli_weight):
                for letters in product(alphabet, repeat=pauli_weight):
                    if alphabet == "Z" or set(letters) != {"Z"}:
                        yield _format_pauli_label(qubit_count, dict(zip(qubits, letters, strict=True)))


def _format_pauli_label(qubit_count: int, letters_by_qubit: dict[int, str]) -> str:
    return "".join(letters_by_qubit.get(qubit, "I") for qubit in reversed(range(qubit_count)))


def _distribute_unit_vectors(vector_count: int, dimension_count: int) -> np.ndarray:
    """Return unit vectors, [vectors, dimensions], that are spread over the sphere by mutual repulsion."""
    vectors = np.random.default_rng(0).normal(size=(vector_count, dimension_count))
    for _ in range(_REPULSION_STEP_COUNT):
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        repulsions = np.exp(np.sqrt(vector_count) * (vectors @ vectors.T - 1)) * (1 - np.eye(vector_count))
        vectors -= _REPULSION_STEP_SIZE * (repulsions @ vectors) / repulsions.sum(axis=1, keepdims=True)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
