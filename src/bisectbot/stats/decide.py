"""The whole search as one function: given the samples so far, run this next, or stop with that."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from .belief import Belief
from .borrowed_choice import borrowed_run_to_try
from .borrowing import BorrowedRuns
from .choice import scores
from .ends import check_ends
from .excluded import base_to_try, excluded_nodes, revert_to_confirm
from .levels import Levels
from .metric import scale_of, usable
from .model import BorrowedBuild, Conclusion, Costs, Ending, Phase, Problem, Sample, Step, Verdict
from .proof import check_machine, prove, settle_range, sides
from .tally import Tally

# A second worker is left idle rather than given a test worth less than this share of the best one.
_WORTH_A_WORKER = 0.1
_WORTH_FINISHING = 0.03
# By this lead the search would mostly repeat the suspect and its parent, and the proof's runs do that as well.
_LEAD_FOR_PROOF = 0.6
# The error rate that --confidence allows is divided by these margins, since the extra runs need no build.
# The proof's runs also feed the belief, so a broken parent's lucky passes can fool both: with no margin,
# about one search in 200 for an intermittent bug names the wrong commit.
_MARGIN_FOR_A_NAME = 100
# While no run has contradicted another. A bug that shows in half of the runs is the likeliest to pass for a steady
# one at a wrong commit, and does so in under one search in 1,400. Each further run would halve that.
_MARGIN_IF_STEADY = 32
# A few unlucky failures at the good end look just like "no culprit".
_MARGIN_FOR_NO_CULPRIT = 20
_MOST_UNTESTABLE_SUSPECTS = 3


class Search:
    """The state of a search after these samples."""

    def __init__(self, problem: Problem, samples: Sequence[Sample]) -> None:
        self.problem, self.all_samples = problem, samples
        samples = [usable(sample) for sample in samples] if problem.metric else samples
        own = [sample for sample in samples if sample.step.is_evidence]
        scale = scale_of(problem, own) if problem.metric else None
        self._levels = Levels(problem, scale, own) if scale else None
        self.scale = self._levels.scale if self._levels else None
        samples = [self.scale.judged(sample) for sample in samples] if self.scale else samples
        self._traced = [sample.verdict for sample in samples if sample.step.phase is Phase.TRACE]
        self.samples = self._evidence = _evidence_in(problem, samples)
        self.tally = self._everything = Tally(problem.graph.size, self.samples)
        excluded = excluded_nodes(problem, self.tally)
        if excluded.any():
            self._evidence = [sample for sample in self.samples if not excluded[sample.step.node]]
            self.tally = Tally(problem.graph.size, self._evidence, excluded)
        borrowed = [sample for sample in samples if sample.step.borrowed_build and not excluded[sample.step.node]]
        self.belief = Belief(problem, self.tally, BorrowedRuns(problem, borrowed) if problem.borrowable else None)
        is_guided = borrowed or problem.weights is not None
        if is_guided and self.tally.blocked[self.belief.leaders].sum() > _MOST_UNTESTABLE_SUSPECTS:
            # The answer will be a range. Following the clues would walk to its edges one node at a time.
            self.belief = Belief(replace(problem, weights=None, borrowable=()), self.tally)

    def decide(self, costs: Costs, running: Sequence[Step] = ()) -> Step | Conclusion | None:
        """None means: wait for one of the running tests."""
        decision = self._decide(costs, running)
        if isinstance(decision, Step) and not decision.borrowed_build and any(step.borrowed_build for step in running):
            # A borrowed run will soon tell whether this build is needed.
            return None if costs.preparation(self.problem.graph.size)[decision.node] else decision
        return decision

    def pointless(self, running: Sequence[Step]) -> list[Step]:
        """Running tests that other results have overtaken."""
        worth = scores(self.belief, Costs())
        nearly_there = self.belief.lead > 0.5 and not self.tally.blocked[self.problem.new]
        after, before = sides(self.belief) if nearly_there else (None, ())
        unsettled = self._levels.unsettled(self.tally) if self._levels else []
        return [
            step
            for step in running
            if step.phase is Phase.SEARCH
            and not step.borrowed_build
            and step not in unsettled
            and not self.tally.given_up[step.node]
            and step.node not in (after, *before)
            and worth[step.node] < _WORTH_FINISHING * worth.max()
        ]

    @property
    def is_steady(self) -> bool:
        """No run contradicts another, if the leader is the culprit."""
        return Verdict.PASS not in self._traced and self.belief.steady_if(self.belief.leaders[0])

    @property
    def is_ready_to_prove(self) -> bool:
        leads = self.belief.lead >= min(_LEAD_FOR_PROOF, self.problem.confidence)
        return leads or self._proof_is_under_way()

    @property
    def commits_left(self) -> int:
        return max(1, len(set(self.belief.still_possible.tolist()) - self.problem.bases))

    @property
    def span_left(self) -> tuple[int, int]:
        return int(self.belief.still_possible[0]), int(self.belief.still_possible[-1])

    @property
    def follows(self) -> int | None:
        """Once borrowed runs have shown it, the part that the failure follows: 0 for the source, or 1 + a layer."""
        parts, borrowed = self.belief.by_part.sum(axis=1), self.belief.borrowed
        if not borrowed or len({sample.verdict for sample in borrowed.samples} & {Verdict.PASS, Verdict.FAIL}) < 2:
            return None
        return int(parts.argmax()) if parts.max() > 0.9 else None

    @property
    def sound_borrowed_build(self) -> BorrowedBuild | None:
        """If the failure follows the source: the newer end's build, if an older source was sound on it."""
        if self.follows != 0 or not self.belief.borrowed:
            return None
        unchanged = Verdict.FAIL if self.problem.fix else Verdict.PASS
        samples = self.belief.borrowed.samples
        builds = [one.step.borrowed_build for one in samples if one.verdict is unchanged]
        of_the_end = [build for build in builds if build and build.owner == self.problem.new]
        return min(of_the_end, key=lambda build: build.first_layer, default=None)

    def out_of_budget(self) -> Conclusion:
        candidates = self.belief.likeliest(self.problem.confidence).tolist()
        return Conclusion(Ending.BUDGET, tuple(node for node in candidates if node not in self.problem.bases))

    def _decide(self, costs: Costs, running: Sequence[Step]) -> Step | Conclusion | None:
        bad = self.problem.bad
        trace = Step(bad, Phase.TRACE)
        lacks_a_trace = self.problem.traceable and not self._traced and trace not in running
        own = [step for step in running if step.is_evidence]
        for_the_ends = check_ends(self.problem, self.samples, self.tally, own)
        if for_the_ends == Step(bad, Phase.ENDS) and lacks_a_trace and self._failed_once_at_the_bad_end:
            return trace  # The bad end needs a second run anyway, so the trace is free.
        if for_the_ends:
            return for_the_ends
        if self._levels:
            unsettled = self._levels.unsettled(self.tally)
            if unsettled:
                wanted = (step for step in unsettled if step.phase is Phase.ENDS or step not in running)
                return next(wanted, None)
            if self._levels.gradual:
                return Conclusion(Ending.GRADUAL)
        in_doubt = self._doubt_that_any_is_to_blame(running)
        if in_doubt:
            return in_doubt

        if lacks_a_trace:
            return trace
        borrowed = borrowed_run_to_try(self.belief, costs, running, self.is_ready_to_prove)
        if borrowed:
            return borrowed
        if self.is_ready_to_prove:
            return self._towards_a_proof(costs, running)
        return self._most_informative(costs, running)

    @property
    def _failed_once_at_the_bad_end(self) -> bool:
        return not self.problem.metric and self.tally.fails[self.problem.bad] == 1

    def _doubt_that_any_is_to_blame(self, running: Sequence[Step]) -> Step | Conclusion | None:
        """The failure may show everywhere, or the machine may have changed."""
        problem, belief = self.problem, self.belief
        if belief.no_culprit > 0.5:
            no_culprit = min(belief.no_culprit, self._by_own_runs.no_culprit)
            if 1 - no_culprit <= (1 - problem.confidence) / _MARGIN_FOR_NO_CULPRIT:
                ending = Ending.GOOD_FAILS if self.tally.fails[problem.good] else Ending.TOO_RARE
                return Conclusion(ending, confidence=no_culprit)
        for_the_machine = self._for_the_machine
        if for_the_machine or belief.no_culprit <= 0.5:
            return for_the_machine
        # Every culprit sets the ends apart, so they settle this fastest, and they are built.
        worth = scores(belief, Costs(), [step.node for step in running])
        return Step(max(problem.good, problem.bad, key=lambda end: worth[end]), Phase.ENDS)

    @cached_property
    def _for_the_machine(self) -> Step | Conclusion | None:
        return check_machine(self.problem, self._evidence)

    def _towards_a_proof(self, costs: Costs, running: Sequence[Step]) -> Step | Conclusion | None:
        first = base_to_try(self.belief, self._everything) or settle_range(self.belief)
        if first:
            return None if first in running else first
        outcome = prove(self.belief, self._evidence, running)
        if isinstance(outcome, Step):
            return outcome
        assert outcome.after is not None
        again = revert_to_confirm(self.problem, self.tally, outcome.after)
        if again:
            return None if again in running else again
        return self._conclude_if_sure(outcome, running) or self._most_informative(costs, running)

    def _proof_is_under_way(self) -> bool:
        """One odd result shouldn't break off a proof while its suspect still leads."""
        suspects = {sample.step.suspect for sample in self.samples}
        return self.belief.lead > 0.5 and len(suspects) > 1 and sides(self.belief)[0] in suspects

    def _conclude_if_sure(self, outcome: Conclusion, running: Sequence[Step]) -> Step | Conclusion | None:
        """Or else one more run on the side of the proof where the doubt lies, unless it lies somewhere else."""
        leaders = self.belief.leaders
        least_sure = min(self.belief, self._by_own_runs, key=lambda belief: belief.culprit[leaders].sum())
        lead = float(least_sure.culprit[leaders].sum())
        if outcome.ending is Ending.UNPROVEN:
            return outcome if lead >= self.problem.confidence else None
        if 1 - lead <= (1 - self.problem.confidence) / self._margin():
            outcome = replace(outcome, confidence=lead)
            return self._levels.weighed(outcome) if self._levels else outcome
        after, before = sides(self.belief)
        worth = scores(least_sure, Costs(), [step.node for step in running])
        node = max((after, *before), key=lambda arm: worth[arm])
        return Step(node, Phase.PROOF, after) if worth[node] > _WORTH_A_WORKER * worth.max() else None

    @cached_property
    def _by_own_runs(self) -> Belief:
        """The belief without clues or advisory runs, but from even odds on the suspect. No ending stands against it."""
        if self.belief.problem.weights is None and not (self.belief.borrowed and self.belief.borrowed.samples):
            return self.belief
        leaders = self.belief.leaders
        suspected = np.bincount(leaders, minlength=self.problem.graph.size) / len(leaders)
        return Belief(self.problem, self.tally, prior=(self.problem.flat_prior + suspected) / 2)

    def _margin(self) -> float:
        # Where builds were dear enough to borrow, the two runs that a short proof saves aren't worth any risk.
        if not self.is_steady or self.problem.metric or (self.belief.borrowed and self.belief.borrowed.samples):
            return _MARGIN_FOR_A_NAME
        return _MARGIN_IF_STEADY

    def _most_informative(self, costs: Costs, running: Sequence[Step]) -> Step | Conclusion | None:
        worth = scores(self.belief, costs, [step.node for step in running])
        node = int(np.argmax(worth))
        if running:
            alone = scores(self.belief, costs)
            if worth[node] <= _WORTH_A_WORKER * min(alone.max(), *(alone[step.node] for step in running)):
                return None
        elif worth[node] <= 0:
            return Conclusion(Ending.UNPROVEN, tuple(self.belief.leaders.tolist()))
        return Step(node, Phase.SEARCH)


def _evidence_in(problem: Problem, samples: Sequence[Sample]) -> list[Sample]:
    """A traced run counts only if it repeats a failure. Tracing is slow, which may hide a race or spoil a number."""
    evidence = [sample for sample in samples if sample.step.is_evidence]
    traces = [sample.verdict for sample in samples if sample.step.phase is Phase.TRACE]
    failure = Sample(Step(problem.bad, Phase.ENDS), Verdict.FAIL)
    if Verdict.FAIL in traces and not problem.metric and failure in evidence:
        evidence.insert(evidence.index(failure), failure)
    return evidence
