"""Keeps what a fitted model has measured on a device, so that no prediction pays for the same rows twice."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
from sklearn.base import BaseEstimator

from qusfc.backends.contract import Backend
from qusfc.ml.settings import is_same_setting


class MeasurementCache:
    """The measured values of rows, for one state of a model."""

    def __init__(self) -> None:
        self._settings: Mapping[str, object] = {}
        self._values_by_row: dict[bytes, np.ndarray] = {}

    def get_values(
        self, settings: Mapping[str, object], rows: np.ndarray, measure_rows: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """Return a value for each of `rows`, from the cache if it has them all under equal `settings`.

        Otherwise `measure_rows` runs on all of them, since a journal identifies a paid prediction by all its rows.
        """
        if not is_same_setting(settings, self._settings):
            self._settings = settings
            self._values_by_row = {}
        keys = [row.tobytes() for row in rows]
        if not self._values_by_row.keys() >= set(keys):
            self._values_by_row |= zip(keys, measure_rows(), strict=True)
        return np.array([self._values_by_row[key] for key in keys])


class CachingEstimator(BaseEstimator):
    """An estimator whose predictions on a device reuse the measurements of earlier ones."""

    @cached_property
    def _measurement_cache(self) -> MeasurementCache:
        return MeasurementCache()

    def _measure_once(
        self, backend: Backend, rows: np.ndarray, measure_rows: Callable[[], np.ndarray], **state: object
    ) -> np.ndarray:
        """Return ``measure_rows()``, whose first axis is `rows`. `state` has the fitted values that it depends on."""
        if not backend.is_device:
            return measure_rows()
        return self._measurement_cache.get_values(self.get_params(deep=False) | state, rows, measure_rows)
