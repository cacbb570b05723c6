"""The contract between learning or models and the backends that run their circuits.

A backend compiles a machine's template or a general circuit once, and then evaluates batches of parameter vectors.
Rows are the last axis of every array here, because that is the axis that vectorises.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np
lazy from qiskit import QuantumCircuit
lazy from qiskit.circuit import Parameter
lazy from qiskit.quantum_info import SparsePauliOp

from qusfc.errors import InputError
from qusfc.machines.identity import describe_machine
from qusfc.machines.machine import MAX_BITS, Machine
from qusfc.machines.rotations import Rotations
from qusfc.noise.description import Noise
from qusfc.noise.resolution import ResolvedNoise
from qusfc.numerics.binomial import sample_binomial
from qusfc.numerics.multinomial import sample_multinomial
from qusfc.numerics.streams import choose_seed
lazy from qusfc.ir.lowered_circuit import LoweredCircuit

MAX_SHOTS = 10**12
# A model's default on a device: a standard error of at most 0.016, for a third of a QPU second.
DEVICE_SHOTS = 1024
KERNEL_METHODS = ("auto", "exact", "compute-uncompute", "hadamard")

type SeedLike = int | np.random.Generator | None
# A dataclass evaluates its annotations, which would import Qiskit. An alias is evaluated only on demand.
type _Circuit = QuantumCircuit
type _Parameters = Sequence[Parameter]
type _Observables = Sequence[SparsePauliOp]


class Segment(NamedTuple):
    """The gates that lead to one output, and γ after each. It starts from |0⟩ if `restart`, or else from the last."""

    output: int
    restart: bool
    gates: np.ndarray
    dephasing: np.ndarray


@dataclass(frozen=True)
class Template:
    """A machine's circuits in one form: one for each input, or for the inputs in `only`."""

    machine: Machine | Rotations
    form: str = "resolved"
    only: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "form", self.machine.check_form(self.form))

    @property
    def inputs(self) -> Sequence[int]:
        return range(1 << self.machine.bits) if self.only is None else self.only

    def describe(self) -> str:
        """Return the text that identifies this template in a run id. It is a stored format."""
        return f"Template(machine={describe_machine(self.machine)}, form={self.form!r}, only={self.only!r})"

    def iterate_segments(self) -> Iterator[Segment]:
        """Yield every input's gates, in the order that lets a simulator reuse the most work.

        A simulator reads the state without disturbing it. So where an input's gates begin with all the gates of the
        previous input, it resumes from that state. A chain then takes two passes, one for each value of x_1.
        """
        machine = self.machine
        inputs = self.inputs
        previous_x = -1
        for output in sorted(range(len(inputs)), key=lambda index: inputs[index] & machine.is_chain):
            x = inputs[output]
            # The two inputs must agree on x_1 in a chain, and otherwise on all but the higher bits that x adds.
            shared_bit_count = 1 if machine.is_chain else previous_x.bit_length()
            resumes = 0 <= previous_x < x and (x ^ previous_x) % (1 << shared_bit_count) == 0
            if not resumes:
                gates = machine.acting(x)
            elif machine.is_chain:
                gates = np.arange((previous_x | 1) + 1, x + 1, 2 - (x & 1))
            else:
                gates = machine.acting(x)[1 << previous_x.bit_count() :]
            yield Segment(output, not resumes, gates, machine.dephasing_after(gates))
            previous_x = x


class Program(ABC):
    """A template, compiled for one backend. `values` always has the shape [parameters, rows].

    Attributes:
        is_exact: Whether `compute_probabilities` gives the true values, which are unknown on a real device.
        readout_error: The mean readout error that mitigation removes. Shot counts allow for its variance.
    """

    is_exact = True
    readout_error = 0.0

    @abstractmethod
    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        """Return the exact Pr(1|x), with noise and readout error: [inputs, rows]."""

    def sample_counts(self, values: np.ndarray, shots: int, keys: np.ndarray) -> np.ndarray:
        """Return how many of `shots` read 1: [inputs, rows]. The randomness of row r comes from `keys[r]` alone."""
        return sample_binomial(shots, self.compute_probabilities(values), keys)


class CircuitProgram(Program):
    """A general circuit, compiled. Its results have an entry for each outcome, in place of each input.

    Attributes:
        outcome_count: The number of outcomes of the measured bits.
        row_size: The number of floats in one row's parameters and results.
    """

    def __init__(self, parameter_count: int, bit_count: int) -> None:
        self.outcome_count = 1 << bit_count
        self.row_size = parameter_count + self.outcome_count

    @abstractmethod
    def estimate_row_seconds(self, shots: int) -> float:
        """Return a rough time for one row, by which infeasible requests are rejected."""

    def sample_counts(self, values: np.ndarray, shots: int, keys: np.ndarray) -> np.ndarray:
        return sample_multinomial(shots, np.ascontiguousarray(self.compute_probabilities(values)), keys)


