"""Transpiles a general circuit to a device's native gates, within the qubits of one slot."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import permutations

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.transpiler import Target, TranspilerError, generate_preset_pass_manager

from qusfc.backends.device.calibration import Calibration, get_instruction_properties, is_operational
from qusfc.backends.device.introspection import read_calibration
from qusfc.backends.device.jobs import compute_instruction_cost
from qusfc.errors import InputError
from qusfc.ir.lowered_circuit import LoweredCircuit

_IN_PARALLEL_VARIABLE = "QISKIT_IN_PARALLEL"

# The name and the qubits of each operational two-qubit gate of a slot, by the slot's own qubit indices.
type _SlotGates = tuple[tuple[str, tuple[int, ...]], ...]


class RoutedCircuit:
    """A circuit in native gates, whose qubit i is the qubit i of a slot.

    Attributes:
        circuit: The gates, without measurements.
        parameters: Its parameters, in the order of a row.
        instructions: The name and the qubits of each gate and measurement.
        measured_indices: The qubit of `circuit` for each bit of an outcome.
        instruction_cost: The control instructions of the busiest qubit.
    """

    def __init__(self, lowered_circuit: LoweredCircuit, slot_target: Target | None, device_name: str) -> None:
        measured_circuit, self.parameters = lowered_circuit.to_qiskit()
        if slot_target is not None:
            measured_circuit = _transpile_circuit(measured_circuit, slot_target, device_name)
        self.circuit = QuantumCircuit(lowered_circuit.qubits)
        self.instructions: list[tuple[str, list[int]]] = []
        self.measured_indices = [0] * len(lowered_circuit.measured)
        operation_counts = [Counter[str]() for _ in range(lowered_circuit.qubits)]
        for instruction in measured_circuit.data:
            if instruction.name == "barrier":
                continue
            indices = [measured_circuit.find_bit(qubit).index for qubit in instruction.qubits]
            self.instructions.append((instruction.name, indices))
            for index in indices:
                operation_counts[index][instruction.name] += 1
            if instruction.name == "measure":
                self.measured_indices[measured_circuit.find_bit(instruction.clbits[0]).index] = indices[0]
            else:
                self.circuit.append(instruction.operation, indices)
        self.instruction_cost = max(map(compute_instruction_cost, operation_counts))

    def compute_success_probability(self, target: Target | None, slot: Sequence[int]) -> float:
        """Return the probability of no gate error on the physical qubits `slot`, by the errors in `target`."""
        probability = 1.0
        for name, indices in self.instructions:
            if name != "measure":
                error, _ = get_instruction_properties(target, name, tuple(slot[index] for index in indices))
                probability *= compute_gate_success(error, len(indices))
        return probability

    def compute_duration(self, target: Target | None, slot: Sequence[int]) -> float:
        """Return the seconds of one execution on the physical qubits `slot`."""
        end_times = np.zeros(len(slot))
        for name, indices in self.instructions:
            _, duration = get_instruction_properties(target, name, tuple(slot[index] for index in indices))
            end_times[indices] = end_times[indices].max() + duration
        return float(end_times.max())


class Router:
    """Routes circuits by the current state of a Qiskit backend. With no backend, circuits stay as they are."""

    def __init__(self, backend: BackendV2 | None, device_name: str, qubit_count: int) -> None:
        self.device_name = device_name
        self._backend = backend
        self._qubit_count = qubit_count
        self._routed_circuits: dict[tuple[str, _SlotGates], RoutedCircuit] = {}

    @cached_property
    def target(self) -> Target | None:
        """The backend's target. It is cached because Aer rebuilds it on each access."""
        return None if self._backend is None else self._backend.target

    @cached_property
    def calibration(self) -> Calibration:
        """The device's current calibration, which differs from the pinned one in a resumed run."""
        return read_calibration(self._backend, self._qubit_count)

    def route_circuit(self, circuit: LoweredCircuit, slot: Sequence[int]) -> RoutedCircuit:
        """Return `circuit` for the physical qubits `slot`. Slots with the same couplers share one result."""
        slot_gates = self._list_slot_gates(slot)
        key = circuit.digest, slot_gates
        if key not in self._routed_circuits:
            slot_target = None if self.target is None else _build_slot_target(self.target, slot, slot_gates)
            self._routed_circuits[key] = RoutedCircuit(circuit, slot_target, self.device_name)
        return self._routed_circuits[key]

    @cached_property
    def _coupler_gate_names(self) -> list[str]:
        target = self.target or {}
        return [name for name in target if any(qubits and len(qubits) == 2 for qubits in target[name])]

    def _list_slot_gates(self, slot: Sequence[int]) -> _SlotGates:
        return tuple(
            (name, (first, second))
            for name in self._coupler_gate_names
            for first, second in permutations(range(len(slot)), 2)
            if is_operational(self.target, name, (slot[first], slot[second]))
        )


def compute_gate_success(error: float, qubit_count: int) -> float:
    """Return the probability that a gate with the average `error` does not depolarise its qubits."""
    # An average gate error r on d levels is depolarising with the probability r d / (d − 1).
    return max(1 - error / (1 - 0.5**qubit_count), 0)


@contextmanager
def disable_qiskit_threads() -> Iterator[None]:
    """Run Qiskit's Rust passes on the calling thread, as Qiskit does in its own worker processes.

    A forked child inherits Qiskit's thread pool without its threads, and deadlocks on first use.
    """
    if os.environ.get(_IN_PARALLEL_VARIABLE) == "TRUE":
        yield
        return
    os.environ[_IN_PARALLEL_VARIABLE] = "TRUE"
    try:
        yield
    finally:
        os.environ[_IN_PARALLEL_VARIABLE] = "FALSE"


def _build_slot_target(target: Target, slot: Sequence[int], slot_gates: _SlotGates) -> Target:
    """Build a target of one slot alone. Qiskit's routing ignores error rates, so failed couplers must be absent."""
    slot_target = Target(num_qubits=len(slot), dt=target.dt)
    for name in target:
        operation = target.operation_from_name(name)
        if None in target[name]:  # defined on all qubits
            slot_target.add_instruction(operation, name=name)
            continue
        operands = [(index,) for index, qubit in enumerate(slot) if (qubit,) in target[name]]
        properties = dict.fromkeys([*operands, *(qubits for gate_name, qubits in slot_gates if gate_name == name)])
        if properties:
            slot_target.add_instruction(operation, properties, name=name)
    return slot_target


def _transpile_circuit(circuit: QuantumCircuit, target: Target, device_name: str) -> QuantumCircuit:
    # Level 2 tries more layouts and routes than level 1. But its other passes can move gates past measurements.
    level_1_manager = generate_preset_pass_manager(1, target=target, seed_transpiler=0)
    manager = generate_preset_pass_manager(2, target=target, seed_transpiler=0)
    manager.init = level_1_manager.init
    manager.optimization = level_1_manager.optimization
    try:
        with disable_qiskit_threads():
            return manager.run(circuit)
    except TranspilerError as error:
        raise InputError(f"{device_name} cannot run this circuit: {error.message}") from None
