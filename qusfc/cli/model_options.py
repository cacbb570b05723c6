"""The options of the commands that run models: `qusfc fit`, `compare` and `predict`."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
lazy import numpy as np
lazy import pandas as pd

from qusfc.cli.dry_run import print_cost, reject_dry_run_options
from qusfc.cli.options import (
    BackendOption,
    BudgetOption,
    DryRunOption,
    InstanceOption,
    JsonOption,
    ModelShotsOption,
    NoHeaderOption,
    NoiseOption,
    SeedOption,
)
from qusfc.errors import InputError
from qusfc.storage.output_checks import check_output_path
lazy from qusfc.backends.registry import resolve_backend
lazy from qusfc.learning.shots import parse_shots
lazy from qusfc.ml.benchmark.comparison import ModelComparison, compare
lazy from qusfc.ml.benchmark.datasets import read_test_data, read_training_data


def resolve_execution_arguments(
    *, backend: str, shots: str | None, noise: Path | None, budget: float | None, instance: str | None, dry_run: bool
) -> dict[str, Any]:
    """Return a model's `backend`, resolved, and its `shots` and `noise` if those options were given."""
    if dry_run:
        reject_dry_run_options(instance=instance)
    resolved_backend = resolve_backend(backend, noise, budget=budget, instance=instance)
    arguments: dict[str, Any] = {"backend": resolved_backend}
    if noise is not None:
        arguments["noise"] = noise
    if shots is not None:
        arguments["shots"] = parse_shots(shots, allow_adaptive=False)
        # For a model on a device, shots=None would select the default number of shots.
        if arguments["shots"] is None and resolved_backend.is_device:
            raise InputError(f"--shots exact needs a simulator, and {backend} is a device: pass an integer")
    return arguments


@dataclass(frozen=True)
class TrainingOptions:
    """A labelled table, and how to run models on it. Each field is an option of `qusfc fit` and `qusfc compare`."""

    file: Annotated[Path, Argument(help="A CSV or TSV file (optionally gzipped), .xlsx or .parquet.")]
    label: Annotated[str, Option(help="The column to predict.")]
    regression: Annotated[bool, Option("--regression", help="Predict a number instead of a class.")] = False
    test: Annotated[Path | None, Option(help="A table of test rows.  [default: a quarter of FILE]")] = None
    text: Annotated[list[str] | None, Option(help="A categorical column, read verbatim. Repeatable.")] = None
    ignore: Annotated[list[str] | None, Option(help="A column to exclude. Repeatable.")] = None
    no_header: NoHeaderOption = False
    max_rows: Annotated[int | None, Option(help="The limit on training rows.  [default: by model and backend]")] = None
    seed: SeedOption = None
    backend: BackendOption = "native"
    shots: ModelShotsOption = None
    noise: NoiseOption = None
    budget: BudgetOption = None
    instance: InstanceOption = None
    dry_run: DryRunOption = False
    as_json: JsonOption = False

    @cached_property
    def _execution_arguments(self) -> dict[str, Any]:
        return resolve_execution_arguments(
            backend=self.backend,
            shots=self.shots,
            noise=self.noise,
            budget=self.budget,
            instance=self.instance,
            dry_run=self.dry_run,
        )

    def check_output(self, option: str, path: Path, kind: str | None = None) -> None:
        """Reject an output file that cannot or must not be written. `kind` is as in `check_output_path`."""
        if self.dry_run:
            reject_dry_run_options(**{option.removeprefix("--"): path})
        inputs = {
            "table": self.file,
            "test table": self.test,
            "noise file": self.noise,
            "store": self._execution_arguments["backend"].store,
        }
        check_output_path(path, option, kind=kind, inputs=inputs)

    def read_table(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the features and labels in `file`."""
        return read_training_data(
            self.file,
            self.label,
            text=self.text or (),
            ignore=self.ignore or (),
            header=not self.no_header,
            is_regression=self.regression,
        )

    def compare_models(
        self,
        X: pd.DataFrame,
        y: np.ndarray,
        model_names: list[str] | None,
        *,
        cv: int | None = None,
        parameters: Mapping[str, object] | None = None,
    ) -> ModelComparison | None:
        """Fit and score the models. With `dry_run`, print the estimated cost and return None."""
        arguments: dict[str, Any] = self._execution_arguments | dict(
            X=X,
            y=y,
            models=model_names,
            cv=cv,
            regression=self.regression,
            parameters=parameters,
            max_rows=self.max_rows,
            seed=self.seed,
        )
        if self.test is not None:
            arguments["test"] = read_test_data(
                self.test, self.label, X, y, header=not self.no_header, is_regression=self.regression
            )
        if self.dry_run:
            print_cost(compare, arguments | {"baselines": False}, as_json=self.as_json)
            return None
        return compare(**arguments, progress=sys.stderr.isatty())

    def build_record(self, comparison: ModelComparison, notes: list[str]) -> dict[str, Any]:
        """Return the JSON fields that both commands print."""
        return {
            "format": 1,
            "backend": comparison.backend,
            "seed": comparison.seed,
            "rows": comparison.rows,
            "columns": comparison.columns,
            "regression": self.regression,
            "classes": comparison.classes,
            "held_out": comparison.held_out,
            "overlap_count": comparison.overlap_count,
            "qpu_seconds": comparison.qpu_seconds,
            "initialisations": comparison.initialisations,
            "test": None if self.test is None else str(self.test),
            "untested_classes": comparison.untested,
            "notes": notes,
        }