class Request(NamedTuple):
    """A batch of rows to evaluate: exactly if `shots` is None, and otherwise with one random key for each row.

    Attributes:
        identity_values: Rows, [parameters, rows], at which a general circuit would always read all zeros if it had no
            errors. A device that mitigates runs them too, and corrects the other rows for what these lose.
    """

    program: Program
    values: np.ndarray
    shots: int | None = None
    keys: np.ndarray | None = None
    identity_values: np.ndarray | None = None


class Estimate(NamedTuple):
    """The result of a request.

    Attributes:
        probabilities: Pr(1|x), exact or as a frequency: [inputs, rows].
        variance: The variance that readout mitigation adds to that of ideal shots.
    """

    probabilities: np.ndarray
    variance: np.ndarray | None = None


class LastGates(NamedTuple):
    """Circuits in which only the last gate varies.

    Attributes:
        program: A program with one input.
        values: Maps the last gate's preferences and phases and each row's circuit index, all [rows], to the
            program's values.
    """

    program: Program
    values: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class EvaluatorSpec:
    """What an `Evaluator` computes.

    Attributes:
        circuit: A unitary circuit.
        parameters: Its parameters, in the order of a row's values.
        method: How to compute fidelities: one of `KERNEL_METHODS`, as in `QuantumKernel`.
        shots: The shots of each circuit, or None for exact values.
        outcome_classes: The class index of each outcome of all qubits, [2^qubits]. If it is given, the projectors
            onto the classes replace `observables`, so the expectations are the probabilities of the classes.
    """

    circuit: _Circuit
    parameters: _Parameters
    observables: _Observables
    method: str
    shots: int | None
    seed: SeedLike
    outcome_classes: np.ndarray | None = None


