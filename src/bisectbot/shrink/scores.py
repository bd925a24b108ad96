"""Keep a change in a number. Each candidate has its own scale, so both ends are measured anew."""

from collections.abc import Sequence

from ..engine.linear_space import Arm, LinearSpace
from ..engine.loop import OutOfBudgetError
from ..engine.searching import search
from ..stats.metric import Scale
from ..stats.model import Ending, Verdict
from .candidates import Candidate
from .runs import Runs
from .testers import Care

_LEAST_SHARE = 0.5  # of the original's relative change; a smaller one may have another cause


class ScoreTester:
    passes_needed = 1

    def __init__(self, runs: Runs, original: Candidate) -> None:
        self._runs = runs
        self._original = original
        self._compared: dict[Candidate, tuple[Ending, Scale | None]] = {}

    def width(self, candidate: Candidate) -> int:
        return 1

    def verdicts(self, candidates: Sequence[Candidate], care: Care) -> list[Verdict]:
        return list(map(self._verdict, candidates))

    def proves(self, candidate: Candidate, is_odd: bool = False) -> bool:
        return self._verdict(candidate) is Verdict.FAIL

    def cured(self, candidates: Sequence[Candidate]) -> list[bool]:
        return [self._verdict(candidate) is Verdict.PASS for candidate in candidates]

    def scale(self, candidate: Candidate) -> Scale | None:
        """The two ends' levels, if they differ."""
        ending, scale = self._compare(candidate)
        return scale if ending is Ending.CULPRIT else None

    def _verdict(self, candidate: Candidate) -> Verdict:
        if self._compare(candidate)[0] is Ending.NOT_REPRODUCED:
            return Verdict.PASS
        own, original = self.scale(candidate), self.scale(self._original)
        keeps_it = own and original and _change(own) / _change(original) >= _LEAST_SHARE
        return Verdict.FAIL if keeps_it else Verdict.OTHER

    def _compare(self, candidate: Candidate) -> tuple[Ending, Scale | None]:
        if candidate not in self._compared:
            runs = self._runs
            good = Arm("shrinking, at the good end", runs.variant(candidate, "good"))
            bad = Arm("shrinking", runs.variant(candidate, "bad"))
            pair = LinearSpace(runs.rules, [good, bad], f"shrinking {bad.variant.key}", "shrinking")
            evidence, conclusion = search(pair, runs.loop)
            if conclusion.ending is Ending.BUDGET:
                raise OutOfBudgetError
            self._compared[candidate] = conclusion.ending, evidence.judge.scale
        return self._compared[candidate]


def _change(scale: Scale) -> float:
    return (scale.bad - scale.good) / max(abs(scale.good), abs(scale.bad))
