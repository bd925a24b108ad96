"""Where a guard may have hidden the suspect's bug for a while.

If a commit took such a guard away, undoing the suspect cures the end, and yet the end owes its failure to that commit.
git shows the changes that came and went. Only those with some tie to the failure are worth a run.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...history.hunks import TOP_LEVEL
from ...history.later_edits import bare_hunks
from ...history.lines import descendants
from ...history.withdrawals import Withdrawal, ledger_of
from ..prior.diffs import is_code
from .suspect import Suspect

_MOST_READ_IN_FULL = 2000  # later commits. Of more, only the files with a tie are read.
_FEW_FILES = 20  # among no more than these, any one may well matter
_NAME = re.compile(r"[A-Za-z]\w*_\w+|[A-Z]\w*[a-z][A-Z]\w*")  # of several words, and so seldom shared by chance
_EVERYDAY_NAME = re.compile(r"Error$|Warning$")


@dataclass(frozen=True)
class Guard:
    taken_back: str
    last: str  # that commit's parent
    life: frozenset[str]  # the commits that had it


def possible_guards(suspect: Suspect, until: str) -> list[Guard]:
    """The oldest first, but for those under which a run has shown the suspect's change already."""
    ties = _Ties(suspect)
    paths = tuple(sorted({*ties.files, *suspect.ran})) if len(suspect.later) > _MOST_READ_IN_FULL else ()
    ledger = ledger_of(suspect.repository.path, suspect.sha, until, paths)
    any_may_matter = not paths and len(ledger.edited_files) <= _FEW_FILES
    guards = []
    for one in ledger.withdrawals.values():
        if one.taken_back not in suspect.later or all(map(suspect.is_idle, one.paths)):
            continue
        if any_may_matter or ties.hold_for(one):
            (last,) = suspect.later[one.taken_back]
            life = frozenset({one.made, *descendants(suspect.repository, one.made, last)} & suspect.later.keys())
            if last in life and not life & suspect.seen_with_the_change:
                guards.append(Guard(one.taken_back, last, life))
    return guards


def places_under(guards: Iterable[Guard], tested: Iterable[str]) -> list[str]:
    """Few more commits, such that each guard is in one of them or of those that are tested anyway."""
    known, places = set(tested), []
    for guard in guards:
        if not guard.life & known:
            known.add(guard.last)
            places.append(guard.last)
    return places


class _Ties:
    def __init__(self, suspect: Suspect) -> None:
        self._ran = suspect.ran
        own = bare_hunks(suspect.repository.path, suspect.parents[0], suspect.sha)
        code = [hunk for hunk in own if is_code(hunk.path)] or own
        frames = {path for seen in suspect.evidence.at_bad[-1:] for path, _ in seen.frames}
        changed = {hunk.path for hunk in code}
        self.files = frames | changed
        # That a sweeping commit touched a file says little.
        self._close_files = self.files if len(changed) <= _FEW_FILES else frames
        added, removed = (_names(line for hunk in code for line in hunk.changed(sign).values()) for sign in "+-")
        self._names = added ^ removed

    def hold_for(self, one: Withdrawal) -> bool:
        """It is in a file of the suspect or the traceback, uses a name that the suspect changes, or ran."""
        if one.paths & (self.files if one.is_a_revert else self._close_files):
            return True
        if any(map(is_code, one.paths)) and _names(one.lines) & self._names:
            return True
        if one.is_a_revert and one.paths & self._ran.keys():
            return True
        return any(name != TOP_LEVEL and name in self._ran.get(path, ()) for path, name in one.functions)


def _names(lines: Iterable[str]) -> set[str]:
    return {name for line in lines for name in _NAME.findall(line) if not _EVERYDAY_NAME.search(name)}