class SharedWeightEvaluator(Protocol):
    """An `Evaluator`'s circuit for rows of inputs `X`, [rows, inputs], that all have the same `weights`."""

    def compute_expectations(self, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return each observable's expectation: [observables, rows]."""

    def compute_weight_gradient(self, X: np.ndarray, weights: np.ndarray, cotangents: np.ndarray) -> np.ndarray:
        """Return the gradient, [weights], of the sum of the expectations times `cotangents`, [observables, rows]."""


class Evaluator(Protocol):
    """A unitary circuit and its observables, compiled for one backend. Values have the shape [parameters, rows].

    With shots, each call draws independent samples, and on a device is at least one job. An evaluator holds its
    backend, so it must not be part of a fitted model's state.

    Attributes:
        is_exact: Whether the results are free of shot noise, as a line search requires.
        is_adjoint: Whether a gradient takes one backward run, in place of two circuits for each angle.
        has_states: Whether overlaps come from statevectors. Otherwise their matrix may have negative eigenvalues.
    """

    is_exact: bool
    is_adjoint: bool
    has_states: bool

    def compute_expectations(self, values: np.ndarray) -> np.ndarray:
        """Return each observable's expectation: [observables, rows]."""

    def compute_gradient(
        self, values: np.ndarray, weights: np.ndarray | None = None, first: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the expectations, and the derivatives of each row's weighted sum of them: [parameters − first, rows].

        Args:
            weights: The cotangent of each expectation, [observables, rows]. The default is 1.
            first: The index of the first parameter to differentiate by.
        """

    def find_shared_evaluator(self, input_count: int, row_count: int) -> SharedWeightEvaluator | None:
        """Return any faster evaluator for rows that differ only in the first `input_count` parameters."""

    def compute_fidelities(self, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        """Return |⟨ψ(left)|ψ(right)⟩|² for every pair of rows. Without `right` it is symmetric, with unit diagonal."""

    def compute_overlaps(self, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        """Return the complex ⟨ψ(left)|ψ(right)⟩ for every pair of rows, global phase included."""


class Backend(ABC):
    """Abstract backend: compiles a circuit into a `Program` and evaluates batches of parameter vectors.

    Attributes:
        name: Identifies the backend in task keys and run ids.
        batch_rows: The row count of a batch that is efficient, yet small in memory and quick to finish.
        max_bits: The limit on a machine's input bits. Applying each input's gates in turn costs 3^N gates.
        max_qubits: The limit on the measured qubits of a general circuit.
        is_threaded: Whether threads can evaluate batches concurrently.
        is_portable: Whether a worker process can rebuild the backend from its name and noise.
        is_storable: Whether its name and noise determine its results, so that a store can key trials by them.
        supports_forms: Whether it runs the circuit form that a template names.
        has_adjoint_gradients: Whether exact evaluation works from states, and so is fast enough for thousands of rows.
        is_device: Whether it runs jobs that cost QPU seconds, real or emulated.
        is_real: Whether those jobs go to IBM and are billed.
        budget: The limit on a device's QPU seconds.
        seconds, jobs: The QPU seconds and jobs used so far.
        store: The store of a run that names none.
    """

    name: str
    batch_rows: int
    max_bits = 10
    max_qubits = 20
    is_threaded = False
    is_portable = False
    is_storable = True
    supports_forms = True
    has_adjoint_gradients = False
    is_device = False
    is_real = False
    budget: float | None = None
    jobs = 0
    store: Path | None = None

    def __init__(self, noise: ResolvedNoise | None = None) -> None:
        self.noise = noise or Noise()

    @property
    def seconds(self) -> float:
        return 0.0

    @abstractmethod
    def compile_template(self, template: Template) -> Program:
        """Do the work for a machine's circuits that does not depend on the parameter values."""

    @abstractmethod
    def compile_circuit(self, circuit: LoweredCircuit, /) -> CircuitProgram:
        """Do the work for a general circuit that does not depend on the parameter values."""

    @abstractmethod
    def create_evaluator(self, spec: EvaluatorSpec) -> Evaluator:
        """Compile a unitary circuit for a model. `SamplingEvaluator` serves any backend that has `compile_circuit`."""

    def run(self, requests: Sequence[Request]) -> list[Estimate]:
        """Evaluate all the requests of one step."""
        estimates = []
        for program, values, shots, keys, _ in requests:
            if shots is None:
                estimates.append(Estimate(program.compute_probabilities(values)))
                continue
            if keys is None or len(keys) != values.shape[1]:
                raise InputError(f"keys must hold one random key for each of the {values.shape[1]:,} rows")
            counts = program.sample_counts(values, shots, keys)
            estimates.append(Estimate(np.divide(counts, shots, out=counts)))
        return estimates

    def check_qubits(self, qubit_count: int) -> None:
        """Reject a general circuit that is too wide, before any work."""
        if not 0 < qubit_count <= self.max_qubits:
            name = f"{self.name} with noise" if self.noise else self.name
            raise InputError(
                f"{name} measures circuits of 1 to {self.max_qubits} qubits, and this one needs {qubit_count}"
            )

    def check_template(self, template: Template) -> Template:
        """Return `template`, or reject it before any work if it has too many bits or an unsupported form."""
        bits = template.machine.bits
        if bits > self.max_bits:
            limit = "1 bit" if self.max_bits == 1 else f"{self.max_bits} bits"
            raise InputError(
                f"{self.name} takes at most {limit}, not {bits}: native takes {MAX_BITS}, without a NoiseModel"
            )
        if isinstance(self.noise, Noise) and self.noise and not replace(self.noise, two_qubit_depolarising=0):
            raise InputError(
                "two_qubit_depolarising has no effect on a machine, which has one working qubit: remove it"
            )
        if template.form != "resolved" and not self.supports_forms:
            raise InputError(f"form={template.form!r} has no effect on {self.name}, which runs no circuit: remove form")
        return template

    def compile_last_gates(self, machine: Machine, form: str, values: np.ndarray, inputs: np.ndarray) -> LastGates:
        """Compile circuits that vary gate k on input k, while the gates before it keep their `values`.

        `inputs` all have one Hamming weight w, and `values` is [parameters, trials]. The circuits are indexed through
        [inputs, trials]. The 2^w gates of such an input are those of a w-bit machine whose bits are all 1.
        """
        acting_gates = np.array([machine.acting(x) for x in inputs]).T
        last_index = len(acting_gates) - 1
        submachine = Machine(max(int(inputs[0]).bit_count(), 1), "free", machine.dephasing)
        gate_values = np.stack([values[: machine.gates], machine.phases(values)])
        fixed_values = gate_values[:, np.resize(acting_gates, (submachine.gates, inputs.size))]
        fixed_values = fixed_values.reshape(2, submachine.gates, -1)

        def build_values(preferences: np.ndarray, phases: np.ndarray, circuit_indices: np.ndarray) -> np.ndarray:
            rows = fixed_values.take(circuit_indices, axis=2)
            rows[:, last_index] = preferences, phases
            return rows.reshape(submachine.parameters, -1)

        return LastGates(self.compile_template(Template(submachine, form, (last_index,))), build_values)

    def estimate_success_probability(self, circuit: LoweredCircuit, /) -> float:
        """Return the typical probability that a device runs `circuit` without a two-qubit gate error."""
        return 1.0

    def get_expected_noise(self) -> ResolvedNoise:
        """Return the noise that shows in this backend's estimates."""
        return self.noise

    def seed(self, seed: SeedLike) -> int:
        """Validate a run's seed, or choose one if it is None."""
        return choose_seed(seed)

    def rehearsal(self) -> Self:
        """Return a free emulation of this device."""
        raise InputError(f"a dry run estimates QPU time, so it needs a device (ibm_NAME or fake_NAME), not {self.name}")

    def open_run(self, run_id: str, store: Path | None = None) -> AbstractContextManager[float]:
        """Group steps into one run, which has the same `run_id` if it is repeated. Nested runs join the outer one.

        The context gives the QPU seconds that other runs have used.
        """
        return nullcontext(self.seconds)

    def record_saved_run(self, run_id: str, store: Path, seconds: float) -> None:  # noqa: B027 (for devices only)
        """Count a run whose result was loaded from `store` against the budget."""

    def has_released_run(self, run_id: str) -> bool:
        """Return whether the backend's store holds jobs that version 0.1.0 paid for in the run `run_id`."""
        return False

    def check_refitted_model(self) -> None:  # noqa: B027 (for devices only)
        """Raise if the current run may repeat a prediction that was paid for with an earlier version's model."""
