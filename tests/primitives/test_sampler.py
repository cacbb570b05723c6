"""Tests of `Sampler` against Qiskit's `StatevectorSampler` and exact probabilities."""

import numpy as np
import pytest
from aer_noise_models import create_random_model, simulate_probabilities
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import ParameterVector
from qiskit.primitives import BindingsArray, StatevectorSampler
from qiskit.quantum_info import Statevector
from qiskit_aer.noise import NoiseModel, ReadoutError, pauli_error

from qusfc import InputError, Noise
from qusfc.primitives import Sampler
from qusfc.primitives import shots as shots_module
from qusfc.primitives.packed_shots import sample_packed_shots


def assert_frequencies_match(outcomes, probabilities):
    """Each outcome's frequency must be within five standard errors of its probability."""
    frequencies = np.bincount(outcomes.ravel(), minlength=len(probabilities)) / outcomes.size
    standard_errors = np.sqrt(probabilities * (1 - probabilities) / outcomes.size)
    np.testing.assert_array_less(abs(frequencies - probabilities), 5 * standard_errors + 1e-12)


def sample_bits(sampler, *pub):
    return sampler.run([pub]).result()[0].data.meas


@pytest.mark.parametrize("noise", [None, Noise(dephasing=0.1)])
def test_registers_and_shapes_match_qiskit(noise):
    angles = ParameterVector("angle", 4)
    wide = ClassicalRegister(11, "wide")
    narrow = ClassicalRegister(2, "narrow")
    circuit = QuantumCircuit(QuantumRegister(5), wide, ClassicalRegister(1, "unused"), narrow, metadata={"index": 1})
    circuit.add_register(ClassicalRegister(name="alias", bits=[narrow[1], wide[9]]))
    for qubit, angle in enumerate(angles):
        circuit.rx(np.pi * angle, qubit)
    circuit.cx(0, 4)
    circuit.cx(1, 4)
    circuit.measure([0, 4, 3, 2], [wide[9], wide[9], narrow[1], wide[2]])
    values = np.random.default_rng(0).integers(2, size=(2, 3, 4))
    pubs = [
        (circuit, values),
        (circuit, values[0, 1], 3),
        circuit.assign_parameters([1, 0, 1, 1]),
        (circuit.copy(), values[1]),
        (circuit, np.empty((0, 4))),
    ]
    results = Sampler(noise).run(pubs, shots=5).result()
    for result, expected in zip(results, StatevectorSampler().run(pubs, shots=5).result(), strict=True):
        assert result.metadata == expected.metadata
        assert result.data.shape == expected.data.shape
        assert list(result.data.items()) == list(expected.data.items())


@pytest.mark.parametrize("shots", [1, 7, 4096])
def test_kernel_samples_the_distribution(shots):
    weights = np.array([0, 5, 0.01, 0, 0.02, 3, 1, 0])
    row_count = 80_000 // shots
    packed = np.zeros((row_count, shots, 1), np.uint8)
    keys = np.random.default_rng(0).integers(1 << 64, size=row_count, dtype=np.uint64)
    sample_packed_shots(np.tile(weights[:, None], row_count), np.array([[1], [2], [4]], np.uint8), keys, packed)
    assert_frequencies_match(packed, weights / weights.sum())


def test_frequencies_match_statevector_with_independent_components(ansatz):
    circuit = QuantumCircuit(5).compose(ansatz, [4, 0, 2])
    circuit.h([1, 3])
    values = np.random.default_rng(0).normal(size=(2, 3))
    bits = sample_bits(Sampler(seed=0), circuit.measure_all(inplace=False), values, 50_000)
    for outcomes, row in zip(bits.array, values, strict=True):
        assert_frequencies_match(outcomes, Statevector(circuit.assign_parameters(row)).probabilities())


def test_noisy_frequencies_match_aer(ansatz):
    values = [0.3, 1.1, -0.7]
    model = create_random_model(np.random.default_rng(0))
    bits = sample_bits(Sampler(model, seed=0), ansatz.measure_all(inplace=False), values, 200_000)
    assert_frequencies_match(bits.array, simulate_probabilities(ansatz.assign_parameters(values), model))


def test_seed_repeats_independent_runs_for_any_chunk_size(monkeypatch):
    circuit = QuantumCircuit(1)
    circuit.h(0)
    circuit.measure_all()

    def run_twice(sampler):
        pubs = [(circuit, BindingsArray(shape=10))] * 2
        return np.concatenate([result.data.meas.array for _ in range(2) for result in sampler.run(pubs).result()])

    outcomes = run_twice(Sampler(seed=1, default_shots=64))
    assert len(np.unique(outcomes, axis=0)) == 40
    monkeypatch.setattr(shots_module, "_MAX_CHUNK_ELEMENTS", 1)
    np.testing.assert_array_equal(outcomes, run_twice(Sampler(seed=1, default_shots=64)))
    assert not np.array_equal(outcomes, run_twice(Sampler(seed=2, default_shots=64)))


def test_wide_circuit_keeps_physical_qubit_indices():
    circuit = QuantumCircuit(127)
    circuit.x(100)
    circuit.cx(100, 40)
    circuit.measure_all()
    # An error after a measurement cannot change its outcome.
    circuit.id(100)
    model = NoiseModel()
    model.add_quantum_error(pauli_error([("XI", 1)]), "cx", [100, 40])
    model.add_quantum_error(pauli_error([("X", 1)]), "id", [100])
    model.add_readout_error(ReadoutError([[0, 1], [0, 1]]), [7])
    assert sample_bits(Sampler(), circuit).get_int_counts() == {1 << 100 | 1 << 40: 1024}
    assert sample_bits(Sampler(model), circuit).get_int_counts() == {1 << 100 | 1 << 7: 1024}


def test_repeated_measurement_is_copied_without_noise_and_rejected_with_noise():
    circuit = QuantumCircuit(1, 2)
    circuit.h(0)
    circuit.measure([0, 0], [0, 1])
    assert Sampler(seed=0).run([circuit]).result()[0].data.c.get_counts().keys() == {"00", "11"}
    with pytest.raises(InputError, match="measure acts 2 times on qubit 0"):
        Sampler(Noise(readout_0=0.1)).run([circuit])


def test_circuit_without_registers_warns():
    with pytest.warns(UserWarning, match="no classical register"):
        result = Sampler().run([QuantumCircuit(1)]).result()[0]
    assert not list(result.data)


def test_invalid_shots_are_rejected():
    with pytest.raises(InputError, match="default_shots"):
        Sampler(default_shots=0)
    with pytest.raises(InputError, match="bytes, and the limit"):
        Sampler().run([(QuantumCircuit(1, 1), None, 10**12)])
