"""The one-qubit classifier's accuracy beside classical models: python benchmarks/classifier.py [DIRECTORY]

DIRECTORY holds the seven public data sets that the classifier's documentation lists.
Without it, scikit-learn's data sets, synthetic measurements and synthetic Boolean functions are run.
"""

import sys
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from timing import print_table

from qusfc.ml import ColumnEncoder, USFCClassifier


def split_into_folds(X, y):
    X = pd.DataFrame(X)
    y = np.asarray(y)
    splits = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    return [(X.iloc[train], y[train], X.iloc[test], y[test]) for train, test in splits]


def load_public_problems(directory):
    """Yield the name and the splits of each data set in `directory`."""

    def read_dataset(name):
        frame = pd.read_csv(directory / f"{name}.csv")
        return frame.drop(columns="label"), frame["label"].to_numpy()

    for number in "123":
        yield f"MONK {number}", [(*read_dataset(f"monks-{number}-train"), *read_dataset(f"monks-{number}-test"))]
    for name in ("vote", "tic-tac-toe", "parity5plus5"):
        yield name, split_into_folds(*read_dataset(name))
    spambase = pd.read_csv(directory / "spambase.tsv.gz", sep="\t")
    yield "spambase", split_into_folds(spambase.iloc[:, :54] > 0, spambase["target"])


def evaluate_multiplexer(X, address_bits):
    addresses = X[:, :address_bits] @ (1 << np.arange(address_bits))
    return X[np.arange(len(X)), address_bits + addresses]


def evaluate_random_dnf(X, rng):
    terms = [(rng.choice(X.shape[1], 4, replace=False), rng.random(4) < 0.5) for _ in range(8)]
    return np.any([(X[:, bits] == signs).all(axis=1) for bits, signs in terms], axis=0)


def generate_shells(seed):
    X = np.random.default_rng(seed).normal(size=(2500, 4))
    return X, np.digitize(np.linalg.norm(X, axis=1), [1.5, 2.1])


def generate_friedman(seed):
    X, y = datasets.make_friedman1(2500, noise=1, random_state=seed)
    return X, y > 14.4


def generate_waveforms(seed):
    """Return noisy random mixtures of two out of three triangular waves, labelled by the pair."""
    rng = np.random.default_rng(seed)
    waves = np.maximum(6 - np.abs(np.arange(21) - np.array([[6], [10], [14]])), 0)
    y = rng.integers(3, size=2500)
    fractions = rng.random((2500, 1))
    return fractions * waves[y] + (1 - fractions) * waves[(y + 1) % 3] + rng.normal(size=(2500, 21)), y


def generate_prototype_bits(seed, bit_count):
    """Return copies of 12 random bit patterns with a quarter of their bits flipped, in 3 classes of 4 patterns."""
    rng = np.random.default_rng(seed)
    prototypes = rng.random((12, bit_count)) < 0.5
    prototype_indices = rng.integers(12, size=2500)
    return prototypes[prototype_indices] ^ (rng.random((2500, bit_count)) < 0.25), prototype_indices % 3


def generate_measurement_problems():
    """Yield the name and the splits of each synthetic problem: two draws of 500 training and 2,000 test rows."""
    generators = {
        "three shells, 4 columns": generate_shells,
        "Friedman 1 above its median": generate_friedman,
        "waveforms, 21 columns": generate_waveforms,
        "10 of 50 informative": lambda seed: datasets.make_classification(
            2500, 50, n_informative=10, random_state=seed
        ),
        "noisy prototypes, 40 bits": lambda seed: generate_prototype_bits(seed, 40),
        "noisy prototypes, 100 bits": lambda seed: generate_prototype_bits(seed, 100),
    }
    for name, generate in generators.items():
        yield name, [(X[:500], y[:500], X[500:], y[500:]) for X, y in map(generate, range(2))]


