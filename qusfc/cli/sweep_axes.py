"""Parses the `--vary` option of `qusfc sweep`."""

from collections.abc import Iterable

from qusfc.errors import InputError
from qusfc.validation import check_float, check_integer
lazy from qusfc.machines.machine import parse_phase
lazy from qusfc.studies.sweep import MAX_CELLS

type AxisValue = str | int | float | None

# Values of these settings are never numbers or ranges, even if they look like one, as the target 01 does.
_TEXT_SETTINGS = ("target", "noise", "machine", "backend")


def parse_axes(specifications: Iterable[str]) -> dict[str, list[AxisValue]]:
    """Return the values of each setting in specifications such as ``weight=0:2:41`` and ``bounds=reflect,clip``."""
    axes = {}
    for specification in specifications:
        name, values = _parse_axis(specification)
        if name in axes:
            raise InputError(f"{name} is varied twice: pass all its values in one --vary")
        axes[name] = values
    return axes


def _parse_axis(specification: str) -> tuple[str, list[AxisValue]]:
    name, _, text = specification.partition("=")
    name = name.strip().lower().replace("-", "_")
    if not text.strip():
        raise InputError(f"--vary must be NAME=FIRST:LAST:STEPS or NAME=A,B,C, got {specification!r}")
    if ":" in text and name not in _TEXT_SETTINGS:
        return name, _parse_range(name, text)
    separator = ";" if ";" in text else ","
    return name, [_parse_value(name, entry.strip()) for entry in text.split(separator) if entry.strip()]


def _parse_range(name: str, text: str) -> list[AxisValue]:
    if text.count(":") != 2:
        raise InputError(f"the range of {name} must be FIRST:LAST:STEPS, got {text!r}")
    *endpoints, steps = map(_parse_number, text.split(":"))
    first, last = (check_float(name, parse_phase(value) if name == "phase" else value) for value in endpoints)
    step_count = check_integer(f"the steps of {name}", steps, 2, MAX_CELLS)
    values = (first + (last - first) * index / (step_count - 1) for index in range(step_count))
    # Rounding gives 0.3 in a range the same task key as 0.3 in a list.
    return [float(f"{value:.15g}") for value in values]


def _parse_value(name: str, text: str) -> AxisValue:
    if name == "noise" and text.lower() == "none":
        return None
    return text if name in _TEXT_SETTINGS else _parse_number(text)


def _parse_number(text: str) -> str | int | float:
    """Convert `text` to a number if it is one. The library validates any other text."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
