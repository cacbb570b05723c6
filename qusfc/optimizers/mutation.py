"""Mutation and crossover for differential evolution. Each trial draws from its own random stream."""

from typing import NamedTuple

import numpy as np

from qusfc.numerics.allocation import TILE_SIZE, allocate_aligned, allocate_on_stack
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.numerics.streams import hash_counter, sample_uniform
from qusfc.numerics.vectors import displace_pair

# The rules for a mutant's coordinate outside [0, 1].
BOUNDS = ("reflect", "redraw", "keep", "clip")
_REFLECT = BOUNDS.index("reflect")
_KEEP = BOUNDS.index("keep")
_CLIP = BOUNDS.index("clip")
_HALF_BITS = np.uint64(32)
# The populations of this many trials fit in the first-level cache.
_TILE_TRIALS = TILE_SIZE // 2


class MutationConfig(NamedTuple):
    """How candidates are generated. It holds only numbers, so that kernels can take it.

    Attributes:
        differential_weight: W, the factor on the difference of two donors.
        crossover_rate: Cr, the probability that a coordinate comes from the mutant.
        bounds_index: The index of a rule in `BOUNDS`. The default is reflection.
        is_random: Whether every generation is sampled uniformly, which gives random search.
    """

    differential_weight: float
    crossover_rate: float
    bounds_index: int = _REFLECT
    is_random: bool = False


