"""The results of `shrink`, by its id."""

from ..model.shrinking import Shrunk
from .store import Records, Store


def shrink_results(store: Store) -> Records[Shrunk]:
    return Records(store, "shrink", Shrunk)
