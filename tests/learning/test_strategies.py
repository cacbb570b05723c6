from itertools import product

import numpy as np
import pytest

import qusfc
from qusfc import InputError, Machine, Noise, UnreachableError


def create_truth_table(bits, seed=0):
    return np.random.default_rng([bits, seed]).integers(2, size=2**bits)


def learn(target, machine=None, **options):
    return qusfc.learn(target, machine, **{"backend": "native", "seed": 1} | options)


def compute_exact_fidelity(result):
    """Return the exact fidelity of the learned gates, independently of `Result.true_fidelity`."""
    probabilities = qusfc.probabilities(result.machine, result.preferences, result.phases)
    return qusfc.fidelity(probabilities, result.task.target)


@pytest.mark.parametrize("machine", ["quantum", "classical"])
@pytest.mark.parametrize(
    "targets",
    [
        list(product((0, 1), repeat=4)),
        *([create_truth_table(bits, seed) for seed in range(count)] for bits, count in ((4, 20), (8, 5), (12, 1))),
    ],
    ids=["2", "4", "8", "12"],
)
def test_default_settings_converge(machine, targets):
    for seed, target in enumerate(targets):
        result = learn(target, machine, seed=seed)
        assert result.converged.all()
        assert compute_exact_fidelity(result) == pytest.approx(result.true_fidelity)
        assert result.true_fidelity >= 0.99


@pytest.mark.parametrize("shots", [None, 100_000, "adaptive"])
@pytest.mark.parametrize(("machine", "phase"), [("quantum", None), ("quantum", "free"), ("classical", None)])
@pytest.mark.parametrize(("strategy", "bits"), [("joint", 2), ("blocks", 5), ("layered", 5)])
def test_tolerance_holds_for_the_assembled_circuit(strategy, bits, machine, phase, shots):
    result = learn(create_truth_table(bits), machine, phase=phase, strategy=strategy, shots=shots, trials=20)
    assert result.converged.sum() >= 18
    # A test on shots accepts under 1% of machines that are slightly below the threshold.
    assert (compute_exact_fidelity(result)[result.converged] < 0.99).sum() <= (2 if shots else 0)
    assert compute_exact_fidelity(result)[result.converged].min() > 0.98
    assert result.machine.wiring == ("chain" if strategy == "blocks" else "subsets")


@pytest.mark.parametrize("strategy", ["blocks", "layered"])
@pytest.mark.parametrize("shots", [None, 100_000])
def test_circuit_with_truncated_part_searches_does_not_converge(strategy, shots):
    result = learn(create_truth_table(5), strategy=strategy, shots=shots, max_generations=0, agents=3, trials=10)
    assert (compute_exact_fidelity(result) < 0.99).all()
    assert not result.converged.any()


@pytest.mark.parametrize("strategy", ["joint", "blocks", "layered"])
def test_trials_are_independent_of_trial_count(strategy):
    small_run, large_run = (learn(create_truth_table(3), strategy=strategy, trials=trials) for trials in (2, 7))
    for name in ("preferences", "phases", "generations", "evaluations", "shots", "steps", "fidelity"):
        assert np.array_equal(getattr(small_run, name), getattr(large_run, name)[:2])


@pytest.mark.parametrize("strategy", ["joint", "blocks", "layered"])
def test_partial_target_is_learned_on_its_specified_inputs(strategy):
    result = learn("1??0?1?1", strategy=strategy, trials=5)
    probabilities = qusfc.probabilities(result.machine, result.preferences, result.phases)
    assert result.converged.all()
    assert probabilities[:, [0, 3, 5, 7]] == pytest.approx(np.tile([1, 0, 1, 1], (5, 1)), abs=0.08)


def test_probabilistic_target_is_reachable_only_with_free_phases():
    target = np.random.default_rng(1).random(32)
    assert (compute_exact_fidelity(learn(target, trials=5)) >= 0.99).all()
    with pytest.raises(UnreachableError, match="at most") as error_info:
        learn(target, "classical")
    best = learn(
        target,
        "classical",
        strategy="joint",
        tolerance=1 - error_info.value.best + 1e-6,
        shots=None,
        max_generations=200,
    )
    assert best.true_fidelity <= error_info.value.best


def test_noise_bound_is_attained_by_the_optimal_gates():
    noise = Noise(depolarising=0.02, readout_0=0.01)
    with pytest.raises(UnreachableError) as error_info:
        learn("0" * 16, noise=noise)
    best = qusfc.fidelity(qusfc.probabilities(Machine(4), [[1] * 16], noise=noise), "0" * 16)
    assert error_info.value.best == pytest.approx(best[0])


@pytest.mark.parametrize(
    ("backend", "bits", "options"),
    [("aer", 3, {}), ("aer", 2, {"form": "dynamic"}), ("aer", 3, {"strategy": "blocks"}), ("fake_fez", 4, {})],
)
def test_aer_and_device_backends_learn_multi_bit_targets(backend, bits, options):
    result = learn(create_truth_table(bits), backend=backend, **options)
    assert result.converged.all()
    assert result.true_fidelity >= 0.99


def test_result_repr_shows_the_chosen_defaults():
    text = repr(learn(create_truth_table(8)))
    assert "layered: each gate to ε = 0.005, in at most 100 generations" in text
    assert "free phases" in text
    assert max(map(len, text.splitlines())) < 120


def test_chain_result_round_trips_through_a_store(tmp_path):
    result = learn(create_truth_table(3), strategy="blocks", store=tmp_path / "s.db")
    assert np.array_equal(compute_exact_fidelity(qusfc.load(tmp_path / "s.db")), compute_exact_fidelity(result))


def test_sweep_varies_strategy():
    study = qusfc.sweep("0110", vary={"strategy": ["joint", "blocks", "layered"]}, trials=10, seed=1)
    assert (study.converged >= 9).all()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["0.1,0.2,0.3,0.4"], {"strategy": "blocks"}, "0s and 1s"),
        (["0110", Machine(2, wiring="chain")], {"strategy": "layered"}, "no layers"),
        (["0110"], {"strategy": "blocks", "form": "dynamic"}, "no dynamic form"),
        (["0110"], {"strategy": "greedy"}, "unknown strategy"),
        (["0110"], {"history": True}, "joint"),
        (["0" * 2**13], {"strategy": "joint"}, "at most 12"),
        (["0" * 2**12], {"backend": "aer"}, "at most 10 bits"),
        (["0" * 2**12], {"trials": 10**6}, "at most 12,207 trials"),
    ],
)
def test_invalid_strategy_options_are_rejected(arguments, options, message):
    with pytest.raises(InputError, match=message):
        learn(*arguments, **options)
