"""The user's IBM account: which instance may be billed, and the backend and sampler on it."""

from collections.abc import Mapping, Sequence
from functools import partial

lazy from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService, SamplerV2
lazy from requests.adapters import HTTPAdapter, Retry

from qusfc.backends.device.ibm.calls import call_service
from qusfc.backends.device.ibm.service_errors import ServiceError
from qusfc.backends.device.sampler_options import check_sampler_options
from qusfc.errors import InputError, require_extra

_MAX_USER_TAGS = 7


def open_backend(name: str, instance: str | None) -> IBMBackend:
    """Open the device `name` with the saved account: on `instance`, or by default on an Open-plan instance."""
    with require_extra("ibm"):
        import qiskit_ibm_runtime  # noqa: F401

    try:
        # Without "auto", a saved default instance would override the client's own preference for the Open plan.
        instances = call_service(lambda: QiskitRuntimeService(instance=instance or "auto").instances())
        for crn in _select_instances(instances, instance):
            backend = call_service(partial(_find_backend, name, crn))
            if backend is not None:
                return backend
    except ServiceError as error:
        if error.is_transient:
            raise
        raise InputError(f"cannot open {name} with the saved IBM account (see docs/how-to/ibm.md): {error}") from None
    scope = f"the instance {instance}" if instance else "any Open-plan instance (a paid one is used only if named)"
    raise InputError(f"IBM lists no device {name} on {scope}")


def _find_backend(name: str, crn: str) -> IBMBackend | None:
    service = QiskitRuntimeService(instance=crn)
    # `service.backends` turns every error in these two requests into an empty list.
    client = service._get_api_client()
    if not any(device["name"] == name for device in client.list_backends()):
        return None
    client.backend_configuration(name)
    backends = service.backends(name, use_fractional_gates=False)
    if not backends:
        raise ServiceError(f"IBM lists {name}, but a request for its details failed", is_transient=True)
    return backends[0]


def _select_instances(instances: Sequence[Mapping[str, str]], requested: str | None) -> list[str]:
    """Return the CRNs that may be billed: that of the `requested` name or CRN, or for None those on the Open plan."""
    if requested is None:
        return [instance["crn"] for instance in instances if instance.get("plan") == "open"]
    crns = [instance["crn"] for instance in instances if requested in (instance["crn"], instance.get("name"))]
    if len(crns) > 1:
        raise InputError(f"instance={requested!r} matches {len(crns)} instances: pass one CRN of {', '.join(crns)}")
    return crns


def check_instance(backend: IBMBackend, requested: str | None) -> str:
    """Return the CRN to which the backend's jobs are billed. Raise unless it is `requested`, or free by default."""
    crn = backend._instance  # the client has no public attribute for it
    instances = call_service(backend.service.instances, backend.service)
    if crn in _select_instances(instances, requested):
        return crn
    if requested is None:
        raise InputError(
            f"{backend.name} is on an instance that is not on the Open plan: name it with --instance to use it"
        )
    names = {instance["crn"]: instance.get("name") for instance in instances}
    raise InputError(f"{backend.name} would be charged to the instance {names.get(crn, crn)}, not to {requested}")


def disable_submission_retries(backend: IBMBackend) -> None:
    """Stop the client from repeating ``POST /jobs`` after a server error: IBM may run and bill every copy."""
    http_session = backend.service._get_api_client(backend._instance)._session
    url = f"{http_session.base_url}/jobs"
    policy = http_session.get_adapter(url).max_retries
    # Unlike the client's subclass, urllib3's own policy repeats only idempotent requests.
    idempotent_policy = Retry(
        total=policy.total,
        connect=policy.connect,
        backoff_factor=policy.backoff_factor,
        status_forcelist=policy.status_forcelist,
    )
    http_session.mount(url, HTTPAdapter(max_retries=idempotent_policy))


def resolve_sampler(backend: IBMBackend, user_sampler: SamplerV2 | None) -> SamplerV2:
    """Return `user_sampler` or a new sampler. Raise for options under which a billed result could be unreadable."""
    try:
        sampler = user_sampler or SamplerV2(mode=backend)
    except ValueError:  # a new sampler joins an open Session or Batch, which must be on the same backend object
        raise InputError("a Session or Batch is open: pass its SamplerV2(mode=...) as the backend") from None
    options = sampler.options
    if options.environment.private:
        raise InputError(
            "the sampler has environment.private=True, so a result can be read only once and a connection error "
            "would lose it: set it to False"
        )
    check_sampler_options(options, is_local=False)
    tag_count = len(options.environment.job_tags or ())
    if tag_count > _MAX_USER_TAGS:
        raise InputError(f"the sampler has {tag_count} job_tags: use at most {_MAX_USER_TAGS}, since qusfc adds one")
    return sampler
