"""A patch that applies at the bad end, and was seen to cure it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ..bisect.undoing import OVERWRITING, WHOLE, undone
from ..engine.linear_space import Arm
from ..history.hunks import Hunk, diff_of
from ..history.patches import applied, diff_as_text
from ..history.transplants import Way
from ..model.results import Check
from .culprit import Culprit

_MOST_SINGLE_HUNKS = 5


@dataclass(frozen=True)
class Revert:
    check: Check
    of: Literal["commit", "hunks"]
    patch: str | None = None  # None: it doesn't apply, or doesn't cure


def revert_commit(culprit: Culprit) -> Revert:
    return _try(culprit, culprit.itself.commit, "commit", "the whole commit", WHOLE)


def revert_hunks(culprit: Culprit, guilty: Sequence[Hunk], are_all: bool) -> Iterator[Revert]:
    """Until one cures. Later code may rely on some of them, and as each is needed, reverting any one may do.

    A revert that also takes away later edits of the same lines comes last.
    """
    singles = [[hunk] for hunk in guilty[:_MOST_SINGLE_HUNKS] if len(guilty) > 1]
    attempts = [(hunks, WHOLE) for hunks in (singles if are_all else [guilty, *singles])]
    for hunks, way in (*attempts, (guilty, OVERWRITING)):
        commit = applied(culprit.repository, diff_of(hunks), culprit.parent.commit, "Some hunks", merge=False)
        if not commit:
            continue
        what = f"the hunk at {hunks[0]}" if len(hunks) == 1 else "the guilty hunks"
        if way.overwrite:
            end = culprit.bad_end.commit
            if not undone(culprit.repository, commit, culprit.parent.commit, end, way).overwritten:
                return
            what += ", with the later edits of those lines"
        yield (found := _try(culprit, commit, "hunks", what, way))
        if found.patch:
            return


def _try(culprit: Culprit, changed: str, of: Literal["commit", "hunks"], what: str, way: Way) -> Revert:
    """`changed` is the parent with what is to be reverted. It is undone as in the search, whose runs count."""
    repository, end, name = culprit.repository, culprit.bad_end, f"revert of {what}"
    # The bad end may have been tested with patches, which the reader's lacks.
    tested, bare = (undone(repository, changed, culprit.parent.commit, onto, way) for onto in (end.commit, end.source))
    if tested.left_out or bare.left_out or bare.commit == end.source:
        return Revert(Check(name=name, state="skipped", detail="later commits overlap it"), of)
    found = culprit.trials.state_of(Arm(name, culprit.patched(end, f"revert of {changed}", tested.commit)))
    if found.broken is None:
        detail = f"the bad end then can't be tested: {found.why_not}"
        return Revert(Check(name=name, state="skipped", detail=detail), of)
    check = Check(name=name, state="contradicted" if found.broken else "confirmed", detail=f"the bad end then {found}")
    return Revert(check, of, None if found.broken else diff_as_text(repository, end.source, bare.commit))
