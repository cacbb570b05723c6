"""Generates reference/api.md from the docstrings. A test checks that the page is current."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType

from qusfc.backends.contract import Backend

OUTPUT_PATH = Path(__file__).parent / "reference" / "api.md"
MODULE_NAMES = ("qusfc", "qusfc.ml", "qusfc.primitives", "qusfc.plots", "qusfc.optics")
INTRODUCTION = "# Python API\n\nGenerated from the docstrings by `python docs/make_reference.py`."
SECTION_HEADING = re.compile(r"^(Args|Attributes|Raises|Returns|Yields|Example):\n", re.MULTILINE)

# The backend contract is for implementers (see explanation/architecture.md), but users call these two methods.
CONTRACT_MEMBERS = set(vars(Backend)) - {"rehearsal", "seed"}
# Members that exist for other modules of the package.
INTERNAL_MEMBERS = {
    "BranchingProgram.described",
    "ColumnEncoder.conditions",
    "ColumnEncoder.sources",
    "Device.execute",
    "LearnedMachine.described",
    "Machine.check_form",
    "Machine.dephasing_after",
    "Machine.phases",
    "Machine.values",
    "Noise.bloch_map",
    "QNN.is_adjoint",
    "Result.count",
    "Result.rows",
    "Settings.goal",
}


def format_signature(function: Callable[..., object]) -> str:
    """Return the signature without `self`, `cls` and annotations, whose text differs between Python versions."""
    if inspect.isclass(function) and issubclass(function, Exception) and "__init__" not in vars(function):
        return ""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(parameters)))


def format_paragraphs(text: str) -> str:
    """Convert reStructuredText literals to Markdown, and put doctests in fenced blocks."""
    text = re.sub(r"``(.+?)``", r"`\1`", textwrap.dedent(text)).replace("::\n", ":\n")
    paragraphs = []
    for paragraph in text.strip().split("\n\n"):
        paragraphs.append(f"```pycon\n{paragraph}\n```" if paragraph.startswith(">>>") else paragraph)
    return "\n\n".join(paragraphs)


def format_entries(section: str) -> str:
    """Convert a section's `name: description` entries to a list, followed by any paragraphs after them."""
    entries, _, remainder = re.split(r"(\n\n(?=\S)|\Z)", section, maxsplit=1)
    lines = []
    for entry in re.split(r"\n(?=\S)", textwrap.dedent(entries).strip()):
        name, _, description = " ".join(entry.split()).partition(": ")
        lines.append(f"- `{name}`: {description}" if description else name)
    return format_paragraphs("\n".join([*lines, "", remainder]))


def format_docstring(documented: object) -> str:
    """Convert a Google-style docstring to Markdown."""
    summary, *sections = SECTION_HEADING.split(inspect.cleandoc(documented.__doc__ or ""))
    parts = [format_paragraphs(summary)]
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        if heading == "Example":
            parts.append(format_paragraphs(body))
        else:
            parts.append(f"**{heading}**\n\n{format_entries(body)}")
    return "\n\n".join(parts)


def unwrap_member(member: object) -> object:
    """Return the function behind a property, class method or static method, and any other member as it is."""
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    if isinstance(member, classmethod | staticmethod):
        return member.__func__
    return member


def is_public_member(cls: type, name: str) -> bool:
    """Return whether the member `name` of `cls` belongs in the reference."""
    if name.startswith("_"):
        return name == "__call__"
    if issubclass(cls, Backend) and name in CONTRACT_MEMBERS:
        return False
    return f"{cls.__name__}.{name}" not in INTERNAL_MEMBERS


def format_members(cls: type) -> Iterator[str]:
    """Yield the title and the description of each documented method and property that qusfc defines for `cls`."""
    members = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("qusfc") and base is not Backend:
            members |= vars(base)
    for name, member in members.items():
        function = unwrap_member(member)
        if not is_public_member(cls, name) or not inspect.isfunction(function):
            continue
        if function.__doc__ and function.__module__.startswith("qusfc"):
            signature = "" if isinstance(member, property | cached_property) else format_signature(function)
            yield f"**`{cls.__name__}.{name}{signature}`**"
            yield format_docstring(function)


def list_public_names(module: ModuleType) -> list[str]:
    """Return the module's `__all__`, or else the public functions that it defines, sorted."""
    if "__all__" in vars(module):
        return sorted(module.__all__)
    functions = inspect.getmembers(module, inspect.isfunction)
    return [name for name, function in functions if function.__module__ == module.__name__ and not name.startswith("_")]


def build_reference() -> str:
    """Return the Markdown text of the whole page."""
    contents = []
    sections = []
    for module_name in MODULE_NAMES:
        module = import_module(module_name)
        names = list_public_names(module)
        links = [f"[{name}](#{module_name.replace('.', '')}{name.lower()})" for name in names]
        contents.append(f"**{module_name}**: {', '.join(links)}")
        for name in names:
            value = getattr(module, name)
            sections += [f"## {module_name}.{name}", f"`{name}{format_signature(value)}`", format_docstring(value)]
            if inspect.isclass(value):
                sections += format_members(value)
    return "\n\n".join([INTRODUCTION, *contents, *sections]) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(build_reference(), encoding="utf-8", newline="\n")
