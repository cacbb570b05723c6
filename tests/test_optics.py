"""Wave plates, the simulated bench and the `Apparatus` interface."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_binomial, assert_binomial_spread, compute_circuit_probabilities

import qusfc
from qusfc import Apparatus, BackendError, Bench, InputError, Machine
from qusfc.optics import from_wave_plates, jones_probabilities, wave_plates

ANGLES = st.floats(-7, 7)
PROBABILITIES = st.floats(0, 1)


def build_retarder_matrix(angle, retardance):
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return rotation.T @ np.diag([1, np.exp(1j * retardance)]) @ rotation


@given(st.tuples(ANGLES, ANGLES, ANGLES), PROBABILITIES)
def test_jones_probabilities_match_density_matrix_and_qiskit_circuit(plates, dephasing):
    gate_0 = (
        build_retarder_matrix(np.pi / 4, np.pi / 2)
        @ build_retarder_matrix(plates[1], np.pi / 2)
        @ build_retarder_matrix(plates[0], np.pi)
    )
    gate_1 = build_retarder_matrix(plates[2], np.pi)
    state = gate_0 @ [1, 0]
    density_matrix = np.outer(state, state.conj()) * [[1, 1 - dephasing], [1 - dephasing, 1]]
    expected = [density_matrix[1, 1].real, (gate_1 @ density_matrix @ gate_1.conj().T)[1, 1].real]
    assert jones_probabilities(plates, dephasing) == pytest.approx(expected, abs=1e-12)

    preferences, delta = from_wave_plates(plates)
    circuit_probabilities = compute_circuit_probabilities(Machine(1, delta, dephasing), [preferences])[0]
    # A square root amplifies the rounding error of a preference near 1.
    assert circuit_probabilities == pytest.approx(expected, abs=1e-7)


def test_preferences_and_delta_round_trip_through_wave_plates():
    rng = np.random.default_rng(1)
    preferences = rng.random((50, 2))
    delta = rng.uniform(0, 2 * np.pi, 50)
    plates = wave_plates(preferences, delta)
    recovered_preferences, recovered_delta = from_wave_plates(plates)
    assert recovered_preferences == pytest.approx(preferences, abs=1e-10)
    assert recovered_delta == pytest.approx(delta, abs=1e-10)
    phases = np.stack([np.zeros_like(delta), delta], axis=1)
    assert jones_probabilities(plates) == pytest.approx(qusfc.probabilities(Machine(phase="free"), preferences, phases))


@pytest.mark.parametrize("machine", [Machine(), Machine(phase=1.0, dephasing=0.4), Machine.classical()], ids=str)
def test_equal_losses_increase_photon_count_without_bias(machine):
    preferences = np.random.default_rng(2).random((20, 2))
    bench = Bench(loss=0.9)
    frequencies = qusfc.probabilities(machine, preferences, backend=bench, shots=10_000, seed=1)
    assert_binomial(frequencies, qusfc.probabilities(machine, preferences), 10_000)
    assert bench.photons == pytest.approx(10 * 40 * 10_000)


def test_unequal_losses_bias_outcomes_towards_lower_loss_polarisation():
    frequencies = qusfc.probabilities(Machine(), [[0.5, 1]] * 200, backend=Bench(loss=(0.2, 0.6)), shots=1000, seed=1)
    assert_binomial(frequencies, 1 / 3, 1000)
    assert_binomial_spread(frequencies, 1 / 3, 1000)


def test_angle_errors_produce_predicted_error_rate():
    def measure_error_rate(bench):
        frequencies = qusfc.probabilities(Machine(phase=0), [[1, 1]] * 4000, backend=bench, shots=10**7, seed=1)
        return frequencies[:, 0].mean()

    # For x = 0 the polarisation rotates by 2 ϑ0 − φ0 − π/4.
    assert measure_error_rate(Bench(angle_error=0.01)) == pytest.approx(5 * 0.01**2, rel=0.12)
    assert measure_error_rate(Bench(misalignment=(0.05, 0.02, 0))) == pytest.approx(np.sin(0.08) ** 2, rel=0.01)


def test_bench_reproduces_speedup_and_is_deterministic_for_a_seed():
    def run_trials(machine, seed, trials=2000):
        return qusfc.learn("00", machine, backend=Bench(loss=0.5, angle_error=0.002), trials=trials, seed=seed)

    quantum = run_trials(Machine(phase=0), seed=1)
    classical = run_trials("classical", seed=2)
    assert qusfc.speedup(quantum, over=classical).value == pytest.approx(0.38, abs=0.05)
    assert quantum.tally.false_accepts is None
    assert np.array_equal(run_trials(Machine(phase=0), seed=1, trials=3).preferences, quantum.preferences[:3])


class StubApparatus(Apparatus):
    def __init__(self, one_counts):
        super().__init__()
        self.one_counts = one_counts

    def measure(self, setting):
        return self.one_counts


@pytest.mark.parametrize("one_counts", [None, [0.5], [11], [-1], [1, 1], [np.nan]])
def test_invalid_apparatus_counts_raise_backend_error(one_counts):
    with pytest.raises(BackendError, match="one whole count from 0 to 10"):
        qusfc.probabilities(Machine(), [[1, 1]], backend=StubApparatus(one_counts), shots=10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qusfc.learn("00", backend=Bench(), shots=None), "ask for shots"),
        (lambda: qusfc.learn("0110", backend=Bench()), "at most 1 bit"),
        (lambda: Bench(loss=1), "loss"),
        (lambda: Bench(angle_error=-1), "angle_error"),
        (lambda: Bench(misalignment=[1]), "three"),
        (lambda: wave_plates([0.5, 2], 0), r"\[0, 1\]"),
        (lambda: wave_plates([[0.5, 1]] * 3, [0, 1]), "one for each"),
        (lambda: from_wave_plates([0, np.nan, 0]), "finite"),
    ],
)
def test_invalid_optics_argument_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
