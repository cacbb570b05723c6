"""Adaptive shots: a search on few shots, and a sequential test on independent ones."""

import numpy as np
import pytest
import reference
from qiskit.primitives import StatevectorSampler
from scipy import stats

import qusfc
from qusfc import Device, InputError, Machine
from qusfc.backends.contract import Template
from qusfc.backends.native.backend import NativeBackend
from qusfc.backends.registry import resolve_backend
from qusfc.learning.objective import SearchObjective
from qusfc.learning.sequential_test import SequentialTest
from qusfc.learning.shots import ShotPolicy
from qusfc.numerics.streams import create_keys

POLICY = "adaptive shots, confirmed on independent shots"
TEST_COUNT = 4000


def test_adaptive_trials_use_few_shots_with_few_false_accepts():
    result = qusfc.learn("00", backend="native", shots="adaptive", trials=4000, seed=1)
    assert result.shots.mean() <= 16_000  # a thousandth of the paper's
    assert result.converged.mean() >= 0.99
    assert (result.true_fidelity[result.converged] < 0.99).mean() <= 0.01


@pytest.mark.parametrize(
    "backend",
    ["native", "aer", "aer-shots", "fake_manila", pytest.param(StatevectorSampler(), id="StatevectorSampler")],
)
def test_every_backend_converges_on_adaptive_shots_and_reports_the_policy(backend):
    result = qusfc.learn("01", backend=backend, shots="adaptive", tolerance=0.1, seed=1)
    assert result.converged.all()
    assert qusfc.fidelity(qusfc.probabilities(Machine(), result.preferences), "01") >= 0.9
    assert result.to_dict()["policy"] == POLICY
    assert POLICY in repr(result)


def test_shots_default_to_adaptive_only_on_devices():
    assert qusfc.learn("00", backend="fake_manila", seed=1).settings.shots == "adaptive"
    assert qusfc.learn("00", backend="fake_manila", shots=200, seed=1).settings.shots == 200
    assert qusfc.learn("00", backend="native", seed=1).settings.shots == 100_000
    with pytest.raises(InputError, match="no exact probabilities"):
        qusfc.learn("00", backend="fake_manila", shots=None)


def test_every_shot_is_counted_and_random_keys_are_unique():
    recorded_requests = []

    class RecordingBackend(NativeBackend):
        def run(self, requests):
            recorded_requests.extend(requests)
            return super().run(requests)

    result = qusfc.learn("00", backend=RecordingBackend(), shots="adaptive", trials=20, seed=1)
    assert result.shots.sum() == sum(2 * request.shots * request.keys.size for request in recorded_requests)
    keys = np.concatenate([request.keys for request in recorded_requests])
    assert np.unique(keys).size == keys.size


def count_acceptances(backend_name, fidelity):
    """Return how many of `TEST_COUNT` tests accept a machine that has `fidelity` to ``00`` on both inputs."""
    backend = resolve_backend(backend_name)
    program = backend.compile_template(Template(Machine()))
    stage_shots = ShotPolicy("adaptive", 0.01).allocate_shots(2, program.readout_error).stage_shots
    objective = SearchObjective(program, np.zeros((2, 1)), 2, False, "preferences")
    test = SequentialTest(objective, create_keys(1, 0, TEST_COUNT), stage_shots, 0.99)
    trial_indices = np.arange(TEST_COUNT)
    test.start_tests(trial_indices, np.zeros_like(trial_indices), np.tile([[fidelity**2], [1]], TEST_COUNT), 0)
    accepted_count = 0
    for step in range(len(stage_shots)):
        accepted, _ = test.tell(backend.run(test.ask(step)))
        accepted_count += accepted.sum()
    assert test.is_idle(trial_indices).all()
    return accepted_count


def test_acceptance_rate_at_the_threshold_is_at_most_one_percent_per_stage():
    assert count_acceptances("native", 0.99) <= stats.binom.isf(reference.FALSE_POSITIVE_RATE, TEST_COUNT, 0.03)


@pytest.mark.parametrize("backend_name", ["native", "fake_manila"])
def test_sequential_test_accepts_high_fidelity_and_rejects_low_fidelity(backend_name):
    assert count_acceptances(backend_name, 0.9995) > 0.8 * TEST_COUNT
    assert count_acceptances(backend_name, 0.97) <= 4


def test_readout_drift_causes_few_false_accepts():
    result = qusfc.learn("00", backend=Device("fake_nairobi", drift=0.3), trials=200, seed=1)
    assert result.converged.mean() >= 0.95
    assert result.tally.false_accepts <= 0.02 * 200
