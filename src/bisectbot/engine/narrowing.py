"""Which of several changes to a set-up matter: minimise by real runs, then prove that each one left is needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

from ..model.results import Check
from ..stats.minimise import Change, minimise, tied
from .linear_space import Arm
from .trials import TrialResult, Trials

# After a proof has failed, some mixture was misjudged. All are then judged again, with this share of the error allowed.
_SHARES_OF_THE_ERROR = (1.0, 0.03, 0.001)


@dataclass(frozen=True)
class Narrowed(Generic[Change]):
    changes: list[Change]
    tied: list[Change]  # the rest can't be tested without these
    proof: Check
    confidence: float  # of the weakest part of the proof

    @property
    def proven(self) -> bool:
        return self.proof.state == "confirmed"


@dataclass(frozen=True)
class Narrower(Generic[Change]):
    trials: Trials
    arm: Callable[[frozenset[Change]], Arm]
    name: Callable[[Change], str]
    cures: bool = False  # the effect sought is a pass, not a failure

    def narrow(self, tiers: Sequence[Sequence[Change]]) -> Narrowed[Change]:
        """All of them together are known to have the effect."""
        for share in _SHARES_OF_THE_ERROR:

            def test(changes: frozenset[Change], share: float = share) -> bool | None:
                return self.has_effect(changes, 1 - share * (1 - self.trials.confidence))

            changes = minimise(tiers, test)
            stuck = tied(changes, test)
            found = Narrowed(changes, stuck, *self._prove(changes, stuck, test))
            if found.proven:
                break
        return found

    def has_effect(self, changes: frozenset[Change], confidence: float | None = None) -> bool | None:
        broken = self.trials.state_of(self.arm(changes), confidence).broken
        return None if broken is None else broken != self.cures

    def compare(self, whole: frozenset[Change], fewer: frozenset[Change]) -> tuple[float, TrialResult, TrialResult]:
        """The confidence that only the whole set has the effect, and what each showed."""
        order = -1 if self.cures else 1
        confidence, *found = self.trials.differ(*(self.arm(whole), self.arm(fewer))[::order])
        with_them, without = found[::order]
        return confidence, with_them, without

    def _prove(
        self, changes: list[Change], stuck: list[Change], test: Callable[[frozenset[Change]], bool | None]
    ) -> tuple[Check, float]:
        whole, parts, weakest = frozenset(changes), [], 1.0
        groups = [[change] for change in changes if change not in stuck]
        if stuck:
            groups.append(stuck if test(whole.difference(stuck)) is False else changes)
        for group in groups:
            confidence, with_them, without = self.compare(whole, whole.difference(group))
            names = ", ".join(map(self.name, group))
            parts.append(f"with {names} it {with_them}, without {str(without).removeprefix('fails ')}")
            if not (weakest := min(weakest, confidence)):
                return Check(name="interleaved runs", state="contradicted", detail=parts[-1]), 0.0
        if not parts:
            return Check(name="interleaved runs", state="contradicted", detail="no change is needed any more"), 0.0
        return Check(name="interleaved runs", state="confirmed", detail="; ".join(parts)), weakest
