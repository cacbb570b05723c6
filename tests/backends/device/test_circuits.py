"""General circuits on devices: their layout, their jobs and their cost."""

import fake_ibm_service
import numpy as np
import pytest
from fake_ibm_service import DEVICE_NAME, ProcessKilled
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparsePauliOp

import qusfc
from qusfc import BudgetError, Device, InputError
from qusfc.backends.device import jobs
from qusfc.backends.device.compiler import JobCompiler
from qusfc.backends.device.fake_backends import get_fake_backend
from qusfc.backends.machine_evaluation import evaluate_rotations
from qusfc.backends.registry import create_context
from qusfc.ml import QuantumKernel

ibm = fake_ibm_service.ibm
X = np.random.default_rng(0).uniform(0, 2, (4, 3))


def build_triangle_circuit():
    """Build a circuit that needs routing on any device, with a custom gate and non-native gates."""
    return zz_feature_map(3, reps=1).compose(real_amplitudes(3, reps=1).assign_parameters(range(6)).to_gate())


def get_slots(job):
    return job.pubs[0].qubits.tolist()


def test_routed_circuit_is_packed_on_disjoint_usable_qubits_of_a_large_device(executed_jobs):
    device = Device("fake_fez")
    circuit = build_triangle_circuit()
    observables = [SparsePauliOp(label) for label in ("IIZ", "IXI", "ZII")]
    evaluator = create_context(device, shots=10**5, seed=1).create_evaluator(circuit, circuit.parameters, observables)
    exact_evaluator = create_context("native").create_evaluator(circuit, circuit.parameters, observables)
    expectations = evaluator.compute_expectations(X.T)

    job = executed_jobs[0]
    data_pub, zero_pub, one_pub = job.pubs
    assert data_pub.structure.success_probability > 0.9
    np.testing.assert_allclose(expectations, exact_evaluator.compute_expectations(X.T), rtol=0, atol=0.1)
    job_qubits = data_pub.qubits.ravel().tolist()
    assert len(set(job_qubits)) == len(job_qubits) > 90
    assert set(job_qubits) <= set(device.qubits)
    assert zero_pub.qubits.ravel().tolist() == one_pub.qubits.ravel().tolist() == job_qubits
    # The compiler rejects any gate that the device does not support on those qubits.
    [(compiled_circuit, _)] = JobCompiler(get_fake_backend("fake_fez")).compile_job(job._replace(pubs=[data_pub]))
    assert compiled_circuit.num_qubits == 156
    assert compiled_circuit.num_clbits == len(job_qubits)


def test_one_qubit_circuit_is_packed_on_every_usable_qubit(executed_jobs):
    angle = Parameter("a")
    circuit = QuantumCircuit(1)
    circuit.ry(angle, 0)
    device = Device("fake_fez")
    angles = np.linspace(0, 3, 151)
    evaluator = create_context(device, seed=1).create_evaluator(circuit, [angle], [SparsePauliOp("Z")])
    _, gradient = evaluator.compute_gradient(angles[None])
    np.testing.assert_allclose(gradient[0], -np.sin(angles), rtol=0, atol=0.15)
    (job,) = executed_jobs
    assert job.pubs[0].qubits.size == device.qubits.size > 100
    assert device.seconds < 8


def test_symmetric_kernel_runs_its_upper_triangle_in_jobs_within_the_limits(executed_jobs, monkeypatch):
    monkeypatch.setattr(jobs, "LIMITS", jobs.LIMITS._replace(executions=6 * 1024))
    QuantumKernel(zz_feature_map(3), backend="fake_manila", seed=1)(X)
    assert [[len(pub.values) for pub in job.pubs] for job in executed_jobs] == [[3, 1, 1, 1], [3, 1, 1, 1]]


def test_constant_result_executes_no_job(executed_jobs):
    device = Device("fake_manila")
    circuit = build_triangle_circuit()
    assert QuantumKernel(circuit, backend=device)(X[:1]).tolist() == [[1]]
    observable = SparsePauliOp(["III", "ZZZ"], [2, 0])
    evaluator = create_context(device).create_evaluator(circuit, circuit.parameters, [observable])
    assert (evaluator.compute_expectations(X.T) == 2).all()
    assert not executed_jobs


@pytest.mark.parametrize(
    ("feature_map", "row_count", "message"),
    [
        (zz_feature_map(5, reps=8), 2, "below the minimum 5%"),
        (zz_feature_map(6), 2, "needs 6 qubits"),
        (build_triangle_circuit(), 2000, "hours"),
    ],
    ids=["too deep", "too wide", "too many rows"],
)
def test_infeasible_kernel_is_rejected_before_any_job(executed_jobs, feature_map, row_count, message):
    with pytest.raises(InputError, match=message):
        QuantumKernel(feature_map, backend="fake_manila")(np.zeros((row_count, feature_map.num_qubits)))
    assert not executed_jobs


