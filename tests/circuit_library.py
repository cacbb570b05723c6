"""An instance of every gate and circuit that `qiskit.circuit.library` exports, and variants of the gates."""

import warnings
from collections.abc import Callable

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import (
    AnnotatedOperation,
    ControlModifier,
    Gate,
    InverseModifier,
    Operation,
    ParameterExpression,
    ParameterVector,
    PowerModifier,
    library,
)
from qiskit.quantum_info import Pauli, SparsePauliOp, random_hermitian, random_unitary

PARAMETERS = A, B = tuple(ParameterVector("t", 2))
ANGLES = (A, 2 * B - A, A * B, 1 - B)
NUMBERS = (0.7, -1.9, 4.1, 0.4)
COMMUTING = SparsePauliOp(["XX", "ZZ", "II"], [1.0, 0.6, 0.3])
NON_COMMUTING = SparsePauliOp(["XX", "ZI", "IY"], [1.0, 1.1, 0.5])
UNITARIES = [random_unitary(2, seed=seed).data for seed in range(4)]


def build_circuit(operation: Operation | QuantumCircuit) -> QuantumCircuit:
    """Return a circuit that holds only `operation`."""
    circuit = QuantumCircuit(operation.num_qubits, operation.num_clbits)
    circuit.append(operation, circuit.qubits, circuit.clbits)
    return circuit


def build_ry(angle: float | ParameterExpression) -> QuantumCircuit:
    """Return a user-defined one-qubit circuit with a global phase."""
    circuit = QuantumCircuit(1, global_phase=angle / 3, name="custom")
    circuit.ry(angle, 0)
    circuit.t(0)
    return circuit


