"""An Aer `NoiseModel` means on every simulator what it means on Aer."""

import numpy as np
import pytest
from aer_noise_models import create_random_model, simulate_density_matrix, simulate_probabilities
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import CPhaseGate, CRXGate, RXGate, RYGate, RZZGate, zz_feature_map
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error, pauli_error
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

import qusfc
from qusfc import InputError, Machine, Noise
from qusfc.ml import QNN, QuantumKernel

each_exact_backend = pytest.mark.parametrize("backend", ["native", "aer"])


def build_random_circuit(rng):
    """Random library gates on three qubits, between gates with shared parameters and expressions."""
    x = ParameterVector("x", 3)
    circuit = QuantumCircuit(3)
    for gate in (RYGate(x[0]), CPhaseGate(x[1] * x[0]), CRXGate(x[1]), RZZGate(2 * x[2]), RXGate(x[1] - x[2])):
        circuit.compose(random_circuit(3, 2, max_operands=3, seed=int(rng.integers(1 << 30))), inplace=True)
        circuit.append(gate, rng.permutation(3)[: gate.num_qubits].tolist())
    circuit.cx(1, 0)
    return circuit


def build_depolarising_model(probability, instructions):
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(probability, 1), instructions)
    return model


def compute_z(circuit, model, **options):
    return QNN.from_circuit(circuit, [], "Z", noise=model, **options).expectation(np.empty((1, 0)), [0.3])[0]


@each_exact_backend
@pytest.mark.parametrize("seed", range(2))
def test_expectations_and_gradients_equal_those_of_the_density_matrix(backend, seed):
    rng = np.random.default_rng(seed)
    circuit = build_random_circuit(rng)
    model = create_random_model(rng, has_readout_error=False)
    observable = SparsePauliOp(["XYZ", "IZY", "ZII"], [1, 0.5, -2])
    weights = rng.normal(size=3)
    direction = rng.normal(size=3)

    def simulate_expectation(point):
        return simulate_density_matrix(circuit.assign_parameters(point), model).expectation_value(observable).real

    network = QNN.from_circuit(circuit, [], observable, backend=backend, noise=model)
    expectation, jacobian = network.expectation_and_jacobian(np.empty((1, 0)), weights)
    assert expectation[0] == pytest.approx(simulate_expectation(weights), abs=1e-10)
    difference = simulate_expectation(weights + 1e-5 * direction) - simulate_expectation(weights - 1e-5 * direction)
    assert jacobian[0] @ direction == pytest.approx(difference / 2e-5, abs=1e-7)


@each_exact_backend
@pytest.mark.parametrize("source", ["random", "device"])
def test_kernel_and_readout_equal_those_of_the_density_matrix(backend, source):
    rng = np.random.default_rng(5)
    circuit = build_random_circuit(rng)
    model = create_random_model(rng) if source == "random" else NoiseModel.from_backend(FakeManilaV2())
    x, y = rng.normal(size=(2, 3))
    pair = circuit.assign_parameters(x).compose(circuit.inverse().assign_parameters(y))
    gram = QuantumKernel(circuit, backend=backend, noise=model)([x], [y])
    assert gram[0, 0] == pytest.approx(simulate_probabilities(pair, model)[0], abs=1e-10)

    projectors = [f"{outcome:03b}" for outcome in range(8)]
    network = QNN.from_circuit(circuit, circuit.parameters, projectors, backend=backend, noise=model)
    assert_allclose(
        network.expectation([x], [])[0], simulate_probabilities(circuit.assign_parameters(x), model), atol=1e-10
    )


@pytest.mark.parametrize("backend", ["native", "aer", "aer-shots"])
def test_shots_sample_the_noisy_outcomes(backend):
    model = create_random_model(np.random.default_rng(6))
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("a"), 0)
    assert compute_z(circuit, model, backend=backend, shots=10_000, seed=1) == pytest.approx(
        compute_z(circuit, model), abs=0.04
    )
    options = dict(machine=Machine(), preferences=[[0.9, 0.2]], noise=model)
    sampled = qusfc.probabilities(**options, backend=backend, shots=10_000, seed=1)
    assert_allclose(sampled, qusfc.probabilities(**options), atol=0.02)


