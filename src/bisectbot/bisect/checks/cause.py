"""A culprit must explain the newer end: undone there, it must take the failure away.

Beating its parent only shows that a commit once broke something. That may have been mended since, and the end's
failure be another commit's. So the suspect is undone at the end, in every way that we know:

- If that cures, its lines are the cause. A later commit is more to blame only if it wrote those lines again, or took
  away a guard. But an undoing that overwrites later edits says nothing if those may hold a cause of their own.
- If an undoing doesn't cure, a later commit has the same effect, and is searched for.
- If no undoing can be tested, it is undone at the latest commit where one can. From there onwards, commits are
  tested for a healthy gap, and the confidence allows for the gap that those tests could miss.
"""

from collections.abc import Iterator
from dataclasses import replace

from ...history.lines import line_between
from ...history.steps import last_where
from ..undoing import WHOLE, undoing
from .gaps import check_for_a_gap, check_reverts, check_writers
from .guards import check_guards
from .later_causes import check_the_next_cause, find_later_causes
from .overwriting import check_overwritten_edits
from .suspect import CheckResult, Suspect
from .undoings import Tried, try_undoings

_WHOLE_CHANGE = 0.75  # a commit that makes less of a metric's change can't undo it alone
_MOST_EARLIER_PLACES = 3


def check_cause(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    if suspect.sha == suspect.span.new:
        return
    end = "the good end" if suspect.span.fix else "the bad end"
    tried = try_undoings(suspect, suspect.span.new)
    if tried is None:
        detail = f"no undoing of it can be tested at {end}"
    else:
        detail = f"without {tried.undoing}, {end} {tried.found}"
    if tried and tried.cures:
        yield from check_writers(suspect, tried.undoing)
        yield from check_guards(suspect)
        doubt = check_overwritten_edits(suspect, name, tried.undoing, end)
        yield doubt or CheckResult(name, "confirmed", detail)
        return
    is_partial = (suspect.share or 1.0) < _WHOLE_CHANGE
    if is_partial:
        yield CheckResult(name, "noted", f"{detail}; other commits make the rest of the change")
        yield check_for_a_gap(suspect, suspect.sha)
        return
    if tried:
        yield from check_reverts(suspect)
        found = find_later_causes(suspect, name, tried, detail)
        if not found.acquits and not found.search_again:
            yield from check_writers(suspect, tried.undoing)
            yield from check_guards(suspect)
        if not found.acquits or found.is_last or (tried.undoing.is_exact and suspect.is_named):
            yield found
            return
    if suspect.is_named and suspect.carries_our_revert:
        detail = f"it differs from its parent only under a revert that we added, and {detail}"
        yield CheckResult(name, "contradicted", detail, acquits=True)
        return
    yield from check_guards(suspect)
    yield from _check_as_far_as_it_goes(suspect, name, detail)


def _check_as_far_as_it_goes(suspect: Suspect, name: str, at_the_end: str) -> Iterator[CheckResult]:
    tried = _latest_undoing(suspect) if suspect.is_named else None
    if tried is None:
        yield CheckResult(name, "skipped", at_the_end)
        yield check_for_a_gap(suspect, suspect.sha)
        return
    place = tried.undoing.variant.source
    detail = f"{at_the_end}; without {tried.undoing}, {place[:9]} {tried.found}"
    if tried.cures:
        yield from check_writers(suspect, tried.undoing)
        doubt = check_overwritten_edits(suspect, name, tried.undoing, place[:9])
        yield doubt or CheckResult(name, "confirmed", detail)
        yield check_for_a_gap(suspect, place)
        return
    yield from check_the_next_cause(suspect, tried, detail)
    found = check_for_a_gap(suspect, suspect.sha)
    yield replace(found, name=name, detail=f"{detail}; {found.detail}")


def _latest_undoing(suspect: Suspect) -> Tried | None:
    """At the last commit where all of it applies. If later code needs it even there, nearer to the suspect."""
    line = line_between(suspect.repository, suspect.sha, suspect.span.new)

    def all_of_it_applies(sha: str) -> bool:
        plain = suspect.variant(sha)
        found = undoing(suspect.repository, suspect.sha, suspect.parents[0], plain, WHOLE)
        return found.is_exact and found.variant != plain

    applies = last_where(line, all_of_it_applies)
    for _ in range(_MOST_EARLIER_PLACES):
        if not applies:
            break
        if tried := try_undoings(suspect, line[applies], most=1):
            return tried
        applies //= 2
    return None
