"""Select between searched gates and polynomial gate sets, by leave-one-out loss on the training rows."""

from typing import NamedTuple

import numpy as np

from qusfc.errors import InputError
from qusfc.ml.gates import Gate
from qusfc.ml.usfc.bits import BitEncoder
from qusfc.ml.usfc.calibration import compute_calibrated_loss
from qusfc.ml.usfc.designs import DenseDesign, sum_active_weights
from qusfc.ml.usfc.logistic import fit_logistic_regression
from qusfc.ml.usfc.ridge import RidgeFit, RidgeProblem
from qusfc.ml.usfc.search import LogOddsModel, compute_angle_scale, search_gates
from qusfc.ml.usfc.terms import TermBuilder

POLYNOMIAL_GATE_SETS = ("linear", "additive", "quadratic")
GATE_SETS = ("searched", *POLYNOMIAL_GATE_SETS)
SEARCH_THRESHOLDS = 8
MAX_POLYNOMIAL_BITS = 1_000
_MAX_POLYNOMIAL_THRESHOLDS = 32
_POLYNOMIAL_BIT_BUDGET = 400
_MAX_POLYNOMIAL_ROWS = 5_000
# Below this total row weight, leave-one-out losses are too noisy to select a gate set.
_MIN_TUNING_ROWS = 50
_LEAST_SQUARES_PENALTIES = np.logspace(3.5, -0.5, 9)
_LOGISTIC_PENALTIES = np.array([10, 2, 0.4, 0.08])
# Of rows × rank² × circuits, which is the cost of one Newton step.
_MAX_LOGISTIC_OPERATIONS = 200_000_000
# Leave-one-out scores are optimistic for gates that were selected on the same rows. This fraction of the nats that
# encode those gates is added to their loss.
_SELECTION_PENALTY = 0.5
# Gate sets are compared as if measured with this many shots, which penalises circuits whose angles must be small.
_REFERENCE_SHOTS = 1_024
# If no feature has more thresholds than this, searched gates are kept for their readability unless a polynomial
# saves `_READABILITY_MARGIN` nats.
_MAX_DISCRETE_THRESHOLDS = 3
_READABILITY_MARGIN = 10
# From this many circuits on, the search is abandoned once it has beaten the best polynomial on at most this fraction.
_MIN_TRIAL_CIRCUITS = 3
_MAX_ABANDONED_WIN_FRACTION = 0.2


class TrainingRows(NamedTuple):
    """Distinct training rows in one encoding: `bits` is [rows, bits], and the other arrays are [rows]."""

    encoder: BitEncoder
    bits: np.ndarray
    class_indices: np.ndarray
    weights: np.ndarray

    def compute_targets(self) -> np.ndarray:
        """Return each circuit's expected outcome, [rows, circuits]. Two classes have one circuit, that of class 1."""
        class_count = self.class_indices.max() + 1
        return self.class_indices[:, None] == ([1] if class_count == 2 else np.arange(class_count))


class Selection(NamedTuple):
    """The selected gate set, the rows in its encoding, and each circuit's model."""

    gate_set: str
    rows: TrainingRows
    models: list[LogOddsModel]


class _Candidate(NamedTuple):
    loss: float
    gate_set: str
    gates: list[Gate]
    fit: RidgeFit


def choose_polynomial_thresholds(search_encoder: BitEncoder) -> int:
    """Return the thresholds for each column of a polynomial: more than the search has, if few columns need them."""
    numeric_count = np.count_nonzero(np.bincount(search_encoder.features_) > 1)
    thresholds = _POLYNOMIAL_BIT_BUDGET // numeric_count if numeric_count else 0
    return int(np.clip(thresholds, SEARCH_THRESHOLDS, _MAX_POLYNOMIAL_THRESHOLDS))


def select_models(
    gate_set: str | None, search_rows: TrainingRows, polynomial_rows: TrainingRows, rng: np.random.Generator
) -> Selection:
    """Fit `gate_set`, or if it is None the best of `GATE_SETS`, to the same rows in their two encodings."""
    bit_count = polynomial_rows.bits.shape[1]
    if gate_set in POLYNOMIAL_GATE_SETS and bit_count > MAX_POLYNOMIAL_BITS:
        raise InputError(
            f"gate_set={gate_set!r} takes at most {MAX_POLYNOMIAL_BITS:,} bits, but X encodes to {bit_count:,}: "
            'use fewer columns or thresholds, or gate_set="searched"'
        )
    has_polynomial = 0 < bit_count <= MAX_POLYNOMIAL_BITS and search_rows.class_indices.any()
    if has_polynomial and gate_set in POLYNOMIAL_GATE_SETS:
        return _fit_polynomial((gate_set,), polynomial_rows)
    polynomial = None
    if has_polynomial and gate_set is None and round(search_rows.weights.sum()) >= _MIN_TUNING_ROWS:
        polynomial = _fit_polynomial(POLYNOMIAL_GATE_SETS, polynomial_rows)

    models: list[LogOddsModel] = []
    win_count = 0
    for index, labels in enumerate(search_rows.compute_targets().T):
        if polynomial and index >= _MIN_TRIAL_CIRCUITS and win_count <= _MAX_ABANDONED_WIN_FRACTION * index:
            return polynomial
        model = search_gates(search_rows.bits, labels, search_rows.weights, rng)
        models.append(model)
        if polynomial:
            polynomial_loss = _estimate_circuit_loss(polynomial.models[index], labels, search_rows.weights)
            win_count += _estimate_circuit_loss(model, labels, search_rows.weights) <= polynomial_loss
    searched = Selection("searched", search_rows, models)
    if polynomial is None:
        return searched
    is_discrete = np.bincount(polynomial_rows.encoder.features_).max() <= _MAX_DISCRETE_THRESHOLDS
    margin = _READABILITY_MARGIN if is_discrete else 0
    return polynomial if _estimate_loss(polynomial) + margin < _estimate_loss(searched) else searched


