"""Evaluates the angles of a serialized circuit.

A circuit is a list of gates. Each has a ``name`` (Qiskit's, or "kraus"), ``qubits`` and ``angles``: at most one
expression in the inputs ``x0, x1, …`` and the weights ``w0, w1, …``. A "kraus" gate also has ``kraus``, its big-endian
operators.
"""

from collections.abc import Callable, Iterator

import sympy
from numpy.typing import ArrayLike


def create_symbols(job: dict) -> tuple[tuple[sympy.Symbol, ...], tuple[sympy.Symbol, ...]]:
    """Return the symbols of the job's inputs, and those of its weights."""
    input_count = job["X"].shape[1]
    weight_count = len(job.get("weights", ()))
    return sympy.symbols(f"x:{input_count}"), sympy.symbols(f"w:{weight_count}")


def parse_angles(gates: list[dict]) -> list[sympy.Expr]:
    return [sympy.sympify(angle, rational=True) for gate in gates for angle in gate["angles"]]


def compile_angles(job: dict, gates: list[dict]) -> Callable[[ArrayLike, ArrayLike], list]:
    """Return a function from a row and the weights to all angles of `gates`. It uses only arithmetic operators."""
    return sympy.lambdify(create_symbols(job), parse_angles(gates), "math")


def bind_gates(job: dict, gates: list[dict], row: ArrayLike, weights: ArrayLike) -> Iterator[tuple[dict, list]]:
    """Yield each gate with the values of its angles."""
    angles = iter(compile_angles(job, gates)(row, weights))
    for gate in gates:
        yield gate, [next(angles) for _ in gate["angles"]]
