"""Side experiments: is this broken, and does it differ from that? Their runs are stored, so they resume too."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..errors import Cancelled, Mistake
from ..observations import Entry, Observation
from ..results import Run
from ..runners.runner import Job
from ..search.one_sample import MOST_RUNS, is_broken
from ..search.rates import Counts, Rates
from ..search.retries import give_up
from ..search.two_sample import differ, next_arm
from ..text import plural, shorten
from .case import Evidence
from .journal import Journal
from .verdicts import Judge
from .workbench import Workbench


@dataclass(frozen=True)
class Arm:
    name: str  # as shown
    job: Job
    bench: Callable[[], Workbench] | None = None  # for another set-up than the search's
    key: str = ""  # arms with one key run the same thing; by default the name
    series: str = ""  # runs that are counted on their own, as a proof's must be
    improvised: bool = False  # nobody asked for this set-up, so a refusal of it is nobody's mistake


@dataclass(frozen=True)
class Finding:
    broken: bool | None  # None: the runs don't say
    counts: Counts
    last: Observation | None
    why_not: str = ""

    def __str__(self) -> str:
        return f"fails {self.counts.fails} of {self.counts.runs}"


class Trials(ABC):
    """A subclass says what counts as a failure, and how often one is to be expected."""

    rates: Rates
    stage: str

    def __init__(
        self, journal: Journal, subject: str, confidence: float, stop: threading.Event, max_runs: float = math.inf
    ) -> None:
        self.journal, self.confidence = journal, confidence
        self._subject, self._stop, self._max_runs = subject, stop, max_runs
        self._told = ""
        self.spent = False  # a run was refused for want of time or runs

    @abstractmethod
    def judge(self) -> Judge: ...

    @abstractmethod
    def timeout(self) -> float: ...

    def state_of(self, arm: Arm, confidence: float | None = None) -> Finding:
        """Whether the arm fails as the bad side does, or passes as the good side does."""
        while True:
            found = self._so_far(arm)
            if (broken := is_broken(found.counts, self.rates, confidence or self.confidence)) is not None:
                return replace(found, broken=broken)
            if found.why_not or not self.run(arm):
                return replace(found, why_not=found.why_not or "the time ran out")

    def differ(self, broken: Arm, healthy: Arm) -> tuple[bool, Finding, Finding]:
        """Whether the first fails and the second doesn't, by interleaved runs: as strong as the culprit's proof."""
        while True:
            found = self._so_far(broken), self._so_far(healthy)
            differs = differ(found[0].counts, found[1].counts, self.rates, self.confidence)
            arm = (broken, healthy)[next_arm([one.counts.runs for one in found])]
            if differs is not None or any(one.why_not for one in found) or not self.run(arm):
                return bool(differs), *found

    def seen(self, arm: Arm) -> list[Observation]:
        """The runs of its series or, if it names none, of all its series."""
        mark = self._mark(arm)
        return [
            entry.observation
            for entry in self.journal.entries
            if entry.suspect and (entry.suspect == mark if arm.series else entry.suspect.startswith(mark))
        ]

    def run(self, arm: Arm) -> Observation | None:
        """One more run, unless the budget is spent."""
        if (stage := self._stage_of(arm)) != self._told:
            self.journal.tell(stage=stage, seconds_to_go=None)
            self._told = stage
        if len(self.journal.entries) >= self._max_runs or not (seen := self._observe(arm)):
            self.spent = True
            return None
        self.journal.add(entry := Entry(observation=seen, phase=arm.name, suspect=self._mark(arm)))
        self.journal.announce(self._as_announced(entry))
        return seen

    @staticmethod
    def series_of(entry: Entry) -> str:
        return (entry.suspect or "").rpartition("|")[2]

    def _mark(self, arm: Arm) -> str:
        return f"{self._subject}|{arm.key or arm.name}|{arm.series}"

    def _stage_of(self, arm: Arm) -> str:
        return self.stage

    def _as_announced(self, entry: Entry) -> Run:
        run = self.judge().run(entry)
        return run.model_copy(update={"detail": ": ".join(filter(None, (entry.phase, run.detail)))})

    def _observe(self, arm: Arm) -> Observation | None:
        try:
            job = replace(arm.job, timeout=self.timeout(), compared_for=self._subject)
            return self.journal.observe(job, self._stop, arm.bench() if arm.bench else None)
        except Cancelled:
            if self.journal.bench.context.cancel.is_set():
                raise
            return None
        except Mistake as error:
            if not arm.improvised:
                raise
            return Observation(commit=arm.job.commit, untestable=shorten(str(error), 400))

    def _so_far(self, arm: Arm) -> Finding:
        seen, judging = self.seen(arm), self.judge()
        verdicts = [judging.verdict(one) for one in seen]
        counts, why_not = Counts.of(verdicts), ""
        if give_up(verdicts):
            why_not = judging.detail(seen[-1])
        elif len(seen) >= MOST_RUNS:
            why_not = f"{plural(len(seen), 'run')} didn't settle it"
        return Finding(None, counts, seen[-1] if seen else None, why_not)


class CulpritTrials(Trials):
    def __init__(self, evidence: Evidence, journal: Journal, culprit: str, stop: threading.Event) -> None:
        problem = evidence.case.problem
        super().__init__(journal, culprit, problem.confidence, stop)
        self.evidence, self.culprit = evidence, culprit
        learnt = evidence.search.belief.rates_if(evidence.case.node[culprit])
        self.rates = learnt.hedged()

    def judge(self) -> Judge:
        return self.evidence.judge

    def timeout(self) -> float:
        return self.evidence.timeout

    def _stage_of(self, arm: Arm) -> str:
        return f"checking {self.culprit[:9]}: {arm.name}"