def generate_default_problems():
    """Yield the name and the splits of each scikit-learn data set and synthetic problem."""
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name, split_into_folds(*getattr(datasets, f"load_{name}")(return_X_y=True))
    yield "moons", split_into_folds(*datasets.make_moons(500, noise=0.25, random_state=0))
    pixels, digits = datasets.load_digits(return_X_y=True)
    yield "digits as bits", split_into_folds(pixels > 7, digits)
    yield from generate_measurement_problems()
    functions = {
        "8-term DNF, 40 bits": (40, evaluate_random_dnf),
        "multiplexer, 11 bits": (11, lambda X, _: evaluate_multiplexer(X, 3)),
        "multiplexer, 20 bits": (20, lambda X, _: evaluate_multiplexer(X, 4)),
        "majority of 15, 30 bits": (30, lambda X, _: X[:, :15].sum(axis=1) > 7),
        "parity of 10, 50 bits": (50, lambda X, _: X[:, :10].sum(axis=1) % 2 == 1),
        "parity of 10, 200 bits": (200, lambda X, _: X[:, :10].sum(axis=1) % 2 == 1),
        "parity of 5 xor an AND, 20 bits": (20, lambda X, _: (X[:, :5].sum(axis=1) % 2 == 1) ^ (X[:, 5] & X[:, 6])),
    }
    for (name, (bit_count, function)), label_noise in product(functions.items(), (0, 0.1)):
        splits = []
        for seed in range(3):
            rng = np.random.default_rng(seed)
            X = rng.random((3000, bit_count)) < 0.5
            y = function(X, rng)
            is_flipped = rng.random(1000) < label_noise
            splits.append((X[:1000], y[:1000] ^ is_flipped, X[1000:], y[1000:]))
        yield f"{name}, {label_noise:.0%} noise", splits


def compute_calibration_error(probabilities, one_hot_labels):
    """Return the expected calibration error in 10 equal bins: of class 1 if binary, else of the predicted class."""
    rows = np.arange(len(probabilities))
    columns = 1 if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    confidences = probabilities[rows, columns]
    bins = np.minimum((10 * confidences).astype(int), 9)
    return np.abs(np.bincount(bins, confidences - one_hot_labels[rows, columns])).sum() / rows.size


def measure_split(split, standardise):
    """Return one split's metrics, and the predicted probabilities and one-hot labels of its test rows."""
    X_train, y_train, X_test, y_test = split
    start = time.process_time()
    model = USFCClassifier(random_state=0).fit(X_train, y_train)
    seconds = time.process_time() - start
    gate_count = sum(map(len, model.gates_))
    probabilities = model.predict_proba(X_test)
    one_hot_labels = y_test[:, None] == model.classes_
    scores = [model.score(X_test, y_test), model.set_params(shots=1024).score(X_test, y_test)]
    for baseline in (
        LogisticRegression(alpha=0.1, max_iter=1000),
        SVC(C=10),
        RandomForestClassifier(random_state=0),
        HistGradientBoostingClassifier(random_state=0),
    ):
        pipeline = make_pipeline(ColumnEncoder(), StandardScaler() if standardise else None, baseline)
        scores.append(pipeline.fit(X_train, y_train).score(X_test, y_test))
    return [*scores, gate_count, seconds], probabilities, one_hot_labels


def measure_problem(splits, standardise):
    """Return the calibration error of the pooled test rows, then the mean of each other metric."""
    metrics, probabilities, one_hot_labels = zip(*(measure_split(split, standardise) for split in splits), strict=True)
    return [compute_calibration_error(np.vstack(probabilities), np.vstack(one_hot_labels)), *np.mean(metrics, axis=0)]


def main():
    warnings.filterwarnings("ignore", "column ")
    USFCClassifier().fit(np.eye(4)[[0, 1, 2, 3] * 2], [0, 1] * 4)  # compiles the kernels
    has_directory = len(sys.argv) > 1
    problems = load_public_problems(Path(sys.argv[1])) if has_directory else generate_default_problems()
    metrics = {name: measure_problem(splits, standardise=not has_directory) for name, splits in problems}
    metrics["Mean"] = np.mean(list(metrics.values()), axis=0)
    rows = [
        [name, *(f"{score:.3f}" for score in scores), f"{gate_count:.0f}", f"{seconds:.1f}"]
        for name, (*scores, gate_count, seconds) in metrics.items()
    ]
    print_table(
        ["Problem", "ECE", "USFC", "1,024 shots", "Logistic", "SVC", "Forest", "Boosting", "Gates", "Fit (CPU s)"], rows
    )


if __name__ == "__main__":
    main()
