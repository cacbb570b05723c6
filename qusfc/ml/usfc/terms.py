"""The terms of a quadratic polynomial in the features, as linear combinations of gates.

A feature's thresholds sum to a step function that approximates the feature. A polynomial in those step functions has
few coefficients, so it generalises like a smooth model, and it expands exactly into gates of one or two literals.
"""

import math
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from qusfc.ml.gates import Gate

_MAX_PAIR_GATES = 1_000
_MAX_PAIR_THRESHOLDS = 12
# The size of second-degree terms relative to linear ones. Their ridge penalty is divided by its square.
_SECOND_DEGREE_SCALE = 0.35

# A linear combination of gates, as the coefficient of each. The empty gate is the constant 1.
type Term = dict[Gate, float]


class _StepFunction(NamedTuple):
    """One feature's approximation, as `steps` @ the values of `literals`. Each literal is its bit's rarer value.

    Attributes:
        frequencies: The weighted fraction of the rows on which each bit is 1, [bits of the feature].
        values: The value of each literal, [rows, bits of the feature].
    """

    literals: np.ndarray
    frequencies: np.ndarray
    values: np.ndarray
    steps: np.ndarray


class TermBuilder:
    """Builds the terms of a polynomial in the features of `bits`, [rows, bits].

    Args:
        features, cuts: Each bit's feature index and threshold, [bits], as in `BitEncoder`.
    """

    def __init__(self, bits: np.ndarray, features: np.ndarray, cuts: np.ndarray, row_weights: np.ndarray) -> None:
        self._fractions = row_weights / row_weights.sum()
        self._functions = [
            self._create_step_function(bits, np.flatnonzero(features == feature), cuts)
            for feature in np.unique(features)
        ]

    def build_linear_terms(self) -> list[Term]:
        """Return a term for each feature."""
        return [_create_term(function.literals, function.steps) for function in self._functions]

    def build_square_terms(self) -> list[Term]:
        """Return the square of each centred feature that has several thresholds."""
        terms = []
        for function in self._functions:
            if function.steps.size > 1:
                # The function's level on each interval between thresholds, in ascending order.
                signs = np.where(function.literals & 1, -1, 1)
                levels = np.cumulative_sum(signs * function.steps, include_initial=True)
                levels -= levels @ -np.diff(np.r_[1, function.frequencies, 0])
                terms.append(_create_term(function.literals, _SECOND_DEGREE_SCALE * signs * np.diff(levels**2)))
        return terms

    def build_pair_terms(self, targets: np.ndarray) -> list[Term]:
        """Return the products of centred features, at the finest resolution that `_MAX_PAIR_GATES` allows.

        If one threshold each is too many, the features that best explain `targets`, [rows, circuits], are kept.
        """
        centred_targets = self._fractions[:, None] * (targets - self._fractions @ targets)
        relevances = [np.sum((function.values @ function.steps @ centred_targets) ** 2) for function in self._functions]
        max_features = (1 + math.isqrt(1 + 8 * _MAX_PAIR_GATES)) // 2
        kept_indices = np.sort(np.argsort(-np.round(relevances, 12), kind="stable")[:max_features])
        functions = [self._functions[index] for index in kept_indices]
        bit_counts = np.array([function.steps.size for function in functions])
        resolution = _MAX_PAIR_THRESHOLDS
        while _count_pairs(np.minimum(bit_counts, resolution)) > _MAX_PAIR_GATES:
            resolution -= 1
        factors = [self._build_coarse_term(function, resolution) for function in functions]
        return [_multiply_terms(first, second) for first, second in combinations(factors, 2)]

    def _create_step_function(self, bits: np.ndarray, bit_indices: np.ndarray, cuts: np.ndarray) -> _StepFunction:
        """Scale a numeric feature to unit variance. A lone bit has a step of 2, which does not magnify a rare one."""
        frequencies = (self._fractions @ bits[:, bit_indices]).round(12)
        is_negated = frequencies > 0.5
        values = bits[:, bit_indices] ^ is_negated
        steps = np.where(is_negated, -2.0, 2.0)
        if bit_indices.size > 1:
            steps *= np.gradient(cuts[bit_indices] / np.abs(cuts[bit_indices]).max())
            levels = values @ steps
            steps /= math.sqrt(self._fractions @ (levels - self._fractions @ levels) ** 2) or 1
        return _StepFunction(2 * bit_indices + is_negated, frequencies, values, steps)

    def _build_coarse_term(self, function: _StepFunction, resolution: int) -> Term:
        """Return the centred least-squares approximation of `function` by at most `resolution` of its thresholds."""
        indices = np.arange(function.steps.size)
        if indices.size > resolution:
            quantiles = (np.arange(resolution) + 0.75) / (resolution + 0.5)
            indices = np.unique(np.abs(function.frequencies[:, None] - quantiles).argmin(axis=0))
        means = self._fractions @ function.values
        centred_values = np.sqrt(self._fractions)[:, None] * (function.values - means)
        steps = np.linalg.lstsq(centred_values[:, indices], centred_values @ function.steps)[0]
        return _create_term(function.literals[indices], steps) | {(): -float(means[indices] @ steps)}


def expand_terms(terms: list[Term]) -> tuple[list[Gate], csr_array]:
    """Return the gates of `terms`, the unconditional one first, and their coefficients, [gates, terms]."""
    gates = sorted({()}.union(*terms))
    gate_indices = {gate: index for index, gate in enumerate(gates)}
    rows = [gate_indices[gate] for term in terms for gate in term]
    columns = np.arange(len(terms)).repeat([len(term) for term in terms])
    coefficients = [coefficient for term in terms for coefficient in term.values()]
    return gates, csr_array((coefficients, (rows, columns)), shape=(len(gates), len(terms)))


def _create_term(literals: np.ndarray, coefficients: np.ndarray) -> Term:
    return {(literal,): value for literal, value in zip(literals.tolist(), coefficients.tolist(), strict=True)}


def _multiply_terms(first: Term, second: Term) -> Term:
    """Return the product of two terms that have no bit in common, times `_SECOND_DEGREE_SCALE`."""
    return {left + right: _SECOND_DEGREE_SCALE * first[left] * second[right] for left, right in product(first, second)}


def _count_pairs(bit_counts: np.ndarray) -> int:
    """Return the number of pairs of bits from different features."""
    return int(bit_counts.sum() ** 2 - bit_counts @ bit_counts) // 2
