"""The results of `ci`, by its id."""

from ..model.ci import CiResult
from .store import Records, Store


def ci_results(store: Store) -> Records[CiResult]:
    return Records(store, "ci", CiResult)
