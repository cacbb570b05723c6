"""PUBs that run an independent copy of a circuit of several qubits in each slot of a device."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.primitives import DataBin

from qusfc.backends.device.calibration import Calibration
from qusfc.backends.device.circuit_emulation import CalibratedChannelModel, GateErrorModel, GlobalDepolarisingModel
from qusfc.backends.device.jobs import Counts, Pub, ResourceUsage
from qusfc.backends.device.routing import Router
from qusfc.backends.device.slot_selection import PackingOptions, SlotPattern, select_slots
from qusfc.errors import BackendError, InputError
from qusfc.ir.circuit_parts import find_connected_qubits
from qusfc.ir.lowered_circuit import LoweredCircuit
from qusfc.noise.readout import apply_per_qubit_matrices, build_confusion_matrices

# A gate's cost in control instructions, with an allowance for routing. The true cost depends on the current layout, so
# this replaces it where it is the larger, and a resumed run partitions its jobs as before.
_NOMINAL_GATE_COST = 10
# A slot's register names the physical qubit of each of its bits, and is a stored format. The process that collects the
# result may be a later one, which sees other hardware and would route the circuit differently.
_REGISTER_NAME = "y_slot{index}_qubits_{qubits}"
_REGISTER_PATTERN = re.compile(r"y_slot(\d+)_qubits_([\d_]+)")


class _Placement(NamedTuple):
    """The physical qubit of each outcome bit of a circuit in one slot, and its gate errors there."""

    measured_qubits: np.ndarray
    error_model: GateErrorModel


class RoutedStructure:
    """A circuit that each slot of a `RoutedPub` runs. It is routed anew for each shape of slot.

    Args:
        simulates_gate_errors: Whether an emulation simulates each gate's error, as opposed to only counting costs.

    Attributes:
        best_slot, routed: The device's best slot at present, and the circuit for it.
        success_probability: The probability of no gate error there.
        duration, instruction_cost: The seconds and the control instructions of one execution there.

    Raises:
        InputError: If the device has no slot for the circuit.
    """

    def __init__(self, circuit: LoweredCircuit, router: Router, *, simulates_gate_errors: bool) -> None:
        self.circuit = circuit
        self.router = router
        self.pattern = SlotPattern.from_circuit(circuit)
        self._model_class = CalibratedChannelModel if simulates_gate_errors else GlobalDepolarisingModel
        self._placements: dict[tuple[int, ...], _Placement] = {}
        slots = select_slots(router.calibration, self.pattern, PackingOptions())
        if not slots.size:
            raise InputError(_describe_missing_slot(circuit.qubits, router.calibration, router.device_name))
        self.best_slot: list[int] = slots[0].tolist()
        self.routed = router.route_circuit(circuit, self.best_slot)
        self.success_probability = self.routed.compute_success_probability(router.target, self.best_slot)
        self.duration = self.routed.compute_duration(router.target, self.best_slot)
        self.instruction_cost = max(self.routed.instruction_cost, _NOMINAL_GATE_COST * len(circuit.gates))

    def describe(self) -> str:
        return self.circuit.digest

    def create_pub(self, values: np.ndarray, used_shots: np.ndarray, qubits: np.ndarray) -> RoutedPub:
        return RoutedPub(values, used_shots, self, qubits)

    def get_calibrated_qubits(self, qubits: np.ndarray) -> np.ndarray:
        # Routing decides which of them are measured.
        return qubits

    def is_executable(self, slot: Sequence[int]) -> bool:
        """Return whether the couplers that work at present connect the qubits of `slot` as the circuit needs."""
        calibration = self.router.calibration
        if calibration.couplers is None:
            return True
        couplers = [
            (slot.index(first), slot.index(second))
            for first, second in calibration.working_couplers
            if first in slot and second in slot
        ]
        required_count = len(find_connected_qubits(self.pattern.pairs, len(slot)))
        return len(find_connected_qubits(couplers, len(slot))) <= required_count

    def get_placement(self, slot: Sequence[int]) -> _Placement:
        """Return what an emulation needs of the physical qubits `slot`."""
        key = tuple(slot)
        if key not in self._placements:
            # The budget check of a resumed run can meet a slot that has failed since, and that will be remapped.
            working_slot = slot if self.is_executable(slot) else self.best_slot
            routed = self.router.route_circuit(self.circuit, working_slot)
            error_model = self._model_class(routed, self.router.target, working_slot)
            self._placements[key] = _Placement(np.take(slot, routed.measured_indices), error_model)
        return self._placements[key]


@dataclass(frozen=True, eq=False)
class RoutedPub(Pub):
    """Its `values` are each cell's parameters, [bindings, slots, parameters].

    Its counts have ``"counts"``, [bindings, slots, outcomes], and the ``"qubits"`` of the bits, [slots, bits].
    """

    structure: RoutedStructure

    def compute_binding_usage(self, shots: int) -> ResourceUsage:
        return ResourceUsage(
            executions=shots,
            instructions=self.structure.instruction_cost,
            parameters=self.values[0].size,
            result_bits=shots * len(self.qubits) * len(self.structure.circuit.measured),
        )

    def estimate_duration(self) -> float:
        return self.structure.duration

    def build_slot_circuit(self, index: int, slot: Sequence[int], parameters: Sequence[Parameter]) -> QuantumCircuit:
        routed = self.structure.router.route_circuit(self.structure.circuit, slot)
        circuit = routed.circuit.assign_parameters(dict(zip(routed.parameters, parameters, strict=True)), strict=False)
        qubit_names = "_".join(str(slot[qubit_index]) for qubit_index in routed.measured_indices)
        register = ClassicalRegister(
            len(routed.measured_indices), _REGISTER_NAME.format(index=index, qubits=qubit_names)
        )
        circuit.add_register(register)
        circuit.measure(routed.measured_indices, register)
        return circuit

    def extract_counts(self, data: DataBin) -> Counts:
        counts = self._allocate_counts()
        for match in filter(None, map(_REGISTER_PATTERN.fullmatch, data)):
            index = int(match[1])
            counts["dropped"][index] = False
            counts["qubits"][index] = list(map(int, match[2].split("_")))
            counts["counts"][:, index] = self._count_outcomes(data[match[0]].array, self.used_shots[:, index])
        if counts["dropped"].all():
            raise BackendError(f"the result has no output register: its registers are {list(data)}")
        return counts

    def emulate(self, calibration: Calibration, shots: int, rng: np.random.Generator) -> Counts:
        """Sample counts with each slot's model of gate error, and the readout errors of `calibration`."""
        counts = self._allocate_counts()
        counts["dropped"][:] = False
        for index, slot in enumerate(self.qubits.tolist()):
            measured_qubits, error_model = self.structure.get_placement(slot)
            probabilities = error_model.compute_probabilities(self.values[:, index].T, shots, rng)
            confusion_matrices = build_confusion_matrices(*calibration.readout[:, measured_qubits])
            probabilities = apply_per_qubit_matrices(confusion_matrices, probabilities)
            probabilities /= probabilities.sum(axis=0)
            counts["qubits"][index] = measured_qubits
            counts["counts"][:, index] = rng.multinomial(self.used_shots[:, index], probabilities.T)
        return counts

    def _allocate_counts(self) -> Counts:
        """Return the counts of a PUB in which no slot ran."""
        bit_count = len(self.structure.circuit.measured)
        return {
            "qubits": self.qubits[:, :bit_count].copy(),
            "angles": self.values,
            "counts": np.zeros((*self.used_shots.shape, 1 << bit_count), np.int32),
            "dropped": np.ones(len(self.qubits), dtype=bool),
        }

    def _count_outcomes(self, packed_bits: np.ndarray, max_shots: np.ndarray) -> np.ndarray:
        """Count each binding's outcomes among its first `max_shots`: [bindings, outcomes].

        `packed_bits` is [bindings, shots, bytes], with bit 0 in the last byte.
        """
        outcomes = packed_bits @ 256 ** np.arange(packed_bits.shape[-1])[::-1]
        outcome_count = 1 << len(self.structure.circuit.measured)
        return np.array(
            [np.bincount(row[:limit], minlength=outcome_count) for row, limit in zip(outcomes, max_shots, strict=True)]
        )


def _describe_missing_slot(qubit_count: int, calibration: Calibration, device_name: str) -> str:
    device_qubit_count = calibration.gate_error.size
    failed_qubits = calibration.find_failed_qubits()
    if qubit_count > device_qubit_count:
        return f"the circuit needs {qubit_count} qubits, and {device_name} has {device_qubit_count}"
    if qubit_count > device_qubit_count - len(failed_qubits):
        return (
            f"the circuit needs {qubit_count} qubits, and {device_name} has {device_qubit_count - len(failed_qubits)} "
            f"that work: qubits {sorted(failed_qubits)} have failed. Use fewer qubits or another device"
        )
    couplers = calibration.working_couplers
    connected_count = max(map(len, find_connected_qubits(couplers, device_qubit_count)))
    cause = f"its operational couplers connect at most {connected_count} working qubits"
    if not couplers:
        cause = "none of its couplers is operational"
    return (
        f"the circuit entangles {qubit_count} qubits, and by the calibration data of {device_name} {cause}: "
        "use another device"
    )
