"""Compiles templates and general circuits into a device's programs, and selects their qubits."""

import math
from functools import cached_property
from statistics import median

import numpy as np

from qusfc.backends.contract import Template
from qusfc.backends.device.circuits import CompiledPart, DeviceCircuitProgram, RotationSequence
from qusfc.backends.device.executor import JobExecutor
from qusfc.backends.device.machines import MachineProgram
from qusfc.backends.device.routed_pubs import RoutedStructure
from qusfc.backends.device.routing import Router, compute_gate_success
from qusfc.backends.device.slot_selection import PackingOptions, SlotPattern, compute_coupler_error, select_slots
from qusfc.errors import InputError
from qusfc.ir.circuit_parts import CircuitPart, extract_part, split_into_parts
from qusfc.ir.lowered_circuit import LoweredCircuit
from qusfc.noise.description import Noise

# Below this probability of running without a gate error, a circuit's results are mostly noise.
_MIN_SUCCESS_PROBABILITY = 0.05


class ProgramCompiler:
    """Compiles programs, and selects slots by the executor's calibration, which a run may have pinned.

    Attributes:
        options: The user's, with the executor's default for the limit on qubits.
    """

    def __init__(self, executor: JobExecutor, mitigation: bool, options: PackingOptions) -> None:
        # Packing would average a noise model's errors over qubits that the user's circuit does not have.
        default_max_qubits = 1 if executor.has_noise_model else executor.max_active_qubits
        self.options = options._replace(max_qubits=options.max_qubits or default_max_qubits)
        self._executor = executor
        self._mitigation = mitigation
        self._structures: dict[str, RoutedStructure] = {}

    @property
    def packs_circuits(self) -> bool:
        """False in a run that version 0.1.0 began."""
        return self._executor.calibration.packs_circuits

    def select_slots(self, pattern: SlotPattern, excluded_qubits: frozenset[int] = frozenset()) -> np.ndarray:
        """Return the physical qubits of each slot for `pattern`, the best first: [slots, qubits]."""
        return select_slots(self._executor.calibration, pattern, self.options, excluded_qubits)

    def select_qubits(self) -> np.ndarray:
        """Return the physical qubits on which one-qubit circuits are packed, the best first."""
        return self.select_slots(SlotPattern())[:, 0].copy()

    def compute_expected_noise(self) -> Noise:
        """Return the mean noise of those qubits that remains after mitigation."""
        return self._executor.calibration.compute_mean_noise(self.select_qubits(), not self._mitigation)

    def compile_template(self, template: Template) -> MachineProgram:
        """Compile a machine's circuits. Raises `InputError` if the device does not support their form."""
        calibration = self._executor.calibration
        if template.form == "dynamic":
            self._check_dynamic_instructions(template)
            slot_qubits = self._select_qubit_pairs()
        else:
            slot_qubits = self.select_slots(SlotPattern())
        return MachineProgram(template, calibration, slot_qubits, self._mitigation, self._executor.is_exact)

    def compile_circuit(self, circuit: LoweredCircuit) -> DeviceCircuitProgram:
        """Compile a general circuit. Raises `InputError` if a part of it does not fit, or would be mostly noise."""
        parts = self._split_circuit(circuit)
        compiled_parts = [self._compile_part(part.circuit) for part in parts]
        rep_delay = self._executor.calibration.rep_delay
        shot_seconds = 0.0
        for part in compiled_parts:
            if isinstance(part, RoutedStructure):
                self._check_success_probability(part)
                shot_seconds += (rep_delay + part.duration) / max(len(self.select_slots(part.pattern)), 1)
            else:
                shot_seconds += rep_delay / self.select_qubits().size
        is_emulated_exactly = self._executor.simulates_gate_errors
        return DeviceCircuitProgram(
            circuit, parts, compiled_parts, shot_seconds, is_emulated_exactly=is_emulated_exactly
        )

    def route_circuit(self, circuit: LoweredCircuit) -> RoutedStructure:
        """Return the structure that runs all of `circuit` in one slot. Equal circuits share one."""
        if circuit.digest not in self._structures:
            self._structures[circuit.digest] = RoutedStructure(
                circuit, self._router, simulates_gate_errors=self._executor.simulates_gate_errors
            )
        return self._structures[circuit.digest]

    def estimate_success_probability(self, circuit: LoweredCircuit) -> float:
        """Return the probability of no two-qubit gate error in each part's median slot, or 0 if a part has none."""
        calibration = self._executor.calibration
        probabilities = []
        for part in self._split_circuit(circuit):
            slots = self.select_slots(SlotPattern.from_circuit(part.circuit)).tolist()
            if not slots:
                return 0.0
            if part.circuit.qubits > 1:
                gate_count = self.route_circuit(part.circuit).routed.circuit.num_nonlocal_gates()
                error = median(compute_coupler_error(calibration, slot) for slot in slots)
                probabilities.append(compute_gate_success(error, 2) ** gate_count)
        return math.prod(probabilities)

    @cached_property
    def _router(self) -> Router:
        # A real device has a backend only once its calibration has been read.
        qubit_count = self._executor.calibration.gate_error.size
        return Router(self._executor.backend, self._executor.name, qubit_count)

    def _split_circuit(self, circuit: LoweredCircuit) -> list[CircuitPart]:
        # A noise model's errors depend on the qubit index.
        if self._executor.has_noise_model:
            return [extract_part(circuit, range(circuit.qubits))]
        return split_into_parts(circuit)

    def _compile_part(self, circuit: LoweredCircuit) -> CompiledPart:
        # A rotation sequence makes every gate two pulses, which would change the number of a noise model's errors.
        if circuit.qubits == 1 and not self._executor.has_noise_model:
            return RotationSequence(circuit)
        return self.route_circuit(circuit)

    def _check_success_probability(self, structure: RoutedStructure) -> None:
        if structure.success_probability < _MIN_SUCCESS_PROBABILITY:
            raise InputError(
                f"on {self._executor.name} this circuit has {structure.routed.circuit.num_nonlocal_gates():,} "
                f"two-qubit gates, and its probability of no gate error, {structure.success_probability:.1%}, is below "
                f"the minimum {_MIN_SUCCESS_PROBABILITY:.0%}: use fewer qubits, layers or entangling pairs"
            )

    def _check_dynamic_instructions(self, template: Template) -> None:
        backend = self._executor.backend
        if backend is None:
            return
        required_instructions = ["if_else", "reset"] if template.machine.bits > 1 else ["if_else"]
        for name in required_instructions:
            if name not in backend.target:
                raise InputError(f"form='dynamic' is unsupported: {self._executor.name} has no {name} instruction")

    def _select_qubit_pairs(self) -> np.ndarray:
        """Return the working and source qubit of each slot of the dynamic form, [slots, 2]. The best qubits work."""
        calibration = self._executor.calibration
        ranked_qubits = calibration.rank_qubits()
        if self.options.spacing:
            ranked_qubits = select_slots(calibration, SlotPattern(), self.options._replace(max_qubits=None))[:, 0]
        if ranked_qubits.size < 2:
            raise InputError(f"form='dynamic' needs 2 operational qubits, and {self._executor.name} has 1")
        pair_count = min(self.select_qubits().size, ranked_qubits[: self._executor.max_active_qubits].size // 2)
        return ranked_qubits[: 2 * pair_count].reshape(2, pair_count).T
