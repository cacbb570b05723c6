"""Exact expectations of a noisy circuit, and their derivatives by reverse-mode differentiation."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from qusfc.backends.native.density_matrix.bond_kernels import contract_network
from qusfc.backends.native.density_matrix.bonds import BondPlan
from qusfc.backends.native.density_matrix.causal_cones import order_qubits, select_causal_gates
from qusfc.backends.native.density_matrix.chunks import is_single_chunk, run_in_chunks
from qusfc.backends.native.density_matrix.contraction import contract_qubits
from qusfc.backends.native.density_matrix.product_terms import (
    ProductTerm,
    build_terms,
    expand_terms,
    find_common_factors,
    list_observed_qubits,
)
from qusfc.backends.native.density_matrix.schedule import build_passes
from qusfc.backends.native.density_matrix.shared_weights import SharedWeightSimulator, create_shared_weight_simulator
from qusfc.backends.native.density_matrix.simulator import DensityMatrixSimulator
from qusfc.backends.native.gradient_batch import GradientBatch, SlotSimulator, differentiate_rows
from qusfc.ir.lowering import Gate
from qusfc.ir.measurement_circuits import LoweredUnitary
from qusfc.noise.lowered_channels import insert_gate_channels
from qusfc.noise.resolution import ResolvedNoise
from qusfc.numerics.threads import THREAD_COUNT

# A forward and a backward run together cost about this many forward runs.
_GRADIENT_COST = 4
# The cost of calling a kernel for one more term, for each row of a typical batch, in entries written by a pass.
_TERM_COST = 2000
# Likewise for the second call that a gradient with shared weights needs, for the whole batch.
_SHARED_CALL_COST = 30_000


class NoisyExpectations:
    """Computes what measuring the observables gives on average, readout error included, by the cheapest route.

    `unitary` already has the errors of an Aer noise model. Those of a `Noise` are added here.
    """

    def __init__(self, unitary: LoweredUnitary, observables: Sequence[SparsePauliOp], noise: ResolvedNoise) -> None:
        terms = build_terms(observables, noise, unitary.qubit_count)
        gates = insert_gate_channels(unitary.gates, noise)
        state_route = _StateRoute(unitary, gates, terms)
        bond_plans = _plan_bonds(gates, terms, max_row_updates=state_route.row_updates)
        self._route = _BondRoute(unitary, bond_plans, terms) if bond_plans else state_route
        self._tape = unitary.tape
        self._observable_count = len(observables)
        self._get_shared_simulator = cache(partial(create_shared_weight_simulator, unitary, gates, terms))

    def find_shared_evaluator(self, input_count: int, row_count: int) -> SharedWeightSimulator | None:
        """Implement `Evaluator.find_shared_evaluator`."""
        max_updates = row_count * self._route.row_updates - _SHARED_CALL_COST
        simulator = self._get_shared_simulator(input_count) if max_updates > 0 else None
        return simulator if simulator and simulator.estimate_updates(row_count) < max_updates else None

    def compute_gradient(
        self, values: np.ndarray, weights: np.ndarray | None = None, first: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the expectations and derivatives of `Evaluator.compute_gradient`."""
        self._tape.check_shape(values)
        simulate = self._route.get_slot_simulator(first)
        row_updates = self._route.row_updates * (_GRADIENT_COST if first < len(values) else 1)
        if is_single_chunk(values.shape[1], row_updates):
            return differentiate_rows(self._tape, simulate, self._observable_count, values, weights, first)
        batch = GradientBatch(self._tape, self._observable_count, values, weights, first)
        run_in_chunks(partial(batch.process_rows, simulate), values.shape[1], row_updates, self._route.thread_count)
        return batch.expectations, batch.gradient


class _StateRoute:
    """Evolves one density matrix for all the terms, gate by gate."""

    def __init__(self, unitary: LoweredUnitary, gates: Sequence[Gate], terms: Sequence[ProductTerm]) -> None:
        observed_qubits = list_observed_qubits(terms)
        gates = select_causal_gates(gates, observed_qubits)
        qubits = order_qubits(gates, observed_qubits)
        contracted = contract_qubits(gates, qubits, find_common_factors(terms, qubits))
        self._simulator = DensityMatrixSimulator(contracted.gates, range(contracted.digit_count), unitary.angle_slots)
        self._last_parameter_indices = np.array(unitary.tape.last_parameter_indices)
        self._slot_simulators: dict[int, SlotSimulator] = {}
        self.row_updates = self._simulator.row_updates
        self.thread_count = self._simulator.thread_count
        self._terms = expand_terms(terms, contracted.digits)

    def get_slot_simulator(self, first: int) -> SlotSimulator:
        """Return the simulation that differentiates by the parameters from `first` on."""
        if first not in self._slot_simulators:
            is_differentiated = self._last_parameter_indices >= first
            self._slot_simulators[first] = self._simulator.plan_measurement(self._terms, is_differentiated)
        return self._slot_simulators[first]


class _BondRoute:
    """Contracts one network for each term, qubit by qubit."""

    thread_count = THREAD_COUNT

    def __init__(self, unitary: LoweredUnitary, plans: Sequence[BondPlan], terms: Sequence[ProductTerm]) -> None:
        self._networks = [plan.pack_arrays(unitary.angle_slots) for plan in plans]
        self._coefficients = np.array([term.coefficients for term in terms])
        self.row_updates = int(sum(plan.row_updates for plan in plans))

    def get_slot_simulator(self, first: int) -> SlotSimulator:
        return self._simulate_slots

    def _simulate_slots(self, values: np.ndarray, cotangents: np.ndarray, derivatives: np.ndarray) -> np.ndarray:
        term_values = [
            contract_network(network, chains, values, term_cotangents, derivatives)
            for (network, chains), term_cotangents in zip(self._networks, self._coefficients @ cotangents, strict=True)
        ]
        return self._coefficients.T @ term_values


def _plan_bonds(gates: Sequence[Gate], terms: Sequence[ProductTerm], max_row_updates: int) -> list[BondPlan]:
    """Return a plan for each term, or none if together they cost more than `max_row_updates`."""
    plans = []
    row_updates: float = _TERM_COST * len(terms)
    for term in terms:
        if row_updates > max_row_updates:
            break
        causal_gates = select_causal_gates(gates, term.factors)
        qubits = order_qubits(causal_gates, term.factors)
        factors = {qubits.index(qubit): factor for qubit, factor in term.factors.items()}
        plans.append(BondPlan(build_passes(causal_gates, qubits), factors))
        row_updates += plans[-1].row_updates
    return plans if row_updates <= max_row_updates else []
