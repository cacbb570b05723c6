"""Lowers a PUB's circuit for either simulator, and restricts it to the qubits that affect the result."""

from collections.abc import Collection, Sequence

from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qusfc.backends.native.density_matrix.limits import MAX_NOISY_QUBITS
from qusfc.backends.native.statevector.evaluator import MAX_QUBITS
from qusfc.errors import InputError
from qusfc.ir.expressions import Tape
from qusfc.ir.lowering import Gate, build_circuit
from qusfc.ir.measurement_circuits import LoweredUnitary
from qusfc.noise.aer_model import AerNoise
from qusfc.noise.resolution import ResolvedNoise
from qusfc.noise.translation import check_model_applies, insert_model_errors


def lower_noisy_circuit(
    circuit: QuantumCircuit, parameters: Sequence[Parameter], noise: ResolvedNoise
) -> LoweredUnitary:
    """Return `circuit` on its own qubit indices, with the errors of an Aer model but not yet those of a `Noise`."""
    noisy_circuit = circuit
    if isinstance(noise, AerNoise):
        noisy_circuit = insert_model_errors(circuit, noise)
        check_model_applies(circuit, noisy_circuit, noise)
    unitary = LoweredUnitary(noisy_circuit, Tape(parameters))
    has_placeholder_gate = unitary.tape.last_parameter_indices[unitary.angle_slots[0]] < 0
    if has_placeholder_gate:
        # `LoweredUnitary` prepends rz(0) to a circuit without variable angles, and a `Noise` would act after it.
        del unitary.gates[0]
    return unitary


def build_compact_circuit(gates: Sequence[Gate], qubits: Sequence[int]) -> QuantumCircuit:
    """Return the circuit of `gates` in which qubit ``qubits[i]`` has the index i."""
    indices = {qubit: index for index, qubit in enumerate(qubits)}
    compact_gates = [gate._replace(qubits=tuple(indices[qubit] for qubit in gate.qubits)) for gate in gates]
    return build_circuit(compact_gates, len(qubits))


def check_active_qubits(qubits: Collection[int], noise: ResolvedNoise) -> None:
    """Raise an `InputError` if `qubits` are too many to simulate in one state."""
    limit = MAX_NOISY_QUBITS if noise else MAX_QUBITS
    if len(qubits) > limit:
        raise InputError(
            f"the result depends on {len(qubits)} qubits, and the limit {'with' if noise else 'without'} noise is "
            f"{limit}: use a smaller circuit, or qiskit_aer.primitives"
        )
