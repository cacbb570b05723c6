"""Noisy simulation: losses with their gradients against JAX peers, a kernel against Aer, a fit, and peak memory.

Every peer's result is checked against qusfc's. Aer is timed on a sample of the kernel's pairs, and extrapolated.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jobs import BASIS_GATES, GateErrors, GradientJob, build_noise_model
from peer_scripts.protocol import measure_warm_time
from peers import LimitExceededError, Limits, Peer, assert_results_close, measure_peer
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, n_local, real_amplitudes, z_feature_map, zz_feature_map
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    NoiseModel,
    amplitude_damping_error,
    depolarizing_error,
    pauli_error,
    thermal_relaxation_error,
)
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from timing import format_ratio, measure_process, print_table

from qusfc.ml import QNNClassifier, QuantumKernel

TENSORCIRCUIT = Peer("TensorCircuit-NG", "run_tensorcircuit.py", ("state", "ansatz-network", "network"))
PENNYLANE = Peer("PennyLane", "run_pennylane.py")
PARTS = ("gradients", "kernel", "fit", "memory")
QUBIT_COUNTS = (2, 4, 6, 8, 10)
GRADIENT_ROW_COUNT = 32
KERNEL_ROW_COUNT = 200
KERNEL_QUBIT_COUNT = 6
AER_PAIR_COUNT = 48
MEMORY_PROGRAM = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
from noise import build_gradient_job
build_gradient_job("ZZ, SU(2), thermal", 10).compile()()
"""

type NoisyCircuits = tuple[QuantumCircuit | None, QuantumCircuit, GateErrors]


def build_thermal_errors() -> GateErrors:
    """Return thermal relaxation after each one-qubit gate, and two-qubit depolarising after each two-qubit gate."""
    relaxation = thermal_relaxation_error(t1=100, t2=80, time=0.2)
    depolarising = depolarizing_error(0.01, 2)
    return dict.fromkeys(("h", "rx", "ry", "rz", "p"), relaxation) | dict.fromkeys(("cx", "cz", "rzz"), depolarising)


def build_real_amplitudes_circuits(qubit_count: int) -> NoisyCircuits:
    feature_map = QuantumCircuit(qubit_count)
    for qubit, parameter in enumerate(ParameterVector("x", qubit_count)):
        feature_map.ry(parameter, qubit)
    gate_errors = {"ry": depolarizing_error(0.01, 1), "cx": depolarizing_error(0.02, 2)}
    return feature_map, real_amplitudes(qubit_count, reps=3), gate_errors


def build_su2_circuits(qubit_count: int) -> NoisyCircuits:
    ansatz = efficient_su2(qubit_count, reps=2, entanglement="circular")
    return zz_feature_map(qubit_count, reps=1), ansatz, build_thermal_errors()


def build_pairwise_circuits(qubit_count: int) -> NoisyCircuits:
    ansatz = n_local(qubit_count, ["rx", "rz"], "cz", "pairwise", reps=4)
    return z_feature_map(qubit_count), ansatz, build_thermal_errors()


def build_shifted_ring_circuits(qubit_count: int) -> NoisyCircuits:
    feature_map = zz_feature_map(qubit_count, reps=2, entanglement="linear")
    ansatz = n_local(qubit_count, "ry", "cx", "sca", reps=2)
    damping = amplitude_damping_error(0.005)
    gate_errors = dict.fromkeys(("h", "ry", "p"), damping) | {"cx": damping.tensor(damping)}
    return feature_map, ansatz, gate_errors


def build_reuploading_circuits(qubit_count: int) -> NoisyCircuits:
    inputs = ParameterVector("x", qubit_count)
    weights = iter(ParameterVector("w", 6 * qubit_count))
    circuit = QuantumCircuit(qubit_count)
    for _ in range(3):
        for qubit, value in enumerate(inputs):
            circuit.rx(value, qubit)
            circuit.ry(next(weights), qubit)
            circuit.rz(next(weights), qubit)
        circuit.cz(range(qubit_count - 1), range(1, qubit_count))
    error = pauli_error([("I", 0.99), ("X", 0.006), ("Z", 0.004)])
    return None, circuit, dict.fromkeys(("rx", "ry"), error) | {"cz": depolarizing_error(0.015, 2)}


