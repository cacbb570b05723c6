"""Counter-based random numbers.

A stream is a 64-bit key, and its n-th value is a hash of the key and n (the output function of SplitMix64). Any value
can itself be a key. There is no generator state, so a trial's random numbers cannot depend on other trials, on the
batch size or on the thread that runs it.
"""

import secrets

import numpy as np

from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.jit import jit_cached, jit_inlined
from qusfc.validation import check_integer


@jit_inlined
def hash_counter(key: np.uint64, index: int) -> np.uint64:
    """Return value `index` of the stream `key`."""
    z = key + (np.uint64(index) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@jit_inlined
def sample_uniform(key: np.uint64, index: int) -> float:
    """Return value `index` of the stream `key`, as a float in [0, 1)."""
    return np.int64(hash_counter(key, index) >> np.uint64(11)) * 2.0**-53


@jit_cached
def split_keys(keys: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return the child keys with indices in [start, stop) of each of `keys`: [stop − start, keys]."""
    child_keys = allocate_aligned((stop - start, keys.size), np.uint64)
    for index in range(start, stop):
        row = child_keys[index - start]
        for stream in range(keys.size):
            row[stream] = hash_counter(keys[stream], index)
    return child_keys


def fold_in(keys: np.ndarray, index: int) -> np.ndarray:
    """Return child key `index` of each of `keys`: [keys]."""
    return split_keys(keys, index, index + 1)[0]


def create_keys(seed: int, start: int, stop: int) -> np.ndarray:
    """Return the keys of the trials or rows with indices in [start, stop) under a user's `seed`."""
    root_key = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return split_keys(root_key, start, stop).ravel()


def choose_seed(seed: int | np.random.RandomState | np.random.Generator | None) -> int:
    """Return a recordable integer seed: `seed` validated, drawn from it if it is a generator, or random for None."""
    if isinstance(seed, np.random.RandomState | np.random.Generator):
        return int.from_bytes(seed.bytes(4))
    if seed is None:
        return secrets.randbits(32)
    return check_integer("seed", seed, 0, 2**63 - 1)
