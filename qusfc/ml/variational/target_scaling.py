"""The map between a network's trained scores and its predictions."""

from dataclasses import dataclass

import numpy as np

from qusfc.ml.variational.network import NetworkParameters


@dataclass(frozen=True)
class TargetScaling:
    """The map ``means + deviations * scores`` from trained scores to predictions. Each is a float or [outputs]."""

    means: float | np.ndarray = 0.0
    deviations: float | np.ndarray = 1.0

    def apply(self, parameters: NetworkParameters) -> NetworkParameters:
        """Return the parameters whose scores are the predictions."""
        offsets = parameters.offsets * self.deviations + self.means
        return parameters._replace(scales=parameters.scales * self.deviations, offsets=offsets)

    def invert(self, parameters: NetworkParameters) -> NetworkParameters:
        """Return the parameters that `apply` maps to `parameters`, or zeros for a constant output."""
        divisors = np.where(self.deviations, self.deviations, np.inf)
        offsets = (parameters.offsets - self.means) / divisors
        return parameters._replace(scales=parameters.scales / divisors, offsets=offsets)
