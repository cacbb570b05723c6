"""Inserts an Aer noise model's errors into a circuit, where Aer would apply them after transpiling."""

from collections.abc import Iterator
from itertools import groupby

from qiskit import QuantumCircuit, transpile
from qiskit.circuit import CircuitInstruction
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import PTM, SuperOp

from qusfc.errors import InputError
from qusfc.ir.channels import CHANNEL_NAME, Channel
from qusfc.ir.lowering import drop_final_measurements, lower_circuit
from qusfc.noise.aer_model import AerNoise

# Instructions that are not unitary, and that become channels. The last is how Aer appends an error to a circuit.
_CHANNEL_INSTRUCTIONS = ("reset", "kraus", "quantum_channel")
_UNTRANSLATED_INSTRUCTIONS = (*_CHANNEL_INSTRUCTIONS, CHANNEL_NAME, "delay", "measure")


def insert_model_errors(circuit: QuantumCircuit, noise: AerNoise, *, starts_from_zero: bool = True) -> QuantumCircuit:
    """Return `circuit` in the model's basis, with a `Channel` after each noisy gate and without final measurements.

    Gates in the basis stay one for one, as do gates whose label has an error. Others are translated as by
    ``transpile(..., optimization_level=0)``. An error attaches to a gate's label, or else to its name.

    Args:
        starts_from_zero: Whether the qubits start in |0⟩, so that synthesis may use idle ones as ancillas.
    """
    circuit = drop_final_measurements(circuit)
    if noise.delay_passes is not None and "delay" in circuit.count_ops():
        circuit = noise.delay_passes.run(circuit)
    noisy_circuit = circuit.copy_empty_like()
    for block in _translate_blocks(circuit, noise, starts_from_zero):
        noisy_circuit.global_phase += block.global_phase
        for item in block.data:
            qubits = tuple(block.find_bit(qubit).index for qubit in item.qubits)
            if item.name in _CHANNEL_INSTRUCTIONS:
                noisy_circuit.append(Channel(PTM(SuperOp(item.operation)).data.real), qubits)
            else:
                noisy_circuit.append(item.operation, qubits, item.clbits)
            error = noise.find_gate_error(item.label or item.name, qubits)
            if error is not None:
                noisy_circuit.append(Channel(error), qubits)
    return noisy_circuit


def invert_with_model_errors(circuit: QuantumCircuit, noise: AerNoise) -> QuantumCircuit:
    """Return ``circuit.inverse()`` with the errors of `noise`, for use after `circuit`."""
    try:
        inverse = drop_final_measurements(circuit).inverse()
    except QiskitError as error:
        raise InputError(f"a kernel needs the inverse of its feature map: {error.message}") from None
    return insert_model_errors(inverse, noise, starts_from_zero=False)


def check_model_applies(circuit: QuantumCircuit, noisy_circuit: QuantumCircuit, noise: AerNoise) -> None:
    """Raise if `noise` has no effect on `circuit`. `noisy_circuit` is what `insert_model_errors` made of it."""
    if _count_channels(noisy_circuit) > _count_channels(circuit):
        return
    for qubit in range(circuit.num_qubits):
        if noise.find_readout_error(qubit) is not None or noise.find_gate_error("measure", (qubit,)) is not None:
            return
    names = sorted({item.label or item.name for item in noisy_circuit.data} - {"barrier", CHANNEL_NAME})
    raise InputError(
        f"the {noise} touches nothing in this circuit, which in the model's basis has {', '.join(names) or 'no gate'} "
        f"on qubits 0 to {circuit.num_qubits - 1}: attach the errors to those gates and qubits"
    )


def _count_channels(circuit: QuantumCircuit) -> int:
    counts = circuit.count_ops()
    return sum(counts.get(name, 0) for name in (*_CHANNEL_INSTRUCTIONS, CHANNEL_NAME))


def _translate_blocks(circuit: QuantumCircuit, noise: AerNoise, starts_from_zero: bool) -> Iterator[QuantumCircuit]:
    """Yield consecutive parts of `circuit`, translated, but for instructions that the transpiler must not see."""
    standard_names = get_standard_gate_name_mapping().keys()
    target_names = noise.basis_gates & standard_names
    noisy_names = {key.instruction for key in noise.gate_errors}

    def is_protected(item: CircuitInstruction) -> bool:
        is_aer_gate = item.name in noise.basis_gates and item.name not in standard_names
        return is_aer_gate or item.name in _UNTRANSLATED_INSTRUCTIONS or item.label in noisy_names

    for index, (is_kept, items) in enumerate(groupby(circuit.data, is_protected)):
        block = circuit.copy_empty_like()
        block.global_phase = 0
        for item in items:
            block.append(item)
        if is_kept or block.count_ops().keys() <= {*target_names, "barrier"}:
            yield block
        else:
            yield _transpile_block(block, sorted(target_names), starts_from_zero and index == 0)


def _transpile_block(block: QuantumCircuit, basis_gates: list[str], starts_from_zero: bool) -> QuantumCircuit:
    # Lowering rejects, by name, control flow and whatever the transpiler would only approximate.
    lower_circuit(block)
    try:
        return transpile(block, basis_gates=basis_gates, optimization_level=0, qubits_initially_zero=starts_from_zero)
    except QiskitError as error:
        raise InputError(
            f"the circuit cannot be translated to the noise model's basis_gates={basis_gates}: {error.message:.200}"
        ) from None
