"""The fidelity of a one-bit machine over its square of preferences: its grid, acceptable region and maximum."""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from qusfc.backends.contract import Template
from qusfc.backends.native.backend import NativeBackend
from qusfc.errors import InputError
from qusfc.learning.fidelity import compute_fidelity
from qusfc.learning.settings import COORDINATES
from qusfc.machines.machine import Machine, check_machine
from qusfc.noise.resolution import NoiseLike, resolve_noise
from qusfc.targets.target import Target, TargetLike
from qusfc.validation import check_choice, check_float, check_integer

_CELLS_PER_BATCH = 80_000
# `best_fidelity` refines this many points of a coarse grid, shrinking the step by a constant factor each time.
_START_POINT_COUNT = 16
_REFINEMENT_COUNT = 40
_STEP_FACTOR = 0.7


def landscape(
    target: TargetLike,
    machine: Machine,
    *,
    noise: NoiseLike = None,
    points: int = 201,
    coordinates: str = "preferences",
) -> np.ndarray:
    """Return F on a grid over [0, 1]²: [points, points], with p_1 along the first axis and p_0 along the second.

    The grid is uniform in the `coordinates`: the ``"preferences"``, or ``"angles"`` u with p = sin²(u π/2).
    """
    axis = np.linspace(0, 1, check_integer("points", points, 2, 4001))
    if check_choice("coordinates", coordinates, COORDINATES) == "angles":
        axis = np.sin(axis * np.pi / 2) ** 2
    evaluate_fidelity = _create_fidelity_function(target, machine, noise)
    return evaluate_fidelity(axis[None, :], axis[:, None])


def acceptable_region(
    target: TargetLike, machine: Machine, *, tolerance: float = 0.01, noise: NoiseLike = None, points: int = 2000
) -> float:
    """Return the fraction of the square of preferences where F ≥ 1 − ε. Its inverse is random search's mean draws.

    It is summed over `points`² cells that are uniform in the gates' angles, and so finest in the corners, where the
    regions of deterministic targets lie. With the defaults its relative error is about 0.5%.

    Example:
        >>> round(acceptable_region("00", Machine.classical()), 5)
        0.0004
    """
    evaluate_fidelity = _create_fidelity_function(target, machine, noise)
    threshold = 1 - check_float("tolerance", tolerance, 0, 1)
    points = check_integer("points", points, 2, 20_000)
    # The nodes alternate between the edges and the centres of the cells.
    nodes = np.sin(np.linspace(0, np.pi / 2, 2 * points + 1)) ** 2
    centres = nodes[1::2]
    widths = np.diff(nodes[::2])
    batches = np.array_split(centres, 1 + points**2 // _CELLS_PER_BATCH)
    row_fractions = [(evaluate_fidelity(centres, batch[:, None]) >= threshold) @ widths for batch in batches]
    return float(np.concatenate(row_fractions) @ widths)


def best_fidelity(target: TargetLike, machine: Machine, *, noise: NoiseLike = None) -> float:
    """Return the maximum fidelity over all values of a one-bit machine's gates.

    Example:
        >>> round(best_fidelity("0.5,0", Machine.classical()), 3)
        0.924
    """
    evaluate_fidelity = _create_fidelity_function(target, machine, noise)

    def evaluate_angles(angles: np.ndarray) -> np.ndarray:
        return evaluate_fidelity(*np.sin(angles[:2]) ** 2, *(2 * angles[2:]))

    has_free_phases = machine.phase == "free"
    dimension_count = 3 if has_free_phases else 2
    axis, step = np.linspace(0, np.pi / 2, 33 if has_free_phases else 129, retstep=True)
    points = np.stack(np.meshgrid(*[axis] * dimension_count)).reshape(dimension_count, -1)
    points = points[:, np.argsort(evaluate_angles(points))[-_START_POINT_COUNT:]]
    offsets = np.array(list(product((-1, -0.5, 0, 0.5, 1), repeat=dimension_count))).T
    for _ in range(_REFINEMENT_COUNT):
        neighbours = points[:, :, None] + step * offsets[:, None, :]
        points = neighbours[:, np.arange(_START_POINT_COUNT), evaluate_angles(neighbours).argmax(axis=1)]
        step *= _STEP_FACTOR
    return float(evaluate_angles(points).max())


def _create_fidelity_function(target: TargetLike, machine: Machine, noise: NoiseLike) -> Callable[..., np.ndarray]:
    """Return F as a function of broadcastable arrays p_0, p_1 and, for free phases, Δ."""
    machine = check_machine(machine)
    target = Target.of(target, machine.bits)
    if machine.bits != 1:
        raise InputError(f"the fidelity landscape is defined for one input bit, but machine has bits={machine.bits}")
    target_probabilities = target.given[:, None].copy()
    program = NativeBackend(resolve_noise(noise)).compile_template(
        Template(machine, only=tuple(target.inputs.tolist()))
    )

    def evaluate_fidelity(p_0: ArrayLike, p_1: ArrayLike, delta: ArrayLike | None = None) -> np.ndarray:
        if delta is not None:
            values = np.stack(np.broadcast_arrays(p_0, p_1, 0.0, delta))
        elif machine.phase == "free":
            raise InputError("machine must have a fixed phase rule, not phase=free: each Δ has its own landscape")
        else:
            values = np.stack(np.broadcast_arrays(p_0, p_1))
        probabilities = program.compute_probabilities(values.reshape(len(values), -1))
        return compute_fidelity(probabilities, target_probabilities).reshape(values.shape[1:])

    return evaluate_fidelity
