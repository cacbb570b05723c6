import numpy as np
import reference

from qusfc.numerics.streams import create_keys, split_keys


def test_split_keys_matches_splitmix64():
    keys = np.array([0, 1, 2**64 - 1], dtype=np.uint64)
    assert split_keys(keys, 0, 1)[0, 0] == 0xE220A8397B1DCDAF  # SplitMix64's published first output
    assert split_keys(keys, 3, 6).tolist() == [
        [reference.compute_splitmix64(key, index) for key in keys] for index in range(3, 6)
    ]


def test_consecutive_seeds_give_distinct_keys():
    keys = np.concatenate([create_keys(seed, 0, 1000) for seed in range(100)])
    assert np.unique(keys).size == keys.size