def _estimate_loss(selection: Selection) -> float:
    """Return the total held-out cross-entropy in nats, with simulated shot noise and the selection penalty."""
    encoder, bits, class_indices, weights = selection.rows
    scores = np.column_stack([model.leave_one_out_scores for model in selection.models])
    # A measured angle has the variance 1 / shots. Each row is scored with a noise sample and with its negation.
    deviation = _REFERENCE_SHOTS**-0.5 / compute_angle_scale(selection.models, bits, encoder.get_bit_groups())
    noise = np.random.default_rng(0).normal(0, deviation, scores.shape)
    noisy_scores = np.vstack([scores + noise, scores - noise])
    loss = compute_calibrated_loss(noisy_scores, np.tile(class_indices, 2), np.tile(weights / 2, 2))
    return loss + _SELECTION_PENALTY * sum(model.selection_cost for model in selection.models)


def _estimate_circuit_loss(model: LogOddsModel, labels: np.ndarray, row_weights: np.ndarray) -> float:
    """Return one circuit's held-out one-vs-rest cross-entropy in nats, with the selection penalty."""
    design = DenseDesign(np.column_stack([np.ones(labels.size), model.leave_one_out_scores]))
    fit = fit_logistic_regression(design, labels, row_weights, np.full(2, 0.01), np.zeros(2))
    return fit.loss + _SELECTION_PENALTY * model.selection_cost


def _fit_polynomial(gate_sets: tuple[str, ...], rows: TrainingRows) -> Selection:
    """Return the best ridge regression among `gate_sets`, fitted on a sample of the rows if they are many."""
    indices = _sample_rows(rows.class_indices)
    sample_classes = rows.class_indices[indices]
    sampling_ratios = np.bincount(rows.class_indices) / np.bincount(sample_classes)
    weights = rows.weights[indices] * (sampling_ratios * indices.size / len(rows.bits))[sample_classes]
    sample = TrainingRows(rows.encoder, rows.bits[indices], sample_classes, weights)
    best = min(_generate_candidates(gate_sets, sample), key=lambda candidate: round(candidate.loss, 6))

    circuit_weights = list(best.fit.weights.T)
    scores = sum_active_weights(rows.bits, [best.gates] * len(circuit_weights), circuit_weights)
    max_scores = np.abs(scores).max(axis=0)
    # The scores of the rows outside the sample are already held out.
    scores[indices] = best.fit.leave_one_out_scores
    models = [
        LogOddsModel(best.gates, gate_weights, np.empty(0, dtype=int), max_score, circuit_scores)
        for gate_weights, max_score, circuit_scores in zip(circuit_weights, max_scores, scores.T, strict=True)
    ]
    return Selection(best.gate_set, rows, models)


def _sample_rows(class_indices: np.ndarray) -> np.ndarray:
    """Return the ascending indices of about `_MAX_POLYNOMIAL_ROWS` rows or all rows, with some of every class."""
    # A constant seed leaves the search's random stream independent of whether polynomials are fitted.
    rng = np.random.default_rng(0)
    fraction = _MAX_POLYNOMIAL_ROWS / class_indices.size
    samples = [
        rng.permutation(np.flatnonzero(class_indices == class_index))[: max(round(fraction * class_size), 100)]
        for class_index, class_size in enumerate(np.bincount(class_indices))
    ]
    return np.sort(np.concatenate(samples))


def _generate_candidates(gate_sets: tuple[str, ...], rows: TrainingRows) -> list[_Candidate]:
    """Fit each gate set with each penalty: by least squares, and also by logistic regression if that is cheap."""
    targets = rows.compute_targets()
    builder = TermBuilder(rows.bits, rows.encoder.features_, rows.encoder.cuts_, rows.weights)
    candidates = []
    for gate_set in gate_sets:
        terms = builder.build_linear_terms()
        if gate_set != "linear":
            terms += builder.build_square_terms()
        if gate_set == "quadratic":
            terms += builder.build_pair_terms(targets)
        problem = RidgeProblem(rows.bits, terms, targets, rows.weights)
        fits = problem.fit_least_squares(_LEAST_SQUARES_PENALTIES)
        if targets.size * problem.rank**2 <= _MAX_LOGISTIC_OPERATIONS:
            fits += problem.fit_logistic(_LOGISTIC_PENALTIES)
        for fit in fits:
            loss = compute_calibrated_loss(fit.leave_one_out_scores, rows.class_indices, rows.weights)
            candidates.append(_Candidate(loss, gate_set, problem.gates, fit))
    return candidates
