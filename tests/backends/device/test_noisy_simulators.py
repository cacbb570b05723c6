"""A user's noisy Aer simulator, or a sampler on one, given as the backend."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import zz_feature_map
from qiskit.primitives import BackendSamplerV2
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime import SamplerV2 as RuntimeSampler

import qusfc
from qusfc import Device, InputError, Machine, Noise
from qusfc.backends.device.fake_backends import get_fake_backend
from qusfc.backends.registry import create_context, resolve_backend
from qusfc.ml import QuantumKernel

LINE_COUPLING_MAP = [[0, 1], [1, 0], [1, 2], [2, 1]]
SOURCE_FACTORIES = {
    "simulator": lambda model: AerSimulator(noise_model=model),
    "aer sampler": lambda model: AerSampler(options={"backend_options": {"noise_model": model}}),
    "aer run options": lambda model: AerSampler(options={"run_options": {"noise_model": model}}),
    "backend sampler": lambda model: BackendSamplerV2(backend=AerSimulator(noise_model=model)),
    "backend run options": lambda model: BackendSamplerV2(
        backend=AerSimulator(), options={"run_options": {"noise_model": model}}
    ),
}


def create_depolarising_model(probability, gate_names):
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(probability, 1), gate_names)
    return model


def create_readout_model():
    return Noise(readout_0=0.1, readout_1=0.1).model()


def compute_z(backend, gate_name="ry", angles=(0.3, 0.2), qubit_count=1, shots=None):
    """Return ⟨Z⟩ of qubit 0 after one gate for each of `angles`."""
    parameters = [Parameter(f"a{index}") for index in range(len(angles))]
    circuit = QuantumCircuit(qubit_count)
    for parameter in parameters:
        getattr(circuit, gate_name)(parameter, 0)
    observable = SparsePauliOp("Z" * qubit_count)
    evaluator = create_context(backend, shots, seed=1).create_evaluator(circuit, parameters, [observable])
    return evaluator.compute_expectations(np.array(angles)[:, None])[0, 0]


@pytest.mark.parametrize("source", SOURCE_FACTORIES)
def test_each_gate_gets_its_error_once(source):
    backend = SOURCE_FACTORIES[source](create_depolarising_model(0.9, "ry"))
    assert compute_z(backend) == pytest.approx(0.01 * np.cos(0.5))
    with pytest.raises(InputError, match=r"errors on ry.*noise=model"):
        Device(backend)


def test_errors_on_hadamard_gates_apply_to_a_kernel():
    simulator = AerSimulator(noise_model=create_depolarising_model(0.05, "h"))
    gram = QuantumKernel(zz_feature_map(2), backend=simulator)([[0.2, 0.9]], [[0.3, 1.0]])
    assert gram[0, 0] == pytest.approx(0.679, abs=0.001)


def test_six_phase_gates_get_six_errors():
    simulator = AerSimulator(noise_model=create_depolarising_model(0.05, ["h", "p", "ry"]))
    assert compute_z(simulator, "p", [0.1] * 6) == pytest.approx(0.95**6)


def test_noise_model_of_a_noise_applies_to_a_machine():
    simulator = AerSimulator(noise_model=Noise(depolarising=0.2).model())
    assert_allclose(qusfc.probabilities(Machine(phase=0), [[1, 1]], backend=simulator), [[0.1, 0.18]])


def test_basis_gates_option_overrides_the_basis_of_the_model():
    model = create_depolarising_model(0.1, ["ry", "sx"])
    simulator = AerSimulator(noise_model=model, basis_gates=["rz", "sx", "cx"])
    assert compute_z(simulator) == pytest.approx(0.9**4 * np.cos(0.5))


def test_readout_error_is_not_mitigated_by_default():
    simulator = AerSimulator(noise_model=create_readout_model())
    assert compute_z(simulator, angles=[0]) == pytest.approx(0.8)
    assert compute_z(resolve_backend(simulator, mitigation=False), angles=[0]) == pytest.approx(0.8)


@pytest.mark.parametrize(("options", "expected"), [({"budget": 100}, 0.8), ({"mitigation": True}, 1)])
def test_readout_model_runs_as_a_device_on_its_own_qubits(options, expected):
    device = resolve_backend(AerSimulator(noise_model=create_readout_model()), **options)
    assert compute_z(device, angles=[0], qubit_count=2, shots=2000) == pytest.approx(expected, abs=0.06)
    frequencies = qusfc.probabilities(Machine(phase=0), [[1, 1]], backend=device, shots=2000, seed=1)
    assert_allclose(frequencies, (1 - expected) / 2, rtol=0, atol=0.03)


@pytest.mark.parametrize("options", [{"mitigation": True}, {"budget": 10}])
def test_device_options_are_rejected_with_gate_errors(options):
    with pytest.raises(InputError, match="without these options"):
        resolve_backend(AerSimulator(noise_model=create_depolarising_model(0.1, "h")), **options)


def test_runtime_sampler_and_second_noise_are_rejected():
    simulator = AerSimulator(noise_model=create_depolarising_model(0.1, "h"))
    with pytest.raises(InputError, match="AerSimulator itself"):
        resolve_backend(RuntimeSampler(simulator))
    with pytest.raises(InputError, match="has its own noise"):
        resolve_backend(simulator, Noise(depolarising=0.1))


def test_simulator_of_a_device_is_routed_and_unmitigated(executed_jobs, simulate_first_cell):
    simulator = AerSimulator.from_backend(get_fake_backend("fake_manila"))
    gram = QuantumKernel(zz_feature_map(3, reps=1), backend=simulator, shots=4000, seed=1)([[1, 2, 3]], [[1, 2, 3.01]])
    [pub] = executed_jobs[0].pubs
    model = simulator.options.noise_model
    expected, measured_qubits = simulate_first_cell(pub, model)
    for qubit in measured_qubits:
        expected = expected.reshape(-1, 2) @ model._local_readout_errors[qubit,].probabilities[:, 0]
    assert gram[0, 0] == pytest.approx(expected[0], abs=0.025)


def test_coupled_simulator_applies_errors_on_hardware_gates():
    simulator = AerSimulator(noise_model=create_depolarising_model(0.2, "sx"), coupling_map=LINE_COUPLING_MAP)
    assert compute_z(simulator, angles=[0], shots=4000) == pytest.approx(0.8**2, abs=0.04)


@pytest.mark.parametrize(
    ("model", "message"),
    [(create_depolarising_model(0.1, "h"), r"the gates \['h'\]"), (create_readout_model(), r"the qubits \[0\]")],
    ids=["gate", "qubit"],
)
def test_coupled_simulator_rejects_errors_that_compilation_would_drop(model, message):
    with pytest.raises(InputError, match=message):
        resolve_backend(AerSimulator(noise_model=model, coupling_map=LINE_COUPLING_MAP))
