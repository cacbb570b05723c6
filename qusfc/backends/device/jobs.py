"""Jobs: their content, their cost, and IBM's limits on their size."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.primitives import DataBin

from qusfc.backends.device.calibration import Calibration
from qusfc.backends.device.slot_selection import SlotPattern
from qusfc.errors import InputError

# IBM's formula: 2 s for each job, and for each execution the delay between shots plus 100 µs of circuit.
_JOB_OVERHEAD_SECONDS = 2.0
_MIN_CIRCUIT_SECONDS = 100e-6
# Each calibration circuit takes at most this fraction of a job. More shots take more jobs, whose calibrations add up.
_MAX_CALIBRATION_FRACTION = 1 / 8
# The exclusive upper bound of the seed that a step draws for a job.
SEED_LIMIT = 2**62

# IBM's count of control instructions for each operation, and for the initialisation of a qubit.
_INSTRUCTION_COSTS = {"rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17, "barrier": 0}
_TWO_QUBIT_GATE_COST = 5
_INITIALISATION_COST = 50

# The raw result of one `Pub`, as named arrays. The names are a stored format.
type Counts = dict[str, np.ndarray]
# The physical qubits of each slot that runs, by its index. A slot that is absent is dropped.
type SlotLayout = dict[int, list[int]]
type ExecuteJob = Callable[[Job], list[Counts]]


class ResourceUsage(NamedTuple):
    """An amount of each resource that is limited in a job. `instructions` is that of the busiest qubit."""

    executions: float
    instructions: float
    parameters: float
    result_bits: float


# The first two are IBM's. Uploads and results have failed well under their documented sizes, so the last two keep
# each near 20 MB.
LIMITS = ResourceUsage(executions=10e6, instructions=26.8e6, parameters=2e6, result_bits=160e6)


def compute_instruction_cost(operation_counts: Mapping[str, int]) -> int:
    """Return the control instructions of one qubit, given the count of each of its operations by name."""
    costs = (_INSTRUCTION_COSTS.get(name, _TWO_QUBIT_GATE_COST) * count for name, count in operation_counts.items())
    return _INITIALISATION_COST + sum(costs)


class PlacedCircuit(NamedTuple):
    """A circuit, its parameters in the order of a flattened binding, and the physical qubit of each of its qubits."""

    circuit: QuantumCircuit
    parameters: Sequence[Parameter]
    physical_qubits: list[int]


class SlotStructure(Protocol):
    """The circuit that all the slots of a PUB have in common, apart from its angles."""

    @property
    def pattern(self) -> SlotPattern:
        """What the circuit needs of a slot."""

    def describe(self) -> str:
        """Return the text that identifies the circuit in a job's digest. It is a stored format."""

    def create_pub(self, values: np.ndarray, used_shots: np.ndarray, qubits: np.ndarray) -> Pub:
        """Return a PUB of this structure."""

    def get_calibrated_qubits(self, qubits: np.ndarray) -> np.ndarray:
        """Return the columns of `qubits`, [slots, width], whose readout errors mitigation needs."""

    def is_executable(self, slot: Sequence[int]) -> bool:
        """Return whether the device now has the couplers that the circuit needs on the working qubits `slot`."""


