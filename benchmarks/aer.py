"""Microseconds per binding at 10^5 shots: the `aer` backend against Aer's own interfaces.

A binding is one circuit with one set of values: here the two-gate circuit of x = 1. Learning evaluates x = 0 as well,
so the last row counts both inputs as one binding.
"""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from timing import measure_best_times, print_table

import qusfc
from qusfc.backends.contract import Template
from qusfc.backends.machine_evaluation import evaluate_template
from qusfc.backends.registry import create_context

SHOTS = 100_000
BINDINGS = 4_000
SAMPLER_BINDINGS = 10


def main():
    rng = np.random.default_rng(1)
    preferences = rng.random((BINDINGS, 2))
    angles = 2 * np.arccos(np.sqrt(preferences))
    parameters = ParameterVector("theta", 2)
    circuit = QuantumCircuit(1)
    for parameter in parameters:
        circuit.u(parameter, 0, np.pi, 0)
    measured_circuit = circuit.measure_all(inplace=False)
    circuit.save_probabilities()

    def run_sampler():
        return SamplerV2().run([(measured_circuit, angles[:SAMPLER_BINDINGS])], shots=SHOTS).result()

    def run_parameter_binds(thread_count):
        simulator = AerSimulator(
            method="density_matrix", runtime_parameter_bind_enable=True, max_parallel_threads=thread_count
        )
        binds = [dict(zip(parameters, angles.T.tolist(), strict=True))]
        result = simulator.run(circuit, parameter_binds=binds, shots=1).result()
        return rng.binomial(SHOTS, [experiment.data.probabilities[1] for experiment in result.results]) / SHOTS

    def run_qusfc(*inputs):
        machine = qusfc.Machine(phase=0)
        context = create_context("aer", shots=SHOTS, seed=1)
        return evaluate_template(Template(machine, only=inputs), machine.values(preferences), context)

    for probabilities in run_qusfc(1), run_qusfc(0, 1):
        np.testing.assert_allclose(probabilities[-1], run_parameter_binds(1), atol=0.015)
    times = measure_best_times(
        {
            "sampler": run_sampler,
            "one thread": lambda: run_parameter_binds(1),
            "all threads": lambda: run_parameter_binds(0),
            "one input": lambda: run_qusfc(1),
            "both inputs": lambda: run_qusfc(0, 1),
        }
    )
    sampler_seconds = times["sampler"] / SAMPLER_BINDINGS
    binds_seconds = min(times["one thread"], times["all threads"]) / BINDINGS
    seconds_per_binding = {
        "Aer's `SamplerV2`": sampler_seconds,
        "`parameter_binds`, runtime binding, saved probabilities": binds_seconds,
        "qusfc `aer`, the same circuit": times["one input"] / BINDINGS,
        "qusfc `aer`, both inputs as one binding": times["both inputs"] / BINDINGS,
    }
    rows = [
        [name, f"{1e6 * seconds:,.1f}", f"{sampler_seconds / seconds:,.0f}×", f"{binds_seconds / seconds:.2g}×"]
        for name, seconds in seconds_per_binding.items()
    ]
    print_table(["Route", "µs a binding", "Against `SamplerV2`", "Against `parameter_binds`"], rows)


if __name__ == "__main__":
    main()
