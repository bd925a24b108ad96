"""Side experiments: is this variant broken, and does it differ from that one? They are stored, so they resume too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Final

from ..model.observations import Observation
from ..model.variants import Job, Purpose, Variant
from ..stats.model import Verdict
from ..stats.one_sample import MOST_RUNS, is_broken_if_expected, odds_broken
from ..stats.rates import Counts
from ..stats.retries import give_up
from ..stats.two_sample import confidence_in, differ, next_arm
from ..text import digest, plural
from .journal import runs_of
from .linear_space import Arm
from .loop import Jobs, Loop, OutOfBudgetError
from .space import Evidence
from .verdicts import Judge

_ODDS_FOR_A_GUESS = 8
_LISTING = Purpose(kind="prepare", label="listing its packages")


@dataclass(frozen=True)
class TrialResult:
    broken: bool | None  # None: the runs don't say
    counts: Counts
    last: Observation | None
    why_not: str = ""
    tally: str = ""

    def __str__(self) -> str:
        return self.tally


class Trials:
    """Each method raises `OutOfBudgetError` if it needs a run that the budget doesn't allow."""

    def __init__(self, loop: Loop, evidence: Evidence, suspect: int, stage: str) -> None:
        """A finished search says what the failure is, and how often it shows if `suspect` is its cause.

        `stage` is for the progress, and may hold {arm}.
        """
        self.loop, self.journal, self.evidence, self.stage = loop, loop.journal, evidence, stage
        self.space, self.confidence = evidence.space, evidence.space.problem.confidence
        self._suspect, self._rates = self.space.names[suspect], evidence.search.belief.rates_if(suspect).hedged()

    def judge(self) -> Judge:
        return self.evidence.judge.knowing(one.observation for one in self.journal.entries if not one.purpose.is_a_hint)

    def has_run(self, variant: Variant) -> bool:
        return bool(runs_of(variant, self.journal.entries))

    def state_of(self, arm: Arm, confidence: float | None = None, expected: bool | None = None) -> TrialResult:
        """Whether the arm fails as the bad side does, or passes as the good side does.

        If it is `expected` to be broken, or not to be, one run that agrees may be enough.
        """
        self._reuse(arm)

        def decide(running: Jobs) -> Job | TrialResult | None:
            found, needed = self._progress(arm, confidence, expected)
            if not needed:
                return found
            return self._job(arm) if len(running) < needed else None

        return self.loop.run(decide, self.judge)

    def seems_broken(self, arm: Arm) -> bool | None:
        """A guess, for answers that a proof will check. For a failure that always shows, it takes one run."""
        self._reuse(arm)

        def decide(running: Jobs) -> Job | TrialResult | None:
            found = self._so_far(arm)
            if found.last and (found.why_not or not found.counts.runs):
                return found
            odds = odds_broken(found.counts, self._rates)
            if found.last and max(odds, 1 / odds) >= _ODDS_FOR_A_GUESS:
                return replace(found, broken=odds > 1)
            return None if running else self._job(arm)

        return self.loop.run(decide, self.judge).broken

    def agrees(self, arm: Arm, expected: bool) -> TrialResult:
        """Whether a variant goes as a like one has been proved to. For a steady failure, one run is enough."""
        guess = self.seems_broken(arm)
        return replace(self._so_far(arm), broken=guess) if guess == expected else self.state_of(arm)

    def differ(self, broken: Arm, healthy: Arm) -> tuple[float, TrialResult, TrialResult]:
        """The confidence that the first fails and the second doesn't, or 0 if that isn't shown.

        It takes new, interleaved runs, so it is as strong as a culprit's proof.
        """
        arms, series = (broken, healthy), digest(broken.variant.key, healthy.variant.key)

        def decide(running: Jobs) -> Job | tuple[float, TrialResult, TrialResult]:
            first, second = (self._so_far(arm, series) for arm in arms)
            differs = differ(first.counts, second.counts, self._rates, self.confidence)
            if differs is not None or first.why_not or second.why_not:
                return (confidence_in(first.counts, second.counts, self._rates) if differs else 0.0), first, second
            started = [job.variant for job in running]
            runs = [
                first.counts.runs + started.count(broken.variant),
                second.counts.runs + started.count(healthy.variant),
            ]
            return self._job(arms[next_arm(runs)], series)

        return self.loop.run(decide, self.judge)

    def packages_of(self, variant: Variant) -> dict[str, str]:
        """The versions in its environment, as installed."""

        def decide(running: Jobs) -> Job | dict[str, str] | None:
            own = (entry for entry in self.journal.entries if entry.variant == variant)
            listings = (entry for entry in own if entry.observation.packages or entry.purpose == _LISTING)
            if listed := next(listings, None):
                return listed.observation.packages
            return None if running else self.evidence.job(variant, _LISTING, build_only=True)

        return self.loop.run(decide, self.judge)

    def _progress(self, arm: Arm, confidence: float | None, expected: bool | None) -> tuple[TrialResult, int]:
        """What its runs show so far, and how many more it is likely to need."""

        def settled(counts: Counts) -> bool | None:
            return is_broken_if_expected(counts, self._rates, confidence or self.confidence, expected)

        found = self._so_far(arm)
        broken = settled(found.counts)
        if broken is not None or found.why_not:
            return replace(found, broken=broken), 0
        return found, _runs_needed(found.counts, settled, expected)

    def _job(self, arm: Arm, series: str = "") -> Job:
        self.journal.tell(stage=self.stage.replace("{arm}", arm.label), seconds_to_go=None)
        return self.evidence.job(arm.variant, self._purpose(arm, series))

    def _purpose(self, arm: Arm, series: str = "") -> Purpose:
        kind: Final = "borrowed" if arm.borrowed else "trial"
        return Purpose(kind=kind, label=arm.label, series=series, suspect=self._suspect)

    def _reuse(self, arm: Arm) -> None:
        purpose = self._purpose(arm)
        self.journal.reuse(arm.variant.workload, lambda entry: purpose if entry.variant == arm.variant else None)

    def _so_far(self, arm: Arm, series: str | None = None) -> TrialResult:
        seen, judge = runs_of(arm.variant, self.evidence.valid(self.journal.entries), series), self.judge()
        verdicts, why_not = list(map(judge.verdict, seen)), ""
        if give_up(verdicts, any(one.skipped for one in seen)) or self._cannot_run(seen, verdicts):
            why_not = judge.detail(seen[-1])
        elif len(seen) >= MOST_RUNS:
            why_not = f"{plural(len(seen), 'run')} didn't settle it"
        return TrialResult(None, Counts.of(verdicts), seen[-1] if seen else None, why_not, judge.tally(seen))

    def _cannot_run(self, seen: Sequence[Observation], verdicts: Sequence[Verdict]) -> bool:
        """An undoing often lacks a name that later code needs. Another try would show nothing new."""
        if set(verdicts) != {Verdict.OTHER} or self.evidence.search.tally.flaky:
            return False
        return any(error.is_in_the_code and not error.caught for error in seen[-1].errors)


