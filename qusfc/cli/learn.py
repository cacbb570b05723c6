"""The `qusfc learn` command."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from qusfc.cli.dry_run import print_cost, reject_dry_run_options
from qusfc.cli.learning_options import LearningOptions
from qusfc.cli.notes import print_warnings_as_notes
from qusfc.cli.option_groups import add_option_group
from qusfc.cli.options import DryRunOption, JsonOption
from qusfc.storage.output_checks import check_output_path
lazy import qusfc
lazy from qusfc.learning.learned_machine import DOCUMENT_KIND
lazy from qusfc.studies.sweep import DEFAULT_TARGET


@add_option_group(LearningOptions)
def run_learn(
    options: LearningOptions,
    save: Annotated[Path | None, Option(help="The JSON file to save the learned machine to.")] = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train a machine on a target."""
    with options.open_arguments() as arguments:
        arguments.setdefault("target", DEFAULT_TARGET)
        if dry_run:
            reject_dry_run_options(save=save)
            print_cost(qusfc.learn, {"trials": 1} | arguments, as_json=as_json, is_learning=True)
            return
        if save is not None:
            inputs = {name: arguments.get(name) for name in ("target", "store", "noise")}
            check_output_path(save, "--save", kind=DOCUMENT_KIND, inputs=inputs)
        result = qusfc.learn(**arguments)
        # Each output is attempted even if the other fails, so that the result is not lost.
        try:
            print(json.dumps(result.to_dict(), indent=2) if as_json else result)
        finally:
            if save is not None:
                with print_warnings_as_notes():
                    result.learned().save(save)
