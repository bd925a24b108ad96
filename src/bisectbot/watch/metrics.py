"""A head's metric: a step since the last heads, a drift from the baseline, and the end of either."""

import itertools
import re
from dataclasses import dataclass
from statistics import median

from ..config.watch import Watched
from ..model.results import Result
from ..model.watch import Finding, Level, Recovery, Track
from ..reports.watch_phrases import went
from ..stats.model import Ending
from ..stats.noise import Gap, level_of
from .backend import Backend, Question, bisect, leads_to, where_it_left
from .failures import REWRITTEN
from .runs import Runs

_FEWEST_RUNS, _RUNS_IF_SUSPECT = 2, 10  # it takes two to show the noise
_HEADS_IN_A_LEVEL = 5
_HEADS_FOR_A_STEP = 3  # a step that noise hid on its first night is still looked for on the next two
# Standard errors. Chance gives the first on one night in 20, and the last in one comparison of 2,000.
_SUSPECT, _LIKELY, _SURE = 2, 3, 3.5
_JITTERS = 5  # about 5 sigma of one head's level
_LEFT_WHEN_RECOVERED = 0.4  # of the loss
_DRIFTED = "It moved a little at a time, so no commit is blamed."
_HIGHER = re.compile(
    r"throughput|kv_cache_tokens|per_?s|/s|\b(tps|qps|rps|fps|t?flops|speed(up)?|accuracy|acc|score|bandwidth)\b"
)
_LOWER = re.compile(r"\b(latency|time|duration|seconds|secs?|ms|ttft|tpot|itl|loss|errors?|perplexity|memory)\b")


def better_by_name(metric: str) -> str:
    name = metric.lower()
    words = name.replace("_", " ")
    higher, lower = _HIGHER.search(name) or _HIGHER.search(words), _LOWER.search(words)
    if bool(higher) == bool(lower):
        return "same"
    return "higher" if higher else "lower"


@dataclass(frozen=True)
class Jump:
    older: str
    newer: str
    gap: Gap


