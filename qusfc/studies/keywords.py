"""The keywords of `learn` that several studies accept, as types for ``**options``."""

from typing import TypedDict

from qusfc.learning.defaults import PhaseLike


class SearchOptions(TypedDict, total=False):
    """The settings of differential evolution. `Settings` describes each one."""

    agents: int
    weight: float
    crossover: float
    bounds: str
    coordinates: str
    tolerance: float
    max_generations: int


class TaskOptions(SearchOptions, total=False):
    """`SearchOptions`, the other fields of `Settings`, and the options of the machine. `learn` describes each one."""

    search: str
    shots: int | str | None
    form: str
    strategy: str | None
    bits: int | None
    phase: PhaseLike | None
    dephasing: float | None
