"""The guards against the cases in which Aer crashes or silently returns wrong results."""

import math
import tracemalloc

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

import qusfc
from qusfc import BackendError, InputError, Machine, Noise
from qusfc.backends.aer.simulator import create_simulator, extract_saved_values, run_bindings


def run_rotations(angles, qubit_count=1, **aer_options):
    angle = Parameter("angle")
    circuit = QuantumCircuit(qubit_count)
    circuit.ry(angle, range(qubit_count))
    circuit.measure_all()
    simulator = create_simulator(Noise())
    simulator.set_options(**aer_options)
    return run_bindings(simulator, circuit, [angle], np.array([angles], dtype=float))


def test_zero_bindings_return_empty_list():
    assert run_rotations([]) == []


@pytest.mark.parametrize("angle", [math.nan, math.inf])
def test_non_finite_angle_raises_input_error(angle):
    with pytest.raises(InputError, match=f"finite, not {angle}"):
        run_rotations([0.1, angle])


def test_failed_simulation_raises_backend_error():
    with pytest.raises(BackendError, match="did not finish"):
        run_rotations([0.1], qubit_count=10, max_memory_mb=1)


def test_missing_saved_value_raises_backend_error():
    with pytest.raises(BackendError, match="lacks the saved value 'probabilities'"):
        extract_saved_values(run_rotations([0.1]), ["probabilities"])


def test_shots_above_sampling_limit_raise_input_error():
    with pytest.raises(InputError, match="at most"):
        qusfc.probabilities(Machine(), [[0.5, 0.5]], backend="aer-shots", shots=10**11)


def test_batch_split_across_calls_preserves_row_order():
    machine = Machine(phase=1)
    preferences = np.random.default_rng(1).random((70_001, 2))
    actual = qusfc.probabilities(machine, preferences, backend="aer")
    expected = qusfc.probabilities(machine, preferences, backend="native")
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)


def test_peak_memory_does_not_grow_with_generation_count():
    def measure_peak_bytes(generation_count):
        tracemalloc.start()
        try:
            qusfc.learn(
                "00",
                backend="aer",
                seed=1,
                shots=None,
                tolerance=1e-9,
                search="random",
                max_generations=generation_count,
            )
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(1)  # loads modules and fills caches
    assert measure_peak_bytes(150) < measure_peak_bytes(30) + 500_000
