"""Qiskit's `SamplerV2` interface on the native simulators."""

import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

import numpy as np
from qiskit.primitives import BasePrimitiveJob, BaseSamplerV2, BitArray, DataBin, SamplerPubLike, SamplerPubResult
from qiskit.primitives.containers.sampler_pub import SamplerPub

from qusfc.backends.contract import SeedLike
from qusfc.errors import InputError
from qusfc.noise.resolution import NoiseLike, resolve_noise
from qusfc.numerics.streams import choose_seed
from qusfc.primitives.bindings import stack_bindings
from qusfc.primitives.cache import CompilationCache
from qusfc.primitives.content_keys import index_distinct_circuits
from qusfc.primitives.job import CompletedJob
from qusfc.primitives.shots import CompiledShots, count_register_bytes
from qusfc.validation import check_integer

# The limit on the packed shots of one run: 2 GB.
MAX_RESULT_BYTES = 1 << 31


class Sampler(BaseSamplerV2):
    """Samples shots, as a replacement for Qiskit's `StatevectorSampler` or Aer's `SamplerV2`.

    Args:
        noise: A `Noise`, the path of its TOML file, or an Aer `NoiseModel`.
        seed: Makes the sequence of runs reproducible. Bindings, PUBs and successive runs are independent.
        default_shots: The number of shots where neither the PUB nor `run` gives one.

    Example:
        >>> from qiskit import QuantumCircuit
        >>> circuit = QuantumCircuit(2)
        >>> _ = circuit.x(0), circuit.measure_all()
        >>> Sampler().run([circuit], shots=10).result()[0].data.meas.get_counts()
        {'01': 10}
    """

    def __init__(self, noise: NoiseLike = None, seed: SeedLike = None, *, default_shots: int = 1024) -> None:
        self._noise = resolve_noise(noise)
        self._seed = choose_seed(seed)
        self._default_shots = check_integer("default_shots", default_shots, 1, MAX_RESULT_BYTES)
        self._rng = np.random.default_rng(self._seed)
        self._cache: CompilationCache[CompiledShots] = CompilationCache()

    @property
    def default_shots(self) -> int:
        """The number of shots where neither the PUB nor `run` gives one."""
        return self._default_shots

    @property
    def seed(self) -> int:
        """The integer seed with which a new instance repeats this one's runs."""
        return self._seed

    def run(self, pubs: Iterable[SamplerPubLike], *, shots: int | None = None) -> BasePrimitiveJob:
        """Sample `pubs`, and return a completed job. `shots` applies to the PUBs that have none.

        Raises:
            InputError: If a circuit is dynamic, is not unitary or exceeds the qubit limit.
        """
        shots = self._default_shots if shots is None else check_integer("shots", shots, 1, MAX_RESULT_BYTES)
        coerced_pubs = [SamplerPub.coerce(pub, shots) for pub in pubs]
        _check_result_size(coerced_pubs)
        if not all(pub.circuit.cregs for pub in coerced_pubs):
            warnings.warn("a circuit has no classical register, so its result is empty: add measurements", stacklevel=2)
        circuit_keys, circuit_indices = index_distinct_circuits([pub.circuit for pub in coerced_pubs])
        batches = defaultdict(list)
        for pub_index, pub in enumerate(coerced_pubs):
            batches[circuit_indices[pub_index], int(pub.shots)].append(pub_index)
        results: dict[int, SamplerPubResult] = {}
        for (circuit_index, _), pub_indices in batches.items():
            batch_results = self._run_batch(circuit_keys[circuit_index], [coerced_pubs[index] for index in pub_indices])
            results.update(zip(pub_indices, batch_results, strict=True))
        return CompletedJob([results[index] for index in range(len(results))])

    def _run_batch(self, circuit_key: Hashable, pubs: list[SamplerPub]) -> Iterator[SamplerPubResult]:
        """Yield the result of each of `pubs`, which have equal circuits and shots."""
        circuit = pubs[0].circuit
        shots = int(pubs[0].shots)
        registers = circuit.cregs
        compiled = self._cache.get_or_compile(circuit_key, lambda: CompiledShots(circuit, self._noise))
        values = stack_bindings([pub.parameter_values for pub in pubs], compiled.parameter_names)
        keys = self._rng.integers(1 << 64, size=(values.shape[1],), dtype=np.uint64)
        arrays = compiled.sample_registers(values, shots, keys)
        first_row = 0
        for pub in pubs:
            rows = slice(first_row, first_row + pub.parameter_values.size)
            first_row = rows.stop
            bit_arrays = {
                register.name: BitArray(array[rows].reshape(pub.shape + array.shape[1:]), register.size)
                for register, array in zip(registers, arrays, strict=True)
            }
            metadata = {"shots": shots, "circuit_metadata": pub.circuit.metadata}
            yield SamplerPubResult(DataBin(**bit_arrays, shape=pub.shape), metadata=metadata)


def _check_result_size(pubs: list[SamplerPub]) -> None:
    byte_count = sum(pub.size * int(pub.shots) * sum(map(count_register_bytes, pub.circuit.cregs)) for pub in pubs)
    if byte_count > MAX_RESULT_BYTES:
        raise InputError(
            f"the shots of pubs take {byte_count:,} bytes, and the limit is {MAX_RESULT_BYTES:,}: "
            "use fewer shots, or several runs"
        )
