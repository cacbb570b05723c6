"""The limit on a device's QPU seconds."""

from qusfc.backends.device.ledger import Ledger
from qusfc.errors import BudgetError
from qusfc.validation import check_float


class Budget:
    """A limit on QPU seconds, and the usage that counts against it.

    Attributes:
        limit: The maximum QPU seconds of all runs together, or None for no limit.
    """

    def __init__(self, limit: float | None) -> None:
        self.limit = None if limit is None else check_float("budget", limit, 0)
        self.ledger = Ledger()

    def check_estimate(self, estimated_seconds: float) -> None:
        """Raise `BudgetError` if a simulated job of `estimated_seconds` would exceed the limit."""
        used_seconds = self.ledger.get_used_seconds()
        if self.limit is not None and estimated_seconds > self.limit - used_seconds:
            raise BudgetError(
                f"the next job, of about {estimated_seconds:.1f} QPU seconds, would exceed budget={self.limit:g}: "
                f"{used_seconds:.1f} are spent. Raise the budget to continue."
            )

    def record_unjournalled_usage(self, seconds: float) -> None:
        """Count usage that no journal records: a simulated job, or a result loaded from a store."""
        self.ledger.unjournalled_seconds += seconds
