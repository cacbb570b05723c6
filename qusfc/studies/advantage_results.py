"""The results of `study_advantage`."""

from dataclasses import dataclass

import numpy as np

from qusfc.learning.branching.program import BranchingProgram
from qusfc.noise.resolution import ResolvedNoise
from qusfc.tables.writers import format_text_table

# The values of γ on a dephasing curve. A long program loses its advantage at a small γ, so they are geometric.
DEPHASING_RATES = np.concatenate([[0], np.geomspace(1e-3, 1, 19)])


@dataclass(frozen=True, eq=False, kw_only=True)
class AdvantageResult:
    """The success of one program, beside that of the best program on one classical bit.

    Attributes:
        success: The mean fraction of raw outcomes that equal the label.
        interval_99: A 99% confidence interval for the success over all labelled inputs.
        input_count: The number of inputs that were run.
        is_exhaustive: Whether those are all the labelled inputs, and not a sample.
        shots: The shots of each input, or None for exact probabilities.
        dephased_success: The simulated success on the same inputs at each of `DEPHASING_RATES`, with no other noise.
        critical_dephasing: The γ at which that success first falls to the limit, or None if it does not cross it.
    """

    program: BranchingProgram
    classical_limit: float
    success: float
    interval_99: tuple[float, float]
    input_count: int
    is_exhaustive: bool
    shots: int | None
    dephased_success: np.ndarray
    critical_dephasing: float | None

    @property
    def bits(self) -> int:
        return self.program.bits

    @property
    def has_advantage(self) -> bool:
        """Whether the whole interval lies above the classical limit."""
        return exceeds_limit(self.interval_99[0], self.classical_limit)

    def to_dict(self) -> dict[str, object]:
        """Return the result as a JSON object."""
        return {
            "bits": self.bits,
            "gate_count": self.program.gate_count,
            "success": self.success,
            "interval_99": list(self.interval_99),
            "classical_limit": self.classical_limit,
            "has_advantage": self.has_advantage,
            "converged": self.program.converged,
            "input_count": self.input_count,
            "is_exhaustive": self.is_exhaustive,
            "shots": self.shots,
            "critical_dephasing": self.critical_dephasing,
            "dephased_success": self.dephased_success.tolist(),
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AdvantageStudy:
    """A result for each N, and the conditions of the run.

    Attributes:
        target: The target's name or text.
        backend: The backend's name.
        qubit_count: The physical qubits that each ran a share of the circuits, or None off a device.
        is_real: Whether the backend is a real device.
        dephasing: The γ that random phase flips added during the run.
        digest: A hash of the backend, seed, programs, inputs and shots.
        qpu_seconds: The QPU time of the run, or None if the backend is not a device.
    """

    target: str
    backend: str
    qubit_count: int | None
    is_real: bool
    noise: ResolvedNoise
    dephasing: float
    seed: int
    digest: str
    qpu_seconds: float | None
    results: tuple[AdvantageResult, ...]

    def to_dict(self) -> dict[str, object]:
        """Return the study as a JSON object."""
        return {
            "target": self.target,
            "backend": self.backend,
            "qubit_count": self.qubit_count,
            "is_real": self.is_real,
            "noise": str(self.noise) if self.noise else None,
            "dephasing": self.dephasing,
            "seed": self.seed,
            "digest": self.digest,
            "qpu_seconds": self.qpu_seconds,
            "dephasing_rates": DEPHASING_RATES.tolist(),
            "results": [result.to_dict() for result in self.results],
        }

    def describe_backend(self) -> str:
        """Return where the programs ran, and with what noise."""
        if self.qubit_count is not None:
            qubits = "1 qubit" if self.qubit_count == 1 else f"{self.qubit_count} independent qubits"
            description = f"{'measured' if self.is_real else 'emulated'} on {qubits} of {self.backend}"
        else:
            description = f"simulated on {self.backend} (noise: {self.noise})"
        return f"{description}, with phase flips at γ = {self.dephasing:g}" if self.dephasing else description

    def format_rows(self) -> list[list[str]]:
        """Return a header, and a row of text cells for each N."""
        rows = [["N", "gates", "inputs", "success", "99% interval", "classical limit", "advantage", "critical γ"]]
        for result in self.results:
            low, high = result.interval_99
            rows.append(
                [
                    str(result.bits),
                    f"{result.program.gate_count}{'' if result.program.converged else ' (not converged)'}",
                    f"all {result.input_count:,}" if result.is_exhaustive else f"{result.input_count:,} sampled",
                    f"{result.success:.4f}",
                    f"{low:.4f} to {high:.4f}",
                    f"{result.classical_limit:.4f}",
                    "yes" if result.has_advantage else "no",
                    "none" if result.critical_dephasing is None else f"{result.critical_dephasing:.3f}",
                ]
            )
        return rows

    def __repr__(self) -> str:
        heading = f"Target {self.target}, {self.describe_backend()}. Seed {self.seed}."
        if self.qpu_seconds is not None:
            heading += f" {self.qpu_seconds:.1f} QPU seconds."
        return f"{heading}\n{format_text_table(self.format_rows(), alignments='>' * 8)}"


def exceeds_limit(success: float, classical_limit: float) -> bool:
    """Return whether `success` is above `classical_limit` by more than a simulation's rounding error."""
    return success > classical_limit + 1e-9
