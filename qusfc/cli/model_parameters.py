"""Parse and format the NAME=VALUE assignments of `qusfc fit --set`."""

import json
from collections.abc import Iterable, Mapping

from qusfc.errors import InputError

_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
_DEDICATED_OPTIONS = {"backend": "--backend", "shots": "--shots", "noise": "--noise", "random_state": "--seed"}


def parse_assignments(assignments: Iterable[str]) -> dict[str, object]:
    """Return the value of each name: a boolean, None, a number, a JSON array or object, or otherwise a string.

    Example:
        >>> parse_assignments(["C=.5", "encoding=zz", "projection=False", "initial_point=[0, 1]"])
        {'C': 0.5, 'encoding': 'zz', 'projection': False, 'initial_point': [0, 1]}
    """
    parameters: dict[str, object] = {}
    for assignment in assignments:
        name, _, text = map(str.strip, assignment.partition("="))
        if not name or not text:
            raise InputError(f"--set must have the form NAME=VALUE, not {assignment!r:.60}")
        if name in _DEDICATED_OPTIONS:
            raise InputError(f"--set cannot set {name}: use {_DEDICATED_OPTIONS[name]}")
        if name in parameters:
            raise InputError(f"--set assigns {name!r:.60} twice: remove one assignment")
        parameters[name] = _parse_value(name, text)
    return parameters


def format_assignments(parameters: Mapping[str, object]) -> str:
    """Return `parameters` as comma-separated assignments, each of which `--set` accepts."""
    return ", ".join(f"{name}={value}" for name, value in parameters.items())


def _parse_value(name: str, text: str) -> object:
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    if text.startswith(("[", "{")):
        try:
            return json.loads(text)
        except ValueError, RecursionError:
            raise InputError(f"--set {name} must be a valid JSON array or object, not {text!r:.60}") from None
    for number_type in (int, float):
        try:
            return number_type(text)
        except ValueError:
            continue
    return text
