"""Qiskit's `EstimatorV2` interface on the native simulators."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import BaseEstimatorV2, BasePrimitiveJob, BindingsArray, DataBin, EstimatorPubLike, PubResult
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.quantum_info import SparseObservable

from qusfc.backends.contract import SeedLike
from qusfc.errors import InputError
from qusfc.ir.observables import convert_observable
from qusfc.noise.resolution import NoiseLike, resolve_noise
from qusfc.numerics.streams import choose_seed
from qusfc.primitives.bindings import stack_bindings
from qusfc.primitives.cache import CompilationCache
from qusfc.primitives.content_keys import compute_observable_key, index_distinct_circuits
from qusfc.primitives.expectations import CompiledExpectations
from qusfc.primitives.job import CompletedJob
from qusfc.validation import check_float

# The limit on the expectations of one run: 1 GB.
MAX_EXPECTATIONS = 1 << 27
# Up to this many pairs of an observable and a binding, evaluating all is cheaper than compiling each observable.
_MAX_OUTER_PRODUCT_SIZE = 1 << 22


class _Task(NamedTuple):
    """A PUB or a part of one, in which every observable is evaluated at every binding.

    Attributes:
        observables: The distinct observables, by key.
        observable_indices, row_indices: The observable and the binding of each element of `output`.
        output: A view of the PUB's result.
    """

    circuit: QuantumCircuit
    observables: dict[Hashable, SparseObservable]
    bindings: BindingsArray
    observable_indices: np.ndarray
    row_indices: np.ndarray
    output: np.ndarray


class Estimator(BaseEstimatorV2):
    """Computes expectations, as a replacement for Qiskit's `StatevectorEstimator` or Aer's `EstimatorV2`.

    Args:
        noise: A `Noise`, the path of its TOML file, or an Aer `NoiseModel`. Expectations include its readout error.
        seed: Makes the sequence of runs reproducible. Values, PUBs and successive runs are independent.
        default_precision: The standard deviation of the Gaussian error added to each expectation, where neither the
            PUB nor `run` gives one. At 0 the expectations are exact.

    Example:
        >>> circuit = QuantumCircuit(2)
        >>> _ = circuit.h(0), circuit.cx(0, 1)
        >>> Estimator().run([(circuit, ["ZZ", "YY"])]).result()[0].data.evs.round(6)
        array([ 1., -1.])
    """

    def __init__(self, noise: NoiseLike = None, seed: SeedLike = None, *, default_precision: float = 0.0) -> None:
        self._noise = resolve_noise(noise)
        self._seed = choose_seed(seed)
        self._default_precision = check_float("default_precision", default_precision, 0)
        self._rng = np.random.default_rng(self._seed)
        self._cache: CompilationCache[CompiledExpectations] = CompilationCache()

    @property
    def default_precision(self) -> float:
        """The precision where neither the PUB nor `run` gives one."""
        return self._default_precision

    @property
    def seed(self) -> int:
        """The integer seed with which a new instance repeats this one's runs."""
        return self._seed

    def run(self, pubs: Iterable[EstimatorPubLike], *, precision: float | None = None) -> BasePrimitiveJob:
        """Evaluate `pubs`, and return a completed job. `precision` applies to the PUBs that have none.

        Raises:
            InputError: If a circuit is dynamic, is not unitary or exceeds the qubit limit.
        """
        precision = self._default_precision if precision is None else check_float("precision", precision, 0)
        coerced_pubs = [EstimatorPub.coerce(pub, precision) for pub in pubs]
        for pub in coerced_pubs:
            check_float("precision", pub.precision, 0)
        expectation_count = sum(pub.size for pub in coerced_pubs)
        if expectation_count > MAX_EXPECTATIONS:
            raise InputError(
                f"pubs broadcast to {expectation_count:,} expectations, and the limit is {MAX_EXPECTATIONS:,}: "
                "split them into several runs"
            )
        outputs = [np.empty(pub.shape) for pub in coerced_pubs]
        circuit_keys, circuit_indices = index_distinct_circuits([pub.circuit for pub in coerced_pubs])
        batches = defaultdict(list)
        for pub, circuit_index, output in zip(coerced_pubs, circuit_indices, outputs, strict=True):
            for task in _create_tasks(pub, output):
                batches[circuit_index, tuple(task.observables)].append(task)
        for (circuit_index, observable_keys), tasks in batches.items():
            self._run_batch((circuit_keys[circuit_index], observable_keys), tasks)
        return CompletedJob(list(map(self._build_result, coerced_pubs, outputs, strict=True)))

    def _run_batch(self, key: Hashable, tasks: list[_Task]) -> None:
        """Fill the outputs of `tasks`, which have equal circuits and observables."""
        compiled = self._cache.get_or_compile(key, lambda: self._compile_task(tasks[0]))
        expectations = compiled.compute_expectations(
            stack_bindings([task.bindings for task in tasks], compiled.parameter_names)
        )
        first_row = 0
        for task in tasks:
            task.output[...] = expectations[task.observable_indices, first_row + task.row_indices]
            first_row += task.bindings.size

    def _compile_task(self, task: _Task) -> CompiledExpectations:
        qubit_count = task.circuit.num_qubits
        observables = [convert_observable(observable, qubit_count) for observable in task.observables.values()]
        return CompiledExpectations(task.circuit, observables, self._noise)

    def _build_result(self, pub: EstimatorPub, expectations: np.ndarray) -> PubResult:
        if pub.precision:
            expectations += self._rng.normal(0, pub.precision, pub.shape)
        data = DataBin(evs=expectations, stds=np.full(pub.shape, float(pub.precision)), shape=pub.shape)
        return PubResult(data, metadata={"target_precision": pub.precision, "circuit_metadata": pub.circuit.metadata})


def _create_tasks(pub: EstimatorPub, output: np.ndarray) -> Iterator[_Task]:
    """Yield the tasks that fill `output`, which has the broadcast shape of `pub`."""
    if not output.size:
        return
    observables = pub.observables.sparse_observables_array()
    bindings = pub.parameter_values
    keys = [compute_observable_key(observable) for observable in observables.flat]
    observable_by_key = dict(zip(keys, observables.flat, strict=True))
    row_indices = np.arange(bindings.size).reshape(bindings.shape)
    if len(observable_by_key) * bindings.size <= max(_MAX_OUTER_PRODUCT_SIZE, output.size):
        index_by_key = {key: index for index, key in enumerate(observable_by_key)}
        observable_indices = np.array([index_by_key[key] for key in keys]).reshape(observables.shape)
        yield _Task(pub.circuit, observable_by_key, bindings, observable_indices, row_indices, output)
        return
    # Each observable is paired with only some of the bindings, so each becomes a task of its own.
    row_indices = np.broadcast_to(row_indices, output.shape)
    flat_bindings = bindings.ravel()
    for key, index in zip(keys, np.ndindex(observables.shape), strict=True):
        axis_slices = [
            slice(None) if size == 1 else slice(start, start + 1)
            for start, size in zip(index, observables.shape, strict=True)
        ]
        selection = (slice(None),) * (output.ndim - observables.ndim) + tuple(axis_slices)
        rows = row_indices[selection]
        task_bindings = flat_bindings[rows.ravel()] if bindings.num_parameters else BindingsArray(shape=rows.size)
        yield _Task(
            circuit=pub.circuit,
            observables={key: observable_by_key[key]},
            bindings=task_bindings,
            observable_indices=np.array(0),
            row_indices=np.arange(rows.size).reshape(rows.shape),
            output=output[selection],
        )
