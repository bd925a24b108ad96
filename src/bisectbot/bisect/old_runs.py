"""No answer rests on the runs of earlier commands alone.

Those may have had another version of something that we can't see, such as a file that the probe opens
without naming it, or a package in the user's own Python. If new runs disagree, all old ones are dropped.
"""

from collections.abc import Callable
from dataclasses import replace

from ..engine.loop import Jobs, Loop, OutOfBudgetError
from ..model.observations import JournalEntry
from ..model.variants import Job, Purpose
from ..stats.model import Conclusion, Ending, Verdict
from ..stats.one_sample import MOST_RUNS
from ..stats.rates import runs_to_rule_out
from .conclude import Settled

_ANSWERS = (Ending.CULPRIT, Ending.RANGE, Ending.BEFORE_RANGE)
# These end with a contradiction, which a change between two commands would explain.
_CONFUSED = (Ending.UNPROVEN, Ending.MACHINE_CHANGED, Ending.GOOD_FAILS, Ending.TOO_RARE)
_STEADY_TRIES = 2  # so that one accident drops no runs
_AGAIN = "again, to see that stored runs still hold"
_DROPPED = (
    "New runs disagree with stored ones, so something that the probe uses has changed. "
    "The stored runs are dropped, and the search goes on without them."
)


class OldRuns:
    """Make it before the search goes on, so that it can tell old runs from new ones."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._journal = loop, loop.journal
        self._before = {entry.number for entry in loop.journal.entries}

    def confirmed(self, found: Settled) -> Settled | None:
        """The answer, as far as it can be given now. None if new runs disagree with the old."""
        is_cut_short = found.conclusion.ending is Ending.BUDGET or any(check.cut_short for check in found.checks)
        has_no_answer = is_cut_short or found.conclusion.ending is Ending.END_UNTESTABLE
        if has_no_answer or not any(map(self._is_old, self._journal.entries)):
            return found
        try:
            return found if _Comparison(found, self._loop, self._is_old).still_holds() else None
        except OutOfBudgetError:
            if not found.names_a_commit:
                return found
            return replace(found, conclusion=Conclusion(Ending.BUDGET, found.conclusion.nodes), checks=())

    def drop(self) -> None:
        self._journal.listener.notice(_DROPPED)
        self._journal.forget(self._is_old)
        self._journal.stop_sharing()

    def _is_old(self, entry: JournalEntry) -> bool:
        return entry.purpose.is_a_run and (entry.reused or entry.number in self._before)


class _Comparison:
    def __init__(self, found: Settled, loop: Loop, is_old: Callable[[JournalEntry], bool]) -> None:
        self._found, self._loop, self._is_old = found, loop, is_old

    def still_holds(self) -> bool:
        conclusion, problem = self._found.conclusion, self._found.space.problem
        if conclusion.ending in _CONFUSED and self._any_has_turned():
            return False
        nodes = [problem.good, problem.bad]
        if conclusion.ending in _ANSWERS and conclusion.after is not None:
            nodes = [*conclusion.before, conclusion.after]
        return all(self._goes_as_it_did(node) for node in nodes if node not in self._found.evidence.marks)

    def _verdicts(self, node: int, old: bool) -> list[Verdict]:
        variant, judge = self._found.space.variant(node), self._found.evidence.judge
        runs = (entry for entry in self._loop.journal.entries if entry.variant == variant and entry.purpose.is_a_run)
        return [judge.verdict(entry.observation) for entry in runs if self._is_old(entry) == old]

    def _any_has_turned(self) -> bool:
        for node in {step.node for step, _ in self._found.evidence.steps}:
            old, new = self._verdicts(node, old=True), self._verdicts(node, old=False)
            if old and new and set(old).isdisjoint(new):
                return True
        return False

    def _goes_as_it_did(self, node: int) -> bool:
        """One run shows that for a steady failure. One that comes and goes gets the tries that it needs."""
        found, old = self._found, self._verdicts(node, old=True)
        problem, conclusion = found.space.problem, found.conclusion
        if conclusion.ending in _ANSWERS:
            wanted = {Verdict.FAIL if (node == conclusion.after) != problem.fix else Verdict.PASS}
        else:
            wanted = set(old)
        agreeing = sum(verdict in wanted for verdict in old)
        if not agreeing:  # then the answer doesn't rest on them
            return True
        is_steady = found.evidence.search.is_steady and not problem.metric
        needed = runs_to_rule_out(agreeing / (len(old) + 1), problem.confidence)
        tries = _STEADY_TRIES if is_steady else min(MOST_RUNS, needed)
        purpose = Purpose(kind="trial", label=_AGAIN)

        def decide(running: Jobs) -> Job | bool | None:
            new = self._verdicts(node, old=False)
            if wanted.intersection(new) or len(new) >= tries:
                return bool(wanted.intersection(new))
            self._loop.journal.tell(stage="checking the stored runs", seconds_to_go=None)
            return None if running else found.evidence.job(found.space.variant(node), purpose)

        return self._loop.run(decide, lambda: found.evidence.judge)