@dataclass(frozen=True, eq=False)
class Pub(ABC):
    """One circuit structure, repeated in each slot, and its bindings.

    A slot is a group of qubits that runs one circuit. A cell is one slot in one binding.

    Attributes:
        values: Each cell's angles: [bindings, slots, ...].
        used_shots: How many of each cell's shots are counted, the rest being surplus: [bindings, slots].
        qubits: The physical qubits of each slot: [slots, width].
    """

    values: np.ndarray
    used_shots: np.ndarray
    structure: SlotStructure
    qubits: np.ndarray

    @abstractmethod
    def compute_binding_usage(self, shots: int) -> ResourceUsage:
        """Return the resources that one binding uses."""

    @abstractmethod
    def estimate_duration(self) -> float:
        """Return the approximate seconds of one execution of the circuit."""

    @abstractmethod
    def build_slot_circuit(self, index: int, slot: Sequence[int], parameters: Sequence[Parameter]) -> QuantumCircuit:
        """Build the measured circuit of slot `index` for the physical qubits `slot`. Its registers name both."""

    @abstractmethod
    def extract_counts(self, data: DataBin) -> Counts:
        """Return the counts in a sampler's result."""

    @abstractmethod
    def emulate(self, calibration: Calibration, shots: int, rng: np.random.Generator) -> Counts:
        """Return counts in the format of `extract_counts`, sampled from calibration data."""

    def describe(self) -> str:
        """Return the text that identifies the circuit in a job's digest. It is a stored format."""
        return f"{self.structure.describe()} on {self.qubits.tolist()}"

    def build_circuit(self, slot_layout: SlotLayout) -> PlacedCircuit:
        """Build the measured circuit, with the slots of `slot_layout` side by side."""
        parameters = ParameterVector("a", self.values[0].size)
        cell_size = self.values[0, 0].size
        width = self.qubits.shape[1]
        circuit = QuantumCircuit(len(slot_layout) * width)
        for position, (index, slot) in enumerate(slot_layout.items()):
            slot_circuit = self.build_slot_circuit(index, slot, parameters[index * cell_size : (index + 1) * cell_size])
            circuit.add_register(*slot_circuit.cregs)
            qubits = range(position * width, (position + 1) * width)
            circuit.compose(slot_circuit, qubits, slot_circuit.clbits, inplace=True)
        return PlacedCircuit(circuit, parameters, [qubit for slot in slot_layout.values() for qubit in slot])

    def compute_max_calibration_bindings(self, shots: int) -> int:
        """Return the number of bindings that this PUB may have if it calibrates a job."""
        max_bindings = (np.array(LIMITS) // np.maximum(self.compute_binding_usage(shots), 1)).min()
        return max(int(max_bindings * _MAX_CALIBRATION_FRACTION), 1)

    def select_bindings(self, bindings: slice) -> Self:
        """Return the same circuit with a slice of the bindings."""
        return replace(self, values=self.values[bindings], used_shots=self.used_shots[bindings])


class Job(NamedTuple):
    """PUBs that are submitted together. `seed` distinguishes equal jobs of different steps, and seeds a simulation."""

    pubs: list[Pub]
    shots: int
    seed: int

    def estimate_seconds(self, rep_delay: float) -> float:
        """Return the QPU time by IBM's formula, with `rep_delay` seconds between shots."""
        shot_seconds = sum(
            len(pub.values) * (rep_delay + max(_MIN_CIRCUIT_SECONDS, pub.estimate_duration())) for pub in self.pubs
        )
        return _JOB_OVERHEAD_SECONDS + self.shots * shot_seconds

    def compute_digest(self) -> str:
        """Return the hash by which the journal finds this job. It ignores an angle's bits beyond single precision."""
        digest = hashlib.sha256(f"{self.shots} {self.seed}".encode())
        for pub in self.pubs:
            digest.update(pub.describe().encode() + pub.values.astype(np.float32).tobytes())
        return digest.hexdigest()


def partition_bindings(
    pubs: Sequence[Pub], shots: int, reserved_pubs: Sequence[Pub] = ()
) -> Iterator[list[tuple[int, slice]]]:
    """Divide the bindings among as few jobs as `LIMITS` allows, leaving capacity in each for `reserved_pubs`.

    Yields each job as a list of (index in `pubs`, slice of that PUB's bindings).
    """
    reserved_usage = sum(len(pub.values) * np.array(pub.compute_binding_usage(shots)) for pub in reserved_pubs)
    capacity = np.array(LIMITS) - reserved_usage
    free_capacity = capacity
    job_slices = []
    for index, pub in enumerate(pubs):
        binding_usage = np.maximum(pub.compute_binding_usage(shots), 1)
        if (binding_usage > capacity).any():
            resource = ResourceUsage._fields[(binding_usage > capacity).argmax()]
            raise InputError(f"one binding of this circuit at shots={shots:,} exceeds the limit on a job's {resource}")
        start = 0
        while start < len(pub.values):
            binding_count = int(min((free_capacity // binding_usage).min(), len(pub.values) - start))
            if binding_count:
                job_slices.append((index, slice(start, start + binding_count)))
                free_capacity = free_capacity - binding_count * binding_usage
                start += binding_count
            else:
                yield job_slices
                free_capacity = capacity
                job_slices = []
    if job_slices:
        yield job_slices
