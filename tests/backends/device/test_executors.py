"""Every job executor gives the machine's probabilities, in each supported form, with independent shot noise."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import reference
from qiskit.primitives import StatevectorSampler
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime import SamplerV2
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

import qusfc
from qusfc import BackendError, Device, InputError, Machine
from qusfc.backends.contract import Request, Template
from qusfc.backends.device.compiler import JobCompiler
from qusfc.backends.device.jobs import Job
from qusfc.backends.device.local_executor import sample_job
from qusfc.backends.device.one_qubit_pubs import CircuitStructure, OneQubitPub
from qusfc.numerics.streams import create_keys

PREFERENCES = np.array([[0.9, 0.2], [0.5, 0.5], [0.3, 0.6]])
LOCAL_SOURCES = {
    "backend": AerSimulator,
    "aer": partial(AerSampler, seed=1),
    "statevector": partial(StatevectorSampler, seed=1),
}


@pytest.fixture
def create_ideal_device(create_emulated_device):
    """A factory of noiseless devices, for "emulated" or a key of `LOCAL_SOURCES`."""

    def create_device(source):
        if source == "emulated":
            return create_emulated_device([0] * 4)
        return Device(LOCAL_SOURCES[source](), qubits=2, mitigation=False)

    return create_device


@pytest.mark.parametrize(
    ("source", "machine", "form"),
    [
        *((source, Machine(phase=1.0, dephasing=0.3), "resolved") for source in ("emulated", *LOCAL_SOURCES)),
        *((source, Machine(dephasing=0.3), "dynamic") for source in ("emulated", "aer")),
        *((source, Machine.classical(), "measured") for source in ("emulated", "aer")),
    ],
    ids=str,
)
def test_frequencies_match_the_qiskit_circuit(create_ideal_device, source, machine, form):
    device = create_ideal_device(source)
    frequencies = qusfc.probabilities(machine, PREFERENCES, backend=device, form=form, shots=1500, seed=1)
    expected = reference.compute_circuit_probabilities(machine, PREFERENCES, form=form)
    reference.assert_binomial(frequencies, expected, 1500)


@pytest.mark.parametrize("form", ["resolved", "dynamic"])
@pytest.mark.parametrize("dephasing", [0, 0.4, 1])
def test_phase_flips_scale_the_interference_term_of_equation_3(create_ideal_device, dephasing, form):
    machine = Machine(phase=0.7, dephasing=dephasing)
    device = create_ideal_device("emulated")
    frequencies = qusfc.probabilities(machine, PREFERENCES, backend=device, form=form, shots=10**5, seed=1)
    p0, p1 = PREFERENCES.T
    interference = 2 * np.sqrt(p0 * p1 * (1 - p0) * (1 - p1)) * np.cos(0.7)
    expected = p0 * (1 - p1) + (1 - p0) * p1 - (1 - dephasing) * interference
    reference.assert_binomial(frequencies, np.stack([1 - p0, expected], axis=1), 10**5)


def test_phase_flips_are_sampled_for_each_shot(create_ideal_device):
    # With one flip for a whole binding, each of these rows would read all 0 or all 1.
    device = create_ideal_device("emulated")
    frequencies = qusfc.probabilities(Machine.classical(), [[0.5, 0.5]] * 500, backend=device, shots=64, seed=1)
    reference.assert_binomial_spread(frequencies[:, 1], 0.5, 64)


@pytest.mark.parametrize("source", ["emulated", *LOCAL_SOURCES])
def test_shot_noise_is_reproducible_and_independent_across_rows_inputs_and_seeds(create_ideal_device, source):
    device = create_ideal_device(source)
    sample = partial(qusfc.probabilities, Machine(phase="pi/2"), [[0.5, 0.5]] * 50, backend=device, shots=64)
    frequencies = sample(seed=1)
    reference.assert_uncorrelated(frequencies, sample(seed=2))
    np.testing.assert_array_equal(frequencies, sample(seed=1))
    reference.assert_binomial_spread(frequencies, 0.5, 64)
    reference.assert_uncorrelated(*frequencies.T)


def test_adjacent_bindings_share_no_shot_sequence_when_aer_simulates_each_shot():
    class RawShotsPub(OneQubitPub):
        def extract_counts(self, data):
            return data.y.to_bool_array()[..., 0]

    angles = np.full((2, 1, 2, 3), np.pi / 2)
    pub = RawShotsPub(angles, np.full((2, 1), 2400), CircuitStructure("measured", 2), np.array([[0]]))
    [(first_shots, second_shots)] = sample_job(Job([pub], 2400, 1), AerSampler(), JobCompiler(None))
    assert first_shots.size == second_shots.size == 2400
    assert second_shots[:100].tobytes() not in first_shots.tobytes()  # a false positive has probability 10^-26


def test_importing_device_does_not_import_the_ibm_client():
    program = "import sys, qusfc.backends.device.backend; assert 'qiskit_ibm_runtime' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_user_sampler_is_not_mutated():
    sampler = StatevectorSampler(seed=7)
    qusfc.probabilities(Machine(), PREFERENCES, backend=sampler, shots=8, seed=1)
    assert sampler.seed == 7


def test_learning_runs_through_the_runtime_sampler():
    device = Device(SamplerV2(FakeManilaV2()), qubits=2)
    result = qusfc.learn("01", backend=device, tolerance=0.3, agents=4, max_generations=0, seed=1)
    # The last job measures the best agent with independent shots. The runtime's readout error is symmetric.
    readout_errors = device.calibration.readout[:, [3, 4]].mean(axis=0)
    ideal_probabilities = [*qusfc.probabilities(Machine(), result.preferences)[0], 0, 1]
    for counts, probability in zip(device.counts[0], ideal_probabilities, strict=True):
        shots = counts["shots"].sum(axis=0)
        is_used = shots > 0
        expected = readout_errors + probability * (1 - 2 * readout_errors)
        frequencies = counts["ones"].sum(axis=0)[is_used] / shots[is_used]
        reference.assert_binomial(frequencies, expected[is_used], shots[is_used])
    assert device.jobs == result.tally.jobs >= 2
    assert [counts["qubits"].tolist() for counts in device.counts[0]] == [[3, 4]] * 4


@pytest.mark.parametrize(
    ("name", "form", "message"),
    [("fake_lima", "dynamic", "no if_else"), ("fake_vigo", "measured", "no mid-circuit measurement")],
)
def test_unsupported_form_is_rejected_before_any_job(name, form, message, executed_jobs):
    with pytest.raises(InputError, match=message):
        qusfc.learn("00", "classical", backend=name, form=form, seed=1)
    assert not executed_jobs


@pytest.mark.parametrize("form", ["dynamic", "measured"])
def test_sampler_failure_raises_backend_error(form):
    with pytest.raises(BackendError, match="StatevectorSampler cannot run"):
        qusfc.probabilities(Machine.classical(), PREFERENCES, backend=StatevectorSampler(), form=form, shots=8, seed=1)


def test_dynamic_form_discards_shots_with_an_input_readout_error(create_backend):
    # Qubit 1 is the working qubit, and qubit 0 holds the input.
    device = Device(create_backend([0.2, 0.0]), mitigation=False)
    frequencies = qusfc.probabilities(Machine(), [[1, 0]], backend=device, form="dynamic", shots=512, seed=1)
    assert frequencies.tolist() == [[0, 1]]
    reference.assert_binomial([counts["shots"].sum() / 512 for counts in device.counts[0]], 0.8, 512)


def test_empty_request_executes_no_job(create_ideal_device):
    device = create_ideal_device("emulated")
    program = device.compile_template(Template(Machine()))
    (estimate,) = device.run([Request(program, np.empty((2, 0)), 8, create_keys(1, 0, 0))])
    assert estimate.probabilities.shape == (2, 0)
    assert device.jobs == 0


def test_real_device_rejects_a_job_outside_a_run():
    with pytest.raises(InputError, match="must be journalled"):
        Device("ibm_fez", budget=10).execute(Job([], 8, 1))


@pytest.mark.parametrize(
    ("backend", "options", "message"),
    [
        ("fake_manila", {"mitigation": "False"}, "mitigation must be True or False, not 'False'"),
        ("ibm_fez", {"mitigation": 0}, "mitigation must be True or False, not 0"),
        ("ibm_fez", {"instance": ""}, "instance must be the name or CRN"),
        ("ibm_fez", {"store": 3}, "store must be a path, not 3"),
        ("ibm_fez", {"drift": 0.1}, "drift=0.1 applies only to the emulation"),
        ("fake_manila", {"instance": "paid"}, "instance='paid' applies only to a real device"),
        (StatevectorSampler(), {"instance": "paid"}, "instance='paid' applies only to a real device"),
        (StatevectorSampler(), {"store": "jobs.sqlite"}, "omit store"),
    ],
)
def test_invalid_or_inapplicable_option_is_rejected(backend, options, message):
    with pytest.raises(InputError, match=message):
        Device(backend, **options)


def test_fake_device_store_saves_learning_results_and_is_otherwise_rejected(tmp_path):
    device = Device("fake_manila", store=tmp_path / "store")
    qusfc.learn("01", backend=device, tolerance=0.3, agents=4, max_generations=0, seed=1)
    assert len(qusfc.stored(tmp_path / "store")) == 1
    with pytest.raises(InputError, match="has no effect here"):
        qusfc.probabilities(Machine(), PREFERENCES, backend=device, shots=8, seed=1)


def test_dry_run_accepts_real_device_options_and_reports_one_job(tmp_path):
    device = Device("ibm_manila", budget=60, instance="paid", store=tmp_path / "store", qubits=1)
    cost = qusfc.dry_run(qusfc.probabilities, Machine(), PREFERENCES, backend=device, shots=8, seed=1)
    assert "in 1 job:" in repr(cost)
    assert "on 1 qubit of" in repr(cost)
    assert "whole seconds, and 2 s for each sub-job" in repr(cost)
    assert not list(tmp_path.iterdir())
