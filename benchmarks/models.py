"""Noiseless Gram matrices, and losses with their gradients, against the peers in `peer_scripts/`.

Every peer's result is checked against qusfc's. qiskit-machine-learning is timed on a few rows, and extrapolated.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jobs import GradientJob, GramJob
from peer_scripts.protocol import measure_warm_time
from peers import LimitExceededError, Limits, Peer, measure_peer
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import (
    efficient_su2,
    n_local,
    pauli_feature_map,
    real_amplitudes,
    z_feature_map,
    zz_feature_map,
)
from timing import format_ratio, measure_process, print_table

TENSORCIRCUIT = Peer("TensorCircuit-NG", "run_tensorcircuit.py", ("state", "network"))
PENNYLANE = Peer("PennyLane", "run_pennylane.py")
QULACS = Peer("qulacs", "run_qulacs.py")
SLOW_PEER = Peer("qiskit-machine-learning", "run_qiskit_machine_learning.py")
# The slow peer runs only the first jobs, and its gradients on a sample of the rows.
SLOW_PEER_JOB_COUNT = 6
SLOW_PEER_ROW_COUNT = 2
LARGE_INPUT_PROGRAM = """
import numpy, qiskit.circuit.library as library, qusfc.ml
qusfc.ml.QuantumKernel(library.zz_feature_map(10))(numpy.random.default_rng(1).random((5000, 10)))
"""


def build_reuploading_circuit(layers):
    circuit = QuantumCircuit(1)
    x = ParameterVector("x", 2)
    weights = iter(ParameterVector("w", 5 * layers))
    for _ in range(layers):
        circuit.rz(next(weights) + next(weights) * x[0], 0)
        circuit.ry(next(weights) + next(weights) * x[1], 0)
        circuit.rz(next(weights), 0)
    return circuit


def generate_circuits():
    """Yield each job's name, row count, feature map and ansatz. The last three were held out from tuning."""
    for rows, qubits in ((500, 4), (500, 8), (200, 12)):
        yield f"Gram, ZZ, {rows} × {qubits}", rows, zz_feature_map(qubits), None
    for qubits in (4, 8):
        yield f"Gradient, ZZ and real amplitudes, 200 × {qubits}", 200, zz_feature_map(qubits), real_amplitudes(qubits)
    yield "Gradient, re-uploading, 200 × 10 layers", 200, None, build_reuploading_circuit(10)
    yield "Gram, Pauli map, 300 × 6", 300, pauli_feature_map(6, paulis=["Y", "XZ", "ZZZ"], entanglement="linear"), None
    yield "Gram, SU(2), 24 × 15", 24, efficient_su2(15, reps=2, entanglement="circular"), None
    ansatz = n_local(10, ["rx", "ry"], "rzz", "pairwise", reps=2)
    yield "Gradient, Z map and RZZ layers, 100 × 10", 100, z_feature_map(10), ansatz


def generate_jobs() -> Iterator[tuple[str, GramJob | GradientJob]]:
    rng = np.random.default_rng(1)
    for index, (name, row_count, feature_map, ansatz) in enumerate(generate_circuits()):
        feature_count = feature_map.num_parameters if feature_map else 2
        X = rng.random((row_count, feature_count))
        y = rng.choice([-1.0, 1.0], row_count)
        if ansatz is None:
            yield name, GramJob(feature_map, X)
            continue
        # Without a feature map, the ansatz's parameters include the inputs.
        weight_count = ansatz.num_parameters - feature_count if feature_map is None else ansatz.num_parameters
        weights = np.random.default_rng(index).normal(size=weight_count)
        yield name, GradientJob(feature_map, ansatz, X, y, weights)


def measure_job(peer: Peer, job: GramJob | GradientJob) -> float:
    """Return the peer's seconds for `job`, extrapolated from a sample of the rows for a gradient in `SLOW_PEER`."""
    if isinstance(job, GramJob):
        # The variants differ only in how they compute an expectation.
        peer = replace(peer, variants=peer.variants[:1])
    sample = job
    if peer is SLOW_PEER and isinstance(job, GradientJob):
        sample = replace(job, X=job.X[:SLOW_PEER_ROW_COUNT], y=job.y[:SLOW_PEER_ROW_COUNT])
    compute_expected = sample.compile()
    seconds = measure_peer(peer, sample.serialize(), compute_expected(), Limits())
    return seconds * len(job.X) / len(sample.X)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name_filter", nargs="?", default="", help="run only the jobs whose name contains this")
    name_filter = parser.parse_args().name_filter

    peers = [TENSORCIRCUIT, PENNYLANE, QULACS, SLOW_PEER]
    rows = []
    for index, (name, job) in enumerate(generate_jobs()):
        if name_filter not in name:
            continue
        function = job.compile()
        function()
        seconds = measure_warm_time(function)
        row = [name, f"{1000 * seconds:.3g}"]
        for peer in peers:
            if peer is SLOW_PEER and index >= SLOW_PEER_JOB_COUNT:
                row.append("")
                continue
            try:
                row.append(format_ratio(measure_job(peer, job) / seconds))
            except LimitExceededError as error:
                row.append(str(error))
        print(*row, sep=" | ", file=sys.stderr)
        rows.append(row)
    if not rows:
        parser.error(f"no job's name contains name_filter={name_filter!r}")
    print_table(["Job, rows × qubits", "qusfc, ms", *(peer.name for peer in peers)], rows)
    seconds, megabytes = measure_process([sys.executable, "-c", LARGE_INPUT_PROGRAM])
    print(f"A kernel of 5,000 rows on 10 qubits takes {seconds:.1f} s and {megabytes:.0f} MB in a new process.")


if __name__ == "__main__":
    main()
