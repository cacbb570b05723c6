"""A classifier with one working qubit."""

import math
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data
lazy from qiskit import QuantumCircuit

from qusfc.backends.contract import SeedLike
from qusfc.backends.execution import ExecutionContext
from qusfc.backends.machine_evaluation import evaluate_rotations
from qusfc.backends.registry import BackendLike, create_context
from qusfc.errors import InputError
from qusfc.ml.gates import evaluate_gates
from qusfc.ml.measurement_cache import CachingEstimator
from qusfc.ml.preprocessing.columns import ColumnEncoder, validate_dense_input
from qusfc.ml.preprocessing.labels import ClassWeight, encode_labels
from qusfc.ml.preprocessing.weights import validate_sample_weight
from qusfc.ml.usfc.bits import BitEncoder
from qusfc.ml.usfc.calibration import compute_class_angles, compute_noisy_slope, fit_slopes, interpolate_slope
from qusfc.ml.usfc.designs import compute_gate_frequencies
from qusfc.ml.usfc.measurement import measure_circuits
from qusfc.ml.usfc.row_weights import compute_row_counts, merge_equal_rows
from qusfc.ml.usfc.search import build_circuits
from qusfc.ml.usfc.tuning import GATE_SETS, SEARCH_THRESHOLDS, TrainingRows, choose_polynomial_thresholds, select_models
from qusfc.noise.resolution import NoiseLike
from qusfc.numerics.blas import limit_blas_threads
from qusfc.numerics.streams import choose_seed
from qusfc.validation import check_choice

# The number of random circuits of each class that are simulated to estimate the effect of noise on the angles.
_NOISE_PROBE_ROWS = 256


