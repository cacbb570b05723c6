"""The selection of qubits for machines, and the partition of their shots into jobs."""

import numpy as np
import pytest
import reference

import qusfc
from qusfc import Device, InputError, Machine
from qusfc.backends.contract import Request, Template
from qusfc.backends.device import jobs
from qusfc.backends.device.calibration import Calibration
from qusfc.backends.device.jobs import LIMITS, ResourceUsage, partition_bindings
from qusfc.backends.device.one_qubit_pubs import CircuitStructure, OneQubitPub
from qusfc.numerics.streams import create_keys


def compute_job_usage(job):
    return ResourceUsage(*sum(len(pub.values) * np.array(pub.compute_binding_usage(job.shots)) for pub in job.pubs))


def is_within_limits(job, limits):
    return np.less_equal(compute_job_usage(job), limits).all()


def get_data_counts(device):
    """Return the counts of the last step's PUBs, without those of readout calibration."""
    return [counts for job_counts in device.counts for counts in job_counts if counts["form"] not in ("zero", "one")]


def test_packing_uses_exactly_the_qubits_within_the_error_limits(create_emulated_device):
    device = create_emulated_device([0.2, 0.02, 0.5, 0.01, 0.03, 0.001, 0.001])
    device.calibration.gate_error[5:] = 0.01, 1
    qusfc.probabilities(Machine(), [[0.9, 0.2]] * 30, backend=device, shots=64, seed=1)
    for counts in get_data_counts(device):
        assert counts["qubits"].tolist() == [3, 1, 4]
        assert counts["shots"].sum(axis=0).all()


def test_device_with_no_qubit_within_the_limits_uses_its_best_quarter(create_emulated_device):
    assert create_emulated_device([0.2, 0.1, 0.15, 0.25]).qubits.tolist() == [1]


def test_device_with_only_failed_qubits_is_rejected(create_emulated_device):
    with pytest.raises(InputError, match="all 2 of its qubits as failed"):
        qusfc.learn("00", backend=create_emulated_device([0.5, 0.45]))


def test_working_qubit_may_have_a_nonzero_index(create_backend):
    device = Device(create_backend([0.4, 0.4, 0.0]), mitigation=False)
    frequencies = qusfc.probabilities(Machine(), [[1, 0], [0, 0]], backend=device, shots=200, seed=1)
    assert device.qubits.tolist() == [2]
    assert frequencies.tolist() == [[0, 1], [1, 0]]


def test_machines_of_one_step_are_distributed_evenly_over_the_qubits(create_emulated_device):
    device = create_emulated_device([0.01, 0.02, 0.03, 0.04, 0.05])
    thetas = {Machine(): 1.0, Machine.classical(): 2.0}
    requests = []
    for machine, theta in thetas.items():
        values = np.full((2, 203), np.cos(theta / 2) ** 2)
        requests.append(Request(device.compile_template(Template(machine)), values, 32, create_keys(1, 0, 203)))
    device.run(requests)
    assert device.jobs == 1
    for counts in get_data_counts(device):
        for theta in thetas.values():
            is_machine_cell = np.isclose(counts["angles"][:, :, 0, 0], theta) & (counts["shots"] > 0)
            assert is_machine_cell.sum() >= 203
            assert np.ptp(is_machine_cell.sum(axis=0)) <= 1


def test_packing_divides_the_execution_count_by_the_qubit_count(create_emulated_device, executed_jobs):
    for qubit_count in (1, 8):
        device = create_emulated_device([0] * 8, qubits=qubit_count, mitigation=False)
        qusfc.probabilities(Machine(), [[0.9, 0.2]] * 80, backend=device, shots=64, seed=1)
    assert [compute_job_usage(job).executions for job in executed_jobs] == [2 * 80 * 64, 2 * 10 * 64]
    assert device.seconds == pytest.approx(2 + 0.00035 * 2 * 10 * 64)


@pytest.mark.parametrize("resource", ResourceUsage._fields)
def test_partition_respects_each_limit_and_preserves_shots(
    create_emulated_device, executed_jobs, monkeypatch, resource
):
    machine = Machine(dephasing=0.5)
    preferences = np.random.default_rng(1).random((400, 2))
    qusfc.probabilities(machine, preferences, backend=create_emulated_device([0] * 3), shots=1000, seed=1)
    usage = compute_job_usage(executed_jobs.pop())
    lowered_limits = LIMITS._replace(**{resource: getattr(usage, resource) / 3})
    monkeypatch.setattr(jobs, "LIMITS", lowered_limits)

    device = create_emulated_device([0] * 3)
    frequencies = qusfc.probabilities(machine, preferences, backend=device, shots=1000, seed=1)
    assert 4 <= len(executed_jobs) <= 5
    for job in executed_jobs:
        assert is_within_limits(job, lowered_limits)
        assert [pub.structure.form for pub in job.pubs[-2:]] == ["zero", "one"]
    assert sum(counts["shots"].sum() for counts in get_data_counts(device)) == 400 * 2 * 1000
    reference.assert_binomial(frequencies, qusfc.probabilities(machine, preferences), 1000)


@pytest.mark.parametrize(("shots", "max_bindings"), [(1000, 10_000), (1, 26_800_000 // (50 + 14 + 10))])
def test_job_capacity_is_the_ibm_limit_on_executions_and_instructions(monkeypatch, shots, max_bindings):
    monkeypatch.setattr(jobs, "LIMITS", LIMITS._replace(parameters=1e12))
    values = np.broadcast_to(0.0, (max_bindings + 1, 1, 2, 3))
    pub = OneQubitPub(values, values[:, :, 0, 0], CircuitStructure("resolved", 2), np.array([[0]]))
    expected = [[(0, slice(0, max_bindings))], [(0, slice(max_bindings, max_bindings + 1))]]
    assert list(partition_bindings([pub], shots)) == expected
    with pytest.raises(InputError, match="shots=10,000,001 exceeds the limit on a job's executions"):
        list(partition_bindings([pub], 10_000_001))


def test_calibration_leaves_capacity_for_data_at_high_shot_counts(create_emulated_device, executed_jobs):
    device = create_emulated_device([0.02, 0.5])
    frequencies = qusfc.probabilities(Machine(), [[0.9, 0.2]], backend=device, shots=6_000_000, seed=1)
    assert len(executed_jobs) == 2
    assert all(is_within_limits(job, LIMITS) for job in executed_jobs)
    # Six standard errors, calibration included.
    np.testing.assert_allclose(frequencies, qusfc.probabilities(Machine(), [[0.9, 0.2]]), atol=0.001)


def test_step_above_the_shot_limit_is_rejected_before_any_job(create_emulated_device, executed_jobs):
    with pytest.raises(InputError, match="use adaptive shots"):
        qusfc.probabilities(Machine(), [[0.9, 0.2]], backend=create_emulated_device([0, 0]), shots=10**11, seed=1)
    assert not executed_jobs


def test_calibration_round_trips_through_json():
    calibration = Device("fake_vigo").calibration
    np.testing.assert_equal(vars(Calibration.from_json(calibration.to_json())), vars(calibration))
