"""How many runs it takes to say that a candidate fails as the original does."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import IntEnum
from typing import Generic, Literal, Protocol, TypeVar

from ..stats.model import Verdict
from ..stats.one_sample import MOST_RUNS

Item = TypeVar("Item", bound=Hashable)
Tested = TypeVar("Tested", bound=Hashable, contravariant=True)
End = Literal["bad", "good"]
# Given how many runs are wanted of each candidate at each end, the verdicts of that many.
Observe = Callable[[Mapping[tuple[Item, End], int]], Mapping[tuple[Item, End], list[Verdict]]]

_LUCKY_PASS = 0.05  # the chance that an intermittent failure hides from a candidate's runs
_MOST_PASSES = 30
_FAILURES_ALIKE = 2  # one may have been an accident
_TRIES = 3  # of a candidate that neither passes nor fails in the same way
_LEAST_FOR_A_PROOF = 3  # runs, where no good end can be set against them
_PROOF_AT_ONCE = 5  # runs at each end


class Care(IntEnum):
    """What a candidate that fails must also show before the search goes on from it."""

    NONE = 0
    PASSES_AT_GOOD = 1
    PROVEN = 2


class Tester(Protocol[Tested]):
    @property
    def passes_needed(self) -> int:
        """In a row, before a candidate counts as free of the failure."""

    def width(self, candidate: Tested) -> int:
        """How many like it can run at once."""

    def verdicts(self, candidates: Sequence[Tested], care: Care) -> list[Verdict]:
        """FAIL for the same failure, PASS for none, and OTHER for all else."""

    def proves(self, candidate: Tested, is_odd: bool = False) -> bool:
        """Whether it surely has the original's failure. An odd result needs more proof."""

    def cured(self, candidates: Sequence[Tested]) -> list[bool]:
        """Whether each passes often enough to be recommended."""


