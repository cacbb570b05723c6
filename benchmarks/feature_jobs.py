"""The jobs that `features.py` measures. Each imports what it needs, so that its first call includes those imports.

As a script, it times the job NAME SIZE CALL_COUNT, or without arguments writes the input files.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple


class Feature(NamedTuple):
    """A benchmarked feature. `call` takes a size, and `arguments` is a command line with ``{}`` for the size."""

    unit: str
    sizes: tuple[int | str, ...]
    call: Callable[[int], object] | None
    arguments: str | None


def build_expression(bits):
    return " ^ ".join(f"(x{bit} & ~x{bit % bits + 1} | x{(2 * bit) % bits + 1})" for bit in range(1, bits + 1))


def run_trials(trials, target="10", **options):
    import qusfc

    return qusfc.learn(target, trials=trials, seed=3, **options)


def learn_expression(bits, **options):
    return run_trials(1, build_expression(bits), **options)


def run_sweep(trials):
    import qusfc

    return qusfc.sweep("01", vary={"weight": [0.5, 0.7, 0.9, 1.1], "dephasing": [0, 0.3, 0.6]}, trials=trials, seed=3)


def evaluate_machine(bits):
    import qusfc

    return qusfc.LearnedMachine.load(f"machine{bits}.json").probabilities()


def fit_models(rows, model_name):
    from qusfc.ml import compare
    from qusfc.ml.benchmark.datasets import read_training_data

    return compare(*read_training_data(f"rows{rows}.csv", "label"), models=[model_name] if model_name else None, seed=3)


def predict_rows(rows):
    from qusfc.ml import load
    from qusfc.tables.reader import read_table

    return load("model.json").predict(read_table(f"rows{rows}.csv").drop(columns="label"))


def run_bench_trials(trials):
    import qusfc

    return run_trials(trials, backend=qusfc.Bench(loss=0.5, angle_error=0.003))


def compute_gram_matrix(rows, **options):
    import numpy as np
    from qiskit.circuit.library import zz_feature_map

    from qusfc.ml import QuantumKernel

    return QuantumKernel(zz_feature_map(5), **options)(np.random.default_rng(3).random((rows, 5)))


def compute_gradient_variance(qubits):
    from qusfc.ml import gradient_variance

    return gradient_variance(qubits=range(2, qubits + 1, 2), seed=3)


def build_noise_model():
    from qiskit_aer.noise import NoiseModel, depolarizing_error, thermal_relaxation_error

    model = NoiseModel()
    model.add_all_qubit_quantum_error(thermal_relaxation_error(100, 80, 0.1), ["h", "p", "rx", "ry", "rz"])
    model.add_all_qubit_quantum_error(depolarizing_error(0.01, 2), ["cx", "cz"])
    return model


def generate_data(rows):
    """Return four numeric columns, and a label that is not linear in them."""
    import numpy as np

    X = np.random.default_rng(rows).uniform(-1, 1, (rows, 4))
    return X, (X[:, 0] * X[:, 1] + 0.3 * X[:, 2] > 0).astype(int)


def fit_classifier(rows, class_name, **parameters):
    import qusfc.ml

    X, y = generate_data(rows)
    return getattr(qusfc.ml, class_name)(random_state=3, **parameters).fit(X, y).score(X, y)


def fit_noisy_classifier(rows, class_name):
    return fit_classifier(rows, class_name, noise=build_noise_model())


def fit_projected_kernel(rows):
    from qiskit.circuit.library import zz_feature_map

    from qusfc.ml import ProjectedKernel

    return fit_classifier(rows, "KernelClassifier", kernel=ProjectedKernel(zz_feature_map(4)))


def fit_trainable_kernel(rows):
    from qiskit import QuantumCircuit
    from qiskit.circuit import ParameterVector

    from qusfc.ml import TrainableKernel

    inputs = ParameterVector("x", 4)
    scales = ParameterVector("scale", 4)
    feature_map = QuantumCircuit(4)
    for qubit in range(4):
        feature_map.ry(scales[qubit] * inputs[qubit], qubit)
    return TrainableKernel(feature_map, inputs, seed=3).fit(*generate_data(rows))


def fit_many_classes(class_count):
    from sklearn.datasets import make_blobs

    from qusfc.ml import USFCClassifier

    X, y = make_blobs(1000, n_features=6, centers=class_count, random_state=3)
    return USFCClassifier(random_state=3).fit(X, y).score(X, y)


def train_torch_layer(rows):
    import torch
    from qiskit.circuit.library import real_amplitudes, z_feature_map

    from qusfc.ml import QNN
    from qusfc.torch import QNNLayer

    torch.manual_seed(3)
    X, y = map(torch.as_tensor, generate_data(rows))
    layer = QNNLayer(QNN(z_feature_map(4, reps=1), real_amplitudes(4, reps=2)))
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), layer, torch.nn.Linear(1, 2)).double()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(50):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(X), y)
        loss.backward()
        optimizer.step()
    return loss.item()


def run_primitives(rows, is_noisy):
    import numpy as np
    from qiskit.circuit.library import efficient_su2

    from qusfc.primitives import Estimator, Sampler

    noise = build_noise_model() if is_noisy else None
    circuit = efficient_su2(6, reps=2)
    values = np.random.default_rng(3).random((rows, circuit.num_parameters))
    expectations = Estimator(noise).run([(circuit, "ZZXXYY", values)]).result()
    circuit.measure_all()
    return expectations, Sampler(noise, seed=3).run([(circuit, values)]).result()


def run_noise_study(rows):
    import qusfc

    return qusfc.study_noise("kernel", *generate_data(rows), seed=3)


def learn_majority(bits):
    import qusfc

    return qusfc.learn_branching_program("majority", bits=bits, seed=3)


def create_trials_feature(backend, sizes):
    arguments = f"learn --target 10 --seed 3 --backend {backend} --trials {{}}"
    return Feature("trials", sizes, partial(run_trials, backend=backend), arguments)


def create_bits_feature(backend, sizes):
    arguments = f"learn --seed 3 --backend {backend} --target f{{}}.txt"
    return Feature("bits", sizes, partial(learn_expression, backend=backend), arguments)


def create_device_feature(model_name, class_name):
    call = partial(fit_classifier, class_name=class_name, backend="fake_fez")
    arguments = f"fit numeric{{}}.csv --label label --model {model_name} --backend fake_fez --seed 3"
    return Feature("rows", (30, 300), call, arguments)


def create_model_feature(model_name, sizes=(500, 5000)):
    command = f"fit rows{{}}.csv --model {model_name}" if model_name else "compare rows{}.csv"
    return Feature("rows", sizes, partial(fit_models, model_name=model_name), f"{command} --label label --seed 3")


FEATURES = {
    "learn, native": create_trials_feature("native", (1000, 300_000)),
    "learn, aer": create_trials_feature("aer", (100, 1000)),
    "learn, fake_kyiv": create_trials_feature("fake_kyiv", (20, 200)),
    "learn, bench": Feature("trials", (1000, 10_000), run_bench_trials, None),
    "N bits, native": create_bits_feature("native", (9, 17)),
    "N bits, aer": create_bits_feature("aer", (5, 9)),
    "evaluate": Feature("bits", (9, 17), evaluate_machine, "evaluate machine{}.json"),
    "sweep of 12": Feature(
        "trials",
        (1000, 30_000),
        run_sweep,
        "sweep --target 01 --vary weight=0.5:1.1:4 --vary dephasing=0,0.3,0.6 --seed 3 --trials {}",
    ),
    "fit usfc": create_model_feature("usfc"),
    "fit reuploading": create_model_feature("reuploading"),
    "fit qnn": create_model_feature("qnn"),
    "fit kernel": create_model_feature("kernel"),
    "fit, 100,000 rows": Feature("rows", (10_000, 100_000), None, "fit rows{}.csv --label label --seed 3"),
    "usfc, many classes": Feature("classes", (4, 40), fit_many_classes, None),
    "qnn, noise model": Feature("rows", (100, 1000), partial(fit_noisy_classifier, class_name="QNNClassifier"), None),
    "qnn, fake_fez": create_device_feature("qnn", "QNNClassifier"),
    "compare": create_model_feature(None, sizes=(200, 2000)),
    "predict": Feature("rows", (500, 200_000), predict_rows, "predict model.json rows{}.csv"),
    "kernel, native": Feature("rows", (300, 3000), compute_gram_matrix, None),
    "kernel, aer": Feature("rows", (30, 100), partial(compute_gram_matrix, backend="aer"), None),
    "kernel, noise model": Feature(
        "rows", (100, 1000), partial(fit_noisy_classifier, class_name="KernelClassifier"), None
    ),
    "kernel, fake_fez": create_device_feature("kernel", "KernelClassifier"),
    "kernel, projected": Feature("rows", (100, 1000), fit_projected_kernel, None),
    "kernel, trainable": Feature("rows", (100, 1000), fit_trainable_kernel, None),
    "torch layer, 50 steps": Feature("rows", (300, 3000), train_torch_layer, None),
    "primitives, noiseless": Feature("rows", (1000, 10_000), partial(run_primitives, is_noisy=False), None),
    "primitives, noise model": Feature("rows", (100, 1000), partial(run_primitives, is_noisy=True), None),
    "study_noise": Feature("rows", (100, 1000), run_noise_study, None),
    "advantage": Feature(
        "bits", (5, 9), learn_majority, "advantage --target majority --bits {} --backend native --seed 3"
    ),
    "trainability": Feature("qubits", (6, 12), compute_gradient_variance, None),
    "paper": Feature("", ("--quick", ""), None, "paper --seed 3 {}"),
    "export": Feature("", ("",), None, "export"),
    "--help": Feature("", ("",), None, "--help"),
}


def write_inputs():
    """Write the input files. The tables have mixed column types, missing values and a noisy label."""
    import numpy as np
    import pandas as pd

    import qusfc
    from qusfc.ml import USFCClassifier, save

    for rows in (200_000, 100_000, 10_000, 5000, 2000, 200, 500):
        rng = np.random.default_rng(rows)
        frame = pd.DataFrame(rng.normal(size=(rows, 8)).round(3), columns=list("abcdefgh"))
        frame["colour"] = rng.choice(["red", "green", "blue"], rows)
        frame["size"] = rng.choice(list("SML"), rows)
        score = frame.a * (frame.colour == "red") + frame.b**2 - frame.c + rng.normal(0, 0.3, rows)
        frame["h"] = frame.h.mask(rng.random(rows) < 0.05)
        frame.assign(label=np.where(score > 0.8, "high", "low")).to_csv(f"rows{rows}.csv", index=False)
    # The model is fitted on the last table.
    save(USFCClassifier(random_state=0).fit(frame, score > 0.8), "model.json")
    for rows in (30, 300):
        X, y = generate_data(rows)
        pd.DataFrame(X, columns=list("abcd")).assign(label=y).to_csv(f"numeric{rows}.csv", index=False)
    for bits in (5, 9, 17):
        expression = build_expression(bits)
        Path(f"f{bits}.txt").write_text(expression)
        qusfc.learn(expression, backend="native", seed=3).learned().save(f"machine{bits}.json")


def time_library_calls(name, size, call_count):
    """Write the seconds of each of `call_count` calls to seconds.json."""
    seconds = []
    for _ in range(int(call_count)):
        start = time.perf_counter()
        FEATURES[name].call(int(size))
        seconds.append(time.perf_counter() - start)
    Path("seconds.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    if sys.argv[1:]:
        time_library_calls(*sys.argv[1:])
    else:
        write_inputs()
