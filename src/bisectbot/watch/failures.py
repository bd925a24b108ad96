"""A head's failures: confirm a new one and find its culprit, and see whether the known ones are gone."""

from ..model.results import Check, Result
from ..model.watch import Finding, Recovery, Track
from ..stats.rates import Counts
from .backend import Backend, Question, bisect, further_and_further_back, leads_to
from .runs import Runs, Symptom

# The odds needed for a decision that leads to a report, and for one that a search or the next head checks again.
_SURE, _LIKELY = 1000, 20
# A message that changes with each commit must not open an issue each night.
_MOST_AT_ONCE = 3
_HEADS_KEPT = 4
_NOTHING = Counts()

REWRITTEN = "The branch was rewritten, and no longer holds the commits that showed it, so no commit is named."
ELSEWHERE = "The commits that showed it don't show it now either, so something outside the repository changed."
_ALL_FAIL = (
    "Older commits fail in the same way now, so no commit is blamed. Either something outside the repository "
    "changed, or the failure is intermittent and older than the watch."
)


class Failures:
    def __init__(self, backend: Backend, track: Track, runs: Runs, head: str) -> None:
        self._backend, self._track, self._runs, self._head = backend, track, runs, head

    def check(self) -> None:
        # The newest first: it may hide the others.
        for finding in reversed(self._track.unresolved("failure")):
            self._follow(finding)
        if len(self._track.unresolved("failure")) >= _MOST_AT_ONCE:
            return
        if new := self._new():
            self._track.findings.append(new)

    def _new(self) -> Finding | None:
        runs, head = self._runs, self._head
        known = tuple(name for finding in self._track.unresolved("failure") for name in finding.names)
        while True:
            harmless = runs.signature()
            strange = [seen for seen in runs.at[head] if seen.failed and not harmless.is_among(seen, known)]
            signature = runs.signature(strange, known)
            if not signature.root:
                return None
            symptom = Symptom(signature.names, known)
            counts = runs.counts(head, symptom)
            odds = runs.odds(counts, _NOTHING)
            if odds >= _SURE and counts.fails > 1:
                break
            if odds <= 1 / _LIKELY or runs.exhausted(head, symptom):
                return None
            runs.again(head)
        finding = Finding(kind="failure", head=head, what=signature.root.line, names=symptom.names, tolerated=known)
        finding.fails, finding.passes, finding.seen = counts.fails, counts.passes, [head]
        finding.from_start = not self._track.history
        return finding if finding.from_start or self._explain(finding, symptom, counts) else None

    def _explain(self, finding: Finding, symptom: Symptom, counts: Counts) -> bool:
        """Search from the nearest commit that is really good. False if more runs show the head to be good too."""
        failing = []
        for good in further_and_further_back(self._backend, self._track, self._head):
            broken = self._runs.has(good, symptom, counts, _LIKELY, _LIKELY)
            if broken:
                failing.append(good)
            if broken is not False:
                continue
            result = bisect(self._backend, Question(good, self._head, tolerated=symptom.tolerated))
            counts = _with(counts, result, self._head)
            if not result.found and not result.candidates and self._runs.odds(counts, _NOTHING) < _SURE:
                return False
            finding.result, finding.fails, finding.passes = result, counts.fails, counts.passes
            if result.outcome != "good_fails":
                finding.result = self._unless_only_uncovered(result, symptom, counts)
                return True
        if failing and not finding.result:
            finding.result = bisect(self._backend, Question(failing[0], self._head, tolerated=symptom.tolerated))
        if not (finding.result and finding.result.found):
            finding.note = _ALL_FAIL if finding.result else "No older commit of the branch can be tested."
        return True

    def _unless_only_uncovered(self, result: Result, symptom: Symptom, counts: Counts) -> Result:
        """An earlier failure can hide a later one. The commit that mends the first must not be blamed for both."""
        if not result.culprit or not symptom.tolerated:
            return result
        name, parent = "hidden failure", result.parents[0]
        earlier = self._track.unresolved("failure")[-1].result
        reverted = earlier.culprit if earlier else None
        bare = self._backend.without(reverted, earlier.parents[0], parent) if earlier and reverted else None
        if earlier and reverted and bare:
            hidden = self._runs.has(bare, symptom, counts, _LIKELY, _SURE)
            if hidden:
                return bisect(self._backend, Question(earlier.good, self._head))
            if hidden is False and any(seen.passed for seen in self._runs.at[bare]):
                detail = f"its parent passes with {reverted[:9]}, the earlier failure's culprit, reverted"
                return _checked(result, Check(name=name, state="confirmed", detail=detail))
        detail = "its parent has an earlier failure, so it may have uncovered this one and not caused it"
        return _checked(result, Check(name=name, state="noted", detail=detail))

    def _follow(self, finding: Finding) -> None:
        runs, head, symptom = self._runs, self._head, Symptom(finding.names, finding.tolerated)
        known = Counts(finding.fails, finding.passes)
        broken = runs.has(head, symptom, known, _LIKELY, _SURE)
        recovery = self._recovery(finding, symptom, known) if broken is False else None
        if recovery:
            finding.recovery, self._track.last_recovery = recovery, head
        elif broken is not None:
            counts = runs.counts(head, symptom)
            finding.fails, finding.passes = known.fails + counts.fails, known.passes + counts.passes
            finding.seen = list(dict.fromkeys([*finding.seen[:1], *finding.seen[1 - _HEADS_KEPT :], head]))

    def _recovery(self, finding: Finding, symptom: Symptom, known: Counts) -> Recovery | None:
        """None if the search shows that the head's passes were luck."""
        ends = [commit for commit in reversed(finding.seen) if leads_to(self._backend, commit, self._head)]
        note = "The commits that showed it can't be tested now." if ends else REWRITTEN
        if self._head in finding.seen[-1:]:
            note = ELSEWHERE
        for bad in ends:
            broken = self._runs.has(bad, symptom, known, _SURE, _LIKELY)
            if broken is False:
                note = ELSEWHERE
            if not broken:
                continue
            result = bisect(self._backend, Question(self._head, bad, tolerated=symptom.tolerated))
            at_head = _with(self._runs.counts(self._head, symptom), result, self._head)
            lucky = not result.found and self._runs.odds(at_head, known) > 1 / _SURE
            return None if lucky else Recovery(head=self._head, result=result)
        return Recovery(head=self._head, note=note)


def _with(counts: Counts, result: Result, commit: str) -> Counts:
    verdicts = [run.verdict for run in result.own_runs if run.commit == commit]
    return Counts(counts.fails + verdicts.count("fail"), counts.passes + verdicts.count("pass"))


def _checked(result: Result, check: Check) -> Result:
    return result.but(checks=(*result.checks, check))
