"""From many changes that have an effect together, a set from which none can be left out. It runs nothing itself."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

Change = TypeVar("Change", bound=Hashable)
# Whether these changes alone have the effect. None: that mixture can't be tested.
Test = Callable[[frozenset[Change]], bool | None]

_MOST_GROUPS = 16  # tried among changes that can't be left out singly


def minimise(tiers: Sequence[Sequence[Change]], test: Test[Change]) -> list[Change]:
    """All the changes together must have the effect, and none of them must lack it.

    The costliest tier comes first. Each is settled while the later ones are all on, and then stays as it is.
    So a tier of n changes is seen in about log2(n) + 1 new states for each one that matters, and in none if none does.
    """
    everything = [change for tier in tiers for change in tier]
    kept = frozenset(everything)
    for tier in tiers:
        kept, pool = kept.difference(tier), list(tier)
        while pool and not test(kept):
            last = _last_needed(kept, pool, test)
            kept, pool = kept | {pool[last]}, pool[:last]
    return _pruned([change for change in everything if change in kept], test)


def tied(changes: Sequence[Change], test: Test[Change]) -> list[Change]:
    """Those without which the rest can't be tested."""
    return [change for change in changes if test(frozenset(changes) - {change}) is None]


def _last_needed(kept: frozenset[Change], pool: Sequence[Change], test: Test[Change]) -> int:
    """The end of the shortest start of `pool` that gives `kept` the effect."""
    too_few, enough = 0, len(pool)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if test(kept.union(pool[:middle])) else (middle, enough)
    return enough - 1


def _pruned(changes: list[Change], test: Test[Change]) -> list[Change]:
    """A lucky pass keeps a needless change. Untestable mixtures keep whole groups, such as packages in lockstep."""
    while spare := _spare(changes, test):
        changes = [change for change in changes if change not in spare]
    return changes


def _spare(changes: Sequence[Change], test: Test[Change]) -> Sequence[Change]:
    kept = frozenset(changes)
    if single := next(((change,) for change in changes if test(kept - {change})), None):
        return single
    stuck = tied(changes, test)
    groups = (group for size in range(2, len(stuck)) for group in itertools.combinations(stuck, size))
    tried = [tuple(stuck), *itertools.islice(groups, _MOST_GROUPS)] if len(stuck) > 1 else []
    return next((group for group in tried if test(kept.difference(group))), ())