class CircuitFamily(NamedTuple):
    """A job at any size, and the TensorCircuit-NG variants that run by default, as each compiles for seconds."""

    build_circuits: Callable[[int], NoisyCircuits]
    tensorcircuit_variants: tuple[str, ...]


# The simulator was profiled on the first four, and not on the fifth.
CIRCUIT_FAMILIES = {
    "RY, real amplitudes, depolarising": CircuitFamily(build_real_amplitudes_circuits, ("network",)),
    "ZZ, SU(2), thermal": CircuitFamily(build_su2_circuits, ("ansatz-network",)),
    "Z, pairwise CZ, thermal": CircuitFamily(build_pairwise_circuits, ("network",)),
    "Linear ZZ, shifted rings, damping": CircuitFamily(build_shifted_ring_circuits, ("ansatz-network", "network")),
    "Re-uploading, CZ chains, Pauli": CircuitFamily(build_reuploading_circuits, ("network",)),
}


def build_gradient_job(name: str, qubit_count: int) -> GradientJob:
    feature_map, ansatz, gate_errors = CIRCUIT_FAMILIES[name].build_circuits(qubit_count)
    rng = np.random.default_rng(qubit_count)
    X = rng.random((GRADIENT_ROW_COUNT, qubit_count))
    y = rng.choice([-1.0, 1.0], GRADIENT_ROW_COUNT)
    weight_count = ansatz.num_parameters - (qubit_count if feature_map is None else 0)
    return GradientJob(feature_map, ansatz, X, y, rng.normal(size=weight_count), gate_errors)


def report_gradients(
    family_indices: Sequence[int], qubit_counts: Sequence[int], limits: Limits, variants: Sequence[str] | None
) -> None:
    """Print the gradients' table. `variants` are TensorCircuit-NG's, and None selects each family's default."""
    rows = []
    families = list(CIRCUIT_FAMILIES.items())
    for name, family in (families[index - 1] for index in family_indices):
        tensorcircuit = replace(TENSORCIRCUIT, variants=tuple(variants or family.tensorcircuit_variants))
        exceeded_limits: dict[Peer, str] = {}
        for qubit_count in sorted(qubit_counts):
            job = build_gradient_job(name, qubit_count)
            function = job.compile()
            expected = function()
            seconds = measure_warm_time(function, min_repeat_count=1)
            row = [name, qubit_count, f"{1000 * seconds:,.0f}" if seconds > 0.1 else f"{1000 * seconds:.3g}"]
            for peer in (tensorcircuit, PENNYLANE):
                if peer in exceeded_limits:
                    row.append(exceeded_limits[peer])
                    continue
                try:
                    row.append(format_ratio(measure_peer(peer, job.serialize(), expected, limits) / seconds))
                except LimitExceededError as error:
                    row.append(str(error))
                    exceeded_limits[peer] = f"not run: {error} on {qubit_count} qubits"
            print(*row, sep=" | ", file=sys.stderr)
            rows.append(row)
    print_table(["Feature map, ansatz, noise", "Qubits", "qusfc, ms", TENSORCIRCUIT.name, PENNYLANE.name], rows)


