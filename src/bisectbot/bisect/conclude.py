"""From a search's first conclusion to its last: a check may send it on, and a patch may open up a broken stretch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..engine.linear_space import Arm
from ..engine.loop import Loop, OutOfBudgetError
from ..engine.searching import search
from ..engine.space import Evidence
from ..stats.model import Conclusion, Ending
from .changes import Change, change_of, revert_of
from .checks.suspect import CheckResult, Suspect
from .checks.verify import verify
from .space import CommitSpace

_MOST_STRETCHES = 3  # that overlap, each with a patch of its own
_LOOKS = 5  # for a commit of the stretch that a patch applies to


@dataclass(frozen=True)
class Settled:
    space: CommitSpace
    evidence: Evidence
    conclusion: Conclusion
    checks: tuple[CheckResult, ...] = ()

    @property
    def names_a_commit(self) -> bool:
        return self.conclusion.ending is Ending.CULPRIT and not any(check.acquits for check in self.checks)


def settle(found: Settled, loop: Loop, patches_left: int = _MOST_STRETCHES) -> Settled:
    """`found` holds, as its checks, what sent the search here."""
    if found.conclusion.ending not in (Ending.CULPRIT, Ending.RANGE):
        return found
    suspect = Suspect(loop, found.space, found.evidence, found.conclusion)
    checks = tuple(verify(suspect))
    if checks and (again := checks[-1].search_again):
        return settle(Settled(again, *search(again, loop), (*found.checks, checks[-1])), loop, patches_left)
    if found.conclusion.ending is Ending.RANGE and patches_left:
        for space in _mended(found, suspect):
            # Only a name is taken from there. A narrower range could leave out the commit that made the patch.
            attempt = settle(Settled(space, *search(space, loop), found.checks), loop, patches_left - 1)
            if attempt.names_a_commit:
                return attempt
    return replace(found, checks=(*found.checks, *checks))


def _mended(found: Settled, suspect: Suspect) -> Iterator[CommitSpace]:
    """With the commit that ended the stretch as a patch, and then with the revert of the one that began it."""
    space, repository, blocked = found.space, suspect.repository, found.evidence.search.tally.given_up
    stretch = [node for node in found.conclusion.nodes if blocked[node] and node not in found.evidence.marks]
    if not stretch:
        return
    first = space.names[min(stretch)]
    changes: list[Change] = [change_of(repository, suspect.sha)] if space.span.parents[suspect.sha] else []
    changes += [revert_of(repository, first, parent) for parent in space.span.parents[first][:1]]
    for change in changes:
        if change.name in [carried.name for carried in space.carried]:
            continue
        mended = space.over(space.span, also=[replace(change, only=frozenset(space.names[node] for node in stretch))])
        # The middle first. At its edges a patch only repeats the commit before the stretch, or the one after it.
        nearest = sorted(stretch, key=lambda node: abs(node - stretch[len(stretch) // 2]))[:_LOOKS]
        hopeless = mended.known_untestable(suspect.trials.journal.entries)
        changed = (node for node in nearest if node not in hopeless and mended.variant(node) != space.variant(node))
        variant = next(map(mended.variant, changed), None)
        try:
            if variant and suspect.trials.state_of(Arm("with a patch", variant)).broken is not None:
                yield mended
        except OutOfBudgetError:
            return
