"""A patch that applies at the bad end, and was seen to cure it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ..bisect.changes import revert_of
from ..engine.linear_space import Arm
from ..history.hunks import Hunk, diff_of
from ..history.patches import applied, diff_as_text
from ..model.results import Check
from .culprit import Culprit

_MOST_SINGLE_HUNKS = 5


@dataclass(frozen=True)
class Revert:
    check: Check
    of: Literal["commit", "hunks"]
    patch: str | None = None  # None: it doesn't apply, or doesn't cure


def revert_commit(culprit: Culprit) -> Revert:
    return _try(culprit, culprit.itself.commit, "commit", "the whole commit")


def revert_hunks(culprit: Culprit, guilty: Sequence[Hunk]) -> Iterator[Revert]:
    """Until one cures. Later code may rely on some of them, and as each is needed, reverting any one may do."""
    singles = [[hunk] for hunk in guilty[:_MOST_SINGLE_HUNKS] if len(guilty) > 1]
    for hunks in (guilty, *singles):
        if commit := applied(culprit.repository, diff_of(hunks), culprit.parent.commit, "Some hunks", merge=False):
            what = f"the hunk at {hunks[0]}" if len(hunks) == 1 else "the guilty hunks"
            yield (found := _try(culprit, commit, "hunks", what))
            if found.patch:
                return


def _try(culprit: Culprit, changed: str, of: Literal["commit", "hunks"], what: str) -> Revert:
    """`changed` is the parent with what is to be reverted."""
    repository, end, name = culprit.repository, culprit.bad_end, f"revert of {what}"
    change = revert_of(repository, changed, culprit.parent.commit)  # as in the search's own check, whose runs count
    # The bad end may have been tested with patches, which the reader's lacks.
    tested, bare = (applied(repository, change.diff, onto, change.name) for onto in (end.commit, end.source))
    if not tested or not bare:
        return Revert(Check(name=name, state="skipped", detail="later commits overlap it"), of)
    found = culprit.trials.state_of(Arm(name, culprit.patched(end, change.name, tested)))
    if found.broken is None:
        return Revert(
            Check(name=name, state="skipped", detail=f"the bad end then can't be tested: {found.why_not}"), of
        )
    check = Check(name=name, state="contradicted" if found.broken else "confirmed", detail=f"the bad end then {found}")
    return Revert(check, of, None if found.broken else diff_as_text(repository, end.source, bare))
