"""Undoing the suspect doesn't cure the end, so a later commit has the same effect. Which does the end owe it to?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...engine.linear_space import Arm
from ...engine.loop import OutOfBudgetError
from ...engine.searching import search
from ...history.ranges import range_between
from ...stats.model import Ending
from ...text import listed
from ..changes import Change, patched, revert_of
from ..space import CommitSpace
from ..undoing import OVERWRITING, WHOLE, undoing
from .builds import again_with_own_builds, shares_builds
from .gaps import as_earlier, editors_of_its_files, gone_at
from .suspect import MAKE_THEM_TESTABLE, CheckResult, Suspect, in_doubt
from .undoings import Tried, cures

_MOST_CAUSES = 3  # after the suspect
Pair = tuple[str, str]  # a commit and its parent, or the testable commits around a range


def find_later_causes(suspect: Suspect, name: str, tried: Tried, detail: str) -> CheckResult:
    """Undo one cause after another, and search on from each, until the end is cured."""
    end, own = suspect.span.new, (suspect.sha, suspect.parents[0])
    is_gone = tried.undoing.variant == suspect.variant(end)
    later: list[Pair] = []  # the newest first
    others: list[str] = []
    hidden: list[str] = []  # the commits of those causes that are only known as a range
    without_it = space = suspect.space.starting_at(suspect.sha, [revert_of(own, way=tried.undoing.way)])
    while len(later) < _MOST_CAUSES and (pair := _next_cause(suspect, space)):
        if _is_healthy(suspect, pair[1]):
            return gone_at(suspect, pair[1])
        second = pair[0]
        is_a_range = list(space.span.parents[second]) != [pair[1]]  # as is a merge, whose branch is undone with it
        if is_a_range:  # it may hold the suspect's own revert, which must not be undone with the rest
            hidden += _commits_of(suspect, pair)
            after, before = (space.variant(space.nodes[sha]).commit for sha in pair)
            pair = after, before
        alone = _cure_the_end(suspect, [pair])
        if alone or (is_gone and (alone is None or is_a_range)):
            return _not_needed(suspect, detail, space)
        later.insert(0, pair)
        others.append(second)
        together, revert = _undo_at_the_end(suspect, [*later, own])
        if together:
            without_the_others = _cure_the_end(suspect, later)
            if without_the_others:
                return _not_needed(suspect, detail, without_it)
            if hidden:
                return _may_have_been_mended(suspect, name, detail, [*hidden, *others])
            if without_the_others is False:
                if shares_builds(suspect):  # the name would rest on undoings that may have had stale builds
                    return again_with_own_builds(suspect, "own builds", "two commits seemed to be causes")
                doubt = _may_owe_it_to_overwriting(suspect, name, detail, later, revert)
                return doubt or _still_a_cause(name, tried, detail, others)
        if together is not False or second == end:
            break
        space = suspect.space.starting_at(second, [revert])
    advice = "A later commit has the same effect. Search on from this one, with its revert as a `--patch`."
    return CheckResult(name, "contradicted", detail, acquits=True, advice=(advice,), other_candidates=tuple(others))


def find_the_later_edit(suspect: Suspect, name: str, end: str, edits: Sequence[str]) -> CheckResult:
    """The end is healthy with the suspect's lines as it wrote them, so it owes its failure to an edit of them."""
    detail = f"{end} is cured by undoing later edits alone, with its own change kept"
    revert = revert_of((suspect.sha, suspect.parents[0]), way=WHOLE)
    space = suspect.space.starting_at(suspect.sha, [revert])
    pair = _next_cause(suspect, space)
    if pair is None:
        advice = "Read the later commits that edit its lines, or the lines around them."
        return CheckResult(name, "contradicted", detail, acquits=True, advice=(advice,), other_candidates=tuple(edits))
    if _is_healthy(suspect, pair[1]):
        return gone_at(suspect, pair[1])
    return _not_needed(suspect, detail, space)


def check_the_next_cause(suspect: Suspect, tried: Tried, detail: str) -> Iterator[CheckResult]:
    """For an undoing that didn't cure a commit before the end, and can't be carried further."""
    ends = suspect.sha, tried.undoing.variant.source
    span = range_between(suspect.repository, *(ends[::-1] if suspect.span.fix else ends))
    revert = revert_of((suspect.sha, suspect.parents[0]), way=tried.undoing.way)
    pair = _next_cause(suspect, suspect.space.over(span, [revert]))
    if pair and _is_healthy(suspect, pair[1]):
        yield gone_at(suspect, pair[1])
    elif pair and _cure_the_end(suspect, [pair]):
        so_far = replace(revert, only=frozenset(span.parents))
        yield _not_needed(suspect, detail, suspect.space.starting_at(suspect.sha, [so_far]))


