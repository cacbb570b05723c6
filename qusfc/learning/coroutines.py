"""Coroutines that yield each step's requests and receive their estimates.

Learning is written in this form, so that it does not depend on a backend and several runs can share their batches.
"""

from collections.abc import Generator, Sequence
from typing import Any

from qusfc.backends.contract import Backend, Estimate, Request

type RequestCoroutine[T] = Generator[list[Request], list[Estimate], T]


def run_coroutine[T](coroutine: RequestCoroutine[T], backend: Backend) -> T:
    """Evaluate each step of `coroutine` on `backend`, and return its result."""
    try:
        requests = next(coroutine)
        while True:
            requests = coroutine.send(backend.run(requests))
    except StopIteration as stop:
        return stop.value


def merge_coroutines[T](coroutines: Sequence[RequestCoroutine[T]]) -> RequestCoroutine[list[T]]:
    """Run `coroutines` in lockstep, so that each step of them all is one batch, and on a device one job."""
    results: dict[int, T] = {}
    # What to send to each unfinished coroutine. None starts it.
    replies: dict[int, Any] = dict.fromkeys(range(len(coroutines)))
    while True:
        pending_requests = {}
        for index, reply in replies.items():
            try:
                pending_requests[index] = coroutines[index].send(reply)
            except StopIteration as stop:
                results[index] = stop.value
        if not pending_requests:
            return [results[index] for index in range(len(coroutines))]
        estimates = yield [request for requests in pending_requests.values() for request in requests]
        remaining = iter(estimates)
        replies = {index: [next(remaining) for _ in requests] for index, requests in pending_requests.items()}
