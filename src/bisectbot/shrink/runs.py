"""Make the runs that a tester asks for. They are stored, so a second start replays them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..engine.journal import runs_of
from ..engine.loop import Jobs, Loop
from ..engine.rules import Rules
from ..engine.verdicts import Judge
from ..logparse.causes import Failure, failures_of, key_of
from ..logparse.likeness import raised_apart
from ..model.observations import JournalEntry, Observation
from ..model.request import Workload
from ..model.variants import EAGER, PACKED, Job, Purpose, Variant
from ..serving.line import ServeLine
from ..stats.model import Verdict
from .candidates import Candidate, Speller
from .testers import End

Key = tuple[Candidate, End]
_PURPOSES: dict[End, Purpose] = {
    "bad": Purpose(kind="trial", label="shrinking"),
    "good": Purpose(kind="trial", label="shrinking, at the good end"),
}


def shortcuts_to_pack(line: ServeLine) -> tuple[str, ...]:
    """A line that compiles nothing anyway gets the quick start too."""
    return (PACKED,) if line.values("enforce-eager") is None else (PACKED, EAGER)


class Runs:
    def __init__(self, loop: Loop, rules: Rules, ends: Mapping[End, Variant], speller: Speller, own: Workload) -> None:
        """`own` is the workload that the loop was opened for."""
        self.loop, self.rules, self.ends, self.speller = loop, rules, ends, speller
        self.reported: Failure | None = None  # what a report shows, where its workload can't be run
        self.may_reuse = True  # the runs of other searches
        self._own = own
        # Any other failure would do for `--any-failure`, and a careless step gives many.
        self._criterion = replace(rules.criterion, any_failure=False)
        self._reference: tuple[Candidate, bool] | None = None
        self._seen: dict[tuple[Key, bool], list[Observation]] = {}  # and whether packed
        self._all: dict[int, Observation] = {}  # by identity, and only those that have been asked for
        self.judge = Judge.of_single_runs(self._criterion)

    def variant(self, candidate: Candidate, end: End, packed: bool = False) -> Variant:
        workload = self.speller.workload(candidate)
        variant = self.ends[end].but(workload=None if workload == self._own else workload)
        beside_others = variant.but(shortcuts=shortcuts_to_pack(candidate.line))
        return beside_others if packed and self.loop.executor.capacity(beside_others) > 1 else variant

    def width(self, candidate: Candidate, packed: bool = False) -> int:
        return self.loop.executor.capacity(self.variant(candidate, "bad", packed))

    def seen(self, candidate: Candidate, end: End = "bad", packed: bool = False) -> list[Observation]:
        return self._seen.get(((candidate, end), packed), [])

    def learn_from(self, candidate: Candidate, packed: bool = False) -> None:
        """From now on, this one's runs show what the failure is."""
        self._reference = candidate, packed
        self._learn()

    def forget_the_failure(self) -> None:
        self._reference = None
        self.judge = Judge.of_single_runs(self._criterion)

    def observe(self, wanted: Mapping[Key, int], packed: bool = False) -> dict[Key, list[Verdict]]:
        variants = {key: self.variant(*key, packed) for key in wanted}
        seen = self._make({variants[key]: (count, key[1]) for key, count in wanted.items()})
        found = {key: seen[variant] for key, variant in variants.items()}
        for key, runs in found.items():
            self._all |= {id(run): run for run in runs}
            is_packed = bool(variants[key].shortcuts)
            if len(runs) > len(self.seen(*key, is_packed)):
                self._seen[key, is_packed] = runs
        self._learn()
        verdicts = {key: list(map(self.verdict, runs)) for key, runs in found.items()}
        # Beside others a run may lack memory, which says nothing of the candidate.
        crowded = [key for key in wanted if variants[key].shortcuts and Verdict.UNTESTABLE in verdicts[key]]
        return verdicts | (self.observe({key: wanted[key] for key in crowded}) if crowded else {})

    def verdict(self, seen: Observation) -> Verdict:
        verdict = self.judge.verdict(seen)
        if verdict is Verdict.FAIL and self.reported and not self._has_the_reported_error(seen):
            return Verdict.OTHER
        return verdict

    def _has_the_reported_error(self, seen: Observation) -> bool:
        assert self.reported
        causes = [failure.cause for failure in failures_of(self.judge.read(seen), self.judge.signature.harmless)]
        sought = self.reported.cause
        return any(key_of(cause) == key_of(sought) and not raised_apart(cause, sought) for cause in causes)

    def _learn(self) -> None:
        if self._reference:
            candidate, packed = self._reference
            at_bad, at_good = self.seen(candidate, "bad", packed), self.seen(candidate, "good", packed)
            self.judge = Judge.learn(self._criterion, at_bad, at_good, list(self._all.values()))
        else:
            self.judge = self.judge.knowing(self._all.values())

    def _time_limit(self) -> float:
        """A crash may come early, so only the runs that pass say when a run hangs."""
        return self.rules.time_limit(list(self._all.values()))

    def _make(self, wanted: Mapping[Variant, tuple[int, End]]) -> dict[Variant, list[Observation]]:
        journal, limit = self.loop.journal, self._time_limit()
        for variant, (_, end) in wanted.items():
            if self.may_reuse:
                self._reuse(variant, _PURPOSES[end])

        def decide(running: Jobs) -> Job | dict[Variant, list[Observation]] | None:
            seen = {variant: runs_of(variant, journal.entries)[:count] for variant, (count, _) in wanted.items()}
            under_way = [job.variant for job in running]
            for variant, (count, end) in wanted.items():
                if len(seen[variant]) + under_way.count(variant) < count:
                    return Job(variant, _PURPOSES[end], limit, improvised=variant.workload is not None)
            return seen if all(len(seen[one]) == count for one, (count, _) in wanted.items()) else None

        return self.loop.run(decide, self._judge_for_showing)

    def _judge_for_showing(self) -> Judge:
        return self.judge if self.judge.signature.root else Judge.of_single_runs(self._criterion)

    def _reuse(self, variant: Variant, purpose: Purpose) -> None:
        def purpose_of(entry: JournalEntry) -> Purpose | None:
            return purpose if entry.variant == variant and not entry.purpose.is_a_hint else None

        self.loop.journal.reuse(variant.workload, purpose_of)


def first_failure(runs: Runs, seen: Sequence[Observation]) -> tuple[Failure, Observation]:
    """Of runs among which one has the failure."""
    run = next(runs.judge.read(one) for one in seen if runs.verdict(one) is Verdict.FAIL)
    return runs.judge.signature.cause(run), run
