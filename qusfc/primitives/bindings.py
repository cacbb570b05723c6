"""Converts the parameter values of PUBs to the simulators' layout."""

from collections.abc import Sequence

import numpy as np
from qiskit.primitives import BindingsArray

from qusfc.validation import check_finite


def stack_bindings(bindings: Sequence[BindingsArray], parameter_names: Sequence[str]) -> np.ndarray:
    """Return the values of all `bindings`, each flattened, in the order of `parameter_names`: [parameters, rows]."""
    arrays = [binding.as_array(parameter_names).reshape(binding.size, len(parameter_names)) for binding in bindings]
    return check_finite("parameter_values", np.concatenate(arrays)).T
