"""Errors of IBM's client, classified as transient or permanent."""

from collections.abc import Iterator
from json import JSONDecodeError

lazy from requests import RequestException

from qusfc.errors import BackendError


class ServiceError(BackendError):
    """A call to IBM's client failed.

    Attributes:
        status: The HTTP status of the response, if there was one.
        is_transient: Whether the same call may succeed later: an outage, a lost connection or a rate limit.
        error_type: The type of the exception that the client raised.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        is_transient: bool = False,
        error_type: type[Exception] = Exception,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.is_transient = is_transient
        self.error_type = error_type


class ServiceTimeoutError(ServiceError):
    """A call is still blocked on its thread, and may yet take effect."""


def classify_error(error: Exception) -> ServiceError:
    """Classify an exception of the client by its causes. The message is not yet redacted.

    The client's own types and messages are unreliable: it reports an outage at sign-in as an invalid token.
    """
    if isinstance(error, ServiceError):
        return error
    causes = list(_iterate_causes(error))
    status = next(filter(None, map(_get_http_status, causes)), None)
    if status is None:
        network_errors = (RequestException, ConnectionError, TimeoutError, JSONDecodeError)
        is_transient = any(isinstance(cause, network_errors) for cause in causes)
    else:
        is_transient = status in (408, 429) or status >= 500
    reported_error = causes[-1] if is_transient else error
    message = f"{type(reported_error).__name__}: {reported_error}"
    return ServiceError(message, status=status, is_transient=is_transient, error_type=type(error))


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the chain down to the first HTTP or connection error. ``raise ... from None`` keeps `__context__`."""
    while error is not None:
        yield error
        if _get_http_status(error) or isinstance(error, RequestException):
            return
        error = error.__cause__ or error.__context__


def _get_http_status(error: BaseException) -> int | None:
    # `requests` keeps the status on the response. IBM's exceptions keep it themselves, and use -1 for none.
    source = error.response if isinstance(error, RequestException) else error
    status = getattr(source, "status_code", None) or 0
    return status if status >= 400 else None
