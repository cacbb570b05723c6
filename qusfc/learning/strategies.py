"""The three strategies for learning a machine of N bits.

Each takes a task, its backend and a random key for each trial. A strategy that learns a machine in parts runs a
separate search for each part of each trial, all in the same batches.
"""

from dataclasses import replace

import numpy as np

from qusfc.backends.contract import Backend, LastGates, Template
from qusfc.learning.coroutines import RequestCoroutine
from qusfc.learning.loop import SearchOutcome, run_search
from qusfc.learning.objective import SearchObjective
from qusfc.learning.shots import ShotPolicy
from qusfc.learning.task import Task
from qusfc.machines.machine import Machine
from qusfc.numerics.streams import fold_in, split_keys

# About one search in a hundred stalls, and one wrong block corrupts the rest of its chain.
_MAX_BLOCK_ATTEMPTS = 4
# The rows of a cost array are generations, steps, evaluations and shots.
_COST_ROWS = 4


def run_strategy(
    task: Task, backend: Backend, keys: np.ndarray, record_history: bool = False
) -> RequestCoroutine[SearchOutcome]:
    """Learn by the task's strategy. Only a joint search has a history."""
    match task.settings.strategy:
        case "blocks":
            return _learn_blocks(task, backend, keys)
        case "layered":
            return _learn_layers(task, backend, keys)
        case _:
            return _learn_all_gates(task, backend, keys, record_history)


def _learn_all_gates(
    task: Task, backend: Backend, keys: np.ndarray, record_history: bool
) -> RequestCoroutine[SearchOutcome]:
    """Run one joint search over all the gates."""
    machine = task.machine
    program = backend.compile_template(task.template)
    objective = SearchObjective(
        program, task.target_probabilities, machine.gates, machine.phase == "free", task.settings.coordinates
    )
    allocation = task.shot_policy.allocate_shots(objective.input_count, program.readout_error)
    return run_search(objective, keys, task.settings, allocation, record_history)


