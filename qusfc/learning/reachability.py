"""Rejects a task whose tolerance no values of the gates can meet."""

from functools import lru_cache

import numpy as np

from qusfc.backends.contract import Backend
from qusfc.errors import UnreachableError
from qusfc.learning.fidelity import compute_fidelity
from qusfc.learning.landscape import best_fidelity
from qusfc.learning.task import Task
from qusfc.machines.machine import Machine
from qusfc.noise.description import Noise
from qusfc.noise.readout import apply_readout_error
from qusfc.noise.resolution import ResolvedNoise
from qusfc.targets.target import Target

# A test on shots accepts only a fidelity well inside the tolerance, and on a device each failed test costs QPU time.
_DEVICE_MARGIN = 1.5


def check_reachable(task: Task, backend: Backend | None = None) -> None:
    """Raise `UnreachableError` if the tolerance cannot be met. The check is exact for one bit, and a bound for more.

    Args:
        backend: The task's backend. A device's noise comes from its calibration, which the task does not record.
    """
    is_device = backend is not None and backend.is_device
    noise = task.noise if backend is None or backend.is_portable else backend.get_expected_noise()
    if task.target.is_deterministic and not noise:
        return  # preferences of 0 and 1 give every truth table exactly
    max_fidelity = _compute_fidelity_bound(task.target, task.machine, noise)
    min_tolerance = (1 - max_fidelity) * (_DEVICE_MARGIN if is_device else 1)
    if min_tolerance <= task.settings.tolerance:
        return

    conditions = ""
    requirement = f"tolerance={task.settings.tolerance:g} requires {task.settings.threshold:.9g}"
    if is_device:
        conditions = f" on {task.backend}"
        requirement += " and a margin for the sequential test"
    elif noise:
        conditions = " under this noise"
    qualifier = "at most " if task.machine.bits > 1 else ""
    raise UnreachableError(
        f"the target {task.target.brief} is out of reach of this machine ({task.machine}){conditions}: its maximum "
        f"fidelity is {qualifier}{max_fidelity:.6g}, but {requirement}. Raise the tolerance above {min_tolerance:.3g}",
        max_fidelity,
    )


@lru_cache(maxsize=1024)
def _compute_fidelity_bound(target: Target, machine: Machine, noise: ResolvedNoise) -> float:
    """Return an upper bound on the fidelity, which for one bit is the maximum."""
    if machine.bits == 1:
        return best_fidelity(target, machine, noise=noise)
    if not isinstance(noise, Noise):
        return 1.0  # the bounds below assume one known channel after each gate
    bound = _compute_noise_bound(target, machine, noise)
    # Relaxation and readout error can lower an output's entropy, which the classical bound does not model.
    if machine.is_classical and not (noise.t1 or noise.readout_0 or noise.readout_1):
        return min(bound, _compute_classical_bound(target, machine))
    return bound


def _compute_noise_bound(target: Target, machine: Machine, noise: Noise) -> float:
    """Bound F by each input's depth: no gate lengthens the Bloch vector, and each gate's noise shortens it."""
    inputs = target.inputs
    depths = ((inputs >> 1) + 1) << (inputs & 1) if machine.is_chain else 1 << np.bitwise_count(inputs).astype(int)
    coherence, contraction, decay = noise.bloch_map()
    shrink_factor = max(coherence, contraction)
    accumulated_decay = decay * np.minimum(depths - 1, 1 / max(1 - shrink_factor, 1e-300))
    length_before_last_gate = np.minimum(shrink_factor ** (depths - 1.0) + accumulated_decay, 1)
    extreme_probabilities = 0.5 - 0.5 * (decay + np.multiply.outer([1, -1], contraction * length_before_last_gate))
    low, high = np.sort(apply_readout_error(extreme_probabilities, noise.readout_0, noise.readout_1), axis=0)
    closest_probabilities = np.clip(target.given, low, high)
    return float(compute_fidelity(closest_probabilities[:, None].copy(), target.given[:, None].copy())[0])


def _compute_classical_bound(target: Target, machine: Machine) -> float:
    """Bound F by monotonicity: a classical gate never lowers the entropy of the working bit.

    So an input whose gates are a superset of another's has at least its entropy. Where the target requires less, the
    optimum for that pair is halfway between their angles. Each input bit gives one pairing of the inputs.
    """
    uncertainty_angles = np.arccos(np.abs(1 - 2 * target.probabilities))
    log_overlaps = []
    for bit in range(machine.bits):
        subset_angles, superset_angles = uncertainty_angles.reshape(-1, 2, 1 << bit).swapaxes(0, 1)
        log_overlaps.append(2 * np.log(np.cos(np.fmax(subset_angles - superset_angles, 0) / 4)).sum())
    return float(np.exp(min(log_overlaps) / target.inputs.size))
