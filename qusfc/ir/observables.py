"""Conversion of the observables that Qiskit's `EstimatorV2` accepts to Hermitian sums of Pauli strings."""

from collections.abc import Mapping, Sequence

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit.primitives import ObservablesArray
from qiskit.quantum_info import Pauli, PauliList, SparseObservable, SparsePauliOp

from qusfc.errors import InputError

type Observable = str | Pauli | SparsePauliOp | SparseObservable | Mapping[str | Pauli, float]
type Observables = Observable | Sequence[Observable] | PauliList | ObservablesArray | np.ndarray

# A term with k projectors expands to 2^k Pauli strings.
MAX_EXPANDED_TERMS = 1 << 16
_HERMITIAN_TOLERANCE = 1e-10


def convert_observables(observables: Observables, qubit_count: int) -> tuple[list[SparsePauliOp], bool]:
    """Return each observable as in `convert_observable`, and whether `observables` is a sequence of them."""
    if isinstance(observables, ObservablesArray | np.ndarray):
        observables = observables.tolist()
    if not isinstance(observables, list | tuple | PauliList):
        return [convert_observable(observables, qubit_count)], False
    if len(observables) == 0:
        raise InputError("observables is empty: it must hold at least one observable")
    return [convert_observable(observable, qubit_count) for observable in observables], True


def convert_observable(observable: Observable, qubit_count: int) -> SparsePauliOp:
    """Return `observable` as a Hermitian `SparsePauliOp` on `qubit_count` qubits.

    Example:
        >>> convert_observable({"0": 2.0}, 1).to_matrix().real
        array([[2., 0.],
               [0., 0.]])
    """
    description = f"the observable {' '.join(str(observable).split()):.80}"
    operator = _parse_observable(observable, qubit_count, description)
    _check_width(operator, qubit_count, description)
    try:
        coefficients = operator.coeffs.astype(complex)
    except TypeError:
        raise InputError(
            f"{description} has an unbound Parameter as a coefficient: bind it with assign_parameters"
        ) from None
    if not np.isfinite(coefficients).all():
        raise InputError(f"{description} has a coefficient that is not finite: use finite real coefficients")
    operator = SparsePauliOp(operator.paulis, coefficients)
    # The imaginary parts of repeated Pauli strings may cancel.
    if coefficients.imag.any():
        imaginary_part = abs(operator.simplify(atol=0, rtol=0).coeffs.imag).max()
        if imaginary_part > _HERMITIAN_TOLERANCE * abs(coefficients).max():
            raise InputError(
                f"{description} is not Hermitian: use real coefficients, "
                "or pass its Hermitian and anti-Hermitian parts as two observables"
            )
    return operator


def check_observable_widths(observables: Sequence[SparsePauliOp], qubit_count: int) -> None:
    """Raise an `InputError` unless all `observables` act on `qubit_count` qubits."""
    for index, observable in enumerate(observables):
        _check_width(observable, qubit_count, f"observables[{index}]")


def _check_width(operator: SparsePauliOp, qubit_count: int, description: str) -> None:
    if operator.num_qubits != qubit_count:
        raise InputError(
            f"{description} has {operator.num_qubits} qubits: it must be on as many qubits as the circuit, "
            f"which has {qubit_count}"
        )


def _parse_observable(observable: Observable, qubit_count: int, description: str) -> SparsePauliOp:
    if isinstance(observable, SparsePauliOp | Pauli):
        return SparsePauliOp(observable)
    if not isinstance(observable, str | Mapping | SparseObservable):
        raise InputError(
            "an observable must be a label, a Pauli, a SparsePauliOp, a SparseObservable or a mapping from labels to "
            f"coefficients, not {type(observable).__name__}. Pass several as one flat list, and convert a matrix with "
            "SparsePauliOp.from_operator"
        )
    try:
        # A leading + or - is a projector if the label has one character for each qubit, and otherwise a sign.
        if isinstance(observable, str) and (len(observable) > qubit_count or set(observable) <= set("IXYZ")):
            return SparsePauliOp(observable)
        if not isinstance(observable, SparseObservable):
            observable = ObservablesArray.coerce_observable(observable)
    except (QiskitError, TypeError, ValueError) as error:
        raise InputError(
            f"{description} is invalid ({error}): use labels of {qubit_count} characters from IXYZ01+-rl, "
            "and real numbers as coefficients"
        ) from None
    term_count = sum(2 ** sum(label not in "XYZ" for label in term.bit_labels()) for term in observable)
    if term_count > max(MAX_EXPANDED_TERMS, observable.num_terms):
        raise InputError(
            f"{description} expands to {term_count:,} Pauli strings, and the limit is {MAX_EXPANDED_TERMS:,}: "
            "use projectors on fewer qubits"
        )
    return SparsePauliOp.from_sparse_observable(observable)
