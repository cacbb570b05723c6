"""The default classifiers' test accuracy on the 114 sets of qml-benchmarks (arXiv:2403.07059), beside the published.

DIRECTORY holds two files:

- qml-benchmarks.npz, with the arrays NAME_train and NAME_test, whose last column is the label.
- qml-benchmarks-published.csv, with the columns dataset, model, test_accuracy, fit_seconds and test_is_train.

The development half is the sets with an even index in the published table. The defaults were chosen on those alone.
The published models had a grid search, which their seconds exclude, and ran on other hardware. Ours are CPU seconds.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from timing import print_table

from qusfc.ml.model_registry import COMMAND_LINE_MODELS

MODEL_NAMES = ("kernel", "qnn", "reuploading")
HALVES = ("development", "held-out")


def score_model(model: BaseEstimator, archive_path: Path, dataset_names: list[str]) -> pd.DataFrame:
    """Fit `model` to each set's training rows, and return its test accuracy and CPU seconds in the published format."""
    records = []
    with np.load(archive_path) as archive:
        warm_up_rows = archive[f"{dataset_names[0]}_train"]
        clone(model).fit(warm_up_rows[:, :-1], warm_up_rows[:, -1])
        for name in dataset_names:
            training_rows = archive[f"{name}_train"]
            test_rows = archive[f"{name}_test"]
            start = time.process_time()
            fitted = clone(model).fit(training_rows[:, :-1], training_rows[:, -1])
            seconds = time.process_time() - start
            accuracy = fitted.score(test_rows[:, :-1], test_rows[:, -1])
            records.append({"dataset": name, "test_accuracy": accuracy, "fit_seconds": seconds})
    return pd.DataFrame(records)


def summarise_scores(label: str, scores: pd.DataFrame, development_names: list[str]) -> list[object]:
    """Return one row of the table. A half without any set shows a dash."""
    is_development = scores["dataset"].isin(development_names)
    accuracies = scores["test_accuracy"]
    subsets = (accuracies[is_development], accuracies[~is_development], accuracies)
    means = [f"{subset.mean():.3f}" if len(subset) else "-" for subset in subsets]
    return [label, len(scores), *means, f"{scores['fit_seconds'].mean():,.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("--model", nargs="+", action="extend", choices=COMMAND_LINE_MODELS, help="default: three")
    parser.add_argument("--half", choices=HALVES, help="use only this half of the sets")
    arguments = parser.parse_args()

    published = pd.read_csv(arguments.directory / "qml-benchmarks-published.csv")
    dataset_names = published["dataset"].unique().tolist()
    development_names = dataset_names[::2]
    if arguments.half:
        dataset_names = dataset_names[HALVES.index(arguments.half) :: 2]

    rows = []
    for name in arguments.model or MODEL_NAMES:
        model_format = COMMAND_LINE_MODELS[name]
        model = model_format.import_class()(random_state=0)
        scores = score_model(model, arguments.directory / "qml-benchmarks.npz", dataset_names)
        rows.append(summarise_scores(f"qusfc {model_format.class_name}", scores, development_names))
    # The rows marked test_is_train appear to hold a training accuracy.
    published = published[published["dataset"].isin(dataset_names) & ~published["test_is_train"]]
    for name, scores in published.groupby("model"):
        rows.append(summarise_scores(f"Published {name}", scores, development_names))
    print_table(["Model", "Sets", "Development half", "Held-out half", "All", "Seconds a fit"], rows)


if __name__ == "__main__":
    main()