def _learn_blocks(task: Task, backend: Backend, keys: np.ndarray) -> RequestCoroutine[SearchOutcome]:
    """Learn all of Appendix A's blocks concurrently, each as a one-bit machine."""
    machine = task.machine
    trial_count = keys.size
    block_count = machine.gates // 2
    program = backend.compile_template(Template(Machine(1, machine.phase, machine.dephasing), task.settings.form))
    # The searches are indexed through [blocks, trials].
    targets = _compute_block_targets(task.target.probabilities).repeat(trial_count, axis=1)
    search_keys = split_keys(keys, 0, block_count).ravel()
    values = np.empty((machine.parameters // block_count, search_keys.size))
    costs = np.zeros((_COST_ROWS, search_keys.size), dtype=np.int64)

    pending = np.arange(search_keys.size)
    for attempt in range(_MAX_BLOCK_ATTEMPTS):
        objective = SearchObjective(
            program, targets.take(pending, axis=1), 2, machine.phase == "free", task.settings.coordinates
        )
        outcome = yield from _learn_parts(task, objective, fold_in(search_keys[pending], attempt))
        values[:, pending] = outcome.values
        costs[:, pending] += _stack_costs(outcome)
        pending = pending[~outcome.converged]
        if not pending.size:
            break
    gate_values = values.reshape(-1, 2, block_count, trial_count).swapaxes(1, 2).reshape(machine.parameters, -1)
    return _assemble_outcome(gate_values, _combine_concurrent_costs(costs, trial_count))


def _compute_block_targets(target_probabilities: np.ndarray) -> np.ndarray:
    """Return whether each block must flip the working bit, for each value of x_1: [2, blocks].

    Block j receives the label of (j − 1, x_1) and must output that of (j, x_1). Eq. 4's gates flip a 1 as often as
    a 0, so a block learns from the state 0 whether to flip. A missing label is taken to equal the previous one.
    """
    labels = np.vstack([[0, 0], target_probabilities.reshape(-1, 2)])
    last_known_rows = np.maximum.accumulate(np.arange(len(labels))[:, None] * ~np.isnan(labels))
    filled_labels = np.take_along_axis(labels, last_known_rows, axis=0)
    return np.abs(np.diff(filled_labels, axis=0)).T


def _learn_layers(task: Task, backend: Backend, keys: np.ndarray) -> RequestCoroutine[SearchOutcome]:
    """Learn the gates in order of Hamming weight, those of one weight concurrently.

    Input k ends with gate k, and all its other gates have a lower Hamming weight. So gate k is learned from input k
    alone. A gate whose input the target omits keeps p = 1.
    """
    machine = task.machine
    trial_count = keys.size
    values = np.zeros((machine.parameters, trial_count))
    values[: machine.gates] = 1
    costs = np.zeros((_COST_ROWS, trial_count), dtype=np.int64)
    gate_keys = split_keys(keys, 0, machine.gates)
    hamming_weights = np.bitwise_count(task.target.inputs)
    for hamming_weight in np.unique(hamming_weights):
        inputs = task.target.inputs[hamming_weights == hamming_weight]
        circuits = backend.compile_last_gates(machine, task.settings.form, values, inputs)
        objective = _create_layer_objective(task, circuits, inputs, trial_count)
        outcome = yield from _learn_parts(task, objective, gate_keys[inputs].ravel())
        values.reshape(-1, machine.gates, trial_count)[:, inputs] = outcome.values.reshape(-1, inputs.size, trial_count)
        costs += _combine_concurrent_costs(_stack_costs(outcome), trial_count)
    return _assemble_outcome(values, costs)


def _create_layer_objective(task: Task, circuits: LastGates, inputs: np.ndarray, trial_count: int) -> SearchObjective:
    """Return the objective of the last gates of `inputs`. Its searches are indexed through [inputs, trials]."""
    has_free_phases = task.machine.phase == "free"
    fixed_phases = task.machine.fixed_phases()

    def expand_values(values: np.ndarray, search_indices: np.ndarray) -> np.ndarray:
        preferences = values[0]
        if fixed_phases is not None:
            phases = fixed_phases[inputs[search_indices // trial_count]]
        elif has_free_phases:
            phases = values[1]
        else:
            phases = np.pi * preferences
        return circuits.values(preferences, phases, search_indices)

    target = task.target.probabilities[None, inputs].repeat(trial_count, axis=1)
    return SearchObjective(circuits.program, target, 1, has_free_phases, task.settings.coordinates, expand_values)


def _learn_parts(task: Task, objective: SearchObjective, keys: np.ndarray) -> RequestCoroutine[SearchOutcome]:
    """Learn blocks or gates, each to the task's part tolerance."""
    settings = replace(task.settings, tolerance=task.part_tolerance)
    policy = ShotPolicy(settings.shots, settings.tolerance)
    allocation = policy.allocate_shots(objective.input_count, objective.program.readout_error)
    return run_search(objective, keys, settings, allocation)


def _stack_costs(outcome: SearchOutcome) -> np.ndarray:
    return np.stack([outcome.generations, outcome.steps, outcome.evaluations, outcome.shots])


def _combine_concurrent_costs(costs: np.ndarray, trial_count: int) -> np.ndarray:
    """Reduce each trial's searches: generations and steps to their maximum, evaluations and shots to their sum."""
    costs = costs.reshape(_COST_ROWS, -1, trial_count)
    return np.vstack([costs[:2].max(axis=1), costs[2:].sum(axis=1)])


def _assemble_outcome(values: np.ndarray, costs: np.ndarray) -> SearchOutcome:
    """Return the outcome of the whole machines. `converged` is provisional until the whole circuit is tested."""
    generations, steps, evaluations, shots = costs
    return SearchOutcome(np.ones(values.shape[1], dtype=bool), values, generations, steps, evaluations, shots)
