import numpy as np

from qusfc.learning.branching.residuals import compute_errors, compute_jacobian


def test_jacobian_equals_finite_differences():
    rng = np.random.default_rng(0)
    group_sizes = np.array([3, 1])
    hamming_weights = rng.integers(group_sizes + 1, size=(6, 2), dtype=np.uint8)
    arguments = hamming_weights, np.array([0, 1, 0.3, 1, 0, 0.9]), group_sizes, np.array([-1, 0, 1, 0, 1, -1])
    rotations = rng.normal(size=(6, 3))
    rotations[3] = 0
    residuals, jacobian = compute_jacobian(*arguments, rotations)

    np.testing.assert_allclose((residuals.reshape(-1, 2) ** 2).sum(axis=1), compute_errors(*arguments, rotations))
    for index, step in enumerate(1e-6 * np.eye(rotations.size).reshape(-1, 6, 3)):
        forward, _ = compute_jacobian(*arguments, rotations + step)
        backward, _ = compute_jacobian(*arguments, rotations - step)
        np.testing.assert_allclose(jacobian[:, index], (forward - backward) / 2e-6, atol=1e-8)
