"""Vectorises and compiles a JAX peer's single-row functions, in double precision."""

from collections.abc import Callable

import jax
import numpy as np
from protocol import CompiledJob

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def compile_gram(job: dict, compute_state: Callable[[jax.Array], jax.Array]) -> CompiledJob:
    @jax.jit
    def compute_gram_matrix(X):
        states = jax.vmap(compute_state)(X)
        overlaps = states.conj() @ states.T
        return overlaps.real**2 + overlaps.imag**2

    X = jax.numpy.array(job["X"])
    return lambda: [np.asarray(compute_gram_matrix(X))]


def compile_gradient(
    job: dict,
    compute_output: Callable[[jax.Array | None, jax.Array, jax.Array], jax.Array],
    compute_state: Callable[[jax.Array], jax.Array] | None,
) -> CompiledJob:
    """Return the loss and gradient of ``compute_output(state, row, weights)``.

    Each row's state comes from `compute_state`, once and untimed. Without `compute_state`, the state is None.
    """
    X = jax.numpy.array(job["X"])
    weights = jax.numpy.array(job["weights"])
    states = None if compute_state is None else jax.jit(jax.vmap(compute_state))(X)

    def compute_loss(weights, states, X):
        outputs = jax.vmap(compute_output, (0, 0, None))(states, X, weights)
        return ((outputs - job["y"]) ** 2).mean()

    compute_loss_and_gradient = jax.jit(jax.value_and_grad(compute_loss))
    return lambda: [np.asarray(result) for result in compute_loss_and_gradient(weights, states, X)]
