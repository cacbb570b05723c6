"""The strategy, machine and settings that `learn` chooses when the caller omits them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qusfc.errors import InputError
from qusfc.learning.settings import MIN_TOLERANCE, STRATEGIES
from qusfc.learning.shots import PAPER_SHOTS
from qusfc.machines.machine import Machine, check_machine
from qusfc.targets.target import Target
from qusfc.validation import check_choice

type PhaseLike = str | float | Sequence[float]

MAX_JOINT_BITS = 12
# On a device every generation is a job, and a gate that noise keeps from converging would use them all.
_DEVICE_MAX_GENERATIONS = 30


def choose_strategy(strategy: str | None, machine: Machine | str | None, target: Target) -> str:
    """Return the validated `strategy`, or the default for this machine and target if it is None."""
    if strategy is not None:
        return check_choice("strategy", strategy, STRATEGIES)
    if isinstance(machine, Machine) and machine.is_chain:
        return "blocks"
    return "layered" if target.bits > 1 else "joint"


def choose_machine(
    machine: Machine | str | None, target: Target, strategy: str, phase: PhaseLike | None, dephasing: float | None
) -> Machine:
    """Return the machine to train, with `phase`, `dephasing` and the wiring that `strategy` needs applied."""
    if machine is None or isinstance(machine, str):
        kind = check_choice("machine", "quantum" if machine is None else machine, ("quantum", "classical"))
        if kind == "classical":
            machine = Machine.classical(target.bits)
        else:
            machine = Machine(target.bits, "free" if strategy == "layered" else "ti")
    machine = check_machine(machine)
    if machine.bits != target.bits:
        raise InputError(f"the target has {target.bits} input bits, but the machine has {machine.bits}")

    options = {"phase": phase, "dephasing": dephasing}
    changes: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if machine.is_classical and changes:
        arguments = ", ".join(f"{name}={value!r}" for name, value in changes.items())
        raise InputError(f"the classical machine has no coherence, so no phase or dephasing: remove {arguments}")
    if strategy == "blocks":
        changes["wiring"] = "chain"
    machine = replace(machine, **changes)
    _check_strategy(strategy, machine, target)
    return machine


def _check_strategy(strategy: str, machine: Machine, target: Target) -> None:
    """Reject a machine or target that `strategy` cannot learn."""
    if strategy == "joint" and machine.bits > MAX_JOINT_BITS:
        raise InputError(f"bits must be at most {MAX_JOINT_BITS} with strategy=joint, not {machine.bits}")
    if strategy == "layered" and machine.is_chain:
        raise InputError("strategy=layered does not apply to wiring=chain, which has no layers: use blocks or joint")
    if strategy == "blocks" and isinstance(machine.phase, tuple):
        raise InputError(
            f"phase must be ti, free or one angle with strategy=blocks, not a sequence of {len(machine.phase)} angles"
        )
    if strategy == "blocks" and not target.is_deterministic:
        raise InputError(
            f"strategy=blocks needs a target of 0s and 1s, not {target.brief}: each block passes a label to the next"
        )


def compute_part_tolerance(machine: Machine, strategy: str, tolerance: float) -> float:
    """Return the tolerance of each block or gate. Their errors total at most half of the circuit's `tolerance`.

    Example:
        >>> compute_part_tolerance(Machine(4, "free"), "layered", 0.01)
        0.005
        >>> compute_part_tolerance(Machine(3), "blocks", 0.01)
        0.002
    """
    if strategy == "joint":
        return tolerance
    # The number of parts whose errors accumulate in one input, on average.
    if strategy == "blocks":
        part_count = (machine.gates / 2 + 1) / 2
    elif _can_cancel_errors(machine):
        part_count = 1
    else:
        part_count = 1.5**machine.bits
    return max(tolerance / (2 * part_count), MIN_TOLERANCE)


def _can_cancel_errors(machine: Machine) -> bool:
    """Return whether the last gate can undo the errors before it, as a free phase can if they are all coherent."""
    return machine.phase == "free" and not machine.dephasing


def choose_settings(machine: Machine, strategy: str, tolerance: float, is_device: bool) -> dict[str, Any]:
    """Return the default settings that differ from the paper's."""
    defaults: dict[str, Any] = {}
    if is_device:
        defaults["shots"] = "adaptive"
    if strategy == "joint":
        if machine.bits > 1:
            defaults |= {"agents": 50, "weight": 0.5, "max_generations": 3000}
        return defaults

    if strategy == "layered" and not _can_cancel_errors(machine):
        # Only the exact bounds, p = 0 and p = 1, leave no error for later gates to inherit.
        defaults["bounds"] = "clip"
    if is_device:
        defaults["max_generations"] = _DEVICE_MAX_GENERATIONS
    else:
        # Resolving an error of ε takes 1 / ε shots.
        part_tolerance = compute_part_tolerance(machine, strategy, tolerance)
        defaults["shots"] = max(10 ** math.ceil(-math.log10(part_tolerance)), PAPER_SHOTS)
    return defaults
