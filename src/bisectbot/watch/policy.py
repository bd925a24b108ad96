"""One tick for one probe: what to run, what has changed, and whether that is worth saying."""

from dataclasses import dataclass

from ..config.watch import Watched
from ..errors import Mistake
from ..model.results import Result
from ..model.watch import Finding, Outcome, Point, Recovery, Status, Track
from .backend import Backend
from .comparisons import Comparisons
from .failures import Failures
from .metrics import Metrics
from .runs import Runs

_HEADS_KEPT = 1000


@dataclass(frozen=True)
class Policy:
    backend: Backend
    watched: Watched
    setting: str = ""  # while it stays the same, results can be compared
    untestable_ticks: int = 2  # in a row, before it is reported
    compares: bool = False  # each head with the one before

    def tick(self, track: Track, heads: list[str], now: float) -> Outcome:
        """Bring `track` up to the last of `heads`. One before it is a head that an earlier tick didn't finish."""
        known, unresolved = len(track.findings), track.unresolved()
        for head in heads:
            if (head, self.setting) != (track.head, track.setting):
                self._test(track, head, now)
        self._track_untestable_heads(track, heads[-1])
        found = tuple(track.findings[known:])
        ended = tuple(finding for finding in (*unresolved, *found) if finding.recovery)
        track.status, track.checked = _status(track, found, ended), now
        return Outcome(track.status, found, ended, _result(track.status, found, ended))

    def _test(self, track: Track, head: str, now: float) -> None:
        if track.setting != self.setting:
            track.setting_since = track.level_since = track.next_number
            track.baseline = None
            for finding in track.findings:
                finding.baseline = None
        runs = Runs(self.backend, track)
        first = runs.again(head)
        if not first.started and (first.untestable or not track.history):
            raise Mistake(f"At {head[:9]}, {first.why_not_started}")
        if first.untestable and first.probe_log:  # the probe's own skip may be an accident, as a failure may
            first = runs.again(head)
        track.head, track.setting, track.why_untestable = head, self.setting, first.untestable or ""
        if first.untestable:
            return
        had = track.unresolved("failure")
        for _ in range(self.watched.runs - 1):
            runs.again(head)
        Failures(self.backend, track, runs, head).check()
        seen = runs.at[head]
        if track.metric and any(one.passed for one in seen):
            Metrics(self.backend, track, runs, self.watched, head).check()
        if self.compares and any(one.passed for one in seen):
            Comparisons(self.backend, track, head).check()
        passed = [one for one in seen if one.passed]
        point = Point(
            number=track.next_number,
            commit=head,
            time=now,
            fails=sum(one.failed for one in seen),
            passes=len(passed),
            values=tuple(runs.values(head)),
            clean=not had and not track.unresolved("failure"),
        )
        track.history = [*track.history[1 - _HEADS_KEPT :], point]
        track.passing = max(passed, key=lambda one: one.seconds, default=track.passing)

    def _track_untestable_heads(self, track: Track, head: str) -> None:
        """A build is often broken for an hour. One that stays broken leaves the watch blind, which is news."""
        track.untestable_ticks = track.untestable_ticks + 1 if track.why_untestable else 0
        if not track.why_untestable:
            for finding in track.unresolved("untestable"):
                finding.recovery = Recovery(head=head)
        elif track.untestable_ticks >= self.untestable_ticks and not track.unresolved("untestable"):
            track.findings.append(Finding(kind="untestable", head=head, what=track.why_untestable))


def _status(track: Track, found: tuple[Finding, ...], ended: tuple[Finding, ...]) -> Status:
    if track.why_untestable:
        return "untestable"
    if new := [finding for finding in found if not finding.recovery]:
        return "bad_from_start" if all(finding.from_start for finding in new) else "regressed"
    if track.unresolved():
        return "still_bad"
    return "fixed" if any(finding.kind != "untestable" for finding in ended) else "good"


def _result(status: Status, found: tuple[Finding, ...], ended: tuple[Finding, ...]) -> Result | None:
    """Of the searches behind the status, the one that says most."""
    results = [finding.recovery.result for finding in ended if finding.recovery]
    if status == "regressed":
        results = [finding.result for finding in found if not finding.recovery]
    return max(filter(None, results), key=lambda result: result.found, default=None)
