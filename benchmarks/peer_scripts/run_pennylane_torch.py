# /// script
# requires-python = "==3.14.*"
# dependencies = ["pennylane>=0.45.1", "torch>=2.16"]
# ///
"""PennyLane's `TorchLayer`, for `hybrid_training`. A variant is a device, with its fastest differentiation method.

`lightning.qubit` has no wheel for Python 3.15.
"""

import sys
from pathlib import Path

import pennylane
from hybrid_training import measure_training
from protocol import read_message, write_message

DIFFERENTIATION_METHODS = {"default.qubit": "backprop", "lightning.qubit": "adjoint"}


def create_layer(job: dict) -> pennylane.qnn.TorchLayer:
    wires = range(job["qubit_count"])
    device = pennylane.device(job["variant"], wires=len(wires))

    # The layer passes the whole batch, which PennyLane broadcasts.
    @pennylane.qnode(device, interface="torch", diff_method=DIFFERENTIATION_METHODS[job["variant"]])
    def compute_expectations(inputs, weights):
        pennylane.AngleEmbedding(inputs, wires, rotation="Y")
        for index, angles in enumerate(weights):
            if index:
                for wire in wires[:-1]:
                    pennylane.CNOT([wire, wire + 1])
            for wire in wires:
                pennylane.RY(angles[wire], wire)
        return [pennylane.expval(pennylane.Z(wire)) for wire in wires]

    return pennylane.qnn.TorchLayer(compute_expectations, {"weights": (job["repetition_count"] + 1, len(wires))})


if __name__ == "__main__":
    write_message(Path(sys.argv[2]), measure_training(read_message(Path(sys.argv[1])), create_layer))