def _next_cause(suspect: Suspect, space: CommitSpace) -> Pair | None:
    # A search learns the failure from its own bad end, and the revert may have given that another one.
    if cures(suspect, space.variant(space.problem.new)) is not False:
        return None
    _, conclusion = search(space, suspect.trials.loop)
    if conclusion.ending is Ending.BUDGET:
        raise OutOfBudgetError
    if conclusion.ending not in (Ending.CULPRIT, Ending.RANGE) or conclusion.after is None:
        return None
    return space.names[conclusion.after], space.names[conclusion.before[0]]


def _commits_of(suspect: Suspect, pair: Pair) -> list[str]:
    return suspect.repository.git("rev-list", "--reverse", f"{pair[1]}..{pair[0]}").split()


def _is_healthy(suspect: Suspect, sha: str) -> bool:
    """A commit on another branch never had the suspect's change, so it shows no gap."""
    return sha in suspect.later and suspect.has_the_change(sha) is False


def _cure_the_end(suspect: Suspect, pairs: Sequence[Pair]) -> bool | None:
    return _undo_at_the_end(suspect, pairs)[0]


def _undo_at_the_end(suspect: Suspect, pairs: Sequence[Pair]) -> tuple[bool | None, Change]:
    """Whether it cures, and the revert with which that could be tested."""
    end, cured = suspect.variant(suspect.span.new), suspect.span.fix
    for way in (OVERWRITING, replace(OVERWRITING, keep_names=True)):
        revert = revert_of(*pairs, way=way)
        variant = patched(suspect.repository, end, [revert])
        if variant.builds != "wheels" or suspect.builds.keys_of(variant).wheel:
            broken = suspect.state_if_undone(Arm("revert", variant)).broken
            if broken is not None:
                return broken == cured, revert
    return None, revert


def _not_needed(suspect: Suspect, detail: str, space: CommitSpace) -> CheckResult:
    return CheckResult(
        "an earlier cause",
        "noted",
        f"{suspect.label}: {detail}",
        summary=f"{suspect.label} had the same effect first, but the newer end doesn't owe it to that commit.",
        search_again=space,
        earlier=as_earlier(suspect),
    )


def _may_have_been_mended(suspect: Suspect, name: str, detail: str, later: Sequence[str]) -> CheckResult:
    """Undoing a whole range also undoes a fix in it. That makes the suspect seem a cause, though it no longer is."""
    return in_doubt(
        suspect,
        name,
        f"{detail}; untestable commits hide another cause, and may hide a fix of this one",
        advice=(MAKE_THEM_TESTABLE,),
        summary="" if suspect.is_named else "Later commits may have taken over as the cause, and are listed too.",
        other_candidates=tuple(dict.fromkeys(later)),
        is_last=True,
    )


def _may_owe_it_to_overwriting(
    suspect: Suspect, name: str, detail: str, later: Sequence[Pair], joint: Change
) -> CheckResult | None:
    """Undone with the later ones it cures. But does it without taking along other commits' edits, and their bugs?"""
    repository, own, way = suspect.repository, (suspect.sha, suspect.parents[0]), joint.way or OVERWRITING
    without_the_others = patched(repository, suspect.variant(suspect.span.new), [revert_of(*later, way=way)])
    cure = undoing(repository, *own, without_the_others, way)
    if not cure.made.overwritten:
        return None
    careful = undoing(repository, *own, without_the_others, replace(way, overwrite=False))
    if cures(suspect, careful.variant):
        return None
    return in_doubt(
        suspect,
        name,
        f"{detail}; it takes undoing other commits too, and later edits of its lines, which may hold the cause",
        other_candidates=tuple(editors_of_its_files(suspect, cure)),
        is_last=True,
    )


def _still_a_cause(name: str, tried: Tried, detail: str, later: Sequence[str]) -> CheckResult:
    others = listed(sha[:9] for sha in later)
    if not tried.undoing.is_complete:  # they may only have moved the rest of its change out of reach
        return CheckResult(name, "confirmed", f"undone together with {others}, it cures the newer end")
    if len(later) == 1:
        advice = f"Reverting it alone isn't enough: a later commit, {others}, has the same effect."
    else:
        advice = f"Reverting it alone isn't enough: later commits, {others}, have the same effect."
    detail = f"{detail}, because of {others}; only undoing them together cures it"
    return CheckResult(name, "noted", detail, advice=(advice,))