class FailureTester(Generic[Item]):
    """The order of its runs depends only on their verdicts, so a search can be replayed."""

    def __init__(
        self,
        observe: Observe[Item],
        has_good_end: bool,
        confidence: float = 0.99,
        width: Callable[[Item], int] = lambda _: 1,
    ) -> None:
        self._observe = observe
        self._has_good_end = has_good_end
        self._confidence = confidence
        self._width = width
        self._seen: dict[tuple[Item, End], list[Verdict]] = {}
        self._known_to_fail: set[Item] = set()  # their runs show how often the failure comes
        self._elsewhere: list[Verdict] = []
        self._is_wary = False
        self._disproven: set[Item] = set()

    def width(self, candidate: Item) -> int:
        return self._width(candidate)

    def runs(self, candidate: Item, end: End = "bad") -> list[Verdict]:
        return self._seen.get((candidate, end), [])

    def learn_from(self, other: "FailureTester[Item]") -> None:
        """Take over what another has seen of how often the failure comes."""
        self._elsewhere = other._runs_known_to_fail()

    def reproduces(self, candidate: Item, most_runs: int) -> bool:
        """Whether the workload that the search starts from fails twice alike."""
        while (runs := self.runs(candidate)).count(Verdict.FAIL) < _FAILURES_ALIKE:
            undecided = Verdict.PASS not in runs and Verdict.FAIL not in runs
            if undecided and len(runs) >= min(_TRIES, most_runs):
                return False
            if len(runs) >= (MOST_RUNS if Verdict.FAIL in runs else most_runs):
                return False
            self._run([(candidate, "bad")])
        self._known_to_fail.add(candidate)
        return True

    def shows_at_once(self, candidate: Item) -> bool:
        """As `reproduces` and `passes_at_good`, in one wave. A rare failure may well be missed."""
        wanted: dict[tuple[Item, End], int] = {(candidate, "bad"): _FAILURES_ALIKE}
        if self._has_good_end:
            wanted[candidate, "good"] = 1
        self._seen |= self._observe(wanted)
        if Verdict.FAIL not in self.runs(candidate) or not self.reproduces(candidate, 1):
            return False
        return not self._has_good_end or self.passes_at_good(candidate)

    def passes_at_good(self, candidate: Item) -> bool:
        """One pass will do for the original, since the result gets a proof of its own."""
        return self._settle([candidate], "good", 1, _TRIES) == [Verdict.PASS]

    @property
    def passes_needed(self) -> int:
        runs = self._runs_known_to_fail()
        fails, passes = runs.count(Verdict.FAIL), runs.count(Verdict.PASS)
        if not passes:
            return 1
        rate = fails / (fails + passes + 1)
        return min(_MOST_PASSES, math.ceil(math.log(_LUCKY_PASS) / math.log(1 - rate)))

    def verdicts(self, candidates: Sequence[Item], care: Care) -> list[Verdict]:
        tries = 1 if self._is_steady() else 2
        untried = [one for one in candidates if not self._is_another_bug(one)]
        at_bad = self._settle(untried, "bad", self.passes_needed, tries)
        found = dict(zip(untried, at_bad, strict=True))
        failing = [one for one in untried if found[one] is Verdict.FAIL]
        if care is Care.PROVEN:
            found |= {one: Verdict.OTHER for one in failing if not self.proves(one)}
        elif care is Care.PASSES_AT_GOOD and self._has_good_end:
            at_good = self._settle(failing, "good", self.passes_needed, tries)
            for one, verdict in zip(failing, at_good, strict=True):
                if verdict is not Verdict.PASS:
                    found[one] = Verdict.OTHER
        return [found.get(one, Verdict.OTHER) for one in candidates]

    def cured(self, candidates: Sequence[Item]) -> list[bool]:
        verdicts = self._settle(candidates, "bad", 2 * self.passes_needed, 1)
        return [verdict is Verdict.PASS for verdict in verdicts]

    def proves(self, candidate: Item, is_odd: bool = False) -> bool:
        self._is_wary = self._is_wary or is_odd
        while (proven := self._proof_so_far(candidate)) is None:
            at_bad, at_good = self.runs(candidate), self.runs(candidate, "good")
            if not self._has_good_end:
                self._run([(candidate, "bad")])
            elif self.width(candidate) == 1:
                self._run([(candidate, "good" if len(at_good) <= len(at_bad) else "bad")])
            else:
                self._run_more_of_a_proof(candidate)
        (self._known_to_fail if proven else self._disproven).add(candidate)
        return proven

    def _run_more_of_a_proof(self, candidate: Item) -> None:
        """All of the usual proof is asked for at once, so that no slot waits for a slower run."""
        count = len(self.runs(candidate, "good"))
        if count < _PROOF_AT_ONCE:
            count = _PROOF_AT_ONCE
        else:
            count += min(self.width(candidate) // 2, _PROOF_AT_ONCE)
        at_bad = max(count, len(self.runs(candidate)))
        self._seen |= self._observe({(candidate, "good"): count, (candidate, "bad"): at_bad})

    def _proof_so_far(self, candidate: Item) -> bool | None:
        at_bad, at_good = self.runs(candidate), self.runs(candidate, "good")
        fails, passes = at_bad.count(Verdict.FAIL), at_bad.count(Verdict.PASS)
        if self._is_another_bug(candidate):
            return False
        if not self._has_good_end:
            if fails >= _FAILURES_ALIKE and len(at_bad) >= _LEAST_FOR_A_PROOF:
                return True
        elif _chance_of_a_look_alike(fails, passes, at_good.count(Verdict.PASS)) <= self._doubt():
            return True
        never_passes = len(at_good) >= _TRIES and Verdict.PASS not in at_good
        is_too_rare = fails < _FAILURES_ALIKE and len(at_bad) >= 4 * (self.passes_needed + 1)
        return False if never_passes or is_too_rare or len(at_bad) >= MOST_RUNS else None

    def _doubt(self) -> float:
        """Less is allowed once a failure has come and gone, or a look-alike has shown."""
        was_fooled = any(map(self._is_another_bug, {candidate for candidate, _ in self._seen}))
        is_calm = self._is_steady() and not was_fooled and not self._is_wary
        return (1 - self._confidence) / (10 if is_calm else 10_000)

    def _is_steady(self) -> bool:
        return set(self._runs_known_to_fail()) <= {Verdict.FAIL}

    def _runs_known_to_fail(self) -> list[Verdict]:
        return self._elsewhere + [verdict for one in self._known_to_fail for verdict in self.runs(one)]

    def _is_another_bug(self, candidate: Item) -> bool:
        return candidate in self._disproven or Verdict.FAIL in self.runs(candidate, "good")

    def _settle(self, candidates: Sequence[Item], end: End, passes: int, tries: int) -> list[Verdict]:
        """Run each until it fails, has passed this often, or has gone another way `tries` times."""

        def verdict(candidate: Item) -> Verdict | None:
            runs = self.runs(candidate, end)
            passed = runs.count(Verdict.PASS)
            if Verdict.FAIL in runs:
                return Verdict.FAIL
            if passed >= passes:
                return Verdict.PASS
            return Verdict.OTHER if len(runs) - passed >= tries + passed else None

        while unsettled := [one for one in candidates if verdict(one) is None]:
            self._run([(one, end) for one in unsettled])
        return [verdict(one) or Verdict.OTHER for one in candidates]

    def _run(self, wanted: Sequence[tuple[Item, End]]) -> None:
        self._seen |= self._observe({key: len(self.runs(*key)) + 1 for key in wanted})


def _chance_of_a_look_alike(fails: int, passes: int, passes_at_good: int) -> float:
    """The likelihood that both ends fail equally often, over that only the bad one fails."""

    def likelihood(passed: int) -> float:
        rate = fails / (fails + passed)
        return rate**fails * (1 - rate) ** passed

    return likelihood(passes + passes_at_good) / likelihood(passes) if fails else 1.0
