"""The gradient of a network's weighted loss, for each loss and kind of network."""

from dataclasses import replace

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes
from scipy.optimize import approx_fprime

from qusfc.backends.registry import create_context
from qusfc.ml.variational.circuits import compose_circuits
from qusfc.ml.variational.losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES
from qusfc.ml.variational.network import Network
from qusfc.ml.variational.objective import NetworkLoss, TrainingData
from qusfc.ml.variational.projection import build_projected_network
from qusfc.ml.variational.readout import select_default_readout

CASES = [(name, False) for name in CLASSIFICATION_LOSSES] + [(name, True) for name in REGRESSION_LOSSES]


@pytest.mark.parametrize("is_projected", [False, True])
@pytest.mark.parametrize("output_count", [2, 4])
@pytest.mark.parametrize(("loss_name", "is_regression"), CASES)
def test_gradient_matches_finite_differences(loss_name, is_regression, output_count, is_projected):
    rng = np.random.default_rng(0)
    data = TrainingData(rng.normal(size=(5, 2)), np.eye(output_count)[np.arange(5) % output_count], rng.random(5))
    readout = select_default_readout(2, output_count, is_regression=is_regression)
    if is_projected:
        network = build_projected_network(data.X, 2, 1, 0.7, readout)
    else:
        circuit, inputs, _ = compose_circuits(real_amplitudes(2, reps=0), real_amplitudes(2, reps=1))
        network = Network(None, circuit, list(inputs), readout)
    network = replace(network, scale_count=output_count if is_regression else 1)
    loss_function = (REGRESSION_LOSSES if is_regression else CLASSIFICATION_LOSSES)[loss_name]
    objective = NetworkLoss(network, network.create_qnn(create_context("native", seed=0)), data, loss_function, 0.5)
    point = rng.normal(size=network.sample_point(2, rng).size)

    loss, gradient = objective.compute_gradient(point)
    assert objective.compute_losses(point[None]) == pytest.approx([loss])
    expected = approx_fprime(point, lambda shifted_point: objective.compute_losses(shifted_point[None])[0])
    np.testing.assert_allclose(gradient, expected, atol=1e-4)
    np.testing.assert_allclose(network.join_parameters(network.split_point(point)), point)