# Constructor arguments of the exports that are neither standard gates nor templates.
ARGUMENTS = {
    "AND": (2, [1, -1]),
    "AndGate": (2, [1, -1]),
    "Barrier": (2,),
    "BitFlipOracleGate": ("a & ~b",),
    "BitwiseXorGate": (2, 1),
    "C4XGate": (),
    "C3XGate": (),
    "CDKMRippleCarryAdder": (1,),
    "Diagonal": (np.exp(1j * np.array(NUMBERS)),),
    "DiagonalGate": (np.exp(1j * np.array(NUMBERS)),),
    "DraperQFTAdder": (2,),
    "EfficientSU2": (2, None, "full", 1),
    "EvolvedOperatorAnsatz": ([COMMUTING, Pauli("YI")],),
    "ExactReciprocal": (2, 0.25),
    "ExactReciprocalGate": (2, 0.25),
    "ExcitationPreserving": (2, "fsim", "full", 1),
    "FourierChecking": ([1, -1, -1, -1], [1, 1, -1, -1]),
    "FullAdderGate": (1,),
    "GMS": (2, [[0, 0.7], [0.7, 0]]),
    "GR": (2, 0.7, 0.4),
    "GRX": (2, 0.7),
    "GRY": (2, 0.7),
    "GRZ": (2, A),
    "GraphState": ([[0, 1], [1, 0]],),
    "GraphStateGate": ([[0, 1], [1, 0]],),
    "GroverOperator": (build_circuit(library.CZGate()),),
    "HRSCumulativeMultiplier": (1,),
    "HalfAdderGate": (2,),
    "HamiltonianGate": (random_hermitian(4, seed=1).data, A),
    "HiddenLinearFunction": ([[1, 1], [1, 0]],),
    "IQP": ([[6, 5], [5, 3]],),
    "Initialize": ([0.6, 0.8j],),
    "InnerProduct": (1,),
    "InnerProductGate": (1,),
    "IntegerComparator": (2, 1),
    "IntegerComparatorGate": (2, 1),
    "Isometry": (random_unitary(4, seed=2).data[:, :2], 0, 0),
    "LinearAmplitudeFunction": (2, 1, 0, (0, 3), (0, 3)),
    "LinearAmplitudeFunctionGate": (2, 1, 0, (0, 3), (0, 3)),
    "LinearFunction": ([[1, 1], [0, 1]],),
    "LinearPauliRotations": (2, 0.7, 0.4),
    "LinearPauliRotationsGate": (2, 0.7, 0.4),
    "MCGupDiag": (UNITARIES[0], 2, 0, 0),
    "MCMT": (library.RYGate(A), 2, 2),
    "MCMTGate": (library.RYGate(A), 2, 2),
    "MCMTVChain": (library.HGate(), 2, 1),
    "MCPhaseGate": (A, 3),
    "MCU1Gate": (A, 3),
    "MCXGate": (3,),
    "MCXGrayCode": (3,),
    "MCXRecursive": (3,),
    "MCXVChain": (3,),
    "MSGate": (3, A),
    "NLocal": (2, library.RYGate(A), library.CRXGate(B), "full", 1),
    "OR": (2, [1, -1]),
    "OrGate": (2, [1, -1]),
    "PauliEvolutionGate": (COMMUTING, A),
    "PauliFeatureMap": (2, 1, "full", 2.0, ["Y", "XZ"]),
    "PauliGate": ("XYZ",),
    "PauliProductMeasurement": (Pauli("XZ"),),
    "PauliProductRotationGate": (Pauli("-XY"), A),
    "PauliTwoDesign": (2, 1, 1),
    "Permutation": (3, [1, 2, 0]),
    "PermutationGate": ([1, 2, 0],),
    "PhaseEstimation": (2, build_ry(0.7)),
    "PhaseOracle": ("a & ~b",),
    "PhaseOracleGate": ("a & ~b",),
    "PiecewiseChebyshev": (np.sin, 1, [0, 2], 2),
    "PiecewiseChebyshevGate": (np.sin, 2, 1, [0, 2]),
    "PiecewiseLinearPauliRotations": (2, [0, 2], [0.7, 0.4], [0.1, 0.2]),
    "PiecewiseLinearPauliRotationsGate": (2, [0, 2], [0.7, 0.4], [0.1, 0.2]),
    "PiecewisePolynomialPauliRotations": (2, [0, 2, 4], [[0.7, 0.4], [0.1, 0.2]]),
    "PiecewisePolynomialPauliRotationsGate": (2, [0, 2, 4], [[0.7, 0.4], [0.1, 0.2]]),
    "PolynomialPauliRotations": (2, [0.7, 0.4, 0.2]),
    "PolynomialPauliRotationsGate": (2, [0.7, 0.4, 0.2]),
    "QAOAAnsatz": (SparsePauliOp(["ZZ", "IZ"], [1, 0.4]),),
    "QFT": (3,),
    "QFTGate": (3,),
    "QuadraticForm": (2, [[1]], [1], 1),
    "QuadraticFormGate": (2, [[1]], [1], 1),
    "QuantumVolume": (2, 2, 1),
    "RGQFTMultiplier": (1,),
    "RVGate": NUMBERS[:3],
    "RealAmplitudes": (2, "full", 1),
    "StatePreparation": (random_unitary(4, seed=3).data[0],),
    "TwoLocal": (2, "ry", "crz", "full", 1),
    "UCGate": (UNITARIES,),
    "UCPauliRotGate": (list(NUMBERS), "Y"),
    "UCRXGate": (list(NUMBERS),),
    "UCRYGate": (list(NUMBERS),),
    "UCRZGate": (list(NUMBERS),),
    "UniformSuperpositionGate": (3, 2),
    "UnitaryGate": (random_unitary(8, seed=4),),
    "UnitaryOverlap": (build_ry(A), build_ry(B)),
    "VBERippleCarryAdder": (1,),
    "WeightedAdder": (2, [1, 1]),
    "WeightedSumGate": (2, [1, 1]),
    "XOR": (2, 1),
    "ZFeatureMap": (2,),
    "ZZFeatureMap": (2,),
    "ModularAdderGate": (2,),
    "MultiplierGate": (1,),
    "efficient_su2": (2, None, "full", 1),
    "evolved_operator_ansatz": ([COMMUTING, SparsePauliOp("YI")],),
    "excitation_preserving": (2, "fsim", "full", 1),
    "fourier_checking": ([1, -1, -1, -1], [1, 1, -1, -1]),
    "grover_operator": (build_circuit(library.CZGate()),),
    "hamiltonian_variational_ansatz": (NON_COMMUTING,),
    "hidden_linear_function": ([[1, 1], [1, 0]],),
    "iqp": ([[6, 5], [5, 3]],),
    "n_local": (2, "ry", "crx", "full", 1),
    "pauli_feature_map": (2, 1, "full", 2.0, ["Y", "XZ"]),
    "pauli_two_design": (2, 1, 1),
    "phase_estimation": (2, build_ry(0.7)),
    "qaoa_ansatz": (SparsePauliOp(["ZZ", "IZ"], [1, 0.4]),),
    "quantum_volume": (2, 2, 1),
    "random_bitwise_xor": (2, 1),
    "random_iqp": (2, 1),
    "real_amplitudes": (2, "full", 1),
    "unitary_overlap": (build_ry(A), build_ry(B)),
    "z_feature_map": (2,),
    "zz_feature_map": (2,),
}
NOT_CONSTRUCTIBLE = {"BlueprintCircuit", "FunctionalPauliRotations", "get_standard_gate_name_mapping"}
STANDARD_GATES = {gate.base_class.__name__: gate for gate in library.get_standard_gate_name_mapping().values()}
EXPORTS = [
    name
    for name, value in sorted(vars(library).items())
    if callable(value) and not name.startswith("_") and name not in NOT_CONSTRUCTIBLE
]
MODIFIERS: dict[str, Callable[[Gate], Operation]] = {
    "inverse": lambda gate: gate.inverse(),
    "open control": lambda gate: gate.control(1, ctrl_state=0, annotated=False),
    "square": lambda gate: gate.power(2),
    "square root": lambda gate: gate.power(0.5),
    "annotated inverse": lambda gate: AnnotatedOperation(gate, InverseModifier()),
    "annotated controls": lambda gate: AnnotatedOperation(gate, ControlModifier(2, ctrl_state=1)),
    "annotated power": lambda gate: AnnotatedOperation(gate, PowerModifier(-2)),
    "annotated root": lambda gate: AnnotatedOperation(gate, PowerModifier(0.5)),
}


def build_export(name: str) -> Operation | QuantumCircuit:
    """Return an instance of the library's export `name`, parameterised if it can be."""
    arguments = ANGLES[: len(STANDARD_GATES[name].params)] if name in STANDARD_GATES else ARGUMENTS.get(name, ())
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return getattr(library, name)(*arguments)
