"""Earlier spells of the same failure that the search came across: which commits began and ended them."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..engine.linear_space import Arm
from ..engine.loop import OutOfBudgetError
from ..history.lines import line_between
from ..model.results import Earlier
from ..stats.model import Verdict
from .checks.suspect import Suspect
from .space import CommitSpace

_MOST_UNTESTABLE = 4  # between two commits that differ, before the change between them is left unnamed


def earlier_changes(suspect: Suspect, whole: CommitSpace, known: Sequence[Earlier]) -> list[Earlier]:
    """`whole` is the range as it was asked for. The name doesn't rest on these, so the budget may end the hunt."""
    found = list(known)
    with suppress(OutOfBudgetError):
        for change in _Spells(suspect, whole).changes():
            found.append(change)
    inside = (one for one in dict.fromkeys(found) if one.commit in whole.nodes)
    return sorted(inside, key=lambda one: whole.nodes[one.commit])


class _Spells:
    def __init__(self, suspect: Suspect, whole: CommitSpace) -> None:
        self._suspect, self._whole = suspect, whole
        self._old_end_fails = whole.span.fix
        judge, seen = suspect.trials.judge(), dict[str, set[Verdict]]()
        for entry in suspect.trials.journal.entries:
            is_own = entry.purpose.is_a_run and not entry.purpose.is_a_hint
            if is_own and whole.node_of(entry.variant) is not None:
                seen.setdefault(entry.variant.source, set()).add(judge.verdict(entry.observation))
        self._fails = {
            sha: Verdict.FAIL in own for sha, own in seen.items() if (Verdict.FAIL in own) != (Verdict.PASS in own)
        }

    def changes(self) -> Iterator[Earlier]:
        repository, old, parent = self._whole.repository, self._whole.span.old, self._suspect.parents[0]
        odd = [sha for sha, fails in self._fails.items() if fails != self._old_end_fails]
        # Parents come first among the nodes, so with no odd commit this early, git needn't be asked.
        odd = [sha for sha in odd if self._whole.nodes[sha] < self._whole.nodes.get(parent, 0)]
        for sha in sorted(odd, key=self._whole.nodes.__getitem__):
            onwards = line_between(repository, sha, parent)
            if onwards[0] == sha and self._state(sha) == self._fails[sha]:
                line = [*line_between(repository, old, sha), *onwards[1:]]
                tested = [place for place, own in enumerate(line) if own in self._fails]
                for first, last in itertools.pairwise(tested):
                    if self._fails[line[first]] != self._fails[line[last]]:
                        yield from self._change_in(line[first : last + 1])
                return

    def _change_in(self, line: list[str]) -> Iterator[Earlier]:
        fails_at_first, untestable = self._fails[line[0]], set[str]()
        while between := [sha for sha in line[1:-1] if sha not in untestable]:
            middle = between[len(between) // 2]
            variant = self._whole.variant(self._whole.nodes[middle])
            if len(untestable) >= _MOST_UNTESTABLE or self._suspect.takes_a_slow_build(variant):
                return
            fails = None if self._suspect.mark_on(middle) else self._suspect.trials.seems_broken(self._arm(middle))
            if fails is None:
                untestable.add(middle)
            elif fails == fails_at_first:
                line = line[line.index(middle) :]
            else:
                line = line[: line.index(middle) + 1]
        if len(line) == 2 and list(map(self._state, line)) == [fails_at_first, not fails_at_first]:
            yield Earlier(commit=line[1], kind="fixed" if fails_at_first else "broke")

    def _arm(self, sha: str) -> Arm:
        return Arm("an earlier spell", self._whole.variant(self._whole.nodes[sha]))

    def _state(self, sha: str) -> bool | None:
        return self._suspect.trials.state_of(self._arm(sha)).broken
