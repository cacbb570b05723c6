"""`study_advantage`: the measured success of one qubit against N, beside the exact limit of one classical bit."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from scipy.optimize import brentq

from qusfc.backends.contract import MAX_SHOTS, Backend, Template
from qusfc.backends.execution import ExecutionContext
from qusfc.backends.machine_evaluation import RotationBatch, evaluate_rotation_batches
from qusfc.backends.registry import BackendLike, create_context, resolve_backend
from qusfc.errors import InputError
from qusfc.learning.branching.classical_limit import compute_classical_limit
from qusfc.learning.branching.learn import learn_branching_program
from qusfc.learning.branching.program import BranchingProgram, check_step_gates
from qusfc.machines.rotations import Rotations
from qusfc.noise.description import Noise
from qusfc.noise.resolution import NoiseLike
from qusfc.numerics.bounded_mean import compute_mean_interval
from qusfc.runner.progress import create_progress_bar
from qusfc.storage.paths import FilePath
from qusfc.studies.advantage_inputs import InputSample, select_inputs
from qusfc.studies.advantage_results import DEPHASING_RATES, AdvantageResult, AdvantageStudy, exceeds_limit
from qusfc.targets.named import TARGET_NAMES
from qusfc.targets.symmetric import MAX_SYMMETRIC_BITS, BranchingTarget, BranchingTargetLike, resolve_branching_target
from qusfc.validation import check_float, check_integer
lazy from qusfc.backends.device.backend import Device
lazy from qusfc.backends.device.machines import MachineProgram

DEFAULT_BITS = range(3, 16)
DEFAULT_MAX_INPUTS = 512
MAX_INPUTS = 1 << 16
# With shots="auto", the shots of each N, which are divided among its inputs.
AUTO_TOTAL_SHOTS = 8192
# The qubits on which a named device packs the circuits. Each depth is a circuit of its own on all of them, so the size
# of the upload and the time to transpile grow with this number, while the QPU time is mostly the jobs' fixed cost.
DEFAULT_PACKED_QUBITS = 16

_CONFIDENCE = 0.99


class _Experiment(NamedTuple):
    """A program, its inputs and the shots of each input."""

    program: BranchingProgram
    classical_limit: float
    sample: InputSample
    shots: int | None


class AdvantagePlan(NamedTuple):
    """The learned programs and sampled inputs of a study, which any backend can run.

    Attributes:
        target: The target's name or text.
        dephasing: The γ of the random phase flips after each gate.
    """

    target: str
    dephasing: float
    seed: int
    experiments: tuple[_Experiment, ...]

    def measure_success(self, *, backend: Backend, seed: int) -> list[float]:
        """Run all the programs in one step, and return the success of each."""
        rng = np.random.default_rng(seed)
        batches = [_build_batch(experiment, self.dephasing, rng) for experiment in self.experiments]
        outcomes = evaluate_rotation_batches(batches, ExecutionContext(backend, None, seed))
        successes = []
        for experiment, one_probabilities in zip(self.experiments, outcomes, strict=True):
            input_means = one_probabilities.reshape(experiment.sample.inputs.size, -1).mean(axis=1)
            successes.append(experiment.sample.compute_success(input_means))
        return successes

    def compute_digest(self, backend: Backend) -> str:
        """Return the hash that identifies this plan's run on `backend`, in a journal and in a report."""
        digest = hashlib.sha256(f"{backend.name} {self.seed} {self.dephasing}".encode())
        for program, _, sample, shots in self.experiments:
            digest.update(f"{program.bits} {shots}".encode())
            for array in (program.controls, program.angles.astype(np.float32), sample.inputs):
                digest.update(array.tobytes())
        return digest.hexdigest()


