"""For the probe `auto`: compare each head with the one before, and find the culprit of what got worse."""

from ..model.comparisons import Row
from ..model.results import Result
from ..model.watch import Finding, Level, Recovery, Track
from ..reports.watch_phrases import went
from ..stats.model import Ending
from .backend import Backend, where_it_left

_MOST_SEARCHES = 3  # at one head; one commit often makes several things worse


class Comparisons:
    def __init__(self, backend: Backend, track: Track, head: str) -> None:
        self._backend, self._track, self._head = backend, track, head

    def check(self) -> None:
        for finding in self._track.unresolved("worse"):
            self._follow(finding)
        earlier = next((point.commit for point in reversed(self._track.history) if point.passes), None)
        good = earlier and where_it_left(self._backend, earlier, self._head)
        comparison = self._backend.compare(good, self._head).comparison if good else None
        if good and comparison:
            first_of_each_part = {row.part: row for row in reversed(comparison.differences)}
            rows = [row for row in comparison.differences if row in first_of_each_part.values()]
            for row in rows[:_MOST_SEARCHES]:
                self._report(row, good)

    def _report(self, row: Row, good: str) -> None:
        result = self._backend.search_for(row, good, self._head)
        if result.ending in (Ending.NOT_REPRODUCED, Ending.TOO_RARE):  # its many runs outweigh the comparison's few
            return
        for other in self._track.unresolved("worse"):
            if other.head == self._head and other.result and other.result.candidates == result.candidates:
                other.names += (row.name,)
                return
        finding = Finding(kind="worse", head=self._head, what=_describe(row), names=(row.name,), result=result)
        finding.was = Level(commit=good, value=0)
        self._track.findings.append(finding)

    def _follow(self, finding: Finding) -> None:
        """It is over once the head is no worse, in these things, than the commit from before it."""
        if finding.was and _is_mended(self._backend.compare(finding.was.commit, self._head), finding.names):
            finding.recovery = Recovery(head=self._head)


def _is_mended(result: Result, names: tuple[str, ...]) -> bool:
    """A part that has no row of its own works, if its figures have rows."""
    rows = result.comparison.rows if result.comparison else ()
    states = {row.part: "same" for row in rows} | {row.name: row.state for row in rows}
    return all(states.get(name) == "same" for name in names)


def _describe(row: Row) -> str:
    if isinstance(row.good, str) or isinstance(row.bad, str):
        return f"{row.title}: {row.bad}"
    return went(row.name, row.good, row.bad)
