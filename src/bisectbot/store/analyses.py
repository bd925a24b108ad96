"""The stored findings of `explain`, by the id of the search."""

from ..model.analyses import Analysis
from ..model.results import Result
from .store import Records, Store


def analyses(store: Store) -> Records[Analysis]:
    return Records(store, "analysis", Analysis)


def analysis_of(store: Store, result: Result) -> Analysis | None:
    """None also if the search has gone on since, and names another commit now."""
    found = analyses(store).get(result.id)
    return found if found and found.culprit == result.culprit else None
