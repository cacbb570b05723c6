"""The `--dry-run` option."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from qusfc.errors import InputError
lazy import qusfc

_UNKNOWN_STATISTICS = ("converged", "mean_generations", "total_shots", "false_accepts")


def reject_dry_run_options(**options: object) -> None:
    """Raise `InputError` for the first of `options` that is not None, since a dry run would ignore it."""
    for name, value in options.items():
        if value is not None:
            raise InputError(
                f"--{name} has no effect with --dry-run, which uses no account, store or output file: remove it"
            )


def print_cost(
    function: Callable[..., object], arguments: Mapping[str, Any], *, as_json: bool = False, is_learning: bool = False
) -> None:
    """Print the estimated cost of ``function(**arguments)``.

    Args:
        is_learning: Whether to add the keys of a learning result to the JSON, so that one parser reads both.
    """
    reject_dry_run_options(store=arguments.get("store"), instance=arguments.get("instance"))
    cost = qusfc.dry_run(function, **{"backend": "native", **arguments})
    if not as_json:
        print(cost)
        return
    record = {"dry_run": True} | cost.to_dict()
    if is_learning:
        record["trials"] = arguments.get("trials")
        record |= dict.fromkeys(_UNKNOWN_STATISTICS)
    print(json.dumps(record, indent=2))
