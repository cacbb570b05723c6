"""Declarations of the options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

DEFAULT_OUTPUT_DIRECTORY = Path("results")

JsonOption = Annotated[bool, Option("--json", help="Print one JSON document.")]
BudgetOption = Annotated[float | None, Option(help="The limit on QPU seconds. Required on a real device.")]
InstanceOption = Annotated[str | None, Option(help="An IBM instance. If omitted, only the Open plan is used.")]
DryRunOption = Annotated[bool, Option("--dry-run", help="Estimate the cost on a device, without submitting a job.")]
BackendOption = Annotated[str, Option(help="native, aer, aer-shots, fake_NAME or ibm_NAME.")]
ModelShotsOption = Annotated[str | None, Option(help="An integer, or exact.  [default: the model's]")]
NoiseOption = Annotated[Path | None, Option(help="A TOML noise file.")]
SeedOption = Annotated[int | None, Option(help="The random seed, for reproducible results.")]
StoreSeedOption = Annotated[
    int | None, Option(help="The random seed. If omitted, one is generated (once per store) and printed.")
]
StoreOption = Annotated[Path | None, Option(help="An SQLite file to save to and resume from.")]
NoHeaderOption = Annotated[bool, Option("--no-header", help="The first row is data. The columns are named 1, 2, ...")]
InputsOption = Annotated[
    list[str] | None,
    Option("--input", help="x as an integer (5), or as all its bits with x1 last (101). Repeatable.  [default: all]"),
]
