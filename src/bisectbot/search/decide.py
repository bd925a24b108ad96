"""The whole search as one function: given the samples so far, run this next, or stop with that."""

from collections.abc import Sequence

import numpy as np

from .belief import Belief
from .choice import scores
from .ends import check_ends
from .excluded import base_to_try, excluded_nodes, revert_to_confirm
from .levels import Levels
from .metric import scale_of, usable
from .model import Conclusion, Costs, Ending, Phase, Problem, Sample, Step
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
# A few unlucky failures at the good end look just like "no culprit".
_MARGIN_FOR_NO_CULPRIT = 20


class Search:
    """The state of a search after these samples."""

    def __init__(self, problem: Problem, samples: Sequence[Sample]) -> None:
        self.problem = problem
        samples = [usable(sample) for sample in samples] if problem.metric else samples
        scale = scale_of(problem, samples) if problem.metric else None
        self._levels = Levels(problem, scale, samples) if scale else None
        self.scale = self._levels.scale if self._levels else None
        self.samples = [self.scale.judged(sample) for sample in samples] if self.scale else samples
        self._evidence = self.samples
        self.tally = self._everything = Tally(problem.graph.size, self.samples)
        if (excluded := excluded_nodes(problem, self.tally)).any():
            self._evidence = [sample for sample in self.samples if not excluded[sample.step.node]]
            self.tally = Tally(problem.graph.size, self._evidence, excluded)
        self.belief = Belief(problem, self.tally)

    def decide(self, costs: Costs, running: Sequence[Step] = ()) -> Step | Conclusion | None:
        """None means: wait for one of the running tests."""
        problem, belief = self.problem, self.belief
        if pending := check_ends(problem, self.samples, self.tally, running):
            return pending
        if self._levels:
            if unsettled := self._levels.unsettled(self.tally):
                return next((step for step in unsettled if step.phase is Phase.ENDS or step not in running), None)
            if self._levels.gradual:
                return Conclusion(Ending.GRADUAL)
        if 1 - belief.no_culprit <= (1 - problem.confidence) / _MARGIN_FOR_NO_CULPRIT:
            ending = Ending.GOOD_FAILS if self.tally.fails[problem.good] else Ending.TOO_RARE
            return Conclusion(ending, confidence=belief.no_culprit)
        if pending := check_machine(problem, self._evidence):
            return pending
        if belief.no_culprit > 0.5:
            # Every culprit sets the ends apart, so they settle this fastest, and they are built.
            worth = scores(belief, Costs(), [step.node for step in running])
            return Step(max(problem.good, problem.bad, key=lambda end: worth[end]), Phase.ENDS)
        if belief.lead >= min(_LEAD_FOR_PROOF, problem.confidence) or self._proof_is_under_way():
            if step := base_to_try(belief, self._everything) or settle_range(belief):
                return None if step in running else step
            outcome = prove(belief, self._evidence, running)
            if isinstance(outcome, Step):
                return outcome
            if outcome.after is not None and (step := revert_to_confirm(problem, self.tally, outcome.after)):
                return None if step in running else step
            if outcome.ending is Ending.UNPROVEN:
                if belief.lead >= problem.confidence:
                    return outcome
            elif 1 - belief.lead <= (1 - problem.confidence) / _MARGIN_FOR_A_NAME:
                return self._levels.weighed(outcome) if self._levels else outcome
            elif step := self._one_more_proof_run(running):
                return step
        return self._most_informative(costs, running)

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
            and step not in unsettled
            and not self.tally.given_up[step.node]
            and step.node not in (after, *before)
            and worth[step.node] < _WORTH_FINISHING * worth.max()
        ]

    @property
    def commits_left(self) -> int:
        return max(1, len(set(self.belief.still_possible.tolist()) - self.problem.bases))

    @property
    def span_left(self) -> tuple[int, int]:
        return int(self.belief.still_possible[0]), int(self.belief.still_possible[-1])

    def out_of_budget(self) -> Conclusion:
        candidates = self.belief.likeliest(self.problem.confidence).tolist()
        return Conclusion(Ending.BUDGET, tuple(node for node in candidates if node not in self.problem.bases))

    def _proof_is_under_way(self) -> bool:
        """One odd result shouldn't break off a proof while its suspect still leads."""
        suspects = {sample.step.suspect for sample in self.samples}
        return self.belief.lead > 0.5 and len(suspects) > 1 and sides(self.belief)[0] in suspects

    def _one_more_proof_run(self, running: Sequence[Step]) -> Step | None:
        """One more run on the side of the proof where the doubt lies, unless it lies somewhere else."""
        after, before = sides(self.belief)
        worth = scores(self.belief, Costs(), [step.node for step in running])
        node = max((after, *before), key=lambda arm: worth[arm])
        return Step(node, Phase.PROOF, after) if worth[node] > _WORTH_A_WORKER * worth.max() else None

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
