import numpy as np
import pytest

import qusfc
from qusfc import Machine, Noise
from qusfc.backends.native.backend import NativeBackend
from qusfc.learning import compiled


class CountingBackend(NativeBackend):
    """Counts the steps of a run, and those of them that have requests."""

    step_count = 0
    batch_count = 0

    def run(self, requests):
        self.step_count += 1
        if requests:
            self.batch_count += 1
        return super().run(requests)


def learn_exactly(target, machine=None, noise=None, **options):
    backend = CountingBackend(noise)
    return qusfc.learn(target, machine, backend=backend, shots=None, seed=3, strategy="joint", **options), backend


@pytest.mark.parametrize("has_few_slots", [False, True])
@pytest.mark.parametrize(
    ("target", "machine", "options"),
    [
        ("00", Machine.classical(), dict(trials=2_345)),
        ("01", Machine(phase=0), dict(trials=1)),
        ("10", Machine(), dict(bounds="redraw", coordinates="angles", max_generations=5)),
        ("11", Machine(phase="free"), dict(bounds="clip", agents=3)),
        ("11", Machine(phase="free"), dict(coordinates="angles")),
        ([0.3, 0.8], Machine(dephasing=0.3), dict(bounds="keep", noise=Noise(readout_0=0.02))),
        ("00", Machine(), dict(search="random", max_generations=20)),
        ("00", Machine(), dict(max_generations=0)),
        ("01?0", Machine(2), dict(agents=8, max_generations=30)),
    ],
)
def test_compiled_search_matches_the_batched_search(target, machine, options, has_few_slots, monkeypatch):
    if has_few_slots:
        monkeypatch.setattr(compiled, "_ACTIVE_COORDINATES", 0)
        monkeypatch.setattr(compiled, "_MIN_SLOTS", 7)
        monkeypatch.setattr(compiled, "_COORDINATES_PER_CALL", 500)
    options = dict(trials=150) | options
    result, backend = learn_exactly(target, machine, **options)
    expected, batched_backend = learn_exactly(target, machine, history=True, **options)
    assert backend.batch_count == 0
    assert batched_backend.batch_count == expected.steps.max()
    for name in ("converged", "generations", "preferences", "phases", "fidelity", "evaluations", "shots", "steps"):
        np.testing.assert_array_equal(getattr(result, name), getattr(expected, name), err_msg=name, strict=True)


def test_long_compiled_search_yields_so_that_it_can_be_interrupted():
    result, backend = learn_exactly("00", trials=100, crossover=0, max_generations=10_000)
    coordinate_count = result.evaluations.sum()  # for one bit, they are equal
    assert backend.step_count >= coordinate_count // compiled._COORDINATES_PER_CALL >= 3
