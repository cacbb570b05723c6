"""The maximum mean success of a branching program on one classical bit, at any length.

The last reset that acts decides half of the inputs up to an affine function. So with A the maximum correlation of an
affine function with the target on a subcube, the maximum correlation of a program is

    R(f) = max(A(f), max over bits i and values a of A(f | x_i = a) + R(f | x_i ≠ a)).

A correlation is Σ_x (−1)^output(x) · sign(x), where sign(x) is Pr(0|x) − Pr(1|x), or 0 if x has no label.
"""

import math
from fractions import Fraction
from itertools import pairwise
from typing import Self

import numpy as np

from qusfc.errors import InputError
from qusfc.learning.branching.classical_program import AffineFunction, ClassicalProgram, DecisionRule
from qusfc.numerics.jit import jit_cached
from qusfc.targets.symmetric import (
    MAX_SYMMETRIC_BITS,
    BranchingTargetLike,
    SymmetricTarget,
    find_symmetric_form,
    resolve_branching_target,
)
from qusfc.targets.target import Target

MAX_TABLE_BITS = 12

# A subcube's index has one ternary digit for each input bit: its fixed value, or this.
_FREE = 2
_MAX_BATCH_COEFFICIENTS = 1 << 16


class ClassicalLimit(float):
    """The classical limit as a float. `program` is a `ClassicalProgram` that attains it."""

    program: ClassicalProgram

    def __new__(cls, value: float, program: ClassicalProgram) -> Self:
        limit = super().__new__(cls, value)
        limit.program = program
        return limit

    def __reduce__(self) -> tuple[type[Self], tuple[float, ClassicalProgram]]:
        return type(self), (float(self), self.program)


def compute_classical_limit(target: BranchingTargetLike, bits: int | None = None) -> ClassicalLimit:
    """Return the maximum mean success, over uniform inputs, of one classical bit whose gates have one control each.

    A gate flips, sets or resets the bit, if one input bit has a given value. The program may have any length, and
    randomness does not raise the limit. For a partial target, the mean is over the labelled inputs. For a
    probabilistic target, success is agreement with a label that is sampled from the target.

    Args:
        target: Any target of up to 12 bits that `learn` takes, or a symmetric one of up to 63 bits.
        bits: N, if `target` does not determine it.

    Returns:
        A float, whose `program` attribute is a classical program that attains it.

    Example:
        >>> limit = compute_classical_limit("majority", bits=3)
        >>> limit, limit.program.predict(range(8))
        (0.875, array([0, 0, 0, 0, 0, 1, 1, 1]))
    """
    resolved = resolve_branching_target(target, bits)
    if isinstance(resolved, SymmetricTarget):
        return _compute_symmetric_limit(resolved)
    if resolved.bits <= MAX_TABLE_BITS:
        return _compute_table_limit(resolved)
    symmetric = find_symmetric_form(resolved)
    if symmetric is None or symmetric.to_table() != resolved:
        raise InputError(
            f"target has {resolved.bits} bits and is not symmetric: the classical limit takes a table of up to "
            f"{MAX_TABLE_BITS} bits, or a function of the Hamming weight of up to {MAX_SYMMETRIC_BITS} bits"
        )
    return _compute_symmetric_limit(symmetric)


def _compute_table_limit(target: Target) -> ClassicalLimit:
    signs = np.nan_to_num(1 - 2 * target.probabilities)
    affine_correlations = _compute_affine_correlations(signs[None])[0]
    correlation, choices = _optimise_subcubes(affine_correlations, target.bits)

    rules = []
    subcube = choices.size - 1
    inputs = np.arange(signs.size)
    while choices[subcube] >= 0:
        control, value = divmod(int(choices[subcube]), 2)
        is_decided = (inputs >> control) & 1 == value
        rules.append(DecisionRule(control, value, _find_best_affine(signs, inputs[is_decided])))
        inputs = inputs[~is_decided]
        subcube -= (_FREE - (1 - value)) * 3**control
    program = ClassicalProgram.from_decision_list(target.bits, rules, _find_best_affine(signs, inputs))
    labelled_count = target.inputs.size
    return ClassicalLimit((labelled_count + correlation) / (2 * labelled_count), program)


