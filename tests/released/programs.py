"""Programs on the public API whose outputs version 0.1.0 recorded in `format_1`. Do not edit an existing one."""

from pathlib import Path

import numpy as np
import pandas as pd
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparsePauliOp
from sklearn.pipeline import make_pipeline

import qusfc
from qusfc import Machine, Noise, ml

FIXTURE_DIRECTORY = Path(__file__).with_name("format_1")
NOISE = Noise(dephasing=0.1, depolarising=0.01, t1=100, t2=80, gate_time=0.5, readout_0=0.002, readout_1=0.004)
ROWS = np.array([[0.25, 1.5], [1.0, 0.5], [2.0, 2.75]])
WEIGHTS = np.array([0.125, 0.5, -0.75, 1.0])
TRAINING_ROWS = pd.DataFrame({"a": np.arange(24) % 7, "b": np.arange(24) * 5 % 11})
TEST_ROWS = pd.DataFrame({"a": [0, 5, 1], "b": [0, 5, 8]})
LABELS = np.where(TRAINING_ROWS["a"] > 3, "high", np.where(TRAINING_ROWS["b"] > 4, "middle", "low"))
SMALL_RUN = dict(seed=1, shots=20, agents=4, max_generations=1, tolerance=0.05)

# Options of `learn`. Together they set every field of a task.
TASKS = {
    "default": dict(target="00"),
    "classical": dict(target="01", machine="classical", form="measured", shots=None),
    "settings": dict(
        target="11", phase="pi/4", agents=6, weight=0.6, crossover=0.7, bounds="keep", coordinates="angles"
    ),
    "random search": dict(target="00", search="random", tolerance=0.1, max_generations=30),
    "noise": dict(target="00", noise=NOISE, dephasing=0.25, tolerance=0.05),
    "adaptive shots": dict(target=[0.2, 0.7], phase=(0.0, 1.0), shots="adaptive"),
    "layered": dict(target="x1 ^ (x2 & x3)"),
    "blocks": dict(target="0110", strategy="blocks", shots=None),
    "aer": dict(target="00", backend="aer", form="dynamic"),
    "fake device": dict(target="00", backend="fake_manila", tolerance=0.05),
}


def learn_task(name):
    return qusfc.learn(**dict(backend="native", trials=3, seed=7) | TASKS[name])


def summarise_result(result):
    return np.c_[result.generations, result.shots, result.preferences, result.fidelity]


def run_sweep(store):
    axes = {"dephasing": [0, 0.5], "noise.depolarising": [0, 0.001]}
    return qusfc.sweep("00", phase=0, vary=axes, trials=50, seed=3, store=store)


def run_stored_learning(store):
    return qusfc.learn("01", backend="native", trials=2, seed=4, max_generations=20, history=True, store=store)


def build_network(**options):
    observables = [SparsePauliOp(["ZI", "XX"], [0.5, 2]), "IZ"]
    return ml.QNN(zz_feature_map(2, reps=1), real_amplitudes(2, reps=1), observables, shots=50, seed=5, **options)


def build_one_qubit_map():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("a"), 0)
    circuit.rx(2 * Parameter("b"), 0)
    return circuit


def build_kernel(feature_map, **options):
    return ml.QuantumKernel(feature_map, shots=50, seed=6, **options)


def load_model(name, **settings):
    return ml.load(FIXTURE_DIRECTORY / f"{name}.json", **settings)


def load_machine():
    return qusfc.LearnedMachine.load(FIXTURE_DIRECTORY / "learned_machine.json")


def compute_outputs(model, rows=TEST_ROWS):
    """The first of `predict_proba`, `predict`, `transform` and the kernel that `model` has."""
    for method in ("predict_proba", "predict", "transform"):
        if hasattr(model, method):
            return np.asarray(getattr(model, method)(rows), dtype=float)
    return model(rows.to_numpy())


