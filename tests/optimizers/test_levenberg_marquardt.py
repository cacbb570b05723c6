import numpy as np
import pytest

from qusfc.optimizers.levenberg_marquardt import minimise_least_squares


def test_rosenbrock_minimum_is_found():
    def compute_jacobian(point):
        x, y = point
        return np.array([10 * (y - x * x), 1 - x]), np.array([[-20 * x, 10], [-1, 0]])

    _, point = minimise_least_squares(
        compute_jacobian, np.array([-1.2, 1.0]), max_steps=200, is_solved=lambda r: r @ r < 1e-20
    )
    np.testing.assert_allclose(point, 1, atol=1e-8)


@pytest.mark.parametrize("shape", [(8, 3), (3, 8)])
def test_linear_problem_stalls_at_the_least_squares_solution(shape):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=shape)
    values = rng.normal(size=shape[0])
    points = []

    def compute_jacobian(point):
        points.append(point)
        return matrix @ point - values, matrix

    _, point = minimise_least_squares(compute_jacobian, np.zeros(shape[1]), max_steps=1000, is_solved=lambda _: False)
    np.testing.assert_allclose(point, np.linalg.lstsq(matrix, values)[0], atol=1e-7)
    assert len(points) < 100