class RehearsedTrials(Trials):
    """Runs nothing. It answers as expected, and notes the runs that real trials would begin with.

    Where it can't tell what is expected, it raises `OutOfBudgetError`, as trials without a budget do.
    """

    def __init__(self, loop: Loop, evidence: Evidence, suspect: int) -> None:
        super().__init__(loop.without_a_budget(), evidence, suspect, "")
        self.jobs: list[Job] = []

    def state_of(self, arm: Arm, confidence: float | None = None, expected: bool | None = None) -> TrialResult:
        self._reuse(arm)
        found, needed = self._progress(arm, confidence, expected)
        if not needed:
            return found
        if not any(job.variant == arm.variant for job in self.jobs):
            self.jobs += [self.evidence.job(arm.variant, self._purpose(arm))] * needed
        if expected is None:
            raise OutOfBudgetError
        return replace(found, broken=expected)

    def agrees(self, arm: Arm, expected: bool) -> TrialResult:
        return self.state_of(arm, expected=expected)

    def _job(self, arm: Arm, series: str = "") -> Job:
        raise OutOfBudgetError


def _runs_needed(counts: Counts, settled: Callable[[Counts], bool | None], expected: bool | None) -> int:
    """How many more would settle it, if they all go as those so far did, or else as expected."""
    fails = counts.fails > counts.passes if counts.runs else bool(expected)
    for more in range(1, MOST_RUNS):
        then = Counts(counts.fails + more, counts.passes)
        if not fails:
            then = Counts(counts.fails, counts.passes + more)
        if settled(then) is not None:
            return more
    return MOST_RUNS


def repeat(loop: Loop, job: Job, count: int, judge: Judge) -> list[Observation]:
    """The runs of the job's series, once there are this many, or one that didn't get as far as the probe."""

    def decide(running: Jobs) -> Job | list[Observation] | None:
        seen = runs_of(job.variant, loop.journal.entries, job.purpose.series)
        if len(seen) >= count or not all(one.probe_log for one in seen):
            return seen
        if len(seen) + len(running) >= count or (running and not seen):  # the first run makes the build
            return None
        if job.purpose.kind == "check":
            loop.journal.tell(stage=f"run {len(seen) + len(running) + 1} of {count}")
        return job

    return loop.run(decide, lambda: judge)
