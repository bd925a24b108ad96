"""From a search's first conclusion to its last: a check may send it on, and a patch may open up a broken stretch."""

from contextlib import suppress
from dataclasses import dataclass, replace

from ..engine.loop import Loop, OutOfBudgetError
from ..engine.space import Evidence
from ..model.results import Earlier
from ..stats.model import Conclusion, Ending
from .checks.suspect import CheckResult, Suspect
from .checks.verify import verify
from .earlier import earlier_changes
from .neighbours import good_end_does_not_build, with_other_good_ends
from .rehearsal import search_with_checks_ahead
from .space import CommitSpace
from .stretches import likely_stretch, mended_spaces

_MOST_STRETCHES = 3  # that overlap, each with a patch of its own


@dataclass(frozen=True)
class Settled:
    space: CommitSpace
    evidence: Evidence
    conclusion: Conclusion
    checks: tuple[CheckResult, ...] = ()
    earlier: tuple[Earlier, ...] = ()

    @property
    def names_a_commit(self) -> bool:
        return self.conclusion.ending is Ending.CULPRIT and not any(check.acquits for check in self.checks)


def search_and_settle(space: CommitSpace, loop: Loop) -> Settled:
    return _finish(space, _search(space, loop, (), _MOST_STRETCHES), loop)


def settle(found: Settled, loop: Loop) -> Settled:
    """For a search that has been made already."""
    return _finish(found.space, _settle(found, loop, _MOST_STRETCHES), loop)


def _finish(asked: CommitSpace, settled: Settled, loop: Loop) -> Settled:
    if settled.space is asked and good_end_does_not_build(settled.evidence, settled.conclusion):
        settled = _from_a_neighbour(settled, loop)
    if _was_narrowed_on_stale_builds(asked, settled):
        why = tuple(check for check in settled.checks if not check.earlier)
        settled = _search(asked.over(asked.span, base=settled.space.base), loop, why, _MOST_STRETCHES)
    earlier = [one for check in settled.checks for one in check.earlier]
    if settled.names_a_commit:
        suspect = Suspect(loop, settled.space, settled.evidence, settled.conclusion)
        earlier = earlier_changes(suspect, asked.over(asked.span, base=settled.space.base), earlier)
    return replace(settled, earlier=tuple(earlier))


def _was_narrowed_on_stale_builds(asked: CommitSpace, settled: Settled) -> bool:
    """The search went on from a commit that had seemed healthy, and that fails on a build of its own."""
    is_narrowed = any(check.earlier for check in settled.checks)
    has_other_builds = settled.space.base != asked.base
    return is_narrowed and has_other_builds and settled.conclusion.ending in (Ending.GOOD_FAILS, Ending.MACHINE_CHANGED)


def _search(space: CommitSpace, loop: Loop, checks: tuple[CheckResult, ...], patches_left: int) -> Settled:
    """`checks` are what sent the search here.

    To show that all of a stretch is untestable takes many runs, so a patch is tried as soon as its edges are known.
    """
    found = Settled(space, *search_with_checks_ahead(space, loop, likely_stretch if patches_left else None), checks)
    if found.conclusion.ending is Ending.RANGE and not found.conclusion.confidence:
        if named := _with_a_patch(found, loop, patches_left):
            return named
        found = Settled(space, *search_with_checks_ahead(space, loop), checks)
    return _settle(found, loop, patches_left)


def _settle(found: Settled, loop: Loop, patches_left: int) -> Settled:
    if found.conclusion.ending not in (Ending.CULPRIT, Ending.RANGE):
        return found
    if found.conclusion.ending is Ending.RANGE and (named := _with_a_patch(found, loop, patches_left)):
        return named
    checks = tuple(verify(Suspect(loop, found.space, found.evidence, found.conclusion)))
    if checks and (again := checks[-1].search_again):
        return _search(again, loop, (*found.checks, checks[-1]), patches_left)
    return replace(found, checks=(*found.checks, *checks))


def _with_a_patch(found: Settled, loop: Loop, patches_left: int) -> Settled | None:
    """Only a name is taken from there. A narrower range could leave out the commit that made the patch."""
    suspect = Suspect(loop, found.space, found.evidence, found.conclusion)
    with suppress(OutOfBudgetError):
        for space in mended_spaces(suspect, found.conclusion.nodes) if patches_left else ():
            attempt = _search(space, loop, found.checks, patches_left - 1)
            if attempt.names_a_commit:
                return attempt
    return None


def _from_a_neighbour(found: Settled, loop: Loop) -> Settled:
    for space in with_other_good_ends(found.space, found.evidence, loop):
        given, used = (loop.journal.commit(one.span.good).label for one in (found.space, space))
        said = f"{given} doesn't build, so {used} took its place"
        note = CheckResult("the good end", "noted", said, summary=f"The good end {said}.")
        attempt = _search(space, loop, (note,), _MOST_STRETCHES)
        is_no_good = attempt.conclusion.ending is Ending.GOOD_FAILS
        if not is_no_good and not good_end_does_not_build(attempt.evidence, attempt.conclusion):
            return attempt
    return found
