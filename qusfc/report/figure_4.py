"""Describes a run of Fig. 4 on a user's backend: where it ran, under which shot policy, and what it cost."""

import textwrap
from collections.abc import Sequence
from itertools import groupby

from qusfc.learning.shots import ShotAllocation
from qusfc.report.text import (
    BASELINE_CAVEAT,
    LABEL_WIDTH,
    LINE_WIDTH,
    REDUCED_NOTICE,
    SIMULATION_CAVEAT,
    format_figure_4_table,
    format_labelled_lines,
)
from qusfc.studies.figure_4 import MACHINES
from qusfc.studies.paper_results import FULL_CONFIG, Figure4Results
from qusfc.tables.plurals import format_quantity

_SOURCE_FORMATS = {"real": "{}", "rehearsal": "an emulation of {}", "simulator": "the simulator {}"}
_PROVENANCE_FORMATS = {
    "real": "This experiment ran on {}, a real IBM device. Only the native results beside it are simulated.",
    "rehearsal": "This is an emulation with the calibration data of {}, without crosstalk or leakage. "
    + SIMULATION_CAVEAT,
    "simulator": "This experiment ran on the simulator {}. " + SIMULATION_CAVEAT,
}


def describe_figure_4(results: Figure4Results) -> str:
    """Return the terminal report: the statistics, their provenance and their cost."""
    details = [*list_run_details(results), ("seed", str(results.seed))]
    wrapped_details = []
    for label, value in details:
        first_line, *other_lines = textwrap.wrap(value, LINE_WIDTH - LABEL_WIDTH)
        wrapped_details.append((label, first_line))
        wrapped_details += [("", line) for line in other_lines]
    caveat = textwrap.fill(describe_caveats(results), LINE_WIDTH)
    return "\n\n".join([format_figure_4_table(results), caveat, format_labelled_lines(wrapped_details)])


def describe_source(results: Figure4Results) -> str:
    """Return a noun phrase for the backend that distinguishes an emulation from a real device."""
    return _SOURCE_FORMATS[results.kind].format(results.backend)


def describe_provenance(results: Figure4Results) -> str:
    """Return sentences that state where the experiment ran, and whether it is smaller than the paper's."""
    provenance = _PROVENANCE_FORMATS[results.kind].format(results.backend)
    has_all_machines = results.experiment.keys() >= MACHINES.keys()
    if results.trials < FULL_CONFIG.experiment_trials or not has_all_machines:
        provenance += f" {REDUCED_NOTICE}"
    return provenance


def describe_caveats(results: Figure4Results) -> str:
    """Return the provenance, followed by the definition of the speed-up's baseline."""
    return f"{describe_provenance(results)} {BASELINE_CAVEAT}"


def list_run_details(results: Figure4Results) -> list[tuple[str, str]]:
    """Return the labelled shot policy and totals of the experiment, and on a device its cost and qubit count."""
    total = results.total
    if total.false_accepts is None:
        false_accepts = "unknown: exact fidelities are not available"
    else:
        false_accepts = f"{total.false_accepts:,} of the converged trials"
    details = [
        ("policy", _describe_policy(results)),
        ("converged", f"{total.converged:,} of {total.trials:,} trials"),
        ("false accepts", false_accepts),
    ]
    if total.qpu_seconds is None:
        return details
    if results.kind == "real":
        basis = "as billed by IBM, or by its formula where the charge is pending"
    else:
        basis = "by IBM's formula; nothing was spent"
    jobs = format_quantity(total.jobs, "job")
    readout = "mitigated in every job" if results.mitigation else "not mitigated"
    details.append(("cost", f"{total.qpu_seconds:,.1f} QPU seconds in {jobs}, {basis}"))
    details.append(("qubits", f"{len(results.qubits)}, shared by all machines; readout {readout}"))
    return details


def format_index_ranges(indices: Sequence[int]) -> str:
    """Return sorted `indices` as text, with each sequence of consecutive values as a range.

    >>> format_index_ranges([0, 1, 2, 5, 7, 8])
    '0–2, 5, 7–8'
    """
    ranges = []
    # Consecutive values have the same offset from their position.
    for _, group in groupby(enumerate(indices), lambda pair: pair[1] - pair[0]):
        first, *others = (index for _, index in group)
        ranges.append(f"{first}–{others[-1]}" if others else str(first))
    return ", ".join(ranges)


def _describe_policy(results: Figure4Results) -> str:
    policy = results.settings.policy
    if not results.shots.stage_shots:
        return policy
    policy += f": {_describe_shots(results.shots)}"
    if results.simulation_shots != results.shots:
        policy += f" (native, without readout error: {_describe_shots(results.simulation_shots)})"
    return policy


def _describe_shots(shots: ShotAllocation) -> str:
    return f"{shots.search:,} of each input to search, and up to {shots.stage_shots[-1]:,} to confirm"
