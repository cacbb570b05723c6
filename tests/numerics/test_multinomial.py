import numpy as np

from qusfc.numerics.multinomial import sample_multinomial
from qusfc.numerics.streams import create_keys


def test_counts_have_multinomial_mean_and_covariance():
    probabilities = np.array([0, 0.5, 0.01, 0, 0.29, 0.2])
    row_count = 20_000
    counts = sample_multinomial(100, np.tile(probabilities[:, None], row_count), create_keys(1, 0, row_count))
    assert (counts.sum(axis=0) == 100).all()
    assert not counts[probabilities == 0].any()
    np.testing.assert_allclose(counts.mean(axis=1), 100 * probabilities, atol=5 * 5 / row_count**0.5)
    covariance = 100 * (np.diag(probabilities) - np.outer(probabilities, probabilities))
    np.testing.assert_allclose(np.cov(counts), covariance, atol=5 * 25 * (2 / row_count) ** 0.5)
