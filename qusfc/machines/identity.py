"""The text that identifies a machine in run ids and job digests.

It is a stored format: a journal finds a paid job by a hash of this text. It resembles a `repr`, but must not follow
the names of Python classes.
"""

from collections.abc import Mapping

from qusfc.machines.machine import MACHINE_SCHEMA, Machine
from qusfc.machines.rotations import Rotations


def format_record(tag: str, record: Mapping[str, object]) -> str:
    """Return ``tag(key=value, ...)``, for values that are Python numbers, strings, None or tuples of those.

    >>> format_record("Gate", {"name": "cx", "qubits": (0, 1)})
    "Gate(name='cx', qubits=(0, 1))"
    """
    arguments = ", ".join(f"{key}={value!r}" for key, value in record.items())
    return f"{tag}({arguments})"


def describe_machine(machine: Machine | Rotations) -> str:
    """Return the text that identifies `machine`.

    >>> describe_machine(Machine(phase=0))
    "Machine(bits=1, phase=0.0, dephasing=0.0, wiring='subsets')"
    """
    if isinstance(machine, Rotations):
        return format_record("Rotations", {"gates": machine.gates})
    return format_record("Machine", MACHINE_SCHEMA.to_record(machine))
