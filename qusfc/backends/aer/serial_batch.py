"""Batching of one-qubit circuits on Aer: several rows run in series in one circuit, separated by resets.

Aer takes far longer to set up a binding than to apply a gate, so the rows of a series share that cost.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import Pauli
from qiskit_aer.library import SaveExpectationValue

from qusfc.backends.aer.simulator import (
    MAX_GATES_PER_CALL,
    create_simulator,
    extract_saved_values,
    remove_readout_error,
    run_bindings,
)
from qusfc.noise.description import Noise

# A series with more gates is no faster.
_MAX_SERIES_GATES = 192

# Takes "X", "Y" or "Z" and an output index, and saves that expectation of the working qubit.
type SaveExpectation = Callable[[str, int], None]
# Appends one row's instructions to a circuit, with a prefix on their parameter names, and returns those parameters.
type AppendRow = Callable[[QuantumCircuit, str, SaveExpectation], list[Parameter]]


class SerialBatchRunner:
    """Runs rows in series on the working qubit, and returns their saved expectations without readout error.

    Args:
        empty_circuit: The circuit's registers.
        output_count: The number of values that a row saves.
        gate_count: The approximate number of gates in a row.
    """

    def __init__(
        self, noise: Noise, empty_circuit: QuantumCircuit, append_row: AppendRow, output_count: int, gate_count: int
    ) -> None:
        self._empty_circuit = empty_circuit
        self._append_row = append_row
        self._output_count = output_count
        self._gate_count = gate_count
        self._circuits: dict[int, tuple[QuantumCircuit, list[Parameter]]] = {}
        has_control_flow = bool(empty_circuit.clbits)
        self._simulator = create_simulator(remove_readout_error(noise), bind_at_runtime=not has_control_flow)

    def run(self, angles: np.ndarray) -> np.ndarray:
        """Return the saved expectations, [outputs, rows], for `angles` of shape [parameters, rows]."""
        row_count = angles.shape[1]
        expectations = np.empty((self._output_count, row_count))
        chunk_size = max(1, MAX_GATES_PER_CALL // self._gate_count)
        for start in range(0, row_count, chunk_size):
            chunk = slice(start, start + chunk_size)
            expectations[:, chunk] = self._run_chunk(angles[:, chunk])
        return expectations

    def _run_chunk(self, angles: np.ndarray) -> np.ndarray:
        row_count = angles.shape[1]
        # A longer series costs more to pass to Aer, and a shorter one needs more bindings. About √rows balances them.
        series_length = max(1, min(1 << (row_count.bit_length() // 2), _MAX_SERIES_GATES // self._gate_count))
        if series_length not in self._circuits:
            self._circuits[series_length] = self._build_circuit(series_length)
        circuit, parameters = self._circuits[series_length]
        binding_count = math.ceil(row_count / series_length)
        padded_angles = np.pad(angles, ((0, 0), (0, binding_count * series_length - row_count)))
        results = run_bindings(self._simulator, circuit, parameters, padded_angles.T.reshape(binding_count, -1).T)
        labels = [f"s{index}" for index in range(series_length * self._output_count)]
        return extract_saved_values(results, labels).reshape(-1, self._output_count)[:row_count].T

    def _build_circuit(self, series_length: int) -> tuple[QuantumCircuit, list[Parameter]]:
        circuit = self._empty_circuit.copy()
        # Copying an instruction is far faster than constructing one.
        prototypes = {axis: SaveExpectationValue(Pauli(axis)) for axis in "XYZ"}

        def save_expectation(first_output: int, axis: str, output: int) -> None:
            instruction = prototypes[axis].copy()
            instruction.label = f"s{first_output + output}"
            circuit.append(instruction, [0], copy=False)

        parameters = []
        for row in range(series_length):
            parameters += self._append_row(circuit, f"a{row}_", partial(save_expectation, row * self._output_count))
        return circuit, parameters
