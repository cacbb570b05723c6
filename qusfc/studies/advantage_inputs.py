"""Selects the inputs on which a branching program is scored: all labelled inputs, or a uniform sample of them."""

import math
from typing import NamedTuple

import numpy as np

from qusfc.targets.symmetric import BranchingTarget, SymmetricTarget


class InputSample(NamedTuple):
    """Inputs with their labels.

    Attributes:
        inputs, labels: Each x, and the target's Pr(1|x): [inputs].
        is_exhaustive: Whether these are all the labelled inputs. If not, they are drawn with replacement.
    """

    inputs: np.ndarray
    labels: np.ndarray
    is_exhaustive: bool

    def compute_success(self, one_probabilities: np.ndarray) -> float:
        """Return the mean probability that an outcome equals the label, given Pr(1) of the outcome on each input."""
        successes = self.labels * one_probabilities + (1 - self.labels) * (1 - one_probabilities)
        return float(successes.mean().clip(0, 1))


def select_inputs(target: BranchingTarget, max_inputs: int, rng: np.random.Generator) -> InputSample:
    """Return every labelled input of `target`, or `max_inputs` independent uniform draws if there are more."""
    if isinstance(target, SymmetricTarget):
        if 1 << target.bits > max_inputs:
            return _sample_symmetric_inputs(target, max_inputs, rng)
        target = target.to_table()
    inputs = target.inputs
    is_exhaustive = inputs.size <= max_inputs
    if not is_exhaustive:
        inputs = rng.choice(inputs, max_inputs)
    return InputSample(inputs, target.probabilities[inputs], is_exhaustive)


def _sample_symmetric_inputs(target: SymmetricTarget, input_count: int, rng: np.random.Generator) -> InputSample:
    """Draw each input's Hamming weight among the labelled ones, and then which of its bits are set."""
    bits = target.bits
    multiplicities = np.array([float(math.comb(bits, hamming_weight)) for hamming_weight in range(bits + 1)])
    multiplicities[np.isnan(target.probabilities)] = 0
    hamming_weights = rng.choice(bits + 1, input_count, p=multiplicities / multiplicities.sum())
    is_set = rng.permuted(np.arange(bits) < hamming_weights[:, None], axis=1)
    inputs = is_set @ (1 << np.arange(bits))
    return InputSample(inputs, target.probabilities[hamming_weights], is_exhaustive=False)
