"""A year with a flaky probe, a noisy metric and six regressions, and how the watch's reports compare with the truth."""

import itertools
import random
from dataclasses import dataclass, field

from bisectbot.model.results import Result

from .lab import Nights

NIGHTS = 365
FLAKES, NOISE = 0.05, 0.03
# The probe's failures for no reason read just like the bugs', so no signature tells them apart.
ERROR = "RuntimeError: CUDA error: an illegal memory access was encountered"
# For a failure, the share of runs that show it. For the metric, the share that is lost.
PLANTED = (("failure", 1.0), ("failure", 0.8), ("failure", 0.5), ("metric", 0.1), ("metric", 0.15), ("metric", 0.25))


@dataclass(frozen=True)
class Regression:
    kind: str
    size: float
    night: int
    culprit: int
    fix: int


@dataclass
class Score:
    right: int = 0  # regressions reported with the right commit
    that_night: int = 0  # of those, on the night they landed
    wrong: int = 0  # culprits and fixes
    false_issues: int = 0
    right_fixes: int = 0
    closed_early: int = 0
    left_open: int = 0
    runs: int = 0
    builds: int = 0  # beyond the heads, if no two commits shared one
    missed: list[Regression] = field(default_factory=list)


class Year:
    def __init__(self, seed: int, nights: int = NIGHTS, planted: tuple[tuple[str, float], ...] = PLANTED) -> None:
        luck = self._luck = random.Random(seed)
        self._heads = list(itertools.accumulate(luck.randint(5, 35) for _ in range(nights)))
        self._regressions = []
        for slot, (kind, size) in enumerate(luck.sample(planted, len(planted))):
            length = nights // len(planted)
            night = slot * length + luck.randint(1, length - 16)
            culprit, fix = self._commit_of(night), self._commit_of(night + luck.randint(3, 14))
            self._regressions.append(Regression(kind, size, night, culprit, fix))

    def watch(self) -> Score:
        score, reported = Score(), {}
        probes = {"failure": Nights(self._flaky), "metric": Nights(self._noisy, "tokens_per_second")}
        for (night, head), (kind, probe) in itertools.product(enumerate(self._heads), probes.items()):
            outcome, truth = probe.tick(head), self._active(kind, head)
            for finding in outcome.ended:
                if regression := reported.get((kind, finding.head)):
                    fix = _named(finding.recovery.result if finding.recovery else None)
                    score.right_fixes += fix == regression.fix
                    score.wrong += fix not in (regression.fix, None)
                    score.closed_early += head < regression.fix
            for finding in (finding for finding in outcome.found if not finding.from_start):
                named = _named(finding.result)
                score.wrong += named is not None and not (truth and named == truth.culprit)
                if not truth or truth in reported.values():
                    score.false_issues += 1
                    continue
                reported[kind, finding.head] = truth
                score.right += named == truth.culprit
                score.that_night += named == truth.culprit and night == truth.night
        score.missed = [one for one in self._regressions if one not in reported.values()]
        score.left_open = sum(len(probe.track.findings) for probe in probes.values())
        score.runs = sum(probe.lab.runs for probe in probes.values())
        score.builds = len(set().union(*(probe.lab.built for probe in probes.values()))) - len(self._heads)
        return score

    def _commit_of(self, night: int) -> int:
        return self._luck.randint(self._heads[night - 1] + 1, self._heads[night])

    def _active(self, kind: str, commit: int) -> Regression | None:
        return next((one for one in self._regressions if one.kind == kind and one.culprit <= commit < one.fix), None)

    def _flaky(self, commit: int) -> str | None:
        bug = self._active("failure", commit)
        return ERROR if self._luck.random() < FLAKES or (bug and self._luck.random() < bug.size) else None

    def _noisy(self, commit: int) -> float | str:
        if self._luck.random() < FLAKES:
            return ERROR
        bug = self._active("metric", commit)
        return 1000 * (1 - bug.size if bug else 1) * self._luck.gauss(1, NOISE)


def _named(result: Result | None) -> int | None:
    return int(result.culprit) if result and result.culprit else None
