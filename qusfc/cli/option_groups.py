"""Groups of options that are declared once, as the fields of a dataclass, and shared by several commands."""

import inspect
from collections.abc import Callable
from functools import wraps

type Command = Callable[..., None]


def add_option_group(group_class: type) -> Callable[[Command], Command]:
    """Return a decorator that adds the fields of `group_class` to a command's options.

    The command receives their values as its first argument, an instance of `group_class`.
    """
    group_parameters = inspect.signature(group_class).parameters

    def decorate_command(command: Command) -> Command:
        @wraps(command)
        def run_command(**arguments: object) -> None:
            group = group_class(**{name: arguments.pop(name) for name in group_parameters})
            command(group, **arguments)

        _, *command_parameters = inspect.signature(command).parameters.values()
        parameters = [*command_parameters, *group_parameters.values()]
        # In a signature, required parameters must precede optional ones.
        parameters.sort(key=lambda parameter: parameter.default is not parameter.empty)
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return decorate_command
