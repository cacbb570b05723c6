"""The base class of the networks that classify."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from qusfc.errors import InputError
from qusfc.ml.preprocessing.labels import ClassWeight, encode_labels
from qusfc.ml.preprocessing.weights import apply_class_weight, validate_sample_weight
from qusfc.ml.variational.base import VariationalEstimator
from qusfc.ml.variational.losses import CLASSIFICATION_LOSSES
from qusfc.ml.variational.objective import TrainingData
from qusfc.ml.variational.target_scaling import TargetScaling


class VariationalClassifier(ClassifierMixin, VariationalEstimator):
    """A network with one score for each class, whose softmax gives the probabilities."""

    _named_losses = CLASSIFICATION_LOSSES
    class_weight: ClassWeight

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on numbers of any scale, [rows, columns], and their labels, [rows]. A weight of k counts as k rows."""
        rows = self._validate_training_rows(X)
        classes, class_indices = encode_labels(y, len(rows))
        if self._is_continuing():
            class_indices = self._find_class_indices(classes)[class_indices]
            classes = self.classes_
        sample_weights = validate_sample_weight(sample_weight, len(rows))
        row_weights = apply_class_weight(sample_weights, self.class_weight, classes, class_indices)
        data = self._select_training_rows(TrainingData(rows, np.eye(classes.size)[class_indices], row_weights))
        self.classes_: np.ndarray = classes
        self._fit_network(data, TargetScaling(), skip_training=classes.size == 1)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class of each row, [rows]."""
        class_indices = self._compute_scores(X).argmax(axis=1)
        return self.classes_[class_indices]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the softmax of the scores, [rows, classes]."""
        return softmax(self._compute_scores(X), axis=1)

    def _find_class_indices(self, classes: np.ndarray) -> np.ndarray:
        """Return the index of each of `classes` in `classes_`."""
        indices_by_label = {label: index for index, label in enumerate(self.classes_.tolist())}
        for label in classes.tolist():
            if label not in indices_by_label:
                raise InputError(f"y has the class {label!r:.60}, which the fitted model lacks: set warm_start=False")
        return np.array([indices_by_label[label] for label in classes.tolist()])
