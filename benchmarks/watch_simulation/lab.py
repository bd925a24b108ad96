"""A straight history whose commits are numbers, and a probe that is a function of the commit."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bisectbot.config.watch import Watch, Watched
from bisectbot.engine.verdicts import Judge
from bisectbot.logparse.output import errors_in
from bisectbot.logparse.signatures import Signature
from bisectbot.model.observations import Observation
from bisectbot.model.request import Criterion
from bisectbot.model.results import Result, Run
from bisectbot.model.watch import Track
from bisectbot.stats.graph import Graph
from bisectbot.stats.model import Ending, Problem, Sample, Step
from bisectbot.watch.backend import Question
from bisectbot.watch.policy import Outcome, Policy
from simulation.ours import search_one_by_one

SKIP = "skip"
# What a run at a commit gives: None for a pass, a number, an error's line, or SKIP.
Probe = Callable[[int], float | str | None]
_NAMED_OUTCOMES = (Ending.CULPRIT, Ending.RANGE, Ending.NOT_REPRODUCED, Ending.GOOD_FAILS)


@dataclass
class SimulatedLab:
    probe: Probe
    runs: int = 0
    searches: list[Question] = field(default_factory=list)
    built: set[str] = field(default_factory=set)

    def run(self, commit: str) -> Observation:
        self.runs += 1
        self.built.add(commit)
        found = self.probe(int(commit))
        if found == SKIP:
            return Observation(commit=commit, untestable="the build failed")
        if isinstance(found, str):
            return Observation(commit=commit, status=1, errors=errors_in(found))
        return Observation(commit=commit, value=found)

    def search(self, question: Question, fresh: bool) -> Result:
        self.searches.append(question)
        good, bad = int(question.good), int(question.bad)
        old, size = min(good, bad), abs(good - bad) + 1
        problem = Problem(
            Graph.line(size), good - old, bad - old, bad < good, confidence=Watch().confidence, metric=question.metric
        )
        criterion, at_bad = Criterion(metric="value" if question.metric else None, tolerate=question.tolerated), []
        blank = Signature(frozenset())

        def test(step: Step) -> Sample:
            seen = self.run(str(old + step.node))
            if step.node == problem.bad and not blank.is_among(seen, question.tolerated):
                at_bad.append(seen)
            # Before the bad end has failed there is nothing to differ from.
            failures = at_bad if any(one.failed for one in at_bad) else [seen]
            verdict = Judge.learn(criterion, failures, [], []).verdict(seen)
            return Sample(step, verdict, seen.value if question.metric else None)

        conclusion, samples = search_one_by_one(problem, test)
        ending, nodes = conclusion.ending, tuple(str(old + node) for node in conclusion.nodes)
        return Result(
            id=str(len(self.searches)),
            outcome=ending.value if ending in _NAMED_OUTCOMES else "inconclusive",
            ending=ending,
            kind="fix" if problem.fix else "regression",
            good=question.good,
            bad=question.bad,
            culprit=nodes[0] if ending is Ending.CULPRIT else None,
            candidates=nodes if ending in (Ending.CULPRIT, Ending.RANGE, Ending.BUDGET, Ending.UNPROVEN) else (),
            parents=tuple(str(old + node) for node in conclusion.before),
            runs=tuple(
                Run(commit=str(old + one.step.node), phase=one.step.phase, verdict=one.verdict.value, value=one.value)
                for one in samples
            ),
        )

    def merge_base(self, one: str, other: str) -> str:
        return min(one, other, key=int)

    def ancestor(self, commit: str, steps: int) -> str:
        return str(max(0, int(commit) - steps))

    def without(self, culprit: str, parent: str, at: str) -> None:
        """Numbers can't be reverted."""


class Nights:
    """One watched probe."""

    def __init__(self, probe: Probe, metric: str | None = None, **settings: object) -> None:
        self.lab, self.track, self.setting = SimulatedLab(probe), Track(metric=metric), "a GPU"
        self._watched = Watched.model_validate({"probe": "simulated", **settings})

    def tick(self, head: int) -> Outcome:
        outcome = Policy(self.lab, self._watched, self.setting).tick(self.track, [str(head)], 0.0)
        self.track.findings = self.track.unresolved()
        return outcome
