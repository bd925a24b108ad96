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
from ..text import plural
from .marks import mark_of

Seen = Sequence[Observation]


@dataclass(frozen=True)
class Judge:
    criterion: Criterion
    signature: Signature
    scale: Scale | None = None  # the metric's good and bad levels; until they are known, every value passes

    @classmethod
    def learn(cls, criterion: Criterion, at_bad: Seen, at_good: Seen, everywhere: Seen) -> "Judge":
        return cls(criterion, Signature.learn(at_bad, at_good, everywhere, criterion.tolerate))

    @classmethod
    def of_single_runs(cls, criterion: Criterion) -> "Judge":
        """With no bad end to learn from, every failure counts."""
        single = replace(criterion, metric=None, any_failure=not criterion.sought_output)
        return cls.learn(single, [], [], [])

    def knowing(self, runs: Iterable[Observation]) -> "Judge":
        """The same failure, and the errors that these runs show to be harmless."""
        harmless = self.signature.harmless | Signature.learn([], [], list(runs)).harmless
        return replace(self, signature=replace(self.signature, harmless=harmless))

    def verdict(self, seen: Observation) -> Verdict:
        if seen.untestable is not None:
            return Verdict.UNTESTABLE
        if seen.passed:
            return self.scale.verdict(seen.value) if self.scale and seen.value is not None else Verdict.PASS
        if self.criterion.metric:
            return Verdict.OTHER
        if self.signature.is_among(seen, self.criterion.tolerate):
            return Verdict.PASS
        same = self.criterion.any_failure or (
            seen.expected if self.criterion.sought_output else self.signature.matches(seen)
        )
        if same:
            return Verdict.FAIL
        only_others_fail = not self.criterion.sought_output and self.signature.only_other_tests_fail(seen)
        return Verdict.PASS if only_others_fail else Verdict.OTHER

    def tally(self, runs: Seen) -> str:
        """What these runs of one variant showed, to follow its name in a sentence."""
        values = [seen.value for seen in runs if seen.value is not None]
        if self.criterion.metric and values:
            unit = next((seen.readings[0].unit for seen in runs if seen.readings), "")
            return f"gives {f'{median(values):.6g} {unit}'.strip()} in {plural(len(values), 'run')}"
        counts = Counts.of(list(map(self.verdict, runs)))
        return f"fails {counts.fails} of {counts.runs}"

    def detail(self, seen: Observation) -> str:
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
