"""Side experiments on a culprit. Their runs are stored under the check's name, so they resume like the rest."""

import math
import threading
from dataclasses import dataclass, replace

import numpy as np

from ..errors import Cancelled
from ..observations import Entry, Observation
from ..runners.runner import Job
from ..search.belief import prior_rates
from ..search.duel import Counts, Duel, judge, next_arm
from ..search.model import Verdict
from ..search.rates import log_sum
from ..text import plural
from .case import Evidence
from .journal import Journal
from .workbench import Workbench

_MOST_RUNS = 60  # of one arm: enough for a failure rate of 10%
_TRIES = 2


@dataclass(frozen=True)
class Arm:
    name: str  # of the check, and unique among this culprit's arms
    job: Job
    bench: Workbench | None = None  # for another set-up than the search's


@dataclass(frozen=True)
class Finding:
    broken: bool | None  # None: the runs don't say
    counts: Counts
    last: Observation | None
    why_not: str = ""

    def __str__(self) -> str:
        return f"fails {self.counts.fails} of {self.counts.runs}"


class Trials:
    def __init__(self, evidence: Evidence, journal: Journal, culprit: str, stop: threading.Event) -> None:
        self.evidence, self.journal, self.culprit, self._stop = evidence, journal, culprit, stop
        problem = evidence.case.problem
        learnt = evidence.search.belief.rates_if(evidence.case.node[culprit])
        self._rates = learnt.blended(prior_rates(problem.metric), 0.02)
        self._confidence = problem.confidence

    def state_of(self, arm: Arm) -> Finding:
        """Whether the arm fails as the bad side does, or passes as the good side does."""
        while True:
            found = self._so_far(arm)
            fails, passes = found.counts.fails, found.counts.passes
            as_broken, as_healthy = log_sum(
                self._rates.log_joint(np.array([[fails, passes, 0, 0], [0, 0, fails, passes]], float))
            )
            if abs(as_broken - as_healthy) >= -math.log(1 - self._confidence) and found.counts.runs > 1:
                return replace(found, broken=bool(as_broken > as_healthy))
            if found.why_not or not self._run(arm):
                return replace(found, why_not=found.why_not or "the time ran out")

    def differ(self, broken: Arm, healthy: Arm) -> tuple[bool, Finding, Finding]:
        """Whether the first fails and the second doesn't, by interleaved runs: as strong as the culprit's proof."""
        while True:
            found = self._so_far(broken), self._so_far(healthy)
            duel = judge(found[0].counts, found[1].counts, self._rates, self._confidence)
            arm = (broken, healthy)[next_arm([one.counts.runs for one in found])]
            if duel is not Duel.OPEN or any(one.why_not for one in found) or not self._run(arm):
                return duel is Duel.DIFFERENT, *found

    def _so_far(self, arm: Arm) -> Finding:
        seen = [
            entry.observation
            for entry in self.journal.entries
            if (entry.phase, entry.suspect) == (arm.name, self.culprit)
        ]
        verdicts = [self.evidence.judge.verdict(one) for one in seen]
        counts, why_not = Counts(verdicts.count(Verdict.FAIL), verdicts.count(Verdict.PASS)), ""
        if verdicts[-1:] == [Verdict.UNTESTABLE] or verdicts[-_TRIES:] == [Verdict.OTHER] * _TRIES:
            why_not = self.evidence.judge.detail(seen[-1])
        elif len(seen) >= _MOST_RUNS:
            why_not = f"{plural(len(seen), 'run')} didn't settle it"
        return Finding(None, counts, seen[-1] if seen else None, why_not)

    def _run(self, arm: Arm) -> bool:
        self.journal.tell(stage=f"checking {self.culprit[:9]}: {arm.name}", seconds_to_go=None)
        try:
            seen = self.journal.observe(replace(arm.job, timeout=self.evidence.timeout), self._stop, arm.bench)
        except Cancelled:
            if self.journal.bench.context.cancel.is_set():
                raise
            return False
        self.journal.add(entry := Entry(observation=seen, phase=arm.name, suspect=self.culprit))
        self.journal.announce(self.evidence.judge.run(entry))
        return True
