"""A forked child can run circuits on a device after its parent has."""

import multiprocessing

import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map

from qusfc.ml import QuantumKernel

TIMEOUT_SECONDS = 60


def compute_gram():
    # A triangle has no embedding in a line of qubits, so the layout needs Qiskit's multi-threaded Sabre pass.
    return QuantumKernel(zz_feature_map(3), backend="fake_manila", seed=1)(np.eye(3))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="the platform has no fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_forked_child_computes_the_same_kernel_as_its_parent():
    expected = compute_gram()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(compute_gram).get(TIMEOUT_SECONDS), expected)
