import numpy as np
import pytest
import reference
from scipy import stats

from qusfc.numerics.binomial import _estimate_margin, sample_binomial
from qusfc.numerics.streams import create_keys

SAMPLE_COUNT = 400_000


def sample_counts(shots, probability, row_count=SAMPLE_COUNT, output_count=1):
    probabilities = np.full((output_count, row_count), float(probability))
    return sample_binomial(shots, probabilities, create_keys(1, 0, row_count))


@pytest.mark.parametrize(
    ("shots", "probability"),
    [
        pytest.param(1, 0.3, id="one shot"),
        pytest.param(19, 0.5, id="inversion, full support"),
        pytest.param(100_000, 9.99e-5, id="inversion, maximum mean"),
        pytest.param(10**12, 1e-12, id="inversion, maximum shots"),
        pytest.param(1000, 0.998, id="inversion, complement"),
        pytest.param(20, 0.5, id="rejection, minimum shots"),
        pytest.param(100_000, 1.001e-4, id="rejection, minimum mean"),
        pytest.param(100, 0.3, id="rejection, Stirling's formula"),
        pytest.param(1000, 0.1, id="rejection, threshold of the normal bounds"),
        pytest.param(100_000, 0.37, id="rejection, normal bounds"),
        pytest.param(100_000, 0.99, id="rejection, complement"),
        pytest.param(10**12, 0.4, id="rejection, maximum shots"),
    ],
)
def test_counts_follow_binomial_distribution(shots, probability):
    counts = sample_counts(shots, probability).ravel()
    assert ((counts == np.rint(counts)) & (counts >= 0) & (counts <= shots)).all()
    # Bins have equal widths, so that the tails have their own, and each has an expected count of about 10 or more.
    standard_deviation = np.sqrt(shots * probability * (1 - probability))
    edges = np.unique(np.floor(shots * probability + np.linspace(-5, 5, 101) * standard_deviation))
    cumulative = stats.binom.cdf(edges, shots, probability)
    is_retained = np.minimum(cumulative, 1 - cumulative) * SAMPLE_COUNT > 30
    observed = np.bincount(np.searchsorted(edges[is_retained], counts), minlength=is_retained.sum() + 1)
    expected = SAMPLE_COUNT * np.diff([0, *cumulative[is_retained], 1])
    assert stats.chisquare(observed, expected).pvalue > reference.FALSE_POSITIVE_RATE


def test_margin_estimate_never_has_wrong_sign():
    rng = np.random.default_rng(1)
    decided_count = 0
    for _ in range(3000):
        shots = np.floor(10 ** rng.uniform(1.4, 7))
        probability = np.exp(rng.uniform(np.log(10 / shots), np.log(0.5)))
        mode = np.floor((shots + 1) * probability)
        k = np.clip(mode + np.rint(rng.normal() * rng.choice([2, 2 * np.sqrt(mode)])), 0, shots)
        mass, mode_mass = stats.binom.pmf([k, mode], shots, probability)
        log_excess = rng.choice([-1, 1]) * 10 ** rng.uniform(-9, 1)
        margin = _estimate_margin(shots, probability, k, mass / mode_mass * np.exp(log_excess))
        assert margin * log_excess <= 0
        decided_count += margin != 0
    assert decided_count > 500


@pytest.mark.parametrize("shots", [1, 100_000])
def test_probabilities_zero_and_one_give_deterministic_counts(shots):
    assert (sample_counts(shots, 0, 1000) == 0).all()
    assert (sample_counts(shots, 1, 1000) == shots).all()


@pytest.mark.parametrize("shots", [10, 100_000])
def test_outputs_and_rows_are_uncorrelated(shots):
    counts = sample_counts(shots, 0.3, 50_000, output_count=2)
    reference.assert_uncorrelated(counts[0], counts[1])
    reference.assert_uncorrelated(counts[0, 1:], counts[0, :-1])
    reference.assert_uncorrelated(counts[0, 1:], counts[1, :-1])


def test_count_depends_on_key_and_not_on_row_index():
    rng = np.random.default_rng(1)
    probabilities = rng.random((2, 1500))
    keys = create_keys(1, 0, 1500)
    rows = rng.permutation(1500)[:777]
    expected = sample_binomial(100, probabilities, keys)[:, rows]
    np.testing.assert_array_equal(sample_binomial(100, probabilities[:, rows].copy(), keys[rows]), expected)
