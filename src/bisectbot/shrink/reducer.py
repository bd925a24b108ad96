"""Take as many steps towards a cheaper workload as keep its failure. It runs nothing itself.

Steps come in rounds, the boldest first. All of a round's steps are tried at once. If the failure
goes, a bisection finds the first step that loses it, and the steps after that one are again tried
at once. So k steps that must be refused among n cost about k log n runs. In the end each refused
step is tried alone, on the smallest workload.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

from ..stats.model import Verdict
from .testers import Care, Item, Tester


@dataclass(frozen=True)
class Step(Generic[Item]):
    name: str  # the part that it removes, or else what it gives: "dummy weights"
    apply: Callable[[Item], Item]
    removes: bool = False
    cure: str = ""  # what to tell the reporter, if taking it makes the failure go
    is_risky: bool = False  # it often brings a failure of its own, so the good end is asked at once


# The steps that can be taken from a workload. Any of them can follow those before it in the list.
Round = Callable[[Item], Sequence[Step[Item]]]


class Reducer(Generic[Item]):
    """If the budget ends, `best` is the smallest workload that was seen to fail."""

    def __init__(self, start: Item, rounds: Sequence[Round[Item]], tester: Tester[Item]) -> None:
        self.start = self.best = start
        self.taken: list[Step[Item]] = []
        self._rounds = rounds
        self._tester = tester
        self._refused: set[str] = set()
        self._passed: list[Counter[str]] = []  # the steps to each workload that passed
        self._care = Care.NONE

    def reduce(self) -> bool:
        """Whether the result is proven. Only the result needs a proof, unless it fails that."""
        for care in Care:
            self._care = care
            while True:
                passes_needed = self._tester.passes_needed
                self._descend()
                if not self._tester.proves(self.best, is_odd=self._a_larger_one_passed()):
                    break
                if self._tester.passes_needed <= passes_needed:
                    return True
                self._refused.clear()  # it is rarer than it seemed, so some passes were luck
            self.best, self.taken, self._refused = self.start, [], set()
        return False

    def steps_left(self) -> list[Step[Item]]:
        steps = [step for round_ in self._rounds for step in round_(self.best)]
        return [step for step in steps if step.apply(self.best) != self.best]

    def _a_larger_one_passed(self) -> bool:
        """Then the failure comes and goes, or a step has brought another."""
        taken = Counter(step.name for step in self.taken)
        return any(steps <= taken for steps in self._passed)

    def _descend(self) -> None:
        while True:
            for round_ in self._rounds:
                while steps := self._untried(round_):
                    self._take_all_that_hold(steps)
            if not self._take_a_refused_step():
                return

    def _untried(self, round_: Round[Item]) -> list[Step[Item]]:
        steps = [step for step in round_(self.best) if step.name not in self._refused]
        return [step for step in steps if step.apply(self.best) != self.best]

    def _take_all_that_hold(self, steps: Sequence[Step[Item]]) -> None:
        while steps:
            count = self._take_the_longest_start(steps)
            if count < len(steps):
                self._refused.add(steps[count].name)
            steps = steps[count + 1 :]

    def _take_the_longest_start(self, steps: Sequence[Step[Item]]) -> int:
        before, after = list(self.taken), [self.best]
        for step in steps:
            after.append(step.apply(after[-1]))
        holds, too_many = 0, len(steps) + 1
        while too_many - holds > 1:
            width = self._tester.width(after[too_many - 1])
            if too_many > len(steps):
                counts = [*_spread(holds, len(steps), width - 1), len(steps)]
            else:
                counts = _spread(holds, too_many, width)
            verdicts = self._tester.verdicts([after[count] for count in counts], self._care_for(steps))
            for count, verdict in zip(counts, verdicts, strict=True):
                if verdict is Verdict.PASS:
                    self._passed.append(Counter(step.name for step in (*before, *steps[:count])))
            failing = [count for count, one in zip(counts, verdicts, strict=True) if one is Verdict.FAIL]
            if failing:
                self._accept(steps[holds : failing[-1]], after[failing[-1]])
                holds = failing[-1]
            too_many = min([too_many, *(count for count in counts if count > holds)])
        return holds

    def _take_a_refused_step(self) -> bool:
        """What one part was needed for may have gone since. Parts may also need each other."""
        steps = self.steps_left()
        tied: list[Step[Item]] = []
        width = self._tester.width(self.best)
        for first in range(0, len(steps), width):
            some = steps[first : first + width]
            candidates = [step.apply(self.best) for step in some]
            verdicts = self._tester.verdicts(candidates, self._care_for(some))
            for step, candidate, verdict in zip(some, candidates, verdicts, strict=True):
                if verdict is Verdict.FAIL:
                    self._accept([step], candidate)
                    self._refused.discard(step.name)
                    return True
                if verdict is Verdict.OTHER and step.removes:
                    tied.append(step)
        return len(tied) > 1 and self._take_together(tied)

    def _take_together(self, steps: Sequence[Step[Item]]) -> bool:
        candidate = self.best
        for step in steps:
            candidate = step.apply(candidate)
        if self._tester.verdicts([candidate], self._care_for(steps)) != [Verdict.FAIL]:
            return False
        self._accept(steps, candidate)
        return True

    def _care_for(self, steps: Sequence[Step[Item]]) -> Care:
        is_risky = any(step.is_risky for step in steps)
        return max(self._care, Care.PASSES_AT_GOOD) if is_risky else self._care

    def _accept(self, steps: Sequence[Step[Item]], candidate: Item) -> None:
        self.best = candidate
        self.taken += steps


def _spread(low: int, high: int, count: int) -> list[int]:
    """Up to this many numbers, evenly between the two."""
    places = {low + (high - low) * part // (count + 1) for part in range(1, count + 1)}
    return sorted(places - {low, high})
