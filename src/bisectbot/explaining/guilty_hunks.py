"""The smallest set of a culprit's hunks that gives its parent the failure.

Quick looks at likely sets find a small one. Careful runs then prove that it is enough, and that each hunk is needed.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..engine.linear_space import Arm
from ..engine.loop import OutOfBudgetError
from ..engine.narrowing import Narrower
from ..engine.trials import TrialResult
from ..history.hunks import Hunk, diff_of, hunks_between
from ..history.patches import applied
from ..model.results import Check, CheckState
from ..model.variants import Variant
from ..stats.minimise import minimise
from ..text import listed, plural
from .culprit import Culprit
from .dependencies import Needs, needs_among, with_needs
from .relevance import shortlists

MAX_HUNKS = 50_000
_MOST_TRIED_ALONE = 12
_MARGIN = 10  # the runs that chose a set count for it too, so it must be this much surer


@dataclass(frozen=True)
class Guilt:
    check: Check
    hunks: Sequence[Hunk] = ()  # the likeliest first
    tied: Sequence[Hunk] = ()
    variant: Variant | None = None  # the parent with them
    out_of_budget: bool = False
    in_all: int = 0


class Subsets:
    """The culprit's parent with some of its hunks."""

    def __init__(self, culprit: Culprit) -> None:
        self._culprit, self._base = culprit, culprit.parent
        self.hunks = hunks_between(culprit.repository, self._base.commit, culprit.itself.commit)
        self.variant = functools.cache(self._variant)
        self._costly: dict[str, bool] = {}

    def arm(self, hunks: frozenset[Hunk]) -> Arm:
        variant = self.variant(hunks)
        assert variant
        return Arm(f"its parent with {len(hunks):,} of {plural(len(self.hunks), 'hunk')}", variant)

    def tiers(self, hunks: Sequence[Hunk]) -> list[list[Hunk]]:
        """Those that take a new build or environment, and the others."""
        self._price(sorted({hunk.path for hunk in hunks} - self._costly.keys()))
        return [[hunk for hunk in hunks if self._costly[hunk.path] == costly] for costly in (True, False)]

    def _variant(self, hunks: frozenset[Hunk]) -> Variant | None:
        """None where git can't apply them, as when a file needs the place of a folder that stays."""
        if not hunks:
            return self._base
        commit = applied(self._culprit.repository, diff_of(hunks), self._base.commit, "Some hunks", merge=False)
        return self._culprit.patched(self._base, "some of the culprit's hunks", commit) if commit else None

    def _price(self, paths: list[str]) -> None:
        """Only the recipe knows which files it reads, so ask it about ever smaller groups of them."""
        keys_of, wanted = self._culprit.builds.keys_of, set(paths)
        variant = self.variant(frozenset(hunk for hunk in self.hunks if hunk.path in wanted))
        costly = not variant or keys_of(variant) != keys_of(self._base)
        if costly and len(paths) > 1:
            self._price(paths[: len(paths) // 2])
            self._price(paths[len(paths) // 2 :])
        else:
            self._costly |= dict.fromkeys(paths, costly)


@dataclass(frozen=True, kw_only=True)
class _HunkNarrower(Narrower[Hunk]):
    seems_untestable: Callable[[frozenset[Hunk]], bool]
    enough: list[frozenset[Hunk]]  # each set that has the effect is added

    def has_effect(self, changes: frozenset[Hunk], confidence: float | None = None) -> bool | None:
        if found := None if self.seems_untestable(changes) else super().has_effect(changes, confidence):
            self.enough.append(changes)
        return found

    def compare(self, whole: frozenset[Hunk], fewer: frozenset[Hunk]) -> tuple[float, TrialResult, TrialResult]:
        """With no hunk left it is the parent, whose proof the search has made."""
        if fewer:
            return super().compare(whole, fewer)
        confidence = 1 - (1 - self.trials.confidence) / _MARGIN
        with_them = self.trials.state_of(self.arm(whole), confidence)
        without = self.trials.state_of(self.arm(fewer), expected=self.cures)
        is_shown = with_them.broken == (not self.cures) and without.broken == self.cures
        return (confidence if is_shown else 0.0), with_them, without


class HunkSearch:
    def __init__(self, culprit: Culprit) -> None:
        self._culprit, self._subsets = culprit, Subsets(culprit)
        self.hunks = self._ranked = self._subsets.hunks
        self._enough = [frozenset(self.hunks)]  # the sets that were seen to have the effect
        self._narrower = _HunkNarrower(
            culprit.trials,
            self._subsets.arm,
            str,
            culprit.is_fix,
            seems_untestable=self._seems_untestable,
            enough=self._enough,
        )

    @functools.cached_property
    def _needs(self) -> Needs:
        culprit = self._culprit
        return needs_among(culprit.repository, culprit.parent.commit, culprit.itself.commit, self.hunks)

    def run(self) -> Guilt:
        return replace(self._guilt(), in_all=len(self.hunks))

    def _guilt(self) -> Guilt:
        if not self.hunks or len(self.hunks) > MAX_HUNKS:
            return _no_guilt("skipped", f"it has more than {MAX_HUNKS:,} hunks" if self.hunks else "it changes no file")
        try:
            if not self._narrower.has_effect(frozenset(self.hunks)):
                return _no_guilt("noted", "all of them together weren't seen to do it; its packages may be the cause")
            return self._proved(self._guess())
        except OutOfBudgetError:
            smallest = min(filter(None, self._enough), key=len)
            if len(smallest) == len(self.hunks):
                return Guilt(Check(name="hunks", state="skipped", detail="the budget ran out"), out_of_budget=True)
            detail = f"the budget ran out; {plural(len(smallest), 'hunk')} seemed enough, which is not proved"
            return Guilt(Check(name="hunks", state="noted", detail=detail), self._in_order(smallest), (), None, True)

    def _guess(self) -> frozenset[Hunk]:
        tiers = self._subsets.tiers
        *shorter, self._ranked = shortlists(self._culprit, self.hunks, self._needs)
        pool = _first_enough((tiers(shortlist)[1] for shortlist in shorter), self._seems_enough) or self._ranked
        return with_needs(minimise(tiers(pool), self._seems_enough), self._needs)

    def _seems_enough(self, chosen: Iterable[Hunk]) -> bool | None:
        """Together with those that they need."""
        hunks = with_needs(chosen, self._needs)
        broken = self._seems_broken(hunks)
        if enough := None if broken is None else broken != self._culprit.is_fix:
            self._enough.append(hunks)
        return enough

    def _seems_broken(self, hunks: frozenset[Hunk]) -> bool | None:
        return self._culprit.trials.seems_broken(self._subsets.arm(hunks)) if self._subsets.variant(hunks) else None

    def _seems_untestable(self, hunks: frozenset[Hunk]) -> bool:
        """A set that lacks a hunk which it needs gets one run, and only if that would show the hunk to be spare."""
        if with_needs(hunks, self._needs) == hunks:
            return not self._subsets.variant(hunks)
        one_short = any(hunks < other and len(other) == len(hunks) + 1 for other in self._enough)
        return not one_short or self._seems_broken(hunks) is None

    def _proved(self, guess: frozenset[Hunk]) -> Guilt:
        if len(self.hunks) == 1:  # the search has proved that
            proof = Check(name="hunks", state="confirmed", detail="it has only one")
            return Guilt(proof, self.hunks, (), self._subsets.variant(frozenset(self.hunks)))
        # With a tier for each hunk, the only sets tried are those that the proof needs anyway.
        found = self._narrower.has_effect(guess) and self._narrower.narrow([[one] for one in self._in_order(guess)])
        if not (found and found.proven):
            found = self._narrower.narrow(self._subsets.tiers(self._ranked))
        if not found.proven:
            return _no_guilt("contradicted", f"no set of them stood up to new runs: {found.proof.detail}")
        detail = found.proof.detail
        if found.tied:
            detail += f"; without {listed(map(str, found.tied))}, the rest can't be tested"
        variant = self._subsets.variant(frozenset(found.changes))
        # That the whole commit does it was known before.
        is_narrowed = len(found.changes) < len(self.hunks) or not found.tied
        check = Check(name="hunks", state="confirmed" if is_narrowed else "noted", detail=detail)
        return Guilt(check, self._in_order(found.changes), found.tied, variant)

    def _in_order(self, hunks: Iterable[Hunk]) -> list[Hunk]:
        return list(filter(set(hunks).__contains__, self._ranked))


def _first_enough(lists: Iterable[list[Hunk]], test: Callable[[list[Hunk]], bool | None]) -> list[Hunk] | None:
    """One hunk can make a whole list untestable, so the likeliest of such a list are tried alone too."""
    for hunks in lists:
        if enough := test(hunks):
            return hunks
        if enough is None and (alone := next(filter(test, ([hunk] for hunk in hunks[:_MOST_TRIED_ALONE])), None)):
            return alone
    return None


def _no_guilt(state: CheckState, detail: str) -> Guilt:
    return Guilt(Check(name="hunks", state=state, detail=detail))
