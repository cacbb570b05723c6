import numpy as np
import pytest

from qusfc.errors import InputError
from qusfc.targets.symmetric import SymmetricTarget, find_symmetric_form, resolve_branching_target
from qusfc.targets.target import Target


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("majority", lambda x: x.bit_count() >= 4),
        ("slsb", lambda x: x.bit_count() % 4 >= 2),
        ("parity", lambda x: x.bit_count() % 2),
    ],
)
def test_named_target_equals_its_definition(name, function):
    expected = Target.of(function, bits=6)
    assert Target.of(name, bits=6) == expected
    assert resolve_branching_target(f" {name.upper()}", 6).to_table() == expected


@pytest.mark.parametrize("entries", [[0, 1], [0, None, 1, 1], [0.1, 1 / 3, None], [1] * 64])
def test_symmetric_target_round_trips_through_text(entries):
    target = SymmetricTarget(entries)
    parsed = resolve_branching_target(str(target))
    assert parsed == target
    assert hash(parsed) == hash(target)
    np.testing.assert_array_equal(parsed.probabilities, np.array(entries, dtype=float))


def test_symmetric_form_is_found_only_where_labels_agree():
    assert str(find_symmetric_form(Target.of("0110"))) == "symmetric:010"
    assert str(find_symmetric_form(Target.of("0?1?"))) == "symmetric:01?"
    assert find_symmetric_form(Target.of("0100")) is None


@pytest.mark.parametrize(
    ("target", "bits", "message"),
    [
        ("majority", None, "bits is required"),
        ("majority", 64, "bits must be at most 63"),
        ("symmetric:011", 3, "bits=3, but the target has 2"),
        ("symmetric:0", None, "from 2 to 64 entries"),
        ("symmetric:" + "0" * 65, None, "from 2 to 64 entries"),
        ("symmetric:??", None, "at least one Hamming weight"),
        ("symmetric:0,1.5", None, "not 1.5"),
        ("symmetric:x1", None, "cannot read the symmetric target"),
    ],
)
def test_invalid_symmetric_target_is_rejected(target, bits, message):
    with pytest.raises(InputError, match=message):
        resolve_branching_target(target, bits)


def test_table_above_the_size_limit_is_rejected():
    with pytest.raises(InputError, match="at most 22"):
        Target.of("parity", bits=23)
    with pytest.raises(InputError, match="limit of 22"):
        SymmetricTarget.from_name("parity", 63).to_table()
