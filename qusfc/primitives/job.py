"""The job that a primitive returns."""

import uuid

from qiskit.primitives import BasePrimitiveJob, PrimitiveResult, PubResult
from qiskit.providers import JobStatus


class CompletedJob(BasePrimitiveJob):
    """A job whose result exists already. The primitives simulate inside `run`, so errors and Ctrl-C surface there."""

    def __init__(self, pub_results: list[PubResult]) -> None:
        super().__init__(str(uuid.uuid4()))
        self._result = PrimitiveResult(pub_results, metadata={"version": 2})

    def result(self) -> PrimitiveResult:
        return self._result

    def status(self) -> JobStatus:
        return JobStatus.DONE

    def done(self) -> bool:
        return True

    def running(self) -> bool:
        return False

    def cancelled(self) -> bool:
        return False

    def in_final_state(self) -> bool:
        return True

    def cancel(self) -> bool:
        """Return False, since a completed job cannot be cancelled."""
        return False
