"""Stepwise selection of gates whose weights sum to a label's log odds: forward by gain, and backward by pruning."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit

from qusfc.ml.gates import MAX_LITERALS, Gate, LiteralTable, pad_gates
from qusfc.ml.usfc.designs import Design, create_gate_design
from qusfc.ml.usfc.logistic import INTERCEPT_RIDGE, LogisticFit, fit_logistic_regression
from qusfc.numerics.jit import jit_cached

MAX_SELECTED_GATES = 80
_MAX_ROUNDS = 30
_MAX_STALLED_ROUNDS = 3
_MIN_IMPROVEMENT = 0.1
_BEAM_WIDTH = 16
_BEAM_DEPTH = 3
_MAX_BITS_FOR_ALL_PAIRS = 64
_HASH_MULTIPLIERS = np.full(MAX_LITERALS, 1_000_003).cumprod()


class GateModel(NamedTuple):
    """A logistic regression whose features are gates.

    Attributes:
        fixed_count: The number of leading gates that are never pruned and have no complexity cost.
        ridges: The L2 penalty of each gate's weight, [gates].
        complexity_cost: The nats that encode the remaining, selected gates.
    """

    gates: list[Gate]
    fixed_count: int
    ridges: np.ndarray
    fit: LogisticFit
    complexity_cost: float

    @property
    def selected_gates(self) -> list[Gate]:
        return self.gates[self.fixed_count :]

    def compute_objective(self, penalty_weight: float) -> float:
        """Return what the search minimises: the loss plus `penalty_weight` times the complexity cost."""
        return self.fit.loss + penalty_weight * self.complexity_cost

    def compute_description_length(self) -> float:
        """Return the nats that encode the gates, their weights (by Laplace's approximation) and then the labels."""
        log_determinant_ratio = float(np.linalg.slogdet(self.fit.hessian)[1] - np.log(self.ridges).sum())
        return self.compute_objective(penalty_weight=1) + log_determinant_ratio / 2


class GateSearch:
    """Stepwise gate selection on boolean `bits`, [rows, bits], and `labels` with `row_weights`, [rows]."""

    def __init__(self, bits: np.ndarray, labels: np.ndarray, row_weights: np.ndarray) -> None:
        self.labels = labels
        self.row_weights = row_weights
        self.bit_count = bits.shape[1]
        self._literals = LiteralTable(bits)
        # The unconditional gate, and then each bit.
        bit_gates = pad_gates([(), *((2 * bit,) for bit in range(self.bit_count))])
        self._bit_design = create_gate_design(self._literals, bit_gates)
        self._max_candidates = min(8 * round(max(row_weights.sum(), 1)), max(1_000_000 // len(bits), 200), 1_000)

    def create_model(self, gates: Sequence[Gate] = (), ridge: float = 1.0) -> GateModel:
        """Fit a model of the unconditional gate and `gates`, all of them fixed."""
        ridges = np.r_[INTERCEPT_RIDGE, np.full(len(gates), ridge)]
        return self._fit_model([(), *gates], ridges.size, ridges, np.zeros(ridges.size))

    def sum_by_bit(self, values: np.ndarray) -> np.ndarray:
        """Sum `values`, [rows], over the rows where each bit is 1: [bits]."""
        return self._bit_design.sum_columns(values)[1:]

    def improve_model(self, model: GateModel, ridge: float, penalty_weight: float) -> GateModel:
        """Add and prune gates while the objective decreases, and return the best model.

        The search continues for a few rounds without improvement, because some gates are useful only in combination.
        """
        ridges = np.r_[model.ridges[: model.fixed_count], np.full(len(model.selected_gates), ridge)]
        model = self._fit_model(model.gates, model.fixed_count, ridges, model.fit.weights)
        model = self._prune_gates(model, penalty_weight)
        best_model = model
        stalled_rounds = 0
        for _ in range(_MAX_ROUNDS):
            if stalled_rounds == _MAX_STALLED_ROUNDS:
                break
            new_gates = self._select_new_gates(model, ridge, penalty_weight, min_count=1 + stalled_rounds)
            if not new_gates:
                break
            ridges = np.r_[model.ridges, [ridge] * len(new_gates)]
            weights = np.pad(model.fit.weights, (0, len(new_gates)))
            model = self._fit_model(model.gates + new_gates, model.fixed_count, ridges, weights)
            pruned_model = self._prune_gates(model, penalty_weight)
            target_objective = best_model.compute_objective(penalty_weight) - _MIN_IMPROVEMENT
            if pruned_model.compute_objective(penalty_weight) < target_objective:
                best_model = pruned_model
                model = pruned_model
                stalled_rounds = 0
            else:
                stalled_rounds += 1
        return best_model

    def _fit_model(
        self, gates: list[Gate], fixed_count: int, ridges: np.ndarray, initial_weights: np.ndarray
    ) -> GateModel:
        padded_gates = pad_gates(gates)
        design = create_gate_design(self._literals, padded_gates)
        fit = fit_logistic_regression(design, self.labels, self.row_weights, ridges, initial_weights)
        complexity_cost = float(compute_gate_costs(padded_gates[fixed_count:], self.bit_count).sum())
        return GateModel(gates, fixed_count, ridges, fit, complexity_cost)

    def _select_new_gates(self, model: GateModel, ridge: float, penalty_weight: float, min_count: int) -> list[Gate]:
        """Greedily select the candidates with the largest second-order gain, after all other weights are refitted.

        The first `min_count` are selected even if their gain is negative.
        """
        selected_count = len(model.selected_gates)
        if selected_count >= MAX_SELECTED_GATES:
            return []
        probabilities = expit(model.fit.scores)
        residuals = self.row_weights * (self.labels - probabilities)
        row_curvatures = self.row_weights * probabilities * (1 - probabilities)
        candidates = self._generate_candidates(model, residuals, row_curvatures, ridge)
        if not len(candidates):
            return []

        candidate_design = create_gate_design(self._literals, candidates)
        gradients = candidate_design.sum_columns(residuals)
        model_design = create_gate_design(self._literals, pad_gates(model.gates))
        overlaps = model_design.compute_cross_products(candidate_design, row_curvatures)
        projections = solve_triangular(np.linalg.cholesky(model.fit.hessian), overlaps, lower=True, check_finite=False)
        curvatures = candidate_design.sum_columns(row_curvatures) - (projections**2).sum(axis=0)
        penalties = penalty_weight * compute_gate_costs(candidates, self.bit_count)

        new_gates: list[Gate] = []
        max_count = min(len(candidates), MAX_SELECTED_GATES - selected_count, min_count + 1 + selected_count // 3)
        for _ in range(max_count):
            curvatures = np.maximum(curvatures, 0)
            gains = gradients**2 / (curvatures + ridge) / 2 - penalties
            best_index = gains.argmax()
            if gains[best_index] < 0 and len(new_gates) >= min_count:
                break
            new_gates.append(tuple(literal for literal in candidates[best_index].tolist() if literal >= 0))
            penalties[best_index] = np.inf
            # One Gram-Schmidt step makes the remaining candidates orthogonal to the selected one.
            norm = np.sqrt(curvatures[best_index] + ridge)
            best_design = create_gate_design(self._literals, candidates[[best_index]])
            best_overlaps = best_design.compute_cross_products(candidate_design, row_curvatures)[0]
            projection = (best_overlaps - projections[:, best_index] @ projections) / norm
            gradients = gradients - projection * gradients[best_index] / norm
            curvatures = curvatures - projection**2
            projections = np.vstack([projections, projection])
        return new_gates

    def _generate_candidates(
        self, model: GateModel, residuals: np.ndarray, row_curvatures: np.ndarray, ridge: float
    ) -> np.ndarray:
        """Return padded gates that `model` lacks: its own with one literal removed, then the best of a beam search.

        The beam search adds literals to the model's gates and to those shortened ones, so it also replaces literals.
        """
        selected_gates = model.selected_gates
        shortened_gates = sorted({subset for gate in selected_gates for subset in combinations(gate, len(gate) - 1)})
        # With few bits every pair is tried, which finds pairs whose bits are uninformative individually.
        if self.bit_count <= _MAX_BITS_FOR_ALL_PAIRS:
            seed_literals = set(range(2 * self.bit_count))
        else:
            seed_literals = {literal ^ negation for gate in selected_gates for literal in gate for negation in (0, 1)}
        parents = pad_gates(sorted({(), *selected_gates, *shortened_gates, *((literal,) for literal in seed_literals)}))

        generations = []
        gains_per_cost = []
        visited: set[int] = set()
        for _ in range(_BEAM_DEPTH):
            hashes = _hash_gates(parents).tolist()
            is_new = np.array([gate_hash not in visited for gate_hash in hashes], dtype=bool)
            parents = parents[is_new & (parents[:, 0] < 0)]
            visited.update(hashes)
            children, gains = self._extend_gates(parents, residuals, row_curvatures, ridge)
            generations.append(children)
            gains_per_cost.append(gains / compute_gate_costs(children, self.bit_count))
            parents = children[:_BEAM_WIDTH]

        ranked_gates = np.vstack(generations)[np.argsort(-np.concatenate(gains_per_cost), kind="stable")]
        gates = np.vstack([pad_gates(model.gates + shortened_gates), ranked_gates])
        new_indices = _find_unique_indices(gates)[len(model.gates) :]
        return gates[new_indices[: self._max_candidates + len(shortened_gates)]]

    def _extend_gates(
        self, parents: np.ndarray, residuals: np.ndarray, row_curvatures: np.ndarray, ridge: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the best distinct gates that add one literal to a padded parent, and their gains, largest first."""
        parent_design = create_gate_design(self._literals, parents)
        gradients = self._sum_by_literal(parent_design, residuals)
        curvatures = self._sum_by_literal(parent_design, row_curvatures)
        informative_indices, gains = _compute_extension_gains(gradients, curvatures, ridge)
        if gains.size > self._max_candidates:
            top_indices = np.argpartition(-gains, self._max_candidates)[: self._max_candidates]
        else:
            top_indices = np.arange(gains.size)
        top_indices = top_indices[np.argsort(-gains[top_indices], kind="stable")]
        parent_indices, literals = np.divmod(informative_indices[top_indices], 2 * self.bit_count)
        children = np.sort(np.column_stack([parents[parent_indices, 1:], literals]), axis=1)
        unique_indices = _find_unique_indices(children)
        return children[unique_indices], gains[top_indices[unique_indices]]

    def _sum_by_literal(self, parent_design: Design, values: np.ndarray) -> np.ndarray:
        """Sum `values`, [rows], over the rows where a parent and a literal are both true: [parents, literals]."""
        products = parent_design.compute_cross_products(self._bit_design, values)
        sums = np.empty((len(products), 2 * self.bit_count))
        sums[:, 0::2] = products[:, 1:]
        sums[:, 1::2] = products[:, :1] - products[:, 1:]
        return sums

    def _prune_gates(self, model: GateModel, penalty_weight: float) -> GateModel:
        """Remove batches of gates whose saliency is below their penalty, while refitting lowers the objective."""
        batch_size = 1 + len(model.selected_gates) // 4
        while batch_size and model.selected_gates:
            kept_indices, weights = self._eliminate_weights(model, penalty_weight, batch_size)
            removed_count = len(model.gates) - len(kept_indices)
            if not removed_count:
                break
            gates = [model.gates[index] for index in kept_indices]
            pruned_model = self._fit_model(gates, model.fixed_count, model.ridges[kept_indices], weights[kept_indices])
            if pruned_model.compute_objective(penalty_weight) < model.compute_objective(penalty_weight):
                model = pruned_model
            else:
                batch_size = removed_count // 2
        return model

    def _eliminate_weights(
        self, model: GateModel, penalty_weight: float, max_count: int
    ) -> tuple[list[int], np.ndarray]:
        """Zero up to `max_count` weights under the quadratic approximation of the loss (Optimal Brain Surgeon).

        Returns the indices of the remaining gates, and the adjusted weights of all gates.
        """
        weights = model.fit.weights
        covariance = np.linalg.inv(model.fit.hessian)
        penalties = penalty_weight * compute_gate_costs(pad_gates(model.gates), self.bit_count)
        kept_indices = list(range(len(model.gates)))
        for _ in range(min(max_count, len(model.selected_gates))):
            prunable_indices = kept_indices[model.fixed_count :]
            saliencies = weights[prunable_indices] ** 2 / covariance.diagonal()[prunable_indices] / 2
            net_gains = saliencies - penalties[prunable_indices]
            if net_gains.min() > 0:
                break
            removed_index = prunable_indices[net_gains.argmin()]
            kept_indices.remove(removed_index)
            direction = covariance[removed_index] / covariance[removed_index, removed_index]
            weights = weights - direction * weights[removed_index]
            covariance = covariance - np.outer(direction, covariance[removed_index])
        return kept_indices, weights


def compute_gate_costs(padded_gates: np.ndarray, bit_count: int) -> np.ndarray:
    """Return the complexity cost in nats of each gate over `bit_count` bits, [gates]."""
    return (1 + (padded_gates >= 0).sum(axis=1)) * np.log(2 * bit_count + 2) / 2


@jit_cached
def _compute_extension_gains(
    gradients: np.ndarray, curvatures: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices into [parents, literals] of the extensions that are new features, and their gains."""
    parent_count, literal_count = gradients.shape
    indices = np.empty(gradients.size, dtype=np.int64)
    gains = np.empty(gradients.size)
    count = 0
    for parent in range(parent_count):
        parent_curvature = curvatures[parent, 0] + curvatures[parent, 1]
        for literal in range(literal_count):
            curvature = curvatures[parent, literal]
            # A literal that is true on all or none of its parent's rows gives no new feature.
            if 1e-5 * parent_curvature < curvature < (1 - 1e-5) * parent_curvature:
                indices[count] = parent * literal_count + literal
                residual_curvature = curvature * (1 - curvature / (parent_curvature + ridge))
                gains[count] = gradients[parent, literal] ** 2 / (residual_curvature + ridge)
                count += 1
    return indices[:count], gains[:count]


def _find_unique_indices(padded_gates: np.ndarray) -> np.ndarray:
    """Return the ascending index of each gate's first occurrence."""
    return np.sort(np.unique(_hash_gates(padded_gates), return_index=True)[1])


def _hash_gates(padded_gates: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each gate, [gates]. A collision would only lose a candidate."""
    return padded_gates @ _HASH_MULTIPLIERS
