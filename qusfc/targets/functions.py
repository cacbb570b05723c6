"""Targets from Python functions."""

import inspect
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from qusfc.errors import InputError
from qusfc.machines.machine import MAX_BITS
from qusfc.targets.entries import Entry, convert_entries
from qusfc.targets.expressions import parse_bit_number
from qusfc.validation import check_integer

type TargetFunction = Callable[..., Entry]


def tabulate_function(function: TargetFunction, bits: int | None) -> np.ndarray:
    """Return Pr(1|x), [2^N], by calling `function` on every input.

    Parameters named x1, x2, ... receive those bits. Otherwise several parameters receive the bits from the lowest
    up, and a single parameter receives the integer x.

    >>> tabulate_function(lambda x2: x2, None), tabulate_function(lambda a, b: a > b, None)
    (array([0., 0., 1., 1.]), array([0., 1., 0., 0.]))
    >>> tabulate_function(lambda x: x / 4, 2)
    array([0.  , 0.25, 0.5 , 0.75])
    """
    names, is_variadic = _inspect_positional_parameters(function)
    bit_numbers = [number for number in map(parse_bit_number, names) if number is not None]
    takes_integer = len(names) == 1 and not bit_numbers

    if is_variadic or takes_integer:
        if bits is None:
            raise InputError(
                "bits is required, because the target function's signature does not determine it: "
                "set bits, or name the parameters x1, x2, ..."
            )
        if not is_variadic:
            return convert_entries([function(x) for x in range(1 << bits)])
        if len(names) > bits:
            raise InputError(f"target function requires {len(names)} input bits, but bits={bits}")
        return _tabulate_over_bits(function, range(1, bits + 1), bits)

    if len(bit_numbers) < len(names):
        bit_count = check_integer("the target function's parameter count", len(names), 1, MAX_BITS)
        return _tabulate_over_bits(function, range(1, bit_count + 1), bit_count)
    return _tabulate_over_bits(function, bit_numbers, max(bits or 0, *bit_numbers))


def _inspect_positional_parameters(function: TargetFunction) -> tuple[list[str], bool]:
    """Return the names of the required positional parameters of `function`, and whether it takes ``*args``."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except TypeError, ValueError:
        raise InputError(f"target function {function!r:.60} has no signature: wrap it in a lambda") from None
    names = []
    is_variadic = False
    for parameter in parameters:
        if parameter.default is not parameter.empty:
            continue
        if parameter.kind is parameter.KEYWORD_ONLY:
            raise InputError(f"target function must take its inputs by position, but {parameter.name} is keyword-only")
        if parameter.kind is parameter.VAR_POSITIONAL:
            is_variadic = True
        elif parameter.kind is not parameter.VAR_KEYWORD:
            names.append(parameter.name)
    if not names and not is_variadic:
        raise InputError(f"target function {function!r:.60} must have at least one required positional parameter")
    return names, is_variadic


def _tabulate_over_bits(function: TargetFunction, bit_numbers: Sequence[int], bit_count: int) -> np.ndarray:
    """Return Pr(1|x), [2^bit_count], for a function whose i-th argument is the input bit ``bit_numbers[i]``."""
    results = convert_entries([function(*arguments) for arguments in product((0, 1), repeat=len(bit_numbers))])
    inputs = np.arange(1 << bit_count, dtype=np.int32)
    # The first argument varies slowest, so it is the highest bit of an index into the results.
    result_indices = np.zeros_like(inputs)
    for bit_number in bit_numbers:
        bit_values = (inputs >> (bit_number - 1)) & 1
        result_indices = (result_indices << 1) | bit_values
    return results[result_indices]
