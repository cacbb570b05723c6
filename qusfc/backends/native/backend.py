"""The `native` backend: exact probabilities from numba kernels. Machines run without importing Qiskit."""

from functools import lru_cache

import numpy as np

from qusfc.backends.contract import Backend, CircuitProgram, Evaluator, EvaluatorSpec, LastGates, Program, Template
from qusfc.backends.native import transfer_matrices
from qusfc.backends.native.bloch import BlochProgram, RotationProgram
from qusfc.backends.native.density_matrix.limits import MAX_NOISY_QUBITS
from qusfc.machines.machine import MAX_BITS, Machine
from qusfc.machines.rotations import Rotations
from qusfc.noise.aer_model import AerNoise
from qusfc.noise.resolution import ResolvedNoise
lazy from qusfc.backends.native.density_matrix.evaluator import DensityMatrixEvaluator
lazy from qusfc.backends.native.density_matrix.outcomes import DensityMatrixProgram
lazy from qusfc.backends.native.statevector.evaluator import StatevectorEvaluator
lazy from qusfc.backends.native.statevector.outcomes import StatevectorProgram
lazy from qusfc.backends.noise_model_programs import NoiseModelMachineProgram
lazy from qusfc.backends.sampling_evaluator import SamplingEvaluator
lazy from qusfc.ir.lowered_circuit import LoweredCircuit
lazy from qusfc.noise.lowered_channels import insert_all_channels

# `BlochProgram` applies 3^N gates, vectorised over rows. From this N on, N 2^N transfer-matrix products are faster.
# The choice ignores the row count, so that rounding does not depend on how a batch is partitioned.
_MIN_TRANSFER_MATRIX_BITS = 6


class NativeBackend(Backend):
    """Simulates machines as a Bloch vector, on which their three forms agree, and general circuits as statevectors.

    With noise, general circuits run as density matrices, and so do machines under an Aer noise model.
    """

    name = "native"
    batch_rows = 100_000
    has_adjoint_gradients = True
    max_bits = MAX_BITS
    is_threaded = True
    is_portable = True

    def __init__(self, noise: ResolvedNoise | None = None) -> None:
        super().__init__(noise)
        if self.noise:
            self.max_qubits = MAX_NOISY_QUBITS
        if isinstance(self.noise, AerNoise):
            # Each input's gates are applied in turn, since a model's errors also fall inside a gate.
            self.max_bits = Backend.max_bits

    def compile_template(self, template: Template) -> Program:
        return _get_machine_program(template, self.noise)

    def compile_circuit(self, circuit: LoweredCircuit) -> CircuitProgram:
        self.check_qubits(circuit.qubits)
        if self.noise:
            return DensityMatrixProgram(insert_all_channels(circuit, self.noise))
        return StatevectorProgram(*circuit.to_qiskit(measure=False), circuit.measured)

    def create_evaluator(self, spec: EvaluatorSpec) -> Evaluator:
        if self.noise:
            return DensityMatrixEvaluator(spec, self)
        if spec.method in ("auto", "exact") and not spec.shots:
            return StatevectorEvaluator(spec.circuit, spec.parameters, spec.observables, spec.outcome_classes)
        return SamplingEvaluator(spec, self)

    def compile_last_gates(self, machine: Machine, form: str, values: np.ndarray, inputs: np.ndarray) -> LastGates:
        if isinstance(self.noise, AerNoise):
            return super().compile_last_gates(machine, form, values, inputs)
        return transfer_matrices.compile_last_gates(machine, self.noise, values, inputs)


@lru_cache(maxsize=8)
def _get_machine_program(template: Template, noise: ResolvedNoise) -> Program:
    if isinstance(noise, AerNoise):
        return NoiseModelMachineProgram(template, noise, NativeBackend(noise))
    machine = template.machine
    if isinstance(machine, Rotations):
        return RotationProgram(noise)
    if machine.bits < _MIN_TRANSFER_MATRIX_BITS or machine.is_chain:
        return BlochProgram(machine, template, noise)
    return transfer_matrices.TransferMatrixProgram(machine, template.only, noise)
