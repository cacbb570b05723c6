"""The `qusfc fit` command."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option
lazy from sklearn.base import BaseEstimator

from qusfc.cli.model_options import TrainingOptions
from qusfc.cli.model_parameters import format_assignments, parse_assignments
from qusfc.cli.notes import print_warnings_as_notes
from qusfc.cli.option_groups import add_option_group
lazy from qusfc.ml import serialization
lazy from qusfc.ml.benchmark.catalogue import check_model_name
lazy from qusfc.ml.benchmark.comparison import ModelComparison, get_final_step
lazy from qusfc.ml.usfc.classifier import USFCClassifier

_MAX_PRINTED_RULES = 10


@add_option_group(TrainingOptions)
def run_fit(
    options: TrainingOptions,
    model: Annotated[
        str | None, Option(help="usfc, reuploading, qnn or kernel.  [default: usfc, or kernel with --regression]")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Set a parameter of the model. Repeatable.")
    ] = None,
    save: Annotated[Path | None, Option(help="The JSON file to save the model to.")] = None,
) -> None:
    """Train a model on a table, and score it against classical baselines."""
    if save is not None:
        options.check_output("--save", save, kind="model")
    if model is None:
        model = "kernel" if options.regression else "usfc"
    model_name = check_model_name(model, options.regression)
    parameters = parse_assignments(assignments or ())
    with print_warnings_as_notes() as notes:
        X, y = options.read_table()
        comparison = options.compare_models(X, y, [model_name], parameters=parameters)
        if comparison is None:
            return
        estimator = comparison.models[model_name]
        tuned_parameters = _get_tuned_parameters(estimator)
        if save is not None:
            estimator, saved_row_count = comparison.fit_final_model(model_name, X, y)
            serialization.save(estimator, save)

    rules = estimator.rules()[:_MAX_PRINTED_RULES] if isinstance(estimator, USFCClassifier) else []
    if options.as_json:
        record = options.build_record(comparison, notes) | _serialize_scores(comparison, model_name)
        record["saved"] = None if save is None else {"path": str(save), "rows": saved_row_count}
        record["rules"] = rules
        record["parameters"] = parameters
        record["tuned_parameters"] = tuned_parameters
        record["saved_tuned_parameters"] = None if save is None else _get_tuned_parameters(estimator)
        print(json.dumps(record, indent=2))
        return
    print(comparison)
    if tuned_parameters:
        print(f"\nTuned on the training rows: {format_assignments(tuned_parameters)}")
    if rules:
        print("\nStrongest rules:", *rules, sep="\n  ")
    if save is not None:
        is_refitted = saved_row_count > comparison.scores[model_name].rows
        description = "fitted again on all" if is_refitted else "the model scored above, fitted on"
        print(f"\nSaved {save}: {description} {saved_row_count:,} rows.")
        saved_parameters = _get_tuned_parameters(estimator)
        if saved_parameters and saved_parameters != tuned_parameters:
            print(f"Tuned for the saved model: {format_assignments(saved_parameters)}")


def _get_tuned_parameters(estimator: BaseEstimator) -> dict[str, object]:
    return dict(get_final_step(estimator).tuned_parameters_)


def _serialize_scores(comparison: ModelComparison, model_name: str) -> dict[str, Any]:
    """Return the JSON fields for the model's score, with the other scores under "baselines"."""
    scores = {name: score._asdict() for name, score in comparison.scores.items()}
    model_score = scores.pop(model_name)
    model_score["training_rows"] = model_score.pop("rows")
    return {"model": model_name, **model_score, "baselines": scores}
