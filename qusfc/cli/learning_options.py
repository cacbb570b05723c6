"""The options of `qusfc learn` and `qusfc sweep`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Option

from qusfc.cli.options import BudgetOption, InstanceOption, NoiseOption, StoreOption, StoreSeedOption
lazy from qusfc.learning.shots import parse_shots
lazy from qusfc.runner.executors import connect_dask


@dataclass(frozen=True)
class LearningOptions:
    """Each field is a command-line option. None selects the library's default."""

    target: Annotated[
        str | None,
        Option(
            help="A truth table (0110, 01?0), tau1 to tau4, Pr(1|x) (0.1,0.9), an expression (x1 ^ x2), a file, "
            "or majority, slsb or parity with --bits.  [default: 00]"
        ),
    ] = None
    bits: Annotated[int | None, Option(help="The number of input bits N.  [default: from the target]")] = None
    strategy: Annotated[
        str | None, Option(help="joint, blocks or layered.  [default: joint; layered for 2 bits or more]")
    ] = None
    machine: Annotated[str | None, Option(help="quantum or classical.  [default: quantum]")] = None
    phase: Annotated[str | None, Option(help="An angle (0, pi/2), ti or free.  [default: ti; free if layered]")] = None
    dephasing: Annotated[float | None, Option(help="The dephasing rate γ, from 0 to 1.  [default: 0]")] = None
    noise: NoiseOption = None
    backend: Annotated[
        str | None,
        Option(help="aer, aer-shots, native, fake_NAME or ibm_NAME.  [default: aer for learn, native for sweep]"),
    ] = None
    shots: Annotated[
        str | None, Option(help="An integer, exact or adaptive.  [default: 100000; adaptive on a device]")
    ] = None
    trials: Annotated[
        int | None, Option(help="The number of independent trials.  [default: 1 for learn, 1000 for sweep]")
    ] = None
    seed: StoreSeedOption = None
    agents: Annotated[int | None, Option(help="The population size M.  [default: 10]")] = None
    weight: Annotated[float | None, Option(help="The differential weight W.  [default: 0.8]")] = None
    crossover: Annotated[float | None, Option(help="The crossover rate Cr.  [default: 0.9]")] = None
    bounds: Annotated[str | None, Option(help="reflect, redraw, keep or clip.  [default: reflect]")] = None
    coordinates: Annotated[str | None, Option(help="preferences or angles.  [default: preferences]")] = None
    search: Annotated[str | None, Option(help="evolution or random.  [default: evolution]")] = None
    tolerance: Annotated[float | None, Option(help="ε: a trial converges at fidelity 1 − ε.  [default: 0.01]")] = None
    max_generations: Annotated[int | None, Option(help="The generation limit of a trial.  [default: 100]")] = None
    form: Annotated[str | None, Option(help="resolved, dynamic or measured.  [default: resolved]")] = None
    store: StoreOption = None
    workers: Annotated[int | None, Option(help="The number of worker processes.")] = None
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None
    budget: BudgetOption = None
    instance: InstanceOption = None
    mitigation: Annotated[bool | None, Option(help="Mitigate a device's readout error.  [default: on]")] = None

    @contextmanager
    def open_arguments(self) -> Iterator[dict[str, Any]]:
        """Yield the keyword arguments for `qusfc.learn` or `qusfc.sweep`, connected to `scheduler` if it is set."""
        arguments = {name: value for name, value in asdict(self).items() if value is not None}
        arguments["progress"] = True
        if self.shots is not None:
            arguments["shots"] = parse_shots(self.shots)
        with ExitStack() as stack:
            if self.scheduler is not None:
                arguments["executor"] = stack.enter_context(connect_dask(arguments.pop("scheduler")))
            yield arguments
