"""Evaluates the requests of one step, for machines and for general circuits, in the same packed jobs."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from qusfc.backends.contract import Estimate, Request, Template
from qusfc.backends.device.circuits import DeviceCircuitProgram, RotationSequence
from qusfc.backends.device.jobs import SEED_LIMIT, ExecuteJob, SlotStructure
from qusfc.backends.device.machines import MachineProgram, OneQubitBatch, OneQubitRequest
from qusfc.backends.device.packed_jobs import PackedSampler
from qusfc.backends.device.packing import count_needed_slots, merge_groups, shuffle_group
from qusfc.backends.device.program_compiler import ProgramCompiler
from qusfc.backends.device.routed_batch import RoutedBatch, RoutedRequest
from qusfc.backends.device.unpacked_runs import run_unpacked_request
from qusfc.errors import InputError
from qusfc.ir.circuit_parts import multiply_marginals
from qusfc.machines.rotations import Rotations

# The limit on the shots of all the circuits of one step: hours of QPU time even when packed.
MAX_STEP_SHOTS = 10**10

type _PartRequest = OneQubitRequest | RoutedRequest


class StepIdentity(NamedTuple):
    """The values derived from a step's content. Both are stored formats.

    Attributes:
        seed: Seeds the step's packing and jobs, and so feeds their digests.
        run_id: The id of the step as a run of its own. It covers the values too, since steps can share their keys.
    """

    seed: int
    run_id: str


def identify_step(device_name: str, requests: Sequence[Request]) -> StepIdentity:
    """Hash the shots, keys and values of `requests`."""
    key_hash = hashlib.sha256(device_name.encode())
    for request in requests:
        key_hash.update(f"{request.shots}".encode() + np.asarray(request.keys).tobytes())
    run_hash = hashlib.sha256(key_hash.digest() + b"".join(request.values.tobytes() for request in requests))
    return StepIdentity(int(key_hash.hexdigest(), 16), run_hash.hexdigest())


class StepRunner:
    """Runs one step. Every request must have shots, and a program from `compiler`."""

    def __init__(self, compiler: ProgramCompiler, execute: ExecuteJob, mitigation: bool, seed: int) -> None:
        self._compiler = compiler
        self._execute = execute
        self._mitigation = mitigation
        self._rng = np.random.default_rng(seed)
        self._identity_values: dict[SlotStructure, np.ndarray] = {}

    def run(self, requests: Sequence[Request]) -> list[Estimate]:
        """Return an estimate for each of `requests`."""
        programs = [request.program for request in requests if isinstance(request.program, DeviceCircuitProgram)]
        if not self._compiler.packs_circuits and any(program.circuit.qubits > 1 for program in programs):
            return list(map(self._run_unpacked_request, requests))
        part_requests = [part for request in requests for part in self._split_request(request)]
        estimates = iter(self._run_parts(part_requests, is_general=bool(programs) and self._compiler.packs_circuits))
        results = []
        for program, values, *_ in requests:
            if isinstance(program, DeviceCircuitProgram):
                marginals = [_get_outcome_probabilities(next(estimates)) for _ in program.parts]
                results.append(Estimate(multiply_marginals(program.parts, marginals, values.shape[1])))
            else:
                results.append(next(estimates))
        return results

    def _split_request(self, request: Request) -> list[_PartRequest]:
        """Return a request for each part of a general circuit, or the one request of a machine."""
        program = request.program
        shots = cast(int, request.shots)
        if not isinstance(program, DeviceCircuitProgram):
            return [OneQubitRequest(cast(MachineProgram, program), request.values, shots)]
        part_requests: list[_PartRequest] = []
        for part, compiled_part in zip(program.parts, program.compiled_parts, strict=True):
            values = request.values[part.parameter_indices]
            if isinstance(compiled_part, RotationSequence):
                machine_program = self._compiler.compile_template(Template(Rotations(compiled_part.gate_count)))
                part_requests.append(OneQubitRequest(machine_program, compiled_part.compute_angles(values), shots))
                continue
            part_requests.append(RoutedRequest(compiled_part, values, shots))
            if self._mitigation and request.identity_values is not None:
                self._identity_values[compiled_part] = request.identity_values[part.parameter_indices].T
        return part_requests

    def _run_parts(self, requests: Sequence[_PartRequest], *, is_general: bool) -> list[Estimate]:
        """Run `requests` in the same jobs. With `is_general` they are shuffled, and take only the slots they need."""
        _check_shot_count(requests)
        one_qubit_batch = OneQubitBatch([item for item in requests if isinstance(item, OneQubitRequest)], self._rng)
        routed_batch = RoutedBatch([item for item in requests if isinstance(item, RoutedRequest)])
        groups = merge_groups([*one_qubit_batch.groups, *(item for item in routed_batch.groups if item.shots.size)])
        slot_qubits = dict(one_qubit_batch.slot_qubits)
        shots = [request.shots for request in requests]
        sampler = PackedSampler(self._execute, self._mitigation, max(shots, default=0), self._rng)
        if is_general:
            groups = [shuffle_group(group, self._rng) for group in groups]
            for group in groups:
                slots = slot_qubits.get(group.structure, self._select_slots(group.structure))
                slot_qubits[group.structure] = slots[: count_needed_slots(group)]
            sampler.preferred_shots = sorted(set(shots))
            sampler.identity_values = self._identity_values
            sampler.select_other_slots = self._select_slots
        for result in sampler.generate_results(groups, slot_qubits):
            one_qubit_batch.add_job(result)
            routed_batch.add_job(result)
        one_qubit_estimates = iter(one_qubit_batch.compute_estimates())
        routed_estimates = map(Estimate, routed_batch.compute_frequencies())
        return [next(routed_estimates if isinstance(item, RoutedRequest) else one_qubit_estimates) for item in requests]

    def _select_slots(self, structure: SlotStructure, excluded_qubits: frozenset[int] = frozenset()) -> np.ndarray:
        slots = self._compiler.select_slots(structure.pattern, excluded_qubits)
        if not slots.size and not excluded_qubits:
            raise InputError(
                f"when this run began, the device had no {structure.pattern.qubit_count} connected, working qubits "
                "for this circuit: use another seed or store"
            )
        return slots

    def _run_unpacked_request(self, request: Request) -> Estimate:
        structure = self._compiler.route_circuit(cast(DeviceCircuitProgram, request.program).circuit)
        routed_request = RoutedRequest(structure, request.values, cast(int, request.shots))
        seed = int(self._rng.integers(SEED_LIMIT))
        return Estimate(run_unpacked_request(routed_request, self._mitigation, self._execute, seed))


def _get_outcome_probabilities(estimate: Estimate) -> np.ndarray:
    """Return [outcomes, rows] for a part's estimate. That of a one-qubit part holds only Pr(1)."""
    probabilities = estimate.probabilities
    return np.vstack([1 - probabilities, probabilities]) if len(probabilities) == 1 else probabilities


def _check_shot_count(requests: Sequence[_PartRequest]) -> None:
    shot_count = sum(request.size * request.shots for request in requests)
    if shot_count > MAX_STEP_SHOTS:
        raise InputError(
            f"one step needs {shot_count:,} shots, and the maximum is {MAX_STEP_SHOTS:,}: "
            "use adaptive shots, or fewer trials, rows or shots"
        )
