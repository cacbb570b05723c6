"""Readout mitigation, and the emulation against which it is tested."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from scipy import stats

import qusfc
from qusfc import Machine, UnreachableError
from qusfc.backends.contract import Request, Template
from qusfc.backends.device import emulator
from qusfc.backends.device.compiler import JobCompiler
from qusfc.backends.device.emulator import emulate_job
from qusfc.backends.device.introspection import read_calibration
from qusfc.backends.device.jobs import Job
from qusfc.backends.device.local_executor import sample_job
from qusfc.backends.device.one_qubit_pubs import CircuitStructure, OneQubitPub
from qusfc.backends.device.pulse_simulation import compute_one_probabilities
from qusfc.learning.fidelity import compute_fidelity_interval
from qusfc.numerics.streams import create_keys

PREFERENCES = np.array([[0.98, 0.03], [0.5, 0.3], [0.1, 0.9]])
CRITICAL_VALUE = stats.norm.isf(reference.FALSE_POSITIVE_RATE / 2)


@pytest.fixture
def create_asymmetric_device(create_emulated_device):
    """A factory of devices whose qubits differ, and have a much higher readout error for 1 than for 0."""

    def create_device(**options):
        device = create_emulated_device([0] * 4, **options)
        device.calibration.readout[:] = [[0.01, 0.03, 0.02, 0.005], [0.05, 0.08, 0.03, 0.1]]
        return device

    return create_device


def estimate_probabilities(device, preferences, shots, seed=1):
    program = device.compile_template(Template(Machine()))
    request = Request(program, Machine().values(preferences), shots, create_keys(seed, 0, len(preferences)))
    return device.run([request])[0]


def compute_max_z_score(device, shots=10**5):
    """Return the largest deviation of an estimate from the ideal probability, in its own standard errors."""
    probabilities, excess_variance = estimate_probabilities(device, PREFERENCES, shots)
    expected = qusfc.probabilities(Machine(), PREFERENCES).T
    standard_errors = np.sqrt(expected * (1 - expected) / shots + excess_variance)
    return (np.abs(probabilities - expected) / standard_errors).max()


def test_mitigation_is_enabled_by_default_and_removes_readout_bias(create_asymmetric_device):
    assert compute_max_z_score(create_asymmetric_device()) < CRITICAL_VALUE
    assert compute_max_z_score(create_asymmetric_device(mitigation=False)) > 10 * CRITICAL_VALUE


def test_mitigation_is_independent_of_stale_calibration_data(create_asymmetric_device, monkeypatch):
    device = create_asymmetric_device()
    true_calibration = replace(device.calibration, readout=2 * device.calibration.readout[::-1])
    monkeypatch.setattr(emulator, "emulate_job", lambda job, _, drift: emulate_job(job, true_calibration, drift))
    assert compute_max_z_score(device) < CRITICAL_VALUE


def test_each_job_measures_its_drifted_readout_errors(create_asymmetric_device):
    device = create_asymmetric_device(drift=0.3)
    increase_masks = []
    for seed in range(8):
        estimate_probabilities(device, PREFERENCES, 10**6, seed)
        counts = device.counts[0][-1]
        shots = counts["shots"].sum(axis=0)
        nominal_errors = device.calibration.readout[1, counts["qubits"]]
        measured_errors = 1 - counts["ones"].sum(axis=0) / shots
        is_increased = measured_errors > nominal_errors
        reference.assert_binomial(measured_errors, nominal_errors * np.where(is_increased, 1.3, 0.7), shots)
        increase_masks.append(is_increased)
    assert np.ptp(np.array(increase_masks, dtype=int), axis=0).any()
    assert compute_max_z_score(device) < CRITICAL_VALUE


@pytest.mark.parametrize(("row", "target"), [([0.985, 0.01], "01"), ([0.6, 0.3], "00"), ([0.6, 0.8], "0.3,0.6")])
def test_fidelity_intervals_have_nominal_coverage_under_drift(create_asymmetric_device, row, target):
    device = create_asymmetric_device(drift=0.3)
    job_count = 300
    target_probabilities = qusfc.Target.of(target).probabilities[:, None].copy()
    # One estimate from each job, since those of one job share its calibration.
    estimates = [estimate_probabilities(device, [row], 512, seed) for seed in range(job_count)]
    probabilities, variance = np.concatenate(estimates, axis=-1)
    true_fidelity = qusfc.fidelity(qusfc.probabilities(Machine(), [row]), target)
    lower, upper = compute_fidelity_interval(probabilities, target_probabilities, 512, 1.96, variance)
    miss_count = ((true_fidelity < lower) | (upper < true_fidelity)).sum()
    assert miss_count <= stats.binom.isf(reference.FALSE_POSITIVE_RATE, job_count, 0.05)
    # The coverage is not due to excess width: an exact interval is 3.92 standard deviations wide.
    assert (upper - lower).mean() < 1.6 * 3.92 * qusfc.fidelity(probabilities.T, target).std()


def test_device_exposes_unmitigated_counts(create_asymmetric_device):
    device = create_asymmetric_device(qubits=1)
    estimate_probabilities(device, [[0, 1]], 10**4)
    assert [str(counts["form"]) for counts in device.counts[0]] == ["resolved", "resolved", "zero", "one"]
    for counts in device.counts[0][:2]:
        assert counts["qubits"].tolist() == [2]
        assert counts["shots"].sum() == 10**4
        reference.assert_binomial(counts["ones"].sum() / 10**4, 0.97, 10**4)


def test_unreachable_tolerance_is_rejected_before_any_job(create_asymmetric_device, executed_jobs):
    with pytest.raises(UnreachableError, match=r"unmitigated.*Raise the tolerance"):
        qusfc.learn("11", backend=create_asymmetric_device(mitigation=False), seed=1)
    with pytest.raises(UnreachableError, match="on fake_manila"):
        qusfc.learn("00", backend="fake_manila", tolerance=1e-5, seed=1)
    assert not executed_jobs
    assert qusfc.learn("11", backend=create_asymmetric_device(), seed=1).converged.all()


def create_job(form, qubits, shots):
    angles = np.random.default_rng(1).uniform(0, 6, (3, len(qubits), 2, 3))
    angles[:2, :, :, 0] = np.array([[0, 0], [np.pi, 0]])[:, None]
    pub = OneQubitPub(angles, np.full(angles.shape[:2], shots), CircuitStructure(form, 2), np.array(qubits)[:, None])
    return Job([pub], shots, 1)


@pytest.mark.parametrize("is_noisy", [False, True], ids=["fake_manila", "high gate error"])
def test_emulated_gate_noise_matches_the_aer_device_model(create_backend, is_noisy):
    backend = create_backend([0] * 5, gate_error=0.04, t1=1e-6, t2=1.3e-6) if is_noisy else FakeManilaV2()
    qubits = [3, 1]
    job = create_job("resolved", qubits, 1)
    [(circuit, values)] = JobCompiler(backend).compile_job(job)
    circuit = circuit.remove_final_measurements(inplace=False)
    for qubit in qubits:
        circuit.save_probabilities([qubit], label=str(qubit))
    simulator = AerSimulator(method="density_matrix", noise_model=NoiseModel.from_backend(backend))
    result = simulator.run([circuit.assign_parameters(row) for row in values], shots=1).result()
    expected = [[result.data(row)[str(qubit)][1] for qubit in qubits] for row in range(3)]
    pulse_noise = read_calibration(backend, 5).compute_pulse_noise()[:, qubits]
    probabilities = compute_one_probabilities(job.pubs[0].values, np.zeros(2), pulse_noise)
    np.testing.assert_allclose(probabilities, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("form", "shots"), [("resolved", 6000), ("measured", 2000)])
def test_emulated_counts_match_the_aer_device_model(form, shots):
    backend = FakeManilaV2()
    qubits = [2, 0]
    # Aer's own model has the mean of the two readout errors, and would not detect their exchange.
    noise_model = NoiseModel.from_backend(backend, readout_error=False)
    for qubit in qubits:
        properties = backend.properties().qubit_property(qubit)
        readout_0 = properties["prob_meas1_prep0"][0]
        readout_1 = properties["prob_meas0_prep1"][0]
        noise_model.add_readout_error([[1 - readout_0, readout_0], [readout_1, 1 - readout_1]], [qubit])
    sampler = AerSampler(options={"backend_options": {"noise_model": noise_model}})
    (aer_counts,) = sample_job(create_job(form, qubits, shots), sampler, JobCompiler(backend))
    (emulated_counts,) = emulate_job(create_job(form, qubits, 10**9), read_calibration(backend, 5), 0)
    reference.assert_binomial(aer_counts["ones"] / shots, emulated_counts["ones"] / 10**9, shots)
