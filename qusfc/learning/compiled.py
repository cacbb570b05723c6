"""The learning loop as one numba kernel, for exact searches on the native backend.

It calls the same kernels as `DifferentialEvolution` and the backend, so the trials are bit-identical. It avoids the
Python overhead of each step, which holds the GIL, and it refills a slot as soon as its trial finishes.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from qusfc.backends.native.bloch import BlochProgram, compute_bloch_probabilities
from qusfc.learning.coroutines import RequestCoroutine
from qusfc.learning.fidelity import compute_fitness
from qusfc.learning.objective import SearchObjective, decode_rows
from qusfc.learning.settings import Settings
from qusfc.numerics.allocation import allocate_aligned
from qusfc.numerics.jit import jit_cached
from qusfc.numerics.vectors import SIMD_WIDTH
from qusfc.optimizers.differential_evolution import PopulationState, remove_finished, select_survivors
from qusfc.optimizers.mutation import MutationConfig, generate_candidates

# The active populations have about this many coordinates in total, and so fit in the second-level cache, which
# tends to be larger on processors with wider vectors.
_ACTIVE_COORDINATES = 2_500 * SIMD_WIDTH
_MIN_SLOTS = 504
# The kernel returns after evaluating this many coordinates, so that Python can handle Ctrl-C.
_COORDINATES_PER_CALL = 1 << 22


class _KernelProblem(NamedTuple):
    """An objective and its stopping rule, as values that a kernel can take."""

    program_arguments: tuple[Any, ...]
    gate_count: int
    uses_angles: bool
    target: np.ndarray
    fitness_threshold: float
    max_generations: int


def supports_compiled_search(objective: SearchObjective) -> bool:
    """Return whether a kernel can run the program, and the trials differ only in their random streams."""
    is_bloch_program = isinstance(objective.program, BlochProgram)
    return is_bloch_program and objective.expand_values is None and objective.has_shared_target


def run_compiled_search(
    objective: SearchObjective, keys: np.ndarray, settings: Settings, config: MutationConfig
) -> RequestCoroutine[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Run all trials inside the kernel, yielding only empty steps. Returns `(converged, best_points, step_counts)`."""
    problem = _KernelProblem(
        program_arguments=cast(BlochProgram, objective.program).arguments,
        gate_count=objective.gate_count,
        uses_angles=objective.coordinates == "angles",
        target=objective.target,
        fitness_threshold=settings.goal,
        max_generations=settings.max_generations,
    )
    vector_count = _ACTIVE_COORDINATES // (objective.dimension_count * settings.agents * SIMD_WIDTH)
    slot_count = min(max(vector_count * SIMD_WIDTH, _MIN_SLOTS), keys.size)
    state = PopulationState.from_keys(keys, objective.dimension_count, settings.agents, slot_count)
    converged = np.zeros(keys.size, dtype=bool)
    step_counts = np.zeros(keys.size, dtype=np.int64)
    started_count = active_count = 0
    while active_count or started_count < keys.size:
        yield []
        started_count, active_count = _advance_trials(
            problem, config, state, keys, converged, step_counts, started_count, active_count
        )
    return converged, state.best_points, step_counts


@jit_cached
def _advance_trials(
    problem: _KernelProblem,
    config: MutationConfig,
    state: PopulationState,
    keys: np.ndarray,
    converged: np.ndarray,
    step_counts: np.ndarray,
    started_count: int,
    active_count: int,
) -> tuple[int, int]:
    """Resume the search for `_COORDINATES_PER_CALL` coordinates, and return the new `(started_count, active_count)`."""
    slot_keys, trial_indices, generations, population, fitness, _ = state
    finished_slots = allocate_aligned((trial_indices.size,), np.int64)
    coordinate_count = 0
    while (active_count or started_count < keys.size) and coordinate_count < _COORDINATES_PER_CALL:
        while active_count < trial_indices.size and started_count < keys.size:
            slot_keys[active_count] = keys[started_count]
            trial_indices[active_count] = started_count
            generations[active_count] = 0
            started_count += 1
            active_count += 1

        candidates = generate_candidates(population, slot_keys, generations[:active_count], config)
        values = decode_rows(candidates.reshape(len(candidates), -1), problem.gate_count, problem.uses_angles)
        probabilities = compute_bloch_probabilities(values, *problem.program_arguments)
        candidate_fitness = compute_fitness(probabilities, problem.target).reshape(-1, active_count)
        best_fitness = select_survivors(population, fitness, generations, candidates, candidate_fitness)
        coordinate_count += candidates.size

        finished_count = 0
        for slot in range(active_count):
            # Without a branch: the next slot overwrites this entry unless the count advances.
            finished_slots[finished_count] = slot
            has_converged = best_fitness[slot] >= problem.fitness_threshold
            finished_count += has_converged | (generations[slot] > problem.max_generations)
        for slot in finished_slots[:finished_count]:
            converged[trial_indices[slot]] = best_fitness[slot] >= problem.fitness_threshold
            step_counts[trial_indices[slot]] = generations[slot]
        if finished_count:
            active_count = remove_finished(state, active_count, finished_slots[:finished_count])
    return started_count, active_count
