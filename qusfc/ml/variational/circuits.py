"""The circuits of networks: the standard ansätze, and their composition with a feature map."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import n_local
from qiskit.exceptions import QiskitError

from qusfc.errors import InputError
from qusfc.ir.lowering import drop_final_measurements
from qusfc.ml.feature_maps import MAX_QUBITS
from qusfc.validation import check_integer

MAX_WEIGHTS = 20_000
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class NetworkCircuit(NamedTuple):
    """A circuit whose parameters are partitioned into `inputs`, in the order of the columns, and `weights`."""

    circuit: QuantumCircuit
    inputs: ParameterVector
    weights: ParameterVector


def layered_ansatz(qubits: int, layers: int) -> QuantumCircuit:
    """Return an ansatz in which each layer is RZ and RY on every qubit, and then a chain of CX gates towards qubit 0.

    Example:
        >>> dict(layered_ansatz(3, 2).count_ops())
        {'rz': 6, 'ry': 6, 'cx': 4}
    """
    qubits = check_integer("qubits", qubits, 1, MAX_QUBITS)
    layers = check_integer("layers", layers, 1, 10**6)
    weights = iter(ParameterVector("w", check_weight_count(2 * qubits * layers)))
    circuit = QuantumCircuit(qubits)
    for _ in range(layers):
        for qubit in range(qubits):
            circuit.rz(next(weights), qubit)
            circuit.ry(next(weights), qubit)
        for qubit in reversed(range(qubits - 1)):
            circuit.cx(qubit + 1, qubit)
    return circuit


def brickwork(qubits: int, layers: int) -> QuantumCircuit:
    """Return an ansatz of layers of RY and RZ on every qubit, with CZ gates on neighbouring pairs between them."""
    check_weight_count(2 * qubits * layers)
    return n_local(qubits, ["ry", "rz"], "cz" if qubits > 1 else [], "pairwise", reps=layers - 1)


def build_projected_circuit(qubit_count: int, upload_count: int, *, is_entangled: bool = True) -> NetworkCircuit:
    """Return a circuit in which every rotation has its own input and weight: its angle is ``c + w[i] + x[i]``.

    Each upload is RY and RZ on every qubit and, if `is_entangled`, a chain of CX gates towards qubit 0. RY on every
    qubit follows the last. The constants c keep the circuit away from the identity, where the gradients vanish.

    Example:
        >>> dict(build_projected_circuit(2, 3).circuit.count_ops())
        {'ry': 8, 'rz': 6, 'cx': 3}
    """
    angle_count = check_weight_count(qubit_count * (2 * upload_count + 1))
    inputs = ParameterVector("x", angle_count)
    weights = ParameterVector("w", angle_count)
    angles = (
        weights[index] + inputs[index] + math.pi / 2 * math.cos(_GOLDEN_ANGLE * index) for index in range(angle_count)
    )
    circuit = QuantumCircuit(qubit_count)
    for _ in range(upload_count):
        for qubit in range(qubit_count):
            circuit.ry(next(angles), qubit)
            circuit.rz(next(angles), qubit)
        if is_entangled:
            for qubit in reversed(range(qubit_count - 1)):
                circuit.cx(qubit + 1, qubit)
    for qubit in range(qubit_count):
        circuit.ry(next(angles), qubit)
    return NetworkCircuit(circuit, inputs, weights)


def compose_circuits(
    feature_map: QuantumCircuit, ansatz: QuantumCircuit, inputs: Sequence[Parameter] | None = None
) -> NetworkCircuit:
    """Return `feature_map` followed by `ansatz`, with new parameters that cannot clash: ``x[i]`` and ``w[i]``.

    The final measurements of each circuit are dropped.

    Args:
        inputs: The parameters of `feature_map` that are inputs, by default all. Its others are the first weights.
    """
    check_circuit("feature_map", feature_map)
    check_circuit("ansatz", ansatz)
    if feature_map.num_qubits != ansatz.num_qubits:
        raise InputError(f"the feature map has {feature_map.num_qubits} qubits, but the ansatz has {ansatz.num_qubits}")
    if inputs is None:
        inputs = list(feature_map.parameters)
    feature_map_weights = _find_weights(feature_map, inputs)
    split_index = len(feature_map_weights)
    x = ParameterVector("x", len(inputs))
    w = ParameterVector("w", split_index + ansatz.num_parameters)

    circuit = QuantumCircuit(feature_map.num_qubits, max(feature_map.num_clbits, ansatz.num_clbits))
    for component, old_parameters, new_parameters in (
        (drop_final_measurements(feature_map), [*inputs, *feature_map_weights], [*x, *w[:split_index]]),
        (drop_final_measurements(ansatz), list(ansatz.parameters), w[split_index:]),
    ):
        circuit.compose(_rename_parameters(component, old_parameters, new_parameters), inplace=True)
    return NetworkCircuit(circuit, x, w)


def repeat_circuit(block: NetworkCircuit, repetition_count: int) -> NetworkCircuit:
    """Return `repetition_count` copies of `block` in series, with the same inputs and new weights ``w[i]`` in each."""
    block_weight_count = len(block.weights)
    temporary_weights = ParameterVector("v", check_weight_count(repetition_count * block_weight_count))
    circuit = block.circuit.copy_empty_like()
    circuit.global_phase = 0
    for start in range(0, len(temporary_weights), block_weight_count):
        block_weights = temporary_weights[start : start + block_weight_count]
        circuit.compose(block.circuit.assign_parameters({block.weights: block_weights}), inplace=True)
    weights = ParameterVector("w", len(temporary_weights))
    return NetworkCircuit(circuit.assign_parameters({temporary_weights: weights}), block.inputs, weights)


def check_circuit(name: str, circuit: object) -> QuantumCircuit:
    """Return `circuit` if it is a `QuantumCircuit`, or raise an error that calls it `name`."""
    if not isinstance(circuit, QuantumCircuit):
        raise InputError(f"{name} must be a Qiskit QuantumCircuit, not {type(circuit).__name__}")
    return circuit


def check_weight_count(weight_count: int) -> int:
    """Return `weight_count`, or reject a circuit that is too large to train before it is built."""
    if weight_count > MAX_WEIGHTS:
        raise InputError(f"the network would have {weight_count:,} weights, which exceeds the limit of {MAX_WEIGHTS:,}")
    return weight_count


def _find_weights(circuit: QuantumCircuit, inputs: Sequence[Parameter]) -> list[Parameter]:
    """Return the parameters of `circuit` that are not in `inputs`, in the circuit's order."""
    remaining = dict.fromkeys(circuit.parameters)
    for parameter in inputs:
        if not isinstance(parameter, Parameter) or parameter not in remaining:
            raise InputError(
                f"inputs must be distinct Parameter objects of the circuit, but the input {parameter!s:.60} is not "
                "one of them, or is repeated"
            )
        del remaining[parameter]
    return list(remaining)


def _rename_parameters(
    circuit: QuantumCircuit, old_parameters: Sequence[Parameter], new_parameters: Sequence[Parameter]
) -> QuantumCircuit:
    # Qiskit renames one parameter at a time, and fails if a new name equals a remaining old one. The temporary names
    # are longer than every old name.
    max_name_length = max((len(parameter.name) for parameter in old_parameters), default=1)
    temporary_parameters = ParameterVector("_" * max_name_length, len(old_parameters))
    try:
        renamed = circuit.assign_parameters(dict(zip(old_parameters, temporary_parameters, strict=True)))
        return renamed.assign_parameters(list(new_parameters))
    except (AttributeError, QiskitError) as error:
        raise InputError(
            f"Qiskit cannot assign the parameters of the circuit {circuit.name} ({error!s:.80}): use standard gates, "
            "and replace nested AnnotatedOperations by one with a list of modifiers"
        ) from None
