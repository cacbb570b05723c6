import inspect
import json
import math
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from functools import partial

import numpy as np
import pytest
import reference

import qusfc
from qusfc import InputError, Machine, Noise, UnreachableError
from qusfc.backends.native.backend import NativeBackend
from qusfc.backends.registry import resolve_backend

learn = partial(qusfc.learn, backend="native", seed=1)


def assert_same_trials(first, second, trial_count=None):
    for name in ("converged", "generations", "preferences", "phases", "fidelity", "shots"):
        np.testing.assert_array_equal(
            getattr(first, name)[:trial_count], getattr(second, name)[:trial_count], err_msg=name
        )


def create_backend(name, batch_rows):
    backend = resolve_backend(name)
    backend.batch_rows = batch_rows
    return backend


@pytest.mark.parametrize("shots", [None, 100, 100_000])
def test_trials_are_independent_of_workers_chunk_size_and_trial_count(shots, monkeypatch):
    expected = learn("01", shots=shots, trials=300, workers=1)
    monkeypatch.setattr(NativeBackend, "batch_rows", 710)
    with ThreadPoolExecutor(3) as pool:
        for execution_options in ({}, {"workers": 1}, {"executor": pool}):
            assert_same_trials(expected, learn("01", shots=shots, trials=300, **execution_options))
    assert_same_trials(expected, learn("01", shots=shots, trials=7), 7)
    assert not np.isin(expected.preferences, learn("01", shots=shots, trials=300, seed=2).preferences).any()


def test_aer_matches_native_backend_at_another_chunk_size():
    assert_same_trials(learn("00", trials=8, backend=create_backend("aer", batch_rows=30)), learn("00", trials=8))


def test_aer_shots_backend_converges_and_is_repeatable():
    first, second = (learn("10", backend="aer-shots", shots=200, agents=6, tolerance=0.1) for _ in range(2))
    assert first.converged.all()
    assert first.true_fidelity[0] >= 0.9
    assert_same_trials(first, second)


def test_drawn_seed_is_recorded_and_repeats_the_run():
    first = learn("00", trials=5, seed=None)
    assert_same_trials(first, learn("00", trials=5, seed=first.seed))


def test_shot_noise_is_independent_across_agents_generations_and_trials():
    backend = NativeBackend(Noise(depolarising=1))
    run_requests = backend.run
    recorded = []

    def record_estimates(requests):
        estimates = run_requests(requests)
        recorded.append(estimates[-1].probabilities.copy())
        estimates[-1].probabilities[:] = 0  # so that no trial ends early
        return estimates

    backend.run = record_estimates
    # Under this noise every candidate gives 1/2, so only shot noise varies.
    learn("0.5,0.5", backend=backend, shots=100_000, trials=40, max_generations=9, workers=1)
    frequencies = np.reshape(recorded[:10], (10, 2, 10, 40))  # generations, inputs, agents, trials
    for axis in range(4):
        by_axis = np.moveaxis(frequencies, axis, 0)
        reference.assert_uncorrelated(by_axis[1:], by_axis[:-1])
    reference.assert_binomial_spread(frequencies, 0.5, 100_000)


@pytest.mark.parametrize("shots", [1, 10, 100, 1000])
@pytest.mark.parametrize("machine", [Machine(), Machine.classical()], ids=str)
def test_low_shot_counts_cause_few_false_accepts(machine, shots):
    result = learn("00", machine, shots=shots, trials=500)
    true_fidelity = qusfc.fidelity(qusfc.probabilities(machine, result.preferences[result.converged]), "00")
    # Without the test, about 40% of trials at 100 shots would be false accepts. It has three stages at 1% each.
    assert (true_fidelity < 0.99).sum() <= 0.03 * 500
    assert (true_fidelity > 0.97).all()
    assert result.tally.false_accepts == (true_fidelity < 0.99).sum()
    assert shots < 100 or result.converged.mean() > 0.9


def test_reported_fidelity_has_no_selection_bias():
    # This noise leaves the best machine just inside the tolerance, so shot noise selects the accepted agent.
    result = learn("00", Machine(), noise=Noise(readout_0=0.0195), shots=100_000, trials=2000)
    error = (result.fidelity - result.true_fidelity)[result.converged]
    assert abs(error.mean()) < 5 * error.std() / math.sqrt(error.size)


@pytest.mark.parametrize("shots", [100, 100_000])
@pytest.mark.parametrize("target", ["00", "10", "0.2,0.7"])
def test_fidelity_interval_covers_the_true_fidelity(target, shots):
    result = learn(target, shots=shots, trials=2000)
    low, high = result.fidelity_interval.T
    is_covered = (low <= result.true_fidelity) & (result.true_fidelity <= high)
    assert is_covered.mean() > 0.95 - 4 * math.sqrt(0.95 * 0.05 / 2000)
    assert np.median(high - low) < 0.3 / math.sqrt(shots)


