"""Decides how a Qiskit simulator with a `NoiseModel`, or a sampler on one, can run with Aer's meaning.

A device rewrites a circuit in its own gates and chooses its qubits, which would drop or repeat the errors of most
models. So a simulator runs as a device only if its model does not depend on either choice, or describes hardware.
"""

from dataclasses import replace

from qiskit.circuit import Gate
from qiskit.primitives import BaseSamplerV2
from qiskit.providers import BackendV2
from qiskit.transpiler import Target

from qusfc.backends.device import introspection
from qusfc.errors import InputError
from qusfc.noise.aer_model import AerNoise

# The gates of IBM's devices, past and present. Only these keep their identity through a device's compilation.
_HARDWARE_GATES = frozenset({"id", "rz", "sx", "x", "u1", "u2", "u3", "cx", "cz", "ecr"})


def read_simulator_noise(backend: BackendV2 | None, sampler: BaseSamplerV2 | None) -> AerNoise | None:
    """Return the errors of the user's `NoiseModel` on a simulator or in its sampler's run options, if it has any."""
    model = introspection.get_noise_model(backend, sampler)
    return None if model is None else AerNoise.from_model(model) or None


def find_equivalent_noise(source: object) -> AerNoise | None:
    """Return the noise with which the ``aer`` backend is equivalent to `source`, or None if there is none.

    There is none for a source without a noise model, with a coupling map, or with sampler options of its own.
    """
    sampler = source if isinstance(source, BaseSamplerV2) else None
    backend = source if sampler is None else introspection.get_sampler_backend(sampler)
    if not isinstance(backend, BackendV2) or not introspection.is_simulator(backend):
        return None
    if sampler is not None and introspection.is_runtime_sampler(sampler):
        return None
    if introspection.get_run_options(sampler).keys() - {"noise_model"}:
        return None
    noise = read_simulator_noise(backend, sampler)
    if noise is None or backend.coupling_map is not None:
        return None
    basis_gates = introspection.get_basis_gates_option(backend)
    return noise if basis_gates is None else replace(noise, basis_gates=frozenset(basis_gates))


def check_device_noise(noise: AerNoise, backend: BackendV2) -> None:
    """Raise `InputError` if running on `backend` as a device would drop or repeat errors of `noise`."""
    gate_names = {key.instruction for key in noise.gate_errors} - {"measure"}
    if backend.coupling_map is None:
        if gate_names:
            raise InputError(
                f"{backend.name} has a {noise} and no coupling map, and running it as a device (through Device, "
                "mitigation=True, budget, or a sampler with options) would rewrite those gates: pass the "
                'AerSimulator itself as backend without these options, or use backend="aer" with noise=model'
            )
        return
    target = backend.target
    alternative = 'use backend="aer" with noise=model, which does not route, or AerSimulator.from_backend(device)'
    unsupported_names = _find_rewritten_gates(target) | (gate_names - _HARDWARE_GATES - set(target.operation_names))
    if gate_names and gate_names.isdisjoint(target.operation_names):
        unsupported_names |= gate_names
    if gate_names and unsupported_names:
        raise InputError(
            f"{backend.name} has a coupling map, so circuits are compiled to hardware gates, and its {noise} would "
            f"not apply as given, because of the gates {sorted(unsupported_names)}: {alternative}"
        )
    error_qubits = [key.qubits for key in noise.gate_errors] + list(noise.readout_errors)
    noisy_qubits = {qubit for qubits in error_qubits for qubit in qubits or ()}
    if noisy_qubits and not noisy_qubits.issuperset(range(target.num_qubits)):
        raise InputError(
            f"{backend.name} has a coupling map, so a layout is chosen, which may avoid the qubits "
            f"{sorted(noisy_qubits)} that have errors of their own: give every qubit its errors, or {alternative}"
        )


def _find_rewritten_gates(target: Target) -> set[str]:
    """Return the gates of `target` that are neither hardware gates nor calibrated."""
    return {
        name
        for name in set(target.operation_names) - _HARDWARE_GATES
        if isinstance(target.operation_from_name(name), Gate)
        and not any(properties and properties.error is not None for properties in target[name].values())
    }
