import pytest

from qusfc import InputError
from qusfc.learning.shots import ShotPolicy, parse_shots


@pytest.mark.parametrize(
    ("shots", "expected"), [(None, None), ("Exact", None), ("ADAPTIVE", "adaptive"), ("1e3", 1000), (64.0, 64)]
)
def test_parse_shots_normalises_each_spelling(shots, expected):
    assert parse_shots(shots) == expected


@pytest.mark.parametrize("shots", ["adaptive", "many", "1.5", "nan", 0, True])
def test_parse_shots_rejects_invalid_values(shots):
    with pytest.raises(InputError, match="shots must be"):
        parse_shots(shots, allow_adaptive=False)


@pytest.mark.parametrize(
    ("policy", "description", "requires_test"),
    [
        (ShotPolicy(None, 0.01, bits=3), "exact probabilities", False),
        (ShotPolicy(100_000, 0.01), "100,000 shots", False),
        (ShotPolicy(99_999, 0.01), "99,999 shots, confirmed on independent shots", True),
        (ShotPolicy(100_000, 0.001), "100,000 shots, confirmed on independent shots", True),
        (ShotPolicy("adaptive", 0.01), "adaptive shots, confirmed on independent shots", True),
        (ShotPolicy(100_000, 0.01, bits=2), "100,000 shots, verified on independent shots", True),
        (ShotPolicy(100_000, 0.01, is_assembled=True), "100,000 shots, verified on independent shots", True),
    ],
)
def test_policy_description_and_allocation_agree_on_whether_to_test(policy, description, requires_test):
    assert policy.description == description
    assert policy.requires_test == requires_test
    assert bool(policy.allocate_shots(input_count=2).stage_shots) == requires_test