def compile_aer_kernel(
    feature_map: QuantumCircuit, model: NoiseModel, *, runtime_binding: bool, fusion: bool
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Return a function from two arrays of rows to the compute-uncompute value of each pair, from one Aer job."""
    left = ParameterVector("left", feature_map.num_parameters)
    right = ParameterVector("right", feature_map.num_parameters)
    circuit = feature_map.assign_parameters(left).compose(feature_map.assign_parameters(right).inverse())
    circuit = transpile(circuit, basis_gates=BASIS_GATES, optimization_level=0)
    circuit.save_amplitudes_squared([0])
    simulator = AerSimulator(
        method="density_matrix",
        noise_model=model,
        runtime_parameter_bind_enable=runtime_binding,
        max_parallel_experiments=0,
        fusion_enable=fusion,
        fusion_threshold=1,
    )

    def compute_pairs(left_rows: np.ndarray, right_rows: np.ndarray) -> np.ndarray:
        columns = np.hstack([left_rows, right_rows]).T.tolist()
        bindings = dict(zip([*left, *right], columns, strict=True))
        result = simulator.run(circuit, parameter_binds=[bindings], shots=1).result()
        return np.array([result.data(index)["amplitudes_squared"][0] for index in range(len(left_rows))])

    return compute_pairs


def report_kernel() -> None:
    feature_map = zz_feature_map(KERNEL_QUBIT_COUNT)
    model = build_noise_model(build_thermal_errors())
    rng = np.random.default_rng(1)
    X = rng.random((KERNEL_ROW_COUNT, KERNEL_QUBIT_COUNT))
    kernel = QuantumKernel(feature_map, noise=model)
    kernel(X)
    seconds = measure_warm_time(partial(kernel, X))

    left_rows = X[:AER_PAIR_COUNT]
    right_rows = X[-AER_PAIR_COUNT:]
    # `kernel(X)` is projected to a positive semi-definite matrix, so the raw values come from two arguments.
    expected = kernel(left_rows, right_rows).diagonal()
    pair_count = KERNEL_ROW_COUNT * (KERNEL_ROW_COUNT - 1) // 2
    rows = [["qusfc", f"{seconds:.3g}", "1×"]]
    for runtime_binding, fusion in product((False, True), repeat=2):
        label = f"Aer, `runtime_parameter_bind_enable={runtime_binding}`, `fusion_enable={fusion}`"
        compute_pairs = compile_aer_kernel(feature_map, model, runtime_binding=runtime_binding, fusion=fusion)
        function = partial(compute_pairs, left_rows, right_rows)
        assert_results_close([function()], [expected], label=label)
        aer_seconds = measure_warm_time(function, min_repeat_count=1) * pair_count / AER_PAIR_COUNT
        rows.append([label, f"{aer_seconds:,.0f}", format_ratio(aer_seconds / seconds)])
    print_table([f"Kernel, {KERNEL_ROW_COUNT} rows × {KERNEL_QUBIT_COUNT} qubits", "Seconds", "Against qusfc"], rows)


def report_fit() -> None:
    X, y = load_wine(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=100, stratify=y, random_state=0)
    classifier = QNNClassifier(qubits=6, noise=build_noise_model(build_thermal_errors()), random_state=0)
    start = time.perf_counter()
    classifier.fit(X_train, y_train)
    seconds = time.perf_counter() - start
    print(
        f"A 6-qubit `QNNClassifier` fits 100 rows of wine in {seconds:.1f} s ({len(classifier.loss_history_)} steps), "
        f"and scores {classifier.score(X_test, y_test):.2f} on the other {len(y_test)}.",
        flush=True,
    )


def report_memory() -> None:
    _, megabytes = measure_process([sys.executable, "-c", MEMORY_PROGRAM])
    print(f"A new process that computes the 10-qubit SU(2) gradient peaks at {megabytes:,.0f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    job_numbers = range(1, len(CIRCUIT_FAMILIES) + 1)
    parser.add_argument("--jobs", nargs="+", type=int, choices=job_numbers, default=job_numbers, help="gradient jobs")
    parser.add_argument("--qubits", nargs="+", type=int, default=QUBIT_COUNTS, help="the sizes of the gradient jobs")
    parser.add_argument(
        "--variants", nargs="+", choices=TENSORCIRCUIT.variants, help="TensorCircuit-NG keeps the fastest of these"
    )
    parser.add_argument("--timeout", type=float, default=45, help="the maximum seconds of one peer process")
    parser.add_argument("--memory", type=float, default=4, help="the maximum gigabytes of one peer process")
    arguments = parser.parse_args()
    if "gradients" in arguments.parts:
        report_gradients(
            arguments.jobs, arguments.qubits, Limits(arguments.timeout, arguments.memory), arguments.variants
        )
    if "kernel" in arguments.parts:
        report_kernel()
    if "fit" in arguments.parts:
        report_fit()
    if "memory" in arguments.parts:
        report_memory()


if __name__ == "__main__":
    main()
