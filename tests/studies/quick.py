"""One small reproduction, shared by the tests of the studies, the plots and the report."""

from functools import cache

from qusfc.studies.paper import reproduce
from qusfc.studies.paper_results import QUICK_CONFIG, PaperResults

SEED = 1


@cache
def get_quick_results() -> PaperResults:
    return reproduce(SEED, QUICK_CONFIG)
