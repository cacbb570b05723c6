"""`learn_branching_program`: from a target to a short program on one qubit."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from qusfc.learning.branching.fitting import FIT_FUNCTIONS
from qusfc.learning.branching.layers import Layers, compile_layers, untie_layers
from qusfc.learning.branching.problem import Problem, build_tied_problem, build_untied_problem
from qusfc.learning.branching.program import UNCONDITIONED, BranchingProgram
from qusfc.learning.branching.search import Candidate, LayerSearch
from qusfc.learning.settings import MIN_TOLERANCE
from qusfc.numerics.blas import limit_blas_threads
from qusfc.numerics.streams import choose_seed
from qusfc.targets.symmetric import BranchingTarget, BranchingTargetLike, SymmetricTarget, resolve_branching_target
from qusfc.validation import check_choice, check_float, check_integer

DEFAULT_TOLERANCE = 1e-3

# Tied gates are also trained separately if the target has at most this many labelled inputs.
_MAX_UNTIED_INPUTS = 128


def learn_branching_program(
    target: BranchingTargetLike,
    *,
    bits: int | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    max_gates: int | None = None,
    optimiser: str = "lm",
    effort: float = 1.0,
    seed: int | None = None,
) -> BranchingProgram:
    """Learn a short program for one qubit, whose gates are each conditioned on one input bit.

    The program is lengthened until it meets `tolerance`, and then pruned. Bits that the target ignores get no gates,
    and interchangeable bits share their angles. Training is classical and noiseless. The result is short, but not
    proved to be the shortest.

    Args:
        target: Any target that `learn` takes, or a symmetric one of up to 63 bits: ``"majority"``, ``"slsb"``,
            ``"parity"``, or labels by Hamming weight such as ``"symmetric:0110"``.
        bits: N, if `target` does not determine it.
        tolerance: The maximum probability of a wrong outcome on any labelled input. For a probabilistic label, it
            bounds 1 − (Σ_y √(Pr(y|x) Pr_τ(y|x)))².
        max_gates: A limit on the conditioned gates.
        optimiser: ``"lm"`` for Levenberg-Marquardt on exact gradients, or ``"de"`` for differential evolution, which
            suits only a few bits.
        effort: A factor on the search's limits of work. At 1, it gives up after about half a minute.
        seed: Makes the search reproducible.

    Returns:
        The shortest program found that meets `tolerance`. If there is none, it is the program with the lowest mean
        error, and its `converged` is False.

    Example:
        >>> program = learn_branching_program("slsb", bits=15, seed=1)
        >>> program.gate_count, program.converged
        (29, True)
    """
    tolerance = check_float("tolerance", tolerance, MIN_TOLERANCE, 0.999)
    gate_limit = math.inf if max_gates is None else check_integer("max_gates", max_gates, 0, 2**31)
    create_search = partial(
        LayerSearch,
        tolerance=tolerance,
        optimiser=check_choice("optimiser", optimiser, FIT_FUNCTIONS),
        effort=check_float("effort", effort, 0.001, 1000),
        rng=np.random.default_rng(choose_seed(seed)),
    )
    resolved = resolve_branching_target(target, bits)

    with limit_blas_threads():
        best = _search_target(resolved, create_search, gate_limit)
        if not best.is_solved and max_gates:
            # Pruning a longer solution reaches lengths at which random starts fail.
            pruned = _search_target(resolved, create_search, 2 * max_gates)
            if pruned.gate_count <= max_gates:
                best = min(best, pruned, key=lambda candidate: candidate.rank)
    controls, angles = compile_layers(best.layers, best.problem.groups)
    return BranchingProgram(resolved.bits, controls, angles, target=resolved, converged=best.is_solved)


def _search_target(
    target: BranchingTarget, create_search: Callable[[Problem], LayerSearch], max_gates: float
) -> Candidate:
    """Search with the gates of interchangeable bits tied, and then untied if the target is small."""
    tied_problem = build_tied_problem(target)
    tied = _find_shortest(create_search(tied_problem), max_gates)
    has_tied_bits = (tied_problem.group_sizes > 1).any()
    if not has_tied_bits or not _can_untie(target):
        return tied
    untied_problem = build_untied_problem(target)
    return _improve_untied(tied, untied_problem, create_search(untied_problem), max_gates)


def _can_untie(target: BranchingTarget) -> bool:
    input_count = 1 << target.bits if isinstance(target, SymmetricTarget) else target.inputs.size
    return input_count <= _MAX_UNTIED_INPUTS


def _find_shortest(search: LayerSearch, max_gates: float) -> Candidate:
    candidate = search.grow_program(max_gates)
    return search.prune(candidate) if candidate.is_solved else candidate


def _improve_untied(tied: Candidate, problem: Problem, search: LayerSearch, max_gates: float) -> Candidate:
    """Return the best of `tied` and of a search on `problem`, which starts from `tied` where that is possible."""
    start = _convert_to_untied(tied, problem) if tied.is_solved else None
    if start is None:
        untied = _find_shortest(search, tied.gate_count if tied.is_solved else max_gates)
    else:
        untied = search.prune(search.fit(start))
    return min(tied, untied, key=lambda candidate: candidate.rank)


def _convert_to_untied(tied: Candidate, problem: Problem) -> Layers | None:
    """Return the layers of `tied` for the untied `problem`, or None if they read a bit that `problem` omits."""
    controls, rotations = untie_layers(tied.layers, tied.problem.groups)
    group_indices = {group[0]: index for index, group in enumerate(problem.groups)} | {UNCONDITIONED: UNCONDITIONED}
    if not group_indices.keys() >= set(controls):
        return None
    return Layers(np.array([group_indices[control] for control in controls]), rotations)
