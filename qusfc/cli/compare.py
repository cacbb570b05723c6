"""The `qusfc compare` command."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from qusfc.cli.model_options import TrainingOptions
from qusfc.cli.notes import print_warnings_as_notes
from qusfc.cli.option_groups import add_option_group
from qusfc.errors import InputError
from qusfc.validation import check_choice
lazy from qusfc.ml.benchmark.decision_regions import validate_2d_points
lazy from qusfc.plots.boundaries import figure_boundaries
lazy from qusfc.plots.saving import save_figure


@add_option_group(TrainingOptions)
def run_compare(
    options: TrainingOptions,
    model: Annotated[
        list[str] | None, Option(help="usfc, reuploading, qnn or kernel. Repeatable.  [default: all]")
    ] = None,
    cv: Annotated[int | None, Option(metavar="K", help="Cross-validate with K folds.  [default: one split]")] = None,
    plot: Annotated[
        Path | None, Option(help="Plot the decision boundaries of two features (.png, .pdf, .svg).")
    ] = None,
) -> None:
    """Score quantum models and classical baselines on the same test rows."""
    if plot is not None:
        if options.regression:
            raise InputError("--plot draws the decision boundaries of classifiers: remove it or --regression")
        check_choice("--plot suffix", plot.suffix, (".png", ".pdf", ".svg"))
        options.check_output("--plot", plot)
    with print_warnings_as_notes() as notes:
        X, y = options.read_table()
        if plot is not None:
            validate_2d_points(X)
        comparison = options.compare_models(X, y, model or None, cv=cv)
        if comparison is None:
            return
        if options.as_json:
            record = options.build_record(comparison, notes)
            record["scores"] = {name: score._asdict() for name, score in comparison.scores.items()}
            record["cv"] = comparison.cv
            record["fold_accuracies"] = comparison.fold_accuracies
            print(json.dumps(record, indent=2))
        else:
            print(comparison)
        if plot is not None:
            save_figure(figure_boundaries(comparison, X, y), plot)
