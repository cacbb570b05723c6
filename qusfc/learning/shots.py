"""The shot policy: how many shots each stage of learning takes, and which results must pass a test."""

import math
from typing import Any, Literal, NamedTuple, overload

from qusfc.backends.contract import MAX_SHOTS
from qusfc.errors import InputError
from qusfc.validation import check_integer

PAPER_SHOTS = 100_000
PAPER_TOLERANCE = 0.01
# Both are in units of 1 / ε, the expected number of shots per wrong outcome. The first is an adaptive search's shots
# for each input. The second is a test's cumulative shots, over all inputs, after each stage.
_ADAPTIVE_SEARCH_UNITS = 0.32
_STAGE_UNITS = (2.56, 10.24, 40.96)
_MIN_SEARCH_SHOTS = 8
# Against a probabilistic target, shot noise lowers the fidelity by 1 / (8 shots), so a test's shots are divided
# among no more than this many inputs.
_MAX_POOLED_INPUTS = 8


@overload
def parse_shots(shots: object, *, allow_adaptive: Literal[False]) -> int | None: ...
@overload
def parse_shots(shots: object, *, allow_adaptive: bool = True) -> int | str | None: ...
def parse_shots(shots: object, *, allow_adaptive: bool = True) -> int | str | None:
    """Return `shots` as a validated integer, ``"adaptive"``, or None for exact probabilities.

    Raises:
        InputError: If it is neither None, an integer or its text, ``"exact"`` nor an allowed ``"adaptive"``.

    Example:
        >>> parse_shots("1e3"), parse_shots("Exact"), parse_shots("adaptive")
        (1000, None, 'adaptive')
    """
    if shots is None:
        return None
    if isinstance(shots, str):
        if shots.lower() == "exact":
            return None
        if allow_adaptive and shots.lower() == "adaptive":
            return "adaptive"
        try:
            shots = float(shots)
        except ValueError:
            expected = "a whole number, exact or adaptive" if allow_adaptive else "a whole number or exact"
            raise InputError(f"shots must be {expected}, not {shots!r}") from None
    return check_integer("shots", shots, 1, MAX_SHOTS)


class ShotAllocation(NamedTuple):
    """The shots of each input, at each stage of learning.

    Attributes:
        search: For one candidate, or None for exact probabilities.
        stage_shots: The cumulative shots after each stage of the sequential test. Empty if there is no test.
        validation: For the final, independent measurement of the fidelity.
    """

    search: int | None
    stage_shots: tuple[int, ...]
    validation: int

    def to_dict(self) -> dict[str, Any]:
        """Return the allocation under the keys that summary.json has. They are a stored format."""
        return {"search": self.search, "looks": list(self.stage_shots), "fresh": self.validation}


class ShotPolicy(NamedTuple):
    """Decides the shots of a task, and whether its results must pass a test on independent shots.

    Attributes:
        shots: As `parse_shots` returns it.
        tolerance: ε.
        bits: The machine's input bits.
        is_assembled: Whether the machine is assembled from parts that are learned separately.

    Example:
        >>> ShotPolicy("adaptive", tolerance=0.01).allocate_shots(input_count=2)
        ShotAllocation(search=32, stage_shots=(128, 512, 2048), validation=512)
    """

    shots: int | str | None
    tolerance: float
    bits: int = 1
    is_assembled: bool = False

    @property
    def is_undersampled(self) -> bool:
        """Whether the search has fewer shots than the paper for its ε, so that shot noise can select the best agent."""
        if isinstance(self.shots, int):
            return self.shots < PAPER_SHOTS * max(1, PAPER_TOLERANCE / self.tolerance)
        return self.shots == "adaptive"

    @property
    def requires_test(self) -> bool:
        """Whether a trial converges only by passing a test. The paper's own experiment and exact runs need none."""
        if self.shots is None:
            return False
        return self.is_undersampled or self.bits > 1 or self.is_assembled

    @property
    def description(self) -> str:
        """The policy as text."""
        if self.shots is None:
            return "exact probabilities"
        text = f"{self.shots:,} shots" if isinstance(self.shots, int) else f"{self.shots} shots"
        if not self.requires_test:
            return text
        verb = "confirmed" if self.is_undersampled else "verified"
        return f"{text}, {verb} on independent shots"

    def allocate_shots(self, input_count: int, readout_error: float = 0.0) -> ShotAllocation:
        """Return the shots for a target with `input_count` inputs, on a backend that mitigates `readout_error`."""
        if self.shots is None:
            return ShotAllocation(None, (), 0)
        # A machine near the tolerance is wrong in about 1.5 ε of its shots, and readout errors add to that variance.
        unit = round(1 + readout_error / (1.5 * self.tolerance)) / self.tolerance
        pooled_inputs = min(input_count, _MAX_POOLED_INPUTS)
        stage_shots = [_round_up(units * unit / pooled_inputs) for units in _STAGE_UNITS]
        if isinstance(self.shots, int):
            search_shots = self.shots
        else:
            search_shots = max(_round_up(_ADAPTIVE_SEARCH_UNITS * unit), _MIN_SEARCH_SHOTS)
        # With several bits, the final measurement must be precise enough to test the whole circuit.
        validation_shots = 4 * stage_shots[2] if self.bits > 1 else stage_shots[1]
        if 2 * search_shots > stage_shots[-1]:
            stage_shots.append(min(4 * search_shots, MAX_SHOTS))
        return ShotAllocation(
            search=search_shots,
            stage_shots=tuple(stage_shots) if self.requires_test else (),
            validation=max(search_shots, validation_shots),
        )


def _round_up(value: float) -> int:
    """Return the ceiling of `value`, ignoring floating-point error."""
    return math.ceil(round(value, 6))
