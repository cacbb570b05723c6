"""A sampler's options on a real device, and in the cost estimate."""

import fake_ibm_service
import pytest
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_ibm_runtime import QiskitRuntimeService, SamplerV2

import qusfc
from qusfc import Device, InputError, Machine

ibm = fake_ibm_service.ibm


def test_real_device_rejects_init_qubits_false(ibm):
    backend = QiskitRuntimeService(instance=fake_ibm_service.FREE_INSTANCE).backend(fake_ibm_service.DEVICE_NAME)
    sampler = SamplerV2(backend, options={"execution": {"init_qubits": False}})
    with pytest.raises(InputError, match="init_qubits=False"):
        qusfc.probabilities(Machine(), [[0.3, 0.9]], backend=Device(sampler, budget=20), shots=8, seed=1)
    assert not ibm.jobs


@pytest.mark.filterwarnings("ignore:.*no QubitProperties")
def test_cost_estimate_counts_the_shots_that_twirling_adds():
    sampler = SamplerV2(GenericBackendV2(2, seed=0, noise_info=False), options={"twirling": {"enable_measure": True}})
    device = Device(sampler, mitigation=False, qubits=1)
    qusfc.probabilities(Machine(), [[0.3, 0.9]], backend=device, shots=8, seed=1)
    assert device.seconds == pytest.approx(2 + 2 * 64 * 350e-6)