def study_advantage(
    target: BranchingTargetLike = "majority",
    bits: int | Iterable[int] | None = None,
    *,
    backend: BackendLike = "native",
    noise: NoiseLike = None,
    shots: int | str | None = "auto",
    max_inputs: int = DEFAULT_MAX_INPUTS,
    dephasing: float = 0.0,
    seed: int | None = None,
    budget: float | None = None,
    instance: str | None = None,
    store: FilePath | None = None,
    qubits: int | None = None,
    progress: bool = False,
) -> AdvantageStudy:
    """Learn a branching program for each N, and score its raw outcomes on `backend` against the classical limit.

    A device runs all N in the same packed jobs, with no readout mitigation.

    Args:
        target: Any target of `compute_classical_limit`.
        bits: One N or several. The default is 3 to 15 for a named target, and otherwise the target's own.
        backend, noise: As in `qusfc.probabilities`. A `Device` must have ``mitigation=False``.
        shots: The shots of each input, None for exact values, or ``"auto"`` to divide 8,192 among each N's inputs.
        max_inputs: If the target has more labelled inputs, this many are sampled uniformly.
        dephasing: γ, added by a random phase flip after each gate of each shot. Unlike `noise`, it works on a device.
        seed: Makes the programs, inputs and shots repeatable. On a real device, None is the store's seed.
        budget, instance, store, qubits: As in `Device`, and only for one. A named device packs on 16 qubits by default.
        progress: Whether to show a progress bar on standard error.

    Raises:
        BudgetError: If the estimated cost exceeds `budget`. No job is then submitted.

    Example:
        >>> (result,) = study_advantage("slsb", 7, seed=1).results
        >>> result.classical_limit, result.has_advantage
        (0.6171875, True)
    """
    resolved_backend = resolve_raw_backend(backend, noise, budget=budget, instance=instance, store=store, qubits=qubits)
    resolved_seed = resolved_backend.seed(seed)
    plan = create_plan(
        target, bits, shots=shots, max_inputs=max_inputs, dephasing=dephasing, seed=resolved_seed, progress=progress
    )
    return run_plan(plan, resolved_backend)


def run_plan(plan: AdvantagePlan, backend: Backend) -> AdvantageStudy:
    """Run `plan` within the budget of `backend`, and add the intervals and dephasing curves."""
    qubit_count = _check_raw_device(backend) if backend.is_device else None
    digest = plan.compute_digest(backend)
    initial_seconds = backend.seconds
    with ExecutionContext(backend, None, plan.seed).open_run("advantage", digest) as run:
        run.check_budget(
            lambda context: plan.measure_success(backend=context.backend, seed=context.seed),
            "the advantage study",
            "bits, shots or inputs",
        )
        successes = plan.measure_success(backend=backend, seed=plan.seed)
    return AdvantageStudy(
        target=plan.target,
        backend=backend.name.partition(",")[0],
        qubit_count=qubit_count,
        is_real=backend.is_real,
        noise=backend.noise,
        dephasing=plan.dephasing,
        seed=plan.seed,
        digest=digest,
        qpu_seconds=backend.seconds - initial_seconds if backend.is_device else None,
        results=tuple(map(_summarise_experiment, plan.experiments, successes, strict=True)),
    )


def resolve_raw_backend(
    backend: BackendLike,
    noise: NoiseLike = None,
    *,
    budget: float | None = None,
    instance: str | None = None,
    store: FilePath | None = None,
    qubits: int | None = None,
) -> Backend:
    """Return `backend` without readout mitigation, which a classical bit could not apply either."""
    resolved = resolve_backend(backend, noise, budget=budget, instance=instance)
    if resolved.is_device and not isinstance(backend, Backend):
        if qubits is None and isinstance(backend, str):
            qubits = DEFAULT_PACKED_QUBITS
        return Device(backend, budget=budget, instance=instance, store=store, mitigation=False, qubits=qubits)
    for name, value in (("store", store), ("qubits", qubits)):
        if value is not None:
            remedy = "pass it to Device" if resolved.is_device else "remove it, or use a device"
            raise InputError(f"{name}={value} has no effect on the backend {resolved.name}: {remedy}")
    return resolved


def create_plan(
    target: BranchingTargetLike,
    bits: int | Iterable[int] | None,
    *,
    shots: int | str | None,
    max_inputs: int,
    dephasing: float,
    seed: int,
    progress: bool = False,
) -> AdvantagePlan:
    """Validate the arguments of `study_advantage`, and then learn its programs and sample their inputs."""
    max_inputs = check_integer("max_inputs", max_inputs, 1, MAX_INPUTS)
    dephasing = check_float("dephasing", dephasing, 0, 1)
    shot_count = None if shots in (None, "auto") else check_integer("shots", shots, 1, MAX_SHOTS)
    if dephasing and shots is None:
        raise InputError(f"dephasing={dephasing:g} is sampled for each shot: set shots, or use noise for exact values")
    name = target.strip().lower() if isinstance(target, str) else None
    is_named = name in TARGET_NAMES
    targets = _resolve_targets(target, DEFAULT_BITS if bits is None and is_named else bits)
    # The limits come first, so that a target that is too large is rejected before any learning.
    classical_limits = [float(compute_classical_limit(resolved)) for resolved in targets]

    experiments = []
    step_gate_count = 0
    progress_bar = create_progress_bar(targets, enabled=progress, desc="Learning", unit="program")
    for resolved, classical_limit in zip(progress_bar, classical_limits, strict=True):
        program = learn_branching_program(resolved, seed=seed)
        sample = select_inputs(resolved, max_inputs, np.random.default_rng([seed, resolved.bits]))
        if shots == "auto":
            shot_count = math.ceil(AUTO_TOTAL_SHOTS / sample.inputs.size)
        circuits_per_input = shot_count if dephasing and shot_count else 1
        step_gate_count += sample.inputs.size * circuits_per_input * program.controls.size
        check_step_gates(step_gate_count, "bits, inputs or shots" if dephasing else "bits or inputs")
        experiments.append(_Experiment(program, classical_limit, sample, shot_count))
    description = name if name and is_named else targets[0].brief
    return AdvantagePlan(description, dephasing, seed, tuple(experiments))


