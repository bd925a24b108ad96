"""`--good auto`: search from one older commit after another, until one of them turns out to be good.

Each stop is an ordinary search over the one journal. So a stop is good only once the search has proved a change
after it, which a lucky pass can't bring about, and all that was seen at the earlier stops counts.
"""

import threading
from dataclasses import dataclass

from ..engine.case import Case, Evidence
from ..engine.journal import Journal
from ..engine.loop import Loop
from ..engine.request import Request
from ..errors import Cancelled, Mistake
from ..history.ranges import range_between
from ..observations import Observation
from ..results import Result
from ..runners.runner import Job
from ..search.model import Conclusion, Ending, Phase, Step, Verdict
from ..search.rates import runs_to_rule_out
from ..text import plural
from .older_commits import Past, next_look
from .result import conclude

# With growing steps, three stops reach eight times as far back. After so many untestable ones, only the last is tried.
_UNTESTABLE_IN_A_ROW = 3
_LUCKY_PASSES = 2
_TRIES = 3


@dataclass(frozen=True)
class Settled:
    """A search whose ending is the answer."""

    case: Case
    conclusion: Conclusion


class Walk:
    def __init__(self, request: Request, journal: Journal, past: Past, stop: threading.Event) -> None:
        self._request, self._journal, self._past, self._stop = request, journal, past, stop
        self._bench, self._bad = journal.bench, past.line[0]
        self._fails: dict[str, bool] = {self._bad: True}  # False: it can't be tested

    def run(self) -> Settled | Result:
        stops, untestable = self._past.stops(), 0
        for sha in stops:
            if untestable < _UNTESTABLE_IN_A_ROW or sha == stops[-1]:
                if settled := self._visit(sha):
                    return settled
                untestable = 0 if self._fails[sha] else untestable + 1
        # The feature may have worked when it arrived, and broken before the oldest stop that has it.
        while (age := self._next_age()) is not None:
            if settled := self._visit(self._past.line[age]):
                return settled
        return self._never_worked()

    def _next_age(self) -> int | None:
        known = self._known()
        # A release on a branch says nothing sure of the main line, but the place where it left is the best guess.
        left = {self._past.age_of(sha) or 0: fails for sha, fails in self._fails.items()}
        oldest = max(age for age, fails in left.items() if fails)
        guesses = [oldest, min((age for age in left if age > oldest), default=oldest)]
        return next((age for age in guesses if age not in known), None) or next_look(known, len(self._past.line))

    def _known(self) -> dict[int, bool]:
        return {age: self._fails[sha] for age, sha in enumerate(self._past.line) if sha in self._fails}

    def _visit(self, sha: str) -> Settled | None:
        case, label = self._case(sha), self._journal.commit(sha).label
        notice = self._bench.context.listener.notice
        notice(f"Trying {label} as the good end, {plural(case.span.size, 'commit')} back.")
        # The search would take a probe that can't start for the user's mistake. Here it may just be too early for it.
        first = next(iter(Evidence(case, self._journal.entries).at(sha)), None) or self._observe(case, sha)
        if first and (first.untestable or not first.started):
            conclusion = Conclusion(Ending.END_UNTESTABLE, (case.problem.good,))
        else:
            conclusion = Loop(case, self._journal, self._stop).run()
        evidence = Evidence(case, self._journal.entries)
        if conclusion.ending is Ending.END_UNTESTABLE and conclusion.nodes == (case.problem.good,):
            self._fails[sha] = False
            stuck = self._trouble_at_the_bad_end(case)
            return Settled(case, stuck) if stuck else None
        if not _is_no_good_end(evidence, conclusion):
            return Settled(case, conclusion)
        self._fails[sha] = True
        return None

    def _trouble_at_the_bad_end(self, case: Case) -> Conclusion | None:
        """Without a testable good end no search looks at the bad one, and the walk would be for nothing."""
        enough = runs_to_rule_out(self._request.min_rate, self._request.confidence)
        while True:
            evidence = Evidence(case, self._journal.entries)
            verdicts = list(map(evidence.judge.verdict, evidence.at(self._bad)))
            if Verdict.FAIL in verdicts:
                return None
            if verdicts.count(Verdict.PASS) >= enough:
                return Conclusion(Ending.NOT_REPRODUCED, confidence=1 - (1 - self._request.min_rate) ** enough)
            if Verdict.UNTESTABLE in verdicts or verdicts[-_TRIES:] == [Verdict.OTHER] * _TRIES:
                return Conclusion(Ending.END_UNTESTABLE, (case.problem.bad,))
            if not self._observe(case, self._bad):
                return evidence.search.out_of_budget()

    def _observe(self, case: Case, sha: str) -> Observation | None:
        if len(self._journal.entries) >= self._request.max_runs:
            return None
        job = Job(sha, self._request.builds, Evidence(case, self._journal.entries).timeout)
        self._journal.tell(stage="looking for a good end", size=0, seconds_to_go=None)
        try:
            seen = self._journal.observe(job, self._stop)
        except Cancelled:
            if self._bench.context.cancel.is_set():
                raise
            return None
        if sha == self._bad and not seen.started:  # not stored, so that a mended probe gets its try
            raise Mistake(f"At {self._journal.commit(sha).label}, {seen.why_not_started}")
        self._journal.add(entry := case.entry(Step(case.node[sha], Phase.ENDS), seen))
        self._journal.announce(Evidence(case, self._journal.entries).judge.run(entry))
        return seen

    def _case(self, good: str) -> Case:
        return Case(self._bench, self._request, range_between(self._bench.repository, good, self._bad))

    def _never_worked(self) -> Result:
        line = self._past.line
        age = max(age for age, fails in self._known().items() if fails)
        evidence = Evidence(self._case(line[min(age + 1, len(line) - 1)]), self._journal.entries)
        arrival = self._journal.commit(line[age])
        verdicts = list(map(evidence.judge.verdict, evidence.at(arrival.sha)))
        counts = f"fails {verdicts.count(Verdict.FAIL)} of {len(verdicts)}"
        advice = "There is no good commit to search from. If it once passed, `bisectbot env` finds what changed."
        if age + 1 < len(line):
            before = evidence.at(line[age + 1])[-1]
            reason = evidence.judge.detail(before).replace("`", "'").rstrip(".")
            # Only the probe can show that the feature isn't there. A failed build shows nothing.
            summary = (
                f"The feature never worked: it arrived in {arrival.label}, which {counts}. "
                f"The older commits that were tried can't be tested ({reason})."
                if before.probe_log or not before.started
                else f"It fails as far back as commits can be built: {arrival.label} {counts}, and older ones "
                f"can't be tested ({reason}). Either it never worked, or it broke before then."
            )
        elif self._past.cut_short:
            summary = f"It fails as far back as this history goes: {arrival.label} {counts}."
            advice = "If the clone is shallow, `git fetch --unshallow --tags` gets the rest."
        else:
            summary = f"The feature never worked: it arrived in the first commit, {arrival.label}, which {counts}."
        result = conclude(
            evidence, self._journal, Conclusion(Ending.GOOD_FAILS, confidence=self._request.confidence), []
        )
        changes = {"summary": summary, "advice": (advice,), "ending": "never_worked", "belief": {}}
        return result.model_copy(update=changes | {"candidates": (arrival.sha,)})


def _is_no_good_end(evidence: Evidence, conclusion: Conclusion) -> bool:
    """Whether the search ended as it did because the bug is older than its good end."""
    tally, problem = evidence.search.tally, evidence.case.problem
    if conclusion.ending is Ending.MACHINE_CHANGED:  # which is also how a lucky pass or two at the start looks
        return bool(tally.passes[problem.good] <= _LUCKY_PASSES or tally.passes[problem.bad])
    if conclusion.ending is Ending.BEFORE_RANGE:  # a release's branch took a fix that the main line lacks
        return any(node in problem.merge_bases for node in conclusion.nodes)
    if conclusion.ending is Ending.UNPROVEN:  # a change must triple the failure rate to count
        good, bad = (tally.fails[end] / max(1, tally.verdicts[end]) for end in (problem.good, problem.bad))
        return bool(3 * good > bad)
    return conclusion.ending is Ending.GOOD_FAILS