@each_exact_backend
def test_each_gate_in_the_basis_gets_its_error_once(backend):
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("a"), 0)
    circuit.ry(0.2, 0)
    assert compute_z(circuit, build_depolarising_model(0.9, "ry"), backend=backend) == pytest.approx(0.01 * np.cos(0.5))
    kernel = QuantumKernel(zz_feature_map(2), backend=backend, noise=build_depolarising_model(0.05, "h"))
    assert kernel([[0.2, 0.9]], [[0.3, 1.0]])[0, 0] == pytest.approx(0.679, abs=5e-4)


@each_exact_backend
def test_error_on_a_label_applies_in_place_of_that_on_the_name(backend):
    circuit = QuantumCircuit(1)
    circuit.append(RXGate(Parameter("a"), label="noisy"), [0])
    circuit.append(RYGate(0, label="quiet"), [0])
    model = build_depolarising_model(0.5, "ry")
    model.add_all_qubit_quantum_error(depolarizing_error(0.1, 1), "noisy")
    assert compute_z(circuit, model, backend=backend) == pytest.approx(0.9 * np.cos(0.3))


@each_exact_backend
def test_delays_and_resets_get_their_errors(backend):
    model = NoiseModel.from_backend(FakeManilaV2())
    circuit = QuantumCircuit(1)
    circuit.sx(0)
    circuit.reset(0)
    circuit.rz(Parameter("a"), 0)
    circuit.x(0)
    circuit.delay(100, 0, unit="us")
    zero, one = simulate_probabilities(circuit.assign_parameters([0.3]), model)
    assert zero > 0.3
    assert compute_z(circuit, model, backend=backend) == pytest.approx(zero - one, abs=1e-10)


def test_error_after_a_final_measurement_does_not_reach_its_outcome():
    circuit = QuantumCircuit(1, 1)
    circuit.ry(Parameter("a"), 0)
    circuit.id(0)
    circuit.measure(0, 0)
    circuit.id(0)
    assert compute_z(circuit, build_depolarising_model(0.5, "id")) == pytest.approx(0.5 * np.cos(0.3))


def test_hadamard_test_takes_a_model_on_both_backends():
    model = create_random_model(np.random.default_rng(7))
    rows = [[0.1, 0.4], [0.5, 0.2]]
    native, aer = (
        QuantumKernel(zz_feature_map(2), backend=name, noise=model).overlaps(rows) for name in ("native", "aer")
    )
    assert_allclose(native, aer, atol=1e-10)
    assert abs(native[0, 1]) < 0.9 * abs(QuantumKernel(zz_feature_map(2)).overlaps(rows)[0, 1])


@each_exact_backend
@pytest.mark.parametrize("machine", [Machine(2, "free", 0.3), Machine(2, 0.7, wiring="chain")], ids=str)
def test_machine_equals_the_density_matrix_of_its_circuit(backend, machine):
    rng = np.random.default_rng(8)
    model = create_random_model(rng)
    preferences = rng.random(4)
    phases = rng.random(4) if machine.phase == "free" else None
    learned = qusfc.LearnedMachine(machine, preferences, phases)
    expected = []
    for x in range(4):
        circuit = learned.circuit(x).remove_final_measurements(inplace=False)
        expected.append(simulate_probabilities(circuit, model)[1])
    assert_allclose(learned.probabilities(backend=backend, noise=model), expected, atol=1e-10)


