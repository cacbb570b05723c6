"""The execution options that the runs of a study share, and the derivation of their seeds."""

import hashlib
from typing import NamedTuple

from qusfc.backends.contract import Backend
from qusfc.numerics.streams import choose_seed
from qusfc.runner.result_store import ResultStore
from qusfc.runner.runner import Runner
from qusfc.storage.paths import FilePath


class ExecutionOptions(NamedTuple):
    """The options of a `Runner`. None of them changes a result."""

    store: FilePath | None = None
    workers: int | None = None
    progress: bool | str = False

    def with_progress_label(self, label: str) -> ExecutionOptions:
        """Return a copy whose progress bar, if it has one, shows `label`."""
        return self._replace(progress=label if self.progress else False)

    def create_runner(self, backend: Backend | None = None) -> Runner:
        """Return a runner that has not started. This validates the options against `backend`, and writes nothing."""
        return Runner(self.store, self.workers, progress=self.progress, backend=backend)

    def resolve_seed(self, seed: int | None) -> int:
        """Return `seed`, or if it is None the store's, so that a repeated call finds its results. Creates the store."""
        validated_seed = choose_seed(seed)
        if self.store is None:
            return validated_seed
        default_seed = ResultStore(self.store).get_default_seed()
        return default_seed if seed is None else validated_seed


def derive_seed(seed: int, *labels: object) -> int:
    """Return the seed of the run with these labels, so that runs are independent and adding one changes no other."""
    text = " ".join(map(str, (seed, *labels)))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6])
