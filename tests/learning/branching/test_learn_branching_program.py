from functools import partial

import numpy as np
import pytest
from qiskit.circuit.library import UGate

from qusfc.errors import InputError
from qusfc.learning.branching.learn import learn_branching_program
from qusfc.targets.symmetric import SymmetricTarget
from qusfc.targets.target import Target

# Most of the default effort goes into failed attempts to remove one more gate.
learn_quickly = partial(learn_branching_program, effort=0.1, seed=0)


def simulate_program(program, inputs):
    """Return Pr(1|x) from Qiskit's gate matrices, independently of the training kernels."""
    states = np.tile([1 + 0j, 0], (len(inputs), 1))
    for control, angles in zip(program.controls, program.angles, strict=True):
        is_active = np.full(len(inputs), True) if control < 0 else (inputs >> int(control)) & 1 == 1
        states[is_active] = states[is_active] @ UGate(*angles).to_matrix().T
    return np.clip(np.abs(states[:, 1]) ** 2, 0, 1)


def compute_errors(program, target):
    """Return the error on every labelled input of a table, or on random inputs of every Hamming weight."""
    if isinstance(target, SymmetricTarget):
        rng = np.random.default_rng(0)
        hamming_weights = np.repeat(np.arange(target.bits + 1), 3)
        inputs = np.array([(1 << rng.permutation(target.bits)[:weight]).sum() for weight in hamming_weights])
        labels = target.probabilities[hamming_weights]
    else:
        inputs = target.inputs
        labels = target.given
    probabilities = simulate_program(program, inputs)
    return 1 - (np.sqrt(probabilities * labels) + np.sqrt((1 - probabilities) * (1 - labels))) ** 2


def assert_converged(program, target, tolerance=1e-3):
    assert program.converged is True
    assert compute_errors(program, target).max() <= tolerance


@pytest.mark.parametrize(
    ("name", "bits", "max_gates"),
    [("majority", 3, 5), ("majority", 5, 15), ("majority", 31, 31**2), ("slsb", 31, 62), ("parity", 63, 63)],
)
def test_named_target_is_learned_within_its_gate_bound(name, bits, max_gates):
    program = learn_branching_program(name, bits=bits, seed=0)
    assert_converged(program, SymmetricTarget.from_name(name, bits))
    assert program.gate_count <= max_gates


@pytest.mark.parametrize("bits", [1, 4, 6])
def test_random_table_is_learned(bits):
    target = Target.of(np.random.default_rng(bits).integers(2, size=1 << bits))
    assert_converged(learn_quickly(target), target)


def test_symmetric_table_is_learned_with_tied_gates():
    target = SymmetricTarget(np.random.default_rng(0).integers(2, size=13)).to_table()
    program = learn_quickly(target)
    assert_converged(program, target)
    assert program.gate_count <= 12**2


@pytest.mark.parametrize("text", ["0?1?10?1", "0.2,0.5,?,1", "?1", "(x1 ^ x2 ^ x3 ^ x4 ^ x5) & (x6 | x7 | x8 | x9)"])
def test_partial_probabilistic_and_partly_symmetric_targets_are_learned(text):
    assert_converged(learn_quickly(text), Target.of(text))


def test_sparse_examples_get_fewer_gates_than_bits():
    target = Target.of({0: 0, 0b11: 1, 0b1110_0000_0000: 1, 0b1111_1111_0000: 0})
    program = learn_quickly(target)
    assert_converged(program, target)
    assert program.gate_count <= 3


def test_table_above_the_training_sample_size_is_learned():
    inputs = np.arange(1 << 11)
    rng = np.random.default_rng(0)
    angles = ((inputs[:, None] >> np.arange(11)) & 1) @ rng.uniform(0.05, 0.13, 11)
    target = Target.of(np.sin(angles) ** 2)
    assert_converged(learn_branching_program(target, tolerance=0.05, seed=0, effort=0.01), target, 0.05)


def test_irrelevant_bits_get_no_gates():
    program = learn_quickly("x3 & ~x14")
    assert_converged(program, Target.of("x3 & ~x14"))
    assert set(program.controls) == {2, 13, -1}


@pytest.mark.parametrize("text", ["0000", "1111"])
def test_constant_target_gets_no_conditioned_gates(text):
    program = learn_quickly(text)
    assert_converged(program, Target.of(text))
    assert program.gate_count == 0


def test_tight_tolerance_is_met():
    program = learn_quickly("majority", bits=9, tolerance=1e-9)
    assert_converged(program, SymmetricTarget.from_name("majority", 9), 1e-9)


def test_differential_evolution_learns_majority():
    program = learn_quickly("majority", bits=3, optimiser="de")
    assert_converged(program, Target.of("majority", 3))
    assert not np.array_equal(program.angles, learn_quickly("majority", bits=3).angles)


@pytest.mark.parametrize(("max_gates", "min_success"), [(0, 0.49), (3, 0.75)])
def test_unreachable_target_returns_best_program_as_not_converged(max_gates, min_success):
    program = learn_quickly("majority", bits=3, max_gates=max_gates)
    errors = compute_errors(program, Target.of("majority", 3))
    assert program.converged is False
    assert program.gate_count <= max_gates
    assert errors.max() > 1e-3
    assert 1 - errors.mean() > min_success


def test_search_stops_when_effort_is_spent():
    target = Target.of(np.random.default_rng(0).integers(2, size=1 << 10))
    assert learn_branching_program(target, effort=0.002, seed=0).converged is False


def test_seed_determines_the_program():
    first, second, other = (learn_quickly("slsb", bits=9, seed=seed).angles for seed in (1, 1, 2))
    assert np.array_equal(first, second)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    "option", [{"tolerance": 0}, {"max_gates": -1}, {"optimiser": "adam"}, {"effort": 0}, {"seed": -1}, {"bits": 3}]
)
def test_invalid_option_is_rejected(option):
    with pytest.raises(InputError, match=next(iter(option))):
        learn_branching_program("0110", **option)
