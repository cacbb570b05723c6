"""Design matrices, [rows, columns], with the products that logistic regression and the gate search need."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Protocol, Self

import numpy as np

from qusfc.ml.gates import LiteralTable, pad_gates
from qusfc.ml.usfc.bit_products import multiply_vector, sum_cross_products, transpose_bits

# With fewer rows, clearing the histograms of a `PackedDesign` costs more than BLAS's matrix product.
MIN_PACKED_ROWS = 700
# A multiple of 64. The codes of this many rows stay in the L2 cache.
_CHUNK_ROWS = 8_192


class Design(Protocol):
    """A matrix X of [rows, columns]. Below, W is the diagonal matrix of `row_weights`, [rows]."""

    def multiply_vector(self, vector: np.ndarray) -> np.ndarray:
        """Return X @ `vector`, [rows]."""

    def sum_columns(self, row_weights: np.ndarray) -> np.ndarray:
        """Return `row_weights` @ X, [columns]."""

    def compute_gram_matrix(self, row_weights: np.ndarray) -> np.ndarray:
        """Return Xᵀ W X, [columns, columns], for non-negative `row_weights`."""

    def compute_cross_products(self, other: Self, row_weights: np.ndarray) -> np.ndarray:
        """Return Xᵀ W Y for the matrix Y of `other`, [columns, columns of `other`]."""


class DenseDesign:
    """A `Design` of floats, whose products are BLAS calls."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix = matrix

    def multiply_vector(self, vector: np.ndarray) -> np.ndarray:
        return self._matrix @ vector

    def sum_columns(self, row_weights: np.ndarray) -> np.ndarray:
        return row_weights @ self._matrix

    def compute_gram_matrix(self, row_weights: np.ndarray) -> np.ndarray:
        scaled_matrix = self._matrix * np.sqrt(row_weights)[:, None]
        return scaled_matrix.T @ scaled_matrix

    def compute_cross_products(self, other: Self, row_weights: np.ndarray) -> np.ndarray:
        return (self._matrix.T * row_weights) @ other._matrix


class PackedDesign:
    """A `Design` of bits. `words`, [columns, words], packs the `row_count` rows of each column into 64-bit integers."""

    def __init__(self, words: np.ndarray, row_count: int) -> None:
        self._words = words
        self._row_count = row_count

    @cached_property
    def _codes(self) -> np.ndarray:
        return transpose_bits(self._words.view(np.uint8))

    def multiply_vector(self, vector: np.ndarray) -> np.ndarray:
        return multiply_vector(self._codes, vector)[: self._row_count]

    def sum_columns(self, row_weights: np.ndarray) -> np.ndarray:
        ones = PackedDesign(np.full((1, self._words.shape[1]), -1, dtype=np.int64), self._row_count)
        return ones.compute_cross_products(self, row_weights)[0]

    def compute_gram_matrix(self, row_weights: np.ndarray) -> np.ndarray:
        triangle = self._sum_cross_products(self, row_weights, is_lower=True)
        return np.where(np.tri(len(triangle), dtype=bool), triangle, triangle.T)

    def compute_cross_products(self, other: Self, row_weights: np.ndarray) -> np.ndarray:
        return self._sum_cross_products(other, row_weights, is_lower=False)

    def _sum_cross_products(self, other: Self, row_weights: np.ndarray, is_lower: bool) -> np.ndarray:
        def sum_chunk(start: int) -> np.ndarray:
            rows = slice(start, start + _CHUNK_ROWS)
            words = np.ascontiguousarray(self._words[:, rows.start // 64 : rows.stop // 64])
            return sum_cross_products(words, other._codes[rows], row_weights[rows], is_lower)

        products = sum_chunk(0)
        for start in range(_CHUNK_ROWS, self._row_count, _CHUNK_ROWS):
            products += sum_chunk(start)
        return products[:, : len(other._words)]


def create_gate_design(literals: LiteralTable, padded_gates: np.ndarray) -> Design:
    """Return the design whose columns are the activity of `padded_gates`. Its class depends only on the row count."""
    if literals.row_count < MIN_PACKED_ROWS:
        return DenseDesign(literals.evaluate_gates(padded_gates).astype(float))
    return PackedDesign(literals.evaluate_packed_gates(padded_gates), literals.row_count)


def group_circuits[Gates](gates: Sequence[Gates]) -> Iterator[tuple[Gates, list[int]]]:
    """Yield the gates and the indices of each run of circuits with equal `gates`, such as those of a polynomial."""
    for shared_gates, indices in groupby(range(len(gates)), key=gates.__getitem__):
        yield shared_gates, list(indices)


def sum_active_weights(
    bits: np.ndarray, gates: Sequence[Sequence[Sequence[int]]], weights: Sequence[np.ndarray]
) -> np.ndarray:
    """Return the sum of each circuit's `weights` over its `gates` that are active on each row, [rows, circuits]."""
    groups = [(pad_gates(shared_gates), indices) for shared_gates, indices in group_circuits(gates)]
    sums = np.empty((len(bits), len(gates)))
    for start in range(0, len(bits), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        literals = LiteralTable(bits[rows])
        for padded_gates, circuit_indices in groups:
            # Unlike BLAS, this rounds a row's sum in the same way whatever the other rows are.
            design = PackedDesign(literals.evaluate_packed_gates(padded_gates), literals.row_count)
            for index in circuit_indices:
                sums[rows, index] = design.multiply_vector(np.ascontiguousarray(weights[index], dtype=float))
    return sums


def compute_gate_frequencies(
    bits: np.ndarray, gates: Sequence[Sequence[Sequence[int]]], row_weights: np.ndarray
) -> list[np.ndarray]:
    """Return, for each circuit, the weighted fraction of the rows on which each of its `gates` is active."""
    literals = LiteralTable(bits)
    frequencies = []
    for shared_gates, circuit_indices in group_circuits(gates):
        totals = create_gate_design(literals, pad_gates(shared_gates)).sum_columns(row_weights)
        frequencies += [np.minimum(totals / row_weights.sum(), 1) for _ in circuit_indices]
    return frequencies