@pytest.mark.parametrize("coordinates", ["preferences", "angles"])
@pytest.mark.parametrize("phase", [0, "ti", "free"])
def test_converged_machines_meet_the_tolerance_on_their_qiskit_circuits(phase, coordinates):
    result = learn("0.2,0.9", Machine(phase=phase), shots=None, tolerance=0.005, trials=3, coordinates=coordinates)
    outputs = reference.compute_circuit_probabilities(Machine(phase="free"), result.preferences, result.phases)
    assert result.fidelity == pytest.approx([reference.compute_fidelity(row, [0.2, 0.9]) for row in outputs], abs=1e-12)
    assert (result.fidelity >= 0.995).all()


def test_history_ends_with_the_first_generation_that_meets_the_tolerance():
    result = learn("00", shots=None, trials=30, history=True, backend=create_backend("native", batch_rows=70))
    for trial, last_generation in enumerate(result.generations):
        fitness = result.fitness_history[trial]
        assert fitness[:last_generation].max(initial=0) < 0.99 <= fitness[last_generation].max()
        assert (np.diff(fitness[: last_generation + 1], axis=0) >= 0).all()
        assert np.isnan(fitness[last_generation + 1 :]).all()
        np.testing.assert_array_equal(
            result.history[trial, last_generation, fitness[last_generation].argmax()], result.preferences[trial]
        )


def test_failed_trials_are_counted_and_printed():
    result = learn("00", shots=None, trials=100, max_generations=5)
    failed = ~result.converged
    assert 0 < failed.sum() == result.tally.failures < 100
    assert (result.generations[failed] == 5).all()
    assert (result.fidelity[failed] < 0.99).all()
    assert f"{failed.sum()} failed" in str(result)


def test_result_records_its_settings_seed_and_versions():
    record = json.loads(json.dumps(learn("01", bounds="keep", trials=3, seed=9).to_dict(), allow_nan=False))
    assert {"target": "01", "bounds": "keep", "seed": 9, "weight": 0.8}.items() <= record["settings"].items()
    assert record["versions"]["numpy"] == np.__version__


def test_peak_memory_extrapolates_to_under_a_gigabyte_for_a_million_trials():
    learn("00", shots=None)  # so that loading the kernels is not measured
    tracemalloc.start()
    try:
        learn("00", shots=None, trials=100_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # The rest of the gigabyte is for the interpreter and its libraries.
    assert 10 * peak < 600e6


def test_unreachable_target_raises_with_the_maximum_fidelity():
    with pytest.raises(UnreachableError, match="out of reach") as error_info:
        learn("0.5,0", Machine.classical())
    # The best second gate does nothing, so both inputs give the same output.
    assert error_info.value.best == pytest.approx(
        max(reference.compute_fidelity([p, p], [0.5, 0]) for p in np.linspace(0, 1, 9999))
    )
    assert learn("0.5,0", Machine(phase=0), shots=None).converged.all()


def test_readout_error_makes_the_tolerance_unreachable():
    with pytest.raises(UnreachableError, match="noise") as error_info:
        learn("00", noise=Noise(readout_0=0.03))
    assert error_info.value.best == pytest.approx(math.sqrt(0.97))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("agents", 2),
        ("agents", 3.5),
        ("shots", 0),
        ("shots", "many"),
        ("shots", True),
        ("weight", math.nan),
        ("weight", math.inf),
        pytest.param("weight", 10**400, id="weight-huge"),
        ("crossover", 1.1),
        ("tolerance", 0),
        ("tolerance", 1),
        ("max_generations", -1),
        ("trials", 0),
        ("seed", -1),
        ("seed", 2**63),
        ("workers", 0),
        ("bounds", "wrap"),
        ("coordinates", "polar"),
        ("backend", "abacus"),
        ("machine", "analogue"),
        ("form", "measured"),
        ("noise", 0.1),
    ],
)
def test_invalid_option_is_rejected_by_name_before_any_request(name, value):
    backend = NativeBackend()
    backend.run = lambda requests: pytest.fail("a request was evaluated")
    with pytest.raises(InputError, match=name):
        learn("00", **{"backend": backend, name: value})


def test_learn_has_a_keyword_for_every_setting():
    parameters = inspect.signature(qusfc.learn).parameters
    assert {field.name for field in fields(qusfc.Settings)} <= parameters.keys()
    with pytest.raises(TypeError, match="wieght"):
        learn("00", wieght=0.5)


def test_result_docstring_describes_every_field():
    documented = re.findall(r"^ {4}(\w[\w, ]*):", inspect.getdoc(qusfc.Result), re.MULTILINE)
    assert set(", ".join(documented).split(", ")) == {field.name for field in fields(qusfc.Result)}