@pytest.mark.parametrize("form", ["measured", "dynamic"])
def test_forms_with_measurements_equal_the_shots_of_aer(form):
    model = create_random_model(np.random.default_rng(9))
    model.add_all_qubit_quantum_error(pauli_error([("X", 0.2), ("I", 0.8)]), ["x", "reset"])
    model.add_all_qubit_quantum_error(depolarizing_error(0.05, 1), "u")
    learned = qusfc.LearnedMachine(Machine.classical(2), [0.9, 0.2, 0.95, 0.1])
    simulator = AerSimulator(method="density_matrix", noise_model=model, max_parallel_threads=1)
    counts = simulator.run(learned.circuit(1, form=form), shots=4000, seed_simulator=1).result().get_counts()
    frequency = sum(count for outcome, count in counts.items() if outcome[0] == "1") / 4000
    probabilities = qusfc.probabilities(learned.machine, [learned.preferences], noise=model, form=form)
    assert probabilities[0, 1] == pytest.approx(frequency, abs=0.03)


@each_exact_backend
def test_model_of_a_noise_equals_that_noise(backend):
    probabilities = qusfc.probabilities(
        Machine(phase=0), [[1, 1]], backend=backend, noise=Noise(depolarising=0.2).model()
    )
    assert_allclose(probabilities, [[0.1, 0.18]], atol=1e-12)


@pytest.mark.parametrize("target", ["01", "0110"])
def test_learning_under_a_model_is_stored_and_equals_that_under_the_noise(target, tmp_path):
    noise = Noise(depolarising=0.001, readout_1=0.002)
    options = dict(backend="native", shots=None, trials=3, seed=1, tolerance=0.05)
    result = qusfc.learn(target, noise=noise.model(), store=tmp_path / "work.db", **options)
    assert_allclose(result.preferences, qusfc.learn(target, noise=noise, **options).preferences, atol=1e-9)
    assert qusfc.load(tmp_path / "work.db").task == result.task
    assert qusfc.learn(target, noise=noise.model(), **options).task.key == result.task.key
    assert qusfc.learn(target, noise=Noise(depolarising=0.002).model(), **options).task.key != result.task.key


def test_sweep_varies_and_stores_models(tmp_path):
    models = [NoiseModel(), *(Noise(depolarising=rate).model() for rate in (0.002, 0.004))]
    study = qusfc.sweep(vary={"noise": models}, shots=None, trials=20, seed=1, store=tmp_path / "work.db")
    expected = qusfc.sweep(vary={"noise.depolarising": [0, 0.002, 0.004]}, shots=None, trials=20, seed=1)
    assert_allclose(study.mean_generations, expected.mean_generations)
    assert qusfc.load(tmp_path / "work.db").identical(study)
    with pytest.raises(InputError, match="NoiseModel"):
        qusfc.sweep(noise=models[1], vary={"noise.depolarising": [0, 0.1]})


@each_exact_backend
def test_noise_that_touches_nothing_is_rejected(backend):
    with pytest.raises(InputError, match="touches nothing"):
        QuantumKernel(zz_feature_map(2), backend=backend, noise=build_depolarising_model(0.1, "ry"))([[0, 1]])
    with pytest.raises(InputError, match="touches nothing"):
        qusfc.learn("00", backend=backend, noise=build_depolarising_model(0.1, "h"))
    with pytest.raises(InputError, match="two_qubit_depolarising has no effect"):
        qusfc.learn("00", backend=backend, noise=Noise(two_qubit_depolarising=0.1))


def test_errors_that_cannot_apply_are_rejected():
    circuit = zz_feature_map(3, reps=1)
    circuit.ccx(0, 1, 2)
    wide_model = NoiseModel()
    wide_model.add_all_qubit_quantum_error(depolarizing_error(0.1, 3), "ccx")
    with pytest.raises(InputError, match="3 qubits"):
        QuantumKernel(circuit, noise=wide_model)([[0, 1, 2]])
    correlated_model = NoiseModel()
    correlated_model.add_readout_error(ReadoutError(np.eye(4)[::-1]), [0, 1])
    with pytest.raises(InputError, match="correlated"):
        QuantumKernel(circuit, noise=correlated_model)([[0, 1, 2]])
