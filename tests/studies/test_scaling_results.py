import numpy as np
import pytest

import qusfc
from qusfc.studies.scaling_results import ScalingSample, ScalingSeries


def build_sample(costs, converged=None):
    costs = np.asarray(costs)
    converged = np.ones(costs.shape, bool) if converged is None else np.asarray(converged)
    return ScalingSample(converged, costs, costs)


def build_series(quantum, classical=None):
    return ScalingSeries("joint", "random", "ti", qusfc.Settings(), {}, quantum, classical or quantum)


def test_cost_includes_failed_trials_and_fit_excludes_majority_failures():
    mostly_failed = build_sample([[2, 100], [100, 100]], [[True, False], [False, False]])
    assert mostly_failed.compute_cost("generations").value == pytest.approx(302)
    assert np.isnan(mostly_failed.compute_median("generations"))
    half_failed = build_sample([[2, 100], [4, 100]], [[True, False], [True, False]])
    series = build_series({2: build_sample([[1, 2], [3, 4]]), 3: half_failed, 4: mostly_failed})
    assert series.fit("generations").bits == (2, 3)


@pytest.mark.parametrize(
    ("law", "compute_cost"), [("exponent", lambda bits: (2**bits) ** 1.5), ("power", lambda bits: bits**1.5)]
)
def test_fit_recovers_growth_law(law, compute_cost):
    samples = {bits: build_sample(compute_cost(bits) * np.array([[0.9], [1.1]])) for bits in range(2, 7)}
    fit = build_series(samples).fit("generations")
    assert (fit.best, getattr(fit, law).value) == (law, pytest.approx(1.5))


def test_intervals_have_nominal_coverage_over_targets():
    rng = np.random.default_rng(0)
    coverage = []
    for _ in range(200):
        # A target's 20 trials are almost identical, so an interval over trials would be far too narrow.
        samples = {
            bits: build_sample(2**bits * rng.gamma(9, 1 / 9, (8, 1)) * rng.normal(1, 0.01, (8, 20)))
            for bits in (2, 3, 4)
        }
        cost = samples[2].compute_cost("generations")
        exponent = build_series(samples).fit("generations").exponent
        coverage.append([cost.low < 4 < cost.high, exponent.low < 1 < exponent.high])
    assert np.mean(coverage, axis=0) == pytest.approx([0.95, 0.95], abs=0.045)


def test_verdict_uses_ratios_paired_by_target():
    target_costs = np.array([[10.0], [100], [1000], [30]])
    noise = np.array([[1.01], [0.99], [1], [1.01]])
    cost_factors = {2: 0.5, 3: 0.9, 4: 1, 5: 2}
    quantum = {bits: build_sample(target_costs * noise * factor) for bits, factor in cost_factors.items()}
    quantum[6] = build_sample(target_costs, np.zeros(target_costs.shape, bool))
    classical = dict.fromkeys(quantum, build_sample(target_costs))
    assert build_series(quantum, classical).verdict("generations") == (
        "Ahead at N = 2 to 3; no clear difference at N = 4; behind at N = 5; never converged at N = 6. "
        "The ratio falls with N."
    )
    swapped_verdict = build_series(classical, quantum).verdict("generations")
    assert swapped_verdict.endswith("converging at N = 6. The ratio grows with N.")
