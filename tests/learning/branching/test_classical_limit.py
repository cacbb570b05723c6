import copy
import math
from functools import cache
from itertools import product

import numpy as np
import pytest

from qusfc.errors import InputError
from qusfc.learning.branching.classical_limit import compute_classical_limit
from qusfc.targets.symmetric import SymmetricTarget
from qusfc.targets.target import Target


@cache
def enumerate_computable_tables(bits):
    """Return every table that some program computes, [tables, 2^N], by a search over all sequences of gates."""
    inputs = range(1 << bits)
    conditions = [sum(1 << x for x in inputs)]
    conditions += [sum(1 << x for x in inputs if x >> i & 1 == value) for i in range(bits) for value in (0, 1)]
    tables = {0}
    frontier = {0}
    while frontier:
        pairs = product(frontier, conditions)
        frontier = {result for table, mask in pairs for result in (table ^ mask, table | mask, table & ~mask)} - tables
        tables |= frontier
    return np.array([[table >> x & 1 for x in inputs] for table in tables])


def compute_mean_success(outputs, labels):
    return np.nanmean(np.where(outputs, labels, 1 - labels), axis=-1)


@pytest.mark.parametrize("bits", [1, 2, 3])
def test_limit_equals_exhaustive_search_on_every_function(bits):
    for labels in np.array(list(product((0, 1), repeat=1 << bits))):
        limit = compute_classical_limit(labels)
        assert limit == compute_mean_success(enumerate_computable_tables(bits), labels).max()
        assert limit == compute_mean_success(limit.program.predict(range(1 << bits)), labels)


def test_limit_equals_exhaustive_search_on_partial_probabilistic_targets():
    rng = np.random.default_rng(0)
    for _ in range(10):
        labels = np.where(rng.random(16) < 0.2, np.nan, rng.random(16))
        limit = compute_classical_limit(Target(labels))
        assert limit == pytest.approx(compute_mean_success(enumerate_computable_tables(4), labels).max())
        assert limit == pytest.approx(compute_mean_success(limit.program.predict(range(16)), labels))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("majority", [7 / 8, 7 / 8, 25 / 32, 51 / 64, 93 / 128, 0.671387, 0.643646, 0.597461]),
        ("slsb", [7 / 8, 13 / 16, 23 / 32, 43 / 64, 79 / 128, 0.530762, 0.507782, 0.500031]),
        ("parity", [1] * 8),
    ],
)
def test_named_targets_have_the_reference_limits(name, expected):
    limits = [compute_classical_limit(name, bits) for bits in (3, 4, 5, 6, 7, 11, 15, 31)]
    assert limits == pytest.approx(expected, abs=5e-7)


@pytest.mark.parametrize("bits", [1, 4, 7, 10, 12, 14])
def test_symmetric_limit_equals_table_limit(bits):
    labels = np.random.default_rng(bits).choice([0, 1, 0, 1, 0.25, np.nan], bits + 1)
    target = SymmetricTarget(labels)
    table = target.to_table()
    for limit in (compute_classical_limit(target), compute_classical_limit(table)):
        assert limit == compute_classical_limit(target)
        assert limit == compute_mean_success(limit.program.predict(range(1 << bits)), table.probabilities)


def test_program_attains_the_limit_at_63_bits_within_sampling_error():
    sample_count = 20_000
    inputs = np.random.default_rng(0).integers(2**63, size=sample_count)
    limit = compute_classical_limit("majority", 63)
    success = np.mean(limit.program.predict(inputs) == (np.bitwise_count(inputs) > 31))
    assert success == pytest.approx(limit, abs=4 * math.sqrt(0.25 / sample_count))


def test_limit_keeps_its_program_when_copied():
    limit = compute_classical_limit("majority", 3)
    restored = copy.deepcopy(limit)
    assert (restored, restored.program) == (0.875, limit.program)


@pytest.mark.parametrize("target", ["x1 & x13", {"0" * 13: 0, "0" * 12 + "1": 1}])
def test_large_table_that_is_not_symmetric_is_rejected(target):
    with pytest.raises(InputError, match="13 bits and is not symmetric"):
        compute_classical_limit(target)


@pytest.mark.parametrize("inputs", [[8], [-1], [0.5], ["1"]])
def test_classical_program_rejects_invalid_inputs(inputs):
    with pytest.raises(InputError, match="integers from 0 to 7"):
        compute_classical_limit("majority", 3).program.predict(inputs)
