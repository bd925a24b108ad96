"""`--good auto`: search from one older commit after another, until one of them turns out to be good.

Each is an ordinary search over the one journal. So a commit counts as good only once the search has proved a change
after it, which a lucky pass can't bring about, and all runs at the commits tried before it count.
"""

from typing import Literal

from ..engine.loop import Jobs, Loop, OutOfBudgetError
from ..engine.marks import skipped_commits
from ..engine.searching import ProbeNotStarted, search
from ..engine.space import Evidence
from ..errors import Mistake
from ..history.ranges import range_between
from ..model.results import Result
from ..model.variants import Job
from ..stats.ends import reproduce
from ..stats.model import Conclusion, Ending, Step, Verdict
from ..text import plural
from .conclude import Settled
from .older_commits import OlderCommits, next_look
from .result import conclude
from .space import CommitSpace

# With growing steps, three stops reach eight times as far back. After so many untestable ones, only the last is tried.
_UNTESTABLE_IN_A_ROW = 3
_LUCKY_PASSES = 2


class GoodEndSearch:
    def __init__(self, first: CommitSpace, loop: Loop, past: OlderCommits) -> None:
        self._first, self._loop, self._past = first, loop, past
        self._request, self._journal = first.request, loop.journal
        self._repository, self._bad = first.repository, past.line[0]
        self._fails: dict[str, bool] = {self._bad: True}  # False: it can't be tested

    def run(self) -> Settled | None:
        """The search whose ending is the answer. None if no older commit is good."""
        skipped = skipped_commits(self._repository, self._request.skip)
        stops, untestable = [sha for sha in self._past.stops() if sha not in skipped], 0
        for sha in stops:
            if untestable < _UNTESTABLE_IN_A_ROW or sha == stops[-1]:
                if ended := self._visit(sha):
                    return ended
                untestable = 0 if self._fails[sha] else untestable + 1
        # The feature may have worked when it arrived, and broken before the oldest stop that has it.
        while (age := self._next_age()) is not None:
            if ended := self._visit(self._past.line[age]):
                return ended
        return None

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
        space, label = self._space(sha), self._journal.commit(sha).label
        self._journal.listener.notice(f"Trying {label} as the good end, {plural(space.span.size, 'commit')} back.")
        try:
            evidence, conclusion = search(space, self._loop)
        except ProbeNotStarted as error:
            if not error.at_the_good_end:  # there it is no mistake: the probe may be newer than the commit
                raise
        else:
            if (conclusion.ending, conclusion.nodes) != (Ending.END_UNTESTABLE, (space.problem.good,)):
                self._fails[sha] = True
                return None if _is_no_good_end(evidence, conclusion) else Settled(space, evidence, conclusion)
        self._fails[sha] = False
        trouble = self._trouble_at_the_bad_end(space)
        return Settled(space, Evidence(space, self._journal.entries), trouble) if trouble else None

    def _trouble_at_the_bad_end(self, space: CommitSpace) -> Conclusion | None:
        """Without a testable good end no search looks at the bad one, and the walk would be for nothing."""
        bad = space.problem.bad

        def now() -> Evidence:
            return Evidence(space, self._journal.entries)

        def decide(running: Jobs) -> Job | Conclusion | Literal[False] | None:
            evidence = now()
            if unstarted := next((seen for seen in evidence.at_bad if not seen.started), None):
                raise Mistake(f"At {self._journal.commit(self._bad).label}, {unstarted.why_not_started}")
            if (tally := evidence.search.tally).blocked[bad] and not tally.deserves_retry(bad):
                return Conclusion(Ending.END_UNTESTABLE, (bad,))
            if not isinstance(step := not tally.fails[bad] and reproduce(space.problem, tally), Step):
                return step
            return None if running else evidence.job(*space.run_for(step))

        try:
            return self._loop.run(decide, lambda: now().judge) or None
        except OutOfBudgetError:
            return now().search.out_of_budget()

    def _space(self, good: str) -> CommitSpace:
        return self._first.over(range_between(self._repository, good, self._bad))

    def never_worked(self) -> Result:
        line = self._past.line
        age = max(age for age, fails in self._known().items() if fails)
        space = self._space(line[min(age + 1, len(line) - 1)])
        evidence, arrival = Evidence(space, self._journal.entries), self._journal.commit(line[age])
        verdicts = list(map(evidence.judge.verdict, evidence.at(space.nodes[arrival.sha])))
        counts = f"fails {verdicts.count(Verdict.FAIL)} of {len(verdicts)}"
        advice = "There is no good commit to search from. If it once passed, `bisectbot env` finds what changed."
        if age + 1 < len(line):
            before = evidence.at_good[-1]
            reason = evidence.judge.reason(before)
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
        conclusion = Conclusion(Ending.GOOD_FAILS, confidence=self._request.confidence)
        result = conclude(self._journal, Settled(space, evidence, conclusion))
        return result.but(
            summary=summary, advice=(advice,), ending="never_worked", belief={}, candidates=(arrival.sha,)
        )


def _is_no_good_end(evidence: Evidence, conclusion: Conclusion) -> bool:
    """Whether the search ended as it did because the bug is older than its good end."""
    tally, problem = evidence.search.tally, evidence.space.problem
    if conclusion.ending is Ending.MACHINE_CHANGED:  # which is also how a lucky pass or two at the start looks
        return bool(tally.passes[problem.good] <= _LUCKY_PASSES or tally.passes[problem.bad])
    if conclusion.ending is Ending.BEFORE_RANGE:  # a release's branch took a fix that the main line lacks
        return any(node in problem.merge_bases for node in conclusion.nodes)
    if conclusion.ending is Ending.UNPROVEN:  # a change must triple the failure rate to count
        good, bad = (tally.fails[end] / max(1, tally.verdicts[end]) for end in (problem.good, problem.bad))
        return bool(3 * good > bad)
    return conclusion.ending is Ending.GOOD_FAILS