def test_dry_run_of_a_kernel_counts_its_pairs_identity_rows_and_calibration():
    cost = qusfc.dry_run(lambda **options: QuantumKernel(zz_feature_map(3), **options)(X), backend="ibm_manila")
    assert cost.jobs == 1
    assert cost.qpu_seconds == pytest.approx(2 + (6 + 4 + 8) * 1024 * 350e-6)


def run_gradient_descent(device):
    """Return the gradients of two steps, from weights drawn with the run's seed."""
    circuit = zz_feature_map(2, reps=1).compose(real_amplitudes(2, reps=0))
    parameters = sorted(circuit.parameters, key=lambda parameter: not parameter.name.startswith("x"))
    observables = [SparsePauliOp("ZZ")]
    exact_evaluator = create_context("native").create_evaluator(circuit, parameters, observables)
    gradients = []
    with create_context(device, shots=256).open_run("fit", X) as run:
        weights = np.random.default_rng(run.seed).uniform(size=(2, 1))
        evaluator = run.create_evaluator(circuit, parameters, observables)
        for _ in range(2):
            values = np.vstack([X[:1, :2].T, weights])
            _, gradient = evaluator.compute_gradient(values, first=2)
            _, expected = exact_evaluator.compute_gradient(values, first=2)
            np.testing.assert_allclose(gradient, expected, rtol=0, atol=0.35)
            gradients.append(gradient)
            weights = weights - gradient
    return np.array(gradients)


def test_training_stops_at_the_budget_and_a_repeated_call_resumes_it(ibm):
    with pytest.raises(BudgetError, match="resumes the run"):
        run_gradient_descent(Device(DEVICE_NAME, budget=5))
    assert len(ibm.jobs) == 1
    device = Device(DEVICE_NAME, budget=8)
    gradients = run_gradient_descent(device)
    assert len(set(ibm.completed_job_hashes)) == len(ibm.jobs) == 2
    assert device.seconds == pytest.approx(ibm.seconds)
    assert (run_gradient_descent(Device(DEVICE_NAME, budget=8)) == gradients).all()
    assert len(ibm.jobs) == 2
    with pytest.raises(BudgetError):  # the device's budget covers its other runs too
        QuantumKernel(zz_feature_map(3), backend=device)(X)


def test_resumed_kernel_collects_its_job_after_a_recalibration(ibm, executed_jobs):
    def compute_gram():
        return QuantumKernel(build_triangle_circuit(), backend=Device(DEVICE_NAME, budget=20), shots=512)(X)

    ibm.inject_fault("download", ProcessKilled)
    with pytest.raises(ProcessKilled):
        compute_gram()
    [original_slot] = get_slots(executed_jobs[0])
    for gate in ibm.properties["gates"]:
        if gate["gate"] == "cx" and set(gate["qubits"]) <= set(original_slot):
            gate["parameters"][0]["value"] = 0.03
    gram = compute_gram()
    assert len(ibm.jobs) == 1
    np.testing.assert_allclose(gram, QuantumKernel(build_triangle_circuit())(X), rtol=0, atol=0.15)


def test_kernel_resumes_after_its_device_budget_is_raised(ibm, monkeypatch):
    monkeypatch.setattr(jobs, "LIMITS", jobs.LIMITS._replace(executions=6 * 64))
    device = Device(DEVICE_NAME, budget=4)
    kernel = QuantumKernel(zz_feature_map(3, reps=1), backend=device, shots=64)
    with pytest.raises(BudgetError):
        kernel(X)
    device.budget = 10
    kernel(X)
    assert len(ibm.jobs) == device.jobs == 2


@pytest.mark.parametrize(
    "evaluate",
    [
        lambda device: qusfc.probabilities(qusfc.Machine(), [[0.9, 0.2]], backend=device, shots=50),
        lambda device: evaluate_rotations([[[1, 2, 3]]], None, create_context(device, shots=50)),
    ],
    ids=["machine", "rotations"],
)
def test_unseeded_evaluation_collects_its_job_after_a_recalibration(ibm, evaluate):
    ibm.inject_fault("download", ProcessKilled)
    with pytest.raises(ProcessKilled):
        evaluate(Device(DEVICE_NAME, budget=20))
    for entry in ibm.properties["qubits"][1]:
        if entry["name"].startswith("prob_meas"):
            entry["value"] = 0.4
    evaluate(Device(DEVICE_NAME, budget=20))
    assert len(ibm.jobs) == 1


def test_budget_counts_a_charge_reported_after_its_run_ended(ibm):
    ibm.cost_factor = 3
    ibm.pending_report_count = 1
    device = Device(DEVICE_NAME, budget=8)
    kernel = QuantumKernel(zz_feature_map(3, reps=1), backend=device, shots=64)
    kernel(X)
    with pytest.raises(BudgetError):
        kernel(X[:2])
    assert len(ibm.jobs) == 1
    assert device.seconds == pytest.approx(ibm.seconds)
