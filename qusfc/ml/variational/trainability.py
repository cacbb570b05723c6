"""Detection of barren plateaus: how the variance of a circuit's gradient scales with its size."""

from collections.abc import Callable, Iterable, Mapping
from itertools import product

import numpy as np
import pandas as pd
from qiskit import QuantumCircuit

from qusfc.backends.native.statevector.evaluator import MAX_QUBITS, StatevectorEvaluator
from qusfc.errors import InputError
from qusfc.ir.observables import Observable, convert_observable
from qusfc.learning.statistics import compute_critical_value
from qusfc.ml.variational.circuits import MAX_WEIGHTS, brickwork, check_circuit
from qusfc.numerics.streams import choose_seed
from qusfc.validation import check_choice, check_integer

type ObservableFactory = Callable[[int], Observable]

MAX_DERIVATIVES = 1 << 25
_NAMED_OBSERVABLES: dict[str, ObservableFactory] = {
    "global": lambda qubit_count: "Z" * qubit_count,
    "local": lambda qubit_count: "I" * (qubit_count - 1) + "Z",
}
_COLUMNS = ["observable", "qubits", "layers", "weights", "variance", "low", "high"]


def gradient_variance(
    ansatz: Callable[[int, int], QuantumCircuit] | QuantumCircuit = brickwork,
    *,
    qubits: int | Iterable[int] = (2, 4, 6, 8, 10),
    layers: int | Iterable[int] = (2, 8, 32),
    observables: str | Iterable[str] | Mapping[str, ObservableFactory] = ("global", "local"),
    samples: int = 500,
    confidence: float = 0.95,
    seed: int | None = None,
) -> pd.DataFrame:
    """Estimate the variance of ∂⟨observable⟩/∂w for weights uniform in [0, 2π), averaged over the weights.

    The gradients are exact and noiseless, since shot noise would hide a small variance.

    Args:
        ansatz: A function of the qubit count and the layer count that returns a circuit. Or one circuit, which then
            has its own qubit count and counts as one layer.
        observables: "global" (Z on every qubit) and "local" (Z on qubit 0), or a mapping from names to functions of
            the qubit count that return observables.
        samples: The number of weight vectors to sample for each circuit.

    Returns:
        A row for each circuit and observable: `observable`, `qubits`, `layers`, `weights`, `variance`, and the `low`
        and `high` bounds of its confidence interval.

    Example:
        >>> table = gradient_variance(qubits=[2, 6], layers=1, observables="global", seed=0)
        >>> bool(table.high[1] < table.low[0] / 8)
        True
    """
    if isinstance(ansatz, QuantumCircuit):
        qubits = ansatz.num_qubits
        layers = 1
    elif not callable(ansatz):
        raise InputError(f"ansatz must be a circuit, or a function of the qubits and layers, not {ansatz!r:.60}")
    observable_factories = _resolve_observables(observables)
    qubit_counts = [check_integer("qubits", value, 1, MAX_QUBITS) for value in _convert_to_list("qubits", qubits)]
    layer_counts = [check_integer("layers", value, 1, MAX_WEIGHTS) for value in _convert_to_list("layers", layers)]
    samples = check_integer("samples", samples, 10, MAX_DERIVATIVES)
    seed = choose_seed(seed)
    critical_value = compute_critical_value(confidence, samples - 1)

    rows = []
    for qubit_count, layer_count in product(qubit_counts, layer_counts):
        circuit = ansatz if isinstance(ansatz, QuantumCircuit) else ansatz(qubit_count, layer_count)
        weight_count = _check_derivative_count(circuit, samples)
        for name, create_observable in observable_factories.items():
            rng = np.random.default_rng([seed, qubit_count, layer_count])
            squared_deviations = _sample_squared_deviations(circuit, create_observable(qubit_count), samples, rng)
            variance = squared_deviations.mean()
            # The squared deviations are skewed, so the interval is symmetric in the logarithm.
            factor = np.exp(critical_value * squared_deviations.std(ddof=1) / np.sqrt(samples) / (variance or 1))
            rows.append((name, qubit_count, layer_count, weight_count, variance, variance / factor, variance * factor))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _resolve_observables(
    observables: str | Iterable[str] | Mapping[str, ObservableFactory],
) -> Mapping[str, ObservableFactory]:
    if not isinstance(observables, Mapping):
        requested_names = _convert_to_list("observables", observables)
        names = [check_choice("observable", name, _NAMED_OBSERVABLES) for name in requested_names]
        return {name: _NAMED_OBSERVABLES[name] for name in names}
    if not (observables and all(map(callable, observables.values()))):
        raise InputError(f"observables must map names to functions of the qubit count, not {observables!r:.60}")
    return observables


def _convert_to_list(name: str, values: object) -> list[object]:
    """Return the items of an iterable other than a string, or any other value as a list of one."""
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not items:
        raise InputError(f"{name} must have at least one value, but is empty")
    return items


def _check_derivative_count(circuit: QuantumCircuit, sample_count: int) -> int:
    """Return the weight count of `circuit`, or reject it if it has no weights or too many for `sample_count`."""
    weight_count = check_circuit("the result of ansatz", circuit).num_parameters
    if weight_count == 0:
        raise InputError(f"ansatz must have weights, but the circuit {circuit.name} has no parameters")
    if sample_count * weight_count > MAX_DERIVATIVES:
        raise InputError(
            f"samples={sample_count:,} × {weight_count:,} weights exceeds the limit of {MAX_DERIVATIVES:,} derivatives"
        )
    return weight_count


def _sample_squared_deviations(
    circuit: QuantumCircuit, observable: Observable, sample_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each sample's squared deviation from the mean gradient, averaged over the weights: [samples].

    They include Bessel's correction, so their mean is an unbiased estimate of the variance.
    """
    weights = rng.uniform(0, 2 * np.pi, (circuit.num_parameters, sample_count))
    operator = convert_observable(observable, circuit.num_qubits)
    _, gradients = StatevectorEvaluator(circuit, list(circuit.parameters), [operator]).compute_gradient(weights)
    deviations = gradients - gradients.mean(axis=1, keepdims=True)
    return (deviations**2).mean(axis=0) * sample_count / (sample_count - 1)
