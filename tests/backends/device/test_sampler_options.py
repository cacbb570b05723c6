"""The options of a user's sampler leave the results unbiased, or are rejected."""

import numpy as np
import pytest
import reference
from qiskit.circuit.library import zz_feature_map
from qiskit.primitives import BackendSamplerV2
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import SamplerV2

import qusfc
from qusfc import Device, InputError, Machine
from qusfc.ml import QuantumKernel

pytestmark = pytest.mark.filterwarnings("ignore:.*no QubitProperties")


def create_sampler(**options):
    return SamplerV2(GenericBackendV2(2, seed=0, noise_info=False), options=options)


@pytest.mark.parametrize(
    ("twirling", "returned_shots", "mitigation"),
    [({}, 100, False), ({"num_randomizations": 2, "shots_per_randomization": 20}, 40, True)],
    ids=["more shots", "fewer shots"],
)
def test_frequencies_use_the_returned_shots_up_to_the_requested_count(twirling, returned_shots, mitigation):
    device = Device(create_sampler(twirling={"enable_measure": True} | twirling), mitigation=mitigation, qubits=1)
    feature_map = zz_feature_map(2, reps=1)
    left = np.array([[0.2, 0.9]])
    right = left + np.linspace(0.1, 0.2, 8)[:, None]
    gram = QuantumKernel(feature_map, backend=device, shots=100, seed=1)(left, right)
    counts = device.counts[0][0]["counts"][:, 0]
    assert counts.sum(axis=1).tolist() == [returned_shots] * 8
    np.testing.assert_allclose(np.sort(gram[0]), np.sort(counts[:, 0]) / returned_shots)
    reference.assert_binomial(gram, QuantumKernel(feature_map)(left, right), returned_shots)
    assert qusfc.probabilities(Machine(), [[0, 1]], backend=device, shots=100, seed=1).tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"simulator": {"angle_decimals": 0}}, "angle_decimals=0"),
        ({"execution": {"init_qubits": False}}, "init_qubits=False"),
        ({"execution": {"meas_type": "kerneled"}}, "meas_type is 'kerneled'"),
    ],
)
def test_runtime_option_that_changes_results_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        qusfc.probabilities(Machine(), [[0.3, 0.9]], backend=create_sampler(**options), shots=8, seed=1)


@pytest.mark.parametrize("name", ["shots", "seed_simulator", "memory", "meas_level"])
def test_conflicting_run_option_is_rejected(name):
    sampler = BackendSamplerV2(backend=AerSimulator(), options={"run_options": {name: 1}})
    with pytest.raises(InputError, match=name):
        qusfc.probabilities(Machine(), [[0.3, 0.9]], backend=sampler, shots=8, seed=1)
