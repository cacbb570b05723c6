"""The `qusfc` command. Its modules import the library lazily, so that `--help` starts quickly."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import wraps
from typing import Annotated

import typer

from qusfc.cli.advantage import run_advantage
from qusfc.cli.compare import run_compare
from qusfc.cli.evaluate import run_evaluate
from qusfc.cli.export import run_export
from qusfc.cli.fit import run_fit
from qusfc.cli.learn import run_learn
from qusfc.cli.option_groups import Command
from qusfc.cli.paper import run_paper
from qusfc.cli.predict import run_predict
from qusfc.cli.standard_output import guard_standard_output
from qusfc.cli.sweep import run_show, run_sweep
from qusfc.errors import InputError, QusfcError
lazy import qusfc
lazy from qusfc.cli.compile_notice import notify_on_compile

_COMMANDS: dict[str, Command] = {
    "learn": run_learn,
    "evaluate": run_evaluate,
    "sweep": run_sweep,
    "show": run_show,
    "paper": run_paper,
    "advantage": run_advantage,
    "fit": run_fit,
    "predict": run_predict,
    "compare": run_compare,
    "export": run_export,
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line. Invalid input exits with status 2, and any other expected error with status 1."""
    try:
        with guard_standard_output():
            application = _create_application(sys.argv[1:] if arguments is None else arguments)
            application(arguments, prog_name="qusfc")
    # An OSError comes from the environment, as when matplotlib finds no writable temporary directory.
    except (QusfcError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _create_application(arguments: Sequence[str]) -> typer.Typer:
    """Return the application with the command that `arguments` start with, or with all if they start with none."""
    application = typer.Typer(
        callback=_declare_global_options,
        help="Quantum learning with classical inputs, on Qiskit.",
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    # Typer inspects the options of every command that it has, at each start.
    names = arguments[:1] if arguments and arguments[0] in _COMMANDS else _COMMANDS
    for name in names:
        application.command(name)(_wrap_command(_COMMANDS[name]))
    return application


def _wrap_command(command: Command) -> Command:
    """Add to `command` the notice of compilation on a terminal, and the message after Ctrl-C."""

    @wraps(command)
    def run_command(**arguments: object) -> None:
        try:
            with notify_on_compile() if sys.stderr.isatty() else nullcontext():
                command(**arguments)
        except KeyboardInterrupt as interrupt:
            print("Stopped.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
            raise

    return run_command


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"qusfc {qusfc.__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Declare the options that precede a command's name. Typer reads only this signature."""
