"""Lengths and learning times of branching programs with the default settings, and the classical limits."""

import statistics
import time

import numpy as np
from qiskit.circuit.library import UGate
from timing import print_table

from qusfc.learning.branching.classical_limit import compute_classical_limit
from qusfc.learning.branching.learn import learn_branching_program
from qusfc.targets.symmetric import SymmetricTarget, resolve_branching_target

FUNCTION_COUNT = 20
MAX_EXHAUSTIVE_BITS = 15
INPUTS_PER_HAMMING_WEIGHT = 20
DISPLAYED_BITS = (3, 4, 5, 6, 7, 11, 15, 31, 63)
HEADER = ["Converged", "Gates: min, median, max", "Lowest success", "CPU seconds: median, max"]


def compute_min_success(program, target):
    """Return the lowest success from Qiskit's gate matrices: on all inputs, or on a sample of each Hamming weight."""
    inputs = np.arange(1 << min(target.bits, MAX_EXHAUSTIVE_BITS))
    if target.bits > MAX_EXHAUSTIVE_BITS:
        rng = np.random.default_rng(0)
        hamming_weights = np.repeat(np.arange(target.bits + 1), INPUTS_PER_HAMMING_WEIGHT)
        inputs = np.array([(1 << rng.permutation(target.bits)[:weight]).sum() for weight in hamming_weights])
    labels = target.probabilities[np.bitwise_count(inputs) if isinstance(target, SymmetricTarget) else inputs]
    states = np.tile([1 + 0j, 0], (inputs.size, 1))
    for control, angles in zip(program.controls, program.angles, strict=True):
        is_active = np.full(inputs.size, True) if control < 0 else (inputs >> int(control)) & 1 == 1
        states[is_active] = states[is_active] @ UGate(*angles).to_matrix().T
    return np.min(np.abs(np.where(labels, states[:, 1], states[:, 0])) ** 2)


def measure_learning(target, seed):
    """Return the learned program, its lowest success and the CPU seconds of learning."""
    start = time.process_time()
    program = learn_branching_program(target, seed=seed)
    seconds = time.process_time() - start
    return program, compute_min_success(program, target), seconds


def summarise_runs(runs):
    programs, successes, seconds = zip(*runs, strict=True)
    gate_counts = [program.gate_count for program in programs]
    return [
        f"{sum(program.converged for program in programs)} of {len(programs)}",
        f"{min(gate_counts)}, {statistics.median(gate_counts):g}, {max(gate_counts)}",
        f"{min(successes):.6f}",
        f"{statistics.median(seconds):.1f}, {max(seconds):.1f}",
    ]


def benchmark_named_target(name, compute_gate_bound):
    all_bits = [*range(3, 32), 63]
    runs = {bits: measure_learning(resolve_branching_target(name, bits), seed=bits) for bits in all_bits}
    rows = []
    for bits in DISPLAYED_BITS:
        program, success, seconds = runs[bits]
        limit = compute_classical_limit(name, bits)
        rows.append([bits, f"{limit:.6f}", f"{success:.6f}", program.gate_count, f"{seconds:.1f}"])
    print_table([f"`{name}`: N", "Classical limit", "Lowest success", "Gates", "CPU seconds"], rows)
    within_bound_count = sum(program.gate_count <= compute_gate_bound(bits) for bits, (program, _, _) in runs.items())
    summary = ["3 to 31, and 63", f"{within_bound_count} of {len(runs)}", *summarise_runs(runs.values())]
    print_table(["N", "Within the gate bound", *HEADER], [summary])


def benchmark_random_targets():
    rng = np.random.default_rng(1)
    families = {"symmetric, 12 bits": [SymmetricTarget(rng.integers(2, size=13)) for _ in range(FUNCTION_COUNT)]}
    for bits, function_count in ((4, FUNCTION_COUNT), (5, FUNCTION_COUNT), (6, FUNCTION_COUNT), (7, 3), (8, 1)):
        tables = rng.integers(2, size=(function_count, 1 << bits))
        families[f"any, {bits} bits"] = [resolve_branching_target(table) for table in tables]
    rows = []
    for name, targets in families.items():
        runs = [measure_learning(target, seed) for seed, target in enumerate(targets)]
        mean_limit = statistics.mean(float(compute_classical_limit(target)) for target in targets)
        rows.append([name, f"{mean_limit:.3f}", *summarise_runs(runs)])
    print_table(["Random functions", "Mean classical limit", *HEADER], rows)


def benchmark_classical_limit():
    rng = np.random.default_rng(2)
    targets = {"table, 12 bits": rng.integers(2, size=1 << 12), "symmetric, 63 bits": SymmetricTarget(rng.random(64))}
    rows = []
    for name, target in targets.items():
        start = time.process_time()
        compute_classical_limit(target)
        rows.append([name, f"{time.process_time() - start:.2f}"])
    print_table(["Classical limit of a random target", "CPU seconds"], rows)


if __name__ == "__main__":
    learn_branching_program("0001", seed=0)  # compiles the kernels
    benchmark_named_target("majority", lambda bits: bits**2)
    benchmark_named_target("slsb", lambda bits: 2 * bits)
    benchmark_random_targets()
    benchmark_classical_limit()
