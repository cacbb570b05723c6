"""Validation of the options of a user's sampler, and their effect on the shot count."""

from collections.abc import Mapping

from qiskit.primitives import BaseSamplerV2
lazy from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots
lazy from qiskit_ibm_runtime.options_models import SamplerOptions

from qusfc.backends.device.introspection import get_twirling_options
from qusfc.errors import InputError

# The runtime's default, which rounds each angle by under 10⁻⁵ rad.
_MIN_ANGLE_DECIMALS = 5
_RESERVED_RUN_OPTIONS = ("shots", "seed_simulator", "memory")


def count_executed_shots(sampler: BaseSamplerV2 | None, shots: int) -> int:
    """Return the shots that `sampler` executes for each binding when asked for `shots`. Twirling changes them."""
    twirling = get_twirling_options(sampler)
    if twirling is None or not (twirling.enable_gates or twirling.enable_measure):
        return shots
    randomization_count, shots_per_randomization = calculate_twirling_shots(
        shots, twirling.num_randomizations, twirling.shots_per_randomization
    )
    return randomization_count * shots_per_randomization


def check_run_options(run_options: Mapping[str, object]) -> None:
    """Raise `InputError` for `run_options` of a ``BackendSamplerV2`` that conflict with the run's own settings."""
    for name, value in run_options.items():
        if name in _RESERVED_RUN_OPTIONS or (name == "meas_level" and value not in (2, None)):
            raise InputError(
                f"the sampler has run_options[{name!r}]={value!r}, and qusfc needs classified bits with its own "
                "shots= and seed=: remove that option"
            )


def check_sampler_options(options: SamplerOptions, *, is_local: bool) -> None:
    """Raise `InputError` for an IBM sampler option that would change the probabilities or the type of the data."""
    execution = options.execution
    if execution.meas_type != "classified":
        raise InputError(
            f"the sampler must return bits, and its execution.meas_type is {execution.meas_type!r}: use 'classified'"
        )
    if not execution.init_qubits:
        raise InputError(
            "the sampler has execution.init_qubits=False, so a shot would start in the final state of the previous "
            "one: set it to True"
        )
    if is_local and options.simulator.angle_decimals < _MIN_ANGLE_DECIMALS:
        raise InputError(
            f"the sampler has simulator.angle_decimals={options.simulator.angle_decimals}, which rounds every gate "
            f"angle: set it to at least {_MIN_ANGLE_DECIMALS}"
        )