def fit_models():
    """One fitted model of each kind that `save` takes, by the name of its file."""
    classifiers = {
        "usfc_classifier": ml.USFCClassifier(random_state=0),
        "kernel_classifier": ml.KernelClassifier(qubits=2, random_state=0),
        "kernel_classifier_own_map": ml.KernelClassifier(zz_feature_map(2), random_state=0),
        "qnn_classifier": ml.QNNClassifier(qubits=2, layers=1, steps=5, random_state=0),
        "qnn_classifier_own_ansatz": ml.QNNClassifier("zz", real_amplitudes(2, reps=1), steps=5, random_state=0),
        "reuploading_classifier": ml.ReuploadingClassifier(layers=2, steps=5, random_state=0),
        "pipeline": make_pipeline(ml.ColumnEncoder(), ml.KernelClassifier("angle", random_state=0)),
        "encoding": ml.Encoding("amplitude"),
        "column_encoder": ml.ColumnEncoder(),
    }
    regressors = {
        "kernel_regressor": ml.KernelRegressor(qubits=2, random_state=0),
        "qnn_regressor": ml.QNNRegressor(qubits=2, layers=1, steps=5, random_state=0),
    }
    models = {name: model.fit(TRAINING_ROWS, LABELS) for name, model in classifiers.items()}
    models |= {name: model.fit(TRAINING_ROWS, TRAINING_ROWS["a"] / 2) for name, model in regressors.items()}
    return models | {"quantum_kernel": ml.QuantumKernel(zz_feature_map(2))}


def predict_on(backend, name):
    return compute_outputs(load_model(name, backend=backend, shots=40))


# Seeded programs with shots. Each takes a backend, and returns an array.
SAMPLING_PROGRAMS = {
    "probabilities": lambda backend: qusfc.probabilities(
        Machine(2, phase=0.5, dephasing=0.25), [[0.9, 0.2, 0.7, 0.4]], backend=backend, shots=50, seed=2
    ),
    "dynamic form": lambda backend: qusfc.probabilities(
        Machine(phase=(0.0, 1.0)), [[0.9, 0.2]], backend=backend, form="dynamic", shots=50, seed=2
    ),
    "learned machine": lambda backend: load_machine().probabilities([1, 2], backend=backend, shots=50, seed=2),
    "expectation": lambda backend: build_network(backend=backend).expectation(ROWS, WEIGHTS),
    "jacobian": lambda backend: build_network(backend=backend).jacobian(ROWS[:1], WEIGHTS),
    "kernel": lambda backend: build_kernel(zz_feature_map(2, reps=1), backend=backend)(ROWS),
    "one-qubit kernel": lambda backend: build_kernel(build_one_qubit_map(), backend=backend)(ROWS, ROWS[:1]),
    "overlaps": lambda backend: build_kernel(build_one_qubit_map(), backend=backend).overlaps(ROWS).imag,
    "usfc prediction": lambda backend: predict_on(backend, "usfc_classifier"),
    "kernel prediction": lambda backend: predict_on(backend, "kernel_regressor"),
    "network prediction": lambda backend: predict_on(backend, "qnn_classifier"),
}


def fit_network_on(backend):
    model = ml.QNNRegressor("angle", layers=1, uploads=1, steps=1, shots=20, backend=backend, random_state=0)
    return model.fit(ROWS, [0.0, 1.0, 2.0]).weights_


def fit_kernel_on(backend):
    model = ml.KernelRegressor("angle", shots=20, backend=backend, random_state=0)
    return model.fit(ROWS, [0.0, 1.0, 2.0]).dual_coef_


# The runs that the store's journal holds as finished.
DEVICE_PROGRAMS = SAMPLING_PROGRAMS | {
    "learning": lambda backend: summarise_result(qusfc.learn("01", backend=backend, **SMALL_RUN)),
    "network fit": fit_network_on,
    "kernel fit": fit_kernel_on,
}

# Runs that fit a model whose defaults a later version may change.
REFITTING_PROGRAMS = {
    "usfc": lambda backend: compute_outputs(
        ml.USFCClassifier(backend=backend, shots=30, random_state=0).fit(TRAINING_ROWS, LABELS)
    ),
    "own feature map": lambda backend: (
        ml.KernelRegressor(zz_feature_map(2, reps=1), shots=20, backend=backend, random_state=0)
        .fit(ROWS, [0.0, 1.0, 2.0])
        .dual_coef_
    ),
}


def run_interrupted_learning(backend):
    """The run that the journal holds with one finished job and one open job."""
    return summarise_result(qusfc.learn("10", backend=backend, **SMALL_RUN))


def sum_counts(counts):
    """A checksum of one job's raw counts, or None if it has none."""
    if counts is None:
        return None
    return [int(pub["ones"].sum() if "ones" in pub else pub["counts"][:, 0].sum()) for pub in counts]
