"""The contract suite: every simulator gives the probabilities and shot statistics of a machine's Qiskit circuit."""

import math
from functools import partial

import numpy as np
import pytest
import reference

import qusfc
from qusfc import InputError, Machine, Noise

ALL_NOISE = Noise(dephasing=0.1, depolarising=0.15, t1=4, t2=3, gate_time=1, readout_0=0.03, readout_1=0.2)
FORMS = [
    (Machine(phase=0), "resolved"),
    (Machine(phase=2.2, dephasing=0.3), "resolved"),
    (Machine(phase=(0.5, -1.0)), "dynamic"),
    (Machine(phase="ti"), "resolved"),
    (Machine(phase="ti", dephasing=0.4), "dynamic"),
    (Machine(phase="free"), "resolved"),
    (Machine.classical(), "resolved"),
    (Machine.classical(), "dynamic"),
    (Machine.classical(), "measured"),
]
# Both inputs read 1 with probability 1/2 on the classical machine.
UNIFORM_PREFERENCES = [0.5, 0.5]


@pytest.fixture(params=["native", "aer", "aer-shots"])
def run(request):
    """`qusfc.probabilities` on each simulator."""
    return partial(qusfc.probabilities, backend=request.param)


def sample_parameters(machine, row_count):
    """Return random preferences, and random phases or None."""
    rng = np.random.default_rng(1)
    preferences = rng.random((row_count, machine.gates))
    phases = rng.uniform(-7, 7, preferences.shape) if machine.phase == "free" else None
    return preferences, phases


@pytest.mark.parametrize("noise", [None, ALL_NOISE], ids=["ideal", "noisy"])
@pytest.mark.parametrize(("machine", "form"), FORMS, ids=str)
def test_exact_probabilities_equal_qiskit_circuit(run, machine, form, noise):
    preferences, phases = sample_parameters(machine, 5)
    preferences[:2] = [[0, 1], [1, 0]]
    expected = reference.compute_circuit_probabilities(machine, preferences, phases, form=form, noise=noise)
    np.testing.assert_allclose(run(machine, preferences, phases, form=form, noise=noise), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "noise",
    [
        Noise(dephasing=0.4),
        Noise(depolarising=1),
        Noise(t1=2, gate_time=1),
        Noise(t2=2, gate_time=1),
        Noise(t1=2, t2=3.5, gate_time=1),
        Noise(readout_1=0.3),
    ],
    ids=str,
)
def test_each_noise_type_equals_its_kraus_channel(run, noise):
    preferences, _ = sample_parameters(Machine(), 2)
    expected = reference.compute_circuit_probabilities(Machine(), preferences, noise=noise)
    np.testing.assert_allclose(run(Machine(), preferences, noise=noise), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("noise", [None, ALL_NOISE], ids=["ideal", "noisy"])
@pytest.mark.parametrize(("machine", "form"), FORMS[4:7] + FORMS[8:], ids=str)
def test_frequencies_lie_within_binomial_interval(run, machine, form, noise):
    shots = 20_000 if form == "resolved" else 1000  # Aer runs the other forms one shot at a time
    preferences = [[0.3, 0.4]]
    phases = [[0.2, 0.9]] if machine.phase == "free" else None
    expected = reference.compute_circuit_probabilities(machine, preferences, phases, form=form, noise=noise)
    reference.assert_binomial(
        run(machine, preferences, phases, form=form, noise=noise, shots=shots, seed=1), expected, shots
    )


@pytest.mark.parametrize("form", ["resolved", "dynamic", "measured"])
def test_error_with_probability_one_affects_every_shot(run, form):
    def sample_frequencies(preferences, noise):
        return run(Machine.classical(), [preferences], form=form, noise=noise, shots=20, seed=1).tolist()

    assert sample_frequencies([0, 1], None) == [[1, 1]]
    assert sample_frequencies([0, 1], Noise(t1=1, gate_time=100)) == [[0, 0]]
    assert sample_frequencies([1, 0], Noise(readout_0=1, readout_1=1)) == [[1, 0]]


def test_batch_equals_single_row_calls(run):
    machine = Machine(phase="free", dephasing=0.2)
    preferences, phases = sample_parameters(machine, 601)
    batch = run(machine, preferences, phases, noise=ALL_NOISE)
    for row in (0, 255, 256, 600):
        single_row = run(machine, preferences[[row]], phases[[row]], noise=ALL_NOISE)
        np.testing.assert_allclose(batch[[row]], single_row, rtol=0, atol=1e-14)


@pytest.mark.parametrize(("form", "shots"), [("resolved", 1000), ("measured", 50)])
def test_identical_rows_have_binomial_variance(run, form, shots):
    frequencies = run(
        Machine.classical(), [UNIFORM_PREFERENCES] * 40, form=form, noise=Noise(depolarising=0.1), shots=shots, seed=1
    )
    reference.assert_binomial_spread(frequencies, 0.5, shots)
    reference.assert_uncorrelated(frequencies[:, 0], frequencies[:, 1])


def test_consecutive_seeds_are_independent(run):
    frequencies = [
        run(Machine.classical(), [UNIFORM_PREFERENCES], form="measured", shots=50, seed=seed)[0, 1]
        for seed in range(24)
    ]
    reference.assert_binomial_spread(frequencies, 0.5, 50)


def test_seeded_counts_are_independent_of_batch_size(run):
    large_batch = run(Machine.classical(), [UNIFORM_PREFERENCES] * 7, shots=1000, seed=2**63 - 1)
    small_batch = run(Machine.classical(), [UNIFORM_PREFERENCES] * 3, shots=1000, seed=2**63 - 1)
    np.testing.assert_array_equal(large_batch[:3], small_batch)


@pytest.mark.parametrize("shots", [None, 10])
def test_zero_rows_give_empty_array(run, shots):
    assert run(Machine(), np.empty((0, 2)), shots=shots, seed=1).shape == (0, 2)


@pytest.mark.parametrize(
    ("preferences", "phases", "shots", "message"),
    [
        ([[0.5, math.nan]], [[0, 0]], None, "preferences must be finite"),
        ([UNIFORM_PREFERENCES], [[0, math.inf]], 10, "phases must be finite"),
        ([[0.5]], [[0, 0]], None, "shape"),
        (np.empty((3, 0)), [[0, 0]], None, "shape"),
        ([UNIFORM_PREFERENCES], [[0, 0]], 0, "shots"),
    ],
)
def test_invalid_rows_raise_input_error(run, preferences, phases, shots, message):
    with pytest.raises(InputError, match=message):
        run(Machine(phase="free"), preferences, phases, shots=shots)
