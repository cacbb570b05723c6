"""Calls to IBM's client, with a timeout and with the API key redacted from errors and logs."""

import logging
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

lazy from qiskit_ibm_runtime import QiskitRuntimeService

from qusfc.backends.device.ibm.service_errors import ServiceTimeoutError, classify_error

# The client sets no timeout on most responses, so a stalled socket would block indefinitely.
RESPONSE_TIMEOUT_SECONDS = 300.0
# The client allows an upload 900 s, after two other requests.
SUBMISSION_TIMEOUT_SECONDS = 1500.0
_CREDENTIAL_PATTERN = re.compile(r"(?i)(bearer\s+|(?:api_?key|token)['\"]?\s*[=:]\s*['\"]?)[\w.\-]+")


def redact_credentials(text: str, service: QiskitRuntimeService | None = None) -> str:
    """Return `text` without any API key that the client could have read."""
    api_keys = [os.environ.get("QISKIT_IBM_TOKEN")]
    # A corrupt account file may be the cause of the error that is being redacted.
    with suppress(Exception):
        accounts = [service.active_account()] if service else QiskitRuntimeService.saved_accounts().values()
        api_keys.extend(account.get("token") for account in accounts)
    for api_key in filter(None, api_keys):
        text = text.replace(api_key, "[hidden]")
    return _CREDENTIAL_PATTERN.sub(r"\1[hidden]", text)


def call_service[T](
    action: Callable[[], T], service: QiskitRuntimeService | None = None, timeout: float | None = None
) -> T:
    """Return ``action()``, which uses IBM's client.

    Raises:
        ServiceError: For any exception of `action`, with the API key of `service` redacted.
        ServiceTimeoutError: After `timeout` seconds, by default `RESPONSE_TIMEOUT_SECONDS`. The call keeps running on
            its daemon thread.
    """
    future: Future[T] = Future()
    timeout = timeout or RESPONSE_TIMEOUT_SECONDS

    def redact_record(record: logging.LogRecord) -> bool:
        record.msg = redact_credentials(record.getMessage(), service)
        record.args = ()
        return True

    def run_action() -> None:
        # The client logs the text of some errors instead of raising them.
        logger = logging.getLogger("qiskit_ibm_runtime.qiskit_runtime_service")
        logger.addFilter(redact_record)
        try:
            future.set_result(action())
        except BaseException as error:
            future.set_exception(error)
        finally:
            logger.removeFilter(redact_record)

    thread = threading.Thread(target=run_action, daemon=True)
    thread.start()
    thread.join(timeout)
    if not future.done():
        raise ServiceTimeoutError(f"the request to IBM timed out after {timeout:g} s", is_transient=True)
    error = future.exception()
    if not isinstance(error, Exception):
        return future.result()
    # It is not chained to the original, whose text may contain the key.
    service_error = classify_error(error)
    service_error.args = (redact_credentials(str(service_error), service),)
    raise service_error
