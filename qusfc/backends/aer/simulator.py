"""Calls to Aer, with guards against the cases in which it crashes or silently returns wrong results."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.result.models import ExperimentResultData
from qiskit_aer import AerSimulator

from qusfc.errors import BackendError, InputError
from qusfc.noise.description import Noise

# Aer returns a Python object for every saved value, so the gates of one call are limited.
MAX_GATES_PER_CALL = 1 << 17
MAX_SAMPLED_SHOTS = 10**7


def create_simulator(
    noise: Noise, *, every_qubit: bool = False, is_pure: bool = False, bind_at_runtime: bool = False
) -> AerSimulator:
    """Return a density-matrix simulator, or a statevector one if `is_pure`.

    With noise, any other method would save one random trajectory as the probability. It runs on one thread, since
    OpenMP gains nothing at this size and would oversubscribe the worker processes.

    Args:
        every_qubit: Whether the circuit is a general one, with noise on all of its qubits.
        bind_at_runtime: Whether Aer binds parameters during the simulation. That is faster, but unreliable around
            control flow.
    """
    return AerSimulator(
        method="statevector" if is_pure else "density_matrix",
        noise_model=noise.model(every_qubit) if noise else None,
        fusion_enable=False,
        max_parallel_threads=1,
        runtime_parameter_bind_enable=bind_at_runtime,
    )


def remove_readout_error(noise: Noise) -> Noise:
    """Return the part of `noise` that Aer applies to saved values. The caller applies the readout error."""
    return replace(noise, readout_0=0, readout_1=0)


def run_bindings(
    simulator: AerSimulator,
    circuit: QuantumCircuit,
    parameters: Sequence[Parameter],
    values: np.ndarray,
    shots: int = 1,
    seed: int | None = None,
) -> list[ExperimentResultData]:
    """Run `circuit` for each column of `values`, [parameters, bindings], and return each binding's data."""
    binding_count = values.shape[1]
    if not binding_count:
        return []  # Aer would crash the interpreter
    is_finite = np.isfinite(values)
    if not is_finite.all():
        # Aer would read 1 on every shot.
        raise InputError(f"a circuit's parameter values must be finite, not {values[~is_finite][0]}")
    bindings = dict(zip(parameters, values.tolist(), strict=True))
    result = simulator.run(circuit, parameter_binds=[bindings], shots=shots, seed_simulator=seed).result()
    if not result.success or len(result.results) != binding_count:
        raise BackendError(f"Aer did not finish the simulation: {result.status}")
    return [experiment.data for experiment in result.results]


def sample_binding(
    simulator: AerSimulator,
    circuit: QuantumCircuit,
    parameters: Sequence[Parameter],
    row: np.ndarray,
    shots: int,
    key: np.uint64,
) -> dict[int, int]:
    """Return the count of each outcome for one row of parameter values.

    Aer gives consecutive seeds to consecutive bindings and also to consecutive shots, which correlates the bindings. So
    each binding runs alone, with a hashed seed that fits a signed integer.
    """
    if shots > MAX_SAMPLED_SHOTS:
        raise InputError(
            f'shots must be at most {MAX_SAMPLED_SHOTS:,} on aer-shots, not {shots:,}: backend="aer" has no such limit'
        )
    (data,) = run_bindings(simulator, circuit, parameters, row[:, None], shots, seed=int(key) >> 2)
    return {int(outcome, 16): count for outcome, count in data.counts.items()}


def extract_saved_values(results: Sequence[ExperimentResultData], labels: Sequence[str]) -> np.ndarray:
    """Return the values saved under `labels`, with the bindings on the first axis."""
    try:
        return np.array(list(map(attrgetter(*labels), results)))
    except AttributeError as error:
        raise BackendError(f"Aer reported success, but its result lacks the saved value {error.name!r}") from None
