import copy
import math

import numpy as np
import pytest
from scipy import stats

import qusfc
from qusfc import InputError, Machine, Tally
from qusfc.learning.statistics import Interval

RUN_COUNT = 1000


def create_tally(generations, failures=0):
    return Tally(len(generations) + failures, tuple(np.bincount(generations).tolist()))


@pytest.fixture(scope="module")
def generations():
    """The generations of a quantum and a classical machine, as populations to sample from."""
    machines = [Machine(phase=0), Machine.classical()]
    results = [learn_exactly(machine, trials=20_000, seed=seed) for seed, machine in enumerate(machines)]
    return [result.generations[result.converged] for result in results]


def assert_coverage(intervals, true_value, confidence):
    coverage = np.mean([interval.low <= true_value <= interval.high for interval in intervals])
    assert coverage == pytest.approx(confidence, abs=4 * math.sqrt(confidence * (1 - confidence) / RUN_COUNT))


@pytest.mark.parametrize("confidence", [0.95, 0.99])
def test_mean_and_speedup_intervals_have_nominal_coverage(generations, confidence):
    rng = np.random.default_rng(1)
    runs = [[create_tally(rng.choice(population, 200)) for population in generations] for _ in range(RUN_COUNT)]
    quantum, classical = (population.mean() for population in generations)
    assert_coverage([run[0].mean_generations(confidence) for run in runs], quantum, confidence)
    speedups = [qusfc.speedup(run[0], over=run[1], confidence=confidence) for run in runs]
    assert_coverage(speedups, 1 - quantum / classical, confidence)


def test_small_sample_interval_matches_students_t():
    sample = [6, 9, 7, 12, 8]
    interval = create_tally(sample, failures=2).mean_generations()
    assert (interval.low, interval.high) == pytest.approx(stats.ttest_1samp(sample, 0).confidence_interval())


def test_gaussian_fit_recovers_parameters_with_failed_trials():
    sample = np.ceil(stats.norm.ppf(np.linspace(0, 1, 9002)[1:-1], 20, 4)).astype(int)
    assert tuple(create_tally(sample, failures=1000).gaussian()) == pytest.approx((20, 4, 0.9), rel=1e-3)


def test_tally_sum_equals_tally_of_pooled_trials():
    assert create_tally([1, 2], failures=1) + create_tally([2, 5, 0]) == create_tally([0, 1, 2, 2, 5], failures=1)


def test_speedup_repr_shows_excluded_failures():
    assert "3 and 0 failed" in repr(qusfc.speedup(create_tally([1, 2] * 50, failures=3), over=create_tally([3, 4])))


def test_speedup_is_an_interval_and_keeps_its_failures_when_copied():
    speedup = qusfc.speedup(create_tally([1, 2] * 50, failures=3), over=create_tally([3, 4]))
    assert isinstance(speedup, Interval)
    assert copy.deepcopy(speedup).failures == (3, 0)


def test_speedup_rejects_a_run_without_converged_trials():
    with pytest.raises(InputError, match="converged"):
        qusfc.speedup(Tally(trials=3), over=create_tally([3, 4]))


@pytest.mark.parametrize(
    ("message", "change"),
    [("targets", {"target": "01"}), ("tolerances", {"tolerance": 0.03}), ("shots", {"shots": "adaptive"})],
)
def test_speedup_rejects_results_with_different_conditions(message, change):
    options = dict(target="00", backend="native", trials=20, seed=1)
    result = qusfc.learn(**options)
    other = qusfc.learn(**options | change)
    with pytest.raises(qusfc.InputError, match=message):
        qusfc.speedup(result, over=other)
    assert qusfc.speedup(result.tally, over=other.tally).value == pytest.approx(
        1 - result.mean_generations / other.mean_generations
    )
    assert abs(qusfc.speedup(result, over=qusfc.learn(**options, shots=None)).value) < 0.2


def learn_exactly(machine, **options):
    return qusfc.learn(
        **dict(target="00", machine=machine, backend="native", shots=None, trials=5000, seed=1) | options
    )


@pytest.mark.parametrize("max_generations", [5, 20])
def test_speedup_rejects_a_run_truncated_by_max_generations(max_generations):
    classical = learn_exactly("classical", seed=2)
    assert qusfc.speedup(learn_exactly(Machine(phase="pi")), over=classical).value == pytest.approx(-0.32, abs=0.04)
    truncated = learn_exactly(Machine(phase="pi"), max_generations=max_generations)
    with pytest.raises(InputError, match="raise max_generations"):
        qusfc.speedup(truncated, over=classical)
    with pytest.raises(InputError, match="raise max_generations"):
        qusfc.speedup(classical.tally, over=truncated.tally)


def test_speedup_rejects_an_effect_that_a_few_failed_trials_create():
    truncated = learn_exactly("classical", max_generations=19, trials=50_000)
    assert 0 < truncated.tally.failures < 0.05 * 50_000
    with pytest.raises(InputError, match="decide this speed-up"):
        qusfc.speedup(truncated, over=learn_exactly("classical", seed=2, trials=50_000))


def test_speedup_rejects_a_mean_near_zero():
    with pytest.raises(InputError, match="generation 0"):
        qusfc.speedup(create_tally([1, 2, 1]), over=create_tally([0] * 99 + [1]))


def test_speedup_rejects_machines_with_unmatched_default_bounds():
    quantum = learn_exactly("quantum", target="0110", trials=5)
    classical = learn_exactly("classical", target="0110", trials=5)
    with pytest.raises(InputError, match="bounds rules"):
        qusfc.speedup(quantum, over=classical)


def test_speedup_interval_of_runs_with_one_seed_has_its_nominal_coverage():
    machines = Machine(phase=0, dephasing=0.9), Machine.classical()
    means = [learn_exactly(machine, trials=200_000, seed=RUN_COUNT).mean_generations for machine in machines]
    intervals = []
    for seed in range(300):
        dephased, classical = (learn_exactly(machine, trials=100, seed=seed) for machine in machines)
        intervals.append(qusfc.speedup(dephased, over=classical, confidence=0.5))
    coverage = np.mean([interval.low <= 1 - means[0] / means[1] <= interval.high for interval in intervals])
    assert coverage == pytest.approx(0.5, abs=3 * math.sqrt(0.25 / 300))
