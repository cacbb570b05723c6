"""The cost and accuracy of the default models on emulated devices, fitting on 80% of the rows and predicting the rest.

It needs the `ibm` extra, but no account.
"""

import argparse
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import train_test_split
from timing import print_table

import qusfc
from qusfc.ml import KernelClassifier, QNNClassifier, ReuploadingClassifier

# The defaults were chosen on Fez, Torino and Brisbane. The other two devices here were held out.
DEVICES = ("fake_fez", "fake_marrakesh", "fake_sherbrooke")
SEEDS = range(5)
DATA_SETS = {"iris": load_iris, "wine": load_wine}
JOBS = [
    (KernelClassifier(), "iris"),
    (KernelClassifier("zz"), "iris"),
    (QNNClassifier(), "iris"),
    (QNNClassifier(), "wine"),
    (QNNClassifier(initial_point="random"), "iris"),
    (QNNClassifier(initial_point="random"), "wine"),
    (ReuploadingClassifier(), "wine"),
]


class Outcome(NamedTuple):
    qpu_seconds: float
    jobs: float
    accuracy: float
    noiseless_accuracy: float
    estimated_seconds: float


def run_model(model: BaseEstimator, data_name: str, device_name: str, seed: int) -> Outcome:
    X, y = DATA_SETS[data_name](return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=seed)
    device = qusfc.Device(device_name)
    accuracy = clone(model).set_params(backend=device, random_state=seed).fit(X_train, y_train).score(X_test, y_test)
    noiseless_accuracy = clone(model).set_params(random_state=seed).fit(X_train, y_train).score(X_test, y_test)
    estimated_seconds = np.nan
    if seed == SEEDS[0]:  # a dry run is five more emulations, with other seeds
        cost = qusfc.dry_run(model, X_train, y_train, X_test, backend=device_name, seed=1000)
        estimated_seconds = cost.qpu_seconds
    return Outcome(device.seconds, device.jobs, accuracy, noiseless_accuracy, estimated_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="+", default=DEVICES)
    for device_name in parser.parse_args().devices:
        rows = []
        for model, data_name in JOBS:
            outcomes = [run_model(model, data_name, device_name, seed) for seed in SEEDS]
            mean = Outcome(*np.mean(outcomes, axis=0))
            rows.append(
                [
                    f"`{model!r}`",
                    data_name,
                    f"{mean.qpu_seconds:.0f}",
                    f"{mean.jobs:.0f}",
                    f"{mean.accuracy:.3f}",
                    f"{mean.noiseless_accuracy:.3f}",
                    f"{outcomes[0].estimated_seconds / outcomes[0].qpu_seconds - 1:+.0%}",
                ]
            )
        print_table([f"On `{device_name}`", "Data", "QPU s", "Jobs", "Accuracy", "Without noise", "Dry run"], rows)


if __name__ == "__main__":
    main()
