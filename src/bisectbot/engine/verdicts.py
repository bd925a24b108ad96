"""From observations to verdicts. It is done afresh each time, since later runs can change what earlier ones mean."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median

from ..logparse.signatures import Signature
from ..model.observations import JournalEntry, Observation
from ..model.request import Criterion
from ..model.results import Run
from ..stats.metric import Scale
from ..stats.model import Verdict
from ..stats.rates import Counts
from ..text import figure, listed, plural
from .baseline import Baseline
from .marks import mark_of

Seen = Sequence[Observation]


@dataclass(frozen=True)
class Judge:
    criterion: Criterion
    signature: Signature
    baseline: Baseline
    scale: Scale | None = None  # the metric's good and bad levels; until they are known, every value passes

    @classmethod
    def learn(cls, criterion: Criterion, at_bad: Seen, at_good: Seen, everywhere: Seen) -> "Judge":
        baseline = Baseline.learn(criterion, at_bad, at_good)
        everywhere = _for_learning(baseline, everywhere)
        signature = Signature.learn(baseline.bad, baseline.good, everywhere, criterion.tolerate)
        return cls(criterion, signature, replace(baseline, root=signature.root))

    @classmethod
    def of_single_runs(cls, criterion: Criterion) -> "Judge":
        """With no bad end to learn from, every failure counts."""
        single = replace(criterion, metric=None, any_failure=not criterion.sought_output)
        return cls.learn(single, [], [], [])

    def knowing(self, runs: Iterable[Observation]) -> "Judge":
        """The same failure, and the errors that these runs show to be harmless."""
        harmless = self.signature.harmless | Signature.learn([], [], _for_learning(self.baseline, runs)).harmless
        return replace(self, signature=replace(self.signature, harmless=harmless))

    def for_progress(self) -> "Judge":
        """In a wave, a run may end before the bad end's first. There is then no failure for it to differ from."""
        if self.baseline.bad or self.criterion.sought_output:
            return self
        return replace(self, criterion=replace(self.criterion, any_failure=True))

    def read(self, seen: Observation) -> Observation:
        """The run as it compares with the ends: failed if it hid a failure, and untestable if it tested nothing."""
        return self._judged(seen)[0]

    def verdict(self, seen: Observation) -> Verdict:
        return self._judged(seen)[1]

    def _judged(self, seen: Observation) -> tuple[Observation, Verdict]:
        seen = self.baseline.with_hidden_failures(seen)
        verdict = self._at_face_value(seen)
        needs_evidence = verdict is Verdict.PASS or (seen.passed and seen.value is not None)
        if needs_evidence and seen.probe_log and (why := self.baseline.why_unproven(seen)):
            return seen.but(untestable=why, value=None), Verdict.UNTESTABLE
        return seen, verdict

    def _at_face_value(self, seen: Observation) -> Verdict:
        if seen.untestable is not None:
            return Verdict.UNTESTABLE
        if seen.passed:
            return self.scale.verdict(seen.value) if self.scale and seen.value is not None else Verdict.PASS
        if self.criterion.metric:
            return Verdict.OTHER
        if self.signature.is_among(seen, self.criterion.tolerate):
            return Verdict.PASS
        if self.criterion.any_failure:
            return Verdict.FAIL
        if self.criterion.sought_output:
            return Verdict.FAIL if seen.expected else Verdict.OTHER
        if self.signature.matches(seen):
            return Verdict.OTHER if self.baseline.died_in_another_test(seen) else Verdict.FAIL
        if self.baseline.passed_the_followed_test(seen):
            return Verdict.OTHER if self.signature.shows_in_another_test(seen) else Verdict.PASS
        return Verdict.PASS if self.signature.only_other_tests_fail(seen) else Verdict.OTHER

    def tally(self, runs: Seen) -> str:
        """What these runs of one variant showed, to follow its name in a sentence."""
        runs = list(map(self.read, runs))
        values = [seen.value for seen in runs if seen.value is not None]
        if self.criterion.metric and values:
            unit = next((seen.readings[0].unit for seen in runs if seen.readings), "")
            return f"gives {f'{figure(median(values))} {unit}'.strip()} in {plural(len(values), 'run')}"
        counts = Counts.of(list(map(self.verdict, runs)))
        passes = [seen for seen in runs if self.verdict(seen) is Verdict.PASS]
        others = dict.fromkeys(one.test for seen in passes for one in self.signature.failures(seen) if one.test)
        besides = f" (but {listed(others, 2)} failed there)" if others else ""
        return f"fails {counts.fails} of {counts.runs}{besides}"

    def detail(self, seen: Observation) -> str:
        seen = self.read(seen)
        return seen.untestable or (self.signature.cause(seen).line if seen.failed else "")

    def reason(self, seen: Observation) -> str:
        """The detail, to stand inside a sentence."""
        return self.detail(seen).replace("`", "'").rstrip(".")

    def run(self, entry: JournalEntry) -> Run:
        seen, purpose = entry.observation, entry.purpose
        kept = seen.model_dump(
            include={"value", "seconds", "made", "built_from", "build_log", "probe_log", "server_log"}
        )
        verdict = "built" if seen.passed and not seen.probe_log else self.verdict(seen).value
        if purpose.kind == "mark":
            verdict = {"good": "pass", "bad": "fail", "skip": "untestable"}[mark_of(entry)]
            return Run(commit=entry.variant.source, phase="mark", verdict=verdict, detail="a person's verdict")
        phase = purpose.kind if purpose.is_a_hint else purpose.label or purpose.kind
        kept["reused"] = entry.reused
        kept["shortcuts"] = entry.variant.shortcuts
        kept["donor"] = entry.variant.native if purpose.kind == "borrowed" else None
        return Run(commit=entry.variant.source, phase=phase, verdict=verdict, detail=self.detail(seen), **kept)


def _for_learning(baseline: Baseline, runs: Iterable[Observation]) -> list[Observation]:
    """An error isn't harmless just because a client or a pipe hid it."""
    read = map(baseline.with_hidden_failures, runs)
    return [seen for seen in read if not (seen.passed and baseline.why_cut_short(seen))]
