"""Where each probe's track is kept."""

from ..store.store import Records, Store
from .state import Track


def tracks_in(store: Store) -> Records[Track]:
    return Records(store, "watch", Track)
