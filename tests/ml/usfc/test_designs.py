import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qusfc.ml.gates import pack_words
from qusfc.ml.usfc import designs
from qusfc.ml.usfc.designs import PackedDesign, compute_gate_frequencies, sum_active_weights


def generate_columns(row_count, rng):
    """Return sparse, dense, nested, negated, repeated and constant columns, which cover each base of a sum."""
    independent = rng.random((row_count, 6)) < [0.05, 0.95, 0.5, 0.3, 0, 1]
    nested = rng.random((row_count, 1)) > np.linspace(0.1, 0.9, 7)
    return np.hstack([independent, nested, independent[:, [2, 2]], ~independent[:, [2]], nested[:, ::-2]])


def create_packed_design(matrix):
    return PackedDesign(pack_words(matrix.T), len(matrix))


@pytest.mark.parametrize("row_count", [1, 64, 333])
@pytest.mark.parametrize("weight_scale", [0, 1e-12, 1e7])
def test_packed_products_match_matrix_products(monkeypatch, row_count, weight_scale):
    monkeypatch.setattr(designs, "_CHUNK_ROWS", 128)
    rng = np.random.default_rng(0)
    matrix = generate_columns(row_count, rng)
    other_matrix = rng.random((row_count, 11)) < 0.5
    weights = weight_scale * rng.normal(size=row_count)
    vector = rng.normal(size=matrix.shape[1])
    design = create_packed_design(matrix)
    tolerance = 1e-12 * weight_scale
    assert_allclose(design.multiply_vector(vector), matrix @ vector, atol=1e-12)
    assert_allclose(design.sum_columns(weights), weights @ matrix, atol=tolerance)
    assert_allclose(design.compute_gram_matrix(abs(weights)), (matrix.T * abs(weights)) @ matrix, atol=tolerance)
    products = design.compute_cross_products(create_packed_design(other_matrix), weights)
    assert_allclose(products, (matrix.T * weights) @ other_matrix, atol=tolerance)


def test_equal_columns_have_identical_products():
    rng = np.random.default_rng(0)
    design = create_packed_design(generate_columns(333, rng))
    products = design.compute_cross_products(design, rng.lognormal(sigma=5, size=333))
    assert_array_equal(products[[2, 13]], products[[14, 14]])


@pytest.mark.parametrize("row_count", [50, designs.MIN_PACKED_ROWS + 1])
def test_gate_sums_and_frequencies_match_boolean_expressions(monkeypatch, row_count):
    monkeypatch.setattr(designs, "_CHUNK_ROWS", 704)
    rng = np.random.default_rng(0)
    bits = rng.random((2 * row_count, 2)) < 0.5
    row_weights = rng.random(len(bits))
    gates = [[(), (0, 3)], [(), (0, 3)], [(1,)]]
    is_conjunction = bits[:, 0] & ~bits[:, 1]
    sums = sum_active_weights(bits, gates, [np.array([1, 2]), np.array([3, 4]), np.array([5])])
    assert_allclose(sums.T, [1 + 2 * is_conjunction, 3 + 4 * is_conjunction, 5 * ~bits[:, 0]])
    frequencies = compute_gate_frequencies(bits, gates, row_weights)
    assert_allclose(frequencies[1], [1, np.average(is_conjunction, weights=row_weights)])
    assert_allclose(frequencies[2], [np.average(~bits[:, 0], weights=row_weights)])