class USFCClassifier(ClassifierMixin, CachingEstimator):
    """One working qubit, rotated by RY gates that are conditioned on products of input bits or their negations.

    Pr(1|x) = sin²(½ Σ θ_k), over the active gates. Two classes need one circuit, and more need one each. `fit`
    finds the gates classically, and never uses the backend. Predictions come from running the circuits on it.
    `predict_proba` is calibrated on the training rows, and `predict_circuit_proba` gives the circuits' own Pr(1).

    Args:
        thresholds: The maximum number of bits for one numeric column. None is 8 for searched gates, and 8 to 32 for a
            polynomial, by the number of columns.
        gate_set: "searched" selects conjunctions and parities, which read as rules. "linear", "additive" (with
            squares) and "quadratic" (with products too) expand a ridge polynomial into gates. None selects among
            them by leave-one-out loss on the training rows.
        unseen: "warn" or "error", for a category that is absent from the training data, as in `ColumnEncoder`.
        class_weight: "balanced", or a dict of each class's weight, which multiplies `sample_weight`.
        backend: The backend that runs the predictions.
        shots: Shots of each circuit. None is exact on a simulator, and 1,024 on a device.
        noise: A `Noise`, or the path of its file.
        random_state: Seeds the gate search and the shots.

    Attributes:
        classes_: The labels, sorted.
        tuned_parameters_: The value chosen for each of `gate_set` and `thresholds` that is None.
        encoder_: The `BitEncoder` that binarises the columns.
        gates_, angles_: For each circuit, its gates as lists of literals (see `qusfc.ml.gates`), and their angles.
        calibration_slopes_: The inverse temperatures of `predict_proba`, for 1, 4, ..., 4⁸ shots and for exact values.
        gate_frequencies_: For each circuit, the fraction of the training rows on which each gate is active.

    Example:
        >>> X = pd.DataFrame({"door": ["open", "shut"] * 20, "hour": [9, 9, 23, 23] * 10})
        >>> model = USFCClassifier().fit(X, ["calm", "calm", "alarm", "calm"] * 10)
        >>> model.predict(X[:4]).tolist()
        ['calm', 'calm', 'alarm', 'calm']
    """

    tuned_parameters_: Mapping[str, str | int] = {}

    def __init__(
        self,
        *,
        thresholds: int | None = None,
        gate_set: str | None = None,
        unseen: str = "warn",
        class_weight: ClassWeight = None,
        backend: BackendLike = "native",
        shots: int | None = None,
        noise: NoiseLike = None,
        random_state: SeedLike = None,
    ) -> None:
        self.thresholds = thresholds
        self.gate_set = gate_set
        self.unseen = unseen
        self.class_weight = class_weight
        self.backend = backend
        self.shots = shots
        self.noise = noise
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Select the gates and fit their angles to `X`, [rows, columns], and the labels `y`, [rows].

        A `sample_weight`, [rows], of k counts as k copies of the row. A class whose total weight is 0 is dropped.
        """
        context = self._create_context()
        # On a real device the default seed is constant, or a rerun would select other gates and pay for new jobs.
        seed = 0 if self.random_state is None and context.backend.is_real else choose_seed(self.random_state)
        rng = np.random.default_rng(seed)
        table, labels, sample_weights = _drop_zero_weight_rows(X, y, sample_weight)
        classes, class_indices = encode_labels(labels, len(labels))
        row_weights = compute_row_counts(sample_weights, self.class_weight, classes, class_indices)
        encodings = self._encode_training_rows(table, class_indices, row_weights)
        # The matrix products are many and small, so BLAS threads mostly synchronise, especially on a busy machine.
        with limit_blas_threads():
            selection = select_models(self.gate_set, encodings[0], encodings[-1], rng)
        encoder, bits, class_indices, row_weights = selection.rows
        circuits = build_circuits(selection.models, bits, encoder.get_bit_groups())
        chosen_parameters: dict[str, str | int] = {"gate_set": selection.gate_set, "thresholds": encoder.thresholds}
        parameters = self.get_params(deep=False)
        self.tuned_parameters_ = {name: value for name, value in chosen_parameters.items() if parameters[name] is None}
        self.classes_ = classes
        self.encoder_ = encoder
        self.gates_ = [[list(gate) for gate in circuit.gates] for circuit in circuits]
        self.angles_ = [circuit.angles for circuit in circuits]
        self.gate_frequencies_ = compute_gate_frequencies(bits, self.gates_, row_weights)
        probabilities = np.column_stack([circuit.leave_one_out_probabilities for circuit in circuits])
        self.calibration_slopes_ = fit_slopes(probabilities, class_indices, row_weights, rng)
        validate_data(self, X, skip_check_array=True)  # sets n_features_in_ and feature_names_in_
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class of each row, [rows]."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each class's calibrated probability, [rows, classes], allowing for the shots and the expected noise.

        A model loaded from a file without `calibration_slopes_` returns the circuits' Pr(1), normalised over classes.
        """
        context = self._create_context()
        probabilities = self._run_circuits(X, context)
        if hasattr(self, "calibration_slopes_"):
            angles = compute_class_angles(probabilities, self.classes_.size)
            return softmax(self._compute_slope(context) * angles, axis=1)
        if self.classes_.size == 2:
            return np.hstack([1 - probabilities, probabilities])
        probabilities[probabilities.sum(axis=1) == 0] = 1
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict_circuit_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each circuit's uncalibrated Pr(1) as the backend measures it, [rows, circuits].

        Two classes have one circuit, that of ``classes_[1]``. Otherwise column k is the circuit of ``classes_[k]``.
        """
        return self._run_circuits(X, self._create_context())

    def rules(self) -> list[str]:
        """Return each gate as a line of text, by descending rotation angle, with the unconditional gates last."""
        check_is_fitted(self, "gates_")
        conditions = self.encoder_.get_conditions()
        rules = []
        for label, gates, angles in zip(self._get_circuit_labels(), self.gates_, self.angles_, strict=True):
            for gate, angle in zip(gates, angles, strict=True):
                conjunction = " and ".join(conditions[literal >> 1][literal & 1] for literal in gate)
                condition = f"if {conjunction}" if gate else "always"
                effect = "flip" if angle == np.pi else f"{np.degrees(angle):+.1f}° for"
                sort_key = (not gate, -abs(angle))
                rules.append((sort_key, f"{effect} {label}: {condition}"))
        return [text for _, text in sorted(rules)]

    def circuit(self, row: ArrayLike, label: Hashable | None = None) -> QuantumCircuit:
        """Return the circuit of one row: its active gates, and a measurement that reads 1 for the class `label`.

        `row` is a Series, a list, or a frame or array of one row. `label` is required with more than two classes.
        """
        if isinstance(row, pd.Series):
            row = row.to_frame().T
        elif np.ndim(row) == 1:
            row = [list(row)]  # type: ignore[arg-type, assignment]
        bits = self._encode_bits(row)
        if len(bits) != 1:
            raise InputError(f"row must be exactly one row, not {len(bits):,} rows")
        labels = self._get_circuit_labels()
        if label is None and len(labels) == 1:
            label = labels[0]
        if label not in labels:
            raise InputError(f"label must be a class that has a circuit, one of {labels!r:.200}, not {label!r}")
        circuit_index = labels.index(label)
        is_active = evaluate_gates(bits, self.gates_[circuit_index])[0]
        circuit = QuantumCircuit(1, 1)
        for angle in self.angles_[circuit_index][is_active]:
            circuit.ry(angle, 0)
        circuit.measure(0, 0)
        return circuit

    def _create_context(self) -> ExecutionContext:
        """Validate the parameters, which `set_params` can change after `fit`, and resolve the backend offline."""
        check_choice("unseen", self.unseen, ("warn", "error"))
        if self.gate_set is not None:
            check_choice("gate_set", self.gate_set, GATE_SETS)
        context = create_context(self.backend, self.shots, self.noise, self.random_state)
        context.resolve_shots()  # raises if shots is invalid
        return context

    def _encode_training_rows(
        self, X: ArrayLike, class_indices: np.ndarray, row_weights: np.ndarray
    ) -> list[TrainingRows]:
        """Return the distinct rows as the search's bits, and then as a polynomial's bits if those are finer."""
        thresholds = SEARCH_THRESHOLDS if self.thresholds is None else self.thresholds
        encoders = [BitEncoder(thresholds, self.unseen).fit(X, class_indices, row_weights)]
        if self.thresholds is None and self.gate_set != "searched":
            polynomial_thresholds = choose_polynomial_thresholds(encoders[0])
            if polynomial_thresholds != thresholds:
                encoders.append(encoders[0].refine_cuts(X, polynomial_thresholds, row_weights))
        with config_context(transform_output="default"):
            encoded = [encoder.transform(X) for encoder in encoders]
        indices, weights = merge_equal_rows(encoded, class_indices, row_weights)
        # Selecting from the transpose keeps the bits column-major.
        return [
            TrainingRows(encoder, bits.T.take(indices, axis=1).T, class_indices[indices], weights)
            for encoder, bits in zip(encoders, encoded, strict=True)
        ]

    def _get_circuit_labels(self) -> list[Hashable]:
        """Return the class for which each circuit reads 1."""
        return self.classes_[-len(self.gates_) :].tolist()

    def _encode_bits(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "gates_")
        self.encoder_.encoder_.unseen = self.unseen
        with config_context(transform_output="default"):
            return self.encoder_.transform(X)

    def _run_circuits(self, X: ArrayLike, context: ExecutionContext) -> np.ndarray:
        """Return each circuit's Pr(1), [rows, circuits], from one resumable run within the backend's budget."""
        bits = self._encode_bits(X)
        measure = partial(measure_circuits, bits, self.gates_, self.angles_)
        is_refitted = hasattr(self, "calibration_slopes_")

        def measure_rows() -> np.ndarray:
            with context.open_run("usfc predict", bits, *self.angles_, is_refitted=is_refitted) as run:
                run.check_budget(measure, f"predicting {len(bits):,} rows", "rows or shots")
                return measure(run)

        angles = np.concatenate(self.angles_)
        return self._measure_once(context.backend, bits, measure_rows, gates=self.gates_, angles=angles)

    def _compute_slope(self, context: ExecutionContext) -> float:
        """Return the inverse temperature for the shots and expected noise of `context`, without running a job."""
        shots = context.resolve_shots() or math.inf
        noise = context.backend.get_expected_noise()
        if not noise or self.classes_.size == 1:
            return interpolate_slope(self.calibration_slopes_, shots)
        ideal_angles = self._simulate_probe_angles(None)
        noisy_angles = self._simulate_probe_angles(noise)
        return compute_noisy_slope(self.calibration_slopes_, shots, ideal_angles, noisy_angles)

    def _simulate_probe_angles(self, noise: NoiseLike) -> np.ndarray:
        """Return the class angles, [rows, classes], of seeded random circuits with the training gate frequencies."""
        rng = np.random.default_rng(0)
        context = create_context("native", noise=noise, seed=0)
        probabilities = []
        for angles, frequencies in zip(self.angles_, self.gate_frequencies_, strict=True):
            is_active = rng.random((_NOISE_PROBE_ROWS, angles.size)) < frequencies
            probabilities.append(evaluate_rotations(np.outer(angles, [1, 0, 0]), is_active, context))
        return compute_class_angles(np.column_stack(probabilities), self.classes_.size)


def _drop_zero_weight_rows(
    X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[ArrayLike, np.ndarray, np.ndarray]:
    """Validate `y` and `sample_weight`, and return the rows of positive weight with their labels and weights."""
    table = X if isinstance(X, pd.DataFrame) else np.asarray(validate_dense_input(X))
    if table.ndim != 2 or 0 in table.shape or np.iscomplexobj(table):
        ColumnEncoder().fit(table)  # raises the error that describes the shape or type
    classes, class_indices = encode_labels(y, len(table))
    weights = validate_sample_weight(sample_weight, len(table))
    is_kept = weights > 0
    return table if is_kept.all() else table[is_kept], classes[class_indices[is_kept]], weights[is_kept]