def _compute_affine_correlations(signs: np.ndarray) -> np.ndarray:
    """Return A on every subcube, [tables, 3^N], for `signs` of the shape [tables, 2^N].

    Each bit is fixed to 0, fixed to 1, or free with one of two Walsh-Hadamard characters, so this takes 4^N steps.
    """
    table_count, input_count = signs.shape
    if input_count == 1:
        return np.abs(signs)
    low, high = np.hsplit(signs, 2)
    branches = [low, high, low + high, low - high]
    if table_count * input_count**2 > _MAX_BATCH_COEFFICIENTS:
        results = [_compute_affine_correlations(branch) for branch in branches]
    else:
        results = np.vsplit(_compute_affine_correlations(np.vstack(branches)), 4)
    return np.hstack([results[0], results[1], np.maximum(results[2], results[3])])


@jit_cached
def _optimise_subcubes(affine_correlations: np.ndarray, bits: int) -> tuple[float, np.ndarray]:
    """Return R of the whole cube, and each subcube's best first rule: 2 · bit index + value, or -1 for none."""
    correlations = affine_correlations.copy()
    choices = np.full(correlations.size, -1, np.int8)
    for subcube in range(correlations.size):
        digits = subcube
        stride = 1
        for bit_index in range(bits):
            if digits % 3 == _FREE:
                for value in range(2):
                    decided = subcube - (_FREE - value) * stride
                    remaining = subcube - (_FREE - (1 - value)) * stride
                    correlation = affine_correlations[decided] + correlations[remaining]
                    if correlation > correlations[subcube]:
                        correlations[subcube] = correlation
                        choices[subcube] = 2 * bit_index + value
            digits //= 3
            stride *= 3
    return correlations[-1], choices


def _find_best_affine(signs: np.ndarray, inputs: np.ndarray) -> AffineFunction:
    """Return the affine function with the maximum correlation on `inputs`, by a Walsh-Hadamard transform."""
    spectrum = np.zeros_like(signs)
    spectrum[inputs] = signs[inputs]
    for _ in range(signs.size.bit_length() - 1):
        even = spectrum[::2]
        odd = spectrum[1::2]
        spectrum = np.concatenate([even + odd, even - odd])
    mask = int(np.abs(spectrum).argmax())
    return AffineFunction(mask, int(spectrum[mask] < 0))


def _compute_symmetric_limit(target: SymmetricTarget) -> ClassicalLimit:
    """Run the recursion in exact arithmetic. A subcube is its count of free bits and its count of bits fixed to 1.

    The free bits are the lowest ones. Each list holds one entry for each count of bits fixed to 1.
    """
    is_labelled = ~np.isnan(target.probabilities)
    signs = [1 - 2 * Fraction(probability) for probability in np.where(is_labelled, target.probabilities, 0.5)]
    # A Walsh coefficient depends only on the number of bits in its mask, which indexes a spectrum.
    spectra = [[sign] for sign in signs]
    affine_fits = [_find_best_symmetric_affine(spectrum) for spectrum in spectra]
    solutions = [(correlation, list[DecisionRule](), function) for correlation, function in affine_fits]
    for control in range(target.bits):
        previous_fits = affine_fits
        previous_solutions = solutions
        spectra = [_join_spectra(low, high) for low, high in pairwise(spectra)]
        affine_fits = [_find_best_symmetric_affine(spectrum) for spectrum in spectra]
        solutions = []
        for one_count, (correlation, function) in enumerate(affine_fits):
            candidates = [(correlation, list[DecisionRule](), function)]
            for value in (0, 1):
                decided_correlation, decided_function = previous_fits[one_count + value]
                remaining_correlation, rules, default = previous_solutions[one_count + 1 - value]
                rule = DecisionRule(control, value, decided_function)
                candidates.append((decided_correlation + remaining_correlation, [rule, *rules], default))
            solutions.append(max(candidates, key=lambda candidate: candidate[0]))

    correlation, rules, default = solutions[0]
    labelled_count = sum(math.comb(target.bits, hamming_weight) for hamming_weight in np.flatnonzero(is_labelled))
    program = ClassicalProgram.from_decision_list(target.bits, rules, default)
    return ClassicalLimit(float((1 + correlation / labelled_count) / 2), program)


def _join_spectra(low: list[Fraction], high: list[Fraction]) -> list[Fraction]:
    """Return the spectrum of a subcube from those of its halves, in which one more bit is fixed to 0 and to 1."""
    return [*(left + right for left, right in zip(low, high, strict=True)), low[-1] - high[-1]]


def _find_best_symmetric_affine(spectrum: list[Fraction]) -> tuple[Fraction, AffineFunction]:
    """Return A and the affine function that attains it."""
    magnitudes = list(map(abs, spectrum))
    correlation = max(magnitudes)
    mask_size = magnitudes.index(correlation)
    return correlation, AffineFunction((1 << mask_size) - 1, int(spectrum[mask_size] < 0))
