"""Opens the connection to a real device, and checks that its jobs can be billed within a budget."""

# `NamedTuple` evaluates annotations, which would resolve the lazy imports.
from __future__ import annotations

import math
from typing import NamedTuple

lazy from qiskit_ibm_runtime import IBMBackend, SamplerV2

from qusfc.backends.device.budget import Budget
from qusfc.backends.device.ibm import account
from qusfc.backends.device.ibm.billing import Billing
from qusfc.backends.device.ibm.dispatch import Dispatcher
from qusfc.backends.device.ibm.remote import RemoteSampler
from qusfc.errors import InputError


class Connection(NamedTuple):
    """An opened real device."""

    backend: IBMBackend
    billing: Billing
    dispatcher: Dispatcher


def open_connection(
    name: str, backend: IBMBackend | None, sampler: SamplerV2 | None, instance: str | None, budget: Budget
) -> Connection:
    """Connect to the device `name`, through the user's `backend` and `sampler` where they are given.

    Raises:
        InputError: If there is no budget, in which case no request is made, or if the instance, the sampler's options
            or its Session could be billed against the user's intent.
    """
    if budget.limit is None:
        raise InputError(
            f"{name} is a real device, so it needs a budget: the maximum QPU seconds to spend. "
            f'Pass qusfc.Device("{name}", budget=...) as the backend, or give the command --budget. '
            "A dry run (qusfc.dry_run, --dry-run) estimates them"
        )
    backend = backend or account.open_backend(name, instance)
    sampler = account.resolve_sampler(backend, sampler)
    remote_sampler = RemoteSampler(sampler, account.check_instance(backend, instance))
    billing = Billing(remote_sampler, budget)
    if billing.session and billing.session.max_time > budget.limit:
        raise InputError(
            f"IBM bills a Session's idle time, and its max_time={billing.session.max_time} s exceeds "
            f"budget={budget.limit:g}: use Session(backend, max_time={math.floor(budget.limit)}), or a Batch"
        )
    return Connection(backend, billing, Dispatcher(remote_sampler, billing))
