"""The validated options of a search."""

from dataclasses import dataclass

from qusfc.learning.shots import PAPER_SHOTS, PAPER_TOLERANCE, ShotPolicy, parse_shots
from qusfc.optimizers.mutation import BOUNDS as BOUNDS
from qusfc.storage.records import RecordSchema
from qusfc.validation import check_choice, check_float, check_integer

COORDINATES = ("preferences", "angles")
SEARCHES = ("evolution", "random")
STRATEGIES = ("joint", "blocks", "layered")
MIN_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Settings:
    """The options of `learn`. The defaults are the paper's, where it gives them; for N bits, `learn` has its own.

    Args:
        agents: M, the size of the population.
        weight: W, the differential weight.
        crossover: Cr, the probability that a coordinate comes from the mutant.
        bounds: The rule for a mutant's coordinate outside [0, 1]: ``"reflect"`` it, ``"redraw"`` it,
            ``"keep"`` the parent's, or ``"clip"`` it. The paper does not specify one, and it decides the result.
        coordinates: Search the ``"preferences"``, or ``"angles"`` u with p = sin²(u π/2).
        search: ``"evolution"``, or the baseline ``"random"``, which samples every generation uniformly.
        tolerance: ε. Learning ends when the fidelity reaches 1 − ε.
        max_generations: A trial that has not converged by this generation has failed.
        shots: Shots for each input of each candidate, None for exact probabilities, or ``"adaptive"``: a few,
            followed by a test of the best agent on independent shots. That is the default on devices.
        form: The form of the circuit, as in `Machine.circuit`.
        strategy: Search all the gates at once (``"joint"``), Appendix A's ``"blocks"`` of two, or one gate at a
            time (``"layered"``). `max_generations` applies to each search, and `tolerance` to the whole circuit.
    """

    agents: int = 10
    weight: float = 0.8
    crossover: float = 0.9
    bounds: str = "reflect"
    coordinates: str = "preferences"
    search: str = "evolution"
    tolerance: float = PAPER_TOLERANCE
    max_generations: int = 100
    shots: int | str | None = PAPER_SHOTS
    form: str = "resolved"
    strategy: str = "joint"

    def __post_init__(self) -> None:
        validated = {
            "agents": check_integer("agents", self.agents, 3, 10_000),
            "weight": check_float("weight", self.weight, 0, 2),
            "crossover": check_float("crossover", self.crossover, 0, 1),
            "bounds": check_choice("bounds rule", self.bounds, BOUNDS),
            "coordinates": check_choice("coordinates", self.coordinates, COORDINATES),
            "search": check_choice("search", self.search, SEARCHES),
            "tolerance": check_float("tolerance", self.tolerance, MIN_TOLERANCE, 0.999),
            "max_generations": check_integer("max_generations", self.max_generations, 0, 1_000_000),
            "strategy": check_choice("strategy", self.strategy, STRATEGIES),
            "shots": parse_shots(self.shots),
        }
        for name, value in validated.items():
            object.__setattr__(self, name, value)

    @property
    def threshold(self) -> float:
        """The fidelity to reach, 1 − ε."""
        return 1 - self.tolerance

    @property
    def goal(self) -> float:
        """The fitness to reach. It is the fourth power of `threshold`, since searches rank candidates by F⁴."""
        return self.threshold**4

    @property
    def confirms(self) -> bool:
        """Whether the best agent must pass a test on independent shots, because `shots` is low for the tolerance."""
        return ShotPolicy(self.shots, self.tolerance).is_undersampled

    @property
    def policy(self) -> str:
        """The shot policy as text."""
        return ShotPolicy(self.shots, self.tolerance).description


SETTINGS_SCHEMA = RecordSchema(
    Settings,
    keys=(
        *("agents", "weight", "crossover", "bounds", "coordinates", "search"),
        *("tolerance", "max_generations", "shots", "form", "strategy"),
    ),
)
