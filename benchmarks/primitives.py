"""The primitives against Qiskit's and Aer's, directly and under qiskit-machine-learning.

Run `primitives.py direct` or `primitives.py ml` for one table. The second needs qiskit-machine-learning.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from qiskit.circuit.library import efficient_su2, real_amplitudes, zz_feature_map
from qiskit.primitives import BaseEstimatorV2, BaseSamplerV2, StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from timing import print_table
lazy from qiskit_machine_learning.kernels import FidelityQuantumKernel
lazy from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
lazy from qiskit_machine_learning.state_fidelities import ComputeUncompute

from qusfc.primitives import Estimator, Sampler

QUBIT_COUNT = 8
BINDING_COUNT = 1000
MODEL_QUBIT_COUNT = 6
MODEL_ROW_COUNT = 20
GRADIENT_ROW_COUNT = 4
MIN_TOTAL_SECONDS = 1.5
HEADER = ["Task", "qusfc, ms", "Statevector, ms", "Aer, ms", "Speed-ups", "Largest difference"]


def measure_cpu_seconds(job: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    """Return the minimum CPU time of `job`, which repeats until `MIN_TOTAL_SECONDS` are used, and its last result."""
    times = []
    while sum(times) < MIN_TOTAL_SECONDS:
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return min(times), result


def compare_primitives[Primitive](
    name: str, create_job: Callable[[Primitive], Callable[[], np.ndarray]], primitives: list[Primitive]
) -> list[str]:
    """Return a table row: each primitive's time, and the difference between the results of the first two."""
    times, results = zip(*(measure_cpu_seconds(create_job(primitive)) for primitive in primitives), strict=True)
    native_seconds, *peer_seconds = times
    speedups = ", ".join(f"{seconds / native_seconds:,.1f}×" for seconds in peer_seconds)
    difference = np.abs(results[0] - results[1]).max()
    return [name, *(f"{1000 * seconds:,.1f}" for seconds in times), speedups, f"{difference:.1e}"]


def create_estimators() -> list[BaseEstimatorV2]:
    return [Estimator(seed=0), StatevectorEstimator(), EstimatorV2()]


def create_samplers() -> list[BaseSamplerV2]:
    return [Sampler(seed=0), StatevectorSampler(seed=np.random.default_rng(0)), SamplerV2(seed=0)]


def print_direct_table() -> None:
    ansatz = efficient_su2(QUBIT_COUNT)
    measured_ansatz = ansatz.measure_all(inplace=False)
    values = np.random.default_rng(0).uniform(-np.pi, np.pi, (BINDING_COUNT, ansatz.num_parameters))
    couplings = [("ZZ", [qubit, qubit + 1], 1) for qubit in range(QUBIT_COUNT - 1)]
    fields = [("X", [qubit], 0.5) for qubit in range(QUBIT_COUNT)]
    hamiltonian = SparsePauliOp.from_sparse_list(couplings + fields, QUBIT_COUNT)

    def compute_energies(estimator: BaseEstimatorV2) -> np.ndarray:
        return estimator.run([(ansatz, hamiltonian, values)]).result()[0].data.evs

    def compute_first_bit_frequencies(sampler: BaseSamplerV2) -> np.ndarray:
        bits = sampler.run([(measured_ansatz, values)]).result()[0].data.meas
        return np.count_nonzero(bits.array[..., -1] & 1, axis=1) / bits.num_shots

    rows = [
        compare_primitives("Estimator", lambda each: partial(compute_energies, each), create_estimators()),
        compare_primitives("Sampler", lambda each: partial(compute_first_bit_frequencies, each), create_samplers()),
    ]
    print_table(HEADER, rows)
    uncached_jobs = {
        "Estimator": lambda: compute_energies(Estimator()),
        "Sampler": lambda: compute_first_bit_frequencies(Sampler()),
    }
    uncached_rows = [[name, f"{1000 * measure_cpu_seconds(job)[0]:.1f}"] for name, job in uncached_jobs.items()]
    print_table(["New instance, which compiles the circuit", "ms"], uncached_rows)


def print_machine_learning_table() -> None:
    feature_map = zz_feature_map(MODEL_QUBIT_COUNT)
    ansatz = real_amplitudes(MODEL_QUBIT_COUNT)
    network_options = {
        "circuit": feature_map.compose(ansatz),
        "input_params": feature_map.parameters,
        "weight_params": ansatz.parameters,
    }
    rng = np.random.default_rng(0)
    inputs = rng.uniform(0, 1, (MODEL_ROW_COUNT, MODEL_QUBIT_COUNT))
    weights = rng.uniform(-np.pi, np.pi, ansatz.num_parameters)

    def create_network(primitive: BaseEstimatorV2 | BaseSamplerV2) -> EstimatorQNN | SamplerQNN:
        if isinstance(primitive, BaseEstimatorV2):
            return EstimatorQNN(estimator=primitive, default_precision=0, **network_options)
        return SamplerQNN(sampler=primitive, **network_options)

    def create_forward_job(primitive: BaseEstimatorV2 | BaseSamplerV2) -> Callable[[], np.ndarray]:
        return partial(create_network(primitive).forward, inputs, weights)

    def create_backward_job(primitive: BaseEstimatorV2 | BaseSamplerV2) -> Callable[[], np.ndarray]:
        network = create_network(primitive)
        return lambda: network.backward(inputs[:GRADIENT_ROW_COUNT], weights)[1]

    def create_kernel_job(sampler: BaseSamplerV2) -> Callable[[], np.ndarray]:
        kernel = FidelityQuantumKernel(feature_map=feature_map, fidelity=ComputeUncompute(sampler))
        return partial(kernel.evaluate, inputs)

    rows = [
        compare_primitives("`EstimatorQNN.forward`", create_forward_job, create_estimators()),
        compare_primitives("`EstimatorQNN.backward`", create_backward_job, create_estimators()),
        compare_primitives("`SamplerQNN.forward`", create_forward_job, create_samplers()),
        compare_primitives("`SamplerQNN.backward`", create_backward_job, create_samplers()),
        compare_primitives("`FidelityQuantumKernel.evaluate`", create_kernel_job, create_samplers()),
    ]
    print_table(HEADER, rows)


def compile_kernels() -> None:
    """Load or compile the numba kernels, so that no measurement includes that."""
    circuit = real_amplitudes(2)
    values = np.zeros(circuit.num_parameters)
    Estimator().run([(circuit, "ZZ", values)])
    Sampler().run([(circuit.measure_all(inplace=False), values)])


if __name__ == "__main__":
    compile_kernels()
    tables = {"direct": print_direct_table, "ml": print_machine_learning_table}
    for table_name in sys.argv[1:] or tables:
        tables[table_name]()
