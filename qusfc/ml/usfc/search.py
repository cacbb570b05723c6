"""Find each class's circuit: the model with the minimum description length among sparse, dense and parity models.

A model's log odds f become the angle π/2 + s f, for a small scale s, so Pr(1) = (1 + sin s f) / 2 increases with them.
A rotation by π swaps Pr(0) and Pr(1), so such gates XOR a parity into the output of the others.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln

from qusfc.ml.gates import Gate, LiteralTable, pad_gates
from qusfc.ml.usfc.conjunctions import GateModel, GateSearch, compute_gate_costs
from qusfc.ml.usfc.designs import create_gate_design, group_circuits
from qusfc.ml.usfc.logistic import estimate_leave_one_out_scores, fit_logistic_regression
from qusfc.ml.usfc.parities import find_best_parity

# Gates are selected on at most this many positive and this many negative rows. Their weights are fitted on all rows.
_MAX_SEARCH_ROWS = 4_000
_MAX_DENSE_BITS = 500
_MAX_BITS_FOR_DENSE_RESTART = 128
# A restart does not shorten a sparse model enough to win if its length exceeds the dense model's by this factor.
_MAX_RATIO_FOR_SPARSE_RESTART = 1.4
# Below this many nats, the several gates that the extended search might add cost more than they can save.
_MIN_LENGTH_FOR_EXTENDED_SEARCH = 25


class FittedCircuit(NamedTuple):
    """A circuit's gates and angles, and its leave-one-out Pr(1) for each training row, [rows]."""

    gates: list[Gate]
    angles: np.ndarray
    leave_one_out_probabilities: np.ndarray


class LogOddsModel(NamedTuple):
    """One class's model, before its weights are scaled to angles.

    Attributes:
        weights: Each gate's contribution to the log odds, [gates].
        parity_bits: The indices of the bits whose parity negates the log odds.
        max_training_score: The largest absolute log odds of a training row.
        leave_one_out_scores: The training rows' leave-one-out log odds with the parity applied, [rows].
        selection_cost: The nats that encode the gates that were selected with the labels.
    """

    gates: list[Gate]
    weights: np.ndarray
    parity_bits: np.ndarray
    max_training_score: float
    leave_one_out_scores: np.ndarray
    selection_cost: float = 0.0


def build_circuits(models: list[LogOddsModel], bits: np.ndarray, bit_groups: np.ndarray) -> list[FittedCircuit]:
    """Return a circuit for each of `models`, which were fitted to `bits`, [rows, bits].

    `bit_groups`, [bits], is as in `BitEncoder.get_bit_groups`.
    """
    scale = compute_angle_scale(models, bits, bit_groups)
    return [_build_circuit(model, scale) for model in models]


def compute_angle_scale(models: list[LogOddsModel], bits: np.ndarray, bit_groups: np.ndarray) -> float:
    """Return the scale s, which the circuits share so that their outputs are comparable.

    It keeps |s f| within π/2 on the training rows, and on any row below π, where the sine changes sign.
    """
    literals = LiteralTable(np.vstack([bits, np.zeros_like(bits[:1])]))
    # The score that maps to the angle π. Its minimum gives s = ½, where Pr(1) has the slope of the logistic function.
    score_limit = max(2 * np.pi, *(2 * model.max_training_score for model in models))
    for gates, indices in group_circuits([model.gates for model in models]):
        weights = np.array([models[index].weights for index in indices])
        score_limit = max(score_limit, 1.05 * _compute_score_bound(gates, weights, literals, bit_groups))
    return np.pi / score_limit


def _build_circuit(model: LogOddsModel, scale: float) -> FittedCircuit:
    parity_gates = [(2 * bit,) for bit in model.parity_bits.tolist()]
    angles = np.r_[np.pi / 2 + scale * model.weights[0], scale * model.weights[1:], [np.pi] * len(parity_gates)]
    probabilities = (1 + np.sin(np.clip(scale * model.leave_one_out_scores, -np.pi / 2, np.pi / 2))) / 2
    return FittedCircuit([*model.gates, *parity_gates], angles, probabilities)


def _compute_score_bound(
    gates: list[Gate], weights: np.ndarray, literals: LiteralTable, bit_groups: np.ndarray
) -> float:
    """Return an upper bound on the absolute log odds of any possible row, for `weights`, [circuits, gates].

    `literals` holds the training rows and a row of zeros, which include every pattern of one group's bits.
    """
    # The one-literal gates of a bit group are bounded jointly, and each longer gate separately.
    gate_groups: dict[int | Gate, list[int]] = {}
    for index, gate in enumerate(gates[1:], start=1):
        key = int(bit_groups[gate[0] >> 1]) if len(gate) == 1 else gate
        gate_groups.setdefault(key, []).append(index)
    lower = weights[:, 0].copy()
    upper = weights[:, 0].copy()
    for key, indices in gate_groups.items():
        if isinstance(key, tuple):
            lower += weights[:, indices].min(axis=1, initial=0)
            upper += weights[:, indices].max(axis=1, initial=0)
            continue
        design = create_gate_design(literals, pad_gates([gates[index] for index in indices]))
        for circuit_index, circuit_weights in enumerate(weights):
            sums = design.multiply_vector(circuit_weights[indices])
            lower[circuit_index] += sums.min()
            upper[circuit_index] += sums.max()
    return float(max(-lower.min(), upper.max()))


