"""`QNNLayer`: values, gradients, dtypes and copies. It is not collected without PyTorch."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit.library import real_amplitudes, zz_feature_map

from qusfc import Noise
from qusfc.errors import InputError
from qusfc.ml import QNN
from qusfc.torch import QNNLayer

NOISE = Noise(depolarising=0.02, two_qubit_depolarising=0.05, readout_0=0.02, readout_1=0.07)
WEIGHTS = [0.3, -0.8, 1.1, 0.5]


def create_layer(observable=("IZ", "XY"), noise=None, shots=None, **options):
    network = QNN(zz_feature_map(2), real_amplitudes(2, reps=1), observable, noise=noise, shots=shots, seed=0)
    return QNNLayer(network, **{"initial_weights": WEIGHTS} | options)


def create_inputs(*shape, dtype=torch.float64):
    return torch.randn(*shape, 2, dtype=dtype, generator=torch.Generator().manual_seed(0)).requires_grad_()


@pytest.mark.parametrize("noise", [None, NOISE])
@pytest.mark.parametrize(
    "options",
    [{}, {"observable": "ZZ"}, {"output": "probabilities"}, {"output": "probabilities", "classes": [0, 1, 1, 0]}],
)
@pytest.mark.parametrize("requires_grad", [(True, True), (True, False), (False, True)])
def test_gradcheck_passes(noise, options, requires_grad):
    layer = create_layer(noise=noise, dtype=torch.float64, **options)
    inputs = create_inputs(2, 2).requires_grad_(requires_grad[0])
    weight = layer.weight.detach().requires_grad_(requires_grad[1])

    def compute_outputs(inputs, weight):
        return torch.func.functional_call(layer, {"weight": weight}, inputs)

    assert torch.autograd.gradcheck(compute_outputs, (inputs, weight), atol=1e-7, rtol=0)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 1, 3)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-6), (torch.float64, 1e-12)])
def test_outputs_match_qnn_for_any_leading_dimensions(shape, dtype, tolerance):
    layer = create_layer(dtype=dtype)
    inputs = create_inputs(*shape, dtype=dtype)
    outputs = layer(inputs)
    expected = layer.qnn.expectation(inputs.detach().numpy().reshape(-1, 2), WEIGHTS).reshape(*shape, 2)
    np.testing.assert_allclose(outputs.detach().numpy(), expected, atol=tolerance)
    outputs.mul_(2).sum().backward()
    assert inputs.grad.shape == inputs.shape
    assert outputs.dtype == inputs.grad.dtype == layer.weight.grad.dtype == dtype


def test_output_dtype_is_promoted():
    assert create_layer()(create_inputs(1)).dtype == torch.float64
    assert create_layer()(torch.tensor([[1, 2]])).dtype == torch.float32
    assert create_layer().double()(torch.ones(1, 2)).dtype == torch.float64


def test_layer_accepts_zero_inputs():
    layer = QNNLayer(QNN(QuantumCircuit(1), real_amplitudes(1, reps=0)), initial_weights=[0.5])
    layer(torch.empty(3, 0)).sum().backward()
    assert layer.weight.grad.item() == pytest.approx(-3 * np.sin(0.5))


def test_sampled_gradient_approaches_exact_gradient():
    gradients = []
    for shots in (None, 10**8):
        layer = create_layer(shots=shots)
        inputs = create_inputs(3)
        gradients.append(torch.autograd.grad(layer(inputs).square().sum(), [inputs, layer.weight]))
    torch.testing.assert_close(*gradients, atol=0.01, rtol=0)


def test_state_dict_deepcopy_and_pickle_preserve_outputs():
    options = {"noise": NOISE, "output": "probabilities", "classes": lambda outcome: outcome & 1}
    layer = create_layer(**options)
    inputs = create_inputs(3)
    expected = layer(inputs)
    assert list(layer.state_dict()) == ["weight"]
    buffer = io.BytesIO()
    torch.save(layer.state_dict(), buffer)
    loaded = create_layer(initial_weights=None, **options)
    loaded.load_state_dict(torch.load(io.BytesIO(buffer.getvalue()), weights_only=True))
    copies = [loaded, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))]  # noqa: S301
    layer.reset_parameters()
    for layer_copy in copies:
        assert torch.equal(layer_copy(inputs), expected)


def test_second_derivatives_are_rejected():
    inputs = create_inputs(1)
    with pytest.raises(InputError, match="second derivatives"):
        torch.autograd.grad(create_layer()(inputs).sum(), inputs, create_graph=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "counts"}, "unknown output"),
        ({"classes": [0, 1, 1, 0]}, "classes has no effect"),
        ({"initial_weights": [0.0]}, r"shape \[4\]"),
        ({"initial_weights": torch.full([4], torch.nan)}, "finite"),
        ({"initial_weights": np.ones(4, complex)}, "numbers"),
        ({"dtype": torch.int64}, "floating-point"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        create_layer(**options)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (np.ones((1, 2)), "torch.Tensor"),
        (torch.ones(2, 3), r"\[\.\.\., 2\], not \[2, 3\]"),
        (torch.ones(2, dtype=torch.complex64), "real"),
        (torch.tensor([0, torch.nan]), "NaN"),
    ],
)
def test_invalid_inputs_are_rejected(inputs, message):
    with pytest.raises(InputError, match=message):
        create_layer()(inputs)
