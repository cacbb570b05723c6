"""A simulated optical bench, which is also the reference implementation of an `Apparatus`."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from qusfc.backends.apparatus import Apparatus, Setting
from qusfc.errors import InputError
from qusfc.numerics.binomial import sample_binomial
from qusfc.numerics.streams import fold_in, split_keys
from qusfc.optics import jones_probabilities, wave_plates
from qusfc.validation import check_float, check_float_array


class Bench(Apparatus):
    """Simulates the paper's wave plates. A shot is a detected photon: as in the paper, post-selection drops lost ones.

    Args:
        loss: The probability that a photon is lost, or a pair of probabilities for H and V. Equal losses cost only
            photons. Unequal losses bias the outcomes towards the polarisation with the lower loss.
        angle_error: The standard deviation of a plate's angle, in radians, sampled again whenever it is set.
        misalignment: Constant errors in the three angles (ϑ0, φ0, ϑ1), in radians.

    Attributes:
        photons: The expected number of photons that the source has emitted for the shots so far.

    Example:
        >>> import qusfc
        >>> bench = Bench(loss=0.75)
        >>> result = qusfc.learn("01", backend=bench, trials=10, seed=1)
        >>> bench.photons / result.tally.total_shots
        4.0
    """

    name = "optical bench"

    def __init__(
        self, loss: float | Sequence[float] = 0.0, angle_error: float = 0.0, misalignment: Sequence[float] = (0, 0, 0)
    ) -> None:
        super().__init__()
        losses = check_float_array("loss", loss)
        self._misalignment = check_float_array("misalignment", misalignment)
        if losses.shape not in ((), (2,)) or not ((losses >= 0) & (losses < 1)).all():
            raise InputError(f"loss must be a probability in [0, 1), or a pair of them for H and V, not {loss!r:.60}")
        if self._misalignment.shape != (3,) or not np.isfinite(self._misalignment).all():
            raise InputError(f"misalignment must be three finite angles, not {misalignment!r:.60}")
        self._h_transmission, self._v_transmission = 1 - np.broadcast_to(losses, 2)
        self._angle_error = check_float("angle_error", angle_error, 0, math.pi)
        self.photons = 0.0

    def measure(self, setting: Setting) -> np.ndarray:
        """Return how many of each candidate's `setting.shots` detected photons were vertically polarised: [rows]."""
        phase_differences = setting.phases[:, 1] - setting.phases[:, 0]
        plate_angles = wave_plates(setting.preferences, phase_differences) + self._misalignment
        # Child key 0 seeds the shots, and child keys 1 to 3 the angle errors.
        plate_angles += self._angle_error * _sample_standard_normal(split_keys(setting.keys, 1, 4).T)
        v_probability = jones_probabilities(plate_angles, setting.machine.dephasing)[:, setting.x]
        detection_probability = self._h_transmission + (self._v_transmission - self._h_transmission) * v_probability
        self.photons += float((setting.shots / detection_probability).sum())
        one_probability = np.minimum(self._v_transmission * v_probability / detection_probability, 1)
        return sample_binomial(setting.shots, one_probability[None], fold_in(setting.keys, 0))[0]


def _sample_standard_normal(keys: np.ndarray) -> np.ndarray:
    """Return one normal sample for each key, by inversion. The offset of 0.5 keeps the quantile inside (0, 1)."""
    return ndtri(((keys >> np.uint64(12)) + 0.5) / 2**52)
