"""The paper's optical set-up: a photon's polarisation is the working qubit, with H as 0.

The photon passes HWP(ϑ0), QWP(φ0) and QWP(π/4), which are gate 0, and then, if x = 1, HWP(ϑ1). Every angle here is in
radians, from the horizontal to the plate's fast axis. `plates` always means (ϑ0, φ0, ϑ1), along the last axis.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from qusfc.errors import InputError
from qusfc.validation import check_finite, check_float, check_float_array, check_probabilities

# The phase factor that each kind of plate applies along its slow axis.
_HALF_WAVE = -1
_QUARTER_WAVE = 1j


def wave_plates(preferences: ArrayLike, delta: ArrayLike) -> np.ndarray:
    """Return the plate angles, [..., 3], for the preferences (p_0, p_1), [..., 2], and the phase difference Δ (Eq. 8).

    Example:
        >>> np.degrees(wave_plates([0.5, 1.0], delta=0)).round(6)
        array([ 22.5, -45. ,   0. ])
    """
    preferences = _check_last_axis("preferences", preferences, 2)
    delta = _check_last_axis("delta", np.expand_dims(delta, -1), 1)[..., 0]
    check_probabilities("preferences", preferences)
    rotations = np.arccos(np.sqrt(preferences))
    phi_0 = delta / 2 - math.pi / 4
    try:
        theta_0 = (rotations[..., 0] + phi_0 + math.pi / 4) / 2
    except ValueError:
        raise InputError(
            "delta must be one angle, or one for each pair of preferences: "
            f"got delta of shape {list(delta.shape)} and preferences of shape {list(preferences.shape)}"
        ) from None
    theta_1 = rotations[..., 1] / 2
    return np.stack(np.broadcast_arrays(theta_0, phi_0, theta_1), axis=-1)


def from_wave_plates(plates: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the preferences, [..., 2], and Δ in [0, 2π), [...], for any plate angles.

    Eq. 8 has Δ = 2 φ0 + π/2, which holds while 2 ϑ0 − φ0 − π/4 and 2 ϑ1 lie in [0, π/2]. Each of them that crosses
    into a neighbouring quadrant changes the sign of the interference, which adds π to Δ.

    Example:
        >>> preferences, delta = from_wave_plates(np.radians([22.5, -45, -15]))
        >>> preferences.round(6), float(np.degrees(delta).round(6))
        (array([0.5 , 0.75]), 180.0)
    """
    theta_0, phi_0, theta_1 = _unstack_plate_angles(plates)
    rotations = np.stack([2 * theta_0 - phi_0 - math.pi / 4, 2 * theta_1], axis=-1)
    is_sign_reversed = np.sin(2 * rotations).prod(axis=-1) < 0
    delta = (2 * phi_0 + math.pi / 2 + math.pi * is_sign_reversed) % (2 * math.pi)
    return np.cos(rotations) ** 2, delta


def jones_probabilities(plates: ArrayLike, dephasing: float = 0.0) -> np.ndarray:
    """Return the probability of a V photon for x = 0 and x = 1, [..., 2], from the plates' Jones matrices.

    `dephasing` is γ between the gates. The classical set-up has a polarising beam splitter there, which is γ = 1.
    """
    theta_0, phi_0, theta_1 = _unstack_plate_angles(plates)
    dephasing = check_float("dephasing", dephasing, 0, 1)
    gate_0 = (
        _build_jones_matrix(np.array(math.pi / 4), _QUARTER_WAVE)
        @ _build_jones_matrix(phi_0, _QUARTER_WAVE)
        @ _build_jones_matrix(theta_0, _HALF_WAVE)
    )
    state = gate_0[..., 0]
    # The amplitudes of the two paths that end in V: through H and through V.
    path_amplitudes = _build_jones_matrix(theta_1, _HALF_WAVE)[..., 1, :] * state
    coherent_sum = np.abs(path_amplitudes.sum(axis=-1)) ** 2
    incoherent_sum = (np.abs(path_amplitudes) ** 2).sum(axis=-1)
    after_gate_0 = np.abs(state[..., 1]) ** 2
    after_gate_1 = (1 - dephasing) * coherent_sum + dephasing * incoherent_sum
    return np.minimum(np.stack([after_gate_0, after_gate_1], axis=-1), 1)


def _build_jones_matrix(angle: np.ndarray, phase_factor: complex) -> np.ndarray:
    """Return the matrix, [..., 2, 2], of a plate that multiplies the slow-axis component by `phase_factor`."""
    slow_axis = np.stack([-np.sin(angle), np.cos(angle)], axis=-1)
    return np.eye(2) + (phase_factor - 1) * slow_axis[..., :, None] * slow_axis[..., None, :]


def _unstack_plate_angles(plates: ArrayLike) -> np.ndarray:
    """Validate `plates`, [..., 3], and return them as [3, ...]."""
    return np.moveaxis(_check_last_axis("plates", plates, 3), -1, 0)


def _check_last_axis(name: str, values: ArrayLike, length: int) -> np.ndarray:
    """Return `values` as a finite float array of shape [..., length]."""
    array = check_float_array(name, values)
    if array.shape[-1:] != (length,):
        raise InputError(f"{name} must have {length} entries along the last axis, not the shape {list(array.shape)}")
    return check_finite(name, array)
