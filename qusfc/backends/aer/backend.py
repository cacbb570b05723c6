"""The `aer` and `aer-shots` backends."""

from functools import lru_cache

import numpy as np

from qusfc.backends.aer import last_gates
from qusfc.backends.aer.circuits import AerCircuitProgram, AerShotsCircuitProgram
from qusfc.backends.aer.machines import AerMachineProgram, AerShotsMachineProgram
from qusfc.backends.contract import Backend, CircuitProgram, Evaluator, EvaluatorSpec, LastGates, Program, Template
from qusfc.backends.noise_model_programs import NoiseModelMachineProgram
from qusfc.ir.lowered_circuit import LoweredCircuit
from qusfc.machines.machine import Machine
from qusfc.noise.aer_model import AerNoise
from qusfc.noise.description import Noise
from qusfc.noise.lowered_channels import insert_all_channels
from qusfc.noise.resolution import ResolvedNoise
lazy from qusfc.backends.sampling_evaluator import SamplingEvaluator

# A density matrix of this many qubits takes 16 MB.
MAX_NOISY_QUBITS = 10
# From this Hamming weight on, preparing the state before the last gate is faster than running the gates before it.
_MIN_PREPARATION_HAMMING_WEIGHT = 3


class AerBackend(Backend):
    """Computes exact probabilities on Aer, and samples counts from them with one binomial or multinomial draw."""

    name = "aer"
    batch_rows = 2_500
    is_portable = True
    _machine_program_class: type[AerMachineProgram] = AerMachineProgram
    _circuit_program_class: type[AerCircuitProgram] = AerCircuitProgram
    _can_prepare_prefix_states = True

    def __init__(self, noise: ResolvedNoise | None = None) -> None:
        super().__init__(noise)
        if self.noise:
            self.max_qubits = MAX_NOISY_QUBITS

    def compile_template(self, template: Template) -> Program:
        self.check_template(template)
        if isinstance(self.noise, AerNoise):
            return NoiseModelMachineProgram(template, self.noise, self)
        return _get_machine_program(self._machine_program_class, template, self.noise)

    def compile_circuit(self, circuit: LoweredCircuit) -> CircuitProgram:
        self.check_qubits(circuit.qubits)
        if isinstance(self.noise, AerNoise):
            return self._circuit_program_class(insert_all_channels(circuit, self.noise), Noise())
        return self._circuit_program_class(circuit, self.noise)

    def create_evaluator(self, spec: EvaluatorSpec) -> Evaluator:
        return SamplingEvaluator(spec, self)

    def compile_last_gates(self, machine: Machine, form: str, values: np.ndarray, inputs: np.ndarray) -> LastGates:
        has_long_prefix = int(inputs[0]).bit_count() >= _MIN_PREPARATION_HAMMING_WEIGHT
        can_prepare_prefix = self._can_prepare_prefix_states and has_long_prefix and form != "dynamic"
        if can_prepare_prefix and isinstance(self.noise, Noise):
            return last_gates.compile_last_gates(machine, self.noise, values, inputs)
        return super().compile_last_gates(machine, form, values, inputs)


class AerShotsBackend(AerBackend):
    """Samples every shot on Aer, mid-circuit measurements included."""

    name = "aer-shots"
    batch_rows = 20
    max_bits = 6
    _machine_program_class = AerShotsMachineProgram
    _circuit_program_class = AerShotsCircuitProgram
    # Each shot must run a whole circuit.
    _can_prepare_prefix_states = False


@lru_cache(maxsize=32)
def _get_machine_program(program_class: type[AerMachineProgram], template: Template, noise: Noise) -> Program:
    """Return a cached program, so that later chunks of trials reuse the circuits that it has built."""
    return program_class(template, noise)
