"""The `qusfc evaluate` command."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qusfc.cli.dry_run import print_cost, reject_dry_run_options
from qusfc.cli.notes import load_machine_with_note, print_note
from qusfc.cli.options import (
    BackendOption,
    BudgetOption,
    DryRunOption,
    InputsOption,
    InstanceOption,
    JsonOption,
    NoiseOption,
    SeedOption,
)
lazy from qusfc.backends.registry import resolve_backend
lazy from qusfc.learning.one_qubit_model import threshold_probabilities
lazy from qusfc.learning.shots import parse_shots
lazy from qusfc.tables.writers import write_csv


def run_evaluate(
    file: Annotated[Path, Argument(help="A file from `qusfc learn --save`, or a saved branching program.")],
    inputs: InputsOption = None,
    backend: BackendOption = "native",
    shots: Annotated[str, Option(help="An integer, which a device requires, or exact.")] = "exact",
    noise: NoiseOption = None,
    seed: SeedOption = None,
    budget: BudgetOption = None,
    instance: InstanceOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print a learned machine's Pr(1|x) and label for each input, as CSV."""
    learned = load_machine_with_note(file)
    shot_count = parse_shots(shots, allow_adaptive=False)
    selected_inputs = [learned.parse_input(text) for text in inputs] if inputs else None
    resolved_backend = resolve_backend(backend, noise, budget=budget, instance=instance)
    if dry_run:
        reject_dry_run_options(instance=instance)
        arguments = dict(inputs=selected_inputs, backend=resolved_backend, shots=shot_count, seed=seed)
        print_cost(learned.probabilities, arguments, as_json=as_json)
        return

    # Without --seed a real device uses its store's seed, so that a repeated command finds its journalled jobs.
    resolved_seed = resolved_backend.seed(seed)
    probabilities = learned.probabilities(
        selected_inputs, backend=resolved_backend, shots=shot_count, seed=resolved_seed
    )
    x_values = selected_inputs or list(range(probabilities.size))
    labels = threshold_probabilities(probabilities).tolist()
    is_sampled = shot_count is not None
    if as_json:
        record = {
            "backend": backend,
            "shots": shot_count,
            "seed": resolved_seed if is_sampled else None,
            "x": x_values,
            "probabilities": probabilities.tolist(),
            "labels": labels,
        }
        print(json.dumps(record))
        return
    if is_sampled and seed is None:
        print_note(f"the seed is {resolved_seed}")
    formatted_probabilities = (f"{probability:.10g}" for probability in probabilities.tolist())
    write_csv(sys.stdout, ["x", "Pr(1|x)", "label"], zip(x_values, formatted_probabilities, labels, strict=True))
