"""The `qusfc predict` command."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qusfc.cli.dry_run import print_cost
from qusfc.cli.model_options import resolve_execution_arguments
from qusfc.cli.notes import print_warnings_as_notes
from qusfc.cli.options import (
    BackendOption,
    BudgetOption,
    DryRunOption,
    InstanceOption,
    ModelShotsOption,
    NoHeaderOption,
    NoiseOption,
    SeedOption,
)
from qusfc.errors import InputError
lazy from qusfc.ml.benchmark.datasets import read_inputs
lazy from qusfc.ml.benchmark.prediction import predict_with_saved_model
lazy from qusfc.ml.serialization import load
lazy from qusfc.tables.writers import Quoting, write_csv


def run_predict(
    model: Annotated[Path, Argument(help="A file from `qusfc fit --save`.")],
    file: Annotated[Path, Argument(help="A table with the model's columns.")],
    with_probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column of probabilities for each class.")
    ] = False,
    no_header: NoHeaderOption = False,
    backend: BackendOption = "native",
    shots: ModelShotsOption = None,
    noise: NoiseOption = None,
    seed: SeedOption = None,
    budget: BudgetOption = None,
    instance: InstanceOption = None,
    dry_run: DryRunOption = False,
) -> None:
    """Print a saved model's prediction for each row, as CSV."""
    arguments = resolve_execution_arguments(
        backend=backend, shots=shots, noise=noise, budget=budget, instance=instance, dry_run=dry_run
    )
    with print_warnings_as_notes():
        estimator = load(model)
        method_name = "predict_proba" if with_probabilities else "predict"
        if not hasattr(estimator, method_name):
            raise InputError(f"the {type(estimator).__name__} in {model} has no {method_name} method")
        inputs = read_inputs(file, estimator, header=not no_header)
        empty_line_indices = inputs.attrs.pop("empty_line_indices")
        arguments |= dict(path=model, inputs=inputs, probabilities=with_probabilities, seed=seed)
        if dry_run:
            print_cost(predict_with_saved_model, arguments)
            return
        labels, probabilities = predict_with_saved_model(**arguments)

    classes = getattr(estimator, "classes_", ())
    header = ["prediction"]
    rows = ([label] for label in labels)
    if labels.ndim == 2:  # a regressor with several outputs
        header = [f"prediction {number}" for number in range(1, labels.shape[1] + 1)]
        rows = (row.tolist() for row in labels)
    if probabilities is not None:
        header += [f"p({label})" for label in classes]
        rows = ([label, *row.round(6).tolist()] for label, row in zip(labels, probabilities, strict=True))
    write_csv(sys.stdout, header, _insert_empty_rows(rows, empty_line_indices), quoting=_choose_quoting(classes))


def _choose_quoting(classes: Iterable[object]) -> Quoting:
    """Quote every cell if a label contains a semicolon or tab, at which some spreadsheets split unquoted cells."""
    has_delimiter = any(";" in str(label) or "\t" in str(label) for label in classes)
    return "all" if has_delimiter else "minimal"


def _insert_empty_rows(rows: Iterable[Sequence[object]], indices: Iterable[int]) -> Iterator[Sequence[object]]:
    """Yield `rows`, with an empty row before each of `indices`.

    The output then aligns with the input, whether or not a reader skips empty lines.
    """
    empty_row_counts = Counter(indices)
    for index, row in enumerate(rows):
        yield from [()] * empty_row_counts[index]
        yield row
