"""The shot saving of adaptive shots, and the cost of Fig. 4 on emulated devices.

Run with `python benchmarks/devices.py`. It needs the `ibm` extra, but no account.
"""

from timing import print_table

import qusfc
from qusfc.studies.figure_4 import MACHINES, compare_machines, run_figure_4

SEED = 2027
TRIALS = 20_000
# The last two were held out from tuning.
DEVICES = ("fake_fez", "fake_torino", "fake_marrakesh", "fake_brisbane")


def benchmark_adaptive_shots() -> None:
    rows = []
    for name in ("classical", "delta_0", "delta_ti"):
        fixed, adaptive = (
            qusfc.learn("00", MACHINES[name], backend="native", shots=shots, trials=TRIALS, seed=SEED).tally
            for shots in (100_000, "adaptive")
        )
        rows.append(
            [
                name,
                f"{fixed.total_shots / TRIALS:,.0f}",
                f"{adaptive.total_shots / TRIALS:,.0f}",
                f"{fixed.total_shots / adaptive.total_shots:,.0f}×",
                f"{adaptive.converged / TRIALS:.2%}",
                f"{adaptive.false_accepts / adaptive.converged:.2%}",
                f"{adaptive.moments()[0]:.2f}",
            ]
        )
    print_table(["Machine", "Shots a trial, at 10⁵", "Adaptive", "Saving", "Converged", "False accepts", "n_c"], rows)


def measure_emulation(device_name: str, drift: float, estimated_seconds: float) -> dict[str, object]:
    """Run Fig. 4 on an emulated device, and return its table row by column."""
    results = run_figure_4(SEED, backend=qusfc.Device(device_name, drift=drift), simulation_trials=1)
    total = results.total
    speedup = results.experiment["delta_0"].speedup
    return {
        "Device": device_name,
        "Drift": f"{drift:.0%}",
        "Qubits": len(results.qubits),
        "QPU s": f"{total.qpu_seconds:.0f}",
        "Jobs": total.jobs,
        "Converged": total.converged,
        "False accepts": total.false_accepts,
        "Speed-up, Δ = 0": f"{speedup.value:.1%} ({speedup.low:.1%} to {speedup.high:.1%})",
        "Dry run, s": f"{estimated_seconds:.0f} ({estimated_seconds / total.qpu_seconds - 1:+.0%})",
    }


def benchmark_emulations() -> None:
    rows = []
    for device_name in DEVICES:
        # With the same seed, one of the dry run's emulations would be the run that it is compared with.
        estimate = qusfc.dry_run(compare_machines, backend=device_name, seed=SEED + 1000)
        rows += [measure_emulation(device_name, drift, estimate.qpu_seconds) for drift in (0.0, 0.3)]
    print_table(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == "__main__":
    benchmark_adaptive_shots()
    benchmark_emulations()