@jit_cached
def generate_candidates(
    population: np.ndarray, trial_keys: np.ndarray, generations: np.ndarray, config: MutationConfig
) -> np.ndarray:
    """Return the candidates of Eqs. B1 and B2 for the first `generations.size` slots: [dimensions, agents, trials].

    Trials at generation 0 must come last. They get uniform points.

    Each stage has its own loop over the trials, so that all but the gather vectorise. Coordinates are processed in
    pairs: one load fetches both from a donor, and each half of one random number decides the crossover of one.
    Indices are unsigned, which avoids the check for negative ones.
    """
    dimension_count, agent_count, _ = population.shape
    differential_weight, crossover_rate, bounds_index, is_random = config
    candidates = allocate_aligned((dimension_count, agent_count, generations.size))
    keys = allocate_aligned((generations.size,), np.uint64)
    for i in range(keys.size):
        keys[i] = hash_counter(trial_keys[i], generations[i])
    mutated_count = 0 if is_random else count_initialised_trials(generations)
    for d in range(dimension_count):
        for agent in range(agent_count):
            for i in range(np.uint64(mutated_count), np.uint64(keys.size)):
                candidates[d, agent, i] = sample_uniform(keys[i], d * agent_count + agent)

    tile_size = min(_TILE_TRIALS, mutated_count)
    crossover_threshold = np.int64(crossover_rate * 2**32)
    pairs = allocate_aligned(((dimension_count + 1) // 2, agent_count, 2 * tile_size))
    agent_stride = np.uint32(2 * tile_size)
    random_bits = allocate_on_stack(np.uint64)
    even_mutants = allocate_on_stack(np.float64)
    odd_mutants = allocate_on_stack(np.float64)
    # The three donors of the mutant a + W (b − c): first as digits, then as offsets into `pairs`.
    donor_a = allocate_on_stack(np.uint32)
    donor_b = allocate_on_stack(np.uint32)
    donor_c = allocate_on_stack(np.uint32)
    for tile_start in range(0, mutated_count, _TILE_TRIALS):
        start = np.uint64(tile_start)
        size = np.uint64(min(_TILE_TRIALS, mutated_count - tile_start))
        _interleave_coordinates(population, start, size, pairs)
        for agent in range(agent_count):
            counter = agent * (1 + 2 * dimension_count)
            for i in range(size):
                random_bits[i] = hash_counter(keys[start + i], counter)
            for i in range(size):
                donor_a[i], donor_b[i], donor_c[i] = _extract_digits(random_bits[i], agent_count)
            for i in range(size):
                a, b, c = _decode_distinct_agents(donor_a[i], donor_b[i], donor_c[i])
                donor_a[i] = a * agent_stride
                donor_b[i] = b * agent_stride
                donor_c[i] = c * agent_stride
            for d in range(dimension_count):
                mutants = odd_mutants if d & 1 else even_mutants
                shift = _HALF_BITS if d & 1 else np.uint64(0)
                if not d & 1:
                    for i in range(size):
                        offset = np.uint64(d * agent_count * tile_size) + i + i
                        even_mutants[i], odd_mutants[i] = displace_pair(
                            pairs, offset + donor_a[i], differential_weight, offset + donor_b[i], offset + donor_c[i]
                        )
                    for i in range(size):
                        random_bits[i] = hash_counter(keys[start + i], counter + 1 + 2 * d)
                if bounds_index != _REFLECT:
                    for i in range(size):
                        redrawn = sample_uniform(keys[start + i], counter + 2 + 2 * d)
                        mutants[i] = _apply_bounds(mutants[i], population[d, agent, start + i], redrawn, bounds_index)
                for i in range(size):
                    # Reflection is the identity on [0, 1], so it does not alter the result of another rule.
                    mutant = abs(mutants[i] - 2 * np.rint(0.5 * mutants[i]))
                    parent = population[d, agent, start + i]
                    is_crossed = np.int64(_get_low_bits(random_bits[i] >> shift)) < crossover_threshold
                    candidates[d, agent, start + i] = mutant if is_crossed else parent
    return candidates


@jit_inlined
def count_initialised_trials(generations: np.ndarray) -> int:
    """Return how many trials are past generation 0, given that the others come last."""
    count = generations.size
    while count and not generations[count - 1]:
        count -= 1
    return count


@jit_inlined
def _interleave_coordinates(population: np.ndarray, start: np.uint64, size: np.uint64, pairs: np.ndarray) -> None:
    """Copy `size` trials from `start` to `pairs`, [pairs, agents, 2 × trials]. An odd last coordinate is repeated."""
    dimension_count, agent_count, _ = population.shape
    for pair in range(len(pairs)):
        even_dimension = 2 * pair
        odd_dimension = min(2 * pair + 1, dimension_count - 1)
        for agent in range(agent_count):
            for i in range(size):
                even_value = population[even_dimension, agent, start + i]
                odd_value = population[odd_dimension, agent, start + i]
                pairs[pair, agent, i + i] = even_value
                pairs[pair, agent, i + i + np.uint64(1)] = odd_value


@jit_inlined
def _extract_digits(bits: np.uint64, agent_count: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Return digits in the bases M and M − 1 from the low half of `bits`, and one in M − 2 from the high half."""
    scaled = _get_low_bits(bits) * _get_low_bits(agent_count)
    first = scaled >> _HALF_BITS
    second = _get_low_bits(scaled) * _get_low_bits(agent_count - 1) >> _HALF_BITS
    third = (bits >> _HALF_BITS) * _get_low_bits(agent_count - 2) >> _HALF_BITS
    return first, second, third


@jit_inlined
def _decode_distinct_agents(a: np.uint32, b: np.uint32, c: np.uint32) -> tuple[np.uint32, np.uint32, np.uint32]:
    """Map three digits to distinct agent indices: each digit skips the indices already chosen."""
    b = np.uint32(b + np.uint32(b >= a))
    c = np.uint32(c + np.uint32(c >= min(a, b)))
    return a, b, np.uint32(c + np.uint32(c >= max(a, b)))


@jit_inlined
def _get_low_bits(value: int | np.uint64) -> np.uint64:
    """Return the low 32 bits, zero-extended. Products of these use the processor's fast vector multiply."""
    return np.uint64(np.uint32(value))


@jit_inlined
def _apply_bounds(mutant: float, parent: float, redrawn: float, bounds_index: int) -> float:
    """Return a coordinate in [0, 1] under the clip, keep or redraw rule."""
    clipped = min(max(mutant, 0.0), 1.0)
    if (bounds_index == _CLIP) | (clipped == mutant):
        return clipped
    return parent if bounds_index == _KEEP else redrawn
