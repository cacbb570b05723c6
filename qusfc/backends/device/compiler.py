"""Transpiles a job to a device's native gates and validates the result, which IBM's client no longer does."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ControlFlowOp
from qiskit.providers import BackendV2
from qiskit.transpiler import Target, TranspilerError

from qusfc.backends.device.calibration import Calibration
from qusfc.backends.device.introspection import read_calibration
from qusfc.backends.device.jobs import Job, PlacedCircuit, Pub
from qusfc.backends.device.remapping import assign_replacements, remap_slots
from qusfc.backends.device.routing import disable_qiskit_threads
from qusfc.errors import InputError

_MAX_CONDITIONS_PER_JOB = 2400

# A transpiled circuit and its parameter values, [bindings, parameters], as a sampler takes them.
type CompiledPub = tuple[QuantumCircuit, np.ndarray]


class JobCompiler:
    """Compiles jobs, transpiling each distinct circuit once. With no backend, circuits are not transpiled."""

    def __init__(self, backend: BackendV2 | None) -> None:
        self._transpiler = None if backend is None else _Transpiler(backend)
        self._compiled_circuits: dict[Hashable, tuple[QuantumCircuit, list[int]]] = {}

    def compile_job(self, job: Job) -> list[CompiledPub]:
        """Return the PUBs of `job` as a sampler takes them, with no slot on a failed qubit."""
        replacements = {}
        if self._transpiler:
            replacements = assign_replacements(job.pubs, self._transpiler.calibration, self._transpiler.target)
        compiled_pubs = [self._compile_pub(pub, replacements) for pub in job.pubs]
        condition_count = sum(circuit.count_ops().get("if_else", 0) for circuit, _ in compiled_pubs)
        if condition_count > _MAX_CONDITIONS_PER_JOB:
            raise InputError(
                f"form='dynamic' needs {condition_count:,} conditions in one job, and the maximum is "
                f"{_MAX_CONDITIONS_PER_JOB:,}: use form='resolved'"
            )
        return compiled_pubs

    def _compile_pub(self, pub: Pub, replacements: dict[int, int | None]) -> CompiledPub:
        is_finite = np.isfinite(pub.values)
        if not is_finite.all():
            raise InputError(f"a circuit's parameter values must be finite, not {pub.values[~is_finite][0]}")
        key = (pub.describe(), pub.qubits.tobytes(), tuple(replacements.items()))
        if key not in self._compiled_circuits:
            self._compiled_circuits[key] = self._compile_circuit(pub.build_circuit(remap_slots(pub, replacements)))
        circuit, columns = self._compiled_circuits[key]
        return circuit, pub.values.reshape(len(pub.values), -1)[:, columns]

    def _compile_circuit(self, placed_circuit: PlacedCircuit) -> tuple[QuantumCircuit, list[int]]:
        """Return the transpiled circuit, and the index in a flattened binding of each of its parameters."""
        circuit, parameters, physical_qubits = placed_circuit
        if not circuit.count_ops().get("measure"):
            raise InputError("a job's circuit must have at least 1 measurement, and this one has 0")
        if self._transpiler:
            circuit = self._transpiler.transpile_circuit(circuit, physical_qubits)
        # A sampler binds by the transpiled circuit's own parameter list, which is sorted and may be shorter.
        parameter_indices = {parameter: index for index, parameter in enumerate(parameters)}
        return circuit, [parameter_indices[parameter] for parameter in circuit.parameters]


class _Transpiler:
    """Translates circuits for one backend, on a given layout."""

    def __init__(self, backend: BackendV2) -> None:
        self._backend = backend

    @cached_property
    def target(self) -> Target:
        """The backend's target. It is cached because Aer rebuilds it on each access."""
        return self._backend.target

    @cached_property
    def calibration(self) -> Calibration:
        """The device's current calibration, which differs from the pinned one in a resumed run."""
        return read_calibration(self._backend, self.target.num_qubits)

    def transpile_circuit(self, circuit: QuantumCircuit, physical_qubits: list[int]) -> QuantumCircuit:
        """Return `circuit` in native gates on `physical_qubits`. Raises `InputError` if the backend cannot run it."""
        try:
            # Level 0 merges no gates, so that g0 and g1 stay two operations with the noise of two.
            with disable_qiskit_threads():
                transpiled_circuit = transpile(
                    circuit,
                    self._backend,
                    target=self.target,
                    initial_layout=physical_qubits,
                    optimization_level=0,
                    seed_transpiler=0,
                )
        except TranspilerError as error:
            raise InputError(f"{self._backend.name} cannot run this circuit: {error.message}") from None
        self._check_instructions(transpiled_circuit, range(transpiled_circuit.num_qubits))
        return transpiled_circuit

    def _check_instructions(self, circuit: QuantumCircuit, physical_qubits: Sequence[int]) -> None:
        for instruction in circuit.data:
            qubits = tuple(physical_qubits[circuit.find_bit(qubit).index] for qubit in instruction.qubits)
            if instruction.name != "barrier" and not self.target.instruction_supported(instruction.name, qubits):
                raise InputError(f"{self._backend.name} has no {instruction.name} on the qubits {list(qubits)}")
            if isinstance(instruction.operation, ControlFlowOp):
                for block in instruction.operation.blocks:
                    self._check_instructions(block, qubits)
