"""Every backend's evaluator gives a general circuit's expectations, gradients and overlaps as Qiskit defines them."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import DensityMatrix, Kraus, SparsePauliOp, Statevector
from qiskit_aer import AerSimulator

from qusfc import Device, InputError, Noise
from qusfc.backends import sampling_evaluator
from qusfc.backends.device.sources import DeviceSource
from qusfc.backends.registry import create_context

X, A, B = PARAMETERS = [Parameter(name) for name in ("x", "a", "b")]
VALUES = np.random.default_rng(0).uniform(-2, 2, (3, 3))
COTANGENTS = np.random.default_rng(1).uniform(-1, 1, (2, 3))
OBSERVABLES = {
    1: [SparsePauliOp(["Z", "I"], [1, 2]), SparsePauliOp(["X", "Y"], [0.5, -0.5])],
    3: [SparsePauliOp(["IZZ", "III"], [1, 2]), SparsePauliOp(["XIY", "IYI", "ZIZ"], [0.4, -0.3, 0.3])],
}


def build_circuit(qubit_count):
    """Return a circuit with shared parameters, expressions, a global phase, a custom gate and non-native gates."""
    custom_gate = QuantumCircuit(1, name="custom", global_phase=A / 3)
    custom_gate.u(A, 0.3, X, 0)
    circuit = QuantumCircuit(qubit_count, global_phase=X * B)
    circuit.h(range(qubit_count))
    circuit.p(X * A, 0)
    circuit.append(custom_gate.to_gate(), [0])
    circuit.rx(B.sin(), 0)
    if qubit_count > 1:
        circuit.cry(A, 0, 2)
        circuit.rzz(B - X, 1, 2)
        circuit.swap(0, 1)
        circuit.cz(1, 2)
        circuit.u(0.2, B, 0.7, 2)
    circuit.ry(X, qubit_count - 1)
    circuit.rz(B, 0)
    return circuit


def bind_rows(circuit):
    return [circuit.assign_parameters(dict(zip(PARAMETERS, row, strict=True))) for row in VALUES.T]


def create_evaluator(circuit, observables=(), parameters=PARAMETERS, method="auto", backend="native", **options):
    return create_context(backend, **options).create_evaluator(circuit, parameters, observables, method)


def create_linear_device():
    """Return an emulated device of four qubits in a line, with readout error and no other noise."""
    backend = GenericBackendV2(4, coupling_map=[[0, 1], [1, 2], [2, 3]], seed=0, noise_info=False)
    device = Device(DeviceSource("line", "emulated", backend))
    device.calibration.readout[:] = [[0.01, 0.03, 0.05, 0.02], [0.08, 0.02, 0.04, 0.06]]
    return device


OPTION_FACTORIES = {
    "native circuits": lambda: {"method": "compute-uncompute"},
    "aer": lambda: {"backend": "aer"},
    "native shots": lambda: {"shots": 10**6},
    "aer shots": lambda: {"backend": "aer", "shots": 10**6},
    "aer-shots": lambda: {"backend": "aer-shots", "shots": 5000},
    "emulated device": lambda: {"backend": create_linear_device(), "shots": 50_000},
}


@pytest.fixture(params=OPTION_FACTORIES)
def options(request):
    return OPTION_FACTORIES[request.param]() | {"seed": 1}


@pytest.fixture
def tolerance(options):
    """Five standard errors of a mean of ±1, or 7.5 with readout mitigation."""
    if "shots" not in options:
        return 1e-10
    standard_errors = 7.5 if isinstance(options.get("backend"), Device) else 5
    return standard_errors / np.sqrt(options["shots"])


@pytest.mark.parametrize("qubit_count", [1, 3])
def test_expectations_equal_qiskit_and_gradients_equal_adjoint_method(options, tolerance, qubit_count):
    circuit = build_circuit(qubit_count)
    observables = OBSERVABLES[qubit_count]
    evaluator = create_evaluator(circuit, observables, **options)
    expectations, gradient = evaluator.compute_gradient(VALUES, COTANGENTS, first=1)
    states = list(map(Statevector, bind_rows(circuit)))
    expected = [[state.expectation_value(observable).real for state in states] for observable in observables]
    np.testing.assert_allclose(expectations, expected, rtol=0, atol=tolerance)
    _, adjoint_gradient = create_evaluator(circuit, observables).compute_gradient(VALUES, COTANGENTS, first=1)
    np.testing.assert_allclose(gradient, adjoint_gradient, rtol=0, atol=2 * tolerance)


@pytest.mark.parametrize("qubit_count", [1, 3])
def test_overlaps_equal_qiskit_including_global_phase(options, tolerance, qubit_count):
    circuit = build_circuit(qubit_count)
    states = np.array(list(map(Statevector, bind_rows(circuit))))
    expected = states.conj() @ states.T
    evaluator = create_evaluator(circuit, **options)
    hadamard_evaluator = create_evaluator(circuit, **options | {"method": "hadamard"})
    np.testing.assert_allclose(evaluator.compute_overlaps(VALUES), expected, rtol=0, atol=1.5 * tolerance)
    np.testing.assert_allclose(evaluator.compute_fidelities(VALUES), abs(expected) ** 2, rtol=0, atol=tolerance)
    fidelities = hadamard_evaluator.compute_fidelities(VALUES[:, :2], VALUES)
    np.testing.assert_allclose(fidelities, abs(expected[:2]) ** 2, rtol=0, atol=2 * tolerance)


@pytest.mark.parametrize("backend_class", [StatevectorSampler, AerSimulator])
def test_qiskit_sampler_or_backend_runs_general_circuits(backend_class):
    circuit = build_circuit(3)
    actual = create_evaluator(circuit, OBSERVABLES[3], backend=backend_class(), seed=1).compute_expectations(VALUES)
    expected = create_evaluator(circuit, OBSERVABLES[3]).compute_expectations(VALUES)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=5 / 32)


def test_zero_rows_give_empty_results(options):
    evaluator = create_evaluator(build_circuit(3), OBSERVABLES[3], **options)
    assert evaluator.compute_expectations(VALUES[:, :0]).shape == (2, 0)
    assert evaluator.compute_fidelities(VALUES[:, :0]).shape == (0, 0)
    assert evaluator.compute_fidelities(VALUES, VALUES[:, :0]).shape == (3, 0)


def test_circuit_without_parameters_gives_one_result_per_row(options, tolerance):
    circuit = QuantumCircuit(2)
    circuit.x(1)
    evaluator = create_evaluator(circuit, [SparsePauliOp("ZI")], parameters=[], **options)
    np.testing.assert_allclose(evaluator.compute_expectations(np.empty((0, 3))), [[-1] * 3], rtol=0, atol=tolerance)


@pytest.mark.parametrize(("backend", "shots"), [("aer", None), ("aer-shots", 20_000)])
def test_noise_is_applied_to_each_qubit_after_every_gate(backend, shots):
    noise = Noise(dephasing=0.1, depolarising=0.05, t1=10, gate_time=1, readout_0=0.02, readout_1=0.1)
    circuit = QuantumCircuit(3)
    circuit.ry(X, 2)
    circuit.cx(2, 1)
    circuit.rx(A, 1)
    circuit.p(B, 1)
    circuit.cz(1, 2)
    circuit.u(1, 2, 3, 1)
    channel = Kraus(noise.model()._local_quantum_errors["u"][0,].to_quantumchannel())
    measured_z_by_state = np.array([0.98 - 0.02, 0.1 - 0.9])
    expected = []
    for bound_circuit in bind_rows(circuit):
        state = DensityMatrix.from_int(0, 8)
        for instruction in bound_circuit.data:
            qubits = [circuit.find_bit(qubit).index for qubit in instruction.qubits]
            state = state.evolve(instruction.operation, qubits)
            for qubit in qubits:
                state = state.evolve(channel, [qubit])
        expected.append(state.probabilities([1, 2]) @ np.kron(measured_z_by_state, measured_z_by_state))
    evaluator = create_evaluator(circuit, [SparsePauliOp("ZZI")], backend=backend, noise=noise, shots=shots, seed=1)
    actual = evaluator.compute_expectations(VALUES)[0]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0.035 if shots else 1e-10)


@pytest.mark.parametrize("optimization_level", range(4))
def test_every_qubit_noise_model_applies_after_transpilation(optimization_level):
    simulator = AerSimulator(noise_model=Noise(depolarising=1).model(every_qubit=True))
    circuit = QuantumCircuit(3)
    circuit.x(1)
    circuit.cx(1, 2)
    circuit.measure_all()
    transpiled = transpile(circuit, simulator, optimization_level=optimization_level)
    counts = simulator.run(transpiled, seed_simulator=1).result().get_counts()
    assert sorted(counts) == ["000", "010", "100", "110"]


def test_calls_sample_independent_shots_that_depend_on_seed_and_not_on_batch_size(monkeypatch):
    def sample_two_gradients(seed):
        evaluator = create_evaluator(build_circuit(3), OBSERVABLES[3], shots=100, seed=seed)
        return np.array([evaluator.compute_gradient(VALUES)[1] for _ in range(2)])

    gradients = sample_two_gradients(1)
    assert not np.allclose(*gradients)
    assert not np.allclose(gradients, sample_two_gradients(2))
    monkeypatch.setattr(sampling_evaluator, "_MAX_BATCH_FLOATS", 1000)
    np.testing.assert_allclose(sample_two_gradients(1), gradients, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("qubit_count", "row_count", "settings", "message"),
    [
        (11, 2, {"backend": "aer", "noise": Noise(dephasing=0.1)}, "1 to 10 qubits"),
        (10, 4000, {"backend": "aer", "noise": Noise(dephasing=0.1)}, "hours"),
        (2, 5001, {"shots": 10}, "at most 5,000 rows"),
        (2, 2, {"shots": 0}, "shots must be at least 1"),
        (2, 2, {"shots": 10, "method": "exact"}, "needs states"),
        (2, 2, {"backend": "ibm_fez"}, r'qusfc.Device\("ibm_fez", budget='),
    ],
)
def test_unsupported_request_raises_input_error(qubit_count, row_count, settings, message):
    circuit = zz_feature_map(qubit_count)
    values = np.zeros((qubit_count, row_count))
    with pytest.raises(InputError, match=message):
        create_evaluator(circuit, parameters=list(circuit.parameters), **settings).compute_fidelities(values)
