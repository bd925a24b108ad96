"""Where a guard may have hidden the suspect's bug for a while.

If a commit took such a guard away, undoing the suspect cures the end, and yet the end owes its failure to that commit.
git shows the changes that came and went. Only those with some tie to the failure are worth a run.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...history.hunks import Hunk, diff_of, hunks_between
from ...history.later_edits import bare_hunks
from ...history.lines import descendants
from ...history.patches import applied
from ...history.rewrites import telling
from ...history.transplants import transplant
from ...history.withdrawals import Withdrawal, ledger_of
from ...model.variants import Patch
from ...text import plural
from ..prior.diffs import is_code
from ..undoing import OVERWRITING
from .gaps import TAKEN_OVER, Looks, gone_at, newest_first
from .suspect import MAKE_THEM_TESTABLE, CheckResult, Suspect, in_doubt
from .undoings import cures

_CHECK = "guards"
_MOST_GUARDS, _MOST_HUNKS = 4, 3  # each costs a run
_MOST_READ_IN_FULL = 2000  # later commits. Of more, only the files with a tie are read.
_FEW_FILES = 20  # among no more than these, any one may well matter
_NAME = re.compile(r"[A-Za-z]\w*_\w+|[A-Z]\w*[a-z][A-Z]\w*")  # of several words, and so seldom shared by chance
_EVERYDAY_NAME = re.compile(r"Error$|Warning$")


@dataclass(frozen=True)
class Guard:
    change: Withdrawal
    life: list[str]  # the commits that run with it, the newest first


def check_guards(suspect: Suspect) -> Iterator[CheckResult]:
    """One commit under each is tested. Where none can be, the guard is put back at the end."""
    guards, looks = possible_guards(suspect), Looks(suspect)
    known = suspect.seen_with_the_change()
    if healthy := looks.find_healthy(newest_first(suspect, _places_under(guards, known))[:_MOST_GUARDS]):
        yield gone_at(suspect, healthy)
        return
    unsettled = [guard for guard in guards if known.union(looks.unchanged).isdisjoint(guard.life)]
    hidden = [guard for guard in unsettled if not guard.life or set(guard.life) & set(looks.untestable)]
    untested = len(unsettled)
    for guard in hidden[-_MOST_GUARDS:]:
        found = _cures_if_put_back(suspect, guard.change)
        if found:
            yield _among_untestable_commits(suspect, guard)
            return
        if found is False:
            untested -= 1
    if looks.unchanged or untested:
        detail = looks.said("under a change that was later taken back")
        detail += f"; {plural(untested, 'such change')} went untested" if untested else ""
        doubt = TAKEN_OVER * untested / len(guards)
        yield CheckResult(_CHECK, "confirmed" if looks.unchanged else "skipped", detail, at_most=1 - doubt)


def possible_guards(suspect: Suspect) -> list[Guard]:
    """In the order in which they were taken back."""
    ties = _Ties(suspect)
    paths = tuple(sorted(ties.files)) if len(suspect.later) > _MOST_READ_IN_FULL else ()
    ledger = ledger_of(suspect.repository.path, suspect.sha, suspect.span.new, paths)
    any_may_matter = not paths and len(ledger.edited_files) <= _FEW_FILES
    later = (one for one in ledger.withdrawals.values() if one.taken_back in suspect.later)
    live = (one for one in later if not all(map(suspect.is_idle, one.paths)))
    return [Guard(one, _life(suspect, one)) for one in live if any_may_matter or ties.hold_for(one)]


def _life(suspect: Suspect, one: Withdrawal) -> list[str]:
    for change in suspect.space.carried:  # a patch that opens up a broken stretch may take the guard away too
        if change.commit == one.taken_back or one.made in dict(change.undoes):
            return []
    (last,) = suspect.later[one.taken_back]
    return newest_first(suspect, [one.made, *descendants(suspect.repository, one.made, last)])


def _places_under(guards: Iterable[Guard], tested: Iterable[str]) -> list[str]:
    """Few more commits, such that each guard is in one of them or of those that have been tested."""
    known, places = set(tested), []
    for guard in guards:
        if guard.life and known.isdisjoint(guard.life):
            known.add(guard.life[0])
            places.append(guard.life[0])
    return places


def _cures_if_put_back(suspect: Suspect, one: Withdrawal) -> bool | None:
    """Its commit may also be what made the others untestable, so its hunks are then tried one by one."""
    repository, end, name = suspect.repository, suspect.variant(suspect.span.new), f"a part of {one.made}"
    parent = repository.commit_id(f"{one.made}^")
    if parent is None:
        return None

    def cure(hunks: list[Hunk]) -> bool | None:
        part = applied(repository, diff_of(hunks), parent, name)
        result = transplant(repository, parent, part, end.commit, name, OVERWRITING).commit if part else end.commit
        if result == end.commit:
            return None
        return cures(suspect, end.but(patches=(*end.patches, Patch(name=name, result=result))))

    own = [hunk for hunk in hunks_between(repository, parent, one.made, context=1) if _is_part_of(one, hunk)]
    whole = cure(own) if own else None
    if whole is None and len(own) > 1 and any(cure([hunk]) for hunk in own[:_MOST_HUNKS]):
        return True
    return whole


def _is_part_of(one: Withdrawal, hunk: Hunk) -> bool:
    lines = telling(hunk.changed("+")) | telling(hunk.changed("-"))
    return bool(lines & one.lines) if lines else hunk.path in one.paths


def _among_untestable_commits(suspect: Suspect, guard: Guard) -> CheckResult:
    """Putting it back cures, so the suspect can't be named. A healthy commit would let the search go on."""
    if healthy := Looks(suspect).find_healthy(guard.life[-1:]):
        return gone_at(suspect, healthy)
    taken_back = guard.change.taken_back
    return in_doubt(
        suspect,
        _CHECK,
        f"putting back what {taken_back[:9]} took away cures too, and the commits that had it can't be tested",
        advice=(MAKE_THEM_TESTABLE,),
        other_candidates=(taken_back,),
    )


class _Ties:
    def __init__(self, suspect: Suspect) -> None:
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
        """It is in a file of the suspect or the traceback, or uses a name that the suspect changes."""
        if one.paths & (self.files if one.is_a_revert else self._close_files):
            return True
        return any(map(is_code, one.paths)) and bool(_names(one.lines) & self._names)


def _names(lines: Iterable[str]) -> set[str]:
    return {name for line in lines for name in _NAME.findall(line) if not _EVERYDAY_NAME.search(name)}
