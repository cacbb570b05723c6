"""The packing of general circuits: their slots, their parts, and the corrections of each slot."""

from itertools import combinations, pairwise

import fake_ibm_service
import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.transpiler import InstructionProperties
from qiskit_ibm_runtime.utils.validations import validate_classical_registers, validate_isa_circuits

from qusfc import Device, InputError
from qusfc.backends.device.compiler import JobCompiler
from qusfc.backends.device.fake_backends import get_fake_backend
from qusfc.backends.device.jobs import LIMITS
from qusfc.backends.device.slot_selection import PackingOptions, SlotPattern, select_slots
from qusfc.backends.device.sources import DeviceSource
from qusfc.ml import QNN, QuantumKernel

ibm = fake_ibm_service.ibm
RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def fez():
    return Device("fake_fez")


def build_line_pattern(qubit_count):
    return SlotPattern(qubit_count, tuple(pairwise(range(qubit_count))))


def build_network(**options):
    """A network of three parts: an entangled pair, a lone qubit, and an entangled pair without parameters."""
    x = ParameterVector("x", 2)
    circuit = QuantumCircuit(5)
    circuit.ry(x[0], 3)
    circuit.cx(3, 0)
    circuit.rx(x[1], 0)
    circuit.ry(x[0] - x[1], 2)
    circuit.ry(1.0, 1)
    circuit.cx(1, 4)
    return QNN.from_circuit(circuit, x, **options)


@pytest.mark.parametrize(("width", "min_slot_count"), [(1, 150), (2, 50), (3, 30), (5, 15), (16, 3)])
def test_slots_are_disjoint_lines_of_usable_qubits(fez, width, min_slot_count):
    slots = select_slots(fez.calibration, build_line_pattern(width), PackingOptions())
    assert len(slots) >= min_slot_count
    assert np.unique(slots).size == slots.size
    assert set(slots.ravel()) <= set(fez.calibration.select_usable_qubits())
    assert all(tuple(sorted(pair)) in fez.calibration.working_couplers for slot in slots for pair in pairwise(slot))


@pytest.mark.parametrize("width", [1, 3])
def test_spacing_leaves_no_coupler_between_slots(fez, width):
    def count_coupled_slots(spacing):
        slots = select_slots(fez.calibration, build_line_pattern(width), PackingOptions(spacing=spacing))
        slot_indices = {qubit: index for index, slot in enumerate(slots) for qubit in slot}
        pairs = [pair for pair in fez.calibration.couplers if slot_indices.keys() >= set(pair)]
        return sum(slot_indices[first] != slot_indices[second] for first, second in pairs)

    assert count_coupled_slots(1) == 0 < count_coupled_slots(0)


def test_spacing_is_validated_and_named():
    device = Device("fake_manila", spacing=1)
    assert device.name == device.rehearsal().name == "fake_manila, spacing 1"
    assert device.qubits.size <= 3
    with pytest.raises(InputError, match="spacing"):
        Device("fake_manila", spacing=-1)


def test_slot_has_the_shape_of_the_circuit_if_it_can_and_otherwise_any_connected_shape(fez):
    star = SlotPattern(4, ((3, 0), (3, 1), (3, 2)))
    for slot in select_slots(fez.calibration, star, PackingOptions()):
        couplers = [pair for pair in combinations(sorted(slot), 2) if pair in fez.calibration.couplers]
        assert np.bincount(np.ravel(couplers)).max() == 3
    # The five qubits of this device form a T, so they hold no line of five.
    assert select_slots(Device("fake_vigo").calibration, build_line_pattern(5), PackingOptions()).shape == (1, 5)


def test_packed_results_equal_unpacked_ones_at_a_fraction_of_the_cost(create_emulated_device):
    rows = RNG.normal(size=(60, 2))
    expected = build_network().compute_probabilities(rows, [])
    costs = []
    for max_qubits in (1, None):
        device = create_emulated_device(np.linspace(0, 0.05, 12), qubits=max_qubits)
        frequencies = build_network(backend=device, shots=4000, seed=1).compute_probabilities(rows, [])
        # Five standard errors of the largest probability, calibration included.
        assert_allclose(frequencies, expected, rtol=0, atol=0.05)
        assert abs(frequencies - expected).mean() < 0.002
        assert device.jobs == 1
        costs.append(device.seconds)
    assert costs[1] < costs[0] / 3


