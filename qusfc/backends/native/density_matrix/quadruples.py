"""Inlined arithmetic on quadruples: the four entries of a state that differ only in one qubit's digit.

Each entry is a vector of `SIMD_WIDTH` rows. A matrix is a tuple of its rows, so a kernel holds it in registers.
"""

import numpy as np

from qusfc.numerics.jit import jit_inlined
from qusfc.numerics.vectors import SIMD_WIDTH, Vector, load_vector, store_vector

QUADRUPLE_SIZE = 4 * SIMD_WIDTH

type Quadruple = tuple[Vector, Vector, Vector, Vector]


@jit_inlined
def add_vector(array: np.ndarray, start: int, vector: Vector) -> None:
    """Add `vector` to the vector at `start`."""
    store_vector(array, start, load_vector(array, start) + vector)


@jit_inlined
def load_quadruple(array: np.ndarray, start: int, step: int = SIMD_WIDTH) -> Quadruple:
    """Return the four vectors at `start`, `start + step` and so on."""
    return (
        load_vector(array, start),
        load_vector(array, start + step),
        load_vector(array, start + 2 * step),
        load_vector(array, start + 3 * step),
    )


@jit_inlined
def store_quadruple(array: np.ndarray, start: int, step: int, x: Quadruple) -> None:
    store_vector(array, start, x[0])
    store_vector(array, start + step, x[1])
    store_vector(array, start + 2 * step, x[2])
    store_vector(array, start + 3 * step, x[3])


@jit_inlined
def compute_dot_product(x: Quadruple, y: Quadruple) -> Vector:
    return x[0] * y[0] + x[1] * y[1] + x[2] * y[2] + x[3] * y[3]


@jit_inlined
def add_multiple(total: Quadruple, scale: Vector, x: Quadruple) -> Quadruple:
    """Return total + scale × x."""
    return total[0] + scale * x[0], total[1] + scale * x[1], total[2] + scale * x[2], total[3] + scale * x[3]
