"""Non-operational qubits, gates, measurements and couplers are avoided, in new and in resumed runs."""

from dataclasses import replace

import fake_ibm_service
import numpy as np
import pytest
import reference
from fake_ibm_service import DEVICE_NAME, ProcessKilled
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import zz_feature_map
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap, InstructionProperties

import qusfc
from qusfc import BackendError, Device, InputError, Machine
from qusfc.backends.device import emulator
from qusfc.backends.device.compiler import JobCompiler
from qusfc.backends.device.sources import DeviceSource
from qusfc.backends.registry import create_context
from qusfc.ml import QuantumKernel

ibm = fake_ibm_service.ibm
PREFERENCES = np.array([[0.95, 0.1], [0.1, 0.9], [0.9, 0.95], [0.05, 0.1]])
FEATURES = np.array([[0.2, 0.9, 0.4], [0.3, 1.0, 0.5], [0.5, 0.7, 0.4]])
SHOTS = 512
# The readout calibration adds variance to that of the shots: this is over four standard errors.
TOLERANCE = 0.11


def disable_hardware(ibm, instruction, qubit):
    """Report `instruction` as non-operational on `qubit`, or the whole qubit if `instruction` is "qubit"."""
    flag = {"name": "operational", "value": 0, "unit": "", "date": ibm.properties["last_update_date"]}
    if instruction == "qubit":
        ibm.properties["qubits"][qubit].append(flag)
    elif instruction == "measure":
        coupling_map = [[index] for index in range(5)]
        definition = {"name": "measure", "parameters": [], "qasm_def": None, "coupling_map": coupling_map}
        ibm.configuration["gates"].append(definition)
        ibm.properties["gates"].append({"gate": "measure", "qubits": [qubit], "parameters": [flag], "name": "measure"})
    else:
        for gate in ibm.properties["gates"]:
            if gate["gate"] == instruction and qubit in gate["qubits"]:
                gate["parameters"].append(flag)


@pytest.fixture
def compiled_qubits(monkeypatch):
    """The set of physical qubits of each compiled job."""
    qubit_sets = []
    compile_job = JobCompiler.compile_job

    def record_qubits(compiler, job):
        pubs = compile_job(compiler, job)
        qubit_sets.append(
            {circuit.find_bit(qubit).index for circuit, _ in pubs for item in circuit.data for qubit in item.qubits}
        )
        return pubs

    monkeypatch.setattr(JobCompiler, "compile_job", record_qubits)
    return qubit_sets


