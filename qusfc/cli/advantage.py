"""The `qusfc advantage` command."""

import json
import re
from pathlib import Path
from typing import Annotated

from typer import Option

from qusfc.cli.dry_run import print_cost, reject_dry_run_options
from qusfc.cli.notes import print_note
from qusfc.cli.options import (
    DEFAULT_OUTPUT_DIRECTORY,
    BackendOption,
    BudgetOption,
    DryRunOption,
    InstanceOption,
    JsonOption,
    NoiseOption,
    StoreSeedOption,
)
from qusfc.errors import InputError
lazy from qusfc.learning.shots import parse_shots
lazy from qusfc.report.advantage import check_advantage_directory, summarise_advantage, write_advantage_report
lazy from qusfc.studies.advantage import create_plan, resolve_raw_backend, run_plan

_BIT_RANGE_PATTERN = re.compile(r"\s*([0-9]{1,4})\s*(?::\s*([0-9]{1,4})\s*)?")


def run_advantage(
    target: Annotated[
        str, Option(help="majority, slsb, parity, labels by Hamming weight (symmetric:0110), or as in `qusfc learn`.")
    ] = "majority",
    bits: Annotated[
        str | None, Option(help="N, a range (3:15) or a list (3,5,7).  [default: 3:15, or the target's own]")
    ] = None,
    backend: BackendOption = "native",
    noise: NoiseOption = None,
    dephasing: Annotated[float, Option(help="γ, added by random phase flips. It works on a device too.")] = 0.0,
    shots: Annotated[
        str | None, Option(help="The shots of each input, or exact.  [default: 8192 over the inputs of each N]")
    ] = None,
    max_inputs: Annotated[int, Option(help="If there are more inputs, this many are sampled uniformly.")] = 512,
    output_directory: Annotated[
        Path | None, Option("--out", help="The directory for the plot, its data and the report.  [default: results]")
    ] = None,
    seed: StoreSeedOption = None,
    budget: BudgetOption = None,
    instance: InstanceOption = None,
    store: Annotated[Path | None, Option(help="The SQLite file that journals a real device's jobs.")] = None,
    qubits: Annotated[int | None, Option(help="Pack on this many of a device's best qubits.  [default: 16]")] = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Learn one-qubit branching programs, and compare their success with the limit of one classical bit."""
    bit_counts = None if bits is None else _parse_bit_counts(bits)
    shot_count = "auto" if shots is None else parse_shots(shots, allow_adaptive=False)
    if dry_run:
        reject_dry_run_options(out=output_directory, store=store, instance=instance)
    resolved_backend = resolve_raw_backend(backend, noise, budget=budget, instance=instance, store=store, qubits=qubits)
    # A dry run must not read a real device's store for its seed.
    resolved_seed = (resolved_backend.rehearsal() if dry_run else resolved_backend).seed(seed)
    plan = create_plan(
        target,
        bit_counts,
        shots=shot_count,
        max_inputs=max_inputs,
        dephasing=dephasing,
        seed=resolved_seed,
        progress=True,
    )
    if dry_run:
        print_cost(plan.measure_success, {"backend": resolved_backend, "seed": resolved_seed}, as_json=as_json)
        return

    directory = output_directory or DEFAULT_OUTPUT_DIRECTORY
    input_files = {"target": target, "noise file": noise, "store": resolved_backend.store}
    check_advantage_directory(directory, plan.compute_digest(resolved_backend), input_files)
    study = run_plan(plan, resolved_backend)
    report_path = write_advantage_report(study, directory)
    for result in study.results:
        if not result.program.converged:
            print_note(f"the program for {result.bits} bits did not converge")
    print(json.dumps(summarise_advantage(study), indent=2) if as_json else f"{study}\nReport: {report_path}")


def _parse_bit_counts(text: str) -> list[int]:
    """Parse comma-separated integers and inclusive ranges.

    >>> _parse_bit_counts("3:5,9")
    [3, 4, 5, 9]
    """
    bit_counts: list[int] = []
    for entry in text.split(","):
        match = _BIT_RANGE_PATTERN.fullmatch(entry)
        entry_values = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not entry_values:
            raise InputError(f"--bits must be N, FIRST:LAST with FIRST ≤ LAST, or a list of those, not {text!r:.60}")
        bit_counts += entry_values
    return bit_counts
