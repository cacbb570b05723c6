"""The residuals of a layered program on a `Problem`, and their Jacobian.

Layer l has a group of bits and a rotation vector v. On a row with w of the group's n bits set, it applies
exp(−i (w − n/2) v·σ / 2). Centring the exponent keeps the derivatives small, and `layers` compiles it away. The group
index -1 is an unconditioned layer, whose exponent is 1.

Each row has two residuals, whose squares sum to its error: 1 − (Σ_y √(Pr(y|x) Pr_τ(y|x)))². For a label of 0 or 1,
they are the real and imaginary parts of the amplitude of the wrong outcome.
"""

import math

import numpy as np

from qusfc.numerics.jit import jit_cached, jit_inlined

# Added to a norm before a division.
_EPSILON = 1e-150


@jit_cached
def compute_errors(
    hamming_weights: np.ndarray, labels: np.ndarray, group_sizes: np.ndarray, groups: np.ndarray, rotations: np.ndarray
) -> np.ndarray:
    """Return each row's error, [rows]. `groups` has the shape [layers], and `rotations` [layers, 3]."""
    gates, _ = _tabulate_gates(group_sizes, groups, rotations)
    errors = np.empty(labels.size)
    for row in range(labels.size):
        zero = 1 + 0j
        one = 0j
        for layer in range(groups.size):
            weight = hamming_weights[row, groups[layer]] if groups[layer] >= 0 else 0
            zero, one = _apply_gate(gates[layer, weight, 0], gates[layer, weight, 1], zero, one)
        errors[row] = (abs(one) * math.sqrt(1 - labels[row]) - abs(zero) * math.sqrt(labels[row])) ** 2
    return errors


@jit_cached
def compute_jacobian(
    hamming_weights: np.ndarray, labels: np.ndarray, group_sizes: np.ndarray, groups: np.ndarray, rotations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the residuals, [2 · rows], and their Jacobian, [2 · rows, 3 · layers], by backpropagation."""
    gates, derivatives = _tabulate_gates(group_sizes, groups, rotations)
    residuals = np.empty(2 * labels.size)
    jacobian = np.empty((2 * labels.size, 3 * groups.size))
    states = np.empty((groups.size, 2), np.complex128)
    weights = np.empty(groups.size, np.int64)
    for row in range(labels.size):
        zero = 1 + 0j
        one = 0j
        for layer in range(groups.size):
            weight = hamming_weights[row, groups[layer]] if groups[layer] >= 0 else 0
            weights[layer] = weight
            states[layer, 0] = zero
            states[layer, 1] = one
            zero, one = _apply_gate(gates[layer, weight, 0], gates[layer, weight, 1], zero, one)

        left_zero = -math.sqrt(labels[row]) + 0j
        left_one = math.sqrt(1 - labels[row]) + 0j
        imaginary_factor = 1.0
        if 0 < labels[row] < 1:
            # Only the magnitudes of the amplitudes matter, so the residual is real.
            left_zero *= zero.conjugate() / (abs(zero) + _EPSILON) if zero else 1
            left_one *= one.conjugate() / (abs(one) + _EPSILON) if one else 1
            imaginary_factor = 0.0
        residual = left_zero * zero + left_one * one
        residuals[2 * row] = residual.real
        residuals[2 * row + 1] = imaginary_factor * residual.imag

        for layer in range(groups.size - 1, -1, -1):
            weight = weights[layer]
            for axis in range(3):
                zero, one = _apply_gate(
                    derivatives[layer, weight, axis, 0],
                    derivatives[layer, weight, axis, 1],
                    states[layer, 0],
                    states[layer, 1],
                )
                derivative = left_zero * zero + left_one * one
                jacobian[2 * row, 3 * layer + axis] = derivative.real
                jacobian[2 * row + 1, 3 * layer + axis] = imaginary_factor * derivative.imag
            # The transpose of the gate (a, b) is the gate (a, −b*).
            transposed = -gates[layer, weight, 1].conjugate()
            left_zero, left_one = _apply_gate(gates[layer, weight, 0], transposed, left_zero, left_one)
    return residuals, jacobian


@jit_inlined
def _apply_gate(a: complex, b: complex, zero: complex, one: complex) -> tuple[complex, complex]:
    """Multiply the amplitudes by the matrix [[a, −b*], [b, a*]]."""
    return a * zero - b.conjugate() * one, b * zero + a.conjugate() * one


@jit_cached
def _tabulate_gates(
    group_sizes: np.ndarray, groups: np.ndarray, rotations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (a, b) by layer and Hamming weight, [layers, weights, 2], and its gradient, [layers, weights, 3, 2]."""
    weight_count = group_sizes.max() + 1 if group_sizes.size else 1
    gates = np.empty((groups.size, weight_count, 2), np.complex128)
    derivatives = np.empty((groups.size, weight_count, 3, 2), np.complex128)
    for layer in range(groups.size):
        angle = math.sqrt(rotations[layer, 0] ** 2 + rotations[layer, 1] ** 2 + rotations[layer, 2] ** 2) + _EPSILON
        x = rotations[layer, 0] / angle
        y = rotations[layer, 1] / angle
        z = rotations[layer, 2] / angle
        size = group_sizes[groups[layer]] if groups[layer] >= 0 else 0
        for weight in range(size + 1):
            half_exponent = (weight - size / 2) / 2 if size else 0.5
            cosine = math.cos(half_exponent * angle)
            sine = math.sin(half_exponent * angle)
            gates[layer, weight, 0] = complex(cosine, -sine * z)
            gates[layer, weight, 1] = complex(sine * y, -sine * x)
            transverse = sine / angle
            for axis in range(3):
                component = rotations[layer, axis] / angle
                radial = (half_exponent * cosine - transverse) * component
                derivatives[layer, weight, axis, 0] = complex(-half_exponent * sine * component, -radial * z)
                derivatives[layer, weight, axis, 1] = complex(radial * y, -radial * x)
            derivatives[layer, weight, 0, 1] -= 1j * transverse
            derivatives[layer, weight, 1, 1] += transverse
            derivatives[layer, weight, 2, 0] -= 1j * transverse
    return gates, derivatives
