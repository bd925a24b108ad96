"""What the watch has stored of each probe on each branch."""

from ..model.watch import Track
from .store import Records, Store


def tracks_in(store: Store) -> Records[Track]:
    return Records(store, "watch", Track)