def measure_machine(device, machine=None, form="resolved"):
    machine = machine or Machine()
    preferences = np.tile(PREFERENCES, machine.gates // 2)
    probabilities = qusfc.probabilities(machine, preferences, backend=device, form=form, shots=SHOTS, seed=1)
    np.testing.assert_allclose(probabilities, qusfc.probabilities(machine, preferences), rtol=0, atol=TOLERANCE)
    return probabilities


def measure_kernel(device, qubit_count=2, seed=1):
    feature_map = zz_feature_map(qubit_count, reps=1)
    features = FEATURES[:, :qubit_count]
    gram = QuantumKernel(feature_map, backend=device, shots=SHOTS, seed=seed)(features)
    np.testing.assert_allclose(gram, QuantumKernel(feature_map)(features), rtol=0, atol=TOLERANCE)
    return gram


@pytest.mark.parametrize(
    ("measure", "instruction"),
    [(measure_machine, "sx"), (measure_machine, "x"), (measure_machine, "measure"), (measure_kernel, "measure")],
)
def test_new_run_avoids_a_qubit_with_a_non_operational_instruction(ibm, compiled_qubits, measure, instruction):
    disable_hardware(ibm, instruction, 3)
    device = Device(DEVICE_NAME, budget=60)
    measure(device)
    assert 3 not in device.qubits
    assert len(ibm.jobs) == 1
    assert 3 not in set.union(*compiled_qubits)


@pytest.mark.parametrize(("qubit_count", "needs_follow_up"), [(2, False), (None, True)], ids=["spare", "no spare"])
def test_resumed_run_avoids_a_newly_failed_qubit_and_repeats_no_job(ibm, compiled_qubits, qubit_count, needs_follow_up):
    def run_three_steps():
        device = Device(DEVICE_NAME, budget=200, qubits=qubit_count)
        with create_context(device, seed=1).open_run("three steps"):
            return [measure_machine(device, Machine(phase=phase)) for phase in (0, 1, 2)]

    for entry in ibm.properties["qubits"][2]:  # with this, all five qubits are usable
        if entry["name"].startswith("prob_meas"):
            entry["value"] = 0.02
    ibm.inject_fault("download", ProcessKilled)
    with pytest.raises(ProcessKilled):
        run_three_steps()

    # The second attempt collects the first job, sends a remapped one, and ends before collecting that.
    disable_hardware(ibm, "qubit", 3)
    compiled_qubits.clear()
    ibm.inject_fault("download", ProcessKilled, skip=1)
    with pytest.raises(ProcessKilled):
        run_three_steps()
    assert len(ibm.jobs) == 2
    assert 3 not in set.union(*compiled_qubits)
    assert len(compiled_qubits[-1]) == (4 if needs_follow_up else 2)

    # The third sees other hardware than that on which the open job ran.
    disable_hardware(ibm, "sx", 4)
    compiled_qubits.clear()
    probabilities = run_three_steps()
    assert set.union(*compiled_qubits).isdisjoint({3, 4})
    assert len(set(ibm.completed_job_hashes)) == len(ibm.jobs)
    assert (len(ibm.jobs) > 3) == needs_follow_up
    recorded_qubits = qusfc.journalled_jobs("qusfc-jobs.sqlite")[1]["counts"][0]["qubits"]
    assert 4 in recorded_qubits

    # After a repair, every job is still found.
    job_count = len(ibm.jobs)
    ibm.properties["qubits"][3].pop()
    np.testing.assert_array_equal(run_three_steps(), probabilities)
    assert len(ibm.jobs) == job_count


def test_dynamic_form_avoids_a_non_operational_reset(create_backend, compiled_qubits):
    backend = create_backend([0.0] * 4)
    backend.target.update_instruction_properties("reset", (2,), InstructionProperties(0, 1))
    measure_machine(Device(backend), Machine(2), "dynamic")
    assert 2 not in set.union(*compiled_qubits)


@pytest.mark.parametrize("instruction", ["sx", "cx"])
@pytest.mark.parametrize("max_qubits", [2, None], ids=["spare slot", "no spare slot"])
def test_resumed_kernel_avoids_newly_failed_hardware(ibm, compiled_qubits, instruction, max_qubits):
    def run_two_steps():
        device = Device(DEVICE_NAME, budget=60, qubits=max_qubits)
        with create_context(device, seed=1).open_run("two steps"):
            return [measure_kernel(device, seed=seed) for seed in (1, 2)]

    ibm.inject_fault("download", ProcessKilled)
    with pytest.raises(ProcessKilled):
        run_two_steps()
    failed_qubit = sorted(compiled_qubits.pop())[1]
    disable_hardware(ibm, instruction, failed_qubit)
    grams = run_two_steps()
    assert len(ibm.jobs) == len(set(ibm.completed_job_hashes)) == (2 if max_qubits else 3)
    recorded_counts = qusfc.journalled_jobs("qusfc-jobs.sqlite")[1]["counts"][0]
    assert failed_qubit not in recorded_counts["qubits"][~recorded_counts["dropped"]]
    np.testing.assert_array_equal(run_two_steps(), grams)
    assert len(ibm.jobs) == (2 if max_qubits else 3)


@pytest.mark.parametrize("failed_coupler", [(0, 1), (1, 2), (2, 3), (3, 0)])
def test_routing_avoids_a_coupler_with_error_1(failed_coupler):
    backend = GenericBackendV2(4, coupling_map=CouplingMap.from_ring(4), seed=0, noise_info=False)
    for qubits in (failed_coupler, failed_coupler[::-1]):
        backend.target.update_instruction_properties("cx", qubits, InstructionProperties(0, 1))
    feature_map = zz_feature_map(4, reps=1, entanglement="circular")
    features = np.hstack([FEATURES, FEATURES[:, :1]])
    device = Device(DeviceSource("ring", "emulated", backend))
    gram = QuantumKernel(feature_map, backend=device, shots=10**5, seed=1)(features)
    reference.assert_binomial(gram[0, 1:], QuantumKernel(feature_map)(features)[0, 1:], 10**5)


def test_error_names_the_couplers_that_disconnect_the_device(ibm):
    disable_hardware(ibm, "cx", 2)
    with pytest.raises(InputError, match=r"entangles 3 qubits.*operational couplers connect at most 2"):
        measure_kernel(Device(DEVICE_NAME, budget=60), qubit_count=3)
    assert not ibm.jobs


def test_fake_kyoto_rejects_only_entangling_circuits_and_names_its_couplers():
    with pytest.raises(InputError, match="fake_kyoto none of its couplers is operational"):
        measure_kernel("fake_kyoto")
    product_map = QuantumCircuit(3)
    for qubit, parameter in enumerate(ParameterVector("x", 3)):
        product_map.ry(parameter, qubit)
    gram = QuantumKernel(product_map, backend="fake_kyoto", shots=SHOTS, seed=1)(FEATURES)
    np.testing.assert_allclose(gram, QuantumKernel(product_map)(FEATURES), rtol=0, atol=TOLERANCE)


@pytest.fixture
def inject_stuck_qubit(monkeypatch):
    """A function that makes a qubit always read 1 in an emulation, although the calibration reports it as working."""
    emulate_job = emulator.emulate_job

    def inject_fault(qubit):
        def emulate_stuck_job(job, calibration, drift):
            readout = calibration.readout.copy()
            readout[:, qubit] = [1, 0]
            return emulate_job(job, replace(calibration, readout=readout), drift)

        monkeypatch.setattr(emulator, "emulate_job", emulate_stuck_job)

    return inject_fault


@pytest.mark.parametrize("measure", [measure_machine, measure_kernel])
def test_shots_of_a_qubit_that_fails_readout_calibration_are_rerun(create_emulated_device, inject_stuck_qubit, measure):
    inject_stuck_qubit(0)
    device = create_emulated_device([0.0, 0.01, 0.02, 0.03])
    measure(device)
    assert device.jobs == 2
    assert 0 in device.counts[0][0]["qubits"]
    assert 0 not in device.counts[1][0]["qubits"]


def test_readout_calibration_failure_on_all_slots_raises(create_emulated_device, inject_stuck_qubit):
    inject_stuck_qubit(0)
    with pytest.raises(BackendError, match=r"failed on all the qubits in use, \[0\]"):
        measure_machine(create_emulated_device([0.0, 0.01], qubits=1))


def test_wide_circuit_moves_to_another_layout_and_raises_if_there_is_none(create_emulated_device, inject_stuck_qubit):
    inject_stuck_qubit(0)
    device = create_emulated_device([0.0, 0.01, 0.02, 0.03])
    measure_kernel(device, qubit_count=3)
    assert [sorted(counts[0]["qubits"][0]) for counts in device.counts] == [[0, 1, 2], [1, 2, 3]]
    with pytest.raises(BackendError, match=r"readout calibration failed on all.*no other layout"):
        measure_kernel(create_emulated_device([0.0, 0.01, 0.02]), qubit_count=3)
