"""Plans the order of forward and backward passes, so that a gradient needs only a fixed number of states.

A channel cannot be inverted stably, so the backward pass needs the state before each pass. Those that do not fit in
memory are recomputed from checkpoints, by Griewank's binomial scheme.
"""

import math
from functools import lru_cache

import numpy as np

FORWARD, MEASURE, BACKWARD = range(3)
# The buffer that holds the initial state. It is never written, and only its first entry is read.
INITIAL_BUFFER = 0


@lru_cache(maxsize=64)
def plan_steps(pass_count: int, first_pass: int, buffer_count: int) -> np.ndarray:
    """Return the kind, pass, source buffer and target buffer of each step: [steps, 4].

    The steps run all the passes, measure, and then run the passes from `first_pass` on backwards. They write to the
    buffers 1 to `buffer_count`, which must be at least 2 if any pass runs backwards.

    Example:
        >>> plan_steps(2, 1, 2).tolist()
        [[0, 0, 0, 1], [0, 1, 1, 2], [1, 2, 2, 2], [2, 1, 1, 1]]
    """
    steps: list[tuple[int, int, int, int]] = []

    def advance_state(start: int, stop: int, source: int, target: int) -> None:
        steps.extend((FORWARD, index, source if index == start else target, target) for index in range(start, stop))

    # Each item is a range of passes, and the buffer with the state before it. The measurement counts as a last pass.
    pending = [(first_pass, pass_count + 1, INITIAL_BUFFER + (first_pass > 0))]
    advance_state(0, first_pass, INITIAL_BUFFER, INITIAL_BUFFER + 1)
    while pending:
        start, stop, buffer = pending.pop()
        if stop - start == 1:
            steps.append((MEASURE if start == pass_count else BACKWARD, start, buffer, buffer))
            continue
        middle = stop - _choose_tail_length(stop - start, buffer_count - buffer)
        advance_state(start, middle, buffer, buffer + 1)
        pending += [(start, middle, buffer), (middle, stop, buffer + 1)]
    return np.array(steps, dtype=np.int64)


def _choose_tail_length(length: int, free_buffer_count: int) -> int:
    """Return how many of `length` passes to reverse from the next checkpoint.

    With b free buffers, and each pass run at most r times, C(b + r, r) passes can be reversed.
    """
    repetition_count = 1
    while math.comb(free_buffer_count + repetition_count, repetition_count) < length:
        repetition_count += 1
    return min(length - 1, math.comb(free_buffer_count - 1 + repetition_count, repetition_count))
