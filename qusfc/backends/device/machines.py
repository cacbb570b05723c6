"""Machines on a device: from one step's requests to one-qubit circuits, and from their counts to estimates."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qusfc.backends.contract import Estimate, Program, Template
from qusfc.backends.device.calibration import Calibration
from qusfc.backends.device.mitigation import CountAccumulator
from qusfc.backends.device.one_qubit_pubs import CircuitStructure
from qusfc.backends.device.packed_jobs import JobResult, SlotQubits
from qusfc.backends.device.packing import CircuitGroup, sample_phase_flips
from qusfc.backends.device.pulse_simulation import compute_one_probabilities
from qusfc.errors import InputError
from qusfc.machines.circuits import compute_gate_angles
from qusfc.machines.machine import Machine
from qusfc.noise.readout import apply_readout_error

# The limit on the angles of one step: about a gigabyte, with its copies.
MAX_STEP_ANGLES = 4 * 10**7


class MachineProgram(Program):
    """A machine's circuits, as one-qubit circuits to be packed on `slot_qubits`: see `OneQubitPub`."""

    def __init__(
        self, template: Template, calibration: Calibration, slot_qubits: np.ndarray, mitigation: bool, is_exact: bool
    ) -> None:
        if template.form == "measured" and not calibration.supports_mid_circuit_measurement:
            raise InputError("form='measured' is unsupported: this device has no mid-circuit measurement")
        self._template = template
        self.inputs = template.inputs
        self.is_exact = is_exact
        self.slot_qubits = slot_qubits
        self.mitigation = mitigation
        working_qubits = slot_qubits[:, 0]
        self._pulse_noise = calibration.compute_pulse_noise()[:, working_qubits]
        readout_errors = calibration.readout[:, working_qubits]
        self._unmitigated_errors = np.zeros_like(readout_errors) if mitigation else readout_errors
        self.readout_error = float(readout_errors.mean()) if mitigation else 0.0

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        """Return the limit of an emulation's estimates as the shots grow, which is the mean over its qubits."""
        machine = self._template.machine
        angles = compute_gate_angles(machine, values).transpose(2, 0, 1)
        probabilities = np.empty((len(self.inputs), values.shape[1]))
        for output, x in enumerate(self.inputs):
            gates = machine.acting(x)
            dephasing = machine.dephasing_after(gates)
            for row, row_angles in enumerate(angles[:, gates]):
                slot_angles = np.tile(row_angles, (1, len(self.slot_qubits), 1, 1))
                slot_probabilities = compute_one_probabilities(slot_angles, dephasing, self._pulse_noise)
                probabilities[output, row] = apply_readout_error(slot_probabilities, *self._unmitigated_errors).mean()
        return probabilities

    def count_max_row_angles(self, shots: int) -> int:
        """Return an upper bound on the angles of one row, which has a circuit for each pattern of phase flips."""
        machine = self._template.machine
        angle_count = 0
        for gates in map(machine.acting, self.inputs):
            flip_count = 0
            if self._template.form != "measured":
                flip_count = int(np.count_nonzero(machine.dephasing_after(gates)[:-1]))
            angle_count += 3 * gates.size * min(shots, 2**flip_count)
        return angle_count

    def generate_groups(
        self, values: np.ndarray, shots: int, first_index: int, rng: np.random.Generator
    ) -> Iterator[CircuitGroup]:
        """Yield the circuits of each input. Their estimates are indexed from `first_index`, through [inputs, rows]."""
        machine = self._template.machine
        form = self._template.form
        row_count = values.shape[1]
        angles = compute_gate_angles(machine, values).transpose(2, 0, 1)
        for output, x in enumerate(self.inputs):
            gates = machine.acting(x)
            dephasing = np.zeros(machine.gates)
            # The measured form dephases by its measurements, and a flip after the last gate changes no outcome.
            if form != "measured":
                dephasing[gates[:-1]] = machine.dephasing_after(gates)[:-1]
            if form == "dynamic":
                gates = np.arange(machine.gates)
                structure = CircuitStructure(form, machine.gates, Machine(machine.bits), x)
            else:
                structure = CircuitStructure(form, gates.size)
            estimate_indices = first_index + output * row_count + np.arange(row_count)
            group = CircuitGroup(structure, angles[:, gates], np.full(row_count, shots), estimate_indices)
            yield sample_phase_flips(group, dephasing[gates], rng)


class OneQubitRequest(NamedTuple):
    """A request for `shots` of each input and each row of `values`."""

    program: MachineProgram
    values: np.ndarray
    shots: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.program.inputs), self.values.shape[1]

    @property
    def size(self) -> int:
        return len(self.program.inputs) * self.values.shape[1]


class OneQubitBatch:
    """The one-qubit circuits of a step, and their counts so far.

    Attributes:
        groups, slot_qubits: The circuits, and the slots of each of their structures.
    """

    def __init__(self, requests: Sequence[OneQubitRequest], rng: np.random.Generator) -> None:
        _check_angle_count(requests)
        self._requests = requests
        self._offsets = np.cumsum([0, *(request.size for request in requests)])
        self._accumulator = CountAccumulator(int(self._offsets[-1]))
        self.groups: list[CircuitGroup] = []
        self.slot_qubits: SlotQubits = {}
        for request, offset in zip(requests, self._offsets, strict=False):
            if not request.size:
                continue
            for group in request.program.generate_groups(request.values, request.shots, offset, rng):
                self.groups.append(group)
                self.slot_qubits[group.structure] = request.program.slot_qubits

    def add_job(self, result: JobResult) -> None:
        """Add the counts of this batch's PUBs."""
        results = [
            (cells.counts, cells.estimate_indices) for cells in result.cells if cells.structure in self.slot_qubits
        ]
        if results:
            self._accumulator.add_job(results, result.calibration_counts)

    def compute_estimates(self) -> list[Estimate]:
        """Return an estimate for each request."""
        requests = self._requests
        sizes = np.diff(self._offsets)
        shots = np.repeat([request.shots for request in requests], sizes)
        input_counts = np.repeat([len(request.program.inputs) for request in requests], sizes)
        probabilities, variances = self._accumulator.compute_estimates(shots, input_counts)
        return [
            Estimate(probabilities[start:stop].reshape(request.shape), variances[start:stop].reshape(request.shape))
            for request, (start, stop) in zip(requests, pairwise(self._offsets), strict=True)
        ]


def _check_angle_count(requests: Sequence[OneQubitRequest]) -> None:
    angle_count = sum(values.shape[1] * program.count_max_row_angles(shots) for program, values, shots in requests)
    if angle_count > MAX_STEP_ANGLES:
        raise InputError(
            f"one step needs up to {angle_count:,} angles, and the maximum is {MAX_STEP_ANGLES:,}: "
            "use fewer trials, bits or shots"
        )
