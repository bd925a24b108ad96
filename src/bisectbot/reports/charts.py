"""What to draw of a result. Across is in percent and down is in pixels, so a narrow screen keeps its text's size."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from ..model.results import Result, Run
from ..text import figure
from .phrases import as_a_hint, date, outcome_of

_CLOSE_UP = 9  # commits: as many as a phone has room to label
_BINS = 120
_OF_THE_COMMIT_ITSELF = ("ends", "search", "proof", "build ahead")


@dataclass(frozen=True)
class Mark:
    x: float
    title: str
    count: int = 1
    share: float = 1.0  # of its lane's height
    width: float = 0.0
    fails: bool = False


def charts(result: Result) -> list["Chart"]:
    """The whole range and, if that is long, the commits around the likeliest."""
    last = max((commit.position or 0 for commit in result.commits.values()), default=0)
    if not last:
        return []
    made = [Chart(result, 0, last, "The whole range", close_up=last < _CLOSE_UP)]
    if last >= _CLOSE_UP and result.outcome in ("culprit", "range") and result.belief:
        first, final = close_up_ends(result.belief, last)
        made.append(Chart(result, first, final, "Around the change", close_up=final - first < 2 * _CLOSE_UP))
    return made


def close_up_ends(belief: Mapping[int, float], last: int) -> tuple[int, int]:
    """The positions at the two ends of the second chart."""
    top = max(belief.values(), default=0.0)
    likely = [position for position, chance in belief.items() if chance > top / 100] or [0]
    margin = max(1, (_CLOSE_UP - len(likely)) // 2)
    return max(0, min(likely) - margin), min(last, max(likely) + margin)


class Chart:
    """Of the commits from one position to another. The template draws its public attributes."""

    def __init__(self, result: Result, first: int, last: int, caption: str, close_up: bool) -> None:
        self._result, self._first, self._last = result, first, last
        self._step = 100 / (last - first + 1)
        self._commits = {one.position: one for one in result.commits.values() if one.position is not None}
        self._runs: dict[int, list[Run]] = defaultdict(list)
        for run in result.runs:
            position = result.commits[run.commit].position if run.commit in result.commits else None
            # A check's runs are of another build or environment than the commit's own.
            if position is not None and first <= position <= last and run.phase in _OF_THE_COMMIT_ITSELF:
                self._runs[position].append(run)
        self.caption, self.close_up = caption, close_up
        self.ends, self.dates = (self._name(first), self._name(last)), (self._date(first), self._date(last))
        self.fails, self.passes = self._counted("fail", "fails"), self._counted("pass", "passes")
        self.values, self.levels = self._measurements()  # the levels are the ends' values
        built = (position for position, runs in self._runs.items() if any("build" in run.made for run in runs))
        self.builds = [Mark(self._x(position), f"{self._name(position)} was built") for position in built]
        culprit = result.commits[result.culprit].position if result.culprit else None
        self.culprit = None if culprit is None else self._x(culprit)

    def _x(self, position: float) -> float:
        return round((position - self._first + 0.5) * self._step, 3)

    def _name(self, position: int) -> str:
        """A result of release 0.1.0 lacks the commits that weren't tested, so those are named after the nearest."""
        commit = self._commits[nearest := min(self._commits, key=lambda known: abs(known - position))]
        name = commit.tags[0][:20] if commit.tags else commit.sha[:9]
        if nearest != position:
            return f"{abs(nearest - position):,} {'before' if position < nearest else 'after'} {name}"
        return {self._result.good: "good ", self._result.bad: "bad "}.get(commit.sha, "") + name

    def _date(self, position: int) -> str:
        return date(self._commits[position]) if position in self._commits else ""

    def _counted(self, verdict: str, word: str) -> list[Mark]:
        counts = {position: sum(run.verdict == verdict for run in runs) for position, runs in self._runs.items()}
        return [
            Mark(self._x(position), f"{self._name(position)} {word} {count} of {len(self._runs[position])}", count)
            for position, count in counts.items()
            if count
        ]

    @property
    def borrowed(self) -> list[Mark]:
        result = self._result
        placed = ((result.commits[run.commit].position, run) for run in result.runs if run.donor)
        return [
            Mark(self._x(at), f"{self._name(at)} {outcome_of(run)} {as_a_hint(run)}", fails=run.verdict == "fail")
            for at, run in placed
            if at is not None and self._first <= at <= self._last and run.verdict in ("pass", "fail")
        ]

    @property
    def belief(self) -> list[Mark]:
        per_bin = -(-(self._last - self._first + 1) // _BINS)
        bins: dict[int, float] = defaultdict(float)
        for position, chance in self._result.belief.items() if self._result.candidates else ():
            if self._first <= position <= self._last:
                bins[(position - self._first) // per_bin] += chance
        top, width = max(bins.values(), default=1.0), per_bin * self._step
        return [
            Mark(
                round((number + 0.15) * width, 3),
                f"{min(chance, 0.999):.1%}",
                share=chance / top,
                width=round(0.7 * width, 3),
            )
            for number, chance in bins.items()
            if chance > top / 100
        ]

    @property
    def untestable(self) -> list[Mark]:
        spans = ((max(one.first, self._first), min(one.last, self._last), one.reason) for one in self._result.stretches)
        return [
            Mark(self._x(first - 0.5), reason, width=round(max(0.4, (last - first + 1) * self._step), 3))
            for first, last, reason in spans
            if first <= last
        ]

    def _measurements(self) -> tuple[list[Mark], list[Mark]]:
        if not (metric := self._result.metric):
            return [], []
        measured = [
            (position, run.value, run) for position, runs in self._runs.items() for run in runs if run.value is not None
        ]
        numbers = [metric.good, metric.bad, *(value for _, value, _ in measured)]
        low, span = min(numbers), (max(numbers) - min(numbers)) or 1.0
        values = [
            Mark(
                self._x(position),
                f"{self._name(position)}: {figure(value)}",
                share=(value - low) / span,
                fails=run.verdict == "fail",
            )
            for position, value, run in measured
        ]
        ends = (("good", metric.good), ("bad", metric.bad))
        return values, [
            Mark(0, f"{end} {figure(value, 4)}", share=(value - low) / span, fails=end == "bad") for end, value in ends
        ]
