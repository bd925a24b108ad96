"""One whole shrinking: see the failure, reduce the workload, and look for cures."""

from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from math import ceil, log

from ..errors import Mistake
from ..logparse.causes import Failure
from ..model.shrinking import Cure
from ..stats.model import Verdict
from ..text import figure
from .candidates import Candidate
from .client_steps import client_rounds
from .cures import changes_to_try
from .fitting import Room, small_candidates
from .reducer import Reducer, Step
from .runs import Runs, first_failure
from .scores import ScoreTester
from .server_steps import ServerSteps
from .symptoms import Symptom, symptom_of
from .testers import Care, FailureTester, Tester

_SWEEPS = 3  # over the small candidates, for an error that comes and goes


class NotReproduced(Exception):
    """Its text completes "Nothing was shrunk: ..."."""


class GoodEndFails(NotReproduced):
    pass


@dataclass
class Shrinker:
    """Its fields say how far it has got, also after the budget has ended."""

    runs: Runs
    has_a_plain_client: bool
    on_a_gpu: bool
    may_pack: bool
    failure: str | None = None
    proven: bool = False
    cures: list[Cure] = field(default_factory=list)
    reducer: Reducer[Candidate] | None = None

    @property
    def has_good_end(self) -> bool:
        return "good" in self.runs.ends

    def downwards(self, original: Candidate, with_cures: bool) -> None:
        self._stage("seeing the failure")
        if self.runs.rules.criterion.metric:
            self._keep_a_score(original, with_cures)
            return
        self.runs.learn_from(original)
        tester, rules = self._tester(packed=False), self.runs.rules
        if self.has_good_end:  # first, since its time says when a run hangs
            self.runs.observe({(original, "good"): 1})
        most_runs = ceil(log(1 - rules.confidence) / log(1 - min(rules.min_rate, 0.99)))
        if not tester.reproduces(original, max(2, most_runs)):
            raise NotReproduced(self._how_it_went(original))
        if self.has_good_end and not tester.passes_at_good(original):
            seen = self.runs.seen(original, "good")[-1]
            raise GoodEndFails(f"it doesn't pass at the good end either ({self.runs.judge.reason(seen)})")
        self._keep_a_failure(original, tester, with_cures)

    def upwards(self, original: Candidate, room: Room, reported: Failure | None, with_cures: bool) -> None:
        """Start from the smallest candidate that shows the report's error, or what --expect names."""
        self._stage("looking for the report's error in small models")
        self.runs.reported = reported
        steps = ServerSteps(self.runs.speller, Symptom.ERROR, self.has_good_end)
        candidates = small_candidates(original, steps, room)
        if candidates and self._shrinks_from_one_wave(candidates[0], with_cures):
            return
        tester = self._tester(packed=False)
        for sweep in range(1, _SWEEPS + 1):
            for candidate in candidates:
                if sweep > 1 and Verdict.PASS not in tester.runs(candidate):
                    continue
                if not tester.reproduces(candidate, sweep):
                    continue
                if not self.has_good_end or tester.passes_at_good(candidate):
                    self.runs.learn_from(candidate)
                    self._keep_a_failure(candidate, tester, with_cures)
                    return
        if not candidates:
            raise NotReproduced("even a few layers of this model don't fit, or its configuration can't be read")
        there = " without failing at the good end too" if self.has_good_end else ""
        raise NotReproduced(
            f"none of {len(candidates)} small versions shows the report's error{there}. "
            f"For the smallest, {self._how_it_went(candidates[0])}"
        )

    def _shrinks_from_one_wave(self, start: Candidate, with_cures: bool) -> bool:
        """The smallest candidate is our own invention, so only the result needs runs made alone."""
        if not self.may_pack or self.runs.width(start, packed=True) == 1:
            return False
        tester = self._tester(packed=True)
        if not tester.shows_at_once(start):
            return False
        if Verdict.FAIL not in map(self.runs.verdict, self.runs.seen(start, packed=True)):
            return False  # it had no room beside others
        self.runs.learn_from(start, packed=True)
        symptom = self._name_the_failure(start, packed=True)
        if symptom is not Symptom.MEMORY and self._shrinks_packed(start, symptom, tester, with_cures):
            return True
        self.runs.forget_the_failure()
        self.failure, self.reducer = None, None
        return False

    def _keep_a_failure(self, start: Candidate, exact: FailureTester[Candidate], with_cures: bool) -> None:
        symptom = self._name_the_failure(start, packed=False)
        if self.may_pack and symptom is not Symptom.MEMORY:
            packed = self._tester(packed=True)
            packed.learn_from(exact)
            if self._shrinks_packed(start, symptom, packed, with_cures):
                return
            self.runs.loop.journal.listener.notice("Runs side by side misled, so it starts again with single ones.")
        self._find_cures(self._reduce(start, symptom, exact), exact, with_cures)

    def _name_the_failure(self, start: Candidate, packed: bool) -> Symptom:
        failure, seen = first_failure(self.runs, self.runs.seen(start, packed=packed))
        self.failure = failure.line
        return symptom_of(failure, seen, self.has_a_plain_client)

    def _shrinks_packed(
        self, start: Candidate, symptom: Symptom, packed: FailureTester[Candidate], with_cures: bool
    ) -> bool:
        """False if the result doesn't hold when it runs alone."""
        reducer = self._reduce(start, symptom, packed)
        if not any(entry.variant.shortcuts for entry in self.runs.loop.journal.entries):
            self._find_cures(reducer, packed, with_cures)  # there was never room for two
            return True
        is_smaller = self.proven and bool(reducer.taken)
        self.proven = False
        alone = self._tester(packed=False)
        alone.learn_from(packed)
        if not is_smaller or alone.verdicts([reducer.best], Care.PASSES_AT_GOOD) != [Verdict.FAIL]:
            return False
        self.proven = True
        self._find_cures(reducer, packed, with_cures, alone)
        return True

    def _keep_a_score(self, original: Candidate, with_cures: bool) -> None:
        metric = self.runs.rules.criterion.metric
        if not self.has_good_end:
            raise Mistake(f"Only another commit can show that {metric} has changed. Give --good REV.")
        tester = ScoreTester(self.runs, original)
        scale = tester.scale(original)
        if not scale:
            raise NotReproduced(f"{metric} doesn't differ between the two ends")
        self.failure = f"{metric} goes from {figure(scale.good)} to {figure(scale.bad)}"
        self._find_cures(self._reduce(original, Symptom.WRONG_ANSWER, tester), tester, with_cures)

    def _reduce(self, start: Candidate, symptom: Symptom, tester: Tester[Candidate]) -> Reducer[Candidate]:
        self._stage("shrinking")
        rounds = ServerSteps(self.runs.speller, symptom, self.has_good_end).rounds()
        if not self.runs.rules.criterion.metric:  # another load or request would measure something else
            rounds += client_rounds(self.has_good_end or symptom is not Symptom.WRONG_ANSWER)
        self.reducer, self.proven = Reducer(start, rounds, tester), False
        self.proven = self.reducer.reduce()
        return self.reducer

    def _find_cures(
        self,
        reducer: Reducer[Candidate],
        tester: Tester[Candidate],
        wanted: bool,
        alone: Tester[Candidate] | None = None,
    ) -> None:
        """If `tester` runs them side by side, each cure must also pass for `alone`."""
        if not (wanted and self.proven):
            return
        self._stage("looking for cures")
        refused: list[Step[Candidate]] = reducer.steps_left()
        changes = changes_to_try(reducer.best, refused, self.runs.speller, self.on_a_gpu)
        width = tester.width(reducer.best)
        for first in range(0, len(changes), width):
            some = changes[first : first + width]
            cured = tester.cured([change.candidate for change in some])
            for change in compress(some, cured):
                if not alone or alone.verdicts([change.candidate], Care.NONE) == [Verdict.PASS]:
                    self.cures.append(change.cure)

    def _tester(self, packed: bool) -> FailureTester[Candidate]:
        observe, width = partial(self.runs.observe, packed=packed), partial(self.runs.width, packed=packed)
        return FailureTester(observe, self.has_good_end, self.runs.rules.confidence, width)

    def _how_it_went(self, candidate: Candidate) -> str:
        judge, runs = self.runs.judge, self.runs.seen(candidate)
        odd = [seen for seen in runs if self.runs.verdict(seen) in (Verdict.OTHER, Verdict.UNTESTABLE)]
        if odd and not odd[-1].started:
            raise Mistake(f"The workload can't be run: {odd[-1].why_not_started}")
        if odd:
            return f"it neither passes nor fails as expected ({judge.reason(odd[-1])})"
        return f"it {judge.tally(runs)}"

    def _stage(self, stage: str) -> None:
        self.runs.loop.journal.tell(stage=stage)
