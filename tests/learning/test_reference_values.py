"""Mean generations for one bit, against an independent implementation's 100,000 trials of each case."""

import math

import pytest

import qusfc
from qusfc import Machine

CLASSICAL = Machine.classical()
ALIGNED = Machine(phase=0)
ANGLES = {"coordinates": "angles", "weight": 0.9, "crossover": 1}
PAPER_MEANS = [
    (CLASSICAL, 11.24),
    (ALIGNED, 7.00),
    (Machine(phase="ti"), 6.89),
    (Machine(phase="pi/2"), 11.24),
    (Machine(phase="pi"), 14.81),
    (Machine(phase=0, dephasing=0.25), 8.49),
    (Machine(phase=0, dephasing=0.5), 9.59),
    (Machine(phase=0, dephasing=0.75), 10.45),
]


def assert_mean_generations(result, expected, rounding=0.005):
    """Assert agreement within four standard errors, which include the reference's own of at most 0.02."""
    generations = result.generations[result.converged]
    standard_error = math.hypot(generations.std() / math.sqrt(generations.size), 0.02)
    assert generations.mean() == pytest.approx(expected, abs=4 * standard_error + rounding)
    assert result.mean_generations == pytest.approx(generations.mean())


@pytest.mark.parametrize(("machine", "expected"), PAPER_MEANS, ids=str)
@pytest.mark.parametrize(("backend", "shots", "trials"), [("native", None, 30_000), ("aer", 100_000, 200)])
def test_paper_machines_match_reference_means(backend, shots, trials, machine, expected):
    assert_mean_generations(qusfc.learn("00", machine, backend=backend, shots=shots, trials=trials, seed=1), expected)


@pytest.mark.parametrize(("machine", "expected"), PAPER_MEANS[:3], ids=str)
def test_paper_shot_count_matches_exact_reference_means(machine, expected):
    assert_mean_generations(
        qusfc.learn("00", machine, backend="native", shots=100_000, trials=10_000, seed=2), expected
    )


@pytest.mark.parametrize(
    ("settings", "classical", "quantum"),
    [
        ({"bounds": "clip"}, 3.67, 3.85),
        ({"bounds": "redraw"}, 17.56, 10.31),
        ({"bounds": "keep"}, 16.47, 10.38),
        (ANGLES, 4.35, 2.90),
    ],
    ids=str,
)
def test_bounds_rules_and_coordinates_match_reference_means(settings, classical, quantum):
    for machine, expected in ((CLASSICAL, classical), (ALIGNED, quantum)):
        assert_mean_generations(
            qusfc.learn("00", machine, backend="native", shots=None, trials=20_000, seed=3, **settings), expected
        )


@pytest.mark.parametrize("target", ["01", "11"])
def test_other_targets_match_reference_means(target):
    classical, quantum = (
        qusfc.learn(target, machine, backend="native", shots=None, trials=20_000, seed=4)
        for machine in (CLASSICAL, Machine(phase="ti"))
    )
    assert_mean_generations(classical, 11.24)
    assert_mean_generations(quantum, 8.2, rounding=0.05)
    assert 1 - quantum.converged.mean() == pytest.approx(0.006, abs=0.003)


@pytest.mark.parametrize(("machine", "expected"), [(CLASSICAL, 0.000399), (ALIGNED, 0.002584), (Machine(), 0.002523)])
def test_acceptable_region_matches_reference_values(machine, expected):
    assert qusfc.acceptable_region("00", machine) == pytest.approx(expected, rel=0.01)


def test_random_search_mean_matches_the_geometric_distribution():
    options = {"search": "random", "shots": None, "max_generations": 2000}
    result = qusfc.learn("00", ALIGNED, backend="native", trials=10_000, seed=5, **options)
    miss_probability = (1 - 0.002584) ** 10
    assert_mean_generations(result, miss_probability / (1 - miss_probability))
