"""Retries of transient service errors, with backoff."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial

from tqdm import tqdm
lazy from qiskit_ibm_runtime import QiskitRuntimeService

from qusfc.backends.device.ibm.calls import call_service
from qusfc.backends.device.ibm.service_errors import ServiceError

# The delays after successive transient errors: about half an hour in total.
BACKOFF_SECONDS = (5, 10, 20, 40, 80, *[120] * 14)


def retry_transient_errors[T](action: Callable[[], T], delays: Sequence[float] = BACKOFF_SECONDS) -> T:
    """Return ``action()``, repeating it after each of `delays` for as long as it raises a transient `ServiceError`."""
    remaining_delays = iter(delays)
    while True:
        try:
            return action()
        except ServiceError as error:
            wait_for_retry(error, next(remaining_delays, None))


def call_with_retries[T](action: Callable[[], T], service: QiskitRuntimeService) -> T:
    """Return ``call_service(action, service)``, retrying transient errors."""
    return retry_transient_errors(partial(call_service, action, service))


def wait_for_retry(error: ServiceError, delay: float | None) -> None:
    """Report `error` and sleep for `delay` seconds. Raise it instead if it is permanent or `delay` is None."""
    if delay is None or not error.is_transient:
        raise error
    tqdm.write(f"IBM: {error}. Retrying in {delay} s", file=sys.stderr)
    time.sleep(delay)
