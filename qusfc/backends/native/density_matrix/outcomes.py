"""The outcome probabilities of a noisy circuit, from its density matrix."""

from dataclasses import replace

import numpy as np

from qusfc.backends.contract import CircuitProgram
from qusfc.backends.native.density_matrix.causal_cones import order_qubits, select_causal_gates
from qusfc.backends.native.density_matrix.chunks import run_in_chunks
from qusfc.backends.native.density_matrix.drivers import Terms
from qusfc.backends.native.density_matrix.product_terms import expand_product
from qusfc.backends.native.density_matrix.simulator import DensityMatrixSimulator
from qusfc.ir.circuit_parts import multiply_marginals, split_into_parts
from qusfc.ir.lowered_circuit import LoweredCircuit
from qusfc.noise.readout import apply_per_qubit_matrices
from qusfc.numerics.vectors import SIMD_WIDTH

_I_AND_Z = np.array([1.0, 0, 0, 1])
# Takes the expectations of I and Z to the probabilities of 0 and 1.
_TO_PROBABILITIES = np.array([[0.5, 0.5], [0.5, -0.5]])


class DensityMatrixProgram(CircuitProgram):
    """Exact outcome probabilities of a circuit of gates and channels.

    Sets of qubits that no gate connects are simulated apart, so the limit on qubits applies to each set.
    """

    def __init__(self, circuit: LoweredCircuit) -> None:
        super().__init__(circuit.parameters, len(circuit.measured))
        self._parts = split_into_parts(replace(circuit, gates=select_causal_gates(circuit.gates, circuit.measured)))
        self._components = [_Component(part.circuit) for part in self._parts]

    def estimate_row_seconds(self, shots: int) -> float:
        simulation_seconds = sum(component.simulator.row_seconds for component in self._components)
        return 1e-6 + simulation_seconds + 1e-7 * self.outcome_count * bool(shots)

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        marginals = (
            component.compute_marginals(values[part.parameter_indices])
            for part, component in zip(self._parts, self._components, strict=True)
        )
        return multiply_marginals(self._parts, marginals, values.shape[1])


class _Component:
    """A circuit whose qubits are all connected."""

    def __init__(self, circuit: LoweredCircuit) -> None:
        qubits = order_qubits(circuit.gates, circuit.measured)
        self.simulator = DensityMatrixSimulator(circuit.gates, qubits, range(circuit.parameters))
        entry_indices, coefficients = expand_product(dict.fromkeys(map(qubits.index, circuit.measured), _I_AND_Z))
        # Each string of I and Z is an observable of its own.
        terms = Terms(np.arange(entry_indices.size), entry_indices, coefficients)
        self._measure_terms = self.simulator.plan_measurement(terms)
        self._bit_count = len(circuit.measured)

    def compute_marginals(self, values: np.ndarray) -> np.ndarray:
        """Return the probability of each outcome of the measured qubits: [outcomes, rows]."""
        expectations = np.empty((1 << self._bit_count, values.shape[1]))

        def measure_rows(rows: slice) -> None:
            row_count = rows.stop - rows.start
            padded_values = np.zeros((len(values), row_count + -row_count % SIMD_WIDTH))
            padded_values[:, :row_count] = values[:, rows]
            cotangents = np.empty((len(expectations), padded_values.shape[1]))
            results = self._measure_terms(padded_values, cotangents, np.empty((0, 0)))
            expectations[:, rows] = results[:, :row_count]

        run_in_chunks(measure_rows, values.shape[1], self.simulator.row_updates, self.simulator.thread_count)
        return apply_per_qubit_matrices(np.tile(_TO_PROBABILITIES, (self._bit_count, 1, 1)), expectations).clip(0, 1)
