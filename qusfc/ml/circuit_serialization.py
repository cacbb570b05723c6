"""Circuits as QPY bytes that are verified to load as the same unitary."""

import io
import warnings

import numpy as np
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import ParameterVector

from qusfc.errors import InputError
from qusfc.ir.expressions import Tape
from qusfc.ir.lowering import Gate, InexactEvolutionError, build_circuit, lower_circuit


def serialize_circuit(circuit: QuantumCircuit) -> bytes:
    """Return the QPY bytes of `circuit`, or of its lowered gates if QPY does not preserve the circuit itself."""
    gates = lower_circuit(circuit)
    payload = _dump_verified(circuit, circuit, gates)
    if payload is None:
        payload = _dump_verified(build_circuit(gates, circuit.num_qubits), circuit, gates)
    if payload is None:
        raise InputError(
            f"the circuit {circuit.name} cannot be saved, since QPY does not preserve its parameters or angles: "
            "rebuild it from standard gates, with one ParameterVector of which every element is used"
        )
    return payload


def deserialize_circuit(payload: bytes) -> QuantumCircuit:
    """Return the circuit that `payload` encodes."""
    circuit = qpy.load(io.BytesIO(payload))[0]
    if b"PauliEvolution" in payload:
        try:
            lower_circuit(circuit)
        except InexactEvolutionError:
            # `serialize_circuit` rejects such a gate. A file that has one holds a model fitted to its product formula.
            return build_circuit(lower_circuit(circuit, allow_product_formulas=True), circuit.num_qubits)
    return circuit


def _dump_verified(candidate: QuantumCircuit, original: QuantumCircuit, gates: list[Gate]) -> bytes | None:
    """Return the QPY bytes of `candidate` if they load with the parameters and lowered `gates` of `original`."""
    file = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"):
            # The oldest version that this Qiskit writes is the one that most others read.
            qpy.dump(candidate, file, version=qpy.QPY_COMPATIBILITY_VERSION)
            loaded = deserialize_circuit(file.getvalue())
        if list(loaded.parameters) != list(original.parameters):
            return None
        expected_structure, expected_values = _evaluate_gates(gates, original)
        # Models rename parameters, and QPY can leave those of a nested operation out of a gate's parameter table.
        renamed = loaded.assign_parameters(ParameterVector("_verified", loaded.num_parameters))
        structure, values = _evaluate_gates(lower_circuit(renamed), renamed)
    except Exception:  # QPY calls the constructors of arbitrary gate classes, so any exception type is possible
        return None
    if structure == expected_structure and np.allclose(values, expected_values, rtol=1e-12, atol=1e-12, equal_nan=True):
        return file.getvalue()
    return None


def _evaluate_gates(gates: list[Gate], circuit: QuantumCircuit) -> tuple[list[tuple[str, tuple[int, ...]]], np.ndarray]:
    """Return each gate's name and qubits, and the angles and global phase factor at the tape's test points."""
    tape = Tape(list(circuit.parameters))
    phase_slots = [tape.record_expression(gate.angles[0]) for gate in gates if gate.name == "global_phase"]
    gates = [gate for gate in gates if gate.name != "global_phase"]
    angle_slots = [tape.record_expression(angle) for gate in gates for angle in gate.angles]
    slots = tape.evaluate_test_points()
    with np.errstate(invalid="ignore"):
        phase_factor = np.exp(1j * slots[phase_slots].sum(axis=0))
    return [(gate.name, gate.qubits) for gate in gates], np.vstack([slots[angle_slots], phase_factor])
