"""Small devices with known errors."""

import pytest
from aer_noise_models import simulate_density_matrix
from qiskit import QuantumCircuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import InstructionProperties, QubitProperties

from qusfc import Device
from qusfc.backends.device.sources import DeviceSource


@pytest.fixture
def create_backend():
    """A factory of Qiskit backends with one readout error for each qubit, and by default ideal gates."""

    def create_generic_backend(readout_errors, gate_error=0.0, t1=None, t2=None):
        backend = GenericBackendV2(len(readout_errors), control_flow=True, seed=0, noise_info=False)
        backend.target.qubit_properties = [QubitProperties(t1=t1, t2=t2)] * len(readout_errors)
        for qubit, error in enumerate(readout_errors):
            backend.target.update_instruction_properties("measure", (qubit,), InstructionProperties(0, error))
            for name in ("sx", "x"):
                backend.target.update_instruction_properties(name, (qubit,), InstructionProperties(50e-9, gate_error))
        return backend

    return create_generic_backend


@pytest.fixture
def create_emulated_device(create_backend):
    """A factory of emulated devices with ideal gates and the given readout errors."""

    def create_device(readout_errors, **options):
        return Device(DeviceSource("small", "emulated", create_backend(readout_errors)), **options)

    return create_device


@pytest.fixture
def executed_jobs(monkeypatch):
    """Every job that any device executes."""
    jobs = []
    execute = Device.execute

    def record_job(device, job):
        jobs.append(job)
        return execute(device, job)

    monkeypatch.setattr(Device, "execute", record_job)
    return jobs


@pytest.fixture
def simulate_first_cell():
    """A function that gives the outcome probabilities of a routed PUB's first cell, from Aer's density matrix."""

    def simulate_cell(pub, noise_model):
        slot = pub.qubits[0].tolist()
        routed = pub.structure.router.route_circuit(pub.structure.circuit, slot)
        bindings = dict(zip(routed.parameters, pub.values[0, 0], strict=True))
        circuit = QuantumCircuit(5).compose(routed.circuit.assign_parameters(bindings, strict=False), slot)
        measured_qubits = [slot[index] for index in routed.measured_indices]
        return simulate_density_matrix(circuit, noise_model).probabilities(measured_qubits), measured_qubits

    return simulate_cell