class Metrics:
    def __init__(self, backend: Backend, track: Track, runs: Runs, watched: Watched, head: str) -> None:
        self._backend, self._track, self._runs, self._watched = backend, track, runs, watched
        self._head, self._name = head, track.metric or ""
        self._better = watched.better or better_by_name(self._name)
        self._measured = [point for point in track.history if point.values]
        self._recent = [point for point in self._measured if point.number >= track.level_since][-_HEADS_IN_A_LEVEL:]

    def check(self) -> None:
        track, anew = self._track, self._track.baseline is None
        if not self._runs.measure_until(self._head, _RUNS_IF_SUSPECT if anew else _FEWEST_RUNS):
            return
        if step := self._step():
            track.level_since, self._recent = track.next_number, []
        here = self._level()
        recovered = self._recoveries(step, here, anew)
        if step and self._is_worse(step.gap.change) and not (recovered and self._better == "same"):
            self._report(step)
        before = Level(commit=step.older, value=step.gap.before) if step else here
        track.baseline = track.baseline or before
        # A gain is kept: losing it again, a little at a time, is a drift.
        if step and not self._is_worse(step.gap.change) and not self._is_worse(here.value - track.baseline.value):
            track.baseline = here
        if not track.unresolved("drift"):
            self._drift(here)

    def _level(self) -> Level:
        values = [*(value for point in self._recent for value in point.values), *self._runs.values(self._head)]
        return Level(commit=self._head, value=level_of(values, self._runs.noise))

    def _is_worse(self, change: float) -> bool:
        return self._better == "same" or (change < 0) == (self._better == "higher")

    def _least(self, share: float, of: float) -> float:
        return max(share * abs(of), _JITTERS * self._runs.jitter)

    def _step(self) -> Jump | None:
        least = self._least(self._watched.min_step, median(self._runs.values(self._head)))
        for earlier, newer in self._suspects(least):
            older = where_it_left(self._backend, earlier, newer) or earlier
            gap = self._runs.compare(older, newer, least) if older != newer else None
            if gap and gap.beyond(least, _SURE):
                return Jump(older, newer, gap)
        return None

    def _suspects(self, least: float) -> list[tuple[str, str]]:
        """Neighbouring heads between which the stored values put a step, the latest first."""
        runs, head = self._runs, self._head
        if not self._recent:  # the setting has changed, and a regression may have landed on the same night
            return [(point.commit, head) for point in self._measured[-1:]]
        usual = [value for point in self._recent for value in point.values]
        gap = Gap.between(usual, runs.values(head), runs.noise)
        if gap.beyond(least / 2, _SUSPECT) and gap.error and runs.measure_until(head, _RUNS_IF_SUSPECT):
            gap = Gap.between(usual, runs.values(head), runs.noise)
        if not gap.beyond(least, _LIKELY):
            return []
        noise = runs.noise
        levels = [(point.commit, level_of(point.values, noise)) for point in self._recent[-_HEADS_FOR_A_STEP:]]
        pairs = list(itertools.pairwise([*levels, (head, gap.after)]))[::-1]
        large = [(old, new) for (old, before), (new, after) in pairs if (after - before) / gap.change >= 0.4]
        return [(old, new) for old, new in large if new == head or leads_to(self._backend, new, head)]

    def _report(self, step: Jump) -> None:
        finding = Finding(
            kind="step", head=self._head, what=went(self._name, step.gap.before, step.gap.after), seen=[self._head]
        )
        finding.was = Level(commit=step.older, value=step.gap.before)
        finding.now = Level(commit=step.newer, value=step.gap.after)
        if not leads_to(self._backend, step.older, step.newer):
            finding.note = "The branch was rewritten, and has no older commit that measured better."
        else:
            result = finding.result = bisect(self._backend, Question(step.older, step.newer, metric=True))
            if result.ending in (Ending.NOT_REPRODUCED, Ending.GRADUAL) or self._too_small(result):
                return  # if it is real, it counts towards a drift
        self._track.findings.append(finding)

    def _too_small(self, result: Result) -> bool:
        """After missed nights a drift looks like a step, and the search names its largest part."""
        if not result.culprit:
            return False
        before, after = (
            [run.value for run in result.own_runs if run.commit == commit and run.value is not None]
            for commit in (result.parents[0], result.culprit)
        )
        gap = Gap.between(before, after, self._runs.noise)
        return abs(gap.change) + gap.error < self._least(self._watched.min_step, gap.after)

    def _recoveries(self, step: Jump | None, here: Level, anew: bool) -> bool:
        findings = self._track.unresolved("step", "drift")
        over = [finding for finding in findings if self._is_back(finding, here, anew)]
        if step and not over:
            # The level isn't back if something else has cost as much since. Then the step's size tells.
            shares = [(-step.gap.change / _loss(finding), finding) for finding in findings]
            fitting = [(abs(share - 1), finding) for share, finding in shares if abs(share - 1) <= 0.3]
            over = [min(fitting, key=lambda pair: pair[0])[1]] if fitting else []
        for finding in findings:
            if finding in over:
                finding.recovery = self._recovery(finding, step)
            else:
                finding.seen = [*finding.seen[:1], self._head]
        return bool(over)

    def _is_back(self, finding: Finding, here: Level, anew: bool) -> bool:
        assert finding.was and finding.now
        was, loss = finding.was, _loss(finding)
        if not anew and (here.value - was.value) / loss > _LEFT_WHEN_RECOVERED:
            return False
        if gap := self._runs.compare(was.commit, self._head, abs(loss) * _LEFT_WHEN_RECOVERED):
            loss *= gap.before / was.value if was.value and gap.before else 1  # on another machine
            finding.was = Level(commit=was.commit, value=gap.before)
            finding.now = Level(commit=finding.now.commit, value=gap.before + loss)
            return gap.change / loss <= _LEFT_WHEN_RECOVERED
        if anew:  # its good commit is gone, so nothing measured here can be compared with it
            finding.was = Level(commit=was.commit, value=here.value - loss)
            finding.now = here
        return not anew

    def _recovery(self, finding: Finding, step: Jump | None) -> Recovery:
        if finding.kind == "drift" and not step:
            return Recovery(head=self._head, note="It came back a little at a time, so no commit is named.")
        ends = [*([step.older] if step else []), *finding.seen[:1]]
        shown = any(leads_to(self._backend, commit, self._head) for commit in finding.seen)
        bad = next((end for end in ends if leads_to(self._backend, end, self._head)), None)
        if not shown or not bad:
            return Recovery(head=self._head, note=REWRITTEN)
        return Recovery(head=self._head, result=bisect(self._backend, Question(self._head, bad, metric=True)))

    def _drift(self, here: Level) -> None:
        """While a step is open, a drift counts from there, so that the step isn't reported twice."""
        track, steps = self._track, self._track.unresolved("step")
        holder: Track | Finding = steps[-1] if steps else track
        base = holder.baseline = holder.baseline or here
        least, change = self._least(self._watched.max_drift, base.value), here.value - base.value
        count = sum(len(point.values) for point in self._recent) + len(self._runs.values(self._head))
        if not self._is_worse(change) or abs(change) <= max(least, _LIKELY * self._runs.noise / count**0.5):
            return
        gap = self._runs.compare(base.commit, self._head, least)
        # The baseline's commit stays. Its value follows the machine.
        base = holder.baseline = Level(commit=base.commit, value=gap.before) if gap else here
        if gap and gap.beyond(least, _SURE) and self._is_worse(gap.change):
            finding = Finding(
                kind="drift", head=self._head, what=went(self._name, gap.before, gap.after), note=_DRIFTED, was=base
            )
            finding.now, finding.seen = Level(commit=self._head, value=gap.after), [self._head]
            track.findings.append(finding)


def _loss(finding: Finding) -> float:
    assert finding.was and finding.now
    return finding.now.value - finding.was.value
