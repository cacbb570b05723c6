"""Jobs on Qiskit circuits: compiled for qusfc, and serialized as plain data for the peers.

A Gram job's result is the Gram matrix of the rows `X`. A gradient job's results are the mean squared error between `y`
and ⟨Z…Z⟩, and its gradient with respect to the weights. `peer_scripts/gate_lists.py` describes the serialized form.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from peer_scripts.protocol import CompiledJob
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.quantum_info import Kraus, Operator, SuperOp
from qiskit_aer.noise import NoiseModel, QuantumError

from qusfc.ml import QNN, QuantumKernel

BASIS_GATES = ["h", "rx", "ry", "rz", "p", "cx", "cz", "rzz"]

type GateErrors = Mapping[str, QuantumError]


@dataclass(frozen=True)
class GramJob:
    feature_map: QuantumCircuit
    X: np.ndarray

    def compile(self) -> CompiledJob:
        kernel = QuantumKernel(self.feature_map)
        return lambda: [kernel(self.X)]

    def serialize(self) -> dict[str, object]:
        names = name_parameters("x", list(self.feature_map.parameters))
        return {
            "kind": "gram",
            "qubit_count": self.feature_map.num_qubits,
            "feature_map": serialize_gates(self.feature_map, names, {}),
            "X": self.X,
        }


@dataclass(frozen=True)
class GradientJob:
    """A loss and its gradient. The ansatz's parameters in the vector ``x`` are inputs, if `feature_map` is None.

    `gate_errors` holds the error after each gate of a name, on any qubits.
    """

    feature_map: QuantumCircuit | None
    ansatz: QuantumCircuit
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    gate_errors: GateErrors = field(default_factory=dict)

    @property
    def inputs(self) -> list[Parameter]:
        if self.feature_map is not None:
            return list(self.feature_map.parameters)
        return [parameter for parameter in self.ansatz.parameters if parameter.name.startswith("x[")]

    def compile(self) -> CompiledJob:
        noise = build_noise_model(self.gate_errors) if self.gate_errors else None
        if self.feature_map is None:
            network = QNN.from_circuit(self.ansatz, self.inputs, noise=noise)
        else:
            network = QNN(self.feature_map, self.ansatz, noise=noise)

        def compute_loss(outputs: np.ndarray) -> tuple[float, np.ndarray]:
            residuals = outputs - self.y
            return (residuals**2).mean(), 2 * residuals / len(residuals)

        return lambda: network.compute_loss_and_gradient(self.X, self.weights, compute_loss)

    def serialize(self) -> dict[str, object]:
        inputs = self.inputs
        weights = [parameter for parameter in self.ansatz.parameters if parameter not in inputs]
        names = name_parameters("x", inputs) | name_parameters("w", weights)
        feature_map = [] if self.feature_map is None else serialize_gates(self.feature_map, names, self.gate_errors)
        return {
            "kind": "gradient",
            "qubit_count": self.ansatz.num_qubits,
            "is_noisy": bool(self.gate_errors),
            "feature_map": feature_map,
            "ansatz": serialize_gates(self.ansatz, names, self.gate_errors),
            "X": self.X,
            "y": self.y,
            "weights": self.weights,
        }


def build_noise_model(gate_errors: GateErrors) -> NoiseModel:
    model = NoiseModel(basis_gates=BASIS_GATES)
    for gate_name, error in gate_errors.items():
        model.add_all_qubit_quantum_error(error, gate_name)
    return model


def name_parameters(prefix: str, parameters: list[Parameter]) -> dict[Parameter, Parameter]:
    """Return a replacement for each parameter, whose name is an identifier such as ``x0``."""
    return {parameter: Parameter(f"{prefix}{index}") for index, parameter in enumerate(parameters)}


def serialize_gates(
    circuit: QuantumCircuit, names: Mapping[Parameter, Parameter], gate_errors: GateErrors
) -> list[dict[str, object]]:
    """Return the gate list of `circuit` in `BASIS_GATES`, with its parameters replaced by `names` and its channels."""
    circuit = transpile(circuit, basis_gates=BASIS_GATES, optimization_level=0)
    circuit = circuit.assign_parameters(names, strict=False)
    channels = {gate_name: SuperOp(error) for gate_name, error in gate_errors.items()}
    gates = []
    for item in circuit.data:
        qubits = [circuit.find_bit(qubit).index for qubit in item.qubits]
        channel = channels.get(item.name)
        if channel is not None and not item.is_parameterized():
            # Fusing a constant gate into its channel saves the peer one pass over the density matrix.
            channel = SuperOp(Operator(item.operation)).compose(channel)
        else:
            angles = [str(angle).replace("π", "pi") for angle in item.params]
            gates.append({"name": item.name, "qubits": qubits, "angles": angles})
        if channel is not None:
            # Qiskit's matrices are little-endian, and the peers' are big-endian.
            gates.append(
                {"name": "kraus", "qubits": qubits[::-1], "angles": [], "kraus": np.array(Kraus(channel).data)}
            )
    return gates
