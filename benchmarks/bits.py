"""All outputs of an N-bit machine against Qiskit's Statevector, and learning random functions with the defaults."""

import sys
import time
from functools import partial

import numpy as np
from qiskit.circuit.library import UGate
from qiskit.quantum_info import Statevector
from timing import measure_best_times, measure_process, print_table

import qusfc

FUNCTION_COUNT = 20
LARGE_INPUT_PROGRAM = """
import qusfc, numpy
qusfc.probabilities(qusfc.Machine(20), numpy.random.default_rng(1).random((1, 2**20)))
"""


def run_statevector(machine, preferences):
    """Return Pr(1|x) by applying each input's gates in sequence. The gates are built once, which favours Qiskit."""
    gates = [UGate(2 * np.arccos(p**0.5), -np.pi * p, np.pi * (p + 1)) for p in preferences]
    probabilities = []
    for x in range(machine.gates):
        state = Statevector([1, 0])
        for gate_index in machine.acting(x):
            state = state.evolve(gates[gate_index])
        probabilities.append(state.probabilities()[1])
    return np.array(probabilities)


def benchmark_outputs():
    rng = np.random.default_rng(1)
    machine = qusfc.Machine(10)
    preferences = rng.random(2**10)
    jobs = {
        "Statevector": lambda: run_statevector(machine, preferences),
        "qusfc": lambda: qusfc.probabilities(machine, [preferences])[0],
    }
    np.testing.assert_allclose(jobs["Statevector"](), jobs["qusfc"](), atol=1e-10)
    times = measure_best_times(jobs, repeats=2)
    rows = [[10, f"{1000 * times['qusfc']:.2f}", f"{times['Statevector'] / times['qusfc']:,.0f}×"]]
    for bits in (16, 20, 22):
        job = partial(qusfc.probabilities, qusfc.Machine(bits), rng.random((1, 2**bits)))
        times = measure_best_times({"qusfc": job}, repeats=2)
        rows.append([bits, f"{1000 * times['qusfc']:.0f}", ""])
    print_table(["Bits", "All outputs, ms", "Against `Statevector`"], rows)
    seconds, megabytes = measure_process([sys.executable, "-c", LARGE_INPUT_PROGRAM])
    print(f"20 bits in a new process: {seconds:.1f} s, {megabytes:.0f} MB\n")


def benchmark_learning():
    rng = np.random.default_rng(2)
    rows = []
    qusfc.learn("0110", backend="native")  # compiles the kernels
    for bits, function_count in ((4, FUNCTION_COUNT), (8, FUNCTION_COUNT), (12, FUNCTION_COUNT), (16, 1)):
        targets = rng.integers(2, size=(function_count, 2**bits))
        for machine in ("quantum", "classical"):
            start = time.perf_counter()
            results = [qusfc.learn(target, machine, backend="native", seed=seed) for seed, target in enumerate(targets)]
            seconds = (time.perf_counter() - start) / function_count
            converged_count = sum(result.converged[0] for result in results)
            min_fidelity = min(result.true_fidelity[0] for result in results)
            rows.append(
                [bits, machine, f"{converged_count} of {function_count}", f"{min_fidelity:.4f}", f"{seconds:.2f}"]
            )
    print_table(["Bits", "Machine", "Converged", "Lowest true F", "Seconds each"], rows)


if __name__ == "__main__":
    benchmark_outputs()
    benchmark_learning()