def test_packed_results_equal_unpacked_ones_through_the_ibm_client(ibm):
    rows = RNG.normal(size=(6, 2))
    expected = build_network().compute_probabilities(rows, [])
    for max_qubits, slot_count in ((1, 1), (None, 2)):
        device = Device(fake_ibm_service.DEVICE_NAME, budget=60, qubits=max_qubits)
        frequencies = build_network(backend=device, shots=1000, seed=1).compute_probabilities(rows, [])
        assert_allclose(frequencies, expected, rtol=0, atol=0.09)
        assert [len(counts["qubits"]) for counts in device.counts[0] if "counts" in counts] == [slot_count] * 2
    assert len(ibm.jobs) == 2


@pytest.mark.parametrize("name", ["fake_fez", "fake_brisbane"])
def test_packed_job_passes_the_validators_of_the_ibm_client(executed_jobs, name):
    backend = get_fake_backend(name)
    device = Device(name).rehearsal()
    QuantumKernel(zz_feature_map(3, reps=1), backend=device, seed=1)(RNG.random((12, 3)))
    [job] = executed_jobs
    pubs = [SamplerPub.coerce(pub, job.shots) for pub in JobCompiler(backend).compile_job(job)]
    assert len(job.pubs[0].qubits) > 15
    validate_classical_registers(pubs)
    validate_isa_circuits([pub.circuit for pub in pubs], backend.target)
    usage = sum(len(pub.values) * np.array(pub.compute_binding_usage(job.shots)) for pub in job.pubs)
    assert (usage <= LIMITS).all()


def test_small_job_uses_only_the_best_slots_that_it_needs(fez, executed_jobs):
    QNN(zz_feature_map(2), real_amplitudes(2, reps=0), backend=fez, seed=1).expectation(RNG.random((3, 2)), [1, 2])
    [job] = executed_jobs
    best_slots = select_slots(fez.calibration, job.pubs[0].structure.pattern, PackingOptions())[:3]
    assert job.pubs[0].qubits.tolist() == best_slots.tolist()
    assert {qubit for pub in job.pubs for qubit in pub.qubits.ravel()} == set(best_slots.ravel())


def test_rows_of_a_periodic_class_are_spread_over_all_slots(create_emulated_device, executed_jobs):
    rows = np.tile([[0.0, 1.0], [1.0, 1.0]], (200, 1))
    device = create_emulated_device([0] * 4)
    QNN(zz_feature_map(2, reps=1), QuantumCircuit(2), backend=device, shots=64, seed=1).expectation(rows, [])
    is_first_class = executed_jobs[0].pubs[0].values[:, :, 0] == 0
    assert is_first_class.shape == (200, 2)
    assert_allclose(is_first_class.mean(axis=0), 0.5, atol=0.12)


def test_kernel_is_corrected_for_the_gate_errors_of_each_slot(create_backend):
    backend = create_backend([0.0, 0.0, 0.03, 0.03])
    for first, second in backend.target["cx"]:
        error = {(0, 1): 0.03, (2, 3): 0.09}.get(tuple(sorted((first, second))), 0.2)
        backend.target.update_instruction_properties("cx", (first, second), InstructionProperties(0, error))
    rows = 2 + RNG.normal(0, 0.15, (12, 2))
    expected = QuantumKernel(zz_feature_map(2, reps=1))(rows[:6], rows[6:])
    errors = {}
    for mitigation in (False, True):
        device = Device(DeviceSource("uneven", "emulated", backend), mitigation=mitigation)
        gram = QuantumKernel(zz_feature_map(2, reps=1), backend=device, shots=20_000, seed=1)(rows[:6], rows[6:])
        assert len(device.counts[0][0]["qubits"]) == 2
        errors[mitigation] = abs(gram - expected).max()
    assert errors[True] < 0.025
    assert errors[False] > 0.1
