"""Times the training of a hybrid network through `QNNLayer`, `TorchConnector` and PennyLane's `TorchLayer`.

Run it with the `torch` extra. `peer_scripts/hybrid_training.py` defines the network and the training loop.
"""

import os

import numpy as np
from peer_scripts.hybrid_training import measure_training
from peers import THREAD_COUNT_VARIABLES, Limits, run_job
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale
from timing import print_table

from qusfc.ml import QNN
from qusfc.torch import QNNLayer

STEP_COUNT = 100
# The slow peers run only the first steps.
SHORT_STEP_COUNT = 3
# Each run's qubit count, and whether `TorchConnector` takes part.
SIZES = ((2, True), (4, True), (8, False))
# The models are in single precision, which is the only one that `TorchConnector` returns.
LOSS_TOLERANCE = 1e-4
LIMITS = Limits(timeout_seconds=900)


def create_layer(job: dict) -> QNNLayer:
    qubit_count = job["qubit_count"]
    feature_map = QuantumCircuit(qubit_count)
    for qubit, angle in enumerate(ParameterVector("x", qubit_count)):
        feature_map.ry(angle, qubit)
    ansatz = real_amplitudes(qubit_count, "linear", reps=job["repetition_count"])
    observables = [("I" * qubit + "Z").ljust(qubit_count, "I")[::-1] for qubit in range(qubit_count)]
    return QNNLayer(QNN(feature_map, ansatz, observables))


def measure_size(qubit_count: int, includes_connector: bool) -> list[list[object]]:
    """Return the table's rows for one size, and fail if a peer's losses differ from qusfc's."""
    X, y = load_wine(return_X_y=True)
    job = {"X": scale(X), "y": y, "qubit_count": qubit_count, "repetition_count": 2, "step_count": STEP_COUNT}
    reference = measure_training(job, create_layer)
    responses = {"QNNLayer": reference}
    runs = [
        ("TorchLayer, default.qubit", "run_pennylane_torch.py", "default.qubit", STEP_COUNT),
        ("TorchLayer, lightning.qubit", "run_pennylane_torch.py", "lightning.qubit", SHORT_STEP_COUNT),
    ]
    if includes_connector:
        runs.append(("TorchConnector", "run_torch_connector.py", "default", SHORT_STEP_COUNT))
    environment = os.environ | dict.fromkeys(THREAD_COUNT_VARIABLES, "1")
    for name, script_name, variant, step_count in runs:
        peer_job = job | {"variant": variant, "step_count": step_count}
        responses[name] = run_job(script_name, peer_job, environment, LIMITS)

    rows = []
    for name, response in responses.items():
        losses = response["losses"]
        difference = np.abs(losses - reference["losses"][: len(losses)]).max()
        assert difference < LOSS_TOLERANCE, f"{name}: the losses differ by {difference:.1e}"
        timing = f"{1000 * response['seconds']:,.2f}", f"{response['seconds'] / reference['seconds']:,.1f}×"
        rows.append([qubit_count, name, len(losses), *timing, f"{losses[-1]:.5f}", f"{difference:.0e}"])
    return rows


if __name__ == "__main__":
    header = ["Qubits", "Layer", "Steps", "CPU ms a step", "Ratio", "Last loss", "Largest loss difference"]
    print_table(header, [row for size in SIZES for row in measure_size(*size)])
