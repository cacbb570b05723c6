"""The emulation of routed circuits, against Aer's model of the same device."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import zz_feature_map
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import PTM, SparsePauliOp
from qiskit.transpiler import InstructionProperties, QubitProperties
from qiskit_aer.noise import NoiseModel

import qusfc
from qusfc import Device
from qusfc.backends.device import circuit_emulation, routed_pubs
from qusfc.backends.device.fake_backends import get_fake_backend
from qusfc.backends.device.gate_errors import build_error_matrix
from qusfc.backends.device.trajectories import TrajectorySampler
from qusfc.backends.native.density_matrix.outcomes import DensityMatrixProgram
from qusfc.backends.registry import create_context
from qusfc.ir.channels import CHANNEL_NAME, Channel
from qusfc.ir.lowered_circuit import LoweredCircuit, ParameterRef
from qusfc.ir.lowering import Gate
from qusfc.ml import QNN, QuantumKernel


def create_high_error_backend():
    """A device with ECR gates, on which relaxation exceeds the reported error of some gates but not of others."""
    backend = GenericBackendV2(2, ["rz", "sx", "x", "ecr"], seed=0)
    backend.target.qubit_properties = [QubitProperties(2e-6, 9e-6, 5e9), QubitProperties(5e-6, 3e-6, 5e9)]
    backend.target.update_instruction_properties("ecr", (0, 1), InstructionProperties(3e-7, 0.2))
    backend.target.update_instruction_properties("ecr", (1, 0), InstructionProperties(3e-7, 0.01))
    return backend


def test_error_matrices_equal_those_of_the_aer_device_model():
    backend = create_high_error_backend()
    errors = NoiseModel.from_backend(backend)._local_quantum_errors
    for name in ("sx", "x", "ecr"):
        for qubits, error in errors[name].items():
            expected = PTM(error.to_quantumchannel()).data.real
            assert_allclose(build_error_matrix(backend.target, name, qubits), expected, rtol=0, atol=1e-9)
    assert build_error_matrix(backend.target, "rz", (0,)) is None


def test_circuit_on_a_fake_device_equals_the_aer_device_model(executed_jobs, simulate_first_cell):
    network = QNN(zz_feature_map(4), QuantumCircuit(4), backend="fake_manila", shots=10**6, seed=1)
    frequencies = network.compute_probabilities([[0.2, 0.9, 0.5, 1.3]], [])
    pub = executed_jobs[0].pubs[0]
    expected, _ = simulate_first_cell(pub, NoiseModel.from_backend(get_fake_backend("fake_manila")))
    error_model = pub.structure.get_placement(pub.qubits[0].tolist()).error_model
    actual = error_model.compute_probabilities(pub.values[:1, 0].T, 1, np.random.default_rng(0))
    assert_allclose(actual[:, 0], expected, rtol=0, atol=1e-7)
    assert_allclose(frequencies[0], expected, rtol=0, atol=0.003)


def test_trajectories_average_to_the_density_matrix_of_the_twirled_channels():
    target = create_high_error_backend().target

    def build_circuit(transform_matrix):
        def build_channel(name, qubits):
            return Gate(CHANNEL_NAME, qubits, [Channel(transform_matrix(build_error_matrix(target, name, qubits)))])

        gates = [Gate("ry", (0,), [ParameterRef(0)]), build_channel("sx", (0,)), Gate("cx", (0, 1), [])]
        gates += [build_channel("ecr", (1, 0)), Gate("rx", (1,), [0.4]), build_channel("ecr", (0, 1))]
        return LoweredCircuit(2, [*gates, Gate("cx", (0, 1), []), Gate("ry", (0,), [-1.0])], [1, 0])

    values = np.ones((1, 200))
    expected = DensityMatrixProgram(build_circuit(lambda matrix: np.diag(matrix.diagonal())))
    samples = TrajectorySampler(build_circuit(np.copy)).sample_probabilities(values, 1024, np.random.default_rng(0))
    assert_allclose(samples.mean(axis=1), expected.compute_probabilities(values)[:, 0], rtol=0, atol=0.002)


def test_sixteen_connected_qubits_are_emulated():
    angle = Parameter("a")
    circuit = QuantumCircuit(16)
    circuit.ry(angle, 0)
    circuit.cx(range(15), range(1, 16))
    context = create_context(Device("fake_guadalupe", mitigation=False), shots=40, seed=1)
    evaluator = context.create_evaluator(circuit, [angle], [SparsePauliOp("Z" + "I" * 15)])
    expectations = evaluator.compute_expectations(np.array([[0, np.pi]]))[0]
    assert expectations[0] > 0.2
    assert expectations[1] < -0.2


def test_dry_run_counts_the_same_cost_without_simulating_gate_errors(monkeypatch):
    def compute_gram(backend, seed):
        return QuantumKernel(zz_feature_map(2), backend=backend, seed=seed)([[0.1, 0.5], [0.2, 0.4]])

    device = Device("fake_manila")
    compute_gram(device, 1)
    monkeypatch.delattr(routed_pubs, circuit_emulation.CalibratedChannelModel.__name__)
    assert qusfc.dry_run(compute_gram, backend="fake_manila").qpu_seconds == pytest.approx(device.seconds)