def _check_raw_device(device: Backend) -> int:
    """Reject a device that mitigates readout, and return the number of qubits on which it packs circuits."""
    program = cast("MachineProgram", device.compile_template(Template(Rotations(1))))
    if program.mitigation:
        raise InputError(f"the study scores raw outcomes, but {device.name} mitigates readout: set mitigation=False")
    return len(program.slot_qubits)


def _resolve_targets(target: BranchingTargetLike, bits: int | Iterable[int] | None) -> Sequence[BranchingTarget]:
    if bits is None:
        return [resolve_branching_target(target)]
    values = bits if isinstance(bits, Iterable) and not isinstance(bits, str) else [bits]
    bit_counts = sorted({check_integer("bits", value, 1, MAX_SYMMETRIC_BITS) for value in values})
    if not bit_counts:
        raise InputError(f"bits must have at least one value, not {bits!r}")
    return [resolve_branching_target(target, bit_count) for bit_count in bit_counts]


def _build_batch(experiment: _Experiment, dephasing: float, rng: np.random.Generator) -> RotationBatch:
    program, _, sample, shots = experiment
    acting = program.find_acting_gates(sample.inputs)
    if not dephasing or shots is None:
        return RotationBatch(program.angles, acting, shots)
    # Each shot draws its own flips, so each is a circuit of its own.
    acting = acting.repeat(shots, axis=0)
    return RotationBatch(program.angles, acting, 1, phase_flips=rng.random(acting.shape) < dephasing / 2)


def _summarise_experiment(experiment: _Experiment, success: float) -> AdvantageResult:
    program, classical_limit, sample, shots = experiment
    input_count = sample.inputs.size
    if not sample.is_exhaustive:
        # The shots of one sampled input are correlated through that input, so each input counts as one observation.
        interval = compute_mean_interval(success, input_count, _CONFIDENCE)
    elif shots is None:
        interval = (success, success)
    else:
        interval = compute_mean_interval(success, input_count * shots, _CONFIDENCE)
    dephased_success = np.array([_simulate_dephased_success(experiment, rate) for rate in DEPHASING_RATES])
    return AdvantageResult(
        program=program,
        classical_limit=classical_limit,
        success=success,
        interval_99=interval,
        input_count=input_count,
        is_exhaustive=sample.is_exhaustive,
        shots=shots,
        dephased_success=dephased_success,
        critical_dephasing=_find_critical_dephasing(experiment, dephased_success),
    )


def _simulate_dephased_success(experiment: _Experiment, dephasing: float) -> float:
    program, _, sample, _ = experiment
    batch = RotationBatch(program.angles, program.find_acting_gates(sample.inputs), None)
    context = create_context("native", noise=Noise(dephasing=dephasing)).with_seed(0)
    return sample.compute_success(evaluate_rotation_batches([batch], context)[0])


def _find_critical_dephasing(experiment: _Experiment, dephased_success: np.ndarray) -> float | None:
    """Return the lowest γ at which the simulated success falls to the classical limit, or None if there is none."""
    limit = experiment.classical_limit
    index = int(np.argmin([exceeds_limit(success, limit) for success in dephased_success]))
    if index == 0:
        return None
    if dephased_success[index] >= limit:
        return float(DEPHASING_RATES[index])
    compute_success = partial(_simulate_dephased_success, experiment)
    return brentq(lambda rate: compute_success(rate) - limit, *DEPHASING_RATES[index - 1 : index + 1], xtol=1e-5)