def search_gates(
    bits: np.ndarray, labels: np.ndarray, row_weights: np.ndarray, rng: np.random.Generator
) -> LogOddsModel:
    """Select gates and parity bits on a sample of the rows, and fit the weights on all rows."""
    if labels.all() or not labels.any():
        score = np.pi if labels.all() else -np.pi
        return LogOddsModel([()], np.array([score]), np.empty(0, dtype=int), np.pi, np.full(labels.size, score))
    samples = [rng.permutation(np.flatnonzero(labels == label))[:_MAX_SEARCH_ROWS] for label in (False, True)]
    row_indices = np.sort(np.concatenate(samples))
    model, parity_bits = _select_model_and_parity(bits[row_indices], labels[row_indices], row_weights[row_indices], rng)

    parities = np.logical_xor.reduce(bits[:, parity_bits], axis=1)
    residual_labels = labels ^ parities
    literals = LiteralTable(bits)
    padded_gates = pad_gates(model.gates)
    design = create_gate_design(literals, padded_gates)
    fit = fit_logistic_regression(design, residual_labels, row_weights, model.ridges, model.fit.weights)
    selection_costs = np.zeros(len(model.gates))
    selection_costs[model.fixed_count :] = compute_gate_costs(pad_gates(model.selected_gates), bits.shape[1])
    is_active = literals.evaluate_gates(padded_gates)
    scores = estimate_leave_one_out_scores(is_active, residual_labels, row_weights, fit, selection_costs)
    scores[parities] *= -1
    return LogOddsModel(
        model.gates, fit.weights, parity_bits, float(np.abs(fit.scores).max()), scores, model.complexity_cost
    )


def _select_model_and_parity(
    bits: np.ndarray, labels: np.ndarray, row_weights: np.ndarray, rng: np.random.Generator
) -> tuple[GateModel, np.ndarray]:
    """Return a model of `labels` XOR a parity, and that parity's bits: none, unless they shorten the description."""
    row_count = row_weights.sum()
    bit_count = bits.shape[1]
    model = _select_model(GateSearch(bits, labels, row_weights))
    without_parity = (model, np.empty(0, dtype=int))
    if bit_count < 2:
        return without_parity
    parity_bits = find_best_parity(bits, labels, row_weights, rng)
    if parity_bits.size < 2:
        return without_parity

    residual_labels = labels ^ np.logical_xor.reduce(bits[:, parity_bits], axis=1)
    parity_cost = _compute_subset_cost(parity_bits.size, bit_count)
    residual_cost = _compute_subset_cost(row_weights @ residual_labels, row_count)
    if residual_cost + parity_cost >= _compute_subset_cost(row_weights @ labels, row_count):
        return without_parity
    length = model.compute_description_length()
    residual_model = _select_model(
        GateSearch(bits, residual_labels, row_weights), incumbent_length=length - parity_cost
    )
    if residual_model.compute_description_length() + parity_cost < length:
        return residual_model, parity_bits
    return without_parity


def _compute_subset_cost(subset_size: float, set_size: float) -> float:
    """Return the nats that encode a subset's size and then its members."""
    return float(-betaln(subset_size + 1, set_size - subset_size + 1))


def _select_model(search: GateSearch, incumbent_length: float = np.inf) -> GateModel:
    """Return the shortest of sparse models, which suit Boolean rules, and dense ones, which suit many weak features.

    `incumbent_length` is the description length that the result must improve on to be used.
    """
    intercept_model = search.create_model()
    if not search.bit_count:
        return intercept_model
    dense_gates = _select_dense_gates(search)
    dense_models = [search.create_model(dense_gates, ridge) for ridge in (0.1, 1.0, 10.0)]
    initial_models = [intercept_model, min(dense_models, key=GateModel.compute_description_length)]
    models = [search.improve_model(model, ridge=0.3, penalty_weight=1) for model in initial_models]
    shortest_model = min(models, key=GateModel.compute_description_length)
    shortest_length = shortest_model.compute_description_length()
    if shortest_length < _MIN_LENGTH_FOR_EXTENDED_SEARCH:
        refined_model = search.improve_model(models[0], ridge=0.03, penalty_weight=1)
        return min(shortest_model, refined_model, key=GateModel.compute_description_length)
    # The extended search dominates the run time, so it is skipped when the incumbent is far shorter.
    if shortest_length > 1.1 * incumbent_length:
        return shortest_model

    sparse_length, dense_length = (model.compute_description_length() for model in models)
    restart_models = []
    if sparse_length < _MAX_RATIO_FOR_SPARSE_RESTART * dense_length:
        restart_models.append(intercept_model)
    if search.bit_count <= _MAX_BITS_FOR_DENSE_RESTART:
        restart_models.append(dense_models[0])
    for restart_model in restart_models:
        # Search with penalty_weight=0.2 to escape local minima, then prune with penalty_weight=1.
        relaxed_model = search.improve_model(restart_model, ridge=0.03, penalty_weight=0.2)
        models.append(search.improve_model(relaxed_model, ridge=0.03, penalty_weight=1))

    def compute_total_length(model: GateModel) -> float:
        # A dense model on a subset of the bits must also encode that subset.
        if model.fixed_count > 1 and search.bit_count > _MAX_DENSE_BITS:
            return model.compute_description_length() + _compute_subset_cost(len(dense_gates), search.bit_count)
        return model.compute_description_length()

    return min(models, key=compute_total_length)


def _select_dense_gates(search: GateSearch) -> list[Gate]:
    """Return a one-literal gate for each of the `_MAX_DENSE_BITS` bits that correlate most with the labels."""
    fractions = search.row_weights / search.row_weights.sum()
    frequencies = search.sum_by_bit(fractions)
    covariances = search.sum_by_bit(fractions * (search.labels - fractions @ search.labels))
    correlations = np.abs(covariances) / np.sqrt(frequencies * (1 - frequencies) + 1e-9)
    bit_indices = np.sort(np.argsort(-correlations, kind="stable")[:_MAX_DENSE_BITS])
    return [(2 * bit,) for bit in bit_indices.tolist()]
